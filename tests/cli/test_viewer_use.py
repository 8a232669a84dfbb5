"""Finding one's way in the page: links, search, ranges, panels, small screens and touch."""
import re
from pathlib import Path

import pytest

from support.exports import SCENE
from support.needs import require
from support.run import Program, wait_until
from support.viewer import (SELECTED_ROW, details, drag_range, frame_at, frame_point, names, open_tab,
                            samples, scroll_top, table, type_into)

DEEP = ";".join(f"f{depth}" for depth in range(60))
# `needle` is 2% in all, but on 40 deep paths that are each too thin to draw.
HAYSTACK = "sample 200000 main;hay\n" + "".join(f"sample {60 + n} main;{DEEP};caller{n};needle\n"
                                                for n in range(40))
MANY = "".join(f"sample {200 - n} main;work{n}\n" for n in range(154))


def test_the_address_holds_the_view_through_reload_back_and_forward(page, show):
    def view():
        return [page.texts(part) for part in ("#summary", "#status", "#unzoom", "#matched", "#details h2",
                                              "#tabs [aria-selected=true]")] + [frame_at(page, 0.02, 2)]
    show(SCENE)
    seen = [view()]
    for step in (lambda: page.click("#timeline .name", "app 100"), lambda: drag_range(page, 0.05, 0.45),
                 lambda: page.click(frame_point(page, 0.9, 2)), lambda: page.press("Enter"),
                 lambda: page.press("/", "m"), lambda: page.choose("#event", "misses")):
        step()
        seen.append(view())
    assert len({str(one) for one in seen}) == len(seen)
    for earlier in seen[-2::-1]:
        page.go(-1)
        assert view() == earlier
    page.go(5)
    assert view() == seen[5]
    link = page.evaluate("location.hash")
    page.reload()
    assert view() == seen[5]
    page.open("page.html", fragment=link)
    assert view() == seen[5]
    page.open("page.html",
              fragment="#event=9&threads=1/2&range=5,x&zoom=1,9999&focus=-1&tab=constructor&order=%")
    assert view() == seen[0]


def test_typing_a_search_is_one_step_for_back(page, show):
    show(SCENE)
    page.evaluate("performance.now = () => 1")
    page.press("/", *"walk")
    wait_until(lambda: page.evaluate("location.hash") == "#query=walk", "the address")
    page.go(-1)
    assert page.evaluate("state.query") == ""


def test_typed_ranges(page, show):
    show("time 86400000000000\nsample 3000 main;f")
    type_into(page, "#from", "0.5")
    type_into(page, "#to", "1")
    type_into(page, "#from", "1.5", then="Tab")
    page.press("2", "Enter")
    assert page.evaluate("state.range") == [1.5e9, 2e9] and samples(page) == 500
    type_into(page, "#from", "86400.250000:")
    type_into(page, "#to", "86400,251")
    assert page.text("#summary").startswith("1 sample,") and "With only 1 sample," in page.text("#notice")
    type_into(page, "#to", "soon")
    assert "is no time" in page.text("#status") and samples(page) == 1


def test_a_search_leads_to_matches_that_are_too_thin_to_draw(page, show):
    show(HAYSTACK)
    page.press("/", *"needle")
    assert page.text("#hits") == "40 found"
    for button, position, caller in (("#next", 1, 39), ("#next", 2, 38), ("#previous", 1, 39),
                                     ("#previous", 40, 0)):
        page.click(button)
        assert page.text("#hits") == f"{position} of 40"
        row = 63 - scroll_top(page, "#flame") / 19
        assert [frame_at(page, 0.5, row - up) for up in (0, 1)] == ["needle", f"caller{caller}"]
    page.press("n")
    assert page.text("#hits") == "1 of 40"
    page.press(*["Escape"] * 4)
    assert scroll_top(page, "#flame") == 0 and frame_at(page, 0.5, 2) == "hay"
    assert page.evaluate("location.hash") == ""


def test_searches_for_callers_places_and_bad_patterns(page, show):
    show(SCENE)
    page.press("3", "/", *"compress")
    assert table(page) == [("compress", "21.4%", "")]
    page.press("Enter", "ArrowRight")
    assert names(page) == ["compress", "start"]
    page.press("1", "i")
    assert [frame_at(page, 0.1, depth) for depth in (1, 2)] == ["compress", "start"]
    for query, said in (("libz.s", "Matched 14.3%"), ("/(/", "Not a pattern"), ("m.in", "No match"),
                        ("parse.c", "No match; for files, export with --lines")):
        page.press("/", *query)
        assert page.text("#matched").startswith(said)
        page.press("Escape")


def test_the_panel_leads_every_view(page, show):
    show(MANY + "sample 1 main;work153;leaf")
    page.click(frame_point(page, 0.5, 1))
    page.evaluate("byId('details').scrollTop = 9999")
    page.click("#details button", "and 124 more")
    assert len(details(page)["Callees"]) == 154
    page.evaluate("byId('details').scrollTop = 9999")
    page.click("#details .row", "work153")
    assert scroll_top(page, "#details") == 0 and page.text("#details h2") == "work153"
    assert page.text("#status").startswith("work153: Total 0.3%") and frame_at(page, 0.5, 2) == "work153"
    for tab in ("Top-down", "Functions"):
        open_tab(page, tab)
        assert page.text(SELECTED_ROW) == "work153"
    page.click("#details .row", "leaf")
    assert page.text(SELECTED_ROW) == "leaf" and page.text("#status").startswith("leaf:")


def test_a_name_is_copied_by_a_button_and_a_key(page, show):
    show(SCENE)
    page.evaluate("navigator.clipboard.writeText = async text => (window.copied = text)")
    page.press("ArrowDown", "c")
    assert page.evaluate("copied") == "main"
    page.press("ArrowDown")
    page.click("#details button", "Copy")
    assert page.evaluate("copied") == "parse" and page.text("#status") == "Copied parse"


def test_a_table_starts_again_at_its_top(page, show):
    show(MANY)
    open_tab(page, "Functions")
    for change in (lambda: page.click("#functions .head button", "Total"), lambda: page.press("/", "w")):
        page.scroll("#functions", 1500)
        change()
        assert scroll_top(page, "#functions") == 0


def test_inverting_keeps_the_zoom(page, show):
    show(SCENE)
    page.click(frame_point(page, 0.1, 2), count=2)
    page.press("i")
    assert [frame_at(page, across, 1) for across in (0.8, 0.95)] == ["parse", "memcpy"]
    page.press("i")
    assert frame_at(page, 0.99, 2) == "parse" and page.text("#unzoom") == "✕ Zoom: parse"


def test_a_thread_without_the_event_says_so(page, show):
    show(SCENE)
    page.choose("#thread", "worker 101")
    page.choose("#event", "misses")
    assert page.text("#notice") == "worker 101 has no misses."
    page.choose("#thread", "All threads")
    assert samples(page) == 5


def test_the_filters_of_the_export_are_named(page, show):
    show(SCENE, "--time", "+0.055,+0.07", "--tid", "101")
    assert page.text("#exported") == "Only --tid 101 --time +0.055,+0.07"
    assert page.evaluate("['from', 'to'].map(id => byId(id).value)") == ["0.055", "0.07"]
    open_tab(page, "Quality")
    assert page.texts("#quality h2")[0] == page.text("#exported")


def test_the_badge_names_cuts_beside_losses_and_the_timeline_marks_those(page, show):
    show("sample 1 main;f\nsample 499 cut:1;f\nemit 1 4 20000000\nsample 500 cut:1;f")
    assert page.text("#verdict.bad").startswith("99.9% cut stacks, ")
    page.hover(page.point("#timeline .ruler", across=0.49))
    assert "4 records lost" in page.texts("#tooltip p")
    page.hover(page.point("#timeline .ruler", across=0.3))
    assert len(page.texts("#tooltip p")) == 1
    type_into(page, "#to", "0.001")
    page.click("#magnify")
    assert page.evaluate("document.activeElement.id") == "timeline"
    page.hover(page.point("#timeline .ruler"))
    assert re.fullmatch(r"0\.000[45]\d{2,} s", page.text("#tooltip"))


def test_a_thread_that_seldom_runs_has_low_bars(page, show):
    show("event cpu-clock time\nperiod 1000000\nstep 31000000\nsample 2000 main;tick")
    assert page.text("#timeline [data-row] .load") == "3%"
    inked = page.evaluate("""(canvas => canvas.getContext("2d")
        .getImageData(0, 0, canvas.width, canvas.height)
        .data.filter((_, i) => i % 4 == 3).reduce((a, b) => a + b) / 255 / canvas.width / canvas.height)(
        document.querySelector("#timeline [data-row] canvas"))""")
    assert 0.02 < inked < 0.06


def test_alt_and_an_arrow_stay_the_browsers(page, show):
    show(SCENE)
    page.press("0")
    assert page.evaluate("""byId("timeline").dispatchEvent(new KeyboardEvent("keydown",
        {key: "ArrowLeft", altKey: true, bubbles: true, cancelable: true}))""")
    assert samples(page) == 100


@pytest.mark.parametrize("dark", [False, True])
def test_text_has_enough_contrast(page, show, dark):
    def luminance(name):
        digits = page.evaluate(f"themeColor('{name}')")[1:]
        parts = [byte / 255 for byte in bytes.fromhex(digits if len(digits) == 6 else digits * 2)]
        linear = [part / 12.92 if part < 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
        return 0.05 + sum(part * weight for part, weight in zip(linear, (0.2126, 0.7152, 0.0722)))
    show(SCENE, dark=dark)
    for text in ("ink", "dim", "match", "bad"):
        for back in ("back", "panel", "chosen"):
            darker, lighter = sorted(map(luminance, (text, back)))
            assert lighter / darker >= 4.5, (text, back)
    drag_range(page, 0.4, 0.6)
    assert page.evaluate("getComputedStyle(document.querySelector('.ruler'), '::after').boxShadow") == "none"


def test_a_phone_tells_names_apart_and_keeps_a_tapped_frame_in_sight(page, show):
    show("sample 9 " + ";".join(f"/bin/cc1plus-of-the-cross-compiler!0x{0xa1000 + n:x}" for n in range(30)),
         size=(390, 760))
    flame = page.box("#flame")
    page.touch((100, flame["bottom"] - 10))
    tapped = wait_until(lambda: page.texts("#details h2"), "the panel")[0]
    page.hover((100, page.box("#flame")["bottom"] - 10))
    assert page.text("#tooltip b") == tapped
    page.touch(page.point("#close"))
    wait_until(lambda: not page.texts("#details"), "the panel to close")
    open_tab(page, "Top-down")
    assert page.evaluate("[...document.querySelectorAll('#top-down [data-row] .name')]"
                         ".every(cell => cell.scrollWidth <= cell.clientWidth)")


def test_a_finger_picks_a_range_and_scrolls_the_threads(page, show):
    show("".join(f"thread 1 {tid} t\nsample 10 main;f\n" for tid in range(1, 41)), size=(390, 760))
    (left, y), (right, _) = (page.point("#timeline [data-row] .graph", across=place)
                             for place in (0.25, 0.75))
    page.touch((left, y), (left + 30, y), (right, y))
    chosen = samples(page)
    assert chosen == pytest.approx(200, abs=3)
    page.touch(*((left + step % 2, y + 100 - 12 * step) for step in range(9)))
    assert scroll_top(page, "#timeline") > 0 and samples(page) == chosen


def test_firefox_draws_the_page(show):
    show(SCENE)
    Path("profile").mkdir()
    # The page reports through dump(), and Firefox is kept from the network.
    Path("profile/user.js").write_text("".join(f'user_pref("{name}", {value});\n' for name, value in (
        ("browser.dom.window.dump.enabled", "true"), ("network.dns.disabled", "true"),
        ("network.proxy.type", 0), ("network.captive-portal-service.enabled", "false"),
        ("network.connectivity-service.enabled", "false"))))
    Path("probe.html").write_text(Path("page.html").read_text() + """<script>
        onerror = onunhandledrejection = problem => dump(`said ${problem.reason ?? problem}\\n`);
        const timer = setInterval(() => {
            if (document.body.hasAttribute("aria-busy")) return;
            clearInterval(timer);
            const alpha = views.get("flame").canvas.getContext("2d").getImageData(20, 25, 1, 1).data[3];
            for (const tab of shownTabs()) showTab(tab);
            dump(`said ${byId("summary").textContent} ${alpha} ${location.hash}\\n`);
        }, 50);</script>""")
    firefox = Program(require("firefox-esr"))
    with firefox.start("--headless", "--no-remote", "--profile", "profile",
                       Path("probe.html").resolve().as_uri() + "#threads=100/101") as process:
        said = next(line for line in process.stdout if line.startswith("said "))
    assert said == "said 30 samples, 30.0 k cycles 255 #threads=100/101&tab=quality\n"
