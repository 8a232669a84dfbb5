"""Spans, wakers, system calls and processes, recorded on the host."""
import json
import os
from pathlib import Path

import pytest

from support import stalls as known
from support.build import compile_program
from support.languages import go_scenes
from support.needs import require, unavailable
from support.recordings import needs_root
from support.run import run
from support.stalls import MS, spans, view
from support.traces import folded


@pytest.fixture(scope="module")
def stalls():
    needs_root()
    if not Path("/sys/bus/event_source/devices/uprobe").exists():
        unavailable("the kernel has no uprobes")
    return known.stalls()


@pytest.fixture(scope="module")
def service(eprof, stalls, tmp_path_factory):
    trace = tmp_path_factory.mktemp("service") / "service.eprof"
    return trace, eprof("-o", trace, "--span", "serve", "--", stalls).stdout


def test_each_planted_stall_has_its_cause_and_culprit(eprof, service):
    trace, printed = service
    known.check_service(printed, trace)
    text = eprof("report", trace).stdout
    for words in ("until compactor", "compactor > rewrite_table", "while hog", "back_off > usleep"):
        assert words in text.partition("Hot functions")[0]


def test_in_span_keeps_only_those_moments_and_clips_waits(eprof, service):
    trace, _ = service
    slow = [span for span in spans(trace)["serve"]["slowest"] if span["duration_ns"] > 100 * MS]
    waits = folded(eprof, "--period", "-e", "off-cpu", "--in-span", "serve>100ms", trace)
    assert all(stack.startswith("server;") and ";serve;" in stack for stack in waits)
    assert sum(waits.values()) == sum(span["runnable_ns"] + span["blocked_ns"] for span in slow)
    assert spans("--in-span", "serve>100ms", trace)["serve"]["count"] == len(slow)
    piped = eprof("export", "-f", "folded", "--period", "-e", "off-cpu", "--in-span", "serve>100ms", "-",
                  input=trace.read_bytes())
    assert len(piped.stdout.splitlines()) == len(waits)


def test_a_copy_of_a_trace_has_the_same_spans_and_waits(eprof, service):
    trace, _ = service
    eprof("export", "-o", "copy.eprof", trace)
    assert spans("copy.eprof") == spans(trace) and view("waits", "copy.eprof") == view("waits", trace)
    assert spans("copy.eprof", trace)["serve"]["count"] == 100


def test_waits_follow_the_chain_and_tell_idle_ones(eprof, stalls):
    eprof("--off-cpu", "--", stalls, "chain")
    waits = view("waits", "--longer-than", "100ms")
    lengths = [wait["duration_ns"] for wait in waits]
    assert lengths == sorted(lengths, reverse=True) and lengths[-1] > 100 * MS
    (stall,) = (wait for wait in waits if "look_up" in wait["stack"])
    assert (stall["state"], stall["idle"], stall["by"]["thread"]) == ("blocked", False, "compactor")
    assert stall["by"]["by"]["thread"] == "flusher" and "sync_disk" in stall["by"]["by"]["meanwhile"]
    assert all(wait["idle"] for wait in waits if wait["thread"] in ("hog", "flusher"))
    text = eprof("report", "--waits").stdout
    assert text.index("look_up") < text.index("Idle waits") < text.rindex("sync_disk")


def test_the_wake_up_that_releases_the_command_does_not_end_its_first_sleep(eprof, stalls):
    # A static program is asleep well within a millisecond of that wake-up.
    eprof("--off-cpu", "--duration", "0.2", "--", known.stalls("-static"), "naps", "60000000")
    (sleep,) = [wait for wait in view("waits") if "nap_for" in wait["stack"]][:1]
    assert (sleep["state"], sleep["by"]) == ("blocked", None)


def test_wakers_are_found_inside_a_pid_namespace(eprof, stalls):
    run(require("unshare"), "--pid", "--fork", "--mount-proc", eprof, "--off-cpu", "--", stalls, "chain")
    (stall,) = (wait for wait in view("waits", "--longer-than", "100ms") if "look_up" in wait["stack"])
    assert stall["by"]["by"]["thread"] == "flusher" and stall["by"]["tid"] < 100


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-static",), ("-fno-plt", "-fcf-protection")])
def test_tail_calls_recursion_longjmp_and_exit(eprof, stalls, flags):
    eprof(*known.ENDINGS, "--", known.stalls(*flags), "endings")
    known.check_endings()


def test_exceptions_pass_through_probed_functions(eprof, stalls):
    program = compile_program("throws.cc")
    done = eprof("--span", "handle(int)", "--span", "handle(char const*, void*)", "--", program)
    assert done.stdout == "caught 6\n"
    assert [(group["count"], group["unfinished"]) for group in spans().values()] == [(10, 5), (1, 1)]


@pytest.mark.parametrize("arguments", [(), ("below wrong rules",)])
def test_probes_cut_no_stack(eprof, stalls, arguments):
    program = compile_program("probed_calls.c", "-fcf-protection=none")
    summary = eprof("--span", "starts_with_call", "--span", "ends_in_jump", "--", program, *arguments).stderr
    assert ("correct the function's .cfi" in summary) == bool(arguments)
    lines = eprof("export", "--format", "folded").stdout.splitlines()
    callers = {line.partition(";spin")[0].partition(";run_both")[1:] for line in lines if ";spin" in line}
    assert callers == {(";run_both", ";starts_with_call"), (";run_both", "")}


def test_usdt_probes_make_spans(eprof, stalls):
    eprof("--span", "usdt:stalls:frame_begin,frame_end", "--", stalls, "marks")
    (group,) = spans().values()
    assert (group["name"], group["count"]) == ("stalls:frame_begin", 10)
    assert group["slowest"][0]["blocked_ns"] > 59 * MS


def test_system_calls_are_counted_as_strace_counts_them(eprof, stalls):
    table = run(require("strace"), "-c", require("sqlite3"), "a.db", known.SQL_JOB).stderr
    os.remove("a.db")
    eprof("--syscalls", "--", "sqlite3", "a.db", known.SQL_JOB)
    known.check_syscalls(table)


def test_filters_by_function_choose_system_calls_and_others_say_that_they_do_not(eprof, stalls):
    eprof("--syscalls", "--", stalls, "naps")
    focused = spans("--focus", "nap_for")
    assert {name: group["count"] for name, group in focused.items()} == {"clock_nanosleep": 30}
    assert "belong to no one CPU" in eprof("report", "--spans", "-C", "0").stderr


def test_a_function_that_starts_with_a_loop_is_one_span_and_gets_a_warning(eprof, stalls):
    Path("loop.c").write_text("""__attribute__((noinline))
        void count_down(volatile int *left) { do --*left; while (*left); }
                                 int main(void) { count_down(&(int){100}); }""")
    run("gcc", "-O2", "-fcf-protection=none", "-o", "loop", "loop.c")
    assert "count_down starts with a loop" in eprof("--span", "count_down", "--", "./loop").stderr
    assert spans()["count_down"]["count"] == 1


def test_a_function_is_found_in_a_library_that_the_command_needs(eprof, stalls):
    eprof("--span", "sqlite3_open_v2", "--span", "sqlite3_close@libsqlite3", "--", require("sqlite3"), "a.db",
          "select 1")
    assert set(spans()) == {"sqlite3_open_v2", "sqlite3_close"}


def test_lost_records_pair_no_entry_with_another_calls_exit(eprof, stalls):
    eprof("--span", "tiny", "-m", "16", "--call-graph", "fp", "--", stalls, "flood")
    group = spans("--all")["tiny"]
    assert group["count"] < 60000
    # The calls sleep nowhere, but the program does between them.
    assert all(span["blocked_ns"] < MS for span in group["slowest"])


def test_diff_tells_a_slower_span_from_noise(eprof, stalls):
    for name, microseconds in (("a", 2000), ("b", 8000)):
        eprof("-o", name, "--span", "nap_for", "--", stalls, "naps", microseconds)
    (change,) = json.loads(eprof("diff", "--spans", "--json", "a", "b").stdout)["spans"]
    assert change["p50_verdict"] == "slower" and change["new"]["mean_blocked_ns"] > 7.9 * MS
    assert "blocked" in eprof("diff", "--spans", "--fail-above", "10", "a", "b", status=1).stdout
    eprof("export", "-o", "same.eprof", "a")
    assert "slower" not in eprof("diff", "--spans", "--fail-above", "10", "a", "same.eprof").stdout
    Path("cut").write_bytes(Path("same.eprof").read_bytes()[:-1])
    assert "cannot judge" in eprof("diff", "--spans", "--fail-above", "10", "a", "cut", status=2).stderr


def test_exports_filter_system_calls_by_function_as_the_report_does(eprof, stalls):
    eprof("--syscalls", "--", stalls, "naps", 100)
    for options, is_kept in (((), True), (("--focus", "nap_for"), False)):
        eprof("export", *options, "-f", "perfetto", "-o", "out")
        assert (b"exit_group" in Path("out").read_bytes()) == is_kept


def test_processes_show_which_script_ran_which_command(eprof, stalls):
    Path("boot.sh").write_text("./net.sh up; sleep 0.1; true")
    Path("net.sh").write_text("#!/bin/sh\nfor i in $(seq 120); do grep -q eth$i /proc/net/dev; done; true")
    Path("net.sh").chmod(0o755)
    eprof("--", "sh", "boot.sh")
    (boot,) = view("processes")
    children = {child["name"]: child for child in boot["children"]}
    assert boot["command"] == "sh boot.sh" and set(children) == {"net.sh", "sleep"}
    assert children["sleep"]["command"] == "sleep 0.1" and children["sleep"]["wall_ns"] >= 100 * MS
    assert {(child["name"], child["count"]) for child in children["net.sh"]["children"]} == {
        ("grep", 120), ("seq", 1)}
    assert boot["children_wall_ns"] == sum(child["wall_ns"] for child in children.values()) <= boot["wall_ns"]
    assert boot["cpu_ns"] + boot["children_cpu_ns"] == sum(folded(eprof, "--period").values()) or \
        "cycles" in eprof("info").stdout
    below = {stack.partition(";")[0] for stack in folded(eprof, "--comms", "net.sh", "--descendants")}
    assert "grep" in below and not below & {"sleep", "sh"}


def test_idle_time_stands_apart(eprof, stalls):
    eprof("-a", "-e", "cpu-clock", "--", stalls, "naps", "10000")
    has_idle = "swapper" in eprof("report", "--sort", "comm").stdout
    text = eprof("report").stdout
    assert ("Idle: " in text) == has_idle and "do_idle" not in text


@pytest.mark.parametrize("words, message", [
    (["--span", "no_such"], "has no function 'no_such'"),
    (["--span", "only_inlined"], "is inlined wherever it is called"),
    (["--span", "serve@/no/such"], "no program or library"),
    (["--span", "memcpy@libc"], "chooses among versions"),
    (["--span", "usdt:stalls:a,b"], "it has stalls:frame_begin"),
    (["--span", "usdt:stalls"], "name two USDT probes"),
    (["--span", "serve", "--wall"], "cannot take spans"),
    (["--keep", "30"], "takes a time with a unit"),
    (["--keep", "1s", "--save-on", "wait>50"], "takes a time with a unit"),
    (["--keep", "1s", "--save-on", "often"], "choose from crash"),
    (["--keep", "1s", "--save-on", "span:serve>1ms"], "add --span serve"),
    (["--keep", "1s", "-o", "-"], "name a regular file"),
    (["--max-size", "1M"], "add --keep"),
])
def test_a_bad_request_gets_one_message_and_runs_nothing(eprof, stalls, words, message):
    done = eprof(*words, "--", stalls, status=2)
    assert message in done.stderr and done.stderr.count("\n") == 1 and not done.stdout and not os.listdir()


def test_ambiguous_functions_and_go_programs_are_refused(eprof, stalls):
    assert "'handle(int)'" in eprof("--span", "handle", "--", compile_program("throws.cc"), status=2).stderr
    assert "Go moves its stacks" in eprof("--span", "main.spin", "--", go_scenes("debian"), status=1).stderr


@pytest.mark.parametrize("words, message", [
    (["--in-span", "serve>50"], "takes a time with a unit"),
    (["--in-span", "nothing"], "such as: serve"),
    (["--waits", "--longer-than", "5"], "takes a time with a unit"),
    (["--json"], "one of --spans"),
    (["--descendants"], "add --pid"),
])
def test_a_bad_view_gets_one_message(eprof, service, words, message):
    done = eprof("report", *words, service[0], status=None)
    assert done.returncode and message in done.stderr and done.stderr.count("\n") == 1
