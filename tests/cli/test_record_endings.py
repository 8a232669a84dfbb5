"""However a recording ends, its trace opens, and the program comes to no harm."""
import os
import random
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.recordings import (FOREVER, STEERED, info, milliseconds_in, proceed, ready_pid, samples_so_far,
                                stacks, state_of, wait_for_samples, wait_until_recording)
from support.run import Program, wait_until

BUSY = ("ready", f"first={FOREVER}")


def has_names():
    return any(frames[-3:] == ["main", "first", "burn"] for _, frames, _ in stacks())


@pytest.mark.parametrize("chore, status", [("exit=0", 0), ("exit=3", 3), ("die=11", 139)])
@pytest.mark.parametrize("mode", ["auto", "full"])
def test_exit_status_is_the_commands(eprof, chores, chore, status, mode):
    eprof("--call-graph", mode, "--", chores, chore, status=status)
    assert info()["finished"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_finish_the_trace_with_no_one_listening(eprof, chores, number):
    with eprof.start("--", chores, *BUSY, stdout=subprocess.DEVNULL) as recorder:
        wait_for_samples()
        recorder.stderr.close()
        recorder.send_signal(number)
        assert recorder.wait(60) == 128 + number
    assert info()["finished"] and has_names()


def test_works_with_its_streams_closed_from_the_start(eprof, chores):
    Program("/bin/sh")("-c", 'exec "$@" <&- >&- 2>&-', "sh", eprof, "--", chores, "first=100")
    assert info()["finished"] and has_names()
    assert b"eprof:" not in Path("trace.eprof").read_bytes()


def test_a_hang_up_on_both_streams_finishes_the_trace(eprof, chores):
    with eprof.start("--", chores, *BUSY) as recorder:
        pid = ready_pid(recorder)
        wait_for_samples()
        recorder.stdout.close()
        recorder.stderr.close()
        recorder.wait(60)
    assert info()["finished"] and state_of(pid) == "X"


def test_nohup_is_respected(eprof, chores):
    with Program("nohup").start(eprof, "--", chores, *BUSY) as recorder:
        before = wait_for_samples()
        recorder.send_signal(signal.SIGHUP)
        wait_for_samples(count=before + 1)
        assert not info()["finished"]


def test_the_command_inherits_none_of_our_settings(eprof):
    probe = ("sh", "-c", "grep -E 'Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd")
    assert eprof("--", *probe).stdout == Program(probe[0])(*probe[1:]).stdout


def test_detach_outlives_its_terminal(eprof, chores):
    done = eprof("--detach", "--duration", "120", "--", chores, *BUSY)
    pid = int(re.search(r"`kill (\d+)`", done.stderr)[1])
    try:
        assert done.stderr.endswith(f"{Path.cwd()}/trace.eprof\n")
        assert os.getsid(pid) == pid
        wait_for_samples()
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: state_of(pid) == "X")
    assert info()["finished"] and has_names()


def test_detach_still_reports_a_failure_to_start(eprof):
    assert "not on PATH" in eprof("--detach", "--", "no-such-program", status=127).stderr


@pytest.mark.parametrize("mode", ["auto", "full"])
def test_sigkill_between_two_flushes_keeps_what_was_written(eprof, chores, mode):
    with eprof.start("--call-graph", mode, "--", chores, *BUSY) as recorder:
        pid = ready_pid(recorder)
        try:
            written = wait_for_samples()
            time.sleep(random.Random(mode).random() * 0.8)
            recorder.kill()
            recorder.wait()
            assert state_of(pid) == "R", "the program must run on"
        finally:
            os.kill(pid, signal.SIGKILL)
    assert info()["finished"] is False and info()["samples"] >= written and has_names()
    assert "cut off" in eprof("report").stderr


def test_a_full_disk_keeps_the_trace_so_far_and_lets_the_program_finish(eprof, chores):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    with eprof.start("--", chores, "first=100", "ready", "await", "maze=1500", "ready",
                     preexec_fn=limit_files, **STEERED) as recorder:
        ready_pid(recorder)
        wait_for_samples(count=50)
        proceed(recorder)
        ready_pid(recorder)
        assert recorder.wait(60) == 1
        assert re.search(r"cannot write \S+/trace.eprof: .*; make room", recorder.stderr.read())
    assert not info()["finished"] and has_names()


def test_a_stalled_output_pipe_neither_stalls_the_program_nor_outlasts_a_signal(eprof, chores):
    read_end, write_end = os.pipe()
    with eprof.start("-o", "-", "--", chores, "ready", "await", "maze=300", "ready", f"maze={FOREVER}",
                     stdout=write_end, **STEERED) as recorder:
        recorder.stdout = recorder.stderr  # where the command's output goes
        ready_pid(recorder)
        with open(os.open(f"/proc/self/fd/{write_end}", os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as filler:
            while filler.write(b"\0" * 512):
                pass
        proceed(recorder)
        pid = ready_pid(recorder)
        wait_until(lambda: "pipe" in Path(f"/proc/{recorder.pid}/wchan").read_text(), "the recorder to block")
        recorder.terminate()
        assert recorder.wait(60) == 1
        assert state_of(pid) == "X"
    os.close(read_end)
    os.close(write_end)


def test_kept_plus_lost_adds_up(eprof, chores):
    steps = ("ready", "await", "faults=20000", "ready", "await")
    with chores.start(*steps, **STEERED) as program:
        pid = ready_pid(program)
        with eprof.start("-e", "page-faults:u", "-c", "1", "-m", "128K", "-p", pid) as recorder:
            wait_until_recording(recorder)
            recorder.send_signal(signal.SIGSTOP)
            wait_until(lambda: state_of(recorder.pid) == "T")
            proceed(program)
            ready_pid(program)
            recorder.send_signal(signal.SIGINT)
            recorder.send_signal(signal.SIGCONT)
            assert recorder.wait(60) == 0
            assert "the kernel lost" in recorder.stderr.read()
    assert info()["lost"] > 19000
    assert 20000 <= info()["samples"] + info()["lost"] <= 20020


def test_full_delivers_every_signal_untouched(eprof, chores):
    assert eprof("--call-graph", "full", "-F", "4000", "--", chores,
                 "signals=3000").stdout == "3000 signals\n"


def test_full_leaves_job_control_alone(eprof, chores):
    with eprof.start("--call-graph", "full", "--", chores, *BUSY) as recorder:
        pid = ready_pid(recorder)
        wait_for_samples()
        os.kill(pid, signal.SIGSTOP)

        def has_settled():
            before = Path(f"/proc/{pid}/schedstat").read_text()
            time.sleep(0.3)
            return state_of(pid) in "tT" and Path(f"/proc/{pid}/schedstat").read_text() == before

        wait_until(has_settled, "the program to stop")
        os.kill(pid, signal.SIGCONT)
        wait_for_samples(count=samples_so_far() + 100)


def test_full_lets_go_of_a_process_that_it_attached_to(eprof, chores):
    with chores.start(*BUSY) as program:
        pid = ready_pid(program)
        eprof("--call-graph", "full", "-p", pid, "--duration", "0.3")
        assert state_of(pid) == "R" and "TracerPid:\t0" in Path(f"/proc/{pid}/status").read_text()
    assert has_names()


def test_two_thousand_threads_under_a_low_soft_descriptor_limit(eprof, chores):
    def lower_limit():
        """The hard limit leaves room for the samples and the sideband, and for no optional event."""
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 4100 * os.cpu_count()))

    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4100 * os.cpu_count():
        pytest.skip("the hard limit on descriptors is too low")
    with chores.start("work=1", "gated=2000", **STEERED) as program:
        with eprof.start("-e", "cpu-clock", "-F", "4000", "-p", ready_pid(program),
                         preexec_fn=lower_limit) as recorder:
            wait_until_recording(recorder)
            proceed(program)
            assert recorder.wait(120) == 0
    assert milliseconds_in("worker") == pytest.approx(2000, rel=0.25)


def test_a_fork_storm_keeps_its_names(eprof, chores):
    eprof("-e", "cpu-clock", "-F", "4000", "--", chores, "work=1", "forks=1000")
    assert milliseconds_in("in_child") == pytest.approx(1000, rel=0.25)
    assert {thread for thread, _, _ in stacks()} == {"chores"}


def test_tables_restart_without_losing_a_stack(eprof, chores):
    eprof("-e", "cpu-clock", "-F", "10000", "--", chores, "maze=1500")
    depths = [(frames.count("wander"), weight) for _, frames, weight in stacks() if "wander" in frames]
    whole = sum(weight for depth, weight in depths if depth == 41)
    assert whole > 0.9 * sum(weight for _, weight in depths) > 5000
    assert info()["complete_stacks"] > 0.99 * info()["samples"]
