import csv
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.build import compile_program
from support.run import run
from support.traces import make_trace, words

BASE = {"main;parse": 3000, "main;encode": 5000, "main;store": 2000}


def run_of(name, counts, scale=1, preamble=""):
    lines = [f"sample {round(count * scale)} {stack}" for stack, count in counts.items()]
    return make_trace("\n".join([preamble, *lines]), name)


def verdicts(eprof, *args):
    rows = csv.DictReader(eprof("diff", "--csv", *args).stdout.splitlines())
    return {row["Function"]: row["Verdict"] for row in rows if row["Verdict"] != "noise"}


def test_a_planted_regression_is_found_and_fails_the_gate(sanitized_eprof):
    run_of("old", BASE)
    run_of("new", {**BASE, "main;encode": 5500})
    result = sanitized_eprof("diff", "--fail-above", "5", "old", "new", status=1)
    assert "slower +10.0% +5.00% 5,000,000 5,500,000 encode" in words(result.stdout)
    assert "encode got 10.0% slower" in result.stderr
    assert verdicts(sanitized_eprof, "old", "new") == {"encode": "slower"}
    assert verdicts(sanitized_eprof, "new", "old") == {"encode": "faster"}
    sanitized_eprof("diff", "--fail-above", "15", "old", "new")
    sanitized_eprof("diff", "--fail-above", "0", "new", "old")


def test_noise_and_drift_are_quiet(eprof):
    run_of("old", BASE)
    run_of("new", {"main;parse": 3060, "main;encode": 4930, "main;store": 2030, "main;rare": 4}, scale=1.04)
    text = eprof("diff", "--fail-above", "0", "old", "new").stdout
    assert "No change beyond noise." in text and re.search(r"would stand out from about [6-9]%", text)


def test_a_general_slowdown_blames_the_whole_and_no_function(eprof):
    run_of("old", BASE)
    run_of("new", BASE, scale=1.2)
    result = eprof("diff", "--fail-above", "10", "old", "new", status=1)
    assert "the whole got 20.0% slower" in result.stderr and "no function stands out" in result.stdout
    eprof("diff", "--fail-above", "10", "--drift", "25", "old", "new")
    assert "No change" in eprof("diff", "--fail-above", "0", "--normalize", "old", "new").stdout


def test_a_program_of_one_function(eprof):
    run_of("old", {"main;spin": 2000})
    run_of("new", {"main;spin": 2200})
    assert verdicts(eprof, "old", "new") == {"spin": "slower"}


def test_several_runs_measure_the_noise(eprof):
    for index, scale in enumerate([0.8, 1, 1.2]):
        run_of(f"old{index}", BASE, scale)
        run_of(f"same{index}", BASE, scale + 0.1)
        run_of(f"slow{index}", {**BASE, "main;encode": 5600}, scale)

    def sides(new):
        return [f"{option}{index}" for option in ("--old=old", f"--new={new}") for index in range(3)]
    assert "No change" in eprof("diff", "--fail-above", "0", *sides("same")).stdout
    assert verdicts(eprof, *sides("slow")) == {"encode": "slower"}


def test_the_path_to_blame_is_named(eprof):
    run_of("old", {"main;load;copy": 2000, "main;save;copy": 2000, "main;think": 6000})
    run_of("new", {"main;load;copy": 2000, "main;save;copy": 2800, "main;think": 6000})
    paths = eprof("diff", "--svg", "diff.svg", "old", "new").stdout.split("By call path")[1]
    assert words(paths)[2:4] == ["slower +40.0% +8.00% 2,000,000 2,800,000 copy < save < main", ""]
    assert "save" in "".join(ElementTree.fromstring(Path("diff.svg").read_text()).itertext())


def test_rebuilt_binaries_and_other_rates_compare_equal(eprof):
    run_of("old", {"/v1!main;/v1!f.isra.0": 3000, "/v1!main;/a/libz.so!0x100": 1000})
    run_of("new", {"/v2!main@8;/v2!f.constprop.3": 3000, "/v2!main;/b/libz.so!0x180": 1000}, 4, "period 250")
    assert "No change beyond noise." in eprof("diff", "old", "new").stdout


def test_different_frequencies_are_warned_of(eprof):
    run_of("old", BASE, preamble="emit 9 0 1800000 0 0 cpu0")
    run_of("new", BASE, preamble="emit 9 0 1200000 0 0 cpu0")
    assert "(1800 MHz, then 1200 MHz)" in eprof("diff", "old", "new").stderr
    assert eprof("diff", "old", "old").stderr == ""


@pytest.mark.parametrize("arguments, status, message", [
    ("old", 2, "OLD and NEW"), ("--old old new", 2, "OLD and NEW"),
    ("old new --fail-above x", 2, "a percentage"),
    ("old new", 2, "new has no samples of cycles"), ("old absent", 2, "absent"),
    ("stray --old old --new new", 2, "OLD and NEW"), ("--old old ./old --new new", 2, "no second run"),
    ("--wall old old", 2, "record with --off-cpu"), ("--csv --json old old", 2, "give one"),
    ("--svg /dev/full old old", 2, "No space left"),
])
def test_refusals(sanitized_eprof, arguments, status, message):
    run_of("old", BASE)
    run_of("new", BASE, preamble="event cpu-clock time")
    assert message in sanitized_eprof("diff", *arguments.split(), status=status).stderr


def test_a_full_disk_is_no_regression(eprof):
    with open("/dev/full", "w") as full:
        eprof("diff", run_of("old", BASE), "old", stdout=full, status=2)


def ended(how):
    ending, _, status = how.partition(" ")
    return f"fact ending {ending}" + f"\nfact exit_status {status}" * bool(status) if how else ""


@pytest.mark.parametrize("old, new, status, message", [
    ("exit 0", "exit 134", 1, "new ended with exit status 134"),
    ("", "exit 1", 1, "new ended with exit status 1"),
    ("exit 1", "exit 0", 2, "old ended with exit status 1"),
    ("exit 0", "duration 143", 2, "stopped by --duration"),
    ("exit 0", "signal 130", 2, "was interrupted"),
    ("failure", "failure", 2, "its recorder failed"),
    ("exit 3", "exit 3", 0, "exit status 3"),
    ("duration 143", "duration 0", 0, "less work"),
    ("", "exit 0", 0, ""),
])
def test_a_run_that_ended_differently_fails_the_gate(eprof, old, new, status, message):
    run_of("old", BASE, preamble=ended(old))
    run_of("new", BASE, scale=0.02, preamble=ended(new))
    done = eprof("diff", "--fail-above", "50", "old", "new", status=status)
    assert message in done.stderr and ("Not comparable" in done.stdout) == bool(status)
    assert message in eprof("diff", "old", "new").stderr


def test_a_build_that_fails_before_its_first_sample_fails_the_gate(eprof):
    run_of("old", BASE, preamble=ended("exit 0"))
    run_of("new", {}, preamble=ended("exit 127"))
    assert "exit status 127" in eprof("diff", "--fail-above", "5", "old", "new", status=1).stderr


@pytest.mark.parametrize("gap, message", [("unfinished", "cut off"), ("emit 1 5000", "lost 50%")])
def test_the_gate_does_not_pass_what_it_has_not_seen(eprof, gap, message):
    run_of("old", BASE)
    run_of("new", BASE, scale=0.5, preamble=gap)
    assert message in eprof("diff", "--fail-above", "5", "old", "new", status=2).stderr
    eprof("diff", "--fail-above", "5", "--normalize", "old", "new")


@pytest.mark.parametrize("old, new, message", [
    ("fact recorder eprof\nfact call_graph full", "fact recorder eprof\nfact call_graph fp", "ptrace"),
    ("fact recorder perf 6.1", "fact recorder eprof 1", "sampler: perf"),
    ("fact cpu_id 410fd050", "fact cpu_id 410fd0b0", "CPU model"),
    ("event off-cpu wait\nevent cycles", "", "--off-cpu: yes, then no"),
])
def test_recordings_of_different_kinds_are_warned_of(eprof, old, new, message):
    assert message in eprof("diff", run_of("old", BASE, preamble=old), run_of("new", BASE,
                                                                              preamble=new)).stderr


def test_nameless_code_is_matched_by_build_id(eprof):
    shutil.copy(compile_program("stages.c", "-Wl,--build-id"), "named")
    for name in ("one", "two"):
        run("strip", "-o", name, "named")
    for name in ("one", "two", "named"):
        eprof("-F", "4000", "-o", f"{name}.eprof", "--", f"./{name}", 60)

    def hot(*paths):
        functions = json.loads(eprof("diff", "--json", *paths).stdout)["functions"]
        functions.sort(key=lambda function: -max(function["old"], function["new"]))
        assert all(function["old"] and function["new"] for function in functions[:3])
        return [function["name"] for function in functions[:3]]
    assert all(name.startswith("one+0x") for name in hot("one.eprof", "two.eprof"))
    assert "encode" in hot("named.eprof", "two.eprof")


def test_a_build_that_was_renamed_or_stripped_is_no_regression(sanitized_eprof):
    run_of("named", BASE)
    run_of("v1", {"/v1!0x100": 6000, "/v1!0x200": 4000})
    run_of("v2", {"/v2!0x180": 6000, "/v2!0x280": 4000})
    run_of("slow", {"/v2!0x180": 9000, "/v2!0x280": 4000})
    assert "[v1 -> v2]" in sanitized_eprof("diff", "--fail-above", "5", "v1", "v2").stdout
    for pair in (("named", "v2"), ("v2", "named")):
        assert "without names" in sanitized_eprof("diff", "--fail-above", "5", *pair).stderr
    for old in ("named", "v1"):
        sanitized_eprof("diff", "--fail-above", "5", old, "slow", status=1)


def test_wall_time_counts_one_long_wait(sanitized_eprof):
    for name, milliseconds in (("old", 300), ("same", 303), ("new", 1200)):
        make_trace("event cpu-clock time\nperiod 1000000\nsample 3 main\nevent off-cpu wait\n"
                   f"period {milliseconds}000000\nsample 1 main;read;kernel!schedule", name)
    gate = ("diff", "--fail-above", "20")
    assert "read got 300.0% slower" in sanitized_eprof(*gate, "--wall", "old", "new", status=1).stderr
    sanitized_eprof(*gate, "--wall", "old", "same")
    assert "(300 ms, then 1.20 s); --wall" in sanitized_eprof(*gate, "old", "new").stderr


def test_json_and_several_files_after_one_option(sanitized_eprof):
    for index in range(2):
        run_of(f"old{index}", BASE, preamble=ended("exit 0"))
        run_of(f"new{index}", {**BASE, "main;encode": 6000})
    Path("both").write_bytes(Path("new0").read_bytes() + Path("new1").read_bytes())
    done = sanitized_eprof("diff", "--new", "both", "--json", "--old", "old0", "old1", "--fail-above=5",
                           status=1)
    result = json.loads(done.stdout)
    assert [(run["path"], run["exit_status"]) for run in result["old"] + result["new"]] == [
        ("old0", 0), ("old1", 0), ("both", None), ("both#2", None)]
    assert result["gate"] == "regression" and result["whole"]["percent"] == 10
    assert result["functions"][0] == {"name": "encode", "library": "app", "verdict": "slower",
                                      "old": 5_000_000, "new": 6_000_000, "percent": 20}
    assert result["paths"][0]["stack"] == ["main", "encode"]


def test_the_least_visible_change_is_always_told_and_is_true(eprof):
    run_of("old", BASE)
    least = json.loads(eprof("diff", "--json", "old", "old").stdout)["least_visible_percent"]
    for percent, is_seen in ((least["half"], True), (least["half"] - 1, False)):
        run_of("new", {**BASE, "main;encode": 5000 + 50 * percent})
        assert bool(verdicts(eprof, "old", "new")) == is_seen
        assert "would stand out from about" in eprof("diff", "old", "new").stdout
    for percent, status in ((least["whole"], 1), (least["whole"] - 1, 0)):
        eprof("diff", "--fail-above", "0", "old", run_of("new", BASE, 1 + percent / 100), status=status)
    assert "would stand out" in eprof("diff", "--csv", "old", "old").stderr
    run_of("few", BASE, scale=0.0005)
    assert "could have gone unseen" in eprof("diff", "--fail-above", "5", "few", "few").stderr
