"""The board's stand-in for TRBE and SPE (tests/board/module), and the steps that it plays."""
import functools
import hashlib
import shutil
import struct
from typing import NamedTuple

from support.board import kernel_build_folder
from support.needs import ROOT, require
from support.run import run

NOT_TAKEN, BARRIER, JUMP, CALL, INDIRECT_JUMP, INDIRECT_CALL, SYSTEM_CALL, INTERRUPT = range(8)
SOURCES = ROOT / "tests/board/module"


class Step(NamedTuple):
    start: int
    end: int
    segment: int
    how: int
    level: int = 0


@functools.cache
def module():
    sources = sorted(SOURCES.iterdir())
    kernel = kernel_build_folder()
    key = hashlib.sha256(b"".join([bytes(kernel), *(path.read_bytes() for path in sources)])).hexdigest()
    folder = ROOT / "build/module" / key[:16]
    if not (folder / "trace_stand_in.ko").exists():
        shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
        run(require("make"), "-j2", "-C", kernel, f"M={folder}", "ARCH=arm64", "KCFLAGS=-Werror",
            "CROSS_COMPILE=aarch64-linux-gnu-", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    return folder / "trace_stand_in.ko"


def _how(instruction, after):
    if instruction.kind == "svc":
        return SYSTEM_CALL
    if instruction.kind == "barrier":
        return BARRIER
    if instruction.conditional and after.address == instruction.end:
        return NOT_TAKEN
    return (CALL if instruction.kind == "call" else JUMP) + 2 * instruction.indirect


def steps_of(path, halt_in=None):
    """The steps of an execution of paced.c. Each checkpoint plays what runs until the next one; but not
    past the entry of the function `halt_in`, where the real program is stopped."""
    steps, start, checkpoints, is_halted = [], path[0].address, 0, False
    for instruction, after in zip(path, [*path[1:], None]):
        segment = max(checkpoints - 1, 0) + is_halted
        if instruction.function == halt_in:
            steps.append(Step(start, start, segment, INTERRUPT))
            halt_in, is_halted, segment = None, True, segment + 1
        if instruction.kind:
            steps.append(Step(start, instruction.end, segment, _how(instruction, after)))
            start = after and after.address
        if instruction.kind == "svc" and instruction.function == "checkpoint":
            checkpoints, is_halted = checkpoints + 1, False
    return steps


def ranges_of(steps):
    """What `etm ranges` prints for them, without the trace ID."""
    return [f"{step.start:x} {step.end:x} {(step.end - step.start) // 4} {'EN'[step.how == NOT_TAKEN]}"
            for step in steps if step.end > step.start]


def load(board, steps, options=""):
    """Loads the module anew, with `options`, and gives it the steps."""
    with open("steps", "wb") as file:
        file.write(b"".join(struct.pack("<QQIHH", *step) for step in steps))
    board.shell(f"rmmod trace_stand_in 2>/dev/null; insmod trace_stand_in.ko {options} && "
                f"cat {board.push('steps')} >/dev/trace_stand_in")
