"""The program runs as it would without eprof: its signals, its time to end, its terminal and its status."""
import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.build import compile_program
from support.recordings import FOREVER, STEERED, info, milliseconds_in, proceed, ready_pid, state_of
from support.run import Program, run, wait_until

VERBS = {
    "record": ("-e", "cpu-clock"),
    "full": ("--call-graph", "full"),
    "stat": ("stat", "-e", "task-clock"),
    "top": ("top", )
}
OWN_STATUS = 7
SAVES_SLOWLY = 'trap "sleep 2.5; touch saved; exit 3" TERM; touch ready; while :; do sleep 0.05; done'


def ending():
    facts = info()["facts"]
    return facts.get("ending"), facts.get("exit_status")


@pytest.mark.parametrize("verb", ["record", "full", "stat"])
@pytest.mark.parametrize("number, send", [(signal.SIGTERM, os.killpg), (signal.SIGINT, os.kill),
                                          (signal.SIGQUIT, os.kill), (signal.SIGRTMIN, os.kill)])
def test_a_signal_arrives_once(eprof, conduct, verb, number, send):
    with eprof.start(*VERBS[verb], "--", conduct, "count", int(number), **STEERED) as recorder:
        ready_pid(recorder)
        send(recorder.pid, number)
        assert recorder.stdout.readline() == "signalled\n"
        time.sleep(0.1)
        proceed(recorder)
        assert recorder.stdout.readline() == "1\n"
        assert recorder.wait(60) == OWN_STATUS
    if verb != "stat":
        assert ending() == ("signal" if number in (signal.SIGTERM, signal.SIGINT) else "exit", "7")
        assert milliseconds_in("work") > 50, "what it does after the signal is recorded too"


@pytest.mark.parametrize("verb", VERBS)
def test_its_signals_to_its_group_leave_the_recorder_alone(eprof, conduct, verb):
    eprof(*VERBS[verb], "--", conduct, "group", status=OWN_STATUS)
    if verb in ("record", "full"):
        assert ending() == ("exit", "7") and milliseconds_in("work") > 100


def test_a_second_signal_finishes_the_trace_and_eprof_stays_for_the_status(eprof, conduct):
    with eprof.start("--", conduct, "count", int(signal.SIGINT), **STEERED) as recorder:
        ready_pid(recorder)
        recorder.send_signal(signal.SIGINT)
        recorder.stdout.readline()
        wait_until(lambda: time.sleep(0.6) or recorder.send_signal(signal.SIGINT) or info()["finished"])
        proceed(recorder)
        assert recorder.wait(60) == OWN_STATUS
    assert ending() == ("signal", None)


def test_a_slow_shutdown_is_waited_for_by_every_verb(eprof):
    script = """
        for verb in record stat top; do
            mkdir $verb $verb-duration
            (cd $verb; "$0" $verb -- sh -c "$1" & until [ -e ready ]; do sleep 0.05; done
             kill $!; wait $!; echo $? $(ls saved) >result) &
            (cd $verb-duration; "$0" $verb --duration 1 -- sh -c "$1"; echo $? $(ls saved) >result) &
        done; wait"""
    run("sh", "-c", script, eprof, SAVES_SLOWLY)
    for verb in ("record", "stat", "top"):
        assert Path(verb, "result").read_text() == "3 saved\n"
        assert Path(f"{verb}-duration", "result").read_text() == "0 saved\n"
    assert info("record/trace.eprof")["facts"]["exit_status"] == "3"
    assert info("record-duration/trace.eprof")["facts"]["ending"] == "duration"


@pytest.mark.parametrize("verb", ["record", "full", "stat"])
def test_job_control_stops_and_continues_both(eprof, chores, verb):
    with subprocess.Popen([eprof, *VERBS[verb], "--", chores, "ready", "await"], process_group=0, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **STEERED) as recorder:
        try:
            pid = ready_pid(recorder)
            os.killpg(recorder.pid, signal.SIGTSTP)
            wait_until(lambda: state_of(recorder.pid) == "T", "eprof to stop", 30)
            assert state_of(pid) in "tT"
        finally:
            os.killpg(recorder.pid, signal.SIGCONT)
        proceed(recorder)
        assert recorder.wait(60) == 0


@pytest.mark.parametrize("redirection", ["", "2>&1"])
def test_a_command_outlives_the_reader_of_its_output(eprof, redirection):
    command = "echo first; sleep 0.4; touch finished"
    run("sh", "-c", f'"$0" -- sh -c "$1" {redirection} | head -n 1', eprof, command)
    assert Path("finished").exists() and ending() == ("exit", "0")


def test_nothing_is_written_to_a_terminal_while_the_command_runs(eprof):
    pid, terminal = os.forkpty()
    if pid == 0:
        os.execv(eprof, ["eprof", "--", "sh", "-c", "printf 'Overwrite? '; sleep 0.7; echo no"])
    shown = b""
    while b"wrote" not in shown:
        shown += os.read(terminal, 4096)
    os.waitpid(pid, 0)
    os.close(terminal)
    assert b"Overwrite? no\r\n" in shown


def test_stat_gives_each_run_the_callers_signal_settings(eprof):
    probe = ("grep", "-E", "Sig(Blk|Ign)", "/proc/self/status")
    alone = run("nohup", *probe).stdout
    assert run("nohup", eprof, "stat", "-r", "2", "--", *probe).stdout == alone * 2


def test_duration_counts_only_time_spent_sampling(eprof, chores):
    with eprof.start("--paused", "--duration", "0.3", "--", chores, "ready", f"first={FOREVER}") as recorder:
        ready_pid(recorder)
        time.sleep(0.6)
        assert recorder.poll() is None
        recorder.send_signal(signal.SIGUSR1)
        assert recorder.wait(60) == 0
    assert ending() == ("duration", "143") and milliseconds_in("first") > 0


@pytest.mark.parametrize("delay", ["400", "0.4s", "400ms"])
def test_a_delay_takes_a_unit(eprof, chores, delay):
    eprof("-D", delay, "--duration", "0.1", "--", chores, f"nap={FOREVER}")
    assert 0.5e9 <= int(info()["facts"]["wall_time"]) < 100e9


@pytest.mark.parametrize("limit", [1500, 6000])
def test_a_detached_recorder_leaves_word_of_a_full_disk(eprof, chores, limit):
    done = eprof("--detach", "--", chores, "first=100", "nap=800", "maze=1000",
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    pid = int(re.search(r"`kill (\d+)`", done.stderr)[1])
    wait_until(lambda: state_of(pid) == "X")
    facts = info()["facts"]
    assert facts["ending"] == "failure" and "make room" in facts["failure"]


def test_a_filter_that_traps_system_calls_does_not_kill_eprof(eprof, chores):
    trapped = Program(eprof.path, launcher=[compile_program("forbid_perf.c", "-DTRAPS")])
    assert "sampling by ptrace" in trapped("--", chores, "first=100").stderr
    assert milliseconds_in("first") > 50
    trapped("probe", status=None)
