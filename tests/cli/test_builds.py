"""Names, lines and stacks for programs as real builds leave them, and perf.data as people send it."""
import csv
import gzip
import lzma
import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from support.build import HOST, PROGRAMS, TRIPLES
from support.images import query
from support.languages import grade, user_stacks
from support.needs import corpus, require
from support.recordings import info, needs_root
from support.run import run

TRACE = "trace.eprof"
WHOLE = r"_start;.*;main;run;work"
SOURCE = PROGRAMS / "built_oddly.c"


def cc(*arguments, compiler="gcc"):
    run(require(compiler), "-O2", "-g", "-Wl,--build-id", *arguments)


def exact_share(*options):
    stacks = user_stacks(TRACE, *options)
    return 100 * sum(count
                     for stack, count in stacks.items() if re.fullmatch(WHOLE, stack)) / sum(stacks.values())


@pytest.fixture
def stripped(eprof):
    """A trace of a stripped program that is gone, and the program's unstripped build."""
    cc(SOURCE, "-o", "unstripped")
    run("strip", "-o", "app", "unstripped")
    eprof("--", "./app")
    os.remove("app")
    os.mkdir("files")
    assert exact_share() == 0


def test_a_build_under_another_name_is_found_by_its_id(stripped):
    shutil.move("unstripped", "files/busybox_unstripped")
    assert exact_share("--debug-dir", "files") > 90


@pytest.mark.parametrize("given", ["files", "files/symbols.zip"])
def test_debug_files_in_a_zip_archive(stripped, given):
    run("objcopy", "--only-keep-debug", "unstripped", "app.dbg")
    with zipfile.ZipFile("files/symbols.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("app.dbg", "x86_64/app.dbg")
    assert exact_share("--debug-dir", given) > 90


@pytest.mark.parametrize("compressor", ["gzip", "xz", "zstd"])
def test_a_compressed_file_is_read(stripped, compressor):
    shutil.move("unstripped", "files/app")
    run(require(compressor), "files/app")
    Path("files/app").unlink(missing_ok=True)
    assert exact_share("--debug-dir", "files") > 90


def test_names_and_lines_each_come_from_the_copy_that_has_them(stripped):
    run("objcopy", "--strip-all", "--keep-section=.debug*", "unstripped", "files/app")
    run("objcopy", "--strip-debug", "unstripped", "files/app.sym")
    assert exact_share("--debug-dir", "files") > 90
    assert any("work (built_oddly.c:" in stack
               for stack in user_stacks(TRACE, "--debug-dir", "files", "--lines"))


@pytest.mark.parametrize("is_on_device", [True, False])
@pytest.mark.parametrize("move", ["-Wl,-Ttext-segment=0x30000000", "-Wl,-z,noseparate-code"])
def test_a_program_that_was_moved_after_its_debug_file_was_made(eprof, move, is_on_device):
    same_id = "-Wl,--build-id=0x5eed0011223344556677"
    os.mkdir("files")
    cc(SOURCE, same_id, "-o", "files/app.debug")
    cc(SOURCE, same_id, move, "-s", "-o", "app")
    eprof("--", "./app")
    if not is_on_device:
        os.remove("app")
    assert exact_share("--debug-dir", "files") > 90
    assert any("work (built_oddly.c:" in stack
               for stack in user_stacks(TRACE, "--debug-dir", "files", "--lines"))


@pytest.mark.parametrize("compiler, version, packer", [
    ("gcc", 4, None), ("gcc", 5, None), ("clang", 4, None), ("clang", 5, None), ("gcc", 4, "dwp"),
    ("clang", 4, "llvm-dwp"), ("clang", 5, "llvm-dwp")])
def test_split_dwarf_gives_the_lines_and_inlined_calls_of_whole_dwarf(eprof, compiler, version, packer):
    Path("other.c").write_text("int other(int n) { return n * 3; }")
    for name, flags in ("whole", ()), ("split", ("-gsplit-dwarf",)):
        cc("-c", f"-gdwarf-{version}", *flags, "other.c", SOURCE, compiler=compiler)
        cc("other.o", "built_oddly.o", "-Wl,--build-id=0x5eed001122334455", "-o", name)
    shutil.copy("split", "app")
    eprof("--", "./app")
    if packer:
        run(require(packer), "-o", "app.dwp", "other.dwo", "built_oddly.dwo")
        os.remove("built_oddly.dwo")
    found = user_stacks(TRACE, "--lines", "--inline")
    shutil.copy("whole", "app")
    assert found == user_stacks(TRACE, "--lines", "--inline") and any(";stir (" in stack for stack in found)


def test_a_missing_dwo_file_is_named_and_a_moved_one_is_found(eprof):
    cc("-c", "-gsplit-dwarf", SOURCE)
    cc("built_oddly.o", "-o", "app")
    eprof("--", "./app")
    os.makedirs("files/deep")
    shutil.move("built_oddly.dwo", "files/deep")
    assert "no built_oddly.dwo of the same build" in eprof("report", "--inline").stderr
    assert any("stir" in stack for stack in user_stacks(TRACE, "--inline", "--debug-dir", "files"))


def test_dwarf_5_with_a_supplementary_file(eprof):
    cc(SOURCE, "-o", "app")
    cc(SOURCE, "-O1", "-o", "twin")
    eprof("--", "./app")
    before = user_stacks(TRACE, "--lines", "--inline")
    run(require("dwz"), "--dwarf-5", "-m", "shared.sup", "app", "twin")
    assert user_stacks(TRACE, "--lines", "--inline") == before


@pytest.mark.parametrize("scene", ["copy-text", "delete"])
def test_a_program_whose_file_is_no_longer_what_is_mapped(eprof, scene):
    cc(SOURCE, "-o", "app")
    eprof("--", "./app", scene)
    assert exact_share() > 90


def test_short_commands_in_a_chroot_and_deleted_ones(eprof):
    needs_root()
    os.mkdir("root")
    cc(SOURCE, "-static", "-o", "root/jailed")
    cc(SOURCE, "-static", "-O1", "-o", "kept")
    eprof("--", "sh", "-c",
          "for i in 1 2 3 4 5; do chroot root /jailed short; cp kept gone; ./gone short; rm gone; done")
    for name in "jailed", "gone":
        stacks = user_stacks(TRACE, "--comms", name)
        assert sum(count for stack, count in stacks.items()
                   if stack.endswith("main;run;work")) > sum(stacks.values()) / 2


@pytest.mark.parametrize("target, linker", [(HOST, "bfd"), (HOST, "gold"), (HOST, "lld"), (HOST, "mold"),
                                            ("arm64", "mold")])
def test_the_stubs_of_each_linker_have_names(target, linker):
    cc(SOURCE, f"--target={TRIPLES[target]}", f"-fuse-ld={linker}", "-o", "app", compiler="clang")
    code = run(require(f"{TRIPLES[target]}-objdump"), "-d", "--disassemble=work", "app").stdout
    stub = int(re.search(r"\t(?:call|bl)\s+(\w+)", code)[1], 16)
    with query() as images:
        images.image(Path("app").absolute())
        assert images.name(images.ask("offset", stub)) in ("clock@plt", "clock$plt")


def test_static_functions_of_one_name_are_two_rows(eprof):
    for name in "ab":
        Path(f"{name}.c").write_text(
            "static __attribute__((noipa)) void work(void) { for (volatile int i = 0; i < 5e7; i++); }"
            f"void {name}(void) {{ work(); }}")
    Path("main.c").write_text("void a(void), b(void); int main(void) { a(); b(); }")
    cc("a.c", "b.c", "main.c", "-o", "app")
    eprof("--", "./app")
    rows = csv.DictReader(eprof("report", "--csv", "--symbols", "work").stdout.splitlines())
    assert {row["Function"] for row in rows if "work" in row["Function"]} == {"work [a.c]", "work [b.c]"}


def test_folded_functions_show_each_others_names(eprof):
    Path("twins.cc").write_text(
        "#define TWIN(name) __attribute__((noinline)) void name() "
        "{ for (volatile int i = 0; i < 5e7;) i = i + 1; }\n"
        "TWIN(never) TWIN(often) int main(int count, char **) { count > 5 ? never() : often(); }")
    cc("twins.cc", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all", "-o", "app", compiler="clang")
    eprof("--", "./app")
    assert grade(user_stacks(TRACE, "--focus", "often"), "main;",
                 r".*;main;never\(\) \[or often\(\)\]") == (100, 0)


@pytest.mark.parametrize("mangled, readable", [
    ("_D5codec5frame6encodeFiZv", "codec.frame.encode(int)"),
    ("camlStdlib__List__map_123", "Stdlib.List.map_123"),
    ("camlStdlib__$40_1", "Stdlib.@_1"),
    ("Ljava/lang/StringLatin1;equals([B[[ILjava/util/Map;)Z",
     "java.lang.StringLatin1.equals(byte[], int[][], java.util.Map)"),
    ("Lunch;time", "Lunch;time"),
    ("__dl__ZN6soinfo10link_imageEv", "soinfo::link_image()"),
    ("_Z1fI" + ("20" + "a" * 20) * 800 + "Evv", "f<" + ", ".join(["a" * 20] * 800) + ">()"),
], ids=lambda text: text[:20])
def test_demangling(mangled, readable):
    with query() as images:
        assert images.ask(f"demangle {mangled}") == readable


@pytest.mark.parametrize("package", [
    "simpleperf/dwarf-apk-embedded-so/symfs/data/app/simpleperf.demo.cpp_api/base.apk",
    "simpleperf/kotlin-example.apk"
])
def test_dex_names_are_those_of_dexdump(package):
    with zipfile.ZipFile(corpus(package)) as apk:
        apk.extract("classes.dex")
        shutil.copy(apk.filename, "base.apk")
    listing = run("sh", "-c",
                  f"{require('dexdump')} -d classes.dex | grep -a ' |\\[' | tr -cd '\\12\\40-\\176'").stdout
    methods = re.findall(r"\|\[(\w+)\] ([^:]+):", listing)
    assert len(methods) >= 10
    for path in "classes.dex", "base.apk!/classes.dex":
        with query() as images:
            images.image(Path(path).absolute())
            for start, name in methods:
                assert images.name(int(start, 16) + 16).replace("$", ".") == name.replace("$", ".")


def record_with_perf(*options):
    cc(SOURCE, "-o", "app")
    run(require("perf"), "record", "-qN", "-o", "perf.data", "-e", "cpu-clock", "--call-graph", "dwarf",
        *options, "sh", "-c", "./app & ./app; wait")


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, None], ids=["gzip", "xz", "zstd"])
def test_a_compressed_perf_data(eprof, compress):
    record_with_perf()
    if compress:
        content = Path("perf.data").read_bytes()
        Path("packed").write_bytes(compress(content[:5000]) + compress(content[5000:]))
    else:
        run(require("zstd"), "perf.data", "-o", "packed")
    assert user_stacks("packed") == user_stacks("perf.data")
    os.truncate("packed", Path("packed").stat().st_size * 3 // 4)
    assert "is cut off or damaged" in eprof("report", "packed").stderr and info("packed")["samples"] > 0


@pytest.mark.parametrize("options", [(), ("-z",)])
def test_the_folder_of_perf_record_with_threads(options):
    record_with_perf("--threads", *options)
    stacks = user_stacks("perf.data")
    assert sum(stacks.values()) == len(
        run("perf", "script", "-i", "perf.data", "-G", "-F", "comm").stdout.splitlines())
    assert grade(stacks, "work$", WHOLE) == (100, 0)


def test_a_bare_trace_is_told_what_it_lacks(eprof):
    Path("cstrace.bin").write_bytes(bytes(11) + b"\x80\x01\x01\x00" + b"\xf7" * 100)
    assert "describe those in an Arm snapshot folder" in eprof("etm", "count", "cstrace.bin", status=1).stderr
