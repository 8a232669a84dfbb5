"""`eprof stat --topdown`, and cores that have no PMU, on scripted devices."""
import csv
import json
import re
import shutil

import pytest

from support.scripted import BIG, HARDWARE, LITTLE, RAW, SOFTWARE, STATUS, Device, xeon

NUMBERS = {
    "cycles": 0x11,
    "frontend": 0x3e,
    "backend": 0x3d,
    "stalled": 0x3f,
    "issued": 0x3b,
    "retired": 0x3a,
    "mispredicted": 0x10,
    "flushed": 0x8162,
    "asleep": 0x225,
    "frontend_cycles": 0x23,
    "backend_cycles": 0x24,
    "load_miss": 0xe7
}
STALLS = {"cpu_cycles": "event=0x11", "stall_frontend": "event=0x23", "stall_backend": "event=0x24"}
SLOTS = {**STALLS, "stall_slot": "event=0x3f"}
A53, A55, A72, A78, X4, A520 = 0x410fd034, 0x412fd050, 0x410fd083, 0x411fd411, 0x410fd821, 0x410fd801
SHARES = ("frontend_bound", "backend_bound", "bad_speculation", "retiring")


def device_with(*midrs):
    device = Device(cpus=f"0-{len(midrs) - 1}")
    device.write({f"sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1": hex(midr)
                  for cpu, midr in enumerate(midrs)})
    device.count(f"type={SOFTWARE}", 0, 1000, 1000)
    return device


def count(device, cpu=None, running=1000, **counts):
    where = "" if cpu is None else f"cpus={1 << cpu} "
    for name, value in counts.items():
        event = f"type={HARDWARE} event=0" if name == "cycles" else f"type>{RAW - 1} config={NUMBERS[name]}"
        device.count(where + event, value * running // 1000, 1000, running)


def topdown(device, *options):
    device.count("", 0, 1000, 1000)
    done = device.eprof("stat", "--topdown", "--json", "-o", "-", *options, "--", "true")
    return {cluster["cluster"]: cluster for cluster in json.loads(done.stdout)["topdown"]}


def one_core(midr, slots, **counts):
    device = device_with(midr)
    device.pmu("armv8_pmuv3_0", BIG, cpus="0", events=SLOTS, caps={"slots": hex(slots)})
    count(device, **counts)
    return topdown(device)["armv8_pmuv3_0"]


def shares(cluster):
    return [round(cluster["percent"][name], 1) for name in SHARES]


def test_counts_from_a_real_neoverse_n2_give_what_perf_printed():
    """Alibaba published these counts and shares, from an N2 with the erratum, with perf's N2 metrics."""
    counts = dict(cycles=3_922_334_305, stalled=22_679_591_134, issued=854_404_256, retired=853_521_883,
                  frontend=8_492_337_939, backend=14_317_243_430)
    early = one_core(0x410fd490, 5, **counts)
    assert shares(early) == [23.3, 73.0, 0.0, 4.4] and early["caution"] is None
    assert "do not add up" in one_core(0x410fd493, 5, **counts)["caution"]


@pytest.mark.parametrize("midr, slots, expected", [
    (A78, 6, [20, 30, 10, 40]),
    (0x411fd402, 8, [16, 30, 14, 40]),
    (0x410fd493, 5, [19, 27, 14, 40]),
    (0x410fd4f0, 8, [19, 27, 14, 40]),
    (0x410fd840, 10, [15, 30, 15, 40]),
    (0x410fd870, 5, [15, 30, 15, 40]),
    (0x610fd870, 5, [20, 30, 10, 40]),
], ids=["generic", "V1", "N2 r0p3", "V2", "V3", "A725", "another maker"])
def test_each_core_has_its_own_correction(midr, slots, expected):
    """Half of the slots stall. One cycle in 100 has a misprediction, and one in 20 recovers from a flush."""
    cluster = one_core(midr, slots, cycles=1000, frontend=200 * slots, backend=300 * slots,
                       stalled=500 * slots, issued=500 * slots, retired=400 * slots, mispredicted=10,
                       flushed=50)
    assert (shares(cluster), cluster["slots"], cluster["caution"]) == (expected, slots, None)


def test_cycles_asleep_are_no_stalls():
    pro = one_core(0x410fd8b0, 5, cycles=1100, asleep=100, frontend=1000, backend=2000, stalled=3000,
                   issued=2500, retired=2000, flushed=50)
    ultra = one_core(0x410fd8c0, 10, cycles=1100, asleep=100, frontend=3000, backend=3000, stalled=6000,
                     issued=5000, retired=4000, flushed=150)
    assert shares(pro) == shares(ultra) == [15, 30, 15, 40]


def test_each_cluster_gives_what_it_has():
    device = device_with(A55, A78, A53, A72)
    device.pmu("a55", LITTLE, cpus="0", events=STALLS, caps={"slots": 0})
    device.pmu("a78", BIG, cpus="1", events=SLOTS, caps={"slots": 6})
    for cpu, name in ((2, "a53"), (3, "a72")):
        device.pmu(name, 20 + cpu, cpus=cpu, events={"cpu_cycles": "event=0x11"})
    count(device, 0, cycles=1000, frontend_cycles=150, backend_cycles=450)
    count(device, 1, running=500, cycles=1000, frontend=1200, backend=1800, stalled=3000, issued=3000,
          retired=2400)
    count(device, 2, cycles=1000, load_miss=600)
    count(device, 3, cycles=1000)
    found = topdown(device)
    assert (found["a55"]["unit"], found["a55"]["percent"]) == ("cycles", {
        "stall_frontend": 15,
        "stall_backend": 45
    })
    assert (shares(found["a78"]), found["a78"]["running_percent"]) == ([20, 30, 10, 40], 50)
    assert found["a53"]["percent"]["stall_load_miss"] == 60
    assert (found["a72"]["percent"], found["a72"]["unit"]) == ({}, None)

    table = device.eprof("stat", "--topdown", "true").stderr
    assert re.search(r"a55, CPU 0: this core counts no slots.*\n +15.0 % +stall_frontend\n", table)
    assert re.search(r"a78, CPU 1: 6 slots a cycle.*scaled from 50.0%\)\n +20.0 % +frontend_bound\n", table)
    assert "a72, CPU 3: this core counts neither slots nor stalls" in table
    for options, columns in (((), 7), (("-r", 2), 8)):
        rows = list(
            csv.reader(device.eprof("stat", "--topdown", "-x,", "-o-", *options, "true").stdout.splitlines()))
        assert {len(row) for row in rows} == {columns}
        assert ["a78", "40.000", "% of slots retiring"] in [[row[2], *row[-2:]] for row in rows]


@pytest.mark.parametrize("sysfs", ["shared", "hidden"])
def test_a_phone_s_cores_are_told_apart_without_their_pmus(sysfs):
    """One PMU for all cores has one core's slots, and the shell may not see a PMU at all."""
    device = device_with(A520, X4, A55)
    if sysfs == "shared":
        device.pmu("armv8_pmuv3", BIG, cpus="0-2", events=SLOTS, caps={"slots": 10})
    count(device, 0, cycles=1000, frontend=600, backend=900, stalled=1500, issued=1500, retired=1200)
    count(device, 1, cycles=1000, frontend=1000, backend=4000, stalled=5000, issued=4900, retired=4410)
    count(device, 2, cycles=1000, frontend_cycles=100, backend_cycles=200)
    found = topdown(device)
    assert [(found[name]["slots"], shares(found[name])) for name in ("cortex_a520", "cortex_x4")] == [
        (3, [20, 30, 10, 40]), (10, [10, 40, 5, 45])]
    assert "estimated" in found["cortex_x4"]["method"] and found["cortex_a55"]["unit"] == "cycles"


def test_an_event_that_never_got_a_counter_gives_no_shares():
    device = device_with(A78)
    device.pmu("a78", BIG, cpus="0", events=SLOTS, caps={"slots": 6})
    count(device, running=0, frontend=1)
    count(device, cycles=1000, backend=1800, stalled=3000, issued=3000, retired=2400)
    cluster = topdown(device)["a78"]
    assert cluster["percent"] == {} and "never got a counter" in cluster["method"]


def test_devices_that_cannot():
    assert "Arm's events" in xeon().eprof("stat", "--topdown", "true", status=1).stderr
    device = device_with(A78)
    device.refuse("", "ENOENT")
    assert "no hardware counters" in device.eprof("stat", "--topdown", "true", status=1).stderr


@pytest.mark.parametrize("hides_pmus", [False, True])
def test_a_core_without_a_pmu_is_never_left_out_in_silence(hides_pmus):
    device = device_with(A53, A72)
    device.pmu("a72", BIG, cpus="1", events=STALLS)
    device.refuse("cpus=1", "ENOENT")
    count(device, cycles=1000, running=1000)
    if hides_pmus:
        shutil.rmtree(device.root / "sys/bus")
    assert [(spec.name, spec.cpus) for spec in device.fit("default=").specs] == [("cpu-clock", "0-1")]
    chosen = device.fit("events={cs,cycles}", "fit=1", status=STATUS.ok)
    assert [spec.cpus for spec in chosen.specs] == ["1", "1"]
    [note] = chosen.notes
    assert "miss all that runs on CPU 0" in note
    assert device.fit("events=cs", "fit=1").notes == []
    assert "CPU 0" in device.eprof("stat", "-e", "cycles", "true").stderr
    assert not [opened for opened in device.opens() if opened["type"] == HARDWARE and not opened["cpus"]]
