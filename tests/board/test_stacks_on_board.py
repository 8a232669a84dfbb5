"""Stacks of real runs on the board. tests/bench/bench_accuracy.py has the whole matrix."""
import pytest

from support.accuracy import Device, check_odd_stack, check_scene
from support.build import eprof_for


@pytest.mark.parametrize("build, scene, mode, least_exact", [
    ("gcc", "bigframe", "auto", 98), ("gcc", "vdso", "auto", 98), ("gcc", "twins", "auto", 0),
    ("gcc", "twins", "full", 98), ("gcc", "edges", "fp", 98), ("gcc", "noreturn", "fp", 98),
    ("gcc-signed-omit", "libc", "auto", 98), ("clang", "edges", "auto", 98),
    ("clang-lld-signed-omit", "bigframe", "auto", 0), ("clang-lld-signed-omit", "medium", "fp", 0),
    ("musl-static", "libc", "auto", 98), ("musl-static", "threads", "auto", 90),
    ("thumb", "libc", "auto", 98),
])
def test_zoo(board, build, scene, mode, least_exact):
    check_scene(Device(board), build, scene, mode, least_exact)


@pytest.mark.parametrize("build, scene, mode, least_exact", [
    ("gcc", "libc", "auto", 98), ("gcc", "vdso", "auto", 98), ("gcc", "edges", "fp", 98),
    ("gcc", "twins", "full", 98), ("gcc-signed-omit", "threads", "auto", 90),
])
@pytest.mark.parametrize("kernel", ["board_5_10", "board_7"])
def test_zoo_on_an_older_and_a_newer_kernel(request, kernel, build, scene, mode, least_exact):
    check_scene(Device(request.getfixturevalue(kernel)), build, scene, mode, least_exact)


@pytest.mark.parametrize("build, scene, mode", [
    ("gcc-signed-omit", "nested", "auto"), ("thumb", "nested", "auto"), ("gcc", "altstack", "auto"),
    ("gcc", "altstack", "full"), ("gcc", "coroutine", "auto"), ("gcc", "tagged", "auto"),
    ("gcc", "tagged", "full"), ("gcc", "jit", "full"),
])
def test_odd_stacks(board, build, scene, mode):
    check_odd_stack(Device(board), build, scene, mode)


@pytest.mark.parametrize("mode", ["auto", "full"])
def test_the_32_bit_recorder(board, mode):
    device = Device(board)
    device.eprof = board.push(eprof_for("arm"), "eprof32")
    check_scene(device, "thumb", "medium", mode, 98)
