"""The board is what the other tests take it for."""
import pytest

from support.build import compile_program
from support.run import wait_until


def test_page_size(any_board):
    size = any_board.shell("awk '/^KernelPageSize/ { print $2; exit }' /proc/self/smaps").stdout
    assert f"{size.strip()}k" == any_board.pages


@pytest.mark.parametrize("fixture, release", [("board_5_10", "5.10."), ("board", "6.12."), ("board_7", "7.")])
def test_kernel_release(request, fixture, release):
    assert request.getfixturevalue(fixture).shell("uname -r").stdout.startswith(release)


def test_a_complaint_of_the_kernel_is_noticed(board):
    board.shell("echo '<4>WARNING: only a test' >/dev/kmsg")
    wait_until(lambda: "only a test" in board.kernel_messages())
    with pytest.raises(AssertionError, match="complained"):
        board.check_kernel_log()


def test_shell_user_has_androids_limits(board):
    assert board.shell("id -u; ulimit -l", user="shell").stdout.split() == ["2000", "64"]
    assert "denied" in board.shell("touch x", user="shell", cwd="/", status=1).stderr


@pytest.mark.parametrize("target", ["arm64", "arm"])
def test_runs_dynamic_programs(board, target):
    zoo = board.push(compile_program("zoo.c", target=target), f"zoo-{target}")
    assert "usage: zoo" in board.shell(zoo, status=2).stderr


def test_eprof_starts(any_board, eprof):
    assert any_board.shell("./eprof --version", user="shell").stdout == eprof("--version").stdout
