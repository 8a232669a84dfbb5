"""tests/programs/leaks.cc, and what a recording of it must show, on the host or on the board."""
from collections import Counter

import pytest

from support.build import HOST, compile_program, eprof_for
from support.traces import folded

ROUNDS = 4000
PLANTED = {"leak_by_new": 4000 * ROUNDS, "leak_by_realloc": 6000 * ROUNDS, "leak_aligned": 5000 * ROUNDS,
           "fill_cache": 8 << 20}
BEHAVES = "errno 1, descriptor 3\nthrown\n"


def leaks(*flags, target=HOST):
    return compile_program("leaks.cc", "-std=c++17", "-Wno-alloc-size-larger-than", *flags, target=target)


def by_function(event, *options):
    """The bytes of each function that allocates."""
    sums = Counter()
    for stack, size in folded(eprof_for(), "-e", event, *options).items():
        sums[stack.rpartition(";")[2]] += size
    return sums


def check_planted(tolerance, *options):
    live, total = by_function("heap-live", *options), by_function("heap-total", *options)
    assert {name: live[name] for name in PLANTED} == pytest.approx(PLANTED, rel=tolerance, abs=0)
    assert not live["churn"] and not live["burst"] and total["churn"] == ROUNDS << 20
    assert all(stack.startswith("leaks;_start;") for stack in folded(eprof_for(), *options)
               if ";leak_" in stack)


def check_family(*options):
    """Every form is counted once, in threads, fibers and children; what an exec replaces is no leak."""
    live, total = by_function("heap-live", *options), by_function("heap-total", *options)
    assert (live["every_form"], total["every_form"]) == (17923, 2 * 17923)
    assert [live[name] for name in PLANTED] == [4000, 6000, 5000, 0] and total["fill_cache"] == 8 << 20
    assert live["behave(char const*)"] == 777
