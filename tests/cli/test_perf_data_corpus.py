"""Real perf.data files, against their projects' answers and perf's."""
import json
import re
from collections import Counter

import pytest

from support import needs, perf_data
from support.build import c_tool


def sample_counts():
    """The list stays with the corpus' source: an assembled copy may lack it."""
    root = needs.corpus_root()
    for folder in (root, root.parent, root.parent / "shared/corpus",
                   needs.ROOT.parent / "shared/corpus") if root else ():
        if (folder / "samples.tsv").exists():
            return [line.split() for line in (folder / "samples.tsv").read_text().splitlines()]
    return []


def symfs(case):
    folder = needs.corpus(case) / "symfs"
    return ["--symfs", folder] if folder.is_dir() else []


def read(case, *options):
    dump = perf_data.dump(c_tool("dump_events"), needs.corpus(case, "perf.data"), *symfs(case), *options)
    dump.events = [event for event in dump.events if event.get("event") != "off-cpu"]
    return dump


def reference(case, name):
    return needs.corpus(case, name).read_text()


@pytest.mark.parametrize("case, count", sample_counts())
def test_counts_and_conversion(eprof, case, count):
    path = needs.corpus(case, "perf.data")
    info = json.loads(eprof("info", "--json", path).stdout)
    assert (info["samples"], info["finished"]) == (int(count), True)
    eprof("export", "--format", "eprof", "-o", "converted.eprof", *symfs(case), path)
    converted = json.loads(eprof("info", "--json", "converted.eprof").stdout)
    assert (converted["lost"], converted["arch"]) == (info["lost"], info["arch"])
    tool = c_tool("dump_events")
    original = perf_data.dump(tool, path, *symfs(case))
    assert perf_data.dump(tool, "converted.eprof").samples == original.samples

    listed = path.parent / "derived/perf-6.1-samples.txt"
    if listed.exists():
        lines = re.findall(r"(-?\d+) +(\d+)\.(\d+): +([0-9a-f]+)", listed.read_text())
        assert {(s["tid"], s["time"], s["ip"]) for s in original.samples if s["event"] != "off-cpu"} == {
            (int(tid) % 2**32, int(seconds + fraction), int(ip, 16)) for tid, seconds, fraction, ip in lines}


@pytest.mark.parametrize("case", ["quipper-lbr-4.14", "quipper-arm64-etm-injected-hw-index",
                                  "autofdo-arm64-kernel-branches"])
def test_branch_stacks(case):
    def text(sample):
        return [f"{sample['ip']:x}"] + [
            f"{source:#x}/{target:#x}/{'-MPM'[flags & 3]}/-/-/{flags >> 4 & 0xffff}/"
            for source, target, flags in sample["branches"]]

    lines = reference(f"linux-perf/{case}", "derived/perf-6.1-detail.txt").splitlines()
    assert [text(sample) for sample in read(f"linux-perf/{case}").samples] == [line.split() for line in lines]


def test_simpleperfs_branch_stacks():
    found = Counter((source & 0xfff, target & 0xfff) for sample in read("simpleperf/lbr").samples
                    for source, target, _ in sample.get("branches", ()))
    edges = re.findall(r"(\w+)->(\w+):(\d+)", reference("simpleperf/lbr", "expected/autofdo.txt"))
    assert edges and all(found[int(source, 16), int(target, 16)] == int(count)
                         for source, target, count in edges)


def test_memory_fields():
    case = "linux-perf/quipper-pebs-mem-weight-struct"
    rows = [line.split() for line in reference(case, "derived/perf-6.1-detail.txt").splitlines()]
    assert [(s["fields"][0], s["fields"][5], s["fields"][2], s["ip"]) for s in read(case).samples] == [
        (int(row[0], 16), int(row[1], 16), int(row[-2]), int(row[-1], 16)) for row in rows]


def paragraphs(text):
    return [paragraph.strip("\n").splitlines() for paragraph in text.split("\n\n") if paragraph.strip()]


def test_stacks_from_branch_records():
    case = "linux-perf/perfparser-gcc-lbr-callstack"
    expected = [[int(line.split()[0], 16) for line in lines[1:]]
                for lines in paragraphs(reference(case, "derived/perf-6.1-detail.txt"))]
    samples = read(case).samples
    assert len(samples) == len(expected)
    # For the innermost user frame perf gives the target of the last call; we give the sampled address.
    for sample, addresses in zip(samples, expected):
        ours = [frame["offset"] for frame in sample["frames"]]
        innermost = sum(frame["kernel"] for frame in sample["frames"])
        if innermost == len(ours):  # inside the exec, where perf shows an address of the old program
            assert len(addresses) <= innermost + 1
        del ours[innermost:innermost + 1], addresses[innermost:innermost + 1]
        assert ours == addresses


def test_stacks_beside_their_binary():
    case = "simpleperf/two-functions-with-binary"
    expected = [[line.split() for line in lines[1:]]
                for lines in paragraphs(reference(case, "derived/perf-6.1-detail.txt"))]
    dump = read(case)
    assert dump.stacks("image") == [[row[2].strip("()") for row in rows] for rows in expected]
    assert [names[:2] for names in dump.stacks("name")] == [
        [row[1] + "()" * (row[1] != "main") for row in rows[:2]] for rows in expected]


def perfparser_stacks(case):
    """By tid and time, each frame's address, or for a caller in user space one byte less than ours."""
    stacks = {}
    for lines in paragraphs(reference(case, "expected/perfparser.txt")):
        if not lines[0].startswith("\t"):
            _, _, tid, time = lines[0].split("\t")
            frames = stacks.setdefault((int(tid), int(time.replace(".", ""))), [])
            continue
        # Each function has two lines. A frame is its inlined functions, then one that is not.
        starts_frame = True
        for place, function in zip(lines[::2], lines[1::2]):
            if starts_frame:
                frames.append(int(place.split()[0], 16))
            starts_frame = not function.endswith("(inlined)")
    return stacks


@pytest.mark.parametrize("case, load_address", [("perfparser-gcc-dwarf", 0x400000),
                                                ("perfparser-parallel-dwarf-zstd-switch", 0x200000)])
def test_raw_stacks(case, load_address):
    expected = perfparser_stacks(f"linux-perf/{case}")
    needs.corpus(f"linux-perf/{case}", "symfs")
    whole = [sample for sample in read(f"linux-perf/{case}").samples if sample["cut"] == "none"]
    assert len(whole) >= 0.95 * len(expected)
    for sample in whole:
        kernel = [frame["offset"] for frame in sample["frames"] if frame["kernel"]]
        user = [frame["offset"] + load_address for frame in sample["frames"] if not frame["kernel"]]
        ours = kernel + user[:1] + [address - 1 for address in user[1:]]
        theirs = expected[sample["tid"], sample["time"]]
        # clone has no unwind rules just after its system call, and perfparser stops there.
        is_in_clone = user and sample["frames"][len(kernel)]["name"] == "clone"
        # Inside the exec, it shows an address of the old program.
        if not user and len(theirs) == len(kernel) + 1:
            theirs = theirs[:-1]
        assert (ours[:len(theirs)] if is_in_clone else ours) == theirs


def letters(name):
    """Demanglers differ in spaces, brackets, the word "clone", and showing a return type."""
    return re.sub(r"\W|clone", "", name)


def test_java_and_native_stacks():
    case = "simpleperf/display-bitmaps"
    expected = paragraphs(reference(case, "expected/perf-script.txt"))
    samples = read(case, "--hide-art-frames").samples
    assert len(samples) == len(expected)
    for sample, (title, *lines) in zip(samples, expected):
        assert title.startswith(f"{sample['thread']}\t{sample['pid']}/{sample['tid']} [{sample['cpu']:03}]")
        names = [re.fullmatch(r"\s*\w+ (.*) \(.*\)", line)[1] for line in lines]
        assert len(sample["frames"]) == len(names)
        for frame, name in zip(sample["frames"], names):
            assert letters(name).endswith(letters(frame["name"])) if frame["name"] else "[+" in name


def folded(samples, frames):
    weights = Counter()
    for sample in samples:
        weights[";".join([sample["thread"], *frames(sample["frames"][::-1])])] += sample["period"]
    return {f"{stack} {weight}" for stack, weight in weights.items()}


def test_jit_frames():
    case = "simpleperf/jit-symbol"
    samples = read(case, "--hide-art-frames").samples
    # simpleperf's script leaves out the sampled function itself.
    assert folded(samples, lambda frames: [f["name"] or f"{f['image']}[+{f['offset']:x}]"
                                           for f in frames[:-1]]) == set(
        reference(case, "expected/foldedstack_addrs").splitlines())


def test_two_events():
    case = "simpleperf/two-event-types"
    samples = read(case).samples
    for event, name in (("cycles", "foldedstack"), ("cpu-clock", "foldedstack_cpu_clock")):
        assert folded([s for s in samples if s["event"] == event], lambda frames: []) == set(
            reference(case, f"expected/{name}").splitlines())


def test_a_library_inside_an_apk():
    needs.corpus("simpleperf/dwarf-apk-embedded-so/symfs")
    first, second = read("simpleperf/dwarf-apk-embedded-so").stacks("image")[0]
    assert first.endswith("base.apk!/lib/arm64-v8a/libnative-lib.so") and second == "/bionic/lib64/libc.so"


def test_a_file_for_debugging_a_failed_unwind():
    names, = read("simpleperf/failed-unwinding-debug-info").stacks("name")
    assert (names[1], names[4]) == ("android.os.Handler.enqueueMessage", "android.os.Handler.post")


def test_tracepoint_fields():
    case = "linux-perf/perfparser-parallel-dwarf-zstd-switch"
    expected = [" ".join(line.strip() for line in lines[2:])
                for lines in paragraphs(reference(case, "expected/perfparser.txt"))
                if "sched:sched_switch" in lines[1]]
    states = {"0": "R", "1": "S", "2": "D", "16": "X", "32": "Z", "256": "R+"}
    expected = [re.sub(r"(?<=prev_state=)\d+", lambda number: states[number[0]], text) for text in expected]
    assert [s["tracepoint"] for s in read(case).samples if s["event"] == "sched:sched_switch"] == expected


@pytest.mark.parametrize("case, size",
                         [("etmv4-loop", 384), ("ete-trbe-raw-loop", 76), ("v0-etmv4-loop", 800),
                          ("etmv4-kernel-truncated", 39200), ("missing-aux-data", 0)])
def test_aux_data_is_all_there(case, size):
    assert sum(len(run["data"]) // 2 for run in read(f"simpleperf-etm/{case}").of("aux")) == size
