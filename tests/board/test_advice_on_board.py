"""Advice that changes the system's settings, and the recorder in a small cgroup."""
import re

import pytest

from support.advice import complete_percent, line_with
from support.build import compile_program
from support.recordings import info

SYSCTL = "/proc/sys/kernel"
TRACEFS = "/sys/kernel/tracing"
GROUP = "/sys/fs/cgroup/small"


def follow(board, message):
    """Runs the command that a message gives for root."""
    command = re.search(r"`sudo (.*?)`", message)[1]
    board.shell(re.sub(r"^sysctl ", "sysctl -w ", command))


@pytest.mark.parametrize("event", ["sched:sched_switch", "'sched:sched_sw*'"])
@pytest.mark.parametrize("mode", [700, 755])
def test_advice_lets_a_user_record_tracepoints(board, event, mode):
    command = f"./eprof -e {event} --call-graph none -o advice.eprof -- sleep 0.1"
    board.shell(f"rm -f advice.eprof*; mount -o remount,mode={mode},gid=0 {TRACEFS}")
    try:
        follow(board, line_with("tracefs", board.shell(command, user="shell", status=1).stderr))
        follow(board, line_with("without their fields", board.shell(command, user="shell").stderr))
        said = board.shell(command, user="shell").stderr
        assert "samples of sched:sched_switch" in said and "without their fields" not in said
    finally:
        board.shell(f"mount -o remount,mode=700,gid=0 {TRACEFS}; echo 1 >{SYSCTL}/perf_event_paranoid")


def test_advice_lets_a_user_map_a_large_ring(board):
    command = "./eprof -m 4M -o advice.eprof -- true"
    usual = board.shell(f"rm -f advice.eprof*; cat {SYSCTL}/perf_event_mlock_kb").stdout.strip()
    try:
        follow(board, board.shell(command, user="shell", status=1).stderr)
        board.shell(command, user="shell")
    finally:
        board.shell(f"echo {usual} >{SYSCTL}/perf_event_mlock_kb")


def test_advice_on_the_chains_limit_makes_stacks_whole(board):
    program = board.push(compile_program("known_cost.c", target="arm64"))
    command = f"./eprof -e cpu-clock --call-graph fp -F 100 -o advice.eprof -- {program} 2000 1500 0 0"
    cut = board.shell(f"rm -f advice.eprof*; {command}").stderr
    assert complete_percent(cut) < 20 and "full" not in cut and "frame-pointer," not in cut
    limit = re.search(r"set kernel.perf_event_max_stack to (\d+)", cut)[1]
    try:
        assert complete_percent(
            board.shell(f"echo {limit} >{SYSCTL}/perf_event_max_stack; {command}").stderr) > 90
    finally:
        board.shell(f"echo 127 >{SYSCTL}/perf_event_max_stack")


@pytest.fixture
def in_32_mb(board):
    """Runs a command line in a cgroup of 32 MB, and gives how often the kernel killed in it."""
    board.shell(
        "mount -t cgroup2 none /sys/fs/cgroup; echo +memory >/sys/fs/cgroup/cgroup.subtree_control && "
        f"mkdir {GROUP} && echo 32M >{GROUP}/memory.max && rm -f advice.eprof*")
    yield lambda command: board.shell(f"echo $$ >{GROUP}/cgroup.procs && {command}")
    board.shell(f"rmdir {GROUP}; umount /sys/fs/cgroup")


def test_a_recorder_that_falls_behind_lives_in_32_mb(board, in_32_mb):
    program = board.push(compile_program("known_cost.c", target="arm64"))
    chores = board.push(compile_program("chores.c", target="arm64"))
    script = f"{chores} maze=1500; {program} 2000 2000 0 0 2; touch ended"
    in_32_mb(f"rm -f ended; ./eprof -e cpu-clock -F 2000 -o - -- sh -c '{script}' | "
             "(until [ -e ended ]; do sleep 0.2; done; cat >advice.eprof)")
    assert "oom_kill 0" in board.shell(f"cat {GROUP}/memory.events").stdout
    facts = info(board.pull("advice.eprof"))
    assert facts["finished"] and facts["samples"] > 500 and int(facts["facts"]["dropped"]) > 0
    assert int(facts["facts"]["ring_size"]) <= 2 << 20
