"""The main job: record through adb, pull the trace, read it on the host."""
import re

import pytest

from support.board import TMP
from support.build import compile_program, eprof_for
from support.recordings import FOREVER, info, milliseconds_in, ready_pid, stacks
from support.run import wait_until
from support.zoo import score


@pytest.fixture
def chores_on_board(board):
    board.shell("rm -f trace.eprof*")
    return board.push(compile_program("chores.c", target="arm64"))


def board_says(board, text):
    return text in board.shell("./eprof info --json", status=None).stdout.replace(" ", "")


def wait_for_samples(board):
    wait_until(lambda: re.search(r'"samples":\s*[1-9]',
                                 board.shell("./eprof info --json", status=None).stdout))


@pytest.mark.parametrize("user", ["root", "shell"])
def test_records_the_true_stack(any_board, eprof, user):
    zoo = any_board.push(compile_program("zoo.c", target="arm64"))
    any_board.shell("rm -f trace.eprof*")
    limit = any_board.shell("ulimit -l", user=user).stdout
    done = any_board.shell(f"{TMP}/eprof -F 999 -- {zoo} medium 2000", user=user,
                           cwd="/" if user == "shell" else TMP)
    assert limit == "64\n"
    path = done.stderr.split()[-1]
    assert path == f"{TMP}/trace.eprof"
    trace = any_board.pull(path)
    any_board.shell("rm -f trace.eprof*")
    facts = info(trace)
    assert facts["arch"] == "arm64" and facts["finished"]
    assert facts["lost"] < 0.02 * facts["samples"]
    assert score("medium", eprof("export", "--format", "folded", trace).stdout).exact >= 98
    assert re.search(r"main.*z_medium.*z_step.*z_parent.*z_spin", eprof("report", trace).stdout, re.S)


def test_each_build_reads_the_others_trace(board, eprof, zoo, chores_on_board):
    eprof("-o", "host.eprof", "--", zoo, "medium", "300")
    remote = board.push("host.eprof")
    folded = ("export", "--format", "folded")
    read_on_board = board.shell(f"./eprof {' '.join(folded)} {remote}").stdout
    assert read_on_board == eprof(*folded, "host.eprof").stdout != ""
    board.shell(f"./eprof -- {chores_on_board} first=200")
    trace = board.pull("trace.eprof")
    assert eprof_for("arm")(*folded, trace).stdout == eprof(*folded, trace).stdout != ""


@pytest.mark.parametrize("prefix", ["exec", ""], ids=["signalled", "only hung up"])
def test_losing_the_adb_client_finishes_the_trace(board, chores_on_board, prefix):
    with board.start(f"{prefix} ./eprof -- {chores_on_board} ready first={FOREVER}; true") as client:
        pid = ready_pid(client)
        wait_for_samples(board)
    wait_until(lambda: board_says(board, '"finished":true'), "the trace to be finished")
    wait_until(lambda: board.shell(f"test -d /proc/{pid}", status=None).returncode, "the program to end")


def test_detach_records_on_after_adb_has_returned(board, chores_on_board):
    board.shell("rm -f gate; mkfifo gate")
    board.shell(f"./eprof -e cpu-clock --detach -- sh -c 'read go <gate; exec {chores_on_board} first=300'")
    board.shell("echo >gate")
    wait_until(lambda: board_says(board, '"finished":true'))
    assert milliseconds_in("first", board.pull("trace.eprof")) > 0


def test_user_only_where_the_kernel_is_forbidden(board, chores_on_board):
    board.shell("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    try:
        done = board.shell(f"./eprof -- {chores_on_board} first=200 faults=2000", user="shell")
        refusal = board.shell("./eprof -a --duration 0.1", user="shell", status=1)
    finally:
        board.shell("echo 1 >/proc/sys/kernel/perf_event_paranoid")
    assert "kernel" in done.stderr and "perf_event_paranoid" in done.stderr
    assert "perf_event_paranoid" in refusal.stderr
    found = [frames for _, frames, _ in stacks(board.pull("trace.eprof"))]
    assert any("first" in frames for frames in found)
    # A counter's interrupt can arrive just after the CPU has entered the kernel, but brings no kernel stack.
    assert not [frames for frames in found if any(frame.endswith("_[k]") for frame in frames[:-1])]


def test_a_ring_over_the_locked_memory_limit_is_explained(board):
    assert "perf_event_mlock_kb" in board.shell("./eprof -m 16M -- true", user="shell", status=1).stderr


def test_kernel_frames_have_names(board, chores_on_board):
    board.shell(f"./eprof -- {chores_on_board} faults=5000")
    assert any("faults" in frames and "handle_mm_fault_[k]" in frames
               for _, frames, _ in stacks(board.pull("trace.eprof")))


@pytest.mark.parametrize("scope", ["-a", ""], ids=["system", "command"])
@pytest.mark.parametrize("starts_offline", [False, True])
def test_a_cpu_that_comes_back_is_sampled(board, chores_on_board, scope, starts_offline):
    online = "/sys/devices/system/cpu/cpu1/online"
    if starts_offline:
        board.shell(f"echo 0 >{online}")
    script = f"echo 0 >{online}; echo 1 >{online}; sleep 1; taskset 2 {chores_on_board} second=400"
    try:
        board.shell(f"./eprof -e cpu-clock -F 200 {scope} -- sh -c '{script}'")
    finally:
        board.shell(f"echo 1 >{online}")
    assert milliseconds_in("second", board.pull("trace.eprof")) > 0, "it ran on that CPU alone"


def test_off_cpu_time_has_stacks(board, chores_on_board):
    board.shell(f"./eprof --off-cpu -- {chores_on_board} first=100 nap=500", user="shell")
    assert milliseconds_in("nap", board.pull("trace.eprof"), "--event", "off-cpu") >= 499


def test_a_reused_pid_is_a_new_process(board, chores_on_board):
    zoo = board.push(compile_program("zoo.c", target="arm64"))
    again = "echo 4999 >/proc/sys/kernel/ns_last_pid"
    script = f"{again}; {zoo} leaf 200; {again}; {chores_on_board} ready first=200; true"
    done = board.shell(f"./eprof -- sh -c '{script}'")
    assert done.stdout == "ready 5000\n"
    found = stacks(board.pull("trace.eprof"))
    assert {thread for thread, frames, _ in found if "z_spin" in frames} == {"zoo-hot"}
    assert {thread for thread, frames, _ in found if "burn" in frames} == {"chores"}


def test_cycles_add_up_to_the_kernels_count_or_say_what_is_missing(board):
    program = board.push(compile_program("habits.c", target="arm64"))
    board.shell(f"./eprof -e cycles -- {program} in-kernel")
    whole = info(board.pull("trace.eprof"))["coverage"]
    assert whole["sampled_ns"] + sum(whole["missing_ns"].values()) == pytest.approx(
        whole["cpu_time_ns"], rel=0.02)
    assert whole["sampled_ns"] > whole["cpu_time_ns"] / 4
    said = board.shell(f"./eprof -e cpu-clock:u -- {program} in-kernel").stderr
    part = info(board.pull("trace.eprof"))["coverage"]
    assert "in the kernel, which was not sampled" in said and part["sampled_ns"] < part["cpu_time_ns"] / 2


def test_a_user_who_cannot_name_the_kernel_sees_it_as_one_frame(board, eprof):
    program = board.push(compile_program("habits.c", target="arm64"))
    board.shell("rm -f hidden.eprof*; echo 2 >/proc/sys/kernel/kptr_restrict")
    try:
        board.shell(f"./eprof -e cpu-clock -o hidden.eprof -- {program} in-kernel", user="shell")
    finally:
        board.shell("echo 0 >/proc/sys/kernel/kptr_restrict")
    folded = eprof("export", "--format", "folded", board.pull("hidden.eprof")).stdout
    assert max(line.count("[kernel]") for line in folded.splitlines()) == 1
