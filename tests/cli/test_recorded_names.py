"""The names in a real recording, for each kind of file that other profilers get wrong."""
import os
from collections import Counter
from pathlib import Path

import pytest

from support.build import compile_program
from support.images import (art_symbol_file, build_id, copy_of, leaves, library, make_apk, offsets, split,
                            with_mini_debug_info)
from support.needs import require
from support.run import run, wait_until

LLD = ("-fuse-ld=lld", "-Wl,--build-id")


@pytest.fixture
def profile(eprof):
    """Records a command's user time, and counts the samples by leaf function."""
    def record(*command):
        eprof("-e", "cpu-clock:u", "-F", 999, "-o", "trace", "--", *command)
        return leaves(eprof("export", "--format", "folded", "trace").stdout)
    return record


def record_until_named(eprof, command, *stages):
    """For names that need the program alive: it waits for a line until each stage's are in the trace."""
    def named():
        return set(leaves(eprof("export", "--format", "folded", "trace", status=None).stdout))

    with eprof.start("-e", "cpu-clock:u", "-o", "trace", "--", *command, stdin=-1) as recorder:
        for names in stages:
            wait_until(lambda: names <= named(), f"{names} in the trace")
            print(file=recorder.stdin, flush=True)
        recorder.communicate()
    return named()


@pytest.fixture(scope="module")
def loader():
    return compile_program("loads_code.c")


def hottest(counts: Counter, how_many=1):
    return {name for name, _ in counts.most_common(how_many)}


@pytest.mark.parametrize("flags", [("-fuse-ld=gold",), LLD, (*LLD, "-no-pie"), (*LLD, "-Wl,--no-rosegment")],
                         ids=" ".join)
def test_linkers(eprof, profile, flags):
    assert hottest(profile(compile_program("names.c", *flags, compiler="clang"), 100)) == {"named_hot"}
    assert ";main;names_run;named_hot " in eprof("export", "--format", "folded", "trace").stdout


@pytest.mark.parametrize("alignment", [4096, 16384, 65536])
def test_a_host_with_only_the_debug_file(eprof, profile, alignment):
    program = compile_program("names.c", *LLD, f"-Wl,-z,max-page-size={alignment}", compiler="clang")
    split(program, "app", "symbols/app.debug", link=False)
    assert "named_hot" not in profile("./app", 100)
    os.unlink("app")
    folded = eprof("export", "--format", "folded", "--debug-dir", "symbols", "trace").stdout
    assert hottest(leaves(folded)) == {"named_hot"} and ";main;names_run;named_hot " in folded


def test_a_rebuilt_program_is_refused(eprof, profile):
    split(compile_program("names.c"), "app", "unused", link=False)
    profile("./app", 100)
    rebuilt = copy_of(compile_program("names.c", "-DHOT=other_hot"), "app")
    result = eprof("export", "--format", "folded", "trace")
    assert "_hot" not in result.stdout and build_id(rebuilt) in result.stderr


def test_libraries_mapped_from_an_apk(profile, loader):
    members = {f"lib/x/lib{name}.so": compile_program("bare_loop.c", "-shared", f"-DLOOP={name}")
               for name in ("first", "second")}
    start = make_apk("base.apk", members)["lib/x/libsecond.so"]
    steps = (f"at:{start}:base.apk", f"call:{offsets(members['lib/x/libsecond.so'])['second']}")
    assert hottest(profile(loader, *steps)) == {"second"}


def test_mini_debug_info(profile):
    program = with_mini_debug_info(compile_program("names.c"), "app", "named_hot")
    assert hottest(profile(program, 100)) == {"named_hot"}


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build ID", "none"])
def test_two_libraries_at_one_path_and_address_in_turn(eprof, loader, flags):
    copy_of(library("first_hot", *flags), "plugin.so")
    copy_of(library("other_hot", *flags), "upgrade.so")
    steps = ("open:./plugin.so", "wait", "rename:upgrade.so:plugin.so", "open:./plugin.so", "wait")
    record_until_named(eprof, (loader, *steps), {"first_hot"}, {"first_hot", "other_hot"})


@pytest.mark.parametrize("way", ["unlinked", "memfd"])
def test_a_library_without_a_file(eprof, loader, way):
    if way == "unlinked" and os.geteuid() != 0:
        pytest.skip("only root can open a deleted library")
    record_until_named(eprof, (loader, f"{way}:{copy_of(library(), 'plugin.so')}", "wait"), {"named_hot"})


def test_another_file_at_the_path_in_a_mount_namespace(eprof, loader):
    if run("unshare", "-m", "true", status=None).returncode:
        pytest.skip("no mount namespaces here")
    copy_of(library("outside_hot"), "plugin.so")
    script = f"mount --bind {library()} plugin.so && exec {loader} open:./plugin.so wait"
    command = ("unshare", "-m", "sh", "-c", script)
    assert "outside_hot" not in record_until_named(eprof, command, {"named_hot"})


def test_short_lived_programs_on_overlayfs(eprof):
    copy_of(compile_program("names.c", "-Wl,--build-id=none"), "lower/app")
    mount = ("mkdir -p other merged && mount -t tmpfs none other && "
             "mount -t overlay -o lowerdir=lower:other none merged")
    if run("unshare", "-m", "sh", "-c", mount, status=None).returncode:
        pytest.skip("no overlayfs here")
    script = mount + " && for i in $(seq 30); do merged/app 10; done; read _"
    record_until_named(eprof, ("unshare", "-m", "sh", "-c", script), {"named_hot"})


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(eprof, flag):
    Path("app.js").write_text("""
        function spinInScript(n) { let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + i) | 0; return x; }
        while (process.cpuUsage().user < 600000) spinInScript(5000000);
        console.log(process.pid);""")
    pid = eprof("-o", "trace", "--", require("node"), "--no-turbo-inlining", flag, "app.js").stdout.strip()
    for path in (f"/tmp/perf-{pid}.map", f"jit-{pid}.dump"):
        Path(path).unlink(missing_ok=True)
    assert "spinInScript" in hottest(leaves(eprof("export", "--format", "folded", "trace").stdout)).pop()


def test_java_methods_of_a_stand_in_for_art(eprof):
    art = compile_program("art_stand_in.c", "-rdynamic", name="libart.so")
    methods = ("Main.draw", "Main.measure")
    files = [art_symbol_file(name, slot, name) for slot, name in enumerate(methods)]
    record_until_named(eprof, (art, "Android2", *files, "wait"), set(methods))


def test_a_deleted_program_is_let_go_and_its_successor_has_its_own_names(eprof):
    for name in ("first", "second"):
        Path(f"{name}.c").write_text(f"void {name}(void) {{ for (volatile int i = 0; i < 2e8; i++); }}\n"
                                     f"int main(void) {{ {name}(); }}\n")
        run("cc", "-Wl,--build-id=none", "-o", name, f"{name}.c")
    script = "cp first app; ./app; read _; rm app; read _; cp second app; ./app"
    with eprof.start("-e", "cpu-clock:u", "-o", "trace", "--", "sh", "-c", script, stdin=-1) as recorder:
        def is_held():
            return str(Path("app").absolute()) in Path(f"/proc/{recorder.pid}/maps").read_text()

        wait_until(is_held)
        print(file=recorder.stdin, flush=True)
        wait_until(lambda: not is_held())
        recorder.communicate("\n")
    assert hottest(leaves(eprof("export", "--format", "folded", "trace").stdout), 2) == {"first", "second"}
