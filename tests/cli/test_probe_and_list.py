import json
import re
import shutil

from support.scripted import BRANCH, ETM, FLAG, HARDWARE, PMUS, SAMPLE, Device, phone, xeon


def probe(device):
    return json.loads(device.eprof("probe", "--json").stdout)


def test_probe_tells_the_clusters_apart():
    device = phone()
    device.refuse("group_size>6 cpus&0x0f", "EINVAL")
    device.refuse("group_size>20", "EINVAL")
    device.refuse(f"sample_type&{SAMPLE.branch_stack} cpus&0x0f", "EOPNOTSUPP")
    device.refuse(f"branch_type&{BRANCH.call_stack}", "EOPNOTSUPP")
    device.refuse(f"type={HARDWARE} flags&{FLAG.exclude_idle}", "EOPNOTSUPP")
    device.refuse(f"flags&{FLAG.defer_callchain}", "EINVAL")
    device.refuse(f"intr_regs&{1 << 46}", "EINVAL")
    device.refuse(f"sample_type&{SAMPLE.aux} leader_type={ETM}", "EINVAL")
    answer = probe(device)
    little, big = answer["pmus"]["armv9_cortex_a510"], answer["pmus"]["armv9_cortex_a710"]
    assert answer["device"]["clusters"] == ["armv9_cortex_a510:0-3", "armv9_cortex_a710:4-7"]
    assert [(pmu["cpus"], pmu["counters"]) for pmu in (little, big)] == [("0-3", 6), ("4-7", 20)]
    assert little["branch_filters"] == [] and "branch_stack" not in little["sample_types"]
    assert "any_call" in big["branch_filters"] and "stack" not in big["branch_filters"]
    assert big["can_exclude"] == ["user", "kernel", "hypervisor", "host", "guest"]
    assert {"sigtrap", "remove_on_exec", "extended_type"} <= set(big["flags"])
    assert "defer_callchain" not in big["flags"]
    assert "vg" in big["user_regs"] and "vg" not in big["intr_regs"]
    assert big["caps"] == ["slots=0x00000005"]
    etm = answer["pmus"]["cs_etm"]
    assert (etm["aux"], etm["address_filters"]) == (["start_paused", "pause_resume"], 4)
    assert etm["sinks"] == ["tmc_etf0", "tmc_etr0"]
    assert answer["pmus"]["uncore_ddr_1"]["kind"] == "uncore"
    missing = {name for name, ability in answer["abilities"].items() if not ability["ok"]}
    assert missing == {"deferred_callchains", "kernel_symbols"}


def test_probe_says_which_registers_need_precise_sampling():
    cpu = probe(xeon())["pmus"]["cpu"]
    assert cpu["highest_precise"] == 2
    assert cpu["intr_regs_needing_precise"] == [f"xmm{number}" for number in range(16)]
    assert cpu["intr_regs"] == cpu["user_regs"] and "r15" in cpu["intr_regs"] and "ds" not in cpu["intr_regs"]
    assert cpu["user_regs_needing_precise"] == []


def test_probe_on_a_hardened_phone_gives_android_s_commands():
    device = Device()
    device.write({"system/bin/setprop": "", "system/bin/getprop": "#!/bin/sh\necho 1",
                  "proc/sys/kernel/perf_event_paranoid": 3, "proc/sys/kernel/perf_event_mlock_kb": 516,
                  "proc/sys/kernel/kptr_restrict": 2, "proc/kallsyms": "0000000000000000 T _text",
                  "proc/self/attr/current": "u:r:shell:s0"})
    (device.root / "system/bin/getprop").chmod(0o755)
    device.refuse("", "EACCES")
    answer = probe(device)
    assert (answer["security"]["perf_harden"], answer["security"]["selinux"]) == (1, "enforcing")
    assert "setprop security.perf_harden 0" in answer["abilities"]["user_code"]["advice"]
    assert "SELinux forbids /proc/kallsyms; run `adb root`" in answer["abilities"]["kernel_symbols"]["advice"]
    assert "setprop debug.perf_event_mlock_kb" in answer["limits"]["mlock_kb"]["advice"]
    assert re.search("user code +no: using perf events is not allowed", device.eprof("probe").stdout)


def test_probe_finds_the_counters_without_sysfs():
    device = phone()
    shutil.rmtree(device.root / PMUS)
    device.refuse("group_size>6", "EINVAL")
    assert probe(device)["pmus"]["cpu"]["counters"] == 6


def test_probe_runs_on_this_kernel(eprof):
    answer = json.loads(eprof("probe", "--json").stdout)
    assert answer["abilities"]["user_code"]["ok"] == (eprof("stat", "true", status=None).returncode == 0)


def names(device, *arguments):
    return [event["name"] for event in json.loads(device.eprof("list", "--json", *arguments).stdout)]


def test_list_shows_what_opens_and_e_takes_it_all():
    device = phone()
    device.refuse("type=3 event!0", "ENOENT")
    assert names(device, "cache") == ["L1-dcache-loads"]
    assert len(names(device, "cache", "--all")) == 42
    assert names(device, "sched:*") == ["sched:sched_switch", "sched:sched_wakeup"]
    assert names(device, "READ_BYTES") == ["uncore_ddr_0/read_bytes/", "uncore_ddr_1/read_bytes/"]
    assert {"l3d_cache", "ld_spec"} <= set(names(device, "arm")) and "stall" not in names(device, "arm")
    everything = [name for name in names(device, "--all") if "waits" not in name]
    assert {spec.name for spec in device.parse(",".join(everything))} == set(everything)


def test_the_overview_counts_tracepoints_and_a_vain_search_fails():
    device = phone()
    page = device.eprof("list").stdout
    assert "`eprof list tracepoint` lists all 3" in page and "sched_switch" not in page
    assert "no event of this device matches 'zebra'" in device.eprof("list", "zebra", status=1).stderr
