"""A recording's totals agree with the kernel's own count, or the gap is shown with its cause."""
import csv
import os
import shutil
import signal

import pytest

from support.build import compile_program
from support.recordings import (STEERED, event_ms, info, milliseconds_in, needs_root, stacks,
                                wall_ms_by_thread, wait_until_recording)


@pytest.fixture(scope="module")
def habits():
    needs_root()
    return compile_program("habits.c")


def missing_ms(cause):
    return int(info()["facts"].get(f"unsampled_{cause}", 0)) / 1e6


def test_short_threads_are_sampled_where_whole_cpus_may_be(eprof, habits):
    done = eprof("-e", "cpu-clock", "--", habits, "short-threads")
    assert event_ms("cpu-clock") > 0.8 * int(done.stdout)
    assert {thread for thread, _, _ in stacks()} == {"habits"}


def test_whole_cpus_add_no_other_program(eprof, habits):
    with habits.start("serve", **STEERED) as bystander:
        bystander.stdout.readline()
        eprof("-e", "cpu-clock", "--", "sh", "-c", "for i in $(seq 200); do /bin/true; done")
    assert "whole_cpus_since" in info()["facts"]
    assert "true" in (threads := {thread for thread, _, _ in stacks()}) and "habits" not in threads


def test_short_threads_that_cannot_be_sampled_are_told_of_everywhere(eprof, habits):
    said = eprof("--call-graph", "full", "--", habits, "short-threads").stderr
    assert missing_ms("short_tasks") > 100
    assert "too short" in said and "too short" in eprof("report").stdout
    assert "too short" in eprof("export", "--format", "folded").stderr


def test_kernel_time_that_is_not_sampled_is_told_and_stays_in_wall_time(eprof, habits):
    done = eprof("--off-cpu", "-e", "cpu-clock:u", "--", habits, "in-kernel")
    assert "in the kernel, which was not sampled" in done.stderr
    assert missing_ms("kernel") > 0.7 * int(done.stdout)
    (wall,) = wall_ms_by_thread().values()
    assert wall == pytest.approx(info()["duration_ns"] / 1e6, rel=0.05)
    assert "[unsampled]" in eprof("report", "--wall", "--csv").stdout


@pytest.mark.parametrize("launcher", [(), ("taskset", "-c", "0")])
def test_frequent_switches_count_no_time_twice(eprof, habits, launcher):
    eprof("--off-cpu", "-e", "cpu-clock", "--call-graph", "fp", "--", *launcher, habits, "ping-pong")
    duration = info()["duration_ns"] / 1e6
    assert event_ms("cpu-clock") + event_ms("off-cpu") < 1.03 * 2 * duration
    # On a busy machine the main thread may outlive the other by as long again.
    other, main = sorted(wall_ms_by_thread().values())
    assert 0.9 * duration < main < 1.001 * duration and other > 0.2 * duration


@pytest.mark.parametrize("options", [("-D", "200"), ()])
def test_each_attached_thread_has_the_whole_duration(eprof, habits, options):
    with habits.start("serve", **STEERED) as program:
        program.stdout.readline()
        eprof("--off-cpu", "-p", program.pid, "--duration", "1", *options)
    sleeper, worker = (ms for _, ms in sorted(wall_ms_by_thread().items()))
    sampled_ms = info()["duration_ns"] / 1e6 - (200 if options else 0)
    assert sleeper == pytest.approx(sampled_ms, rel=0.05) and worker == pytest.approx(sampled_ms, rel=0.05)
    assert "began before the recording" in eprof("report", "--wall").stdout


def test_a_pause_holds_no_waits_and_its_cpu_time_is_told(eprof, habits):
    with habits.start("serve", **STEERED) as program, eprof.start("--off-cpu", "--paused", "-p",
                                                                  program.pid) as recorder:
        wait_until_recording(recorder)
        eprof("stat", "-p", program.pid, "--duration", "0.3")
        recorder.send_signal(signal.SIGINT)
        assert "while sampling was paused" in recorder.communicate()[1]
    assert info()["samples"] == 0


def test_a_time_range_holds_exactly_its_wall_time(eprof):
    eprof("--off-cpu", "--", compile_program("known_cost.c"), 0, 150, 400, 0)
    (wall,) = wall_ms_by_thread("--time", "+0.1,+0.4").values()
    assert wall == pytest.approx(300, abs=3)


def test_threads_that_are_not_followed_do_not_wait(eprof, habits):
    eprof("--off-cpu", "--no-inherit", "--", habits, "short-threads")
    assert len(wall_ms_by_thread()) == 1


def test_a_wait_ends_in_one_schedule(eprof):
    needs_root()
    eprof("--off-cpu", "--", "sleep", "0.1")
    (_, frames, _) = max(stacks("trace.eprof", "--event", "off-cpu", "--period"), key=lambda stack: stack[2])
    assert frames[-1] != frames[-2]


@pytest.mark.parametrize("verb", ["record", "stat"])
def test_a_setuid_program_is_told_of(eprof, habits, verb):
    shutil.copy(habits, "privileged")
    os.chown("privileged", 65534, -1)
    os.chmod("privileged", 0o4755)
    said = eprof(verb, "--", "sh", "-c", "./privileged work; true").stderr
    assert "setuid" in said and "waited" not in said
    assert verb == "stat" or missing_ms("setuid") > 150


@pytest.mark.parametrize("verb", ["record", "stat"])
def test_only_a_child_that_outlives_the_command_is_told_of(eprof, verb):
    assert "outlived" in eprof(verb, "--", "sh", "-c", "sleep 3 >/dev/null 2>&1 &").stderr
    assert "outlived" not in eprof(verb, "--", "sh", "-c", "sleep 0.1 & wait").stderr


@pytest.mark.parametrize("events",
                         ["cpu-clock,cpu-clock", "{cpu-clock,page-faults},{cpu-clock,minor-faults}"])
def test_an_event_that_is_named_twice_counts_once(eprof, habits, events):
    done = eprof("-e", events, "--", habits, "work")
    assert event_ms("cpu-clock") == pytest.approx(int(done.stdout), rel=0.3)


def test_a_period_that_the_timer_cannot_keep_is_refused(eprof):
    assert "10000" in eprof("-e", "cpu-clock", "-c", 1000, "--", "true", status=2).stderr


def test_stat_counts_a_thread_once(eprof, habits):
    with habits.start("serve", **STEERED) as program:
        program.stdout.readline()
        threads = ",".join(os.listdir(f"/proc/{program.pid}/task"))
        eprof("stat", "-x,", "-o", "counts", "-e", "task-clock", "-p", program.pid, "-t", threads,
              "--duration", 0.3)
    with open("counts") as counts:
        (row,) = csv.reader(counts)
    assert float(row[5]) < 1.1  # CPUs utilized


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_program_that_starts_on_another_cpu_has_names(eprof, habits):
    script = f"taskset -c 1 {habits} work & sleep 0.05; taskset -p -c 0 $! >/dev/null; wait"
    eprof("-C", 0, "--", "taskset", "-c", 1, "sh", "-c", script)
    assert milliseconds_in("just_work") > 0 or milliseconds_in("work") > 0


@pytest.mark.parametrize("mode", [("--call-graph", "full"), ("--wall",)])
def test_ptrace_follows_an_exec_from_a_thread(eprof, habits, mode):
    eprof(*mode, "--", habits, "exec-from-thread", timeout=60)
    assert milliseconds_in("work_and_exec") > 0 and milliseconds_in("main") > 100


def test_ptrace_lets_a_thread_run_among_idle_ones(eprof, habits):
    eprof("--call-graph", "full", "--", habits, "idle-threads", timeout=60)
    facts = info()["facts"]
    assert int(facts["held_time"]) < int(facts["wall_time"]) / 2 and milliseconds_in("work") > 200


def test_ptrace_does_not_fall_into_step(eprof, habits):
    eprof("--wall", "--", habits, "rhythm")
    assert 0.08 < milliseconds_in("sixth") / (milliseconds_in("sixth") + milliseconds_in("rest")) < 0.27
