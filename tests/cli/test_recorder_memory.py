"""A recorder that falls behind stays small, drops only samples, and counts them."""
import re
import subprocess
from pathlib import Path

import pytest

from support.build import compile_program
from support.recordings import anonymous_kib, info, stacks
from support.run import wait_until


def test_a_stalled_recorder_drops_samples_and_counts_them(eprof, chores):
    """Nobody reads the trace until the program has ended, so the queue fills with copies of a deep stack."""
    program = compile_program("known_cost.c")
    script = f"{chores} maze=1000; {program} 2000 1500 0 0 >/dev/null; {chores} second=1; touch done; read go"
    with eprof.start("-e", "cpu-clock", "-F", 4000, "-o", "-", "--", "sh", "-c", script, text=False,
                     stdin=subprocess.PIPE, pipesize=4096) as recorder:
        wait_until(Path("done").exists)
        assert anonymous_kib(recorder.pid) < 28_000
        trace, said = recorder.communicate(b"\n")
    Path("trace.eprof").write_bytes(trace)
    facts = info()
    assert re.search(rb"the recorder fell behind, and lost \d+ records", said) and b" -m " not in said
    assert facts["lost"] >= int(facts["facts"]["dropped"]) > 1000
    assert facts["samples"] + facts["lost"] == pytest.approx(4000 * int(facts["facts"]["cpu_time"]) / 1e9,
                                                             rel=0.15)
    assert facts["records"]["exec"] >= 5, "the records of tasks were kept"
    assert not [frames for _, frames, _ in stacks() if "[unknown]" in frames]
