"""Recording CoreSight and SPE trace through adb, against the stand-in driver, and decoding it on the host,
which has none of the board's files."""
import functools
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from support import etm, stand_in
from support.build import compile_program
from support.run import wait_until

NO_FLUSH = "--etm-flush-interval 0"
AWAIT_NAP = "until grep -qs nanosleep /proc/$(pidof paced)/wchan; do sleep 0.1; done"
CALLS_OF_FIB = 25  # in a round
CALLERS = "main;outer;work"


class Rig:
    def __init__(self, board, eprof):
        self.board, self.eprof = board, eprof
        self.program = compile_program("paced.c", "-static", target="arm64")
        board.push(self.program)
        board.push(stand_in.module())

    def path(self, *arguments):
        return etm.execute(self.program.path, *arguments).path

    @functools.cache
    def kernel_address(self, name):
        return int(self.board.shell(f"grep -m1 -F ' {name}' /proc/kallsyms").stdout.split()[0], 16)

    def load(self, *arguments, options="", **halt):
        steps = stand_in.steps_of(self.path(*arguments), **halt)
        stand_in.load(self.board, steps, options)
        return steps

    def record(self, arguments, launcher="", **options):
        """Leaves trace.eprof here, and gives what eprof said."""
        said = self.board.shell(f"{launcher} ./eprof {arguments}", **options).stderr
        self.board.pull("trace.eprof")
        return said

    def ranges(self, *arguments):
        return [line.split(" ", 1)[1] for line in self.eprof("etm", "ranges", *arguments).stdout.splitlines()]

    def calls(self):
        table = json.loads(self.eprof("etm", "calls", "--json").stdout)
        return {row["function"]: row["calls"] for row in table["functions"]}

    def stacks(self, *arguments):
        lines = self.eprof("export", "--format", "folded", *arguments).stdout.splitlines()
        return [line.rpartition(" ")[0] for line in lines]


@pytest.fixture(scope="module")
def rig(board, eprof):
    yield Rig(board, eprof)
    board.shell("rmmod trace_stand_in")


def in_function(rig, name, *arguments):
    return {instruction.address for instruction in rig.path(*arguments) if instruction.function == name}


def up_to_halt(steps):
    return steps[:next(index for index, step in enumerate(steps) if step.start == step.end)]


def instructions_in(steps):
    return sum(step.end - step.start for step in steps) // 4


@pytest.mark.parametrize("options, arguments", [
    ("raw=1", "--etm"),
    ("", f"--etm {NO_FLUSH}"),
    ("raw=1", "-e cs_etm/retstack,cycacc/u"),
    ("needs_sink=1 drops_ids=3", f"-e cs_etm/branch_broadcast,timestamp=0,contextid=0/u {NO_FLUSH}"),
    ("raw=1 drops_ids=3", "--etm --per-thread"),
    ("hides_threads=1", f"-e cs_etm/@tmc_etr0/u -a {NO_FLUSH}"),
])
def test_a_whole_run_decodes_to_the_known_execution(rig, options, arguments):
    rig.load(5, options=options)
    said = rig.record(f"{arguments} -- ./paced 5")
    known = etm.Encoder().run(rig.path(5)).ranges
    assert rig.ranges() == [line.split(" ", 1)[1] for line in known]
    assert f"traced {len(rig.path(5))} instructions" in said
    calls = rig.calls()
    assert (calls["main"], calls["seen"], calls["fib"]) == (1, 5, 5 * CALLS_OF_FIB)
    assert not [stack for stack in rig.stacks() if not stack.startswith("paced;_start")]
    assert Path("trace.eprof").stat().st_size < etm.executable_segments(rig.program)[0].size / 10


@pytest.mark.parametrize("options", ["", "raw=1 drops_ids=2", "hides_threads=1"])
def test_two_processes_on_two_cpus_are_kept_apart(rig, options):
    steps = rig.load(40, options=options)
    rig.board.shell("cp paced twin")
    rig.record(f"--etm {NO_FLUSH} -- sh -c 'taskset 1 ./paced 40 & taskset 2 ./twin 40; wait'")
    totals = Counter()
    for line in rig.eprof("export", "--format", "folded", "--period").stdout.splitlines():
        totals[line.partition(";")[0]] += int(line.rpartition(" ")[2])
    assert totals == {"paced": instructions_in(steps), "twin": instructions_in(steps)}


@pytest.mark.parametrize("options", ["", "raw=1"])
def test_tracing_goes_on_after_a_full_buffer(rig, options):
    steps = rig.load(60, "wait", options=options, halt_in="wait")
    said = rig.record(f"--etm -m ,8K {NO_FLUSH} -- ./paced 60 wait 2")
    assert "the trace buffer was full" in said
    decoded = set(rig.ranges())
    assert decoded <= set(stand_in.ranges_of(steps))
    assert decoded - set(stand_in.ranges_of(up_to_halt(steps)))


def test_attaching_traces_the_rest_of_a_run(rig):
    steps = rig.load(2, "wait", options="raw=1", halt_in="wait")
    with rig.board.start("./paced 2 wait 4"):
        rig.board.shell(f"{AWAIT_NAP}; killall -STOP paced")
        rig.record("--etm -p paced -- sh -c 'killall -CONT paced; while pidof paced; do sleep 0.2; done'")
    assert rig.ranges() == stand_in.ranges_of(steps[len(up_to_halt(steps)):])
    assert rig.calls()["fib"] == 2 * CALLS_OF_FIB


def test_a_silent_sink_is_emptied_while_the_program_runs(rig):
    steps = rig.load(3, "wait")
    with rig.board.start("exec ./eprof -o live.eprof -e cs_etm//u -C 0 -- taskset 1 ./paced 3 wait 600"):
        wait_until(lambda: rig.board.adb("pull", "/data/local/tmp/live.eprof", status=None).returncode == 0
                   and "fib" in rig.eprof("etm", "ranges", "--symbols", "live.eprof", status=None).stdout)
        assert set(rig.ranges("live.eprof")) <= set(stand_in.ranges_of(steps))
    wait_until(lambda: not rig.board.shell("pidof eprof paced", status=None).stdout)


@pytest.mark.parametrize("form", ["fib", "filter fib @ ./paced",
                                  "{start:#x}-{end:#x}", "{offset:#x}/{size}@paced"])
def test_a_filter_keeps_one_function(rig, form):
    steps, addresses = rig.load(3), in_function(rig, "fib", 3)
    start, end = min(addresses), max(addresses) + 4
    segment = etm.executable_segments(rig.program)[0]
    offset = start - segment.address + segment.offset
    text = form.format(start=start, end=end, offset=offset, size=end - start)
    rig.record(f"--etm --filter '{text}' -- ./paced 3")
    assert rig.ranges() == stand_in.ranges_of(step for step in steps if step.start in addresses)
    assert rig.calls()["fib"] == 3 * CALLS_OF_FIB


def test_filters_by_file_and_by_start_and_stop(rig):
    steps = rig.load(3)
    rig.record("--etm --filter /bin/busybox -- ./paced 3")
    assert rig.ranges() == []
    rig.record("--etm --filter /bin/busybox,./paced -- ./paced 3")
    assert rig.ranges() == stand_in.ranges_of(steps)
    rig.record("--etm --filter 'start seen, stop unseen' -- ./paced 3")
    calls = rig.calls()
    assert calls["fib"] == 3 * CALLS_OF_FIB and "main" not in calls and "work" not in calls


def test_counts_give_the_same_profile_from_a_file_that_does_not_grow(rig):
    sizes = []
    for rounds in 4, 60:
        steps = rig.load(rounds, options="raw=1")
        rig.record(f"--etm=counts -- ./paced {rounds}")
        assert f"instructions {instructions_in(steps)}\n" in rig.eprof("etm", "count").stdout
        sizes.append(Path("trace.eprof").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]
    assert "fib" in rig.eprof("report").stdout
    profile = ("export", "--format", "autofdo", "--debug-dir", Path(rig.program).parent)
    counted = rig.eprof(*profile).stdout
    rig.record("--etm -- ./paced 60")
    assert rig.eprof(*profile).stdout == counted != ""


def assert_is_rooted_tail(rig, steps):
    """The snapshot holds the end of the steps but not their start, and yet every stack has its callers."""
    decoded = rig.ranges()
    known = stand_in.ranges_of(step for step in steps if step.start != stand_in.PROBE_COPY)
    assert 100 < len(decoded) < len(known) / 2 and decoded == known[-len(decoded):]
    stacks = rig.stacks()
    assert all(stack.startswith("paced;_start;") for stack in stacks)
    assert any(f"{CALLERS};round_of_work;seen;fib" in stack for stack in stacks)


@pytest.mark.parametrize("options", ["", "raw=1"])
def test_a_snapshot_at_the_end_has_its_callers(rig, options):
    steps = rig.load(60, options=options)
    assert "snapshot at the end" in rig.record("--snapshot=4K -- taskset 1 ./paced 60")
    assert_is_rooted_tail(rig, steps)


@pytest.mark.parametrize("options, trigger", [("", "ring"), ("raw=1", "ring"), ("raw=1", "ring@./paced")])
def test_a_trigger_ends_the_snapshot_at_its_function(rig, options, trigger):
    steps = rig.load(60, "ring", options=options, halt_in="ring", is_probe=True)
    said = rig.record(f"--snapshot=4K --trigger {trigger} -- ./paced 60 ring", launcher="taskset 1")
    assert said.count("saved a snapshot") == 1
    assert_is_rooted_tail(rig, up_to_halt(steps))
    assert any(stack.endswith(f"{CALLERS};ring") for stack in rig.stacks("--event", "snapshot"))


def test_a_crash_is_saved_and_keeps_its_status(rig):
    steps = rig.load(60, "crash", halt_in="crash")
    assert "snapshot at a crash" in rig.record("--snapshot=4K -- taskset 1 ./paced 60 crash", status=128 + 11)
    assert_is_rooted_tail(rig, up_to_halt(steps))
    assert [stack.endswith(f"{CALLERS};crash") for stack in rig.stacks("--event", "snapshot")] == [True]


def test_sigusr2_saves_a_snapshot(rig):
    steps = rig.load(60, "wait", options="raw=1", halt_in="wait")
    with rig.board.start("echo $$; exec ./eprof --snapshot=4K -- taskset 1 ./paced 60 wait 600") as recorder:
        pid = int(recorder.stdout.readline())
        rig.board.shell(AWAIT_NAP)
        rig.board.shell(f"kill -USR2 {pid}")
        assert "snapshot at SIGUSR2" in recorder.stderr.readline()
        rig.board.shell(f"kill {pid}")
        assert recorder.wait() == 128 + 15
    rig.board.pull("trace.eprof")
    assert_is_rooted_tail(rig, up_to_halt(steps))


def test_a_snapshot_of_a_thread_that_moved_keeps_both_cpus_stretches_apart(rig):
    steps = rig.load(60, "wait", options="raw=1", halt_in="wait")
    move = f"{AWAIT_NAP}; taskset -p 2 $(pidof paced)"
    rig.record(f"--snapshot=4K -- taskset 1 ./paced 60 wait 4 & {move}; wait")
    known, decoded = stand_in.ranges_of(steps), rig.ranges()
    assert decoded[-100:] == known[-100:] and set(decoded) <= set(known)
    stacks = rig.stacks()
    assert "paced;[truncated];work;checkpoint" in stacks
    rooted = [stack for stack in stacks if "fib" in stack and not stack.startswith("paced;[truncated]")]
    assert rooted and all(f"{CALLERS};round_of_work;seen;fib" in stack for stack in rooted)


def test_one_adb_command_records_and_reports_instruction_trace(rig):
    steps = rig.load(5, options="raw=1")
    report = rig.eprof("adb", "--etm", "--", "/data/local/tmp/paced", 5, env=rig.board.env).stdout
    assert "fib" in report and Path("trace.html").exists()
    assert rig.ranges() == stand_in.ranges_of(steps)


def test_other_events_strobe_the_trace(rig):
    steps = rig.load(4, options="raw=1")
    rig.record("-e cs_etm/aux-action=start-paused/u -e syscalls:sys_enter_getpid/aux-action=resume/ "
               "-e syscalls:sys_enter_getppid/aux-action=pause/ -- ./paced 4")
    assert rig.ranges() == stand_in.ranges_of(step for step in steps if step.segment % 2 == 0)


@pytest.mark.parametrize("options", ["", "raw=1"])
def test_samples_carry_the_trace_that_led_to_them(rig, options):
    steps = rig.load(20, options=f"{options} copy_aux={rig.kernel_address('perf_output_copy_aux')}")
    rig.record("--aux-sample=1K -e syscalls:sys_enter_ioctl -c 10 -- taskset 1 ./paced 20")
    assert json.loads(rig.eprof("info", "--json").stdout)["samples"] == 4
    assert 4 * 50 < len(rig.ranges()) and set(rig.ranges()) <= set(stand_in.ranges_of(steps))
    stacks = rig.stacks()
    assert any(f"{CALLERS};round_of_work;seen;fib" in stack for stack in stacks)
    assert not [stack for stack in stacks if "[truncated]" in stack]
    assert "of cycles" in rig.record("--aux-sample -- ./paced 20")


def test_kernel_code_comes_from_the_running_kernel(rig):
    address = rig.kernel_address("__arm64_sys_getppid")
    stand_in.load(rig.board, [stand_in.Step(address, address + 8, 0, stand_in.INTERRUPT, level=1)], "raw=1")
    rig.record("-e cs_etm// --filter '__arm64_sys_getppid@[kernel]' -- ./paced 1")
    assert rig.ranges() == [f"{address:x} {address + 8:x} 2 E"]
    assert rig.stacks() == ["paced;[truncated];__arm64_sys_getppid_[k]"]


@pytest.mark.parametrize("options", ["", "raw=1"])
def test_linux_perf_records_and_decodes_the_stand_in_as_we_do(rig, options):
    steps = rig.load(2, options=options)
    script = rig.board.shell("perf record -q -N -e cs_etm/retstack/u -- ./paced 2 && "
                             "perf script --itrace=b -F ip,sym,addr").stdout
    fib = min(in_function(rig, "fib", 2))
    assert sum(f"=> {fib:16x} fib" in line for line in script.splitlines()) == 2 * CALLS_OF_FIB
    Path("root/data/local/tmp").mkdir(parents=True)
    shutil.copy(rig.program, "root/data/local/tmp")
    assert rig.ranges("--symfs", "root", rig.board.pull("perf.data")) == stand_in.ranges_of(steps)


@pytest.mark.parametrize("arguments, user", [("-d", "root"), ("-e arm_spe//u", "shell")])
def test_spe_gives_memory_samples(rig, arguments, user):
    steps = rig.load(3)
    rig.board.shell("rm -f trace.eprof*")
    rig.record(f"{arguments} -- ./paced 3", user=user)
    assert json.loads(rig.eprof("info", "--json").stdout)["samples"] == len(steps)
    in_fib = sum(step.start in in_function(rig, "fib", 3) for step in steps)
    assert f"paced;fib {in_fib}\n" in rig.eprof("export", "--format", "folded").stdout
    assert "L1" in rig.eprof("report", "--mem").stdout
    rig.board.shell("rm trace.eprof")


@pytest.mark.parametrize("options, arguments, status, message", [
    (None, "--etm", 1, "device tree"),
    ("forbidden=1", "--etm", 1, "firmware forbids trace"),
    ("", "--aux-sample", 1, "cannot attach that trace to samples"),
    ("", "--etm --filter nothing", 2, "has no function 'nothing'"),
    ("", "--etm --filter 'fib, start seen'", 2, "cannot mix ranges"),
    ("", "--trigger nothing", 2, "has no function 'nothing'"),
    ("", "--etm -e arm_spe//", 2, "record only one"),
    ("", "--snapshot=64M", 1, "cannot set up a trace buffer"),
])
def test_refusals_name_the_cause(rig, options, arguments, status, message):
    stand_in.load(rig.board, [], options or "")
    if options is None:
        rig.board.shell("rmmod trace_stand_in")
    said = rig.board.shell(f"./eprof {arguments} -- ./paced", status=status).stderr
    assert message in said and said.count("\n") == 1
