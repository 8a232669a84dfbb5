"""Folded stacks and converted traces, and through them the options that all reading verbs share."""
import csv
import json
import os
import resource
import stat
from pathlib import Path

import pytest

from support.terminal import Terminal
from support.traces import folded, make_trace, quoted

MIXED = """
fact clusters little:0-1 big:2-3
time 50000000000
step 100000000
sample 10 main;parse;/lib/libc.so.6!memcpy
thread 100 101 worker
cpu 2
sample 5 start;work.isra.0;_ZN3map4findEii
thread 200 200 helper
cpu 3
sample 3 main;sleep
event cache-misses:u
sample 2 main;miss
"""
APP = "app;main;parse;memcpy"
WORKER = "worker;start;work.isra.0;map::find(int, int)"
HELPER = "helper;main;sleep"


def test_frames_of_every_kind_are_labelled(sanitized_eprof):
    make_trace("""
        sample 1 main;_ZN3foo3barEi
        sample 2 main;/lib/libx.so!0x1230@4
        sample 3 main;/lib/libx.so!?@8
        sample 4 main;none!?@8
        sample 5 main;kernel!el0_svc;kernel!?
        sample 6 cut:1;leaf
        sample 7 cut:2
        sample 8""")
    assert folded(sanitized_eprof) == {
        "app;main;foo::bar(int)": 1, "app;main;libx.so+0x1230": 2, "app;main;[libx.so]": 3,
        "app;main;[unknown]": 4, "app;main;el0_svc_[k];[kernel]_[k]": 5, "app;[truncated];leaf": 6,
        "app;[truncated]": 7, "app;[unknown]": 8}
    assert "app;main;_ZN3foo3barEi" in folded(sanitized_eprof, "--no-demangle")


def test_equal_lines_merge_across_addresses_threads_libraries_and_inputs(eprof):
    make_trace("sample 1 main@1;f@4\nsample 2 main@9;f@8\nthread 100 101 app\nsample 4 main;/lib/a.so!f", "a")
    make_trace("sample 1 other\nsample 8 /new/app!main;/new/app!f", "b")
    assert folded(eprof, "a", "-i", "b") == {"app;main;f": 15, "app;other": 1}


def test_periods_and_events(eprof):
    make_trace("event dummy\nevent cycles\nperiod 1\nsample 9 a\nperiod 500\nsample 2 b\n"
               "event faults\nperiod 3\nsample 4 c")
    assert folded(eprof, "--samples") == {"app;a": 9, "app;b": 2}
    assert folded(eprof, "--event", "faults") == {"app;c": 4}
    assert folded(eprof) == folded(eprof, "--period") == {"app;a": 9, "app;b": 1000}
    assert folded(eprof, "--period", "--event", "faults") == {"app;c": 12}


@pytest.mark.parametrize("options, expected", [
    ("--pid 100", {APP: 10, WORKER: 5}),
    ("--tid 101,200", {WORKER: 5, HELPER: 3}),
    ("--comms w*r --comms helper", {WORKER: 5, HELPER: 3}),
    ("--comms app", {APP: 10, WORKER: 5}),
    ("--cpu 0,3-9", {APP: 10, HELPER: 3}),
    ("--cluster big --pid 100", {WORKER: 5}),
    ("--dsos libc.so.6", {APP: 10}),
    ("--symbols map::find,sleep", {WORKER: 5, HELPER: 3}),
    ("--symbols parse", {}),
    ("--focus parse,work", {APP: 10, WORKER: 5}),
    ("--focus main --ignore parse", {HELPER: 3}),
    ("--event cache-misses", {"helper;main;miss": 2}),
    ("--time +0.8,+1.2", {APP: 2, WORKER: 2}),
    ("--time 800ms,1.2", {APP: 2, WORKER: 2}),
    ("--time 50.8,51.2", {APP: 2, WORKER: 2}),
    ("--time 51.6,", {HELPER: 2}),
    ("--time ,+0.3", {APP: 3}),
])
def test_filters(eprof, options, expected):
    make_trace(MIXED)
    assert folded(eprof, *options.split()) == expected
    eprof("export", "-o", "part.eprof", *options.split())
    assert folded(eprof, "part.eprof") == expected


@pytest.mark.parametrize("options, status, message", [
    ("--pid app", 2, "--comms takes names"),
    ("--cpu 3-1", 2, "such as 0,4-7"),
    ("--time 5", 2, "START,END"),
    ("--time 5,2", 2, "ends before it starts"),
    ("--event nope", 1, "choose from: cycles cache-misses:u"),
    ("--cluster mid", 1, "little:0-1 big:2-3"),
    ("--symfs nowhere", 2, "takes a folder"),
    ("--source-map src", 2, "OLD=NEW"),
    ("--format png", 2, "choose one of folded"),
    ("absent.eprof", 1, "absent.eprof"),
    ("- -", 2, "only once"),
    ("-o no/such/folder", 1, "cannot write no/such/folder"),
    ("-o /dev/full", 1, "No space left"),
])
def test_bad_options_get_one_message(sanitized_eprof, options, status, message):
    make_trace(MIXED)
    result = sanitized_eprof("export", "--format", "folded", *options.split(), status=status)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_without_a_trace_it_says_how_to_make_one(eprof):
    assert "eprof -- COMMAND" in eprof("report", status=1).stderr


def test_standard_input(eprof):
    trace = make_trace("sample 3 main", "t").read_bytes()
    assert eprof("export", "-f", "folded", "-", input=trace).stdout == b"app;main 3\n"


def test_a_converted_trace_is_private_and_keeps_aux_data(eprof):
    make_trace(MIXED + "emit 16 1\nemit 19 0 0 0 0 %01%02%03\nemit 8 0 0 0 0 pause")
    before = eprof("script", "--no-itrace").stdout
    eprof("export", "-o", "trace.eprof", umask=0)
    assert stat.S_IMODE(os.stat("trace.eprof").st_mode) == 0o600
    assert eprof("script", "--no-itrace").stdout == before and "bytes=3" in before
    assert json.loads(eprof("info", "--json").stdout)["finished"]


def test_a_copy_of_a_cut_off_trace_is_still_cut_off(eprof):
    eprof("export", "-o", "trace.eprof", make_trace("sample 2 main\nunfinished", "cut"))
    info = json.loads(eprof("info", "--json").stdout)
    assert (info["samples"], info["finished"]) == (2, False)


@pytest.mark.parametrize("output", ["old.eprof", "old.folded", "bad"])
def test_a_bad_input_loses_no_file(eprof, output):
    make_trace(MIXED)
    Path("bad").write_text("not a trace")
    Path(output).write_text("not a trace")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    kind = "folded" if "folded" in output else "eprof"
    eprof("export", "-f", kind, "-o", output, "trace.eprof", "bad", status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert not eprof("export", "-f", "eprof", "bad", status=1).stdout


def test_a_trace_never_goes_to_a_terminal(eprof):
    make_trace(MIXED)
    with Terminal() as terminal:
        assert "name a file with -o" in eprof("export", "-f", "eprof", stdout=terminal.slave, status=2).stderr
        assert terminal.text() == ""


@pytest.mark.parametrize("span, expected", [
    ("+0.25,+0.5", {"app;read": 250}), ("+0.9,+1.2", {"app;read": 100, "app;poll": 200}), ("+2,", {}),
])
def test_a_time_range_clips_waits_alike_in_every_view(eprof, span, expected):
    make_trace("event off-cpu wait\nperiod 1000000000\nstep 1000000000\nsample 1 read\nsample 1 poll")
    nanoseconds = {stack: 10**6 * milliseconds for stack, milliseconds in expected.items()}
    assert folded(eprof, "--period", "--time", span) == nanoseconds
    eprof("export", "--time", span, "-o", "part.eprof")
    assert folded(eprof, "--period", "part.eprof") == nanoseconds
    listed = eprof("script", "-G", "-F", "period", "--time", span).stdout.split()
    assert list(map(int, listed)) == list(nanoseconds.values())


def test_an_event_is_a_wait_by_its_kind_and_not_by_its_name(eprof):
    make_trace("event cpu-clock time\nsample 1 work\nevent blocked wait\nsample 1 read", "wait.eprof")
    make_trace("event cpu-clock time\nsample 1 work\nevent off-cpu time\nsample 1 read", "clock.eprof")
    assert "read" in eprof("report", "--wall", "wait.eprof").stdout
    eprof("report", "--wall", "clock.eprof", status=1)


def test_inputs_of_two_rates_have_the_shares_of_the_report(eprof):
    make_trace("event cpu-clock time\nperiod 10000000\nsample 5 left", "a")
    make_trace("event cpu-clock time\nperiod 1000000\nsample 50 right", "b")
    assert folded(eprof, "a", "b") == {"app;left": 50_000_000, "app;right": 50_000_000}
    done = eprof("export", "-f", "firefox", "a", "b")
    assert [sum(thread["samples"]["weight"]) for thread in json.loads(done.stdout)["threads"]] == [50, 50]
    assert "--period" in done.stderr
    assert "differ in weight" in eprof("export", "-o", "x.pftrace", "a", "b").stderr


def test_a_trace_says_that_it_keeps_no_lines(eprof):
    make_trace(MIXED)
    assert "give --lines and --inline to" in eprof("export", "-o", "d.eprof", "--lines", "--inline").stderr


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(1)", " =1"])
def test_a_name_in_csv_is_no_formula(eprof, name):
    text = quoted(name)
    make_trace(f"event {text}\nthread 1 1 {text}\nsample 20 /lib/{text}!{text}")
    for command in (("report", "--group", "--sort", "comm,dso,symbol"), ("diff", "trace.eprof")):
        cells = [cell for row in csv.reader(eprof(*command, "--csv", "trace.eprof").stdout.splitlines())
                 for cell in row]
        assert f"'{name}" in cells and not any(cell.startswith(name) for cell in cells)


SHAPES = {
    "every depth": "\n".join(f"sample 1 {';'.join(['f'] * depth)}" for depth in range(1, 4000, 2)),
    "many threads":
    "\n".join(f"thread 1 {tid} t\nsample 1 {';'.join(['f'] * 4000)}" for tid in range(1, 1000)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_deep_stacks_need_little_memory(eprof, shape):
    make_trace(SHAPES[shape])

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (8 << 20, 8 << 20))
    for kind in ("folded", "svg", "html", "pprof", "firefox", "speedscope", "perfetto", "eprof"):
        eprof("export", "-f", kind, "-o", "/dev/null", preexec_fn=limit)
    eprof("report", "--sort", "tid,symbol", preexec_fn=limit)
