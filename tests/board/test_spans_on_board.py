"""Spans, wakers, marks and the flight recorder on arm64 kernels."""
import shlex

import pytest

from support import stalls as known
from support.board import TMP
from support.build import compile_program
from support.stalls import MS, spans, view
from support.traces import folded


@pytest.fixture(params=["board", "board_5_10", "board_7"])
def each_kernel(request):
    return request.getfixturevalue(request.param)


def test_one_command_finds_each_stall_with_its_culprit(each_kernel, eprof):
    program = each_kernel.push(known.stalls(target="arm64"))
    text = eprof("adb", "--span", "serve", "--", program, env=each_kernel.env).stdout
    known.check_service(text)
    assert "until compactor" in text and "while hog" in text
    assert each_kernel.shell("cat /sys/kernel/tracing/uprobe_events").stdout == ""


@pytest.mark.parametrize("flags", [(), ("-mbranch-protection=standard",),
                                   ("-mbranch-protection=standard", "-march=armv8.3-a")])
def test_awkward_endings_with_and_without_signed_returns(board, flags):
    board.shell(shlex.join(["./eprof", *known.ENDINGS, "--", board.push(known.stalls(*flags, target="arm64")),
                            "endings"]))
    known.check_endings(board.pull("trace.eprof"))


def test_exceptions_pass_through_probed_functions(board):
    program = board.push(compile_program("throws.cc", "-static", target="arm64"))
    assert board.shell(f"./eprof --span 'handle(int)' -- {program}").stdout == "caught 6\n"
    assert spans(board.pull("trace.eprof"))["handle(int)"]["unfinished"] == 5


def test_marks_nest_and_leave_ftrace_as_it_was(each_kernel):
    program = each_kernel.push(known.stalls(target="arm64"))
    settings = "cat /sys/kernel/tracing/trace_clock /sys/kernel/tracing/tracing_on"
    before = each_kernel.shell(settings).stdout
    each_kernel.shell(f"./eprof --marks --span usdt:stalls:frame_begin,frame_end -- {program} marks")
    assert each_kernel.shell(settings).stdout == before
    found = spans(each_kernel.pull("trace.eprof"))
    nested = [found[name] for name in ("stalls:frame_begin", "draw frame", "upload|<b>")]
    assert [(group["count"], group["unfinished"]) for group in nested] == [(10, 0)] * 3
    assert nested[0]["max_ns"] >= nested[1]["max_ns"] >= nested[2]["max_ns"] > 60 * MS
    # The sleep's timer starts before the thread leaves its CPU, and a busy host may delay that.
    assert nested[2]["slowest"][0]["blocked_ns"] > 40 * MS


def test_system_calls_are_counted_as_strace_counts_them(board):
    job = shlex.join(["sqlite3", "a.db", known.SQL_JOB])
    table = board.shell(f"rm -f a.db; strace -c {job}").stderr
    board.shell(f"rm a.db; ./eprof --syscalls -- {job}")
    known.check_syscalls(table, board.pull("trace.eprof"))


def test_a_32_bit_program_has_its_own_system_calls(board):
    program = board.push(known.stalls(target="arm"), "stalls32")
    board.shell(f"./eprof --syscalls -- {program} naps 1000")
    found = spans(board.pull("trace.eprof"))
    assert "mmap2" in found and sum(found[name]["count"] for name in found if "nanosleep" in name) == 30
    assert "only 64-bit" in board.shell(f"./eprof --span serve -- {program}", status=1).stderr


def test_without_permission_waits_still_work_and_a_note_gives_the_fix(board):
    program = board.push(known.stalls(target="arm64"))
    board.shell("rm -f shell.eprof*; chmod 700 /sys/kernel/tracing")
    said = board.shell(f"./eprof --off-cpu -o shell.eprof -- {program} chain", user="shell").stderr
    assert "wakers are not recorded" in said and "as root" in said
    (stall,) = (wait for wait in view("waits", "--longer-than", "100ms", board.pull("shell.eprof"))
                if wait["thread"] == "server")
    assert stall["state"] == "blocked" and stall["by"] is None
    assert "takes root" in board.shell(f"./eprof --span serve -o shell.eprof -- {program}", user="shell",
                                       status=1).stderr


def test_a_crash_leaves_its_last_seconds_and_its_instruction_trace(board_coresight, eprof):
    program = board_coresight.push(known.stalls(target="arm64"))
    board_coresight.shell(f"rm -f f-*; ./eprof --keep 1s -e cpu-clock --snapshot=64K -o f.eprof -- "
                          f"taskset 1 {program} crash 2500", status=134)
    assert board_coresight.shell(f"ls {TMP}/f-*").stdout.count("\n") == 1
    trace = board_coresight.pull("f-1.eprof")
    stacks = "\n".join(folded(eprof, "-e", "cpu-clock", trace))
    assert "fall_over;crunch" in stacks and "parse_big_request" not in stacks
    assert "abort" in eprof("etm", "calls", trace).stdout
