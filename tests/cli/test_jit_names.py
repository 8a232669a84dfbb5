"""Names of JIT code, from perf maps, jitdump files and ART's descriptor."""
import os
from pathlib import Path

import pytest

from support.build import compile_program
from support.images import (ART_CODE_START, ART_SLOT_SIZE, art_symbol_file, jitdump, jitdump_load,
                            jitdump_move, jitdump_record, mapping_of, query, with_mini_debug_info)
from support.run import Program, run, wait_until


@pytest.fixture
def new_map():
    """Starts an idle process, and gives its pid and the path of its map."""
    started = []

    def start():
        context = Program("sleep").start(600)
        pid = context.__enter__().pid
        started.append((context, Path(f"/tmp/perf-{pid}.map")))
        return pid, started[-1][1]

    yield start
    for context, path in started:
        path.unlink(missing_ok=True)
        context.__exit__(None, None, None)


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def test_sloppy_map_on_a_host():
    Path("perf-7.map").write_bytes(
        b"\xef\xbb\xbf1000 10 first\r\n\n# a comment\n0x2000 0X20 JS:*with spaces /a b.js:1 \r\n"
        b"zz 1 x\n3000\n  0000000000004000\t10\ttabs\n5000 0 empty\n6000 10\n"
        b"100000 800000 huge\r100100 10 inside\r7000 10 last")
    with query("--debug-dir", ".") as images:
        assert images.map("//anon", pid=7, start=0x1000)[1] == 0x1000
        expected = {0xfff: None, 0x100f: "first", 0x1010: None, 0x201f: "JS:*with spaces /a b.js:1",
                    0x4000: "tabs", 0x5000: None, 0x6000: None, 0x7000: "last", 0x100108: "inside",
                    0x8fffff: "huge"}
        assert {at: images.name(at) for at in expected} == expected


def test_a_map_that_appears_grows_reuses_addresses_and_is_rewritten(new_map):
    pid, path = new_map()
    with query("--live") as images:
        images.map("//anon", pid=pid)
        assert images.name(0x1000) is None
        append(path, b"1000 100 old\n")
        wait_until(lambda: images.name(0x1000) == "old")
        append(path, b"1000 10 new\n")
        wait_until(lambda: images.name(0x1000) == "new")
        append(path, b"2000 10 cut_by_a_buffer".rjust(4096 - path.stat().st_size))
        images.ask("expire")
        assert images.name(0x2000) is None
        append(path, b"_and_finished\n")
        images.ask("expire")
        assert images.name(0x2000) == "cut_by_a_buffer_and_finished"
        path.write_text("".join(f"{0x3000 + 16 * number:x} 10 again{number}\n" for number in range(999)))
        images.ask("expire")
        assert images.name(0x3000) == "again0"


def test_a_child_has_its_parents_names_up_to_the_fork(new_map):
    (parent, parent_map), (child, child_map) = new_map(), new_map()
    append(parent_map, b"1000 10 shared\n")
    with query("--live") as images:
        parent_image = images.map("//anon", pid=parent)[0]
        child_image = int(images.ask("inherit", child).split()[0], 16)
        append(parent_map, b"2000 10 parents\n3000 10 parents_too\n")
        append(child_map, b"2000 10 childs\n")
        images.ask("expire")
        images.ask("choose", parent_image)
        assert images.name(0x2000) == "parents"
        assert images.map("[anon:jit]", pid=child)[0] == child_image
        assert [images.name(at) for at in (0x1000, 0x2000, 0x3000)] == ["shared", "childs", None]
        images.ask("forget", child)
        assert images.map("//anon", pid=child)[0] != child_image
        assert images.name(0x1000) is None


def test_names_outlast_their_process_only_while_a_child_runs(new_map):
    (parent, parent_map), (child, _) = new_map(), new_map()
    append(parent_map, b"1000 10 shared\n")
    with query("--live") as images:
        def name_much_later(start):
            for second in range(start, start + 32):
                images.ask("unload", second, child)
            return images.name(0x1000)

        parent_image = images.map("//anon", pid=parent)[0]
        images.ask("inherit", child)
        images.ask("forget", parent)
        assert name_much_later(0) == "shared"
        images.ask("forget", child)
        images.ask("choose", parent_image)
        assert name_much_later(32) is None


def test_a_map_in_a_container_is_read_to_its_end():
    unshare = Program("unshare", arguments=("--mount", "--pid", "--fork", "sh", "-c"))
    if unshare("true", status=None).returncode:
        pytest.skip("no namespaces here")
    script = ("mount -t tmpfs none /tmp; echo 1000 10 early >/tmp/perf-$$.map; echo; read _;"
              "echo 2000 10 last >>/tmp/perf-$$.map")
    with unshare.start(script, stdin=-1) as process, query("--live") as images:
        process.stdout.readline()
        images.map("//anon", pid=int(run("pgrep", "-P", process.pid).stdout))
        assert images.name(0x1000) == "early"
        process.communicate("\n")
        images.ask("expire")
        assert images.name(0x2000) == "last"


def test_a_map_left_by_an_earlier_process(new_map):
    pid, path = new_map()
    append(path, b"1000 10 stale\n")
    os.utime(path, (1, path.stat().st_mtime - 600))
    with query("--live") as images:
        images.map("//anon", pid=pid)
        assert images.name(0x1000) is None
    assert "older than its process" in images.notes


def test_a_growing_jitdump(new_map):
    pid, _ = new_map()
    path = Path(f"jit-{pid}.dump").absolute()
    late = jitdump_load(0x2000, 32, b"late")
    path.write_bytes(jitdump(jitdump_record(2, bytes(40)), jitdump_load(0x1000, 16, b"early"), late[:50]))
    with query("--live") as images:
        images.map(path, pid=pid, device=path.stat().st_dev, inode=path.stat().st_ino)
        images.map("//anon", pid=pid)
        assert [images.name(at) for at in (0x1000, 0x2000)] == ["early", None]
        append(path, late[50:] + jitdump_move(0x1000, 0x5000, 16))
        images.ask("expire")
        assert [images.name(at) for at in (0x201f, 0x5000)] == ["late", "early"]


@pytest.mark.parametrize("magic", ["Android1", "Android2"])
def test_art_descriptor(magic):
    art = compile_program("art_stand_in.c", "-rdynamic", name="libart.so")
    plain = art_symbol_file("plain", 0, "com.example.Main.draw")
    packed = with_mini_debug_info(art_symbol_file("whole", 1, "java.lang.String.hashCode"), "packed",
                                  "java.lang.String.hashCode")
    with art.start(magic, plain, "wait", packed, "wait", stdin=-1) as process, query("--live") as images:
        assert process.stdout.readline() == "ready\n"
        images.map(**mapping_of(process.pid, "libart.so"))
        images.map("/memfd:jit-cache (deleted)", pid=process.pid)
        assert images.name(ART_CODE_START) == "com.example.Main.draw"
        assert images.name(ART_CODE_START + ART_SLOT_SIZE) is None
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "ready\n"
        wait_until(lambda: images.name(ART_CODE_START + ART_SLOT_SIZE) == "java.lang.String.hashCode")
