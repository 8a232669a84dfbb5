"""What wakers, spans and the flight recorder cost. Run it as root on an idle machine.

EPROF_BENCH_SECONDS is how long the flight recorder runs, by default 600."""
import os
import signal
import statistics
import sys
import time
from pathlib import Path

from support.build import eprof_for
from support.recordings import info
from support.stalls import stalls

SECONDS = float(os.environ.get("EPROF_BENCH_SECONDS", 600))
eprof, program = eprof_for(), stalls()


def wakers():
    shares = []
    with program.start("exchange", "10000") as busy:
        for _ in range(3):
            eprof("--off-cpu", "-p", busy.pid, "--duration", "5")
            about = info()
            shares.append(int(about["facts"]["recorder_cpu_time"]) / int(about["facts"]["wall_time"]))
    waits = next(event["samples"] for event in about["events"] if event["name"] == "off-cpu")
    print(f"at {waits / 5:.0f} switches a second, with wakers, the recorder takes "
          f"{statistics.median(shares):.1%} of a core; {about['lost']} lost")


def one_span():
    def cost(*recorder):
        return min(int(eprof(*recorder, "--", program, "calls", "100000").stdout) for _ in range(5))

    span = cost("--span", "tiny")
    bare = cost("--call-graph", "none", "-c", "1000000000", "-e", f"uprobe:{program}:tiny")
    print(f"one span costs the program {span} ns, and a bare uprobe that only counts {bare} ns: "
          f"{span / bare:.1f} times")


def resident_mb(pid):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def flight():
    peaks = []
    with eprof.start("--keep", "30s", "--", "sh", "-c",
                     "while :; do ls / | wc -l >/dev/null; done") as recorder:
        for _ in range(10):
            end, peak = time.monotonic() + SECONDS / 10, 0
            while time.monotonic() < end:
                peak = max(peak, resident_mb(recorder.pid))
                time.sleep(0.1)
            peaks.append(peak)
        recorder.send_signal(signal.SIGTERM)
        recorder.communicate()
    print(f"the flight recorder's size in each tenth of {SECONDS:.0f} s of short processes, in MB: " +
          " ".join(f"{peak:.1f}" for peak in peaks))
    if max(peaks) > 32:
        sys.exit("the flight recorder took more than 32 MB")


wakers()
one_span()
flight()
