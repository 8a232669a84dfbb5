"""The heap profiler on arm64, without root."""
import pytest

from support import heaps
from support.heaps import ROUNDS


def record(board, options, program, scene):
    done = board.shell(f"./eprof -o heap.eprof {options} -- {program} {scene}", user="shell")
    assert "eprof-heap" not in board.shell("ls").stdout
    return done, board.pull("heap.eprof")


@pytest.mark.parametrize("option, tolerance", [("--heap=1", 0), ("--heap", 0.2)])
def test_planted_leaks_get_their_bytes(any_board, option, tolerance):
    program = any_board.push(heaps.leaks("-mbranch-protection=standard", target="arm64"))
    heaps.check_planted(tolerance, record(any_board, option, program, f"leak {ROUNDS}")[1])


def test_the_whole_family(board):
    done, trace = record(board, "--heap=1", board.push(heaps.leaks(target="arm64")), "behave")
    assert done.stdout.splitlines()[1:] == ["thrown"]
    heaps.check_family(trace)


def test_a_32_bit_program(board):
    program = board.push(heaps.leaks(target="arm"))
    heaps.check_planted(0, record(board, "--heap=1", program, f"leak {ROUNDS}")[1])
