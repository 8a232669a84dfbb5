"""Grades the stacks of one scene of tests/programs/zoo.c: zoo.py SCENE [--perf-script] < STACKS

Reads folded stacks, or `perf script -F comm,ip,sym` output, and grades the samples of the thread
"zoo-hot" that have user frames:
  exact  the true stack, from its root to wherever the sample landed
  cut    a true stretch of it, marked [truncated] (perf has no mark, so it needs none)
  wrong  anything else: a frame missing, doubled or invented, or a cut that isn't marked
A profile with under 50 samples, or with under 5% of them in the scene's two innermost functions,
misses the scene: none of it counts as exact or cut.
"""
import collections
import re
import sys
from typing import NamedTuple

MIN_SAMPLES = 50
MIN_SHARE_AT_TIP = 0.05
SPIN = " parent spin"
DOWN = " down" * 300
TRUE_STACKS = {  # zoo's functions without their z_; * stands for frames of libc or the vDSO
    "leaf": ["main leaf" + SPIN],
    "edges": ["main edges edge1 edge2 edge3"],
    "medium": ["main medium" + " step" * 40 + SPIN],
    "deep": [f"main deep path_a{DOWN} tip_a"],
    "twins": [f"main twins path_a{DOWN} tip_a", f"main twins path_b{DOWN} tip_b"],
    "bigframe": ["main bigframe wide" + SPIN],
    "alloca": ["main alloca grow" + SPIN],
    "signal": ["main signal raise * handler" + SPIN],
    "vdso": ["main vdso now"],
    "libc": ["main libc sort * compare"],
    "noreturn": ["main noreturn last" + SPIN],
    "threads": ["worker" + SPIN, "main threads", ""],  # a thread starts and ends in libc alone
    "forks": ["main forks child" + SPIN],
}


class Score(NamedTuple):
    samples: int
    exact: float  # These three are percentages.
    cut: float
    wrong: float
    commonest_wrong: str = ""

    @property
    def misses_scene(self):
        return self.exact + self.cut == 0


def folded(text):
    """Yields the thread, the user frames from the root, and the count of each line."""
    for line in text.splitlines():
        stack, _, count = line.rpartition(" ")
        thread, *frames = stack.split(";")
        yield thread, [frame for frame in frames if not frame.endswith("_[k]")], int(count)


def perf_script(text):
    for block in filter(str.strip, text.split("\n\n")):
        header, *lines = block.strip().splitlines()
        entries = [line.split() for line in reversed(lines)]
        frames = [entry[1] for entry in entries if len(entry[0]) < 16]  # kernel addresses are longer
        if frames and not {"main", "z_worker", "start_thread"} & set(frames):
            frames.insert(0, "[truncated]")
        yield header.split()[0], frames, 1


def outline(frames):
    """The stack in the notation of TRUE_STACKS, from its first frame of zoo's own to its last."""
    words = " ".join(f.removeprefix("z_") if f == "main" or f.startswith("z_") else "*" for f in frames)
    return re.sub(r"\*( \*)*", "*", words).strip("* ")


def grade(seen, marked_cut, truths):
    if marked_cut:
        return "cut" if not seen or any(f" {seen} " in f" {truth} " for truth in truths) else "wrong"
    return "exact" if any(f"{truth} ".startswith(f"{seen} ") for truth in truths) else "wrong"


def score(scene, text, parse=folded):
    truths = TRUE_STACKS[scene]
    tips = {name for truth in truths for name in truth.replace("*", "").split()[-2:]} - {"main"}
    tally, wrong, at_tip = collections.Counter(), collections.Counter(), 0
    for thread, frames, count in parse(text):
        if thread == "zoo-hot" and frames:
            seen = outline(frames)
            kind = grade(seen, frames[0] == "[truncated]", truths)
            tally[kind] += count
            at_tip += count * (seen.rpartition(" ")[2] in tips)
            if kind == "wrong":
                wrong[";".join(frames)] += count
    total = tally.total()
    example = max(wrong, key=wrong.get, default="")
    if total < MIN_SAMPLES or at_tip < MIN_SHARE_AT_TIP * total:
        return Score(total, 0.0, 0.0, 100 * tally["wrong"] / max(total, 1), example)
    return Score(total, *(100 * tally[kind] / total for kind in ("exact", "cut", "wrong")), example)


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TRUE_STACKS:
        sys.exit(__doc__ + "Scenes: " + " ".join(TRUE_STACKS))
    result = score(sys.argv[1], sys.stdin.read(), perf_script if "--perf-script" in sys.argv else folded)
    print(f"{sys.argv[1]}: {result.samples} samples, {result.exact:.1f}% exact, {result.cut:.1f}% cut, "
          f"{result.wrong:.1f}% wrong")


if __name__ == "__main__":
    main()
