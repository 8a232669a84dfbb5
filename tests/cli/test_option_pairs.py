"""The recording options in pairs, over a program of known cost. EPROF_PAIRS_SEED chooses other pairs, and
EPROF_PAIRS their number."""
import itertools
import os
import random

import pytest

from support.advice import ways_to_follow
from support.build import compile_program
from support.recordings import info, needs_root, stacks

OPTIONS = [
    "-F 250", "-F 4000", "-c 500000", "-e cpu-clock", "-e task-clock", "-e cpu-clock:u",
    "-e cpu-clock,page-faults", "-a", "-C 0", "--off-cpu", "--wall", "--call-graph fp", "--call-graph dwarf",
    "--call-graph full", "--call-graph none", "--no-inherit", "--inherit-threads", "-D 60", "--duration 60",
    "-m 256K", "--switch-events", "--user-regs", "--all-cgroups"
]
PAIRS = [f"{a} {b}" for a, b in itertools.combinations(OPTIONS, 2) if a.split()[0] != b.split()[0]]
CHOSEN = random.Random(os.environ.get("EPROF_PAIRS_SEED", "1")).sample(
    PAIRS, min(int(os.environ.get("EPROF_PAIRS", 40)), len(PAIRS)))
DEPTH, WORK_MS, NAP_MS, STATUS = 20, 200, 60, 7


def record(eprof, options):
    program = compile_program("known_cost.c", "-fno-omit-frame-pointer")
    return eprof(*options.split(), "--", "taskset", "-c", 0, program, DEPTH, WORK_MS, NAP_MS, STATUS,
                 status=None)


def own_ms(event):
    own = stacks("trace.eprof", "--period", "--comm", "known_cost", "--event", event)
    return sum(period for _, _, period in own) / 1e6


@pytest.mark.parametrize("options", CHOSEN)
def test_totals_status_and_advice(eprof, options):
    needs_root()
    done = record(eprof, options)
    if done.returncode == 2:
        assert not done.stdout and done.stderr.startswith("eprof: ") and ";" in done.stderr
        return
    facts, first = info()["facts"], info()["events"][0]
    assert done.returncode == int(facts["exit_status"]) == STATUS

    cpu_ms = int(done.stdout)
    told_ms = sum(int(value) for key, value in facts.items() if key.startswith("unsampled_")) / 1e6
    if first["name"] == "wall-clock":
        assert own_ms("wall-clock") > 0.9 * (cpu_ms + NAP_MS - (60 if "-D" in options else 0))
    elif "clock" in first["name"]:
        # A whole CPU's timer hits the program by chance, if another shares that CPU.
        tolerance = 0.5 if "whole-cpus" in facts["options"] else 0.15
        assert (1 - tolerance) * cpu_ms - told_ms < own_ms(first["name"]) < (1 + tolerance) * cpu_ms
    if "--off-cpu" in options:
        assert own_ms("off-cpu") > 0.95 * NAP_MS

    for way in ways_to_follow(done.stderr + eprof("report").stdout, options):
        assert record(eprof, way).returncode == STATUS, way
