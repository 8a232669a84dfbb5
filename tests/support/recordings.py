"""Looking into recordings, and steering the programs that are being recorded."""
import csv
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.build import eprof_for
from support.run import wait_until

FOREVER = 600_000  # milliseconds
STEERED = {"stdin": subprocess.PIPE}


def needs_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def info(path="trace.eprof"):
    return json.loads(eprof_for()("info", "--json", path).stdout)


def stacks(path="trace.eprof", *options):
    """Each folded stack as (thread, frames from the root, weight)."""
    lines = eprof_for()("export", "--format", "folded", *options, path).stdout.splitlines()
    return [(stack.split(";")[0], stack.split(";")[1:], int(weight))
            for stack, _, weight in (line.rpartition(" ") for line in lines)]


def milliseconds_in(function, path="trace.eprof", *options):
    """The time under a function, for events whose periods are nanoseconds."""
    return sum(weight for _, frames, weight in stacks(path, "--period", *options) if function in frames) / 1e6


def samples_so_far(path="trace.eprof"):
    done = eprof_for()("info", "--json", path, status=None)
    return json.loads(done.stdout)["samples"] if done.returncode == 0 else 0


def wait_for_samples(path="trace.eprof", count=1):
    return wait_until(lambda: (now := samples_so_far(path)) >= count and now, f"samples in {path}")


def ready_pid(process):
    """The pid that `chores ready` prints."""
    word, pid = process.stdout.readline().split()
    assert word == "ready"
    return int(pid)


def proceed(process):
    """Ends a `chores await`."""
    process.stdin.write("\n")
    process.stdin.flush()


def state_of(pid):
    """The process's state letter; "X" when it is gone or a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0].replace("Z", "X")
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def wait_until_recording(recorder):
    """For a recorder that has no command and no --duration."""
    while "Ctrl-C" not in (line := recorder.stderr.readline()):
        assert line, "the recorder ended"


def anonymous_kib(pid):
    """The process's own memory, without the pages of files and rings."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def event_ms(name, path="trace.eprof"):
    return sum(event["total"] for event in info(path)["events"] if event["name"] == name) / 1e6


def wall_ms_by_thread(*options):
    table = csv.DictReader(eprof_for()("report", "--wall", "--csv", "--sort", "tid",
                                       *options).stdout.splitlines())
    return {row["TID"]: int(row["Period"]) / 1e6 for row in table}
