"""Go and Python programs with known stacks, on arm64."""
import pytest

from support.build import PROGRAMS
from support.languages import GO_SCENES, go_scenes, grade, grade_python, user_stacks


@pytest.mark.parametrize("maker, mode", [("debian", "auto"), ("conda-forge", "full")])
def test_go_stacks(board, maker, mode):
    program = board.push(go_scenes(maker, "arm64"))
    for scene, (marker, truth) in GO_SCENES.items():
        board.shell(f"./eprof --call-graph {mode} -- {program} {scene} 1500")
        exact, wrong = grade(user_stacks(board.pull("trace.eprof")), marker, truth)
        # The kernel's chain does not lead from a thread's own stack down to a goroutine's, nor through the
        # frame pointers that Debian's Go leaves behind when it moves a stack.
        assert wrong <= 0.5 and (exact >= 98 or (mode == "auto" and scene != "leaf")), scene


def test_python_frames_are_those_of_its_own_traceback(board):
    script = board.push(PROGRAMS / "known_lines.py")
    tracebacks = board.shell(f"./eprof --call-graph full -- python3 {script} 1").stdout
    exact, wrong = grade_python(board.pull("trace.eprof"), tracebacks)
    assert exact >= 98 and wrong <= 0.5
