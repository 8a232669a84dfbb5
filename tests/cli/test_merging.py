"""Several recordings read together, in as many files or in one, and recordings that are damaged."""
import csv
import json
import struct
from pathlib import Path

import pytest

from support.recordings import info
from support.traces import folded, make_trace

FIRST = "fact host one\nfact clusters big:0\nstep 100000000\nsample 10 main;first"
SECOND = ("fact host two\nfact clusters little:0\ntime 900000000000\nstep 100000000\n"
          "sample 4 main;second")


@pytest.fixture(params=["files", "joined", "exported"])
def both(eprof, request):
    """Two recordings that have the same pid, and clocks far apart."""
    paths = [make_trace(FIRST, "a"), make_trace(SECOND, "b")]
    if request.param == "files":
        return paths
    if request.param == "joined":
        Path("ab").write_bytes(b"".join(path.read_bytes() for path in paths))
    else:
        eprof("export", "-f", "eprof", "-o", "ab", *paths)
    return ["ab"]


def column(eprof, key, *args):
    rows = csv.DictReader(eprof("report", "--csv", "--sort", key, *args).stdout.splitlines())
    return [(list(row.values())[-1], int(row["Samples"])) for row in rows]


def test_each_keeps_its_clock(sanitized_eprof, both):
    assert folded(sanitized_eprof, "--time", "+0,+0.25", *both) == {"app;main;first": 3, "app;main;second": 3}
    assert json.loads(sanitized_eprof("info", "--json", *both).stdout)["duration_ns"] == 900_000_000


def test_each_keeps_its_processes_and_facts(eprof, both):
    summary = json.loads(eprof("info", "--json", *both).stdout)
    assert (summary["processes"], summary["threads"], summary["facts"]["host"]) == (2, 2, "one | two")
    assert [samples for _, samples in column(eprof, "pid", *both)] == [10, 4]
    assert column(eprof, "cluster", *both) == [("big", 10), ("little", 4)]
    assert folded(eprof, "--cluster", "little", *both) == {"app;main;second": 4}
    threads = json.loads(eprof("export", "-f", "firefox", *both).stdout)["threads"]
    assert len({thread["pid"] for thread in threads}) == len({thread["tid"] for thread in threads}) == 2


def test_a_stream_goes_on_after_a_cut_off_trace_and_after_text(sanitized_eprof):
    first, second = (make_trace(script).read_bytes() for script in (FIRST, SECOND))
    for stream in (first[:-5] + second, first + b"eprof: a summary\n" + second):
        done = sanitized_eprof("export", "-f", "folded", "-", input=stream)
        assert sorted(done.stdout.splitlines()) == [b"app;main;first 10", b"app;main;second 4"]


def test_a_file_that_is_named_twice_is_counted_once(eprof):
    Path("link").symlink_to(make_trace(FIRST, "a"))
    done = eprof("export", "-f", "folded", "a", "link")
    assert done.stdout == "app;main;first 10\n" and "counted once" in done.stderr


def test_an_exec_does_not_split_a_process(eprof):
    make_trace("thread 7 7 sh\nsample 2 main\nthread 7 7 make\nemit 4\nsample 3 main")
    assert column(eprof, "pid") == column(eprof, "tid") == [("7:make", 5)]
    assert column(eprof, "comm") == [("make", 3), ("sh", 2)]


def test_a_pid_that_is_used_again_is_another_process(eprof):
    make_trace("thread 7 7 cc\nsample 2 main\nemit 5\nthread 7 7 ld\nemit 3\nsample 3 main")
    assert column(eprof, "pid") == [("7:ld", 3), ("7:cc", 2)]


def chunk_offsets(data):
    offset = 12
    while offset < len(data):
        yield offset
        offset += 20 + struct.unpack_from("<I", data, offset + 12)[0]


def damaged(data, offset):
    Path("damaged").write_bytes(data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1:])
    return "damaged"


def test_damage_to_any_chunk_is_told_and_moves_no_time(eprof, chores):
    eprof("--off-cpu", "--", chores, "work=100", "nap=1300", "work=100")
    data = Path("trace.eprof").read_bytes()
    totals = {event["name"]: event["total"] for event in info()["events"]}
    for offset in chunk_offsets(data):
        done = eprof("info", "--json", damaged(data, offset + 4))
        assert "damaged" in done.stderr.replace("eprof: damaged", "") or "cut off" in done.stderr
        for event in json.loads(done.stdout)["events"]:
            assert event["total"] <= totals[event["name"]]


def test_events_whose_definitions_are_lost_stay_apart(eprof):
    data = make_trace("event cpu-clock time\nevent off-cpu wait\nsample 2 read\n"
                      "event cpu-clock time\nsample 5 spin").read_bytes()
    events = info(damaged(data, 16))["events"]
    assert sorted(event["samples"] for event in events) == [2, 5]
    assert all("damaged" in event["name"] for event in events)


def test_damage_between_two_traces_does_not_mix_them(eprof):
    first, second = (make_trace(script).read_bytes() for script in (FIRST, SECOND))
    Path("ab").write_bytes(first[:list(chunk_offsets(first))[-1]] + bytes(40) + second[12:])
    assert folded(eprof, "--time", "+0,+0.25", "ab") == {"app;main;first": 3, "app;main;second": 3}


def test_a_copy_of_a_damaged_trace_says_so(eprof):
    data = make_trace(FIRST).read_bytes()
    eprof("export", "-o", "copy.eprof", damaged(data, 16))
    assert "damaged bytes" in " ".join(info("copy.eprof")["notes"])
