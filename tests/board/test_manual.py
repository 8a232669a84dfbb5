"""The commands of the README and of the walk-throughs, run as a new user would, against the board."""
import re
import shutil
from pathlib import Path

import pytest

from support.build import HOST, compile_program
from support.needs import ROOT
from support.run import run

# tests/cli/test_shipping.py runs the others, and `test` is what runs this.
BUILDS = ("./build.sh demo", "./build.sh test", f"./build.sh {HOST} arm64", "./build.sh install ~/.local")


@pytest.fixture
def shell(board, eprof):
    for name in ("build", "docs"):
        Path(name).symlink_to(ROOT / name)
    board.shell("rm -f *.eprof*")
    start = f"PATH={ROOT}/build/{HOST}:$PATH; exec 2>&1; "
    return lambda command: run("sh", "-ec", start + command, env=board.env).stdout


@pytest.mark.parametrize("page, answers", [
    ("walkthrough.md", ["strcmp", "find_entry [inlined]", "while (chain && strcmp", "faster"]),
    ("stutter.md", ["main > draw_frame > pthread_mutex_lock", "ran in autosave > compress_scene",
                    "late-1.eprof, on a span draw_frame"]),
    ("grows.md", ["Kept growing", "read_request < main", "load_table < main", "100.00%    33"])])
def test_a_walk_through_leads_to_its_answer(shell, page, answers):
    text = (ROOT / "docs" / page).read_text()
    printed = "".join(map(shell, re.findall(r"^    \$ (.*)", text, re.M)))
    for answer in answers:
        assert answer in text and answer in printed


def test_the_readmes_commands(shell):
    text = (ROOT / "README.md").read_text().replace("x86_64", HOST)
    steps = [line.partition(" #")[0].strip() for line in re.findall(r"^    (\S.*)", text, re.M)]
    shutil.copy(compile_program(ROOT / "docs/examples/stutter.c", target="arm64"), "app")
    assert "compress_scene" in "".join(shell(step) for step in steps if step not in BUILDS)
    assert "compress_scene" in Path("app.html").read_text()
    hot, slow, memory = map(shell, re.findall(r"^\|.*\? \| `(.*?)`", text, re.M))
    assert "Hot functions" in hot and "until autosave" in slow and "Live at the end" in memory
