"""`eprof report` and `eprof info`, on traces whose every sample is known."""
import csv
import json
import random
import re
from collections import Counter

import pytest

from support.traces import make_trace, words


def table(program, *options):
    return list(csv.DictReader(program("report", "--csv", *options).stdout.splitlines()))


def tree(program, *options):
    """The rows of the first tree, with their indentation."""
    lines = program("report", *options).stdout.split("Function, then")[1].split("\n\n")[0].splitlines()[1:]
    return [line.strip() for line in lines]


def test_the_default_shows_hot_functions_and_their_whole_path(eprof):
    make_trace(f"sample 900 _start;main;{'step;' * 40}parent;spin\n"
               "sample 100 _start;main;/lib/libc.so.6!puts")
    assert words(eprof("report").stdout) == words("""\
        trace.eprof: 1,000 samples over 999 ms, 0 lost, 100.0% complete stacks
        cycles: 1,000,000 in 1,000 samples

        Hot functions
        Self Total Samples Library Function
        90.00% 90.00% 900 app spin
        10.00% 10.00% 100 libc.so.6 puts

        Hot call paths (down to 0.5%)
        Total Self Function, then what it calls
        100.00% _start
        100.00% main
        90.00% |- step [recursion x40]
        90.00% | parent
        90.00% 90.00% | spin
        10.00% 10.00% `- puts""")


def test_self_and_total_match_a_plain_count_on_random_recursive_stacks(sanitized_eprof):
    generator = random.Random(1)
    script, own, total, whole = [], Counter(), Counter(), 0
    for _ in range(400):
        stack = generator.choices("abcdef", k=generator.randint(1, 12))
        thread, period = generator.randint(1, 3), generator.randint(1, 999)
        script.append(f"thread 1 {thread} t{thread}\nperiod {period}\nsample 1 {';'.join(stack)}")
        whole += period
        own[f"t{thread}", stack[-1]] += period
        total.update({(f"t{thread}", name): period for name in stack})
    make_trace("\n".join(script))
    rows = table(sanitized_eprof, "--sort", "comm,sym")
    assert {(row["Thread"], row["Function"]): int(row["Period"]) for row in rows} == own
    assert {(row["Thread"], row["Function"]): float(row["Total"]) for row in rows} == pytest.approx(
        {key: 100 * value / whole for key, value in total.items()}, abs=1e-4)
    for view in ("--callers", "--callees"):
        share = 100 * sum(value for (_, name), value in total.items() if name == "c") / whole
        assert tree(sanitized_eprof, view, "c")[0].startswith(f"{share:.2f}%")


@pytest.mark.parametrize("keys, expected", [
    ("pid", [["1:app", "7"], ["9:other", "3"]]),
    ("tid", [["1:app", "5"], ["9:other", "3"], ["2:worker", "2"]]),
    ("cpu", [["0", "5"], ["5", "3"], ["4", "2"]]),
    ("cluster", [["little", "5"], ["big", "5"]]),
    ("dso", [["app", "8"], ["x.so", "2"]]),
    ("input", [["trace.eprof", "10"]]),
])
def test_sort_keys(eprof, keys, expected):
    make_trace("fact clusters little:0-3 big:4-7\nthread 1 1 app\nsample 5 a\nthread 1 2 worker\ncpu 4\n"
               "sample 2 a;/x.so!b\nthread 9 9 other\ncpu 5\nsample 3 a")
    assert [[list(row.values())[-1], row["Samples"]] for row in table(eprof, "-s", keys)] == expected


def test_the_default_lists_threads_when_their_names_differ(eprof):
    make_trace("sample 3 a\nthread 100 101 worker\nsample 1 a")
    assert words(eprof("report").stdout)[3:7] == [
        "Threads, by name", "Self Samples Thread", "75.00% 3 app", "25.00% 1 worker"]


def test_functions_merge_by_library_and_name(eprof):
    make_trace("sample 1 /a/libx.so!f\nsample 2 /liby.so!f", "a")
    make_trace("sample 1 g\nsample 4 /b/libx.so!f", "b")
    assert [(row["Library"], row["Function"], row["Samples"]) for row in table(eprof, "a", "b")] == [
        ("libx.so", "f", "5"), ("liby.so", "f", "2"), ("app", "g", "1")]


def test_order_and_limits(eprof):
    make_trace("sample 70 main;a\nsample 25 main;b\nsample 5 main;c")

    def names(*options):
        return [row["Function"] for row in table(eprof, *options)]
    assert names() == ["a", "b", "c", "main"]
    assert names("--children") == ["main", "a", "b", "c"]
    assert names("--percent-limit", "10%") == names("--rows", "2") == ["a", "b"]
    assert "Total" not in table(eprof, "--no-children")[0]
    assert len(tree(eprof, "-g", "--percent-limit", "10")) == 3


def test_callers_and_callees(eprof):
    make_trace("sample 50 main;a;copy\nsample 30 main;b;copy;fault\nsample 20 main;b")
    assert tree(eprof, "--callers", "copy") == [
        "80.00%  copy", "50.00%  |- a", "50.00%  |  main", "30.00%  `- b", "30.00%     main"]
    assert words("\n".join(tree(eprof, "--callees", "copy"))) == ["80.00% 50.00% copy", "30.00% 30.00% fault"]
    assert tree(eprof, "--bottom-up")[:3] == ["50.00%  |- copy", "50.00%  |  a", "50.00%  |  main"]
    assert "no stack holds 'nope'" in eprof("report", "--callers", "nope", status=1).stderr


@pytest.mark.parametrize("stacks, expected", [
    (["a;b;a;b;a;b;c"], ["a", "b [recursion with its caller x3]", "c"]),
    (["a;b;c;a;b;c;a"], ["a", "b", "c [recursion with its last 2 callers x2]", "a"]),
    (["a;b;a;c"], ["a", "b", "a", "c"]),
    (["m;a;a;z", "m;a;a;a;a;a;a;z"], ["m", "a [recursion x2-6, mean 4]", "z"]),
])
def test_recursion_is_folded_visibly(eprof, stacks, expected):
    make_trace("\n".join(f"sample 1 {stack}" for stack in stacks))
    assert [row.rpartition("  ")[2] for row in tree(eprof)] == expected
    assert len(tree(eprof, "--expand", "--all")) >= len(stacks[-1].split(";"))


def test_the_deepest_stacks_pass_through_every_view(sanitized_eprof):
    distinct = ";".join(f"f{level}" for level in range(16384))
    make_trace(f"sample 5 {distinct}\nsample 5 {'r;' * 16383}leaf")
    assert len(tree(sanitized_eprof, "--tree")) == 16386
    abridged = [row.rpartition("  ")[2] for row in tree(sanitized_eprof)]
    assert abridged[:4] == ["|- f0", "f1", "... 16381 frames", "f16383"]
    assert len(tree(sanitized_eprof, "--bottom-up", "--expand")) == 2 * 16384
    assert sanitized_eprof("export", "-f", "folded").stdout.count(";") == 2 * 16384
    assert "No change" in sanitized_eprof("diff", "trace.eprof", "trace.eprof").stdout


def test_side_paths_are_shortened_before_the_main_one(eprof):
    side = ";".join(f"s{level}" for level in range(60))
    make_trace(f"sample 70 start;libc;main;run;loop;step;hot\nsample 30 {side}")
    assert [row.rpartition("  ")[2] for row in tree(eprof)] == [
        "|- start", "libc", "main", "run", "loop", "step", "hot", "`- s0", "s1", "... 57 frames", "s59"]


def test_a_wide_profile_gets_a_short_report(eprof):
    make_trace("random 60000 20000 20")
    text = eprof("report").stdout
    assert len(text.splitlines()) < 100 and "more; --all shows them" in text


@pytest.mark.parametrize("event", ["cpu-clock time\nperiod 1000000", "cycles\nperiod 2400000"])
def test_running_and_blocked_time_add_up_to_wall_time(eprof, event):
    make_trace(f"event {event}\nsample 250 main;work\n"
               "event off-cpu wait\nperiod 750000000\nsample 1 main;read;kernel!schedule")
    assert re.search(r"1.00 s = 25[01] ms on CPU \(25.[01]%\) \+ 750 ms off CPU", eprof("report").stdout)
    periods = {row["Function"]: int(row["Period"]) for row in table(eprof, "--wall")}
    assert (periods["read"], periods["main"]) == (750_000_000, 0)
    assert periods["work"] == pytest.approx(250_000_000,
                                            abs=1_000_000)  # the first cycles have no known start


def test_group_reads_are_events_of_their_own(eprof):
    make_trace("event cycles\ncounter cycles 1000\ncounter misses 10\nsample 3 a\n"
               "counter misses 90\nsample 1 b")
    assert [(row["Function"], row["Self"], row["misses"]) for row in table(eprof, "--group")] == [
        ("a", "75.0000", "25.0000"), ("b", "25.0000", "75.0000")]
    assert [row["Period"] for row in table(eprof, "-e", "misses")] == ["90", "30"]
    assert eprof("report").stdout.startswith("trace.eprof: 4 samples")


def test_memory_view(sanitized_eprof):
    load, store, hit, miss = 2, 4, 2 << 5, 4 << 5
    near = store | miss | 8 << 5 | 0x10 << 19
    far = load | hit | 9 << 33 | 1 << 37 | 3 << 43 | 2 << 38 | 10 << 46 | 0x24 << 26 | 2 << 24 | 4 << 40
    make_trace(f"field 0 0x1010\nfield 2 600\nfield 5 {far}\nsample 1 main;far\n"
               f"field 0 0x2000\nfield 2 100\nfield 5 {near}\nsample 3 main;near")
    lines = words(sanitized_eprof("report", "--mem").stdout)
    for text in ["load", "CXL hit", "remote, other socket", "memory 2", "peer", "walker miss", "locked",
                 "address conflict", "CXL hit app far", "100 0x1000"]:
        assert f"25.00% 1 66.67% 600 {text}" in lines
    for text in ["store", "L1 miss", "hit modified", "L1 miss app near", "100 0x2000"]:
        assert f"75.00% 3 33.33% 100 {text}" in lines
    assert "100.00% 3 100.00% 100 store" in words(sanitized_eprof("report", "--mem", "-S", "near").stdout)


def test_branch_view(sanitized_eprof):
    conditional, fiq = 1 << 20 | 3 << 24 | 1 << 30, 15 << 20 | 3 << 26 | 1 << 24 | 2 << 30
    make_trace(f"branch f@8 f@32 {conditional | 2 | 4 << 4}\nbranch none!0 none!0 2\nsample 6 f\n"
               f"branch f@8 f@32 {conditional | 1 | 20 << 4}\nbranch f@4 kernel!entry {fiq}\nsample 2 f")
    text = sanitized_eprof("report", "--branches").stdout
    assert "Branches: 10, of which 2 mispredicted (20.00%)" in text
    for line in ["80.00% 8 2 25.00% 8 cond f+0x8 f+0x20", "20.00% 2 fiq f+0x4 entry+0x0", "20.00% 2 kernel",
                 "20.00% 2 spec_wrong_path", "80.00% 8 2 25.00% 8 spec_correct_path",
                 "80.00% 8 2 25.00% 8 user"]:
        assert line in words(text)
    assert "fiq" not in text.split("Mispredicted edges")[1]


@pytest.mark.parametrize("script, hint", [
    ("sample 20 main", "With only 20 samples"),
    ("sample 500 main;_PyEval_EvalFrameDefault;f", "--call-graph full"),
    ("sample 500 main;/lib/x.so!0x10", "eprof info --missing"),
    ("sample 500 main;jit!?", "perf map"),
    ("sample 450 main\nsample 50 cut:6;/lib/x.so!f;g", "50 stacks (10.0%) cut in x.so: the code has no"),
    ("sample 500 main\nemit 1 7", "lost 7 records"),
    ("sample 500 main\nemit 2 1\nemit 2 0", "throttled sampling 1 time;"),
    ("sample 500 main\nunfinished", "was cut off"),
    ("sample 500 main\nemit 10 0 0 0 0 no kernel frames", "The recorder noted: no kernel frames"),
    ("fact options\nfact wall_time 9000000000\nfact cpu_time 500000000\nsample 500 main", "--off-cpu"),
    ("sample 500 main;_PyEval_EvalFrameDefault;jit!py::f", None),
])
def test_hints(eprof, script, hint):
    make_trace(script)
    notes = eprof("report").stdout.partition("\nNotes\n")[2]
    assert (hint in notes and notes.count("\n") == 1) if hint else not notes


@pytest.mark.parametrize("options, status, message", [
    ("--sort size", 2, "list any of comm"), ("--percent-limit nan", 2, "a percentage"),
    ("--csv -g", 2, "folded"),
    ("--mem", 1, "-d -W"), ("--branches", 1, "record with -b"), ("--wall", 1, "--off-cpu"),
    ("--pid 5", 1, "no sample passes"),
])
def test_refusals(sanitized_eprof, options, status, message):
    make_trace("sample 5 main")
    result = sanitized_eprof("report", *options.split(), status=status)
    assert message in result.stderr and not result.stdout


def test_info(sanitized_eprof):
    make_trace("""
        fact host board
        sample 6 main
        thread 100 101 worker
        sample 3 cut:5;/lib/x.so!f;g
        sample 1 main;/lib/y.so!0x10;g;/lib/y.so!?
        emit 1 4
        emit 9 0 600000 0 0 cpu0
        emit 9 0 1800000 0 0 cpu0
        emit 9 1 71500 0 0 soc
        emit 8 0 0 0 0 pause
        unfinished""")
    info = json.loads(sanitized_eprof("info", "--json", "--missing").stdout)
    assert info.items() >= {"arch": "arm64", "samples": 10, "lost": 4, "complete_stacks": 7,
                            "finished": False, "threads": 2}.items()
    assert [(event["name"], event["samples"], event["total"]) for event in info["events"]] == [
        ("cycles", 10, 10000)]
    assert [(cut["reason"], cut["library"], cut["samples"]) for cut in info["cut_stacks"]] == [
        ("no-file", "x.so", 3)]
    assert info["frequencies_mhz"] == [{"name": "cpu0", "min": 600, "max": 1800, "mean": 1200}]
    assert info["markers"] == [{"time_ns": 10_000_000, "text": "pause"}]
    assert [(file["path"], file["samples"], file["self_samples"]) for file in info["missing"]] == [
        ("/lib/x.so", 3, 0), ("/lib/y.so", 1, 1)]
    text = " ".join(words(sanitized_eprof("info").stdout))
    for part in [
            "cut off", "host board", "complete 7 stacks (70.0%)", "soc: 71.5 to 71.5 C", "; give a copy"
    ]:
        assert part in text
    assert "30.00% - not found /lib/x.so" in words(sanitized_eprof("info", "--missing").stdout)


def test_an_empty_trace(sanitized_eprof):
    make_trace("")
    assert json.loads(sanitized_eprof("info", "--json", "--missing").stdout)["samples"] == 0
    assert "0, in 0 threads" in sanitized_eprof("info").stdout
    assert "holds no samples" in sanitized_eprof("report", status=1).stderr
    assert sanitized_eprof("script").stdout == sanitized_eprof("export", "-f", "folded").stdout == ""
