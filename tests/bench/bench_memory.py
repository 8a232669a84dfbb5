"""The recorder's memory must level off while programs are built, run and deleted.

EPROF_BENCH_SECONDS is the length, by default 600."""
import os
import sys
import time
from pathlib import Path

from support.build import eprof_for
from support.needs import ROOT, require
from support.recordings import anonymous_kib, info

SECONDS = float(os.environ.get("EPROF_BENCH_SECONDS", 600))
SPANS = 10
GROWTH_ALLOWED_KIB = 2048
# Each program differs from all before it, in its path and in its build ID.
BUILDS = """
i=0
while i=$((i + 1)); do
    "$0" -O2 -pthread "$1" -Wl,--build-id=0x$(printf %040x $i) -o built$i && ./built$i maze=20 || exit
    rm built$i
    echo $i >count
done"""


def deleted_programs(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return len({line.split()[5] for line in lines if "/built" in line and line.endswith("(deleted)")})


def peaks_over(pid, seconds):
    end, memory, programs = time.monotonic() + seconds, 0, 0
    while time.monotonic() < end:
        memory, programs = max(memory, anonymous_kib(pid)), max(programs, deleted_programs(pid))
        time.sleep(0.1)
    return memory, programs


print("| Until, s | Recorder's own memory, MB | Deleted programs still mapped |\n|---|---|---|")
peaks = []
with eprof_for().start("--", "sh", "-c", BUILDS, require("gcc"),
                       ROOT / "tests/programs/chores.c") as recorder:
    for span in range(1, SPANS + 1):
        memory, programs = peaks_over(recorder.pid, SECONDS / SPANS)
        peaks.append(memory)
        print(f"| {span * SECONDS / SPANS:.0f} | {memory / 1024:.1f} | {programs} |", flush=True)
    recorder.terminate()
    recorder.communicate()
facts = info()
growth = max(peaks[SPANS // 2:]) - max(peaks[:SPANS // 2])
print(f"{Path('count').read_text().strip()} programs, {facts['samples']} samples, {facts['lost']} lost; "
      f"the second half's peak is {growth / 1024:+.1f} MB from the first's")
# A shorter run may not fill the catalog once in its first half.
if SECONDS >= 600 and growth > GROWTH_ALLOWED_KIB:
    sys.exit("the memory did not level off")
