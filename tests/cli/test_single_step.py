"""Our stack against a shadow stack, at every instruction from a program's entry point to its exit."""
from typing import NamedTuple

import pytest

from support.build import TRIPLES, c_tool, HOST
from support.needs import require
from support.toolchains import FRAME_POINTERS, NO_FRAME_POINTERS, NO_TABLES, build

SIGNED = "-mbranch-protection=standard"
B_KEY = "-mbranch-protection=pac-ret+leaf+b-key"
SHADOW_STACK = ("-fsanitize=shadow-call-stack", "-ffixed-x18", "-DSHADOW_STACK")
EXIDX = ("-funwind-tables", "-g0")

# With each build, the least share of instructions at which `auto` finds the whole stack.
BUILDS = {
    "arm64-gcc": ("arm64", "gcc", (), 100),
    "arm64-gcc-O0": ("arm64", "gcc", ("-O0",), 100),
    "arm64-gcc-signed-omit": ("arm64", "gcc", (SIGNED, *NO_FRAME_POINTERS, "-fstack-clash-protection"), 100),
    "arm64-gcc-b-key-sve": ("arm64", "gcc", (B_KEY, "-march=armv8.3-a+sve"), 100),
    "arm64-gcc-shadow": ("arm64", "musl", SHADOW_STACK, 99),
    "arm64-gcc-no-tables": ("arm64", "gcc", NO_TABLES, 99),
    "arm64-clang": ("arm64", "clang", (), 100),
    "arm64-clang-lld-signed-omit": ("arm64", "clang", (SIGNED, *NO_FRAME_POINTERS, "-fuse-ld=lld"), 100),
    "arm64-clang-Oz": ("arm64", "clang", ("-Oz",), 100),
    "arm64-clang-Oz-no-tables": ("arm64", "clang", ("-Oz", *NO_TABLES), 99),
    "arm64-clang-Oz-signed-omit": ("arm64", "clang", ("-Oz", SIGNED, *NO_FRAME_POINTERS), 100),
    "arm64-clang-no-tables": ("arm64", "clang", NO_TABLES, 99),
    "arm64-musl": ("arm64", "musl", (), 99),
    "thumb-gcc": ("arm", "gcc", EXIDX, 99),
    "thumb-clang": ("arm", "clang", ("-mthumb", *EXIDX), 99),
    "thumb-gcc-debug-frame": ("arm", "gcc", (), 99),
    "thumb-gcc-no-tables": ("arm", "gcc", NO_TABLES, 99),
    "thumb-musl": ("arm", "musl", EXIDX, 99),
    "a32-gcc": ("arm", "gcc", ("-marm", *EXIDX), 99),
    "a32-clang": ("arm", "clang", ("-marm", *EXIDX), 99),
    "x86_64-gcc": ("x86_64", "gcc", FRAME_POINTERS, 100),
    "x86_64-clang-lld": ("x86_64", "clang", ("-fuse-ld=lld",), 100),
    "x86_64-gcc-no-tables": ("x86_64", "gcc", NO_TABLES, 99),
    "x86_64-gcc-realigned": ("x86_64", "gcc", ("-DREALIGNED",), 99),
    "x86_64-gcc-realigned-no-tables": ("x86_64", "gcc", ("-DREALIGNED", *NO_TABLES), 98),
    "arm64-clang-realigned": ("arm64", "clang", ("-DREALIGNED",), 100),
    "x86_64-musl": ("x86_64", "musl", (), 99),
}
BIND_LAZILY = {"arm64-gcc", "arm64-clang-lld-signed-omit", "thumb-gcc", "x86_64-gcc", "x86_64-clang-lld"}
KEEP_FRAME_RECORDS = {"arm64-gcc", "arm64-gcc-O0",  "arm64-clang", "x86_64-gcc"}


class Tally(NamedTuple):
    steps: int
    exact: int
    cut: int
    wrong: int
    cut_at_leaf: int


@pytest.mark.parametrize("name", BUILDS)
def test_no_wrong_frame_at_any_instruction(name):
    target, compiler, flags, least_exact = BUILDS[name]
    binding = "-Wl,-z,lazy" if name in BIND_LAZILY else "-Wl,-z,now"
    program = build("frame_shapes.c", target, compiler, "-no-pie", binding, *flags)
    qemu = require("qemu-" + TRIPLES[target].partition("-")[0])
    result = c_tool("single_step", HOST)(qemu, f"/usr/{TRIPLES[target]}", program)
    print(program, result.stdout, result.stderr, sep="\n")
    modes = {mode: Tally(*map(int, counts)) for mode, *counts in map(str.split, result.stdout.splitlines())}

    assert modes["auto"].steps > 3000
    assert {mode: tally.wrong for mode, tally in modes.items()} == {"auto": 0, "joined": 0, "fp": 0}
    assert 100 * modes["auto"].exact >= least_exact * modes["auto"].steps
    if name in KEEP_FRAME_RECORDS:
        assert modes["fp"].cut_at_leaf == 0
