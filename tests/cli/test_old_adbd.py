"""`eprof adb` through the real adb, to a stand-in for an adbd with only the first shell protocol."""
import json
import os
import re
import signal
import stat
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.build import compile_program
from support.needs import require
from support.old_adbd import old_adbd
from support.recordings import FOREVER, info, ready_pid
from support.run import Program, run, wait_until
from support.terminal import Terminal


@pytest.fixture
def device(eprof, sanitized_eprof):
    require("adb")
    folder = Path("the device's folder").absolute()
    with old_adbd() as server:
        server.adb = Program(sanitized_eprof.path,
                             arguments=("adb", "--device-dir", folder, "--binary", eprof), env=server.env)
        server.files = lambda: [path for path in folder.iterdir() if not path.name.startswith("eprof-")]
        yield server


@pytest.fixture(scope="module")
def chores():
    return compile_program("chores.c")


def test_the_trace_and_the_exit_status_arrive_intact(device, chores):
    assert run("adb", "shell", "echo a; exit 3", env=device.env, text=False).stdout == b"a\r\n"
    sent = SimpleNamespace()
    device.on_pull = lambda content: vars(sent).setdefault("trace", content)
    done = device.adb("--", "sh", "-c", f"{chores} first=200; exit 7", status=7)
    assert Path("trace.eprof").read_bytes() == sent.trace and info()["finished"]
    assert stat.S_IMODE(os.stat("trace.eprof").st_mode) == 0o600
    assert "burn" in done.stdout and device.files() == []

    assert "no such file" in device.adb("--", "/absent", status=127).stdout
    assert "whole number" in device.adb("-F", "x", "--", "true", status=2).stdout
    assert Path("trace.eprof").read_bytes() == sent.trace and device.files() == []


@pytest.mark.parametrize("spoil, status", [
    (lambda content: None, 1), (lambda content: b"\r" + content, 1), (lambda content: content[:-30], 0),
    (lambda content: content[:60] + bytes([content[60] ^ 1]) + content[61:], 0),
], ids=["failed", "no trace", "short", "one bit"])
def test_the_device_keeps_a_trace_whose_copy_is_bad(device, chores, spoil, status):
    Path("trace.eprof").write_text("earlier")
    device.on_pull = spoil
    done = device.adb("-q", "--", chores, "first=50", status=None)
    [kept] = device.files()
    assert f"adb pull {kept}" in done.stderr and info(kept)["finished"] and done.returncode >= status
    assert Path("trace.eprof" if status else "trace.eprof.old").read_text() == "earlier"


def test_ctrl_c_finishes_the_trace(device, chores):
    with device.adb.start("--", "bash", "-c", f"{chores} first=200 ready first={FOREVER}; true") as process:
        ready_pid(process)
        os.killpg(process.pid, signal.SIGINT)
        report, _ = process.communicate(timeout=120)
    assert process.returncode == 128 + signal.SIGINT
    assert "burn" in report and info()["finished"] and device.files() == []


def test_a_second_ctrl_c_leaves_the_trace_on_the_device(device):
    stubborn = ("import os, signal, time; signal.signal(2, lambda *_: print('no', flush=True)); "
                "print('yes', flush=True); time.sleep(100)")
    with device.adb.start("--", sys.executable, "-c", stubborn) as process:
        for word in ("yes", "no"):
            while process.stdout.readline().strip() != word:
                assert process.poll() is None
            time.sleep(0.6)
            os.killpg(process.pid, signal.SIGINT)
        _, messages = process.communicate(timeout=120)
    [kept] = device.files()
    assert process.returncode == 128 + signal.SIGINT and f"adb pull {kept}" in messages
    assert not list(Path().glob("trace*"))
    wait_until(lambda: info(kept)["finished"])


def test_quiet_is_quiet(device):
    done = device.adb("-q", "--", "true")
    assert (done.stdout, done.stderr) == ("", "") and Path("trace.html").exists()


def test_a_page_never_replaces_the_trace(device):
    assert "another name" in device.adb("--html", "./trace.eprof", "--", "true", status=2).stderr


def test_other_verbs_run_on_the_device(device):
    probe = device.adb("-q", "probe", "--json", text=False).stdout
    assert "abilities" in json.loads(probe) and b"\r" not in probe
    assert "page-faults" in device.adb("list", "sw").stdout
    device.adb("list", "no-such-event", status=1)
    device.adb("-e", "page-faults", "stat", "-x,", "-o", "counts.csv", "sh", "-c", "exit 5", status=5)
    assert re.fullmatch(r"\d+,,page-faults.*\n", Path("counts.csv").read_text())
    assert device.files() == [] and not Path("trace.eprof").exists()
    assert "usage: eprof adb stat" in device.adb("stat", "--help").stdout

    assert device.adb("-q", "--", "stat", "-c", "%F", "/").stdout == "directory\n"
    assert info()["finished"]


def test_top_has_the_terminal_only_when_there_is_one(device, chores):
    piped = device.adb("top", "--", chores, "first=300").stdout
    assert "burn" in piped and "\x1b" not in piped
    with Terminal() as terminal:
        with device.adb.start("top", "--", chores, f"first={FOREVER}", stdin=terminal.slave,
                              stdout=terminal.slave) as process:
            terminal.wait_for("burn")
            os.write(terminal.master, b"q")
            wait_until(lambda: terminal.text() and process.poll() is not None)
    assert process.returncode == 0
