"""When an allocation fails, eprof says so or does without, and never crashes, hangs or harms the program."""
import os
from pathlib import Path

import pytest

from support.build import HOST, c_tool

RUNS = int(os.environ.get("EPROF_ALLOCATION_RUNS", 12))  # of each kind; set it high to try every allocation


def sweep(*arguments):
    starved = c_tool("starved_eprof", HOST)
    count = int(starved(*arguments, text=False).stderr.split()[-1])
    failures = 0
    for kind in ("FAIL_AT", "FAIL_FROM"):
        for number in range(1, count + 1, max(1, count // RUNS)):
            done = starved(*arguments, env={kind: number}, status=None, text=False, timeout=60)
            trouble = (1, 2) if arguments[0] == "diff" else (1,)
            assert done.returncode == 0 or (done.returncode in trouble and done.stderr), (kind, number)
            failures += done.returncode
            yield done
    assert failures > 0


@pytest.mark.parametrize("options", ["--off-cpu", "--call-graph full"])
def test_recording(eprof, chores, options):
    for done in sweep(*options.split(), "--", chores, "ready", "work=5", "threads=1", "forks=1", "ready"):
        assert done.stdout.count(b"ready") in (0, 2), "the program must run to its end, or not at all"
        if done.stdout:
            eprof("info")
    assert {path.name for path in Path().iterdir()} <= {"trace.eprof", "trace.eprof.old"}


@pytest.mark.parametrize("verb", [
    "info", "info --json", "report", "script", "diff trace.eprof",
    *(f"export --format {name}" for name in ("folded --samples", "html", "pprof", "eprof"))])
def test_reading(eprof, chores, verb):
    eprof("--", chores, "work=10", "threads=1", "maze=10")
    arguments = (*verb.split(), "trace.eprof")
    whole = eprof(*arguments, text=False).stdout
    for done in sweep(*arguments):
        is_whole = done.stdout == whole
        assert done.returncode or is_whole, "a result must be right, or be no result"
