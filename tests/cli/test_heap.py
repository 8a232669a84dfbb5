"""The heap profiler, on the host."""
import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import heaps
from support.build import HOST, PROGRAMS, TRIPLES, compile_program
from support.heaps import ROUNDS, by_function
from support.needs import require, unavailable
from support.recordings import needs_root
from support.run import run, wait_until
from support.stalls import SQL_JOB
from support.traces import folded


@pytest.fixture(scope="module")
def leaks():
    needs_root()
    return heaps.leaks()


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))


@pytest.fixture(scope="module")
def exact(eprof, leaks, tmp_path_factory):
    trace = tmp_path_factory.mktemp("heap") / "exact.eprof"
    eprof("--heap=1", "-o", trace, "--", leaks, "leak", ROUNDS)
    return trace


def test_every_block_gives_exact_leaks_and_the_peak(exact):
    heaps.check_planted(0, exact)
    peak = by_function("heap-peak", exact)
    assert peak["burst"] == 50 << 20 and peak["leak_by_new"] == 4000 * (ROUNDS // 4 + 1) and not peak["churn"]
    late = by_function("heap-peak", "--time", f"{moment_of(exact, 50 << 20) + 0.2},", exact)
    assert late["churn"] == 1 << 20 and late["leak_by_new"] == 4000 * ROUNDS and not late["burst"]


def moment_of(trace, size):
    text = run(heaps.eprof_for(), "script", "-F", "time,records", trace).stdout
    return float(re.search(rf"([\d.]+): \[heap\] allocates size={size} ", text)[1])


def test_time_gives_the_heap_at_that_moment(exact):
    live = by_function("heap-live", "--time", f",{moment_of(exact, 50 << 20) + 0.01}", exact)
    assert live["burst"] == 50 << 20 and live["leak_aligned"] == 5000 * (ROUNDS // 4 + 1)
    later = by_function("heap-total", "--time", f"{moment_of(exact, 50 << 20) + 0.01},", exact)
    assert later["leak_aligned"] == 5000 * (ROUNDS - ROUNDS // 4 - 1) and not later["fill_cache"]


def test_sampling_is_close_and_the_report_opens_with_the_answer(eprof, leaks):
    eprof("--heap", "--", leaks, "leak", ROUNDS)
    heaps.check_planted(0.2)
    assert not os.listdir("tmp")
    parts = {part.partition("\n")[0].partition(":")[0]: part for part in eprof("report").stdout.split("\n\n")}
    assert set(re.findall(r"(\w+) < main", parts["Kept growing"])) == set(heaps.PLANTED) - {"fill_cache"}
    assert "fill_cache" in parts["Filled once, and live at the end"] and "+-" in parts["Kept growing"]
    assert "map_arena" in next(part for title, part in parts.items() if title.startswith("Large anonymous"))
    assert "heap (" in parts["Resident"] and "cpu-clock" in parts or "cycles" in parts
    assert "eprof-heap" not in eprof("script").stdout.replace("eprof-heap-ring", "")


def test_small_blocks_are_estimated_without_bias(eprof, leaks):
    rounds = 3_000_000
    eprof("--heap", "--", leaks, "threads", rounds)
    truth = 2 * sum(16 + i * 37 % 500 for i in range(500)) * rounds / 500
    assert by_function("heap-total")["only_allocate(void*)"] == pytest.approx(truth, rel=0.04)
    assert not by_function("heap-live")["only_allocate(void*)"]


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
@pytest.mark.parametrize("is_preloaded", [False, True])
def test_the_whole_family_with_each_allocator(eprof, leaks, allocator, is_preloaded):
    library = Path("/usr/lib", TRIPLES[HOST], allocator)
    if not library.exists():
        unavailable(f"{allocator} is not installed")
    program = leaks if is_preloaded or not allocator else heaps.leaks(library)
    env = {"LD_PRELOAD": library if allocator else "libm.so.6"} if is_preloaded else {}
    assert eprof("--heap=1", "--", program, "behave", env=env).stdout == heaps.BEHAVES
    heaps.check_family()


def test_musl(eprof, leaks):
    Path("m.c").write_text("""#include <stdlib.h>
    void *volatile sink;
    __attribute__((noipa)) void keep(void) { sink = calloc(10, 10); sink = aligned_alloc(4096, 8192); }
    __attribute__((noipa)) void drop(void) { void *p; posix_memalign(&p, 512,
                                                                     50); free(realloc(sink = p, 900)); }
    int main(void) { for (int i = 0; i < 10; i++) keep(), drop(); }""")
    run(require("musl-gcc"), "-O1", "m.c", "-o", "m")
    eprof("--heap=1", "--", "./m")
    assert by_function("heap-live") == {"keep": 82920} and by_function("heap-total")["drop"] == 9500


def test_cxx_that_a_c_program_loads_later_keeps_its_new(eprof, leaks):
    Path("p.cc").write_text("""#include <new>
    char *volatile sink;
    extern "C" int plug() { sink = new char[321];
        try { sink = new char[1L << 60]; } catch (std::bad_alloc &) { return 7; } return 0; }""")
    run(require("g++"), "-O1", "-shared", "-fPIC", "p.cc", "-o", "p.so")
    eprof("--heap=1", "--", "/usr/bin/python3", "-S", "-c",
          "import ctypes; raise SystemExit(ctypes.CDLL('./p.so').plug())",
          status=7)
    assert by_function("heap-live")["plug"] == 321


def heaptrack(*command):
    """The bytes of all allocations, of the peak, and of the leaks."""
    run(require("heaptrack"), "--raw", "-o", "track", *command)
    (path,) = Path().glob("track*")
    text = run("zstd", "-dc",
               path).stdout if path.suffix == ".zst" else gzip.decompress(path.read_bytes()).decode()
    blocks, total, live, peak = {}, 0, 0, 0
    for words in map(str.split, text.splitlines()):
        if words[0] == "+":
            size = blocks[words[3]] = int(words[1], 16)
            total, live, peak = total + size, live + size, max(peak, live + size)
        elif words[0] == "-":
            live -= blocks.pop(words[1], 0)
    return total, peak, live


@pytest.mark.parametrize("name", ["sqlite3", "c++"])
def test_totals_and_leaks_agree_with_heaptrack_and_valgrind(eprof, leaks, name):
    command = (require("sqlite3"), ":memory:", SQL_JOB) if name == "sqlite3" else (
        require("clang-format"), PROGRAMS / "regex_use.cc")
    total, peak, live = heaptrack(*command)
    eprof("--heap=1", "--", *command)
    ours = [sum(by_function(f"heap-{event}").values()) for event in ("total", "peak", "live")]
    # heaptrack brings libstdc++, with its 72 KB for exceptions, and stops before the libraries' destructors.
    assert ours[:2] == pytest.approx([total, peak], abs=80_000) and ours[0] > 1_000_000
    assert ours[2] <= live + 80_000
    said = run(require("valgrind"), "--run-libc-freeres=no", "--run-cxx-freeres=no", *command).stderr
    # LLVM sizes its signal stack by the CPU's registers, and valgrind shows it an older CPU.
    slack = 0 if name == "sqlite3" else 48_000
    assert 0 <= ours[2] - int(re.search(r"in use at exit: ([\d,]+)", said)[1].replace(",", "")) <= slack


def test_exports_and_diff_are_in_bytes(eprof, leaks, exact):
    eprof("export", "-o", "h.pb.gz", exact)
    for column, expected in (("inuse_space", 16_000_000), ("alloc_objects", ROUNDS)):
        top = run(require("go"), "tool", "pprof", "-top", "-unit=B", f"-sample_index={column}",
                  "h.pb.gz").stdout
        assert re.search(rf"^ *{expected}B? .* leak_by_new$", top, re.M)
    for form in ("speedscope", "firefox"):
        assert '"bytes"' in eprof("export", "-f", form, exact).stdout
    eprof("export", "-o", "copy.eprof", exact)
    assert folded(eprof, "copy.eprof") == folded(eprof, exact)
    eprof("--heap=1", "--", leaks, "leak", ROUNDS // 2)
    change = json.loads(eprof("diff", "--json", "trace.eprof", exact).stdout)
    (row,) = (row for row in change["functions"] if row["name"] == "leak_by_new")
    assert (change["unit"], row["old"], row["new"], row["verdict"]) == ("bytes", 8_000_000, 16_000_000,
                                                                        "slower")


def test_a_block_older_than_the_window_keeps_its_stack(eprof, leaks):
    eprof("--heap", "--keep", "300ms", "--", leaks, "old", "1500")
    assert by_function("heap-live", "trace-1.eprof")["fill_cache"] == 8 << 20
    assert not by_function("heap-total", "trace-1.eprof")


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL])
def test_the_program_outlives_a_stalled_recorder_and_lost_frees_are_no_leaks(eprof, leaks, blow):
    with eprof.start("--heap=1", "--", leaks, "stall", "300000", stdin=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(blow)
        recorder.stdin.write("\n")
        recorder.stdin.flush()
        assert recorder.stdout.readline() == "done\n"
        recorder.send_signal(signal.SIGCONT)
        said = recorder.communicate("\n")[1]
    if blow == signal.SIGKILL:
        eprof("--heap", "--", leaks, "one")
        assert not os.listdir("tmp")
        return
    assert "missing from the heap" in said and "are uncertain" in eprof("report").stdout
    assert by_function("heap-live")["outlive_stall(long)"] <= 8 * 300000
    shutil.copy("trace.eprof", "copy.eprof")
    doubted = [set(re.findall(r"so (\d+) bytes", " ".join(eprof("report", *files).stdout.split())))
               for files in (["trace.eprof"], ["trace.eprof", "copy.eprof"])]
    assert len(doubted[0]) == 1 and doubted[1] == doubted[0]


def test_workers_that_are_killed_lose_nothing_of_their_parents(eprof, leaks):
    said = eprof("--heap=1", "--", leaks, "kill", "30").stderr
    assert "missing from the heap" not in said and "uncertain" not in eprof("report").stdout
    assert by_function("heap-live")["fill_cache"] == 16 << 20


def test_what_short_lived_children_leave_is_no_growth(eprof, leaks):
    eprof("--heap", "--", "sh", "-c", f"for i in $(seq 20); do {leaks} old 20; done")
    report = eprof("report", "--comms", "leaks").stdout
    assert "No stack kept growing" in report and "had not freed when they exited" in report


def test_a_copy_of_a_range_ends_where_the_range_does(eprof, exact):
    moment = re.search(r"Peak .* at \+([\d.]+) s", eprof("report", exact).stdout)[1]
    eprof("export", "--time", f"0,{moment}", "-o", "part.eprof", exact)
    until_then = by_function("heap-total", "--time", f"0,{moment}", exact)
    assert by_function("heap-total", "part.eprof") == until_then
    assert by_function("heap-total", "part.eprof") != by_function("heap-total", exact)
    rest = eprof("export", "--time", f"{moment},", "-o", "rest.eprof", exact)
    assert "from the recording's start" in rest.stderr


def test_the_library_stays_for_a_process_that_outlives_the_recording(eprof, leaks):
    eprof("--heap", "--", "sh", "-c", "(until [ -e go ]; do sleep 0.05; done; mv go gone) >log 2>&1 &")
    Path("go").touch()
    wait_until(Path("gone").exists)
    assert Path("log").read_text() == "" and len(os.listdir("tmp")) == 1


def test_what_cannot_be_seen_is_said(eprof, leaks):
    static = compile_program("hits.c", "-static")
    assert "it is static" in eprof("--heap", "--", static, status=1).stderr
    assert "running process cannot be seen" in eprof("--heap", "-p", os.getpid(), status=2).stderr
    shutil.copy(leaks, "setuid")
    os.chown("setuid", 1, 1)
    os.chmod("setuid", 0o4755)
    assert "setuid" in eprof("--heap", "--", "./setuid", status=1).stderr
    assert os.listdir("tmp") == [] and not Path("trace.eprof").exists()
    eprof("--heap", "--", "env", "-i", leaks, "one")
    assert "the heap of leaks is not seen" in eprof("export", "-f", "folded").stderr


def test_the_command_that_is_checked_is_the_one_that_runs(eprof, leaks):
    static = compile_program("hits.c", "-static")
    for folder, program, mode in (("first", static, 0o644), ("second", leaks, 0o755)):
        os.mkdir(folder)
        os.chmod(shutil.copy(program, f"{folder}/leaks"), mode)
    eprof("--heap=1", "--", "leaks", "leak", ROUNDS, env={"PATH": "first:second"})
    heaps.check_planted(0)


def test_a_file_that_is_remapped_is_no_anonymous_mapping(eprof, leaks):
    script = ("import mmap; file = open('data', 'w+b'); file.truncate(4096); kept = mmap.mmap({}, 4096, {}); "
              "kept.resize(77 << 20)")
    for fd, flags, is_listed in (("file.fileno()", "mmap.MAP_SHARED", False), (-1, "mmap.MAP_PRIVATE", True)):
        eprof("--heap", "--", sys.executable, "-c", script.format(fd, flags))
        assert ("77.0 MiB" in eprof("report").stdout) == is_listed
