"""Fitting events to old, locked-down and unusual kernels, which a script stands in for."""
import shutil

import pytest

from support.scripted import (BIG, BRANCH, ETM, FLAG, HARDWARE, LITTLE, SAMPLE, SOFTWARE, STATUS, TRACEPOINT,
                              Device, phone, xeon)

NEWER = FLAG.build_id | FLAG.ksymbol | FLAG.bpf_event | FLAG.text_poke | FLAG.cgroup | FLAG.namespaces
ALWAYS = FLAG.mmap2 | FLAG.comm_exec | FLAG.context_switch | FLAG.inherit
USER_ONLY = FLAG.exclude_kernel | FLAG.exclude_hv | FLAG.exclude_callchain_kernel
READ_LOST = 16
RECORDING = ("default=", "period=4000", f"sample_type={SAMPLE.callchain}", "user_regs=sp,pc,vg",
             "max_stack=500",
             "events=dummy", f"flags={NEWER | ALWAYS | FLAG.use_clockid}", f"read_format={READ_LOST}")


def test_a_willing_kernel_costs_one_open_for_each_event():
    device = phone()
    result = device.fit("events=cycles,dummy", f"flags={NEWER}", "fit=42")
    assert not result.notes
    assert [(trial["pid"], trial["cpus"], trial["flags"]) for trial in device.opens()] == [
        (42, cpu, NEWER | FLAG.disabled | FLAG.enable_on_exec) for cpu in (1, 1 << 4, 1)]


def test_a_wildcard_s_tracepoints_share_one_search():
    device = phone()
    device.refuse(f"flags&{FLAG.build_id}", "EINVAL")
    specs = device.fit("events=sched:*", f"flags={FLAG.build_id}", "fit=1").specs
    assert [(spec.config, spec.flags) for spec in specs] == [(300, 0), (301, 0)]
    assert {trial["config"] for trial in device.opens()} == {300}


def test_an_old_kernel_silently_loses_only_what_it_lacks():
    device = phone()
    device.refuse(f"flags&{FLAG.build_id | FLAG.text_poke | FLAG.cgroup}", "EINVAL")
    device.refuse(f"read_format&{READ_LOST}", "EINVAL")
    device.refuse(f"user_regs&{1 << 46}", "EINVAL")
    device.refuse("max_stack>127", "EOVERFLOW")
    device.refuse("extended_type!0", "ENOENT")
    result = device.fit(*RECORDING, "fit=1")
    assert not result.notes
    assert [(spec.config, spec.cpus, spec.user_regs, spec.max_stack) for spec in result.specs] == [
        (0, "0-3", 3 << 31, 0), (0, "4-7", 3 << 31, 0), (9, "0-7", 0, 0)]
    kept = ALWAYS | FLAG.use_clockid | FLAG.ksymbol | FLAG.bpf_event | FLAG.namespaces
    assert {(spec.flags, spec.read_format) for spec in result.specs} == {(kept, 0)}


def test_the_clock_is_dropped_for_all_if_one_event_refuses_it():
    device = phone()
    device.refuse(f"extended_type={BIG} flags&{FLAG.use_clockid}", "EINVAL")
    device.refuse(f"type={HARDWARE} cpus&0xf0 flags&{FLAG.use_clockid}", "EINVAL")
    assert {spec.flags for spec in device.fit(*RECORDING, "fit=1").specs} == {NEWER | ALWAYS}


def test_a_forbidden_kernel_is_left_out_with_one_note():
    device = phone()
    device.refuse(f"flags~{FLAG.exclude_kernel}", "EACCES")
    device.refuse(f"flags~{FLAG.exclude_callchain_kernel} sample_type&{SAMPLE.callchain}", "EACCES")
    device.refuse(f"flags&{FLAG.namespaces | FLAG.text_poke}", "EACCES")
    result = device.fit(*RECORDING, "fit=1")
    assert result.notes == ["measuring user code only, since kernel.perf_event_paranoid is 2; "
                            "run `sudo sysctl kernel.perf_event_paranoid=1`"]
    kept = (NEWER | ALWAYS | FLAG.use_clockid) & ~(FLAG.namespaces | FLAG.text_poke)
    assert {spec.flags for spec in result.specs} == {kept | USER_ONLY}
    assert not device.fit("events=cycles:u,dummy", f"sample_type={SAMPLE.callchain}", "fit=1").notes
    for kernel_only in ("cycles:k", "sched:sched_switch"):
        assert "is not allowed" in device.fit(f"events={kernel_only}", "fit=1", status=STATUS.system).error


def test_a_frequency_is_lowered_to_the_limit():
    device = phone()
    device.write({"proc/sys/kernel/perf_event_max_sample_rate": 1000})
    result = device.fit("events=cycles/freq=4000/,cs/period=4000/", "fit=1")
    assert [spec.period for spec in result.specs] == [1000, 1000, 4000]
    [note] = result.notes
    assert "`sudo sysctl kernel.perf_event_max_sample_rate=4000`" in note


@pytest.mark.parametrize("cause", ["ENOENT", "EOPNOTSUPP"])
def test_the_default_is_the_clock_where_cycles_cannot_sample(cause):
    device = Device()
    device.refuse(f"type={HARDWARE} period>0", cause)
    assert [spec.name for spec in device.fit("default=").specs] == ["cpu-clock"]


def test_sampling_needs_no_sysfs():
    device = phone()
    shutil.rmtree(device.root / "sys")
    device.write({"proc/stat": "cpu  1 2\ncpu0 1 2\ncpu1 1 2\ncpu5 1 2\nintr 3"})
    [spec] = device.fit("default=", "period=1000", "fit=1").specs
    assert (spec.name, spec.type, spec.config, spec.cpus) == ("cycles", HARDWARE, 0, "0-5")


def test_an_offline_cluster_is_fitted_all_the_same():
    device = phone()
    device.write({"sys/devices/system/cpu/online": "1-3"})
    device.refuse("whole_cpu=1 cpus&0xf1", "ENODEV")
    device.refuse(f"flags&{FLAG.build_id}", "EINVAL")
    specs = device.fit("events=cycles", f"flags={FLAG.build_id}", "fit=-1").specs
    assert [(spec.cpus, spec.flags) for spec in specs] == [("0-3", 0), ("4-7", 0)]
    error = device.fit("events=cs", "open=5", status=STATUS.not_found).error
    assert "echo 1 >/sys/devices/system/cpu/cpu5/online" in error


def test_a_cluster_without_the_event_is_left_out():
    device = phone()
    device.refuse("type=3 cpus&0x0f", "ENOENT")
    result = device.fit("events=LLC-loads", "fit=1")
    assert [spec.cpus for spec in result.specs] == ["", "4-7"]
    assert result.notes[0].startswith("leaving out the CPUs of armv9_cortex_a510")
    device.refuse("type=3", "ENOENT")
    assert "no such counter" in device.fit("events=LLC-loads", "fit=1", status=STATUS.system).error


def test_precise_sampling_is_turned_on_only_for_registers_that_need_it():
    device = xeon()
    plain = device.fit("events=cycles", "intr_regs=all", "fit=1")
    assert (plain.specs[0].flags, plain.notes) == (0, [])
    simd = device.fit("events=cycles", "intr_regs=ax,xmm1", "fit=1")
    assert (simd.specs[0].flags, simd.specs[0].intr_regs) == (FLAG.precise_1, 3 << 34 | 1)
    assert "samples precisely (level 1)" in simd.notes[0]
    refused = device.fit("events=cycles", "user_regs=xmm1", "fit=1", status=STATUS.system)
    assert "user registers" in refused.error


def test_the_highest_precise_level_is_found():
    device = xeon()
    assert device.fit("events=cycles:P", "fit=1").specs[0].flags == FLAG.precise_2
    assert "use :P" in device.fit("events=cycles:ppp", "fit=1", status=STATUS.system).error


def test_branch_stacks_with_and_without_brbe():
    device = phone()
    device.refuse(f"branch_type&{BRANCH.priv_save}", "EINVAL")
    specs = device.fit("events=cycles", "branches=any", "fit=1").specs
    assert {spec.branch_type for spec in specs} == {BRANCH.any | BRANCH.type_save}
    device.refuse(f"sample_type&{SAMPLE.branch_stack}", "EOPNOTSUPP")
    assert "BRBE" in device.fit("events=cycles", "branches=any", "fit=1", status=STATUS.system).error


def test_a_pmu_that_insists_on_excluding_guests():
    device = phone()
    device.refuse(f"type={HARDWARE} flags~{FLAG.exclude_guest}", "EOPNOTSUPP")
    specs = device.fit("default=", "fit=1").specs
    assert {(spec.name, spec.flags) for spec in specs} == {("cycles", FLAG.exclude_guest)}


def test_group_reads_give_up_inheritance_on_kernels_before_6_12():
    device = xeon()
    device.refuse(f"flags&{FLAG.inherit} sample_type&{SAMPLE.read}", "EINVAL")
    result = device.fit("events={cycles,cs}:S", f"flags={FLAG.inherit}", f"sample_type={SAMPLE.read}",
                        "fit=1")
    assert [spec.flags for spec in result.specs] == [0, 0]
    [note] = result.notes
    assert "Linux 6.12" in note


ANDROID = {"system/bin/setprop": ""}
REFUSALS = {
    "paranoid": ({"proc/sys/kernel/perf_event_paranoid": 3}, "", "EACCES", "cs", 1, STATUS.denied,
                 "is 3; run `sudo sysctl kernel.perf_event_paranoid=2`"),
    "perf_harden": ({**ANDROID, "proc/sys/kernel/perf_event_paranoid": 3}, "", "EACCES", "cs", 1,
                    STATUS.denied,
                    "`adb shell setprop security.perf_harden 0`"),
    "selinux": ({**ANDROID, "proc/sys/kernel/perf_event_paranoid": -1,
                 "proc/self/attr/current": "u:r:shell:s0"},
                "whole_cpu=1", "EACCES", "cs", -1, STATUS.system,
                "SELinux forbids it to u:r:shell:s0; run `adb root`"),
    "seccomp": ({"proc/self/status": "CapEff:\t00000000a80425fb\nSeccomp:\t2"}, "", "EPERM", "cs", 1,
                STATUS.denied, "--cap-add PERFMON"),
    "user_namespace": ({"proc/self/status": "CapEff:\t000001ffffffffff", "proc/self/uid_map": "0 1000 1"},
                       "whole_cpu=1", "EACCES", "cs", -1, STATUS.system,
                       "paranoid=0` outside this container"),
    "lockdown": ({"proc/self/status": "CapEff:\t000001ffffffffff"}, "type=6", "EPERM", "kprobe:f", 1,
                 STATUS.system, "lockdown"),
    "probe": ({}, "type=6", "EACCES", "kprobe:f", 1, STATUS.system, "CAP_PERFMON"),
    "tracepoint": ({}, f"type={TRACEPOINT}", "EPERM", "sched:sched_switch", 1, STATUS.system, "paranoid=1`"),
    "foreign_process": ({}, "pid=7", "EACCES", "cs", 7, STATUS.system, "process 7 is another user's"),
    "dead_process": ({}, "pid=7", "ESRCH", "cs", 7, STATUS.not_found, "no process 7"),
    "no_perf": ({}, "", "ENOSYS", "cs", 1, STATUS.unsupported, "CONFIG_PERF_EVENTS"),
    "descriptors": ({}, "", "EMFILE", "cs", 1, STATUS.limit, "`ulimit -n "),
    "no_pmu": ({}, f"type!{SOFTWARE}", "ENOENT", "cycles", 1, STATUS.system, "use cpu-clock"),
    "no_interrupt": ({}, "period>0", "EOPNOTSUPP", "cycles/period=9/", 1, STATUS.system,
                     "count but not sample"),
    "idle": ({}, f"flags&{FLAG.exclude_idle}", "EOPNOTSUPP", "cycles:I", 1, STATUS.system, "the I modifier"),
    "big_group": ({}, "group_size>2", "EINVAL", "{r1,r2,r3}", 1, STATUS.system, "split the group"),
    "busy": ({}, f"type={ETM}", "EBUSY", "cs_etm//", 1, STATUS.system, "other profiler"),
    "no_pause": ({}, "aux_action!0", "EOPNOTSUPP", "cs_etm/aux-action=start-paused/", 1, STATUS.system,
                 "6.16"),
    "no_aux_sample": ({}, f"sample_type&{SAMPLE.aux}", "EINVAL", "{cs_etm//,cs/aux-sample-size=64/}", 1,
                      STATUS.system, "drop aux-sample-size"),
    "short_attr": ({}, "config3!0", "E2BIG", "arm_spe/inv_event_filter=1/", 1, STATUS.system, "Linux 6.3"),
    "no_counter": ({}, f"type={LITTLE}", "EINVAL", "armv9_cortex_a510/r99/", 1, STATUS.system,
                   "`eprof list`"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_names_its_cause_and_fix(case):
    files, conditions, cause, events, pid, status, advice = REFUSALS[case]
    device = phone()
    device.write(files)
    device.refuse(conditions, cause)
    assert advice in device.fit(f"events={events}", f"fit={pid}", status=status).error


def test_a_tracepoint_whose_fields_are_forbidden_is_sampled_without_them():
    device = phone()
    device.refuse(f"sample_type&{SAMPLE.raw}", "EPERM")
    result = device.fit("events=sched:sched_switch", f"sample_type={SAMPLE.raw | SAMPLE.callchain}", "fit=1")
    assert [spec.sample_type & (SAMPLE.raw | SAMPLE.callchain) for spec in result.specs] == [SAMPLE.callchain]
    assert ["without their fields" in note for note in result.notes] == [True]


def test_a_shell_that_selinux_keeps_from_the_pmus_is_told_so():
    device = Device()
    device.write(ANDROID)
    error = device.fit("events=kprobe:vfs_read", status=STATUS.system).error
    assert "SELinux" in error and "adb root" in error and "sudo" not in error
