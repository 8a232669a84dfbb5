"""What recording costs, beside Linux perf in the same run. Run it as root on an idle machine."""
import collections
import os
import re
import statistics
import subprocess
import time
from pathlib import Path

from support.build import PROGRAMS, compile_program, eprof_for
from support.needs import require
from support.recordings import info, stacks
from support.run import Program

EPROF, PERF = str(eprof_for()), require("perf")
ZOO, CHORES = str(compile_program("zoo.c")), str(compile_program("chores.c"))
COMPILE = (require("g++"), "-O2", "-c", PROGRAMS / "regex_user.cc", "-o", "regex.o")
PERF_RECORD = (PERF, "record", "-q", "--no-buildid-cache", "-F", "999", "-o", "perf.data")
Usage = collections.namedtuple("Usage", "wall cpu")


def measure(*command):
    start = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, command
    return Usage(time.monotonic() - start, usage.ru_utime + usage.ru_stime)


def typical(*command):
    return Usage(*map(statistics.median, zip(*(measure(*command) for _ in range(5)))))


def row(what, ours, theirs, unit):
    ratio = f"1/{theirs / ours:.1f}" if theirs and ours else ""
    print(f"{what:<58}{ours:>10.3f}{theirs or float('nan'):>10.3f} {unit:<11}{ratio}", flush=True)


def perf_bytes_a_sample():
    lines = Program(PERF)("script", "-i", "perf.data", "-G", "-F", "tid").stdout.splitlines()
    return Path("perf.data").stat().st_size / len(lines)


def bytes_a_sample():
    return Path("trace.eprof").stat().st_size / info()["samples"]


def peak_memory(*command):
    """The most anonymous memory, and the most with mapped files, but never the rings. In MB."""
    anonymous = with_files = 0
    with Program(command[0]).start(*command[1:]) as process:
        while process.poll() is None:
            maps = re.split(r"^(?=[0-9a-f]+-)", Path(f"/proc/{process.pid}/smaps").read_text(), flags=re.M)
            sizes = [[int(re.search(rf"^{key}: +(\d+)", text, re.M)[1]) for key in ("Anonymous", "Rss")]
                     for text in maps if text and "[perf_event]" not in text]
            anonymous = max(anonymous, sum(size[0] for size in sizes))
            with_files = max(with_files, sum(size[1] for size in sizes))
            time.sleep(0.01)
    return anonymous / 1024, with_files / 1024


def hottest(counts):
    return [name for name, _ in counts.most_common(10)]


def compiler():
    measure(*PERF_RECORD, "--call-graph", "dwarf", "-z", "--", *COMPILE)
    measure(EPROF, "-F", "999", "--", *COMPILE)
    row("trace of g++, beside perf -z", bytes_a_sample(), perf_bytes_a_sample(), "B a sample")
    facts = info()
    print(f"  {facts['samples']} samples, {facts['lost']} lost, "
          f"{facts['complete_stacks'] / facts['samples']:.1%} complete")
    measure(*PERF_RECORD, "--call-graph", "dwarf", "--", *COMPILE)
    leaves = Program(PERF)("script", "-i", "perf.data", "-G", "-F", "ip,sym").stdout
    theirs = collections.Counter(leaves.split("\n"))
    by_perf, by_us = collections.Counter(), collections.Counter()
    for line, count in theirs.items():
        by_perf[line.strip().partition(" ")[2]] += count
    for _, frames, count in stacks():
        by_us[re.sub(r"\(.*|_\[k\]$", "", frames[-1])] += count
    del by_perf["[unknown]"], by_perf[""]
    for name in hottest(by_perf):
        print(f"  {by_perf[name] / theirs.total():5.1%} of perf's samples, "
              f"{by_us[name] / facts['samples']:5.1%} of ours: {name}")
    ours = peak_memory(EPROF, "--", *COMPILE)
    perfs = peak_memory(*PERF_RECORD, "--call-graph", "dwarf", "--", *COMPILE)
    row("recorder's peak memory on g++: its own", ours[0], perfs[0], "MB")
    row("recorder's peak memory on g++: with mapped files", ours[1], perfs[1], "MB")


def steady_program():
    measure(*PERF_RECORD, "--call-graph", "dwarf", "-z", "--", ZOO, "medium", "10000")
    measure(EPROF, "-F", "999", "--", ZOO, "medium", "10000")
    row("trace of zoo medium, beside perf -z", bytes_a_sample(), perf_bytes_a_sample(), "B a sample")
    rounds = []
    with Program(ZOO).start("medium", "600000") as zoo:
        for _ in range(7):
            rounds.append((measure(EPROF, "-F", "999", "-p", zoo.pid, "--duration", "5").cpu,
                           measure(EPROF, "export", "--format", "folded").cpu,
                           measure(*PERF_RECORD, "--call-graph", "dwarf,32768", "-p", zoo.pid, "--", "sleep",
                                   "5").cpu,
                           measure(PERF, "script", "--no-inline").cpu))
    record, fold, perf_record, perf_fold = map(statistics.median, zip(*rounds))
    row("CPU to record and fold zoo medium for 5 s", record + fold, perf_record + perf_fold, "s")
    row("the recorder alone", 100 * record / 5, 100 * perf_record / 5, "% of a core")


def slowdown():
    """The wall time that a fixed amount of work takes, as the program sees it, at best."""
    work = (CHORES, "time", "laps=9000", "time")
    recorders = {"alone": (), "auto": (EPROF, "--"), "full": (EPROF, "--call-graph", "full", "--"),
                 "perf": (*PERF_RECORD, "--call-graph", "dwarf", "--")}
    times = collections.defaultdict(list)
    for _ in range(9):
        for name, recorder in recorders.items():
            command = (*recorder, *work)
            start, end = map(int, Program(command[0])(*command[1:]).stdout.split())
            times[name].append(end - start)
    extra = {name: 100 * (min(taken) / min(times["alone"]) - 1) for name, taken in times.items()}
    print(f"slowdown of the program: auto {extra['auto']:.1f}%, full {extra['full']:.1f}%, "
          f"perf dwarf {extra['perf']:.1f}%")


def high_rate():
    """A full ring gives a record with its CPU. A kernel may count samples as lost for other reasons too."""
    busy = ("--", "sh", "-c", f"{ZOO} medium 5000 & {ZOO} medium 5000; wait")
    measure(EPROF, "-F", "10000", *busy)
    in_rings = re.findall(r"\[\d+\].*\[lost\] count=(\d+)", Program(EPROF)("script", "-G").stdout)
    print(f"two busy cores at 10 kHz: {info()['samples']} samples, {info()['lost']} lost, "
          f"{sum(map(int, in_rings))} of them to a full ring")
    measure(*PERF_RECORD, "-F", "10000", *busy)
    counts = re.findall(r"LOST_SAMPLES events: +(\d+)$",
                        Program(PERF)("report", "-i", "perf.data", "--stats").stdout, re.M)
    print(f"  perf, without call graphs: {sum(map(int, counts))} lost")


def main():
    print(f"{'':<58}{'eprof':>10}{'perf':>10}")
    compiler()
    steady_program()
    row("starting and ending: -- true", typical(EPROF, "--", "true").wall,
        typical(PERF, "record", "--call-graph", "dwarf", "--", "true").wall, "s")
    slowdown()
    high_rate()


main()
