"""Synthetic samples, over the functions of tests/programs/unwind_cases.S."""
from support.build import SANITIZED, c_tool, compile_program
from support.run import run
from support.toolchains import binutil

SP = 0x7000_0000
WARM_WALKS = 5  # the last of these uses the outer frames that an earlier one kept
REGISTER_NAMES = {"x86_64": {"pc": "ip", "fp": "bp", "result": "ax"}, "arm64": {"fp": "x29", "result": "x0"}}


class Cases:
    """Wherever a number is expected, a label will do."""

    def __init__(self, cpu, *flags):
        self.cpu = cpu
        self.program = compile_program("unwind_cases.S", "-nostdlib", "-static", "-Wl,--eh-frame-hdr",
                                       "-Wl,--build-id", *flags, target=cpu)
        symbols = map(str.split, run(binutil(cpu, "nm"), self.program).stdout.splitlines())
        self.labels = {name: int(address, 16) for address, kind, name in symbols if kind in "tT"}

    def number(self, value):
        return self.labels[value] if isinstance(value, str) else value

    def words(self, values):
        return " ".join(f"{self.number(value):x}" for value in values)

    def script(self, stack=(), chain=(), flags=("requested",), lines=(), kernel=None, **registers):
        names = REGISTER_NAMES.get(kernel or self.cpu, {})
        return [f"cpu {kernel or self.cpu}", f"program {self.program}", *lines,
                *(f"set {names.get(name, name)} {self.number(value):x}" for name, value in registers.items()
                  if name != "lr" or self.cpu != "x86_64"),
                f"stack {self.words(stack)}", f"chain {self.words(chain)}",
                *(f"flag {flag}" for flag in flags)]

    def run(self, script, variant=SANITIZED):
        return c_tool("unwind_sample", variant)(input="\n".join(script) + "\n").stdout.splitlines()

    def unwind(self, **sample):
        """The reason, then the frames' labels. Later walks, from what the first ones left, must agree."""
        first, *later = self.run([*self.script(**sample), *["unwind"] * WARM_WALKS])
        assert set(later) == {first}
        names = {address: name for name, address in self.labels.items()}
        reason, *frames = first.split()
        self.is_return = [not frame.endswith("!") for frame in frames]
        return [reason, *(names.get(address, address) for address in (int(f.strip("!"), 16) for f in frames))]


def frames(*callers, sp=SP):
    """The stack of two-word frames that return to each caller in turn."""
    words = []
    for index, caller in enumerate(callers, 1):
        words += [sp + 16 * index if index < len(callers) else 0, caller]
    return words
