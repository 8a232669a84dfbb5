"""Records the zoo's scenes and real programs, here or on the board, and grades their stacks."""
import collections
import json
import shlex
from pathlib import Path

from support import zoo
from support.build import HOST, eprof_for
from support.run import run
from support.toolchains import FRAME_POINTERS, NO_FRAME_POINTERS, build

SIGNED = "-mbranch-protection=standard"
HOST_BUILDS = {
    "gcc": (HOST, "gcc"),
    "gcc-frame-pointers": (HOST, "gcc", *FRAME_POINTERS),
    "clang": (HOST, "clang"),
    "clang-lld": (HOST, "clang", "-fuse-ld=lld"),
    "musl": (HOST, "musl-gcc"),
    "musl-static": (HOST, "musl"),
}
BOARD_BUILDS = {
    "gcc": ("arm64", "gcc"),
    "gcc-signed-omit": ("arm64", "gcc", SIGNED, *NO_FRAME_POINTERS),
    "clang": ("arm64", "clang"),
    "clang-lld-signed-omit": ("arm64", "clang", "-fuse-ld=lld", SIGNED, *NO_FRAME_POINTERS),
    "musl-static": ("arm64", "musl"),
    "thumb": ("arm", "gcc", "-funwind-tables", "-g0"),
    "a32-clang": ("arm", "clang", "-marm", "-funwind-tables", "-g0"),
}


class Host:
    """This machine, with the interface of a Board."""
    eprof = property(lambda self: shlex.quote(str(eprof_for())))
    builds = HOST_BUILDS

    @staticmethod
    def shell(command, **options):
        return run("sh", "-c", command, **options)

    @staticmethod
    def push(local, remote=None):
        return str(local)

    @staticmethod
    def pull(remote):
        return Path(remote)


class Device:
    eprof = "./eprof"
    builds = BOARD_BUILDS

    def __init__(self, board):
        self.shell, self.push, self.pull = board.shell, board.push, board.pull


def install_zoo(machine, name):
    return machine.push(build("zoo.c", *machine.builds[name]), f"zoo-{name}")


def record(machine, options, command):
    """Gives the trace, on the host."""
    machine.shell(f"{machine.eprof} {options} -o accuracy.eprof -- {command}")
    return machine.pull("accuracy.eprof")


def folded(trace, *filters):
    return eprof_for()("export", "--format", "folded", "--samples", *filters, trace).stdout


def complete_share(trace):
    info = json.loads(eprof_for()("info", "--json", trace).stdout)
    return info["samples"], 100 * info["complete_stacks"] / info["samples"]


def score_scene(machine, program, scene, mode, milliseconds=500, enough=2 * zoo.MIN_SAMPLES):
    """Records for longer each time, until a busy machine has given the scene enough samples."""
    for _ in range(4):
        text = folded(record(machine, f"-F 999 --call-graph {mode}", f"{program} {scene} {milliseconds}"))
        result = zoo.score(scene, text)
        if result.samples >= enough and result.exact + result.cut > 0:
            break
        milliseconds *= 3
    return result


def check_scene(machine, name, scene, mode, least_exact):
    result = score_scene(machine, install_zoo(machine, name), scene, mode, 250)
    assert not result.misses_scene and result.wrong <= 0.5 and result.exact >= least_exact, result


ODD_FUNCTIONS = {"[truncated]", "main", "nested_signals", "outer_handler", "inner_handler", "coroutine",
                 "run_generated_code", "burn", "spin"}
IN_SIGNALS = "outer_handler inner_handler burn spin"
ODD_STACKS = {
    "nested": f"main nested_signals {IN_SIGNALS}",
    "altstack": f"main nested_signals {IN_SIGNALS}",
    "coroutine": "coroutine burn spin",
    "tagged": "coroutine burn spin",
    "jit": "main run_generated_code burn spin",
}


def check_odd_stack(machine, name, scene, mode):
    """Each sample in `spin` has the true stack, or is marked as cut and has its innermost part.

    Only a stopped thread shows what lies under an alternate stack, or on a tagged one, and
    generated code can be read only while its process lives."""
    program = machine.push(build("odd_stacks.c", *machine.builds[name]), f"odd-{name}")
    seen = collections.Counter()
    for _ in range(10):  # until a busy machine has given enough samples
        trace = record(machine, f"--call-graph {mode}", f"{program} {scene}")
        for _, frames, count in zoo.folded(folded(trace)):
            if frames[-1:] == ["spin"]:
                seen[" ".join(frame for frame in frames if frame in ODD_FUNCTIONS)] += count
        if seen.total() >= 5:
            break
    truth = ODD_STACKS[scene]
    assert seen.total() >= 5
    for stack in seen:
        assert stack == truth or truth.endswith(stack.replace("[truncated] ", "")) and "[" in stack, seen
    if mode == "full" or scene in ("nested", "coroutine"):
        assert set(seen) == {truth}
