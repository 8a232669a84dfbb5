"""The format is as its page says, and traces of every released version still open."""
import collections
import json
import re
from pathlib import Path

import pytest

from support.build import PROGRAMS
from support.needs import ROOT, require
from support.recordings import info, stacks
from support.run import wait_until
from support.trace_reader import Trace

KEPT_TRACES = sorted((ROOT / "tests/traces").glob("version-*.eprof"))


def test_a_reader_written_from_the_specification_agrees(eprof, chores):
    eprof("--call-graph", "dwarf,8192", "--", chores, "work=200", "threads=2", "maze=900", "forks=1")
    trace = Trace(Path("trace.eprof").read_bytes())
    assert trace.finished and trace.facts["arch"] == info()["arch"]
    assert len(trace.samples) == info()["samples"] > 500

    def ours(names):
        return tuple(name for name in names
                     if name in ("main", "maze", "wander", "worker", "in_child", "burn"))

    expected, actual = collections.Counter(), collections.Counter()
    for thread, frames, period in stacks("trace.eprof", "--period"):
        expected[thread, frames[0] == "[truncated]", ours(frames)] += period
    for sample in trace.samples:
        actual[sample.thread, sample.cut != 0, ours(name for _, name, _ in sample.frames)] += sample.period
    assert actual == expected
    listed = re.findall(r"(\d+) +\[(\d+)\] +(\d+)\.(\d{9})",
                        eprof("script", "-F", "tid,cpu,time", "--ns").stdout)
    assert {(sample.tid, sample.cpu, sample.time) for sample in trace.samples} <= {
        (int(tid), int(cpu), int(seconds + nanoseconds)) for tid, cpu, seconds, nanoseconds in listed}


def test_there_is_a_kept_trace_of_the_present_version(eprof):
    eprof("--", "true")
    assert f"version-{Path('trace.eprof').read_bytes()[8]}.eprof" in [path.name for path in KEPT_TRACES]


@pytest.mark.parametrize("path", KEPT_TRACES, ids=[path.stem for path in KEPT_TRACES])
def test_kept_traces_open_whole(sanitized_eprof, path):
    """Each version keeps the same two recordings. A "listed" one has version 1's chunk of tables."""
    done = sanitized_eprof("export", "--format", "folded", "--samples", path)
    first_version = path.with_name(re.sub(r"\d+(-listed)?", "1", path.name, count=1))
    assert done.stdout == first_version.with_suffix(".folded").read_text()
    assert info(path)["finished"] and "damage" not in done.stderr


def test_a_trace_with_many_names_is_repacked_with_all_that_it_held(eprof):
    command = (require("g++"), "-O2", "-c", PROGRAMS / "regex_user.cc", "-o", "/dev/null")
    with eprof.start("-F", "4000", "--", "sh", "-c", '"$@"; sleep 3', "sh", *command) as recorder:
        wait_until(Path("trace.eprof").exists, "the trace")
        with open("trace.eprof", "rb") as first:
            recorder.communicate()
            Path("first.eprof").write_bytes(first.read())
    assert Path("trace.eprof").stat().st_size < 0.95 * Path("first.eprof").stat().st_size
    assert eprof("script", "--ns").stdout == eprof("script", "--ns", "first.eprof").stdout
    ours, theirs = (Trace(Path(name).read_bytes()) for name in ("trace.eprof", "first.eprof"))
    assert ours.samples == theirs.samples and len(ours.samples) == info()["samples"]
    assert sorted(path.name for path in Path().iterdir()) == ["first.eprof", "trace.eprof"]


def test_a_kept_trace_has_its_spans_wakers_commands_and_heap(sanitized_eprof):
    kept = ROOT / "tests/traces/stalls-and-heap-2"
    views = (("--spans", "--rows", "3"), ("--waits", "--rows", "3"), ("--processes",))
    found = [json.loads(sanitized_eprof("report", "--json", *view, f"{kept}.eprof").stdout) for view in views]
    heap = sanitized_eprof("export", "-f", "folded", "-e", "heap-live", f"{kept}.eprof").stdout.splitlines()
    assert holds([*found, sorted(heap)], json.loads(Path(f"{kept}.json").read_text()))


def holds(found, expected):
    """A later eprof may add keys."""
    if isinstance(expected, dict):
        return all(holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected
