"""Folding a compiler's perf.data, beside `perf script`. Times are CPU seconds, the best of five."""
import os
import resource
import subprocess
from pathlib import Path

from support.build import eprof_for
from support.needs import require
from support.run import run

TARGET = 15
SOURCE = """#include <regex>
bool matches(const std::string &text) { return std::regex_search(text, std::regex("a+b*")); }
"""


def cpu_seconds(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*command, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


perf = require("perf")
Path("regex.cc").write_text(SOURCE)
run(perf, "record", "--no-buildid-cache", "-F", 999, "--call-graph", "dwarf", "-o", "perf.data", "--",
    require("g++"), "-O2", "-c", "regex.cc")
# Folding looks up no inlined functions, and for perf they can take minutes.
theirs = min(cpu_seconds(perf, "script", "--no-inline", "-i", "perf.data") for _ in range(5))
ours = min(cpu_seconds(eprof_for(), "export", "--format", "folded", "perf.data") for _ in range(5))
print(f"{os.path.getsize('perf.data') / 1e6:.0f} MB: perf script {theirs:.3f} s, eprof {ours:.4f} s: "
      f"1/{theirs / ours:.1f} (target 1/{TARGET})")
