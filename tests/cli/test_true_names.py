"""eprof is right, or says that it cannot know: after losses, with a host's files, and through an export."""
import os
import shutil
import signal
import struct
import subprocess
import time
import zlib
from pathlib import Path

import pytest

from support import perf_data as pd
from support.build import compile_program
from support.needs import require
from support.recordings import STEERED, proceed, stacks
from support.run import run

SECRET = "hunter2hunter2"
SPIN = """#include <time.h>
volatile long sum;
#define SPIN for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) \\
    for (int i = 0; i < 200000; i++) sum += i
"""
# Only .debug_frame tells where middle's return address is.
MIDDLE = """.cfi_sections .debug_frame
.globl middle
.type middle, @function
middle: .cfi_startproc
    mov $40, %eax
    imul $1, %rax, %rax
    xor %ebp, %ebp
    sub %rax, %rsp
    .cfi_def_cfa_offset 48
    call leaf
    ud2
    .cfi_endproc
.size middle, . - middle
.section .note.GNU-stack, "", @progbits
"""


def build(output, source, *flags):
    Path("app.c").write_text(SPIN + source)
    run(require("gcc"), "-O1", "-g", "-o", output, "app.c", *flags)


def count(text, path="trace.eprof", *options):
    return sum(weight for _, frames, weight in stacks(path, *options) if text in ";".join(frames))


def unpacked(path):
    data, at, content = Path(path).read_bytes(), 12, b""
    while at < len(data):
        size, = struct.unpack_from("<I", data, at + 12)
        content += zlib.decompress(data[at + 20:at + 20 + size], -15)
        at += 20 + size
    return content


def test_a_library_and_a_name_that_changed_during_a_loss(eprof):
    for name in ("first", "second"):
        build(f"lib{name}.so", f"void {name}(long n) {{ while (n--) sum++; }}", "-shared", "-fPIC")
    with eprof.start("--", compile_program("swaps_library.c", "-ldl"), stdout=subprocess.PIPE,
                     **STEERED) as recorder:
        for next_state in (signal.SIGSTOP, signal.SIGCONT):
            assert recorder.stdout.readline() == "waiting\n"
            recorder.send_signal(next_state)
            proceed(recorder)
        assert recorder.wait() == 0
    assert count("call_second;first") == count("call_first;second") == 0
    assert count("call_first;first") and count("call_second;second")
    assert {thread for thread, frames, _ in stacks() if "second" in frames} == {"after"}


def test_a_failed_unwind_keeps_no_data_and_is_repaired_once(eprof):
    Path("middle.S").write_text(MIDDLE)
    Path("debug").mkdir()
    build("debug/app", """#include <stdlib.h>
        #include <string.h>
        void middle(void);
        void leaf(void) { SPIN; exit(0); }
        __attribute__((noinline)) void outer(char *copy) { middle(); sum += *copy; }
        int main(void) { char copy[64]; outer(strcpy(copy, getenv("TOKEN"))); }""", "middle.S")
    run(require("strip"), "-o", "app", "debug/app")
    eprof("--", "./app", env={**os.environ, "TOKEN": SECRET})
    assert count("[truncated]") > 50 and SECRET[:7].encode() not in unpacked("trace.eprof")
    whole = count("main;outer;middle;leaf", "trace.eprof", "--debug-dir", "debug")
    assert whole > 50
    eprof("export", "-o", "copy.eprof")
    eprof("export", "--debug-dir", "debug", "-o", "repaired.eprof", "copy.eprof")
    for path in ("copy.eprof", "repaired.eprof"):
        assert stacks(path, "--debug-dir", "debug") == stacks("trace.eprof", "--debug-dir", "debug")


def test_a_file_without_a_build_id_must_have_the_recorded_code(eprof):
    source = "void %s(void) { SPIN; sum ^= %d; }\nint main(void) { %s(); }"
    for folder, name, constant in (("right", "ran", 5), ("wrong", "never_ran", 6)):
        Path(folder).mkdir()
        build(f"{folder}/app", source % (name, constant, name), "-Wl,--build-id=none", "-fno-inline")
    run(require("strip"), "-o", "app", "right/app")
    eprof("--", "./app")
    shutil.copy("wrong/app", "app")
    rebuilt = eprof("export", "--format", "folded")
    assert "never_ran" not in rebuilt.stdout and "its code is not that of the recorded" in rebuilt.stderr
    both = eprof("export", "--format", "folded", "--debug-dir", "wrong", "--debug-dir", "right")
    assert "main;ran" in both.stdout and "cannot be shown" not in both.stderr


def test_a_perf_data_names_what_it_cannot_prove(eprof):
    build("app", "int main(void) { return 0; }", "-Wl,--build-id=none")
    event, pid = pd.Event(), os.getpid()
    Path("perf.data").write_bytes(pd.perf_file([event], [
        event.mmap(1, 0x1000, 0x1000, str(Path("app").resolve()), pid, offset=0x1000),
        event.mmap(2, 0x5000, 0x1000, "//anon", pid), event.sample(3, 0x1050, pid),
        event.sample(4, 0x5000, pid)], {6: pd.string(os.uname().machine)}))
    perf_map = Path(f"/tmp/perf-{pid}.map")
    perf_map.write_text("5000 10 compiled\n")
    try:
        done = eprof("export", "--format", "folded", "perf.data")
    finally:
        perf_map.unlink()
    assert "compiled" in done.stdout
    assert f"{perf_map}, which cannot be shown" in done.stderr and "app, which cannot be shown" in done.stderr


@pytest.mark.parametrize("age", [7 * 86400, -60], ids=["earlier", "later"])
def test_a_reader_leaves_the_map_of_another_process(eprof, age):
    build("app", r"""#include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            void *code = mmap((void *)0x200000000, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
            memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6);
            ((void (*)(long))code)(200000000);
            printf("%d", getpid());
        }""")
    perf_map = Path(f"/tmp/perf-{eprof('--', './app').stdout}.map")
    perf_map.write_text("200000000 100 another\n")
    try:
        os.utime(perf_map, (time.time() - age,) * 2)
        done = eprof("export", "--format", "folded")
        assert "[jit]" in done.stdout and "another" not in done.stdout
        assert ("--debug-dir /tmp" in done.stderr) == (age < 0)
        shutil.copy(perf_map, ".")
        assert count("another", "trace.eprof", "--debug-dir", ".")
    finally:
        perf_map.unlink()


@pytest.mark.parametrize("verb", [("annotate", "--no-asm"), ("report", "--lines"),
                                  ("report", "--sort", "srcline")], ids=" ".join)
def test_an_edited_source_is_named(eprof, verb):
    build("app", "int main(void) { SPIN; }")
    eprof("--", "./app")
    for age, is_edited in ((60, False), (-60, True)):
        os.utime("app.c", (time.time() - age,) * 2)
        done = eprof(*verb)
        assert ("is newer than" in done.stdout + done.stderr) == is_edited


def test_a_file_that_does_not_fit_in_memory_is_not_called_missing(eprof):
    build("app", "const char big[100 << 20] = {1}; int main(int count) { SPIN; return big[count]; }")
    told = run("sh", "-c", f"ulimit -S -v 90000; exec {eprof} -- sh -c 'ulimit -S -v unlimited; exec ./app'")
    assert "not found" not in told.stderr and "could not be opened or mapped" in told.stderr
    assert "raise `ulimit -v`" in told.stderr


def test_annotate_suggests_a_function_in_a_scope(eprof):
    build("app", """void blur(void) __asm__("_ZN3img4blurEv");
        void blur(void) { SPIN; }
        int main(void) { blur(); }""", "-fno-inline")
    eprof("--", "./app")
    assert "did you mean 'img::blur()'?" in eprof("annotate", "blur", status=1).stderr
    assert "img::blur() in app" in eprof("annotate", "img::blur()").stdout
