"""Which files the search finds for an image, on a host and beside a running process."""
import os
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.build import HOST, compile_program
from support.images import (VDSO, binutil, build_id, copy_of, library, make_apk, mapping_of, offsets, query,
                            split, symbols, with_mini_debug_info, without_privilege)
from support.needs import require
from support.run import Program, run

PATH = "/opt/app/libnames.so"


def hot_name(images, program):
    return images.name(next(at for name, at in offsets(program).items() if name.endswith("_hot")))


def as_mapped(path):
    info = os.stat(path)
    return {"path": Path(path).absolute(), "pid": os.getpid(), "device": info.st_dev, "inode": info.st_ino}


@pytest.mark.parametrize("place", [
    "root/opt/app/libnames.so", "root/opt/app/libnames.so.debug", "root/libnames.so",
    "root/usr/lib/debug/.build-id/{head}/{tail}.debug", "root/usr/lib/debug/opt/app/libnames.so.debug",
    "given/.build-id/{head}/{tail}.debug", "given/opt/app/libnames.so", "given/libnames.so.debug",
    "given/obj/local/arm64-v8a/libnames.so", "given/deep/libnames.sym", "given/{head}{tail}/debuginfo",
    ".debug/.build-id/{head}/{tail}/elf", ".debug/.build-id/{head}/{tail}/debug",
    ".cache/debuginfod_client/{head}{tail}/debuginfo", ".cache/debuginfod_client/{head}{tail}/executable",
])
def test_places(place):
    id = build_id(library())
    copy_of(library(), place.format(head=id[:2], tail=id[2:]))
    with query("--symfs", "root", "--debug-dir", "given") as images:
        assert hot_name(images.image(PATH, id), library()) == "named_hot"
    assert images.notes == ""


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build ID", "CRC"])
@pytest.mark.parametrize("debug", ["lib/other.dbg", "lib/.debug/other.dbg"])
def test_debug_link(flags, debug):
    program = library("named_hot", *flags)
    split(program, "lib/libnames.so", debug)
    with query() as images:
        assert hot_name(images.image(Path("lib/libnames.so").absolute()), program) == "named_hot"
    split(library("other_hot", *flags), "unused", debug)
    with query() as images:
        assert hot_name(images.image(Path("lib/libnames.so").absolute()), program) is None


def test_a_wrong_build_id_is_refused_once_and_the_search_goes_on():
    copy_of(library("other_hot"), "root" + PATH)
    with query("--symfs", "root") as images:
        assert hot_name(images.image(PATH, build_id(library())), library()) is None
        assert images.files() == (None, None, "root" + PATH)
    assert images.notes.count("\n") == 1
    assert build_id(library()) in images.notes and build_id(library("other_hot")) in images.notes
    copy_of(library(), "given/libnames.so")
    with query("--symfs", "root", "--debug-dir", "given") as images:
        assert hot_name(images.image(PATH, build_id(library())), library()) == "named_hot"
    assert images.notes == ""


@pytest.mark.parametrize("size", [8, 16])
def test_padded_build_id(size):
    id = "ab" * size
    program = library("named_hot", f"-Wl,--build-id=0x{id}")
    copy_of(program, f"given/.build-id/ab/{id[2:]}.debug")
    with query("--debug-dir", "given") as images:
        assert hot_name(images.image(PATH, id.ljust(40, "0")), program) == "named_hot"


def test_a_namesake_for_another_cpu_is_not_trusted():
    other = "arm64" if HOST == "x86_64" else "x86_64"
    with query() as images:
        assert images.image(library(), arch=other).files().file is None
        assert images.image(library(), arch=HOST).files().file == str(library())


def test_tables_are_found_without_reading_symbols():
    program = library("named_hot", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-gz")
    split(program, "libnames.so", "libnames.debug")
    with_mini_debug_info(program, "mini.so", "named_hot")
    with query() as images:
        for path in ("mini.so", "libnames.so"):
            sizes = images.image(Path(path).absolute()).ask("tables").split()
        assert sizes[2] != "0" and images.files().debug and images.ask("loaded") == "0"
        assert hot_name(images, program) == "named_hot" and images.ask("loaded") == "1"


def test_the_unwinder_cannot_reach_the_code_that_reads_symbols(eprof):
    archive = eprof.path.parent / "libeprof.a"

    def reachable_from(*functions):
        run(require("gcc"), "-nostdlib", "-r", "-flinker-output=nolto-rel", "-ffunction-sections",
            "-fdata-sections", "-Wl,--gc-sections",
            *(f"-Wl,-u,{name}" for name in functions), archive, "-o", "part.o")
        return {name.partition(".")[0] for name in symbols("part.o")}

    readers = {"symbol_table_add_section", "demangle_append", "kernel_names_find", "perf_map_read"}
    assert readers <= reachable_from("image_find_symbol", "image_find_symbol_named", "all_runtimes")
    unwinding = reachable_from("unwinder_create", "unwind", "unwind_function_bounds")
    assert "search_copy_with" in unwinding and not readers & unwinding


def test_fifos_devices_and_folders_are_passed_over():
    os.mkfifo("fifo.so")
    for options in ((), ("--live",)):
        with query(*options) as images:
            for path in ("fifo.so", "/dev/null", "."):
                images.map(**as_mapped(path))
                assert images.files().file is None


def test_libraries_in_an_apk():
    members = {"lib/arm64-v8a/liba.so": library("a_hot"), "lib/arm64-v8a/libb.so": library("b_hot")}
    places = make_apk("base.apk", members)
    apk = Path("base.apk").absolute()
    for name, program in members.items():
        expected = Path(name).stem[3:] + "_hot"
        with query("--live") as images:
            assert images.map(**as_mapped(apk), offset=places[name] + 4096)[1:] == (4096, f"{apk}!/{name}")
            assert hot_name(images, program) == expected
        with query("--debug-dir", ".") as images:
            images.image(f"/data/app/x/base.apk!/{name}", build_id(program))
            assert hot_name(images, program) == expected
        with query("--debug-dir", copy_of(program, "obj/" + name).parents[2]) as images:
            images.image(f"/data/app/x/gone.apk!/{name}", build_id(program))
            assert hot_name(images, program) == expected


def test_many_libraries_with_few_descriptors():
    with query("--live", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (12, 12))) as images:
        copy_of(library(), "lib.so")
        offset = offsets(library())["named_hot"]
        for number in range(2000):
            os.link("lib.so", f"lib{number}.so")
            images.map(**as_mapped(f"lib{number}.so"))
            assert images.name(offset) == "named_hot"


@contextmanager
def waiting(program, *steps):
    with program.start(*steps, "wait", stdin=-1) as process:
        while process.stdout.readline() not in ("ready\n", ""):
            pass
        yield process


@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_a_running_program_whose_file_is_gone(change):
    loader = compile_program("loads_code.c")
    with waiting(Program(copy_of(loader, "app"), launcher=without_privilege())) as process:
        mapped = mapping_of(process.pid, "/app")
        os.unlink("app")
        if change == "replaced":
            copy_of(compile_program("names.c"), "app")
        with query("--live", launcher=without_privilege()) as images:
            images.map(**mapped)
            assert images.name(offsets(loader)["main"]) == "main"
            assert images.ask("identity").split()[1] == build_id(loader)


@pytest.mark.parametrize("flags", [(), ("-fuse-ld=lld", "-Wl,--build-id,-z,max-page-size=65536")],
                         ids=["ld", "lld"])
def test_a_deleted_library_is_rebuilt_from_memory_without_privilege(flags):
    program = library("named_hot", *flags, compiler="clang")
    preload = f"LD_PRELOAD={copy_of(program, 'plugin.so')}"
    loader = Program(compile_program("loads_code.c"), launcher=(*without_privilege(), "env", preload))
    with waiting(loader) as process, query("--live", launcher=without_privilege()) as images:
        os.unlink("plugin.so")
        images.map(**mapping_of(process.pid, "/plugin.so"))
        assert images.files().file == "[memory]"
        assert images.name(offsets(program)["names_run"]) == "names_run"
        assert images.ask("identity").split()[1] == build_id(program)
        assert "0" not in images.ask("tables").split()[:2]


def test_a_process_that_is_gone():
    loader = compile_program("loads_code.c")
    with waiting(Program(copy_of(loader, "app"))) as process:
        mapped = mapping_of(process.pid, "/app")
    with query("--live") as images:
        images.map(**mapped)
        assert images.name(offsets(loader)["main"]) == "main"
    os.rename("app", "old")
    copy_of(compile_program("names.c"), "app")
    with query("--live") as images:
        images.map(**mapped)
        assert images.files().file is None
        os.rename("old", "app")
        images.map(**{**mapped, "pid": os.getpid()})
        assert images.files().file


def test_another_mount_namespace_with_its_own_debug_file():
    if run("unshare", "-m", "true", status=None).returncode:
        pytest.skip("no mount namespaces here")
    loader = compile_program("loads_code.c")
    split(loader, "inside/app", "inside/real.debug")
    Path("inside/app.debug").symlink_to(Path("outside/real.debug").absolute())
    binutil("objcopy", "--remove-section=.gnu_debuglink", "inside/app")
    copy_of(compile_program("names.c"), "outside/app")
    script = 'mount --bind inside outside && exec outside/app "$@"'
    container = Program("unshare", arguments=("-m", "sh", "-c", script, "sh"))
    with waiting(container) as process, query("--live") as images:
        images.map(**mapping_of(process.pid, "/app"))
        assert images.name(offsets(loader)["run_library"]) == "run_library"


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build ID", "none"])
def test_a_file_overwritten_in_place_is_another_image(flags):
    first, second = library("first_hot", *flags), library("the_second_and_longer_hot", *flags)
    with query("--live") as images:
        old = images.map(**as_mapped(copy_of(first, "plugin.so")))[0]
        assert hot_name(images, first) == "first_hot"
        assert images.map(**as_mapped("plugin.so"))[0] == old
        assert images.map(**as_mapped(copy_of(second, "plugin.so")))[0] != old
        assert hot_name(images, second) == "the_second_and_longer_hot"
        images.ask("choose", old)
        assert hot_name(images, first) is None


@pytest.mark.parametrize("size", [0, 4096])
def test_a_file_truncated_while_mapped(size):
    with query("--live") as images:
        images.map(**as_mapped(copy_of(library(), "plugin.so")))
        assert images.files().file
        os.truncate("plugin.so", size)
        assert hot_name(images, library()) is None
        assert images.ask("lines", offsets(library())["named_hot"]) == ""


def test_the_vdso_comes_from_the_process():
    with waiting(compile_program("loads_code.c")) as process, query("--live") as images:
        images.map(**mapping_of(process.pid, "[vdso]"))
        prefix = "__kernel" if HOST == "arm64" else "__vdso"
        assert images.ask("named", f"{prefix}_clock_getres") != "?"
        id = images.ask("identity").split()[1]
    with query() as images:
        assert images.image("[vdso]", id, kind=VDSO).files().file == "[vdso]"
        assert images.image("[vdso]", id[::-1], kind=VDSO).files().file is None
