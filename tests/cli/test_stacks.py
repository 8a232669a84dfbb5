"""Stacks of real runs on this machine. tests/bench/bench_accuracy.py has the whole matrix."""
import pytest

from support.accuracy import Host, check_odd_stack, check_scene, install_zoo
from support.recordings import stacks


@pytest.mark.parametrize("build, scene, mode, least_exact", [
    ("gcc", "edges", "auto", 98), ("gcc", "alloca", "auto", 98), ("gcc", "signal", "auto", 98),
    ("gcc", "vdso", "auto", 98), ("gcc", "noreturn", "auto", 98), ("gcc", "twins", "full", 98),
    ("gcc-frame-pointers", "leaf", "fp", 98),
    ("gcc-frame-pointers", "bigframe", "auto", 98), ("gcc-frame-pointers", "threads", "fp", 90),
    ("clang-lld", "libc", "auto", 98), ("musl", "libc", "auto", 98), ("musl", "signal", "auto", 98),
    ("musl", "threads", "auto", 90), ("musl-static", "bigframe", "full", 98),
])
def test_zoo(build, scene, mode, least_exact):
    check_scene(Host(), build, scene, mode, least_exact)


def test_a_stack_past_the_chains_limit_is_marked_and_keeps_its_inner_frames(eprof):
    """The twins differ only 300 frames up, so a guess at the rest would mix them."""
    eprof("--", install_zoo(Host(), "gcc-frame-pointers"), "twins", "500")
    at_tips = [frames for _, frames, _ in stacks() if {"z_tip_a", "z_tip_b"} & set(frames)]
    assert at_tips
    for frames in at_tips:
        twin = "a" if "z_tip_a" in frames else "b"
        is_whole = f"z_path_{twin}" in frames and frames.count("z_down") == 300
        assert is_whole or (frames[:2] == ["[truncated]", "z_down"] and frames.count("z_down") >= 64), frames


@pytest.mark.parametrize("build, scene, mode", [
    ("gcc", "nested", "auto"), ("musl", "nested", "auto"), ("gcc", "altstack", "auto"),
    ("gcc", "altstack", "full"), ("gcc", "coroutine", "auto"), ("gcc", "jit", "auto"), ("gcc", "jit", "full"),
])
def test_odd_stacks(build, scene, mode):
    check_odd_stack(Host(), build, scene, mode)


def test_a_thread_of_a_musl_with_debug_tables_is_whole(eprof, zoo):
    """eprof's own musl has them, and with a small ring its drain thread copies every stack."""
    inner = (eprof, "-o", "inner.eprof", "-F", "5000", "-m", "1M")
    eprof("-F", "5000", "--", *inner, "--", zoo, "medium", "1000")
    roots = {frames[0] for _, frames, _ in stacks() if "backlog_put" in frames and "main" not in frames}
    assert roots == {"__clone"}
