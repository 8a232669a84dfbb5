"""Recording instruction trace under the kernel's own CoreSight drivers, and decoding it on the host, which
has none of the board's files."""
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import coresight
from support.board import TMP
from support.build import compile_program
from support.recordings import info
from support.run import wait_until

FIB_6, FIB_10, FIB_20, FIB_27 = 25, 177, 21_891, 635_621  # calls
CPU1 = "/sys/devices/system/cpu/cpu1/online"


class Rig:
    def __init__(self, board, eprof):
        self.board, self.eprof = board, eprof
        self.program = compile_program("known_calls.cc", "-static-libstdc++", "-static-libgcc",
                                       target="arm64", name="calls")
        board.push(self.program)

    def record(self, arguments, **options):
        """Leaves trace.eprof here, and gives what eprof said."""
        said = self.board.shell(f"./eprof {arguments}", **options).stderr
        self.board.pull("trace.eprof")
        return said

    def table(self, *arguments):
        """Each function's row of `etm calls`, and what that said."""
        done = self.eprof("etm", "calls", "--json", *arguments)
        return {row["function"]: row for row in json.loads(done.stdout)["functions"]}, done.stderr

    def calls(self, function, *arguments):
        return self.table(*arguments)[0].get(function, {"calls": 0})["calls"]

    def stacks(self, *arguments):
        lines = self.eprof("export", "--format", "folded", *arguments).stdout.splitlines()
        return [line.rpartition(" ")[0] for line in lines]

    def assert_is_whole(self, function, calls):
        table, said = self.table()
        assert table[function]["calls"] == calls and " gap" not in said and "lost" not in said
        assert not [stack for stack in self.stacks() if "[truncated]" in stack and function in stack]


@pytest.fixture(scope="module", params=["board_coresight", "board_7"])
def rig(request, eprof):
    return Rig(request.getfixturevalue(request.param), eprof)


@pytest.fixture(scope="module")
def rig_6(board_coresight, eprof):
    return Rig(board_coresight, eprof)


@pytest.fixture(scope="module")
def rig_7(board_7, eprof):
    return Rig(board_7, eprof)


@pytest.mark.parametrize("command, function, calls", [
    ("./calls fib 20", "fib", FIB_20),
    ("./calls naps 200", "fib", 200 * FIB_10),
    ("./calls signals 100", "tick", 100),
    ("./calls throws 5", "thrower", 20),
    ("./calls late 50", "adler32", 50),
    ("taskset 1 ./calls threads 20", "fib", 2 * FIB_20),
    ("taskset 1 sh -c './calls fib 20; ./calls fork 20; true'", "fib", 3 * FIB_20),
])
def test_a_run_on_one_core_is_kept_whole(rig, command, function, calls):
    rig.record(f"--etm -- {command}")
    rig.assert_is_whole(function, calls)


def test_a_run_that_outgrows_the_buffer_is_kept_whole(rig):
    rig.record("--etm -- ./calls fib 27")
    assert info()["aux_bytes"] > 3 << 20
    rig.assert_is_whole("fib", FIB_27)


def test_a_forked_child_has_its_parents_callers(rig_7):
    rig_7.record("--etm -- taskset 1 ./calls fork 6")
    assert all(
        re.match(r"calls;_start;.*;main;forks;frame;fib", stack) for stack in rig_7.stacks()
        if "fib" in stack)


@pytest.mark.parametrize("scene", ["threads", "fork"])
def test_two_cores_are_exact_or_say_what_is_missing(rig, scene):
    for _ in range(4):
        rig.record(f"--etm -- ./calls {scene} 20")
        calls = rig.calls("fib")
        assert calls == 2 * FIB_20 or (calls < 2 * FIB_20 and info()["lost"] > 0)


def test_code_is_found_across_forks_and_execs_on_two_cores(rig):
    said = rig.record("--etm -- sh -c './calls fib 20; ./calls fib 20; true'")
    assert "nothing is known to be mapped" not in said + rig.table()[1]
    assert re.search(r"traced (\d+) ", said)[1] == re.search(r"instructions (\d+)",
                                                             rig.eprof("etm", "count").stdout)[1]


@pytest.mark.parametrize("mode", ["--etm", "--etm=counts"])
def test_every_view_gives_the_share_of_a_run_with_gaps(rig, mode):
    said = rig.record(f"{mode} -m ,1M --etm-flush-interval 0 -- taskset 1 ./calls greedy 27")
    views = [("report", ), ("etm", "count"),
             ("export", "--format", "autofdo", "--debug-dir", Path(rig.program).parent)]
    for text in (said, *(done.stdout + done.stderr for done in (rig.eprof(*view) for view in views))):
        assert 5 < float(re.search(r"[Oo]nly ([\d.]+)% of .* has trace", text)[1]) < 80
    assert info()["lost"] > 0


def test_a_sink_that_whole_cpus_share_is_emptied_with_a_gap_that_is_told(rig_7):
    said = rig_7.record("--etm -C 0 -- taskset 1 ./calls fib 27")
    assert "has trace" in said and "buffer was full" not in said and rig_7.calls("fib") > FIB_27 / 2


@pytest.mark.parametrize("arguments", [
    "-e cs_etm/retstack/u", "-e cs_etm/branch_broadcast,timestamp=0,contextid=0/u", "--etm --per-thread",
    "-e cs_etm/@tmc_etr0/u"
])
def test_each_setting_gives_the_same_calls(rig, arguments):
    rig.record(f"{arguments} -- ./calls fib 20")
    rig.assert_is_whole("fib", FIB_20)


def test_attaching_traces_the_rest_of_a_run(rig_7):
    with rig_7.board.start("./calls await 10", stdin=subprocess.PIPE) as program:
        program.stdout.readline()
        with rig_7.board.start("./eprof --etm -p calls") as recorder:
            assert "Ctrl-C" in recorder.stderr.readline()
            program.stdin.close()
            assert recorder.wait() == 0
    rig_7.board.pull("trace.eprof")
    assert rig_7.calls("fib") == FIB_10


def test_filters_imply_etm_and_keep_what_they_name(rig):
    rig.record("--filter tick -- ./calls signals 100")
    assert (rig.calls("tick"), rig.calls("main")) == (100, 0)
    rig.record("--filter /bin/busybox,./calls -- ./calls fib 10")
    assert (rig.calls("fib"), rig.calls("__libc_start_main")) == (FIB_10, 0)
    rig.record("--filter 'start tick, stop tock' -- ./calls rounds 3")
    assert (rig.calls("fib"), rig.calls("main")) == (3 * FIB_6, 0)


def test_other_events_strobe_the_trace(rig_7):
    rig_7.record("-e cs_etm/aux-action=start-paused/u -e syscalls:sys_enter_getpid/aux-action=resume/ "
                 "-e syscalls:sys_enter_getppid/aux-action=pause/ -- taskset 1 ./calls rounds 4")
    assert (rig_7.calls("fib"), rig_7.calls("tock")) == (4 * FIB_6, 0)


def test_counts_give_the_same_profile_from_a_file_that_does_not_grow(rig_6):
    profile = ("export", "--format", "autofdo", "--debug-dir", Path(rig_6.program).parent, "--dso", "calls")
    sizes = []
    for size in 10, 20:
        rig_6.record(f"--etm=counts -- ./calls fib {size}")
        sizes.append(Path("trace.eprof").stat().st_size)
    counted = rig_6.eprof(*profile).stdout
    rig_6.record("--etm -- ./calls fib 20")
    assert rig_6.eprof(*profile).stdout == counted != "" and sizes[1] < 1.2 * sizes[0]


def test_a_trigger_ends_the_snapshot_at_its_function_with_true_times(rig):
    assert rig.record("--trigger report_error -- ./calls trigger 20").count("saved a snapshot") == 1
    fib = rig.table()[0]["fib"]
    assert fib["calls"] == FIB_20 and 0 < fib["ns"]["total"] < info()["duration_ns"]
    assert any(stack.endswith("main;trigger;report_error") for stack in rig.stacks("--event", "snapshot"))


def test_a_crash_is_saved_with_its_callers_and_keeps_its_status(rig):
    assert "snapshot at a crash" in rig.record("--snapshot=16K -- taskset 1 ./calls crash 20",
                                               status=128 + 11)
    in_fib = [stack for stack in rig.stacks() if "fib" in stack]
    assert 0 < rig.calls("fib") < FIB_20 and any("_start;" in stack and ";main;crash;frame;fib" in stack
                                                 for stack in in_fib)


def test_sigusr2_saves_a_snapshot(rig_7):
    with rig_7.board.start("echo $$; exec ./eprof --snapshot -- taskset 1 ./calls await 10",
                           stdin=subprocess.PIPE) as recorder:
        pid = int(recorder.stdout.readline())
        recorder.stdout.readline()
        rig_7.board.shell(f"kill -USR2 {pid}")
        assert "snapshot at SIGUSR2" in recorder.stderr.readline()
        rig_7.board.shell("kill -KILL $(pidof calls)")
        recorder.wait()
    rig_7.board.pull("trace.eprof")
    assert rig_7.calls("fib") == FIB_10


def test_a_core_that_is_offline_takes_no_timestamps_away(rig):
    rig.board.shell(f"echo 0 >{CPU1}")
    try:
        rig.record("--etm -- ./calls fib 20")
    finally:
        rig.board.shell(f"echo 1 >{CPU1}")
    assert rig.board.devices.register(0, coresight.TRCCONFIGR) & 0x840 == 0x840  # timestamps and context IDs
    rig.assert_is_whole("fib", FIB_20)


def test_timestamps_are_slow_where_the_kernel_allows_that(rig_7):
    rig_7.record("--etm -- taskset 1 ./calls fib 6")
    assert rig_7.board.devices.register(0, coresight.TRCCNTRLDVR0) > 1000


def test_files_that_the_boards_perf_wrote_decode_as_perf_decodes_them(rig):
    script = rig.board.shell("perf record -q -N -e cs_etm//u -- taskset 1 ./calls fib 10 && "
                             "perf script --itrace=b -F ip,sym,addr,symoff").stdout
    Path(f"root{TMP}").mkdir(parents=True)
    shutil.copy(rig.program, f"root{TMP}")
    assert len(re.findall(r"=> +\w+ fib\+0x0$", script, re.M)) == FIB_10
    assert rig.calls("fib", "--symfs", "root", rig.board.pull("perf.data")) == FIB_10


def test_a_real_program_is_traced_whole(rig_7):
    query = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 37) select i from n"
    said = rig_7.record(f'--etm -- taskset 1 sqlite3 :memory: "{query}"')
    assert "lost" not in said and rig_7.calls("sqlite3_column_text") == 37


def test_one_adb_command_records_and_reports_instruction_trace(rig_7):
    report = rig_7.eprof("adb", "--etm", "--", f"{TMP}/calls", "fib", 20, env=rig_7.board.env).stdout
    assert "fib" in report and Path("trace.html").exists() and rig_7.calls("fib") == FIB_20


def test_a_unit_that_another_session_holds_is_a_failure_with_its_cause(rig):
    with rig.board.start(
            "echo $$; exec ./eprof -o other.eprof --etm --filter 'vfs_read@[kernel]' -C 1") as other:
        pid = int(other.stdout.readline())
        wait_until(lambda: "Ctrl-C" in other.stderr.readline())
        done = rig.board.shell("./eprof --etm -- echo ran", status=1)
        rig.board.shell(f"kill {pid}")
        other.wait()
    assert "another program holds its PMU" in done.stderr and not done.stdout


@pytest.mark.parametrize("arguments, status, message", [
    ("--filter fib,tick,tock,frame,worker -- ./calls fib 6", 2, "comparators for 4 ranges"),
    ("--filter nothing -- ./calls fib 6", 2, "has no function 'nothing'"),
    ("--filter 'fib, start tick' -- ./calls fib 6", 2, "cannot mix ranges"),
    ("--trigger nothing -- ./calls fib 6", 2, "has no function 'nothing'"),
    ("--etm --per-thread -p adbd", 2, "several threads would share one sink"),
    ("-e cs_etm/cycacc/u -- true", 2, "cannot do cycacc"),
])
def test_refusals_name_the_cause(rig_6, arguments, status, message):
    said = rig_6.board.shell(f"./eprof {arguments}", status=status).stderr
    assert message in said and said.count("\n") == 1


def test_firmware_that_forbids_trace_is_named(rig_6):
    with rig_6.board.devices.units_with(coresight.TRCAUTHSTATUS, 0x88):
        assert "firmware forbids trace" in rig_6.board.shell("./eprof --etm -- true", status=1).stderr
