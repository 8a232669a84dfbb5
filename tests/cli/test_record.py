"""What a recording holds: commands, running tasks, whole CPUs, and the options that shape it."""
import os
import re
import signal
import stat
from pathlib import Path

import pytest

from support.build import compile_program
from support.recordings import (FOREVER, STEERED, info, milliseconds_in, needs_root, proceed, ready_pid,
                                stacks, state_of, wait_for_samples, wait_until_recording)
from support.run import Program, wait_until

CLOCK = ("-e", "cpu-clock")


def about(milliseconds):
    return pytest.approx(milliseconds, rel=0.25)


def test_time_goes_to_the_functions_that_spent_it(sanitized_eprof, chores):
    sanitized_eprof(*CLOCK, "--", chores, "first=300", "second=100")
    assert milliseconds_in("first") == about(300)
    assert milliseconds_in("second") == about(100)
    for thread, frames, _ in stacks():
        if "burn" in frames:
            assert thread == "chores" and frames[0] == "_start"
            assert frames[:frames.index("burn")][-2:] in (["main", "first"], ["main", "second"])


def test_summary_agrees_with_the_trace_and_ends_with_its_path(eprof, chores):
    lines = eprof("-F", "999", "--", chores, "first=200").stderr.splitlines()
    summary, facts = "\n".join(lines), info()
    wall, cpu = map(float, re.search(r"([\d.]+) s wall, ([\d.]+) s CPU; eprof itself used [\d.]+ s",
                                     summary).groups())
    assert wall >= 0.2 and 1000 * cpu == about(200)
    counts = rf"\b{facts['samples']} samples of \S+, {facts['lost']} lost, [\d.]+% of stacks complete"
    assert re.search(counts, summary)
    assert re.fullmatch(rf"eprof: wrote [\d.]+ \w+ to {re.escape(str(Path.cwd()))}/trace.eprof", lines[-1])
    assert facts["finished"] is True
    assert stat.S_IMODE(Path("trace.eprof").stat().st_mode) == 0o600


def test_names_need_none_of_the_recorded_files(eprof, chores):
    copy = Path("gone")
    copy.write_bytes(Path(chores).read_bytes())
    copy.chmod(0o755)
    eprof(*CLOCK, "--", "./gone", "first=100")
    copy.unlink()
    assert milliseconds_in("first") == about(100)


@pytest.mark.parametrize("mode", ["auto", "full"])
def test_follows_threads_forks_and_execs(sanitized_eprof, chores, mode):
    event = CLOCK if mode == "auto" else ()
    sanitized_eprof(*event, "--call-graph", mode, "--", chores, "work=100", "threads=2", "forks=2", "exec",
                    "second=200")
    for function in ("worker", "in_child", "second"):
        assert milliseconds_in(function) == about(200), function
    assert {thread for thread, frames, _ in stacks() if frames[-2:] == ["worker", "burn"]} == {"worker"}


@pytest.mark.parametrize("option, followed", [("--no-inherit", set()), ("--inherit-threads", {"worker"})])
def test_inheritance_can_be_limited(eprof, chores, option, followed):
    eprof(option, "--", chores, "work=50", "threads=1", "forks=1", "first=50")
    seen = {frame for _, frames, _ in stacks() for frame in frames}
    assert seen & {"first", "worker", "in_child"} == {"first"} | followed


@pytest.mark.parametrize("options", [CLOCK, ("--call-graph", "full")])
def test_attaches_to_running_threads(sanitized_eprof, chores, options):
    with chores.start("work=100", "gated=3", **STEERED) as program:
        pid = ready_pid(program)
        with sanitized_eprof.start(*options, "-p", pid) as recorder:
            wait_until_recording(recorder)
            proceed(program)
            assert recorder.wait(60) == 0
    assert milliseconds_in("worker") == about(300)


def test_attaches_by_a_name_longer_than_the_kernel_keeps(eprof, chores):
    name = f"long-named-chores-{os.getpid()}"
    Path(name).symlink_to(chores)
    with Program(Path(name).absolute()).start("ready", f"first={FOREVER}") as program:
        ready_pid(program)
        eprof("-p", name, "--duration", "0.3")
        assert program.poll() is None
    assert any("first" in frames for _, frames, _ in stacks())


def test_one_thread_can_be_chosen(eprof, chores):
    with chores.start("work=100", "gated=3", "first=50", **STEERED) as program:
        pid = ready_pid(program)
        tid = max(int(entry.name) for entry in Path(f"/proc/{pid}/task").iterdir() if int(entry.name) != pid)
        with eprof.start(*CLOCK, "-t", tid) as recorder:
            wait_until_recording(recorder)
            proceed(program)
            assert recorder.wait(60) == 0
    assert milliseconds_in("worker") == about(100)
    assert milliseconds_in("first") == 0


def test_threads_born_while_attaching_count_once_each(eprof, chores):
    with chores.start("work=3", "relay", **STEERED) as program:
        with eprof.start("-e", "cpu-clock", "-F", "4000", "--call-graph", "fp", "-p",
                         ready_pid(program)) as recorder:
            wait_until_recording(recorder)
            proceed(program)
            assert recorder.wait(60) == 0
    by_thread = {}
    for line in eprof("script", "-F", "tid").stdout.split():
        by_thread[line] = by_thread.get(line, 0) + 1
    counts = sorted(by_thread.values())
    assert len(counts) >= 400
    assert counts[-10] <= 18, "3 ms at 4 kHz is 12 samples, and twice that in a thread that counts double"


@pytest.mark.parametrize("scope", [("-a",), ("-C", "0")])
def test_whole_cpus_include_programs_that_were_already_running(eprof, chores, scope):
    needs_root()
    with chores.start("ready", f"first={FOREVER}") as program:
        os.sched_setaffinity(ready_pid(program), {0})
        with eprof.start(*scope) as recorder:
            wait_for_samples()
            wait_until(lambda: any("first" in frames and frames[0] == "_start" for _, frames, _ in stacks()))
            recorder.send_signal(signal.SIGINT)
            assert recorder.wait(60) == 0
    cpus = set(re.findall(r"\d+", eprof("script", "-F", "cpu").stdout))
    assert {int(cpu) for cpu in cpus} == {0} if scope != ("-a",) else len(cpus) >= min(2, os.cpu_count())


def test_duration_ends_the_command(eprof, chores):
    done = eprof("--duration", "0.3", "--", chores, "ready", f"first={FOREVER}")
    assert state_of(int(done.stdout.split()[1])) == "X"
    assert info()["finished"] and info()["samples"] > 0


def test_a_command_that_will_not_end_is_left_running_and_named(eprof, chores):
    with eprof.start("--duration", "0.5", "--", chores, "deaf", "ready", "await", **STEERED) as recorder:
        pid = ready_pid(recorder)
        assert recorder.wait(60) == 0
        assert state_of(pid) != "X"
        proceed(recorder)
        assert f"is still running, as process {pid}" in recorder.stderr.read()


def test_delay_leaves_out_the_start(eprof, chores):
    with eprof.start(*CLOCK, "-D", "1500", "--", chores, "first=20", "await", "second=100",
                     **STEERED) as recorder:
        wait_until(lambda: "resume" in eprof("script", status=None).stdout, "the marker")
        proceed(recorder)
        assert recorder.wait(60) == 0
    assert milliseconds_in("first") == 0
    assert milliseconds_in("second") == about(100)


def test_sigusr1_resumes_and_pauses(eprof, chores):
    steps = ("first=50", "ready", "await", "second=100", "ready", "await", "first=50")
    with eprof.start(*CLOCK, "--paused", "--", chores, *steps, **STEERED) as recorder:
        for marker in ("resume", "pause"):
            ready_pid(recorder)
            recorder.send_signal(signal.SIGUSR1)
            wait_until(lambda: marker in eprof("script", status=None).stdout, marker)
            proceed(recorder)
        assert recorder.wait(60) == 0
    assert milliseconds_in("first") == 0
    assert milliseconds_in("second") == about(100)


def test_on_and_off_cpu_time_add_up_to_wall_time(eprof, chores):
    needs_root()
    done = eprof(*CLOCK, "--off-cpu", "--", chores, "time", "first=200", "nap=400", "time")
    start, end = map(int, done.stdout.split())
    assert milliseconds_in("nap", "trace.eprof", "--event", "off-cpu") >= 399
    both = sum(weight for event in ("cpu-clock", "off-cpu")
               for _, _, weight in stacks("trace.eprof", "--period", "--event", event))
    whole = info()["duration_ns"] / 1e6
    assert 0.85 * (end - start) <= both / 1e6 <= 1.15 * whole, "any load moves all three"


def test_summary_suggests_off_cpu_for_a_program_that_waits(eprof, chores):
    assert "--off-cpu" in eprof("--", chores, "nap=400").stderr


def test_wall_samples_waiting_threads(eprof, chores):
    eprof("--wall", "-F", "200", "--", chores, "nap=500")
    assert 0.75 * 500 <= milliseconds_in("nap") <= info()["duration_ns"] / 1e6, "a sleep is never too short"


def test_a_period_counts_events_exactly(eprof, chores):
    eprof("-e", "page-faults:u", "-c", "10", "--call-graph", "fp", "--", chores, "faults=5000")
    counted = sum(weight for _, frames, weight in stacks("trace.eprof", "--period") if frames[-1] == "faults")
    assert counted == pytest.approx(5000, abs=10 * os.cpu_count())


def test_deferred_chains_are_joined(eprof):
    needs_root()
    program = compile_program("chores.c", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")
    done = eprof(*CLOCK, "--call-graph", "fp,defer", "--", program, "first=100", "faults=20000")
    if "callchains" in done.stderr:
        pytest.skip("this kernel cannot defer callchains")
    in_kernel = [frames for _, frames, _ in stacks() if "faults" in frames and frames[-1].endswith("_[k]")]
    assert in_kernel and all("main" in frames for frames in in_kernel)
    assert milliseconds_in("first") == about(100)


def test_registers_and_group_reads_reach_script(eprof, chores):
    eprof("-e", "{cpu-clock,page-faults}:S", "--no-inherit", "--user-regs=sp", "--intr-regs=sp", "--", chores,
          "first=50", "faults=3000")
    assert len(re.findall(r"\bsp\W+(0x)?[0-9a-f]{8,}", eprof("script").stdout, re.I)) >= 50
    faults = sum(weight for _, _, weight in stacks("trace.eprof", "--period", "--event", "page-faults"))
    assert 2000 <= faults <= 3500


def test_streams_to_standard_output_with_the_command_kept_off_it(eprof, chores):
    done = eprof(*CLOCK, "-o", "-", "--", chores, "ready", "first=100", text=False)
    assert b"ready" in done.stderr and not list(Path().iterdir())
    assert b"first" in eprof("export", "--format", "folded", "-", input=done.stdout).stdout


def test_status_line_is_only_for_a_terminal(eprof, chores):
    assert "\r" not in eprof("--", chores, "first=600", text=False).stderr.decode()
    with chores.start(f"first={FOREVER}") as program:
        pid, terminal = os.forkpty()
        if pid == 0:
            os.execv(eprof, ["eprof", "-p", str(program.pid)])
        shown = b""
        while not re.search(rb"recording for [\d.]+ s, [1-9]\d* samples", shown):
            shown += os.read(terminal, 4096)
        os.write(terminal, b"\x03")
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0
    os.close(terminal)
    assert info()["finished"]
