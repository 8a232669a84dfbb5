"""Recording TRBE and SPE trace, and trace in samples, against the stand-in driver,
and decoding it on the host, which has none of the board's files."""
import functools
import json
from collections import Counter
from pathlib import Path

import pytest

from support import etm, stand_in
from support.build import compile_program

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
    ("", "--etm"),
    ("", "-e cs_etm/cycacc/u"),
    ("", "--etm --per-thread"),
    ("hides_threads=1", "-e cs_etm/@trbe0/u -a"),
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


@pytest.mark.parametrize("options", ["", "hides_threads=1"])
def test_two_processes_on_two_cpus_are_kept_apart(rig, options):
    steps = rig.load(40, options=options)
    rig.board.shell("cp paced twin")
    rig.record("--etm -- sh -c 'taskset 1 ./paced 40 & taskset 2 ./twin 40; wait'")
    totals = Counter()
    for line in rig.eprof("export", "--format", "folded", "--period").stdout.splitlines():
        totals[line.partition(";")[0]] += int(line.rpartition(" ")[2])
    assert totals == {"paced": instructions_in(steps), "twin": instructions_in(steps)}


def test_tracing_goes_on_after_a_full_buffer(rig):
    steps = rig.load(60, "wait", halt_in="wait")
    said = rig.record("--etm -m ,8K -- ./paced 60 wait 2")
    assert "the trace buffer was full" in said and "has trace" in said
    decoded = set(rig.ranges())
    assert decoded <= set(stand_in.ranges_of(steps))
    assert decoded - set(stand_in.ranges_of(up_to_halt(steps)))


def assert_is_rooted_tail(rig, steps):
    """The snapshot holds the end of the steps but not their start, and yet every stack has its callers."""
    decoded = rig.ranges()
    known = stand_in.ranges_of(steps)
    assert 100 < len(decoded) < len(known) / 2 and decoded == known[-len(decoded):]
    stacks = rig.stacks()
    assert all(stack.startswith("paced;_start;") for stack in stacks)
    assert any(f"{CALLERS};round_of_work;seen;fib" in stack for stack in stacks)


def test_a_snapshot_at_the_end_has_its_callers(rig):
    steps = rig.load(60)
    assert "snapshot at the end" in rig.record("--snapshot=4K -- taskset 1 ./paced 60")
    assert_is_rooted_tail(rig, steps)


def test_a_snapshot_of_a_thread_that_moved_keeps_both_cpus_stretches_apart(rig):
    steps = rig.load(60, "wait", halt_in="wait")
    move = f"{AWAIT_NAP}; taskset -p 2 $(pidof paced)"
    rig.record(f"--snapshot=4K -- taskset 1 ./paced 60 wait 4 & {move}; wait")
    known, decoded = stand_in.ranges_of(steps), rig.ranges()
    assert decoded[-100:] == known[-100:] and set(decoded) <= set(known)
    stacks = rig.stacks()
    assert "paced;[truncated];work;checkpoint" in stacks
    rooted = [stack for stack in stacks if "fib" in stack and not stack.startswith("paced;[truncated]")]
    assert rooted and all(f"{CALLERS};round_of_work;seen;fib" in stack for stack in rooted)


def test_samples_carry_the_trace_that_led_to_them(rig):
    steps = rig.load(20, options=f"copy_aux={rig.kernel_address('perf_output_copy_aux')}")
    rig.record("--aux-sample=1K -e syscalls:sys_enter_ioctl -c 10 -- taskset 1 ./paced 20")
    assert json.loads(rig.eprof("info", "--json").stdout)["samples"] == 4
    assert 4 * 50 < len(rig.ranges()) and set(rig.ranges()) <= set(stand_in.ranges_of(steps))
    stacks = rig.stacks()
    assert any(f"{CALLERS};round_of_work;seen;fib" in stack for stack in stacks)
    assert not [stack for stack in stacks if "[truncated]" in stack]
    assert "of cycles" in rig.record("--aux-sample -- ./paced 20")


def test_kernel_code_comes_from_the_running_kernel(rig):
    address = rig.kernel_address("__arm64_sys_getppid")
    stand_in.load(rig.board, [stand_in.Step(address, address + 8, 0, stand_in.INTERRUPT, level=1)])
    rig.record("-e cs_etm// -- ./paced 1")
    assert rig.ranges() == [f"{address:x} {address + 8:x} 2 E"]
    assert rig.stacks() == ["paced;[truncated];__arm64_sys_getppid_[k]"]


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


def test_spe_weighs_by_the_period_that_the_driver_keeps(rig):
    steps = rig.load(1)
    rig.record("-e arm_spe//u -c 2000 -- ./paced 1")
    assert json.loads(rig.eprof("info", "--json").stdout)["events"][0]["total"] == 1792 * len(steps)


def test_spe_has_names_in_a_pid_namespace(rig):
    rig.load(3)
    rig.record("-e arm_spe//u -- ./paced 3", launcher="unshare -pf --mount-proc")
    assert "paced;fib" in rig.stacks()


@pytest.mark.parametrize("options, arguments, status, message", [
    (None, "--etm", 1, "device tree"),
    ("", "--aux-sample", 1, "cannot attach that trace to samples"),
    ("", "--etm -e arm_spe//", 2, "record only one"),
    ("", "--snapshot=64M", 1, "cannot set up a trace buffer"),
])
def test_refusals_name_the_cause(rig, options, arguments, status, message):
    stand_in.load(rig.board, [], options or "")
    if options is None:
        rig.board.shell("rmmod trace_stand_in")
    said = rig.board.shell(f"./eprof {arguments} -- ./paced", status=status).stderr
    assert message in said and said.count("\n") == 1
