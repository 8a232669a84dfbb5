"""The flight recorder."""
import json
import os
import signal
import time
from pathlib import Path

import pytest

from support import stalls as known
from support.recordings import needs_root
from support.run import wait_until
from support.stalls import MS, spans, view
from support.traces import folded


@pytest.fixture(scope="module")
def stalls():
    needs_root()
    return known.stalls()


def info(eprof, path):
    return json.loads(eprof("info", "--json", path).stdout)


def test_a_crash_leaves_its_last_moments_with_names(eprof, stalls):
    Path("f-1.eprof").write_text("an earlier one")
    said = eprof("-o", "f.eprof", "--keep", "1s", "--off-cpu", "--", stalls, "crash", "2500",
                 status=134).stderr
    assert sorted(os.listdir()) == ["f-1.eprof", "f-2.eprof"] and "on a crash of" in said
    assert Path("f-1.eprof").read_text() == "an earlier one"
    stacks = "\n".join(folded(eprof, "f-2.eprof"))
    assert "main;fall_over;crunch" in stacks and "parse_big_request" not in stacks
    about = info(eprof, "f-2.eprof")
    length = int(about["facts"]["wall_time"])
    assert about["finished"] and 1000 * MS <= length < 2500 * MS
    sleep = view("waits", "f-2.eprof")[0]
    assert "usleep" in sleep["stack"] and sleep["start_ns"] == int(about["facts"]["start"])
    assert sleep["duration_ns"] < length and int(about["facts"]["counted_time"]) < 250 * MS


def test_a_childs_crash_is_saved_and_a_clean_exit_is_not(eprof, stalls):
    eprof("--keep", "5s", "--save-on", "crash", "--", "sh", "-c", f"{stalls} crash 1; sleep 0.6")
    assert os.listdir() == ["trace-1.eprof"] and "crunch" in "".join(folded(eprof, "trace-1.eprof"))
    assert "nothing was saved" in eprof("--keep", "5s", "--save-on", "crash", "--", "true").stderr


@pytest.mark.parametrize("when, cause", [("span:serve>100ms", "a span serve"), ("wait>100ms", "a wait of"),
                                         ("call:sync_disk", "a call of sync_disk")])
def test_each_trigger_saves_the_stall(eprof, stalls, when, cause):
    eprof("--keep", "5s", "--span", "serve", "--save-on", when, "--", stalls, "chain")
    assert info(eprof, "trace-1.eprof")["facts"]["saved_on"].startswith(cause)
    assert any("look_up" in span["stack"] for span in spans("trace-1.eprof")["serve"]["slowest"])


def test_a_wait_that_the_window_cuts_says_so(eprof, stalls):
    eprof("--keep", "200ms", "--off-cpu", "--", "sleep", "0.6")
    longest = json.loads(eprof("report", "--waits", "--json", "trace-1.eprof").stdout)["waits"][0]
    assert longest["began_earlier"] and 100 * MS < longest["duration_ns"] < 600 * MS
    assert "since before the recording" in eprof("report", "--waits", "trace-1.eprof").stdout


def test_a_command_that_is_slow_to_end_takes_nothing_from_the_window(eprof, stalls):
    slow_to_end = "trap 'sleep 1; exit' TERM; while :; do :; done"
    eprof("--keep", "300ms", "--duration", "0.7", "--", "sh", "-c", slow_to_end)
    assert int(info(eprof, "trace-1.eprof")["facts"]["wall_time"]) >= 300 * MS


def test_spans_that_were_open_at_one_save_are_not_doubled_in_the_next(eprof, stalls):
    eprof("--keep", "30s", "--save-on", "every:1500ms,exit", "--duration", "2", "--call-graph", "fp",
          "--span", "usdt:stalls:frame_begin,frame_end", "--", stalls, "unended")
    (group,) = spans("trace-2.eprof").values()
    assert 0 < group["count"] <= 36_000


def test_an_idle_wait_is_no_trigger(eprof, stalls):
    eprof("--keep", "5s", "--save-on", "wait>200ms", "--", "sleep", "0.4")
    assert not os.listdir()


def test_max_size_deletes_only_the_oldest_of_its_own(eprof, stalls):
    Path("trace-2.eprof").write_bytes(bytes(100_000))
    eprof("--keep", "300ms", "--save-on", "every:250ms", "--max-size", "8K", "--", stalls, "service", "3")
    own = {int(path.stem[6:]): path for path in Path().glob("trace-*") if path.name != "trace-2.eprof"}
    assert 1 not in own and max(own) > 5 and Path("trace-2.eprof").exists()
    assert sum(path.stat().st_size for path in own.values()) <= 8192
    assert all(info(eprof, path)["finished"] for path in own.values())


def test_a_detached_recorder_writes_nothing_until_it_is_asked(eprof, stalls):
    pid = int(eprof("--keep", "2s", "--span", "nap_for", "--detach", "--", stalls, "naps", "60000000").stdout)
    try:
        time.sleep(1)
        assert not os.listdir()
        for number in (1, 2):
            os.kill(pid, signal.SIGUSR2)
            wait_until(Path(f"trace-{number}.eprof").exists)
            (hang,) = spans(f"trace-{number}.eprof")["nap_for"]["slowest"]
            assert hang["unfinished"] and "usleep" in hang["stack"] and hang["blocked_ns"] > 500 * MS
    finally:
        os.killpg(pid, signal.SIGTERM)
    wait_until(Path("trace-3.eprof").exists)
