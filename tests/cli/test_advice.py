"""Each piece of advice is tested by doing what it says, and every view tells of the same troubles."""
import json
import os
import re
import signal

import pytest

from support.advice import complete_percent, line_with, ways_to_follow
from support.build import compile_program
from support.recordings import STEERED, info, milliseconds_in, needs_root, proceed, ready_pid, state_of
from support.run import wait_until
from support.traces import make_trace

# Frames of 32 bytes: 1,500 fill more than the default copy and less than the largest, and 5,000 fill neither.
DEEP, DEEPER = 1500, 5000


@pytest.fixture(scope="module")
def program():
    needs_root()
    return compile_program("known_cost.c", "-fomit-frame-pointer")


@pytest.fixture
def record(eprof, program):
    """Gives the summary."""
    return lambda options, depth=0, work=100, nap=0: eprof(*options.split(), "--", program, depth, work, nap,
                                                           0).stderr


def own_complete_percent(eprof):
    return complete_percent(eprof("report", "--focus", "work").stdout)


@pytest.mark.parametrize("options", ["", "-a", "-e cpu-clock", "--off-cpu", "--off-cpu --call-graph dwarf",
                                     "-c 1000000 -e task-clock", "--switch-events", "-e cpu-clock -m 64K"])
def test_advice_on_deep_stacks_makes_them_whole(eprof, record, options):
    record(options, DEEP)
    advice = line_with("deeper than the kernel's copy",
                       eprof("report", "--focus", "work", "--event", "*clock").stdout)
    assert own_complete_percent(eprof) < 50 and "frame-pointer" not in advice
    (way,) = ways_to_follow(advice, options)
    record(way, DEEP)
    assert own_complete_percent(eprof) > 90


def test_no_copy_is_offered_once_the_largest_is_too_small(record):
    advice = line_with("deeper than", record("-e cpu-clock --call-graph auto,65528", DEEPER))
    assert "65528" not in advice and "full" not in advice and "perf_event_max_stack" in advice


def test_frame_pointers_are_offered_for_large_frames_and_help(eprof):
    without, with_them = (compile_program("zoo.c", f"-f{word}omit-frame-pointer") for word in ("", "no-"))
    said = eprof("-e", "cpu-clock", "--", without, "bigframe", 200).stderr
    assert "build with -fno-omit-frame-pointer" in said
    assert complete_percent(eprof("-e", "cpu-clock", "--", with_them, "bigframe", 200).stderr) > 90


@pytest.mark.parametrize("scene, copy, cause, ways", [("hole", 32768, "unused or swapped out", 2),
                                                      ("hole", 8192, "unused or swapped out", 2),
                                                      ("altstack", 32768, "a signal changed stacks", 1)])
def test_no_larger_copy_is_offered_where_it_would_not_help(eprof, scene, copy, cause, ways):
    needs_root()
    without, with_them = (compile_program("odd_stacks.c", f"-f{word}omit-frame-pointer")
                          for word in ("", "no-"))
    options = f"--call-graph auto,{copy}"
    advice = line_with(cause, eprof(*options.split(), "--", without, scene).stderr)
    runs = [(way, without) for way in ways_to_follow(advice, options)]
    runs += [(options, with_them)] * ("-fno-omit-frame-pointer" in advice)
    assert len(runs) == ways and "65528" not in advice
    for way, program in runs:
        eprof(*way.split(), "--", program, scene)
        assert complete_percent(eprof("report", "--focus", "spin").stdout) > 90


def test_a_chain_without_frame_pointers_leads_to_tables(eprof, record):
    (way,) = ways_to_follow(line_with("no frame pointer", record("--call-graph fp", 5)), "--call-graph fp")
    record(way, 5)
    assert own_complete_percent(eprof) > 90


@pytest.mark.parametrize("options", ["-F 100", "-e cpu-clock -c 10000000", "-F 100 --call-graph full"])
def test_advice_on_few_samples_gives_more(eprof, record, options):
    # On a busy machine the summary tells instead that the program mostly waited.
    record(options, work=150)
    advice = line_with("a share can be off", eprof("report").stdout)
    before = info()["samples"]
    (way,) = ways_to_follow(advice, options)
    record(way, work=150)
    assert info()["samples"] > 2 * before


def test_an_event_with_its_own_rate_gets_a_term(eprof, record):
    said = record("-e cpu-clock/period=10000000/")
    assert "/period=2500000/" in (eprof("report").stdout if "mostly waited" in said else said)


def test_no_rate_is_offered_for_what_is_all_kept(eprof, record):
    record("--off-cpu", work=1, nap=100)
    for view in (("--event", "off-cpu"), ("--wall",)):
        assert "-F" not in eprof("report", *view).stdout
    assert "-F" not in record("-e context-switches -c 1", work=1, nap=100) + eprof("report").stdout


@pytest.mark.parametrize("options", ["", "-e cpu-clock", "--call-graph full", "--call-graph none"])
def test_advice_on_waiting_shows_the_wait(eprof, record, options):
    summary = record(options, work=5, nap=400)
    (way,) = ways_to_follow(line_with("mostly waited", summary), options)
    assert ways_to_follow(eprof("report", "--wall", status=1).stderr, options) == [way]
    assert "mostly waited" not in record(way, work=5, nap=400)
    assert re.search(r"^(Wall time|wall-clock): ([3-9]\d\d ms|[\d.]+ s)",
                     eprof("report", "--wall").stdout, re.M)


def test_a_busy_program_under_ptrace_is_not_said_to_wait(eprof):
    loop = "i=0; while [ $i -lt 300 ]; do /bin/true; i=$((i + 1)); done"
    assert "waited" not in eprof("--call-graph", "full", "--", "sh", "-c", loop).stderr + eprof("info").stdout


@pytest.mark.parametrize("options, event", [("--call-graph full", "cpu-clock time"),
                                            ("--wall --call-graph full", "wall-clock wall")])
def test_advice_on_a_slowdown_leaves_ptrace(eprof, record, options, event):
    make_trace(f"event {event}\nfact options\nfact call_graph full\nfact wall_time 8000000000\n"
               "fact cpu_time 2000000000\nfact held_time 6000000000\nsample 500 main;f")
    report = eprof("report").stdout
    assert "waited" not in report
    (way,) = ways_to_follow(line_with("kept the program stopped for 6.00 s", report), options)
    record(way)
    assert info()["facts"]["call_graph"] == "auto"


@pytest.mark.parametrize("options", ["--wall -e cpu-clock", "--wall -a", "--call-graph full --off-cpu",
                                     "--wall --off-cpu", "--call-graph full -c 1000000"])
def test_a_refusal_names_options_that_go_together(eprof, record, options):
    (way,) = ways_to_follow(eprof(*options.split(), "--", "true", status=2).stderr, options)
    record(way)
    assert milliseconds_in("main") > 0


def record_with_a_stall(eprof, chores, options):
    """The recorder stands still for all of the program's work, which stays on one CPU and so in one ring."""
    with eprof.start(*options.split(), "--", chores, "ready", "await", "first=150", "ready", "await",
                     **STEERED) as recorder:
        os.sched_setaffinity(ready_pid(recorder), {0})
        recorder.send_signal(signal.SIGSTOP)
        wait_until(lambda: state_of(recorder.pid) == "T")
        proceed(recorder)
        ready_pid(recorder)
        recorder.send_signal(signal.SIGCONT)
        return recorder.communicate("\n")[1]


def test_each_way_to_lose_less_does(eprof, chores):
    options = "-e cpu-clock -F 400 -m 1M"
    advice = line_with("the kernel lost", record_with_a_stall(eprof, chores, options))
    assert info()["lost"] > 10
    ways = ways_to_follow(advice, options)
    assert len(ways) == 3
    for way in ways:
        record_with_a_stall(eprof, chores, way)
        assert info()["lost"] == 0, way


@pytest.mark.parametrize("options", ["", "--off-cpu", "-e page-faults,cpu-clock", "--wall"])
def test_every_view_gives_one_share_of_complete_stacks(eprof, program, options):
    both = f"{program} {DEEPER} 30 20 0; {program} 1 70 0 0"
    share = complete_percent(eprof(*options.split(), "--", "sh", "-c", both).stderr)
    assert share == complete_percent(eprof("report").stdout) == info()["complete_percent"]


def test_the_share_is_of_the_event_and_the_weight_that_are_shown(eprof):
    make_trace("""
        event cpu-clock time
        sample 90 main;f
        period 9000
        sample 10 cut:1;g;f
        event off-cpu wait
        period 20000
        sample 1 main;f""")
    assert complete_percent(eprof("report").stdout) == 50
    assert complete_percent(eprof("report", "--event", "off-cpu").stdout) == 100
    assert complete_percent(eprof("report", "--wall").stdout) == 55


def test_there_is_no_share_without_call_graphs(eprof, record):
    said = record("--call-graph none") + eprof("report").stdout + eprof("info").stdout
    assert "complete" not in said and "complete_percent" not in info()


def test_the_summary_names_only_events_that_fired(record):
    summary = line_with("samples of", record("-e major-faults,alignment-faults,emulation-faults,cpu-clock"))
    assert "cpu-clock" in summary and "alignment" not in summary and "emulation" not in summary


VIEWS = ["report", "report --csv", "report --tree", "info", "info --json", "script", "annotate f",
         "export -f folded", "export -f pprof -o out", "export -f perfetto -o out", "export -o out.html",
         "export -o out.eprof"]


@pytest.mark.parametrize("facts, words", [
    ("counted_time 1000000000\nfact unsampled_short_tasks 400000000", "40.0% of the 1.00 s of CPU time"),
    ("ending exit\nfact exit_status 134", "exited with status 134"),
    ("ending failure\nfact failure the disk is full", "stopped early: the disk is full"),
])
def test_every_view_tells_what_is_missing(eprof, facts, words):
    make_trace(f"fact {facts}\nsample 500 main;f")
    for view in VIEWS:
        done = eprof(*view.split())
        assert (done.stdout + done.stderr).count(words) == 1, view


def test_a_small_shortfall_and_an_ending_by_duration_are_no_trouble(eprof):
    make_trace("fact counted_time 1000000000\nfact unsampled_lost 19000000\nfact ending duration\n"
               "fact exit_status 143\nsample 500 main;f")
    assert json.loads(eprof("info", "--json").stdout)["findings"] == []
    assert not eprof("export", "-f", "folded").stderr


def test_a_trouble_of_one_merged_input_is_told_with_its_name(eprof):
    make_trace("fact exit_status 0\nsample 500 main;f", "good")
    make_trace("fact exit_status 3\nsample 500 main;f", "bad")
    for order in (("good", "bad"), ("bad", "good")):
        assert "In bad, the command" in line_with("status 3", eprof("report", *order).stdout)
