"""Recording instruction trace under the kernel's own CoreSight drivers."""
from support.build import compile_program


def test_the_kernel_does_not_complain_of_a_trace(board_7):
    board_7.push(compile_program("paced.c", "-static", target="arm64"))
    assert "traced 0 " not in board_7.shell("./eprof --etm -- ./paced 5").stderr
