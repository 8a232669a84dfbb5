"""Toolchains of other languages, their programs with known stacks, and the grading of those stacks."""
import functools
import json
import os
import re
from collections import Counter
from pathlib import Path

from support.build import HOST, PROGRAMS, TRIPLES, eprof_for
from support.consumers import conda_package
from support.needs import ROOT, require
from support.run import Program, run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eprof"
MAIN = r"runtime\.goexit;runtime\.main;main\.main;"
# For each scene of scenes.go: what marks a sample as the scene's, and the stack that it must then have.
GO_SCENES = {
    "leaf": (r"main\.spin$", MAIN + r"main\.outer;main\.middle;main\.spin"),
    "deep": (r"main\.spin$", MAIN + r"main\.deep;(main\.descend;){100}main\.middle;main\.spin"),
    "system": (r"runtime\.Stack\.func1", MAIN + r"main\.system;runtime\.Stack;runtime\.systemstack;"
               r"runtime\.Stack\.func1.*"),
    "clock": (r"time\.now;|walltime;|nanotime1;",
              r"runtime\.mstart.*|runtime\.mcall.*|" + MAIN + r"main\.clock;time\.Now;.*"),
    "grow":
    (r"runtime\.copystack", r"runtime\.goexit;.*;runtime\.morestack;runtime\.newstack;runtime\.copystack.*"),
    "c": (r"c_spin$", MAIN + r"main\.intoC;main\._Cfunc_c_middle;runtime\.cgocall;runtime\.asmcgocall;"
          r"(_cgo_\w+;)?c_middle;c_spin"),
    "callback":
    (r"main\.spin$", MAIN + r"main\.throughC;main\._Cfunc_c_relay;runtime\.cgocall;runtime\.asmcgocall;"
     r"(_cgo_\w+;)?c_relay;calledBack;crosscall2;runtime\.cgocallback;.*main\.middle;main\.spin"),
}


def from_conda_forge(package, program):
    return conda_package(package) / "bin" / program


def go_tool(maker):
    return require("go") if maker == "debian" else from_conda_forge("go-nocgo", "go")


@functools.cache
def go_scenes(maker, target=HOST, *flags):
    output = ROOT / "build/programs" / "-".join(["go", maker, target,
                                                 re.sub(r"\W", "", "".join(flags))]) / "scenes"
    settings = {
        "GOARCH": {
            "x86_64": "amd64"
        }.get(target, target),
        "CGO_ENABLED": "1",
        "GOCACHE": CACHE / "go",
        "CC": require(f"{TRIPLES[target]}-gcc"),
        "GOTOOLCHAIN": "local"
    }
    run(go_tool(maker), "build", *flags, "-o", output, *sorted((PROGRAMS / "go").glob("*.go")), env=settings,
        timeout=600)
    return Program(output)


def user_stacks(trace, *options):
    """The number of samples with each stack, without its thread and its kernel frames."""
    counts = Counter()
    for line in eprof_for()("export", "--format", "folded", "--samples", *options, trace).stdout.splitlines():
        stack, _, count = line.rpartition(" ")
        counts[";".join(frame for frame in stack.split(";")[1:] if not frame.endswith("_[k]"))] += int(count)
    return counts


def grade(stacks, marker, truth):
    """The percentages of the marked samples that are exact, and that are wrong without being cut."""
    marked = {stack: count for stack, count in stacks.items() if re.search(marker, stack)}
    inexact = {stack: count for stack, count in marked.items() if not re.fullmatch(truth, stack)}
    total = sum(marked.values())
    print(f"{total} samples; inexact: {Counter(inexact).most_common(3)}")
    assert total >= 3
    wrong = sum(count for stack, count in inexact.items() if not stack.startswith("[truncated]"))
    return 100 - 100 * sum(inexact.values()) / total, 100 * wrong / total


def grade_python(trace, tracebacks):
    """Grades the samples in known_lines.py's count() against the tracebacks that it printed."""
    truths = [
        ";".join(f"{name} {line}" for name, line in json.loads(text)) + ";spin 15;count"
        for text in tracebacks.splitlines()
    ]
    stacks = Counter()
    for stack, count in user_stacks(trace, "--lines").items():
        frames = [f"{name} {line}" for name, line in re.findall(r"([^;]+) \(\w+\.py:(\d+)\)", stack)]
        stacks["[truncated]" * stack.startswith("[truncated]") +
               re.sub(r"count \d+$", "count", ";".join(frames))] += count
    assert len(truths) == 4 and set(truths) <= set(stacks)
    return grade(stacks, r"count$", "|".join(map(re.escape, truths)))
