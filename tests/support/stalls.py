"""tests/programs/stalls.c, and what a recording of it must show, on the host or on the board."""
import json
import re

import pytest

from support.build import HOST, TRIPLES, compile_program, eprof_for

MS = 1_000_000
SQL_JOB = """create table t(a, b); create index i on t(b);
with recursive n(x) as (select 1 union all select x + 1 from n where x < 20000)
insert into t select x, printf('%060d', x * 7919 % 20011) from n;
insert into t values (1, 2); select count(*) from t where b like '%7';"""


def stalls(*flags, target=HOST):
    # <sys/sdt.h> serves every CPU, but is installed only for the host's.
    return compile_program("stalls.c", "-idirafter", f"/usr/include/{TRIPLES[HOST]}", *flags, target=target)


def view(name, *options):
    return json.loads(eprof_for()("report", f"--{name}", "--json", *options).stdout)[name]


def spans(*options):
    return {group["name"]: group for group in view("spans", *options)}


def largest_part(span):
    return max(("running", "runnable", "blocked"), key=lambda part: span[f"{part}_ns"])


def check_service(printed, *options):
    """The spans agree with the program's own clock, and each planted stall has its cause and its culprit."""
    truths = [tuple(map(int, pair)) for pair in re.findall(r"^serve (\d+) (\d+)", printed, re.M)]
    group = spans(*options)["serve"]
    assert (group["count"], group["unfinished"], len(truths)) == (50, 0, 50)
    found = sorted(group["slowest"], key=lambda span: span["start_ns"])
    for span, (start, end) in zip(found, truths, strict=True):
        assert start <= span["start_ns"] and span["start_ns"] + span["duration_ns"] <= end
        assert span["running_ns"] + span["runnable_ns"] + span["blocked_ns"] == span["duration_ns"]
    lock, sleep, burst, crowded = found[10:50:10]
    assert largest_part(lock) == "blocked" and "look_up" in lock["stack"] and lock["stack"][0] == "_start"
    assert lock["by"]["thread"] == "compactor" and "rewrite_table" in lock["by"]["meanwhile"]
    assert "compactor" in lock["by"]["stack"] and "rewrite_table" not in lock["by"]["stack"]
    assert sleep["blocked_ns"] >= 120 * MS and "back_off" in sleep["stack"] and sleep["by"] is None
    assert burst["running_ns"] >= 120 * MS and burst["blocked_ns"] < 5 * MS
    # A busy host may keep the thread from its CPU for longer than it computes.
    assert largest_part(burst) == "runnable" or "parse_big_request" in burst["stack"]
    assert largest_part(crowded) == "runnable" and crowded["runnable_ns"] >= 120 * MS
    assert crowded["by"]["thread"] == "hog" and "crunch" in crowded["by"]["meanwhile"]


ENDINGS = [f"--span={name}" for name in ("doze", "nap", "descend", "bail_out", "quit")]


def check_endings(*options):
    found = spans(*options)
    assert {name: (group["count"], group["unfinished"]) for name, group in found.items()} == {
        "doze": (3, 0), "nap": (3, 0), "descend": (5, 0), "bail_out": (6, 3), "quit": (1, 1)}
    for span in found["nap"]["slowest"] + found["doze"]["slowest"]:
        assert span["duration_ns"] >= 20 * MS and span["blocked_ns"]
        assert largest_part(span) != "blocked" or {"_start", "main", "usleep"} <= set(span["stack"])
    for depth, span in enumerate(found["descend"]["slowest"]):
        assert span["duration_ns"] >= 2 * MS * (5 - depth) and span["blocked_ns"]
        assert largest_part(span) != "blocked" or span["stack"].count("descend") > depth
    # The sleep after each longjmp is no part of the span.
    assert all(span["blocked_ns"] < MS for span in found["bail_out"]["slowest"] if span["unfinished"])


def check_syscalls(strace_table, *options):
    rows = re.findall(r"^ *[\d.]+ +[\d.]+ +\d+ +(\d+) +(\d*) *(?!total)([a-z]\w+)$", strace_table, re.M)
    found = spans(*options)
    assert found.pop("exit_group")["unfinished"] == 1 and len(rows) > 15
    ours = {(name, group["count"], group["errors"]) for name, group in found.items()}
    theirs = {(name, int(calls), int(errors or 0)) for calls, errors, name in rows}
    # The loader trims a library's mapping only where its random address is not aligned already.
    assert {name for name, _, _ in ours ^ theirs} <= {"munmap"}, (ours - theirs, theirs - ours)
    writes = found["pwrite64"]
    assert sum(row["count"] for row in writes["stacks"]) == writes["count"]
    assert sum(row["total_ns"] for row in writes["stacks"]) == pytest.approx(writes["total_ns"])
    assert any("sqlite3_step" in row["stack"] for row in writes["stacks"])
