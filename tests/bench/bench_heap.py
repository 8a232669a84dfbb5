"""What --heap costs the program, beside heaptrack in the same run, and what it costs the recorder."""
import collections
import time

from support.build import eprof_for
from support.heaps import leaks
from support.needs import require
from support.recordings import anonymous_kib
from support.run import Program

EPROF = str(eprof_for())
JSON_JOB = """import json, time
rows = [{"id": i, "name": f"user {i}", "tags": ["a", "b", str(i)], "score": i / 7} for i in range(20000)]
start = time.monotonic()
for _ in range(25):
    json.loads(json.dumps(rows))
print("took", time.monotonic() - start)"""
RECORDERS = {"alone": (), "eprof --heap": (EPROF, "--heap", "--"),
             "heaptrack": (require("heaptrack"), "-o", "track")}


def compare(what, *command, rounds=7):
    """Takes the best of several rounds, by the program's own clock."""
    times = collections.defaultdict(list)
    for turn in range(rounds):
        for name, recorder in RECORDERS.items():
            if name != "heaptrack" or turn == 0:
                words = (*recorder, *command)
                said = Program(words[0], env={"PYTHONMALLOC": "malloc"})(*words[1:]).stdout
                times[name].append(float(said.partition("took ")[2].split()[0]))
    alone = min(times.pop("alone"))
    print(f"{what}: {alone:.2f} s alone; " +
          ", ".join(f"{name} {min(taken) / alone:.2f} times" for name, taken in times.items()))


def recorder_memory(*arguments):
    with Program(EPROF).start("--heap", "--", leaks(), *arguments) as recorder:
        peak = 0
        while recorder.poll() is None:
            peak = max(peak, anonymous_kib(recorder.pid))
            time.sleep(0.01)
    return peak / 1024


compare("Python, lists of dicts to JSON and back", "/usr/bin/python3", "-c", JSON_JOB)
compare("two threads that only allocate", leaks(), "threads", "20000000")
for scene, what, size in (("threads", "10.6 GB allocated and freed", 20_000_000),
                          ("leak", "60 MB leaked", 4000)):
    print(f"the recorder's own memory, with {what}: {recorder_memory(scene, size):.1f} MB; "
          f"with ten times that: {recorder_memory(scene, 10 * size):.1f} MB")
