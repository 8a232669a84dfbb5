"""`eprof adb` against the board, and --app against stand-ins for an app and for run-as."""
import json
import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.board import TMP
from support.build import compile_program
from support.recordings import FOREVER, info, ready_pid, stacks
from support.run import wait_until
from support.terminal import Terminal
from support.zoo import TRUE_STACKS, outline

PACKAGE = "com.example.game"
HOME = f"/data/data/{PACKAGE}"


@pytest.fixture(scope="module")
def chores_on_board(board):
    return board.push(compile_program("chores.c", target="arm64"))


def test_one_command_gives_the_report_the_page_and_the_binaries(board, eprof):
    zoo = board.push(compile_program("zoo.c", target="arm64"))
    board.shell("rm -f eprof-*")
    done = eprof("adb", "-F", "499", "--pull-binaries", "root", "--", zoo, "medium", "1500",
                 env=board.env)
    assert "pushing eprof" in done.stderr and done.stderr.endswith(f"open {Path.cwd()}/trace.html\n")
    assert "z_spin" in done.stdout
    hot = {outline(frames) for _, frames, _ in stacks() if frames[-1] == "z_spin"}
    assert hot == set(TRUE_STACKS["medium"])
    assert Path("trace.html").read_bytes() == eprof("export", "--format", "html", "--symfs", "root",
                                                    Path("trace.eprof").absolute(), text=False).stdout
    assert info()["arch"] == "arm64" and "--freq=499" in eprof("info").stdout
    assert "zoo.c:" in eprof("report", "--lines", "--symfs", "root").stdout
    assert "record-" not in board.shell("ls").stdout

    words = ["two words", "it's", '"$HOME"', "a;b|c*", "", "back\\slash\nnewline"]
    done = eprof("adb", "--", "sh", "-c", 'printf "<%s>" "$@"; exit 7', "sh", *words, env=board.env, status=7)
    assert done.stdout.startswith("".join(f"<{word}>" for word in words))
    assert "pushing" not in done.stderr and Path("trace.eprof.old").exists()


def test_ctrl_c_stops_cleanly(board, eprof, chores_on_board):
    with eprof.start("adb", "--", chores_on_board, "first=200", "ready", f"first={FOREVER}",
                     env=board.env) as process:
        pid = ready_pid(process)
        os.killpg(process.pid, signal.SIGINT)
        report, messages = process.communicate(timeout=120)
    assert process.returncode == 128 + signal.SIGINT
    assert "burn" in report and "of stacks complete" in messages and info()["finished"]
    board.shell(f"test ! -d /proc/{pid}")


def test_a_failure_on_the_device_loses_nothing(board, eprof):
    Path("trace.eprof").write_text("earlier")
    assert "no such file" in eprof("adb", "--", "/absent", env=board.env, status=127).stderr
    assert "whole number" in eprof("adb", "-F", "x", "--", "true", env=board.env, status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["trace.eprof"]
    assert Path("trace.eprof").read_text() == "earlier"


def test_other_verbs_run_on_the_device(board, eprof, chores_on_board):
    assert json.loads(eprof("adb", "probe", "--json", env=board.env).stdout)["device"]["arch"] == "arm64"
    assert "cpu_cycles" in eprof("adb", "list", "pmu", env=board.env).stdout
    done = eprof("adb", "stat", "-e", "cycles", "--", "sh", "-c", "echo out; exit 5", env=board.env, status=5)
    assert done.stdout == "out\n" and re.search(r"[\d,]{5} +cycles", done.stderr)
    with Terminal() as terminal:
        with eprof.start("adb", "top", "--", chores_on_board, f"first={FOREVER}", env=board.env,
                         stdin=terminal.slave, stdout=terminal.slave) as process:
            terminal.wait_for("burn")
            os.write(terminal.master, b"q")
            wait_until(lambda: terminal.text() and process.poll() is not None)
    assert process.returncode == 0 and not list(Path().iterdir())


def test_a_folder_that_is_mounted_noexec_is_passed_over(board, eprof):
    board.shell(f"mount -t tmpfs -o noexec none {TMP}", cwd="/")
    try:
        done = eprof("adb", "--", "true", env=board.env)
        refused = eprof("adb", "--device-dir", TMP, "--", "true", env=board.env, status=1)
        assert board.shell("ls -A").stdout == ""
    finally:
        board.shell(f"umount {TMP}; rm -f /tmp/eprof-*", cwd="/")
    assert "as /tmp/eprof-" in done.stderr and info()["finished"]
    assert "noexec" in refused.stderr and "--device-dir" in refused.stderr


def test_adb_chooses_the_device(board, eprof):
    """The board is connected twice, so its two transports differ in nothing but their names."""
    twin = board.serial.replace("127.0.0.1", "localhost")
    env = {**board.env, "ANDROID_SERIAL": ""}
    board.adb("connect", twin)
    try:
        board.adb("-s", twin, "wait-for-device")
        choices = eprof("adb", "list", "sw", env=env, status=1).stderr
        assert "several devices" in choices and board.serial in choices
        assert "no such device" in eprof("adb", "-s", "other", "list", "sw", env=env, status=1).stderr
        transport = re.search(rf"{twin} \(--transport (\d+)\)", choices)[1]
        for choice in (("--transport", transport), ("-s", "tcp:localhost")):
            assert "page-faults" in eprof("adb", "list", "sw", *choice, env=env).stdout
    finally:
        board.adb("disconnect", twin)


@pytest.mark.parametrize("refusal, words", [
    ("adb: no devices/emulators found", "no device; plug one in"),
    ("adb: device unauthorized.\nTry 'adb kill-server' if that seems wrong.", "allow USB debugging"),
    ("error: device offline", "not ready (offline)"),
    ("error: insufficient permissions for device: missing udev rules?", "udev rule"),
    ("error: closed", "cannot run a shell on the device: error: closed"),
    (None, "install it"),
])
def test_devices_that_cannot_be_used(sanitized_eprof, refusal, words):
    if refusal:
        Path("adb").write_text(f'#!/bin/sh\necho "* daemon started\n{refusal}" >&2; exit 1\n')
        Path("adb").chmod(0o755)
    done = sanitized_eprof("adb", "--", "true", env={"PATH": Path.cwd()}, status=1)
    assert words in done.stderr and len(done.stderr.splitlines()) == 1


@pytest.fixture
def android(board, chores_on_board):
    """An app is chores under the package's name, which it must run as."""
    run_as = board.push(compile_program("run_as.c", target="arm64"))
    board.shell(f"cp {run_as} /usr/bin/run-as; chmod 4755 /usr/bin/run-as; mkdir -p {HOME}; "
                f"touch {HOME}/debuggable; chown 10123:10123 {HOME}; rm -f trace.eprof*; "
                f"for name in {PACKAGE} {PACKAGE}:render {PACKAGE}2; "
                f"do cp {chores_on_board} /usr/bin/$name; done")
    yield board
    board.shell(f"rm -rf {HOME} /usr/bin/run-as /usr/bin/{PACKAGE}* trace.eprof*")


@contextmanager
def app(board, name, chore):
    with board.start(f"exec run-as {PACKAGE} {name} ready {chore}={FOREVER}") as process:
        pid = ready_pid(process)
        try:
            yield
        finally:
            board.shell(f"kill {pid}")


def functions_in(trace):
    return {frame for _, frames, _ in stacks(trace) for frame in frames}


@pytest.mark.parametrize("user", ["root", "shell"])
def test_attaches_to_each_of_an_apps_processes(android, user):
    with (app(android, PACKAGE, "first"), app(android, f"{PACKAGE}:render", "second"),
          app(android, f"{PACKAGE}2", "maze")):
        done = android.shell(f"./eprof -F 200 --app {PACKAGE} --duration 1", user=user)
    assert done.stderr.endswith(f"to {TMP}/trace.eprof\n") and done.stderr.count("wrote") == 1
    assert functions_in(android.pull("trace.eprof")) & {"first", "second", "maze"} == {"first", "second"}
    assert android.shell(f"ls {HOME}").stdout == "debuggable\n"


def test_waits_for_the_app_and_stops_when_adb_goes(android):
    def state():
        return android.shell("./eprof info --json", status=None).stdout.replace(" ", "")

    with android.start(f"exec ./eprof -F 200 --app {PACKAGE}", user="shell") as client:
        assert "waiting for" in client.stderr.readline()
        with app(android, PACKAGE, "first"):
            wait_until(lambda: re.search(r'"samples":[1-9]', state()))
            client.kill()
            wait_until(lambda: '"finished":true' in state())
    assert "first" in functions_in(android.pull("trace.eprof"))
    assert android.shell(f"ls {HOME}").stdout == "debuggable\n"


def test_apps_that_the_shell_cannot_reach(android):
    android.shell(f"rm {HOME}/debuggable")
    profileable = android.shell(f"./eprof --app {PACKAGE}", user="shell", status=1)
    assert f"simpleperf record -g --app {PACKAGE}" in profileable.stderr
    absent = android.shell("./eprof --app com.example.absent", user="shell", status=1)
    assert "pm list packages" in absent.stderr
    assert "trace.eprof" not in android.shell("ls").stdout


def test_stat_counts_an_app(android):
    with app(android, PACKAGE, "first"):
        done = android.shell(f"./eprof stat -x, -e task-clock --app {PACKAGE} --duration 0.5", user="shell")
    assert float(done.stderr.splitlines()[-1].split(",")[0]) > 50
    assert android.shell(f"ls {HOME}").stdout == "debuggable\n"


def test_the_app_gets_a_pipe_and_never_the_output_file(android):
    with app(android, PACKAGE, "first"), android.start(f"exec ./eprof --app {PACKAGE}",
                                                       user="shell") as client:
        assert "Ctrl-C" in client.stderr.readline()
        output = android.shell(
            "for p in /proc/[0-9]*; do grep -qs -e --in-app $p/cmdline && [ ${p#/proc/} != $$ ] "
            "&& readlink $p/fd/1; done; true").stdout
    assert output.startswith("pipe:")
    wait_until(lambda: android.shell(f"ls {HOME}; pidof eprof", status=None).stdout == "debuggable\n")


def test_an_app_of_another_android_user_is_found_and_the_wait_for_one_ends(android):
    android.shell(f"chown 1010123:1010123 {HOME}")
    with app(android, PACKAGE, "first"):
        found = android.shell(f"./eprof --app {PACKAGE} --duration 0.5", user="shell").stderr
        refused = android.shell(f"./eprof --app {PACKAGE} --user 0 --duration 0.5", status=1).stderr
    assert "runs for Android user 10" in found and "add --user 10" in refused


# What init does when the shell sets the properties.
SETPROP = """#!/bin/sh
echo "$2" >/tmp/properties/$1
[ "$1" = security.perf_harden ] || exit 0
echo $(($2 ? 3 : 1)) >/tmp/properties/paranoid
[ "$2" = 1 ] || { limit=$(cat /tmp/properties/debug.perf_event_mlock_kb)
    echo ${limit:-516} >/tmp/properties/mlock; }
"""
INIT = (
    "cd /tmp/properties; while [ -d /tmp/properties ]; do cat mlock >/proc/sys/kernel/perf_event_mlock_kb; "
    "cat paranoid >/proc/sys/kernel/perf_event_paranoid; sleep 0.1; done 2>/dev/null")


@pytest.fixture
def hardened(board):
    Path("setprop").write_text(SETPROP)
    Path("getprop").write_text("#!/bin/sh\ncat /tmp/properties/$1\n")
    board.shell("mkdir -p /system/bin /tmp/properties")
    for name in "setprop", "getprop":
        board.shell(f"chmod 755 {board.push(name, f'/system/bin/{name}')}")
    board.shell("cd /tmp/properties; echo 3 >paranoid; echo 516 >mlock; echo 1 >security.perf_harden; "
                ": >debug.perf_event_mlock_kb; chmod 666 *; echo 3 >/proc/sys/kernel/perf_event_paranoid")
    with board.start(INIT) as init:
        yield board
        board.shell("rm -r /tmp/properties /system/bin/?etprop")
        init.wait()
    board.shell("cd /proc/sys/kernel; echo 1 >perf_event_paranoid; echo 516 >perf_event_mlock_kb")


def test_androids_properties_are_set_told_and_put_back(hardened):
    said = hardened.shell("rm -f trace.eprof*; su shell -c './eprof -- sleep 0.1'").stderr
    assert "set security.perf_harden to 0 and debug.perf_event_mlock_kb" in said and "ptrace" not in said
    assert info(hardened.pull("trace.eprof"))["facts"]["stack_copy"] == "32768"
    assert hardened.shell(
        "cd /tmp/properties; cat security.perf_harden debug.* paranoid mlock").stdout.split() == [
            "1", "3", "516"
        ]


def test_the_recorder_writes_the_page_on_the_device(board, chores_on_board):
    board.shell(f"./eprof --html page.html -- {chores_on_board} first=300")
    assert '"first"' in board.pull("page.html").read_text()
