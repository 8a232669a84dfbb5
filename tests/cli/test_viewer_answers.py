"""The page's source, waits, spans, heap, changes and calls, and that its figures are those of `report`."""
import csv
import random
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from support import heaps
from support.build import PROGRAMS, compile_program
from support.etm import OVERFLOW, Encoder, Unit, execute
from support.etm_recording import RAW, Recording
from support.needs import require
from support.recordings import needs_root
from support.run import run
from support.stalls import spans, stalls
from support.traces import make_trace
from support.viewer import color_of, details, frame_at, frame_point, lane_point, open_tab, table, theme_color

MS = 1_000_000
# In one second, `app` runs for 0.1, blocks until `worker` wakes it at 0.6, is runnable until 0.8, and runs
# on. A span covers 0.05 to 0.9. Thread 2 of the trace is the worker.
STALL = f"""
event cpu-clock time
period {MS}
sample 100 main;serve;parse
thread 100 101 worker
sample 500 start;rewrite
thread 100 100 app
time {1100 * MS}
emit 23 {200 * MS} 2 2 0
event off-cpu wait
period {700 * MS}
sample 1 main;serve;lock;kernel!futex_wait;kernel!schedule
event cpu-clock time
period {MS}
time {1800 * MS}
sample 200 main;serve;reply
time {1050 * MS}
emit 22 {850 * MS} 0 0 0 serve
"""


def test_a_wait_goes_to_the_function_that_entered_the_kernel(page, show):
    show(STALL)
    page.choose("#event", "off-cpu")
    assert details(page) == {"Without their callees": ["100.0%lock"]} and frame_at(page, 0.5, 5) == "schedule"
    open_tab(page, "Bottom-up")
    assert table(page) == [("lock", "100.0%", "100.0%")]


def test_a_cut_wait_gets_a_warning_beside_whole_samples(page, show):
    show(f"sample 199 main;f\nevent off-cpu wait\nperiod {2000 * MS}\nsample 1 cut:1;sleep")
    assert page.text("#verdict.good") == "100.0% complete stacks"
    page.choose("#event", "off-cpu")
    assert page.text("#verdict.bad") == "100.0% cut stacks"


def test_the_timeline_shows_states_and_tells_of_waits_and_spans(page, show):
    show(STALL)
    assert {"Running", "Runnable", "Blocked", "Span"} <= set(page.texts("#legend small"))
    for across, state in ((0.05, "running"), (0.3, "blocked"), (0.7, "runnable"), (0.9, "running")):
        assert color_of(page, "#timeline", lane_point(page, "app", across, "states")) == theme_color(page,
                                                                                                     state)
    page.hover(lane_point(page, "app", 0.3, "states"))
    assert re.search(r"^Blocked500 ms from 0.100 s.*serve > lock.*worker \(tid 101\) woke it"
                     ".*start > rewrite", page.text("#tooltip"))
    page.hover(lane_point(page, "app", 0.3, "spans"))
    assert page.texts("#tooltip p")[::2][:2] == ["serve", "Running 150 ms, runnable 200 ms, blocked 500 ms"]
    page.click(lane_point(page, "app", 0.7, "states"), count=2)
    assert page.evaluate("[state.range, state.threads]") == [[600 * MS, 800 * MS], ["100/100"]]
    page.click("#reset")
    page.touch(lane_point(page, "app", 0.3, "states"))
    assert details(page)["Stack"] == ["lock", "serve", "main"]
    page.click("#details button", "Use as the range")
    page.choose("#event", "off-cpu")
    assert page.text("#summary") == "1 sample, 500 ms of off-cpu"


def test_a_pause_is_not_drawn_as_running(page, show):
    show(STALL + f"time {1850 * MS}\nemit 8 1 0 0 0 pause\ntime {1950 * MS}\nemit 8 2 0 0 0 resume")
    colors = [color_of(page, "#timeline", lane_point(page, "app", across, "states"))
              for across in (0.82, 0.9, 0.97)]
    assert colors == [theme_color(page, "running"), None, theme_color(page, "running")]


def test_the_lists_have_the_longest_first_and_work_by_keys(page, show):
    show(STALL)
    open_tab(page, "Waits")
    assert page.rows("#waits [data-row]") == [
        ["500 ms", "0.100", "app 100", "Blocked in lock < serve < main", "worker 101"],
        ["200 ms", "0.600", "app 100", "Runnable in lock < serve < main", ""]]
    open_tab(page, "Spans")
    page.press("ArrowDown", "Enter")
    assert page.text("#details h2") == "serve" and page.text("#summary").startswith("150 samples")


@pytest.fixture(scope="module")
def service(eprof, tmp_path_factory):
    needs_root()
    trace = tmp_path_factory.mktemp("service") / "service.eprof"
    eprof("-o", trace, "--span", "serve", "--", stalls())
    return trace


def test_a_recorded_stall_has_its_culprit(page, show, service):
    show(None, service)
    open_tab(page, "Spans")
    causes = []
    for _ in range(4):
        page.press("ArrowDown")
        causes += page.texts("#details p")
    assert any("compactor > rewrite_table" in line for line in causes)
    assert page.evaluate("views.get('spans').rows.map(id => profile.episodes.length[id])") == [
        span["duration_ns"] for span in spans(service)["serve"]["slowest"]]


def own_costs(page):
    return dict(page.evaluate("""slice.functions.keys.filter(id => slice.functions.self[id])
        .map(id => [profile.labels[id].library + " " + profile.labels[id].name,
                    slice.functions.self[id]])"""))


def check_against_report(page, eprof, trace, events, rounds):
    chance = random.Random(17)
    page.open("page.html")
    names, keys, end = page.evaluate("""[profile.names.events.map(event => event.name),
        profile.threads.map(thread => thread.key), profile.duration]""")
    compared = 0
    for _ in range(rounds):
        event, threads = chance.choice(events), chance.sample(keys, chance.randint(0, min(len(keys), 2)))
        start, stop = sorted(chance.sample(range(end), 2))
        page.evaluate(f"update({{event: {names.index(event)}, threads: {threads}, "
                      f"range: [{start}, {stop}]}})")
        start, stop = page.evaluate("state.range")
        options = ["--time", f"+{start / 1e9:.9f}," + (f"+{stop / 1e9:.9f}" if stop < end else "")]
        options += [f"--tid={key.split('/')[1]}" for key in threads]
        printed = eprof("report", "--csv", "-e", event, *options, trace, status=None).stdout
        expected = Counter()
        for *figures, library, function in list(csv.reader(printed.splitlines()))[1:]:
            expected[f"{library} {function}"] += int(figures[3])
        assert own_costs(page) == +expected, (event, options)
        compared += bool(+expected)
    assert compared > rounds / 3


def test_random_choices_give_the_figures_of_report(page, eprof, service):
    eprof("export", "-o", "page.html", service)
    check_against_report(page, eprof, service, ["off-cpu", "off-cpu", "cpu-clock"], 40)


def test_the_heap_at_any_moment_and_at_its_peak(page, show, eprof):
    needs_root()
    eprof("--heap=1", "--", heaps.leaks(), "leak", heaps.ROUNDS)
    show(None)
    assert page.text("#summary").endswith("live at the end")
    assert {name.split()[1]: size for name, size in own_costs(page).items()}.items() >= heaps.PLANTED.items()
    curve = page.box("#timeline .sum .graph")
    early, late = ((curve["x"] + curve["width"] * across, curve["top"] + curve["height"] * 0.45)
                   for across in (0.1, 0.9))
    assert (color_of(page, "#timeline", early),
            color_of(page, "#timeline", late)) == (None, theme_color(page, "user"))
    page.press("p")
    assert own_costs(page)["leaks burst"] == 50 << 20 and "at the peak" in page.text("#summary")
    page.touch(page.point("#timeline .sum .graph", across=0.6))
    assert re.search(r"MiB live at [\d.]+ s", page.text("#summary"))
    assert 0 < own_costs(page)["leaks leak_by_new"] < heaps.PLANTED["leak_by_new"]
    check_against_report(page, eprof, "trace.eprof", ["heap-live", "heap-total"], 16)


def test_source_is_shown_as_annotate_shows_it(page, show, eprof):
    text = (PROGRAMS / "inlined_work.c").read_text().replace(";\n", "; /* </script><img src=x> */\n")
    Path("work.c").write_text(text)
    run(require("gcc"), "-O2", "-g", "work.c", "-o", "work")
    eprof("--", "./work")
    show(None)
    open_tab(page, "Source")
    assert page.text("#source pre") == "eprof export --lines -o page.html trace.eprof"
    assert "from 1 file; --no-source" in eprof("export", "--lines", "--inline", "-o", "page.html").stderr
    page.open("page.html")
    page.press("4", "/", *"churn", "Enter")
    page.click("#details button", "Source")
    shown = {int(number): (own, total, code) for own, total, number,
             code in page.rows("#source .row:not(.heading)")}
    listed = re.findall(r"^ *([\d.]+)% +([\d.]+)% +(\d+)  (.*)$", eprof("annotate", "churn").stdout, re.M)
    assert listed and page.evaluate("document.images.length") == 0
    for *shares, number, code in listed:
        ours = [float(share.strip("<%") or 0) for share in shown[int(number)][:2]]
        assert ours == pytest.approx(list(map(float, shares)), abs=0.11)
        assert shown[int(number)][2].strip() == code.strip()
    page.press("1", "/", *"work.c", "Enter", "Enter")
    zoomed = page.text("#unzoom")
    page.press("l")
    assert page.text("#matched").startswith("Matched") and page.text("#unzoom") == zoomed
    assert page.evaluate("views.get('flame').zoomed.depth == state.zoom.length")
    assert "source" not in eprof("export", "--lines", "--no-source", "-o", "page.html").stderr
    assert "img src" not in Path("page.html").read_text()


def test_recursion_does_not_make_a_function_hot_enough_for_its_source(eprof):
    gap = "\n" * 10
    Path("work.c").write_text(f"""
volatile long sink;
void descend(int depth) {{ if (depth) descend(depth - 1); else for (int i = 500000; i--;) sink++; }}{gap}
int main(void) {{ descend(200); for (long i = 0; i < 1500000000; i++) sink += 2; }}""")
    run(require("gcc"), "-g", "work.c", "-o", "work")
    eprof("-F", "5000", "--", "./work")
    eprof("export", "--lines", "-o", "page.html")
    assert "sink += 2" in Path("page.html").read_text() and "sink++" not in Path("page.html").read_text()


def test_system_calls_are_filtered_by_function_as_in_the_report(page, show, eprof):
    needs_root()
    eprof("--syscalls", "--", stalls(), "naps", 100)
    for options, is_kept in (((), True), (("--ignore", "nap_for"), False)):
        show(None, *options)
        open_tab(page, "Spans")
        assert page.rows("#spans [data-row]") and ("clock_nanosleep" in page.text("#spans")) == is_kept


def test_a_command_on_the_page_quotes_its_words(page, show):
    show(None, "--focus", "a'$(b)", make_trace("sample 1 main;a'$(b)", "my trace"))
    open_tab(page, "Source")
    assert shlex.split(page.text("#source pre"))[-2:] == ["--focus=a'$(b)", "my trace"]


def test_a_change_as_a_graph_and_a_table(page, eprof):
    old = make_trace("sample 1000 main;grew\nsample 2000 main;shrank\nsample 1000 main;same\n"
                     "sample 500 main;went", "old")
    new = make_trace("sample 2500 main;grew\nsample 1200 main;shrank\nsample 1005 main;same", "new")
    printed = eprof("diff", "--html", "change.html", "--csv", old, new).stdout
    page.open("change.html")
    assert "noise" in page.text("#notice") and page.texts("#legend small") == ["Slower", "Faster", "Noise"]
    grew, shrank, same = (color_of(page, "#flame", frame_point(page, across, 2))
                          for across in (0.4, 0.7, 0.95))
    assert grew[1:3] > grew[5:] and shrank[1:3] < shrank[5:] and same == theme_color(page, "noise")
    assert frame_at(page, 0.4, 2) == "grew" and "+150%, slower" in page.text("#tooltip")
    page.choose("#event", "Old widths")
    assert frame_at(page, 0.95, 2) == "went" and "gone, faster" in page.text("#tooltip")
    page.press("2")
    assert [(row[0], row[5]) for row in page.rows("#functions [data-row]")] == [
        (row[0], row[-1]) for row in list(csv.reader(printed.splitlines()))[1:]]
    assert "input" in eprof("diff", "--html", old, old, new, status=2).stderr


def test_instruction_trace_is_a_chart_of_calls_with_its_gaps(page, show, eprof):
    execution, unit = execute(compile_program("traced.c", "-static", "-g", target="arm64")), Unit()
    functions = [instruction.function for instruction in execution.path]
    recording, encoder = Recording([unit]), Encoder(unit)
    recording.start_process(500, "traced", execution.segments)
    recording.start_tracing(0, 500)
    before = encoder.run(execution.path[:functions.index("sort")]).take()
    recording.aux(0, 500, before + OVERFLOW + encoder.run(execution.path[functions.index("dive"):]).take(),
                  RAW)
    recording.write()
    show(None, "--lines", "perf.data")
    open_tab(page, "Calls")
    assert page.text("#notice").endswith("of traced 500 in order, with 1 gap.")
    calls = page.evaluate("""views.get("calls").calls.rows.flatMap((row, depth) => row.funcs.map(
        (func, i) => [profile.labels[func].name, row.starts[i], row.ends[i], depth]))""")
    fibs = sorted(call for call in calls if call[0] == "fib")
    assert len(fibs) == 177 and fibs[0][1:3] == [functions.index("fib"), functions.index("fib") +
                                                 functions.count("fib")]
    chart = page.box("#calls canvas")
    length, (gap,) = page.evaluate("[views.get('calls').calls.length, views.get('calls').calls.gaps]")

    def point(instruction, depth):
        return chart["x"] + chart["width"] * instruction / length, chart["y"] + (depth + 1.5) * 19
    assert color_of(page, "#calls", point(gap, 1)) == theme_color(page, "bad")
    page.click(point(sum(fibs[0][1:3]) / 2, fibs[0][3]), count=2)
    assert page.evaluate("state.calls") == fibs[0][1:3] and page.text("#details h2") == "fib"
    page.press("+", "ArrowRight", "ArrowRight")
    start, end = page.evaluate("state.calls")
    assert end == pytest.approx(fibs[0][2], abs=2) and start == pytest.approx(sum(fibs[0][1:3]) / 2, abs=2)
    page.touch(*((chart["x"] + x, chart["y"] + 50) for x in (100, 150, 300)))
    assert page.evaluate("state.calls")[0] < start
    page.press("Escape")
    assert page.evaluate("state.calls") is None
