"""The executables that build.sh makes, and the rules by which it makes and lints them."""
import shutil
from pathlib import Path

import pytest

from support.build import HOST, TRIPLES, eprof_for
from support.needs import ROOT, require
from support.run import Program, run

VERSION = (ROOT / ".build/version").read_text().strip()
MAIN = '#include "base/answer.h"\n\nint main(void)\n{\n    return ANSWER;\n}\n'
SIZE_PROBE = """#include "base/answer.h"
#ifndef __OPTIMIZE_SIZE__
#define __OPTIMIZE_SIZE__ 0
#endif
int for_size(void) { return __OPTIMIZE_SIZE__; }
"""
EMBEDDER = r'''
__asm__(".section .rodata\n.globl page\npage: .incbin \"report/page.html\"\n.text");
'''


@pytest.mark.parametrize("variant", [*TRIPLES, "system"])
def test_runs(variant):
    assert eprof_for(variant)("--version").stdout == f"eprof {VERSION}\n"


@pytest.mark.parametrize("target", TRIPLES)
def test_is_static_small_and_fits_any_page_size(target):
    eprof = eprof_for(target)
    headers = run(require("readelf"), "-lSdW", eprof).stdout
    assert not [word for word in ("INTERP", "NEEDED", ".symtab", "RWE") if word in headers]
    assert eprof.path.stat().st_size <= 1280 << 10
    alignments = {int(line.split()[-1], 16) for line in headers.splitlines() if " LOAD " in line}
    assert alignments == {0x1000 if target == "x86_64" else 0x10000}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture
def build_sh():
    """The build scripts, around a tiny program in the working directory."""
    shutil.copytree(ROOT / ".build", ".build")
    for name in ("build.sh", ".clang-format", ".clang-tidy"):
        shutil.copy(ROOT / name, name)
    write("prof.c", MAIN)
    write("include/base/answer.h", "#define ANSWER 3\n")
    return Program("./build.sh")


def test_rebuilds_only_after_a_change(build_sh):
    built = Path(f"build/{HOST}/eprof")
    build_sh()
    first = built.stat().st_mtime_ns
    build_sh()
    assert built.stat().st_mtime_ns == first
    write("include/base/answer.h", "#define ANSWER 4\n")
    build_sh()
    run(built, status=4)


def test_follows_embedded_and_removed_files(build_sh):
    write("include/base/answer.h", "extern const char page[];\n#define ANSWER page[0]\n")
    write("report/embed.c", EMBEDDER)
    for text in "AB":
        write("report/page.html", text)
        build_sh()
        run(f"build/{HOST}/eprof", status=ord(text))
    Path("report/embed.c").unlink()
    assert "undefined reference" in build_sh(status=2).stderr


def test_a_hot_file_keeps_its_speed_wherever_it_moves(build_sh):
    write("include/base/answer.h", "int for_size(void);\n#define ANSWER for_size()\n")
    write("report/a.c", "/* HOT FILE */\n" + SIZE_PROBE)
    Path("record").mkdir()
    for place in ("report/a.c", "record/b.c"):
        Path("report/a.c").rename(place)
        build_sh()
        run(f"build/{HOST}/eprof", status=0)
    write("record/b.c", SIZE_PROBE)
    build_sh()
    run(f"build/{HOST}/eprof", status=1)


def test_refuses_an_executable_over_the_limit(build_sh):
    write("include/base/answer.h", "static volatile char big[1280 << 10] = {1};\n#define ANSWER big[0]\n")
    assert "over the limit" in build_sh(status=2).stderr
    assert not Path(f"build/{HOST}/eprof").exists()


@pytest.mark.parametrize("path, text, complaint", [
    ("decode/elf/a.c", "int  spaced;\n", "clang-format"),
    ("decode/elf/a.c", "#define TWICE(x) x * 2\n", "bugprone-macro-parentheses"),
    ("include/decode/elf/a.h", '#include "record/ring.h"\n', "decode/elf may not include record"),
    ("decode/model/a.h", '#include "decode/unwind/a.h"\n', "decode/model may not include decode/unwind"),
    ("decode/etm/a.h", '#include <decode/spe/a.h>\n', "decode/etm may not include decode/spe"),
    ("decode/elf/a.h", '#include "../model/a.h"\n', "by its path from the top"),
    ("decode/new/a.h", "", "no place in LAYERS"),
    ("report/a.h", '#include "prof.c"\n', "report may not include prof.c"),
    ("report/a.h", '#include "base/private.h"\n', "is private to base"),
    ("record/a.h", '#include "report/tree.h"\n', "record may not include report"),
    ("arch/a.h", '#include "decode/elf/image.h"\n', "arch may not include decode/elf"),
    ("report/a.h", "#include <gelf.h>\n", "only decode/elf may use"),
    ("decode/elf/a.h", "#define MINE ARCH_ARM\n", "a.h:1: error: ARCH_ARM names a CPU"),
    ("record/a.h", "/* one\n * two */\n#define LINK ARM64_LR\n", "a.h:3: error: ARM64_LR names a CPU"),
    ("include/base/a.h", "#define MINE EM_AARCH64\n", "EM_AARCH64 names a CPU"),
    ("record/a.h", "#ifdef __x86_64__\n#endif\n", "__x86_64__ names a CPU"),
    ("report/a.h", "void decode_arm64(void);\n", "decode_arm64 names a CPU"),
    ("report/a.h", '#define MINE arch_by_name("arm")\n', '"arm" names a CPU'),
    ("a.sh", "#!/bin/sh\nrm $1\n", "SC2086"),
])
def test_lint_finds(build_sh, path, text, complaint):
    require("clang-tidy")
    run(require("git"), "init")
    write("base/private.h", "")
    write(path, text)
    assert complaint in build_sh("lint", path, status=1).stdout


def test_lint_allows_a_cpu_in_arch_and_in_prose(build_sh):
    require("clang-tidy")
    run(require("git"), "init")
    write("arch/arm64/a.h", '#define ARM64_NAME "arm64"\n')
    write("include/arch/a.h", "#define MINE EM_AARCH64\n")
    write("report/a.h", '/* As on arm64. */\n#define NOTE "eprof runs on arm64"\n#define NONE ARCH_UNKNOWN\n')
    assert "3 files, clean" in build_sh("lint", "arch", "include/arch", "report").stdout
