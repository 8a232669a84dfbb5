"""The machine on scripted kernel records: tasks, mappings, deferred chains, blocked time, counters."""
from support import perf_data as pd
from support.build import c_tool
from support.perf_data import DEFERRED, IN_KERNEL, IN_USER, KERNEL_TEXT, Event, padded, u32, u64

E = Event()
CHAINS = Event(sample_type=pd.USUAL | pd.CALLCHAIN)


def play(*records, events=(E,)):
    return pd.dump(c_tool("dump_events"), pd.perf_file(events, records))


def places(dump):
    return [(sample["thread"], sample["frames"][0]["image"], sample["frames"][0]["offset"])
            for sample in dump.samples]


def test_fork_copies_mappings_and_exec_drops_them():
    dump = play(E.comm(1, "shell", exec=True), E.mmap(2, 0x1000, 0x1000, "/x/shell"), E.fork(3, 20, 20),
                E.mmap(4, 0x5000, 0x1000, "/x/late"), E.sample(5, 0x1010, 20), E.sample(6, 0x5010, 20),
                E.comm(7, "tool", 20, exec=True), E.sample(8, 0x1010, 20), E.sample(9, 0x1010))
    assert places(dump) == [("shell", "/x/shell", 0x10), ("shell", "", 0x5010), ("tool", "", 0x1010),
                            ("shell", "/x/shell", 0x10)]
    assert [(event["pid"], event["values"][0]) for event in dump.of("fork")] == [(20, 10)]
    assert [event["thread"] for event in dump.of("exec")] == ["shell", "tool"]


def test_an_exec_does_not_lend_the_old_programs_registers_to_the_new():
    event = Event(sample_type=pd.USUAL | pd.CALLCHAIN | pd.REGS_USER, registers=15 << 29,
                  flags=pd.ENABLE_ON_EXEC)

    def in_kernel(time, pc):
        registers = u64(2, 0x7000, pc, 0x7000, pc)  # the ABI, x29, lr, sp and pc
        return event.sample(time, KERNEL_TEXT, chain=(IN_KERNEL, KERNEL_TEXT, IN_USER, pc), rest=registers)

    dump = play(in_kernel(1, 0x1010), event.comm(1, "new", exec=True), in_kernel(2, 0x1010),
                event.mmap(3, 0x1000, 0x1000, "/x/new"), in_kernel(4, 0x1010),
                event.sample(5, 0x1020, rest=u64(0)), in_kernel(6, 0x1030), events=[event])
    assert dump.stacks() == [[KERNEL_TEXT]] * 3 + [[0x20], [KERNEL_TEXT, 0x30]]
    assert [sample["cut"] for sample in dump.samples[:3]] == ["none"] * 3


def test_threads_share_mappings_and_have_their_name_of_the_time():
    dump = play(E.comm(1, "app"), E.fork(2, 10, 11), E.mmap(3, 0x1000, 0x1000, "/x/a"),
                E.sample(4, 0x1000, tid=11),
                E.comm(5, "worker", tid=11), E.sample(6, 0x1000, tid=11), E.sample(7, 0x1000))
    assert places(dump) == [("app", "/x/a", 0), ("worker", "/x/a", 0), ("app", "/x/a", 0)]


def test_a_reused_pid_starts_afresh_but_an_exiting_thread_lingers():
    dump = play(E.comm(1, "parent"), E.fork(2, 20, 20), E.comm(3, "old", 20, exec=True),
                E.mmap(4, 0x1000, 0x1000, "/x/old", 20), E.exit(5, 20), E.sample(6, 0x1000, 20),
                E.fork(7, 20, 20), E.sample(8, 0x1000, 20))
    assert places(dump) == [("old", "/x/old", 0), ("parent", "", 0x1000)]


def test_a_process_outlives_its_main_thread():
    others = [record for pid in range(100, 500) for record in (E.fork(4, pid, pid, parent=1), E.exit(4, pid))]
    dump = play(E.comm(1, "app"), E.fork(2, 10, 11), E.exit(3), *others, E.mmap(5, 0x1000, 0x1000, "/x/a"),
                E.sample(6, 0x1000, tid=11))
    assert places(dump) == [("app", "/x/a", 0)]


def test_perfs_made_up_forks_inherit_nothing():
    dump = play(E.mmap(0, 0x1000, 0x1000, "/x/a"), E.fork(0, 20, 20, misc=1 << 13), E.comm(0, "b", 20),
                E.sample(1, 0x1000, 20))
    assert places(dump) == [("b", "", 0x1000)]


def test_two_libraries_at_one_address_in_turn():
    dump = play(E.mmap(1, 0x1000, 0x3000, "/x/a", offset=0x100), E.sample(2, 0x2000),
                E.mmap(3, 0x2000, 0x1000, "/x/b"),
                E.mmap(3, 0x1000, 0x1000, "/x/data", misc=pd.USER | 1 << 13),
                *(E.sample(4, at) for at in (0x1000, 0x2000, 0x3000)))
    assert [place[1:] for place in places(dump)] == [
        ("/x/a", 0x1100), ("/x/a", 0x100), ("/x/b", 0), ("/x/a", 0x2100)]


def test_modules_take_their_part_of_the_kernel():
    dump = play(E.kernel_map(KERNEL_TEXT + 0x1000, 0x1000, "/lib/disk.ko"),
                E.kernel_map(KERNEL_TEXT, 2**32, "[kernel.kallsyms]_text"),
                E.sample(1, KERNEL_TEXT + 8), E.sample(2, KERNEL_TEXT + 0x1008))
    assert dump.stacks("image") == [["[kernel.kallsyms]"], ["/lib/disk.ko"]]


def deferring(time, cookie, tid=10):
    return CHAINS.sample(time, KERNEL_TEXT, tid=tid, chain=(IN_KERNEL, KERNEL_TEXT, DEFERRED, cookie))


def deferred(time, cookie, *chain, tid=10):
    return CHAINS.side(22, u64(cookie, len(chain) + 1, IN_USER, *chain), time, tid=tid)


def test_deferred_chains_join_by_thread_and_cookie():
    dump = play(deferring(1, 7), deferring(2, 7, tid=11), deferring(3, 7), deferred(4, 7, 0x100, 0x200),
                deferred(5, 7, 0x300, tid=11), deferred(6, 8, 0x400), events=[CHAINS])
    assert [sample["time"] for sample in dump.samples] == [1, 3, 2]
    assert dump.stacks() == [[KERNEL_TEXT, 0x100, 0x200]] * 2 + [[KERNEL_TEXT, 0x300]]


def test_unmatched_deferred_samples_are_kept_and_marked():
    dump = play(deferring(1, 7), deferring(2, 8), deferred(3, 8, 0x100), deferring(4, 9), CHAINS.exit(5),
                deferring(6, 1, tid=11), events=[CHAINS])
    assert [(sample["time"], sample["cut"]) for sample in dump.samples] == [
        (1, "deferred"), (2, "none"), (4, "deferred"), (6, "deferred")]


SWITCHES = Event("sched:sched_switch", 2, type=2, period=1, flags=pd.CONTEXT_SWITCH)


def blocked(*records):
    dump = play(*records, events=[E, SWITCHES])
    return [(s["time"], s["period"], s["ip"]) for s in dump.samples if s["event"] == "off-cpu"]


def test_blocked_and_running_time_add_up():
    spans = blocked(E.switch(100, False), SWITCHES.sample(300, 0xa), E.switch(301, True),
                    E.switch(700, False),
                    E.sample(750, 1), SWITCHES.sample(800, 0xb), E.switch(801, True),
                    E.sample(1100, 1, pid=20))
    assert spans == [(300, 400, 0xa), (800, 300, 0xb)]
    assert sum(period for _, period, _ in spans) + (300 - 100) + (800 - 700) == 1100 - 100


def test_a_sample_on_the_way_out_does_not_end_the_wait():
    assert blocked(SWITCHES.sample(100, 0xa), E.sample(101, 1), E.switch(102, True),
                   E.switch(500, False)) == [(100, 400, 0xa)]


def test_lost_switches_never_count_time_twice():
    assert blocked(SWITCHES.sample(100, 0xa), E.switch(101, True), E.sample(300, 1), E.switch(400, True),
                   E.switch(450, False), E.exit(500), E.switch(501, True), E.sample(900, 1, pid=20)) == [
        (100, 200, 0xa), (400, 50, 0)]


def group_reads(flags):
    leader = Event(sample_type=pd.USUAL | pd.READ, read_format=1 | 4 | 8, flags=flags)
    member = Event("instructions", 2, config=1)
    readings = [(10, 100, 1000), (11, 130, 1100), (10, 150, 1500)]
    dump = play(*(leader.sample(1 + n, 1, tid=tid, read=(2, 99, first, 1, second, 2))
                  for n, (tid, first, second) in enumerate(readings)), events=[leader, member])
    assert {tuple(counter["event"] for counter in s["counters"]) for s in dump.samples} == {
        ("cycles", "instructions")}
    return [[counter["value"] for counter in sample["counters"]] for sample in dump.samples]


def test_group_reads_give_increases():
    assert group_reads(0) == [[100, 1000], [30, 100], [20, 400]]
    assert group_reads(pd.INHERIT) == [[100, 1000], [130, 1100], [50, 500]]


def test_every_sideband_record():
    program = KERNEL_TEXT + 0x5000
    dump = play(E.lost(1, 12), E.side(5, u64(2, 1, 1), 2), E.side(6, u64(3, 1, 1), 3),
                E.side(15, u32(30, 31), 4, misc=3 << 13), E.side(16, u32(10, 10) + u64(1, 4, 5), 5),
                E.side(17, u64(program) + u32(64, 1) + padded("bpf_prog_x"), 6),
                E.side(18, u32(1, 42) + b"tag45678", 7),
                E.side(19, u64(9) + padded("/jobs"), 8), E.side(20, u64(program) + b"\x02\0\x02\0abcd", 9),
                E.side(12, u32(10, 10), 10), E.side(21, u64(0x10), 11), E.side(8, u32(10, 10) + u64(5), 12),
                E.sample(13, program + 4))
    assert [(pd.KINDS[event["kind"]], event["values"][:3], bytes.fromhex(event["data"]))
            for event in dump.events[:-1]] == [
        ("lost", [12, 0, 0], b""), ("throttle", [1, 0, 0], b""), ("throttle", [0, 0, 0], b""),
        ("switch", [2, 30, 31], b""),
        ("namespaces", [0, 0, 0], u64(4, 5)), ("ksymbol", [program, 64, 1], b""),
        ("bpf", [1, 42, 0], b"tag45678"),
        ("cgroup", [9, 0, 0], b""), ("text_poke", [program, 2, 0], b"abcd"), ("aux_start", [0, 0, 0], b""),
        ("aux_hw_id", [0x10, 0, 0], b"")]
    assert (dump.stacks("name"), dump.summary["unknown"], dump.notes) == ([["bpf_prog_x"]], 0, "")


def test_short_records_are_counted_and_change_nothing():
    short = [E.side(kind, u32(1), 1) for kind in (1, 2, 3, 4, 7, 10, 11, 12, 15, 16, 17, 18, 19, 20, 21, 22)]
    short.append(pd.record(9, u64(1, 2)))
    dump = play(*short)
    assert (dump.events, dump.summary["damaged"]) == ([], sum(map(len, short)))


def test_branches_and_memory_fields():
    event = Event(sample_type=pd.USUAL | pd.BRANCHES | pd.DATA_SRC | 1 << 24, branch_type=1 << 17 | 1 << 19)
    rest = u64(2, 9, 0x10, 0x20, 1, 0x30, 0x40, 2, 7, 7) + u32(300, 5 << 16 | 4) + u64(0x142)
    sample = play(event.sample(1, 0x44, rest=rest), events=[event]).samples[0]
    assert (sample["branches"], sample["fields"][2:6]) == (
        [[0x10, 0x20, 1], [0x30, 0x40, 2]], [300, 4, 5, 0x142])


def test_a_loss_puts_mappings_in_doubt_until_an_exec():
    dump = play(E.mmap(1, 0x1000, 0x1000, "/x/a"), E.sample(2, 0x1000), E.lost(3, 5), E.sample(4, 0x1000),
                E.fork(5, 20, 20), E.sample(6, 0x1000, 20), E.comm(7, "new", 20, exec=True),
                E.sample(8, 0x1000, 20), E.fork(9, 30, 30, parent=20), E.sample(10, 0x1000, 30))
    assert "2 samples follow lost records" in dump.notes
