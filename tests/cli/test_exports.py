"""pprof, speedscope, Firefox Profiler and Perfetto files, read by their real consumers where there is one."""
import csv
import gzip
import json
import os
import pty
import re
import tempfile
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.build import compile_program
from support.consumers import node_modules
from support.etm import Encoder, Unit, execute
from support.etm_recording import RAW, Recording
from support.exports import ESCAPED_NAMES, HOSTILE_NAMES, HOSTILE_SCENE, SCENE, SCENE_STACKS, Message
from support.needs import require
from support.run import Program, run, wait_until
from support.traces import make_trace

FORMATS = ("html", "svg", "pprof", "firefox", "speedscope", "perfetto")
JSON_NAMES = [name.decode(errors="replace") for name in HOSTILE_NAMES]


@pytest.fixture
def export(sanitized_eprof):
    def to_file(output, *arguments):
        sanitized_eprof("export", "-o", output, *arguments)
        return Path(output)
    return to_file


def reported(eprof, *arguments):
    """By function: (samples, self, total), the last two in percent."""
    rows = csv.DictReader(eprof("report", "--csv", *arguments).stdout.splitlines())
    return {row["Function"]: (int(row["Samples"]), float(row["Self"]), float(row["Total"])) for row in rows}


def pprof(*arguments):
    return run(require("go"), "tool", "pprof", "-symbolize=none", *arguments).stdout


def pprof_top(path, *options):
    """By function: (flat, cumulative, flat percent, cumulative percent)."""
    table = pprof("-top", "-nodefraction=0", "-nodecount=9999", *options, path)
    rows = re.findall(r"^ *([\d.]+)\S* +(\S+)% +\S+% +([\d.]+)\S* +(\S+)%  (.*)$", table, re.MULTILINE)
    return {name: tuple(map(float, (flat, total, share, whole))) for flat, share, total, whole, name in rows}


def test_pprof_shows_the_reports_totals(eprof, export):
    make_trace(SCENE)
    path = export("out.pb.gz")
    top, counts = pprof_top(path), pprof_top(path, "-sample_index=samples")
    report = reported(eprof, "-e", "cycles")
    assert set(top) >= set(report) >= {"memcpy", "parse", "sys_write", "deflate"}
    for name, (samples, own, total) in report.items():
        assert (counts[name][0], *top[name][2:]) == pytest.approx((samples, own, total), abs=0.01)
    assert top["[truncated]"][1] == 20000
    assert pprof_top(path, "-sample_index=misses")["walk"][0] == 35
    assert set(pprof_top(path, "-tagfocus=thread=worker")) == {"start", "compress", "sys_write"}
    assert set(pprof_top(path, "-tagfocus=pid=200")) == {"[truncated]", "deflate"}


def test_pprof_merges_traces_and_tells_them_apart(export):
    path = export("out.pb.gz", make_trace("sample 3 main;f", "a"),
                  make_trace("sample 4 main;g\nsample 1 main;f", "b"))
    assert pprof_top(path, "-sample_index=samples")["f"][0] == 4
    assert pprof_top(path, "-sample_index=samples", "-tagfocus=trace=^a$")["main"][1] == 3


def test_pprof_of_a_recording_has_build_ids_lines_and_true_addresses(eprof, export):
    program = compile_program("inlined_work.c", "-O2", "-g", "-Wl,--build-id=0x0123456789abcdef")
    eprof("--", program)
    path = export("out.pb.gz", "--lines", "--inline")
    raw = pprof("-raw", path)
    first_mapping = raw.partition("Mappings\n")[2].splitlines()[0]
    assert first_mapping.endswith(f" {program} 0123456789abcdef [FN][FL][LN][IN]")
    assert re.search(r"M=1 mix \S*inlined_work.c:\d+.*\n +churn \S*inlined_work.c:\d+", raw)
    (own,) = [row[1] for name, row in reported(eprof, "--inline").items() if name.startswith("mix")]
    assert pprof_top(path)["mix (inline)"][2] == pytest.approx(own, abs=0.01)
    # pprof finds the same lines by itself, from only the addresses and mappings.

    def by_line(*arguments):
        return {name.rpartition(":")[2].split()[0]: row[0]
                for name, row in pprof_top(*arguments, "-lines").items()
                if row[0] and "inlined_work.c:" in name}
    assert by_line(export("bare.pb.gz"), "-symbolize=local:force") == by_line(path) != {}


def test_pprof_keeps_names_as_text(export):
    make_trace(HOSTILE_SCENE)
    path = export("out.pb.gz")
    assert set(pprof_top(path)) == {*ESCAPED_NAMES, "[truncated]"}
    assert set(ESCAPED_NAMES) < {text.decode() for text in Message(gzip.decompress(path.read_bytes())).all(6)}


def speedscope_profiles(path):
    """By name: each profile's stacks and weights, in order."""
    file = json.loads(path.read_bytes())
    names = [frame["name"] for frame in file["shared"]["frames"]]
    return {profile["name"]: [(tuple(names[frame] for frame in stack), weight)
                              for stack, weight in zip(profile["samples"], profile["weights"], strict=True)]
            for profile in file["profiles"]}


def test_speedscope_has_all_threads_and_then_each_in_time_order(export):
    make_trace(SCENE + "sample 1 main\nsample 2 main;walk")
    profiles = speedscope_profiles(export("out.speedscope.json"))
    assert list(profiles)[0] == "all threads: cycles"
    assert dict(profiles["all threads: cycles"]) == {stack: both[1] for stack, both in SCENE_STACKS.items()}
    assert dict(profiles["all threads: samples of cycles"]) == {
        stack: both[0] for stack, both in SCENE_STACKS.items()}
    assert profiles["app 100: misses"] == [(("main", "walk"), 35), (("main",), 7), (("main", "walk"), 14)]
    assert profiles["worker 101: cycles"] == [(("start", "compress", "sys_write"), 30000)]


def test_speedscope_keeps_names_as_text(export):
    make_trace(HOSTILE_SCENE)
    everything = next(iter(speedscope_profiles(export("out.speedscope.json")).values()))
    assert [stack[-1] for stack, _ in everything] == JSON_NAMES


@contextmanager
def firefox_profiler(path):
    """Yields a function that queries the profiler's own command-line build. Its daemon is started here,
    because `load` gives it only half a second."""
    with tempfile.TemporaryDirectory() as sessions:
        cli = Program(require("node"), arguments=[node_modules() / ".bin/profiler-cli"],
                      env={"PROFILER_CLI_SESSION_DIR": sessions, "PROFILER_CLI_NO_SYMBOLICATE": "1"})
        with cli.start("--daemon", path.resolve(), "--session", "test") as daemon:
            def is_loaded():
                assert daemon.poll() is None, daemon.stderr.read()
                log = Path(sessions, "test.log")
                text = log.read_text() if log.exists() else ""
                assert "Failed" not in text
                return "Profile loaded" in text
            wait_until(is_loaded, "the Firefox Profiler")
            yield lambda *query: json.loads(cli(*query, "--session", "test", "--json").stdout)


def test_firefox_profiler_loads_threads_stacks_and_markers(export):
    make_trace(SCENE + "emit 8 0 0 0 0 pause")
    with firefox_profiler(export("out.firefox.json", "--samples")) as query:
        def functions(thread):
            result = query("thread", "functions", "--thread", thread)
            return {row["nameWithLibrary"]: (row["selfSamples"], row["totalSamples"])
                    for row in result["functions"]}
        threads = [thread["name"] for process in query("profile", "info")["processes"]
                   for thread in process["threads"]]
        assert sorted(threads) == ["app", "app (misses)", "other", "worker"]
        assert functions("t-0") == {"app!main": (0, 50), "app!parse": (20, 30), "app!walk": (0, 20),
                                    "libc.so!memcpy": (30, 30)}
        assert functions("t-2") == {"[truncated]": (0, 20), "libz.so!deflate": (20, 20)}
        assert "pause" in json.dumps(query("thread", "markers", "--thread", "t-0"))


def test_firefox_weighs_waits_by_time_and_the_rest_on_request(export):
    make_trace("event cpu-clock time\nperiod 500000\nsample 2 a\n"
               "event off-cpu wait\nperiod 7000000\nsample 1 b\nevent misses\nperiod 9\nsample 1 c")

    def weights(*options):
        threads = json.loads(export("out.firefox.json", *options).read_bytes())["threads"]
        return [tuple(map(thread["samples"].get, ("weightType", "weight", "threadCPUDelta")))
                for thread in threads]
    assert weights() == [("samples", None, [500000] * 2), ("tracing-ms", [7], None), ("samples", None, None)]
    assert [row[:2] for row in weights("--period")] == [
        ("tracing-ms", [0.5, 0.5]), ("tracing-ms", [7]), ("samples", [9])]


def test_firefox_keeps_names_as_text(export):
    make_trace(HOSTILE_SCENE)
    profile = json.loads(export("out.firefox.json").read_bytes())
    assert [thread["name"] for thread in profile["threads"]] == JSON_NAMES
    assert set(JSON_NAMES) < set(profile["shared"]["stringArray"])


class PerfettoTrace:
    """Reads by the field numbers of perfetto_trace.proto. Anything used before its definition is an error."""

    def __init__(self, path):
        self.samples = []  # (event, tid, time, stack, the CPU's count)
        self.events = defaultdict(list)  # by track name: (time, type, name or value)
        self.threads = {}
        self.tracks = {}
        sequences = {}
        for packet in Message(path.read_bytes()).messages(1):
            if packet[13] & 1:
                sequences[packet[10]] = {}
            self.read_packet(packet, sequences[packet[10]])

    def read_packet(self, packet, interned):
        for data in packet.messages(12):
            interned.update({(field, entry[1]): entry
                             for field in data.fields for entry in data.messages(field)})
        for defaults in packet.messages(59):
            interned["event"] = Message(Message(defaults[12])[1])[10].decode()
        for track in packet.messages(60):
            assert all(parent in self.tracks for parent in track.all(5))
            self.tracks[track[1]] = track[2].decode() if 2 in track else None
            self.threads.update({thread[2]: thread[5].decode() for thread in track.messages(4)})
        for sample in packet.messages(66):
            frames = [interned[6, frame] for frame in interned[7, sample[4]].all(2)]
            mappings = [interned[19, frame[3]] for frame in frames]
            assert all((16, mapping[2]) in interned and (17, mapping[7]) in interned for mapping in mappings)
            stack = tuple(interned[5, frame[2]][2].decode() for frame in frames)
            self.samples.append((interned["event"], sample[3], packet[8], stack, sample[6]))
        for event in packet.messages(11):
            names = [interned[2, number][2] for number in event.all(10)] + event.all(23)
            self.events[self.tracks[event[11]]].append(
                (packet[8], event[9], *map(bytes.decode, names), *event.all(30)))


def test_perfetto_has_samples_sensors_and_markers(export):
    make_trace(SCENE + "emit 8 0 0 0 0 pause\nemit 9 0 1800000 0 0 cpu0\nthread 100 101 renamed\nsample 1 f")
    trace = PerfettoTrace(export("out.pftrace"))
    cycles = [sample for sample in trace.samples if sample[0] == "cycles"]
    assert Counter(sample[3] for sample in cycles) == {stack: both[0] for stack, both in SCENE_STACKS.items()}
    assert cycles[49] == ("cycles", 100, 1_049_000_000, ("main", "walk", "walk", "walk", "memcpy"), 90000)
    assert trace.threads == {100: "app", 101: "renamed", 200: "other"}
    assert trace.events == {"eprof": [(1_105_000_000, 3, "pause")], "cpu0 kHz": [(1_105_000_000, 4, 1800000)]}
    filtered = PerfettoTrace(export("out.pftrace", "-e", "cycles", "--symbols", "parse"))
    assert [sample[3] for sample in filtered.samples] == [("main", "parse")] * 20


def test_perfetto_draws_waits_as_slices(export):
    make_trace("event off-cpu wait\nperiod 300\ntime 1000\nsample 1 main;read")
    trace = PerfettoTrace(export("out.pftrace"))
    assert trace.events == {"off-cpu": [(1000, 1, "main"), (1000, 1, "read"), (1300, 2), (1300, 2)]}
    assert not trace.samples


def test_perfetto_draws_instruction_trace_as_nested_calls(export):
    execution = execute(compile_program("traced.c", "-static", "-g", target="arm64"))
    unit = Unit(timestamps=True)
    recording = Recording([unit])
    recording.start_process(500, "traced", execution.segments)
    recording.start_tracing(0, 500)
    encoder = Encoder(unit).run(execution.path, 500)
    recording.time += 2 * encoder.time
    recording.aux(0, 500, encoder.data, RAW)
    recording.write()
    events = PerfettoTrace(export("out.pftrace", "--lines", "perf.data")).events["instructions"]
    stack, calls = [], Counter()
    for _, _, *name in events:
        if name:
            calls[(*stack[-1:], *name)] += 1
            stack += name
        else:
            stack.pop()
    assert not stack and [event[0] for event in events] == sorted(event[0] for event in events)
    assert (calls["main", "fib"], calls["fib", "fib"], calls["dive", "dive"]) == (1, 176, 4)


def test_perfetto_keeps_names_as_text(export):
    make_trace(HOSTILE_SCENE)
    trace = PerfettoTrace(export("out.pftrace"))
    assert [trace.threads[sample[1]] for sample in trace.samples] == ESCAPED_NAMES
    assert [sample[3][-1] for sample in trace.samples] == ESCAPED_NAMES


def svg_titles(path):
    return [title.text for title in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}title")]


def test_svg_weighs_by_period_and_keeps_names_as_text(export):
    make_trace(SCENE)
    titles = svg_titles(export("out.svg"))
    assert titles[0] == "all (140000 cycles, 100.00%)" and "parse (70000 cycles, 50.00%)" in titles
    make_trace(HOSTILE_SCENE)
    assert {title.partition(" (1000 ")[0] for title in svg_titles(export("out.svg"))} > set(ESCAPED_NAMES)


@pytest.mark.parametrize("name", FORMATS)
def test_empty_nameless_and_very_deep_profiles_export(sanitized_eprof, name):
    empty = sanitized_eprof("export", "--format", name, make_trace(""), text=False)
    assert empty.stdout and b"no samples" in empty.stderr
    deep = ";".join(f"f{depth % 7}" for depth in range(16000))
    odd = make_trace(f"sample 1\nsample 1 cut:2\nsample 1 none!?;jit!?;0x40\nperiod 0\nsample 2 {deep}")
    output = sanitized_eprof("export", "--format", name, odd, odd, text=False).stdout
    check = {"svg": ElementTree.fromstring, "firefox": json.loads, "speedscope": json.loads,
             "perfetto": Message, "pprof": lambda data: Message(gzip.decompress(data)),
             "html": bytes.decode}[name]
    check(output)
    check(empty.stdout)


@pytest.mark.parametrize("name", ("html", "pprof", "perfetto"))
def test_bulky_and_binary_formats_stay_off_a_terminal(eprof, name):
    ours, theirs = pty.openpty()
    try:
        assert "-o" in eprof("export", "--format", name, make_trace(SCENE), stdout=theirs, status=2).stderr
    finally:
        os.close(ours)
        os.close(theirs)
