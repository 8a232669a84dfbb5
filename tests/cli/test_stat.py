import csv
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from support.build import compile_program
from support.needs import require, unavailable
from support.run import Program, run, wait_until
from support.scripted import BIG, DDR, FLAG, HARDWARE, LITTLE, SOFTWARE, phone, xeon

TOUCH_PAGES = "import mmap; m = mmap.mmap(-1, 4096 * 20000); m.madvise(15); m[::4096] = bytes(20000)"


def counters(text):
    return {counter["event"].removesuffix(":u"): counter for counter in json.loads(text)["counters"]}


def scripted_stat(device, *arguments):
    return counters(device.eprof("stat", "--json", "-o", "-", *arguments, "--", "true").stdout)


@pytest.fixture(scope="module")
def abilities(eprof):
    found = json.loads(eprof("probe", "--json").stdout)["abilities"]
    if not found["user_code"]["ok"]:
        unavailable(found["user_code"]["advice"])

    def need(name):
        if not found[name]["ok"]:
            pytest.skip(found[name]["advice"])
    return need


def test_multiplexed_counts_are_scaled_and_compared():
    device = xeon()
    device.count(f"type={SOFTWARE} config=1", 10**9, 10**9, 10**9)
    for config, value, running in ((0, 500_000_000, 250), (1, 1_500_000_000, 500), (4, 800, 1000),
                                   (5, 20, 1000)):
        device.count(f"type={HARDWARE} config={config}", value, 1000, running)
    device.count("type=3 config=0", 400, 1000, 1000)
    device.count("type=3 config=0x10000", 100, 1000, 1000)
    device.count("type=3 config=2", 0, 1000, 0)
    device.refuse("type=3", "ENOENT")
    rows = scripted_stat(device, "-d")
    assert [rows["cycles"][key] for key in ("value", "raw", "running_percent")] == [2e9, 5e8, 25]
    assert {name: rows[name]["metric"] for name in ("cycles", "instructions", "branch-misses")} == {
        "cycles": {"value": 2, "unit": "GHz"}, "instructions": {"value": 1.5, "unit": "insn per cycle"},
        "branch-misses": {"value": 2.5, "unit": "% of branches"}}
    assert rows["L1-dcache-load-misses"]["metric"]["value"] == 25
    assert (rows["LLC-loads"]["state"], rows["LLC-load-misses"]["state"]) == ("not counted", "not supported")
    table = device.eprof("stat", "true").stderr
    assert re.search(r"2,000,000,000 +cycles +# +2.000 GHz +\(scaled from 25.0%\)", table)


def test_time_on_another_cluster_is_not_taken_for_multiplexing():
    """The task runs for 100 on CPU 0, always counted, and for 900 on CPU 4, counted a third of the time."""
    device = phone()
    for cpus, residence in ((1, 100), (16, 900)):
        device.count(f"type={SOFTWARE} config=9 cpus={cpus}", 0, 1000, residence)
    device.count(f"type={LITTLE} config=4 cpus=1", 50, 1000, 100)
    device.count(f"type={BIG} config=4 cpus=16", 600, 1000, 300)
    device.count(f"type={LITTLE} config=3 cpus=1", 5, 1000, 100)
    device.count(f"type={BIG} config=3 cpus=16", 60, 1000, 300)
    device.count(f"type={SOFTWARE} config=3 cpus&17", 7, 1000, 900)
    device.count("", 0, 1000, 0)
    rows = scripted_stat(device, "-e", "{l1d_cache,l1d_cache_refill,cs},armv9_cortex_a510/l1d_cache/")
    assert {name: row["value"] for name, row in rows.items()} == {
        "l1d_cache": 1850, "l1d_cache_refill": 185, "cs": 14, "armv9_cortex_a510/l1d_cache/": 50}
    assert rows["l1d_cache_refill"]["metric"] == {"value": 10, "unit": "% of L1D accesses"}


def test_uncore_units_are_added_up_in_their_own_unit():
    device = phone()
    device.refuse(f"type>{DDR - 1} whole_cpu=0", "EINVAL")
    device.count(f"type={DDR}", 16384, 10, 10)
    device.count(f"type={DDR + 1}", 32768, 10, 10)
    row = scripted_stat(device, "-e", "ddr/read_bytes/")["ddr/read_bytes/"]
    assert (row["value"], row["unit"]) == (3, "MiB")


def test_csv_has_perf_s_columns_and_marks_user_only_counts():
    device = xeon()
    device.refuse(f"flags~{FLAG.exclude_kernel}", "EACCES")
    device.count("", 21, 80, 40)
    lines = device.eprof("stat", "-x,", "-r", "2", "-e", "cpu/event=1,umask=2/,cs,cs", "-o", "-",
                         "true").stdout
    assert [row[:6] for row in csv.reader(lines.splitlines())] == [
        ["42", "", name, "0.00%", "40", "50.00"] for name in ("cpu/event=1,umask=2/:u", "cs:u", "cs:u")]


def test_counts_agree_with_perf_in_the_same_run(eprof, abilities):
    run(require("perf"), "stat", "-x,", "-o", "perf.csv", "-e", "page-faults,task-clock", "--",
        eprof, "stat", "--json", "-o", "ours.json", "--", sys.executable, "-c", TOUCH_PAGES)
    ours = counters(Path("ours.json").read_text())
    theirs = {row[2].removesuffix(":u"): float(row[0]) for row in csv.reader(open("perf.csv"))
              if len(row) > 2}
    # perf counts eprof too.
    assert 20000 < ours["page-faults"]["value"] <= theirs["page-faults"] < ours["page-faults"]["value"] + 300
    assert 0 < ours["task-clock"]["value"] <= theirs["task-clock"]


def test_breakpoints_count_every_write_children_included(eprof, abilities):
    abilities("breakpoints")
    program = compile_program("hits.c", "-no-pie")
    event = "mem:0x" + re.search(r"(\w+) B watched", run("nm", program).stdout)[1] + "/8:w:u"
    for options, expected in (((), 200), (("--no-inherit",), 100)):
        [row] = counters(eprof("stat", "-j", "-e", event, *options, program, 100, "fork").stderr).values()
        assert row["value"] == expected


def test_a_uprobe_counts_every_call_and_lets_the_program_fork(eprof, abilities):
    abilities("uprobes")
    program = compile_program("hits.c", "-no-pie")
    result = eprof("stat", "-j", "-o", "-", "-e", f"uprobe:{program}:hit/name=hit/", program, 100, "fork")
    assert counters(result.stdout)["hit"]["value"] == 100
    assert "do not follow new threads" in result.stderr


def test_attaching_counts_every_thread_until_the_process_ends(eprof, abilities):
    script = (f"import sys, threading\ndef work(): sys.stdin.read(); exec({TOUCH_PAGES!r})\n"
              "threading.Thread(target=work).start(); print(flush=True)")
    reader, writer = os.pipe()
    with Program(sys.executable).start("-c", script, stdin=reader) as target:
        target.stdout.readline()
        with eprof.start("stat", "-j", "-o", "-", "-I", "20", "-e", "faults", "-p", target.pid) as stat:
            first = stat.stdout.readline()
            os.close(writer)
            target.wait()
            intervals = [json.loads(line) for line in (first, *stat.stdout)]
            assert stat.wait() == 0
    os.close(reader)
    assert 20000 < sum(interval["counters"][0]["value"] for interval in intervals) < 21000
    assert sum(interval["seconds"] for interval in intervals) == pytest.approx(intervals[-1]["time"])


def test_whole_cpus_count_the_wall_time_of_each(eprof, abilities):
    abilities("whole_cpus")
    answer = json.loads(eprof("stat", "-j", "-C", "0", "-e", "cpu-clock", "--duration", "0.2").stderr)
    assert 0 < answer["counters"][0]["value"] <= answer["seconds"] * 1010
    assert answer["seconds"] >= 0.2


def test_the_command_s_status_is_passed_on(sanitized_eprof, abilities):
    stat = sanitized_eprof
    assert "the mean of 3 runs" in stat("stat", "-r", "3", "sh", "-c", "echo >>runs; exit 7", status=7).stderr
    assert Path("runs").read_text() == "\n" * 3
    stat("stat", "sh", "-c", "kill -KILL $$", status=137)
    assert "Counts for" not in stat("stat", "./absent", status=127).stderr
    assert "Counts for sleep 600" in stat("stat", "--duration", "10ms", "sleep", "600").stderr


def test_a_hang_up_reaches_the_command_and_the_counts_are_written(eprof, abilities):
    with eprof.start("stat", "-o", "counts", "sh", "-c", "touch started; exec sleep 600") as stat:
        wait_until(Path("started").exists)
        stat.send_signal(signal.SIGHUP)
        assert stat.wait() == 128 + signal.SIGHUP
    assert "task-clock" in Path("counts").read_text()


def test_bad_usage_runs_nothing_and_loses_nothing():
    device = phone()
    Path("counts").write_text("earlier")
    for arguments, status, advice in (
            (["-a", "-p", "1"], 2, "drop it"), (["-C", "9"], 2, "no CPU 9"), (["-C", "x"], 2, "0,4-7"),
            (["-I", "0"], 2, "milliseconds"), (["-r", "2", "-I", "5"], 2, "one of -r and -I"),
            (["-x,", "--json"], 2, "one of -x and --json"), (["-e", "cs_etm//"], 2, "eprof record"),
            (["-o", "no/folder"], 1, "cannot write no/folder")):
        assert advice in device.eprof("stat", "-o", "counts", *arguments, "touch", "ran",
                                      status=status).stderr
    device.refuse("", "ENOENT")
    assert "use cpu-clock" in device.eprof("stat", "-o", "counts", "-e", "r1", "touch", "ran",
                                           status=1).stderr
    assert "say what to count" in device.eprof("stat", status=2).stderr
    assert "add --app" in device.eprof("stat", "--user", "10", "touch", "ran", status=2).stderr
    assert Path("counts").read_text() == "earlier" and not Path("ran").exists()
