"""The HTML page, the SVG flame graph and speedscope, used in Chromium with a mouse and a keyboard."""
import base64
import re
from pathlib import Path

import pytest

from support.build import compile_program
from support.consumers import node_modules
from support.exports import ESCAPED_NAMES, HOSTILE_SCENE, SCENE
from support.run import wait_until
from support.traces import make_trace
from support.viewer import (FRAME_HEIGHT, SELECTED_ROW, color_at, details, drag_range, frame_at, frame_point,
                            names, open_tab, samples, table)


def test_flame_graph_zooms_and_inverts(page, show):
    show(SCENE)
    assert page.text("h1") == "app --fast"
    assert [frame_at(page, across, 1) for across in (0.63, 0.65, 0.9)] == ["main", "start", "[truncated]"]
    assert [frame_at(page, 0.55, depth) for depth in range(2, 7)] == ["walk", "walk", "walk", "memcpy", None]
    assert frame_at(page, 0.1, 2) == "parse"
    assert "Total 50.0% (70,000 cycles), self 42.9% (60,000 cycles)" in page.text("#tooltip")
    assert color_at(page, 0.45, 2)[3] == 255 and color_at(page, 0.45, 3)[3] == 0
    page.click(frame_point(page, 0.55, 2), count=2)
    assert [frame_at(page, 0.02, depth) for depth in (1, 2, 5)] == ["main", "walk", "memcpy"]
    page.click("#unzoom")
    assert frame_at(page, 0.02, 2) == "parse"
    page.click("#invert")
    assert [frame_at(page, across, 1) for across in (0.1, 0.5, 0.7, 0.9)] == [
        "parse", "memcpy", "sys_write", "deflate"]
    assert [frame_at(page, across, 2) for across in (0.1, 0.5, 0.6)] == ["main", "walk", "parse"]


def test_search_counts_a_stack_once_and_marks_frames(page, show):
    show(SCENE)
    plain = color_at(page, 0.6, 2)
    page.press("/", *"WALK")
    assert page.text("#matched") == "Matched 14.3% (20,000 cycles)"
    assert color_at(page, 0.6, 2) != plain and color_at(page, 0.4, 2)[3] < 255
    page.press("Enter")
    assert page.text("#status").startswith("walk: Total 14.3%")
    for query, share in (("/^(mem|def)/", "35.7%"), ("libz", "14.3%"), ("ibc", "21.4%")):
        page.press("/", *query)
        assert page.text("#matched").startswith(f"Matched {share}")
        page.press("Escape")
    assert color_at(page, 0.4, 2)[3] == 255


def test_trees(page, show):
    show(SCENE)
    page.click("#tabs button", "Top-down")
    assert table(page) == [("main", "64.3%", ""), ("parse", "50.0%", "42.9%"), ("memcpy", "7.1%", "7.1%"),
                           ("walk", "14.3%", ""), ("start", "21.4%", ""), ("[truncated]", "14.3%", "")]
    page.click("#top-down .twisty")
    page.click("#top-down .name", "start", count=2)
    assert names(page) == ["main", "start", "compress", "[truncated]"]
    page.press("/", *"memcpy")
    assert names(page)[:6] == ["main", "parse", "walk", "walk", "walk", "memcpy"]
    assert page.text("#status").startswith("memcpy: Total 14.3%")
    page.click("#tabs button", "Bottom-up")
    page.press("Home", "ArrowRight")
    assert table(page) == [("memcpy", "21.4%", "21.4%"), ("walk", "14.3%", ""), ("parse", "7.1%", "")]


def test_function_table_sorts_and_shows_callers_and_callees(page, show):
    show(SCENE)
    page.click("#tabs button", "Functions")
    assert table(page)[0] == ("parse", "50.0%", "42.9%")
    page.click("#functions .head button", "Total")
    assert names(page)[:2] == ["main", "parse"]
    page.click("#functions .head button", "Function")
    ascending = names(page)
    page.click("#functions .head button", "Function")
    assert names(page)[::-1] == ascending == sorted(ascending)
    page.click("#functions .name", "walk")
    assert ("walk", "14.3%", "") in table(page)
    assert details(page) == {"Callers": ["14.3%main", "14.3%walk"], "Callees": ["14.3%memcpy", "14.3%walk"]}
    page.click("#details .row", "memcpy")
    assert page.text(SELECTED_ROW) == "memcpy"
    assert details(page) == {"Callers": ["14.3%walk", "7.1%parse"]}
    page.click("#details button", "Focus")
    assert samples(page) == 30
    page.press("1")
    assert [frame_at(page, 0.99, depth) for depth in (1, 2)] == ["memcpy", None]


def test_a_range_filters_every_view(page, show):
    show(SCENE)
    drag_range(page, 69.5 / 104, 39.5 / 104)
    assert page.text("#summary") == "30 samples, 30.0 k cycles"
    assert [frame_at(page, across, 1) for across in (0.65, 0.68)] == ["start", "main"]
    assert details(page) == {"Without their callees": ["66.7%sys_write", "33.3%memcpy"]}
    page.press("4")
    assert "parse" not in names(page) and table(page)[0] == ("sys_write", "66.7%", "66.7%")
    page.click("#magnify")
    drag_range(page, 0.5, 2 / 3)
    assert samples(page) == 5
    page.click("#timeline .graph")
    assert samples(page) == 30
    page.press("Escape")
    assert samples(page) == 100
    page.click("#to", count=3)
    page.press(*"0.01", "Enter")
    assert samples(page) == 10


def test_switches(page, show):
    show(SCENE + "fact clusters little:0 big:1-3")
    assert page.texts("#timeline .name") == ["", "3 threads", "app 100", "worker 101", "other 200"]
    page.click("#timeline .name", "worker")
    assert samples(page) == 30
    page.click("#timeline .name", "other", modifier="Control")
    assert samples(page) == 50
    for menu, choice, count in (("#process", "app 100", 80), ("#thread", "app 100", 50), ("#cpu", "big", 50),
                                ("#cpu", "CPU 0", 50), ("#thread", "other 200", 20)):
        page.click("#reset")
        page.choose(menu, choice)
        assert samples(page) == count
    page.click("#reset")
    page.choose("#measure", "By samples")
    assert details(page)["Without their callees"][2] == "20.0%parse"
    page.choose("#event", "misses")
    assert page.text("#summary") == "5 samples, 35 misses"


def test_a_range_takes_its_part_of_a_wait(page, show):
    show("event off-cpu wait\nperiod 800000000\nstep 800000000\nsample 1 main;read\nsample 1 main;poll")
    assert page.text("#summary") == "2 samples, 1.60 s of off-cpu"
    page.click("#from", count=3)
    page.press(*"0.7", "Enter")
    assert details(page)["Without their callees"] == ["88.9%poll", "11.1%read"]


def test_keyboard_alone(page, show):
    show(SCENE)
    page.press("ArrowDown", "ArrowDown", "ArrowRight", "Enter", "End")
    assert page.text("#status").startswith("memcpy: Total 14.3%")
    assert frame_at(page, 0.02, 2) == "walk"
    page.press("Escape", "i")
    assert frame_at(page, 0.02, 1) == "parse"
    page.press("2", "End", "ArrowUp", "*")
    assert page.text(SELECTED_ROW) == "sys_write"
    page.press("ArrowLeft", "ArrowLeft", "f")
    assert table(page)[0] == ("compress", "100.0%", "")
    page.press("Escape", "0", "ArrowRight")
    assert samples(page) == 11
    page.press("ArrowRight", modifier="Shift")
    assert samples(page) == 16
    page.press("Escape", "ArrowDown", "ArrowDown", "Enter")
    assert samples(page) == 30
    page.press("?")
    assert "Switch view" in page.text("dialog")
    page.press("Escape")
    assert not page.texts("dialog") and samples(page) == 30


def test_quality(page, show):
    show(SCENE + "fact options\nemit 1 12\nemit 10 0 0 0 0 fell back to cpu-clock\nemit 9 0 600000 0 0 cpu0\n"
         "emit 9 0 1800000 0 0 cpu0\nunfinished")
    page.click("#verdict.bad")
    text = page.text("#quality")
    assert "105 samples, 12 lost" in text and "85.7% complete stacks" in text and "cut off" in text
    rows = page.rows("#quality tr")
    assert rows[1][:2] == ["20 (14.3%)", "libz.so"]
    assert "deeper" in rows[1][2] and "--call-graph full" in rows[1][3]
    assert ["fell back to cpu-clock"] in rows and ["cpu0", "600 MHz", "1,200 MHz", "1,800 MHz"] in rows
    show("sample 1 main;f")
    assert page.text("#verdict.good") == "100.0% complete stacks"


def test_lines_and_inlined_frames_of_a_recording(page, show, eprof):
    eprof("--", compile_program("inlined_work.c", "-O2", "-g"))
    show(None, "--lines", "--inline")
    page.press("4", "Home")
    assert page.text(SELECTED_ROW) == "mix inlined"
    assert details(page)["Callers"][0].endswith("%churn")
    assert re.search(r"%inlined_work.c:[67]$", details(page)["Lines"][0])
    page.click("#lines")
    assert re.match(r"mix \(inlined_work.c:[67]\)", names(page)[0])


def test_themes_and_narrow_screens(page, show):
    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    show(SCENE, dark=True, size=(360, 640))
    assert brightness() < 50 and max(color_at(page, 0.5, 1)[:3]) < 160
    page.click("#theme")
    assert brightness() > 200 and max(color_at(page, 0.5, 1)[:3]) > 200
    page.click(frame_point(page, 0.3, 2))
    assert page.text("#details h2") == "parse"
    for tab in "123456":
        page.press(tab)
        assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [360, 640]
    page.press("1")
    page.resize(1000, 700)
    wait_until(lambda: page.box("#flame canvas")["width"] > 600, "the flame graph to widen")


def test_names_stay_text(page, show):
    show(HOSTILE_SCENE)
    expected = {name.replace(r"\xff\xc0", "\ufffd\ufffd").replace(r"\xe2\x80\xae", r"\u202e")
                for name in ESCAPED_NAMES}
    assert {text.rpartition(" ")[0] for text in page.evaluate(
        "[...document.querySelectorAll('#thread option')].map(option => option.textContent)")} > expected
    page.press("4")
    assert set(names(page)) == expected | {"[truncated]"}
    page.press("/", *"__proto__", "Enter")
    assert page.text("#details h2") == "__proto__"
    page.press("2", "3", "5")
    assert "--lines" in page.text("#source pre")
    open_tab(page, "Quality")
    assert set(page.texts("#quality td")) > expected
    assert page.evaluate("[document.scripts.length, document.images.length]") == [3, 0]


def test_an_empty_profile_says_so(page, show):
    show("")
    assert page.text("#verdict") == "No samples"
    for tab in "1234560":
        page.press(tab, "ArrowDown", "End", "Enter", "ArrowRight", "*", "f", "i")
    assert page.text("#status") == "No samples to show."


def test_deep_stacks(page, show):
    show("sample 2 " + ";".join(f"f{depth % 7}" for depth in range(15999)) + ";bottom")
    page.press("End")
    assert page.text("#status").startswith("bottom: Total 100.0%")
    assert page.evaluate("document.querySelector('#flame').scrollTop") > 15900 * FRAME_HEIGHT
    for tab, last in (("2", "bottom"), ("3", "f0")):
        page.press(tab, "Home", "*")
        assert names(page)[-1] == last
        assert page.evaluate("document.querySelector('main :not([hidden]) .cursor').ariaLevel") == "16000"


def test_many_threads_and_stacks(page, show):
    show("random 100000 100000 9\n"
         + "".join(f"thread 7 {tid} t\nsample 1 last{tid}\n" for tid in range(1000, 3000)))
    assert samples(page) == 102000
    page.scroll("#timeline", 50000)
    page.click("#timeline .name", "t 2999")
    assert frame_at(page, 0.5, 1) == "last2999"
    assert page.evaluate("document.querySelectorAll('canvas').length") < 30


def test_millions_of_samples_are_merged_without_loss(page, show):
    show("step 100\nsample 1260000 main;early\nsample 840000 main;late")
    assert page.text("#summary") == "2,100,000 samples, 2.10 G cycles"
    assert page.evaluate("profile.samples.time.length") < 5000
    drag_range(page, 0.7, 0.9)
    assert samples(page) == pytest.approx(420000, rel=0.01) and frame_at(page, 0.01, 2) == "late"


def test_svg_zooms_and_searches(page, eprof):
    eprof("export", "-o", "graph.svg", make_trace(SCENE))
    page.open("graph.svg")
    whole = page.box("#frames rect")["width"]

    def share(name):
        return page.evaluate(f"""[...document.querySelectorAll("#frames > svg")]
            .find(e => e.textContent.startsWith("{name}")).querySelector("rect").getBoundingClientRect().width
            """) / whole
    assert share("parse") == pytest.approx(0.5, abs=0.01)
    page.click("#frames text", "main")
    assert [share(name) for name in ("all", "parse", "start")] == pytest.approx([1, 7 / 9, 0], abs=0.01)
    page.prompt_answer = "walk"
    page.click("#search")
    assert page.text("#search") == "walk: 14.3%" and len(page.texts(".match")) == 3
    page.press("Escape")
    assert share("start") == pytest.approx(3 / 14, abs=0.01)


def test_a_differential_svg_colours_only_real_changes(page, eprof):
    old = make_trace("sample 1000 main;grew\nsample 2000 main;shrank\nsample 1000 main;same", "old")
    new = make_trace("sample 2000 main;grew\nsample 1000 main;shrank\nsample 1005 main;same", "new")
    eprof("diff", "--svg", "change.svg", old, new)
    page.open("change.svg")
    fills = dict(page.evaluate("""[...document.querySelectorAll("#frames > svg")].map(
        frame => [frame.lastChild.textContent, frame.querySelector("rect").getAttribute("fill")])"""))
    assert fills["grew"].startswith("#ff") and fills["shrank"].endswith("ff") and fills["same"] == "#dddddd"
    page.hover(page.point("#frames text", "grew"))
    assert page.text("#status").endswith("+100.0%)")


def test_speedscope_shows_the_reports_totals(page, eprof):
    file = eprof("export", "--format", "speedscope", make_trace(SCENE), text=False).stdout
    # The way that speedscope's own command hands it a file.
    loader = Path("load.js").resolve()
    loader.write_text(f"speedscope.loadFileFromBase64('a.json', '{base64.b64encode(file).decode()}')")
    page.open(node_modules() / "speedscope/dist/release/index.html", fragment=f"#localProfilePath={loader}")
    wait_until(lambda: "all threads: cycles" in page.evaluate("document.body.textContent"), "speedscope")
    page.press("3")
    rows = wait_until(lambda: [cells for cells in page.rows("tr") if "%" in cells[0]], "the sandwich view")
    shown = {name.strip(): [float(re.search(r"([\d.]+)%", cell)[1]) for cell in cells]
             for *cells, name in rows}
    for line in eprof("report", "--csv", "-e", "cycles").stdout.splitlines()[1:]:
        own, total, *_, name = line.split(",")
        assert shown[name.strip('"')] == pytest.approx([float(total), float(own)], abs=0.5)
    assert rows[0][:2] == ["70,000 (50%)", "60,000 (43%)"]
