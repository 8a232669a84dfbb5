"""Whole stacks and right names in Go, Python, Java, LuaJIT, JavaScript and fibers."""
import re
import zipfile
from collections import defaultdict
from pathlib import Path

import pytest

from support.build import PROGRAMS, compile_program
from support.images import dex_file
from support.languages import (GO_SCENES, from_conda_forge, go_scenes, go_tool, grade, grade_python,
                               user_stacks)
from support.needs import require
from support.recordings import info
from support.run import run

TRACE = "trace.eprof"
GO_MAKERS = ("debian", "conda-forge")


@pytest.mark.parametrize("mode", ["auto", "full"])
@pytest.mark.parametrize("scene", GO_SCENES)
@pytest.mark.parametrize("maker", GO_MAKERS)
def test_go_stacks(eprof, maker, scene, mode):
    eprof("--call-graph", mode, "--", go_scenes(maker), scene, 700)
    stacks = user_stacks(TRACE)
    # Around a call of duffzero the frame pointer is not its caller's, so those stacks end at the switch.
    for stack in [each for each in stacks if each.startswith("[truncated];") and each.endswith("duffzero")]:
        del stacks[stack]
    exact, wrong = grade(stacks, *GO_SCENES[scene])
    # These callers are on another stack, to which no frame pointer leads.
    assert wrong <= 0.5 and (exact >= 98 or (mode == "auto" and scene in ("grow", "callback")))


@pytest.mark.parametrize("flags", [("-ldflags=-s -w", ),
                                   ("-buildmode=pie", "-ldflags=-s -w -extldflags=-fuse-ld=lld")])
@pytest.mark.parametrize("maker", GO_MAKERS)
def test_a_stripped_go_program_has_names_lines_and_inlined_calls(eprof, maker, flags):
    eprof("--", go_scenes(maker, "x86_64", *flags), "leaf", 300)
    assert grade(user_stacks(TRACE), *GO_SCENES["leaf"])[0] >= 98
    source = (PROGRAMS / "go/scenes.go").read_text().splitlines()
    spin, stir = (next(number for number, text in enumerate(source, 1) if f"line: {name}" in text)
                  for name in ("spin", "stir"))
    assert any(stack.endswith(f";main.spin (scenes.go:{spin});main.stir (scenes.go:{stir})_[i]")
               for stack in user_stacks(TRACE, "--lines", "--inline"))


def callees_by_objdump(program):
    """What each function calls or jumps to, with None for a target in a register."""
    callees, function = defaultdict(set), None
    for line in run(require("objdump"), "-d", "--no-show-raw-insn", program).stdout.replace(".abi0",
                                                                                            "").splitlines():
        if line.endswith(">:"):
            function = line[18:-2]
        elif found := re.search(r"\t(call|jmp) +(\*|\w+ <(.*?)(\+0x\w+)?>$)", line):
            callees[function].add((found[1], found[3]))
    return callees


def test_every_call_in_a_real_go_programs_whole_stacks_is_in_its_code(eprof):
    root = Path(run(go_tool("debian"), "env", "GOROOT").stdout.strip())
    run(go_tool("debian"), "build", "-o", "gofmt", "cmd/gofmt", env={"GOCACHE": Path("cache").absolute()},
        timeout=300)
    eprof("--", "./gofmt", "-l", f"{root}/src/net/", f"{root}/src/go/types/", status=None)
    callees, stacks = callees_by_objdump("gofmt"), user_stacks(TRACE)

    def reaches(caller, callee, kinds):
        return any(
            kind in kinds and (target == callee or (target is None and kind == "call") or
                               (target != caller and "call" in kinds and reaches(target, callee, ("jmp", ))))
            or (kind, target) == ("jmp", None) and caller == "runtime.systemstack"
            for kind, target in callees.get(caller, ()))

    entered_otherwise = re.compile(r"runtime\.(asyncPreempt|sigreturn.*|sigtramp)$")
    for stack in (stack.split(";") for stack in stacks if stack and not stack.startswith("[truncated]")):
        assert re.match(r"runtime\.(goexit|mstart|mcall|rt0_go|clone)$|_rt0_", stack[0]), stack
        for caller, callee in zip(stack[1:], stack[2:]):
            assert (caller not in callees or callee not in callees or entered_otherwise.match(callee)
                    or reaches(caller, callee, ("call",))), (caller, callee, stack)
    assert info()["complete_percent"] > 90 and sum(stacks.values()) > 300


@pytest.mark.parametrize("version", ["debian", "3.12", "3.13", "3.14", "3.15"])
def test_python_frames_are_those_of_its_own_traceback(eprof, version):
    python = "/usr/bin/python3" if version == "debian" else from_conda_forge(f"python={version}", "python3")
    done = eprof("--call-graph", "full", "--", python, PROGRAMS / "known_lines.py", 0.2)
    exact, wrong = grade_python(TRACE, done.stdout)
    assert exact >= 98 and wrong <= 0.5
    in_order = r"_PyEval_EvalFrameDefault;.*through_c;.+;_PyEval_EvalFrameDefault;through_c.*lambda"
    assert any(re.search(in_order, stack) for stack in user_stacks(TRACE))
    assert "under the interpreter" not in eprof("report").stdout


def test_the_default_mode_tells_how_to_see_python_functions(eprof):
    eprof("--", "/usr/bin/python3", PROGRAMS / "known_lines.py", 0.1)
    assert "Python functions, record with --call-graph full" in " ".join(eprof("report").stdout.split())


@pytest.mark.parametrize("path", ["classes.dex", "base.vdex", "core.jar", "extracted", "broken.dex"])
def test_an_interpreted_method_gets_a_frame(eprof, path):
    dex, offset = dex_file()
    for name, method in ("core.jar", zipfile.ZIP_STORED), ("base.apk", zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(name, "w", method) as archive:
            archive.writestr("classes.dex", dex)
    if path != "core.jar":
        Path(path).write_bytes({
            "base.vdex": b"vdex027" + bytes(57) + dex,
            "broken.dex": bytes(500)
        }.get(path, dex))
    offset += max(Path(path).read_bytes().find(dex), 0)
    name = [f"dalvik-classes.dex extracted in memory from {Path('base.apk').absolute()}"] * (path
                                                                                             == "extracted")
    eprof("--call-graph", "full", "--duration", 0.2, "--", compile_program("interprets_dex.c"), path, offset,
          *name)
    method = r"broken\.dex\+0xb4" if path == "broken.dex" else r"com\.example\.Main\.draw"
    assert grade(user_stacks(TRACE), "interpret$", f"_start;.*;main;{method};interpret") == (100, 0)


JAVA = """public class Known {
    static long sink;
    static void leaf() { for (int i = 0; i < 20000; i++) sink = sink * 31 + i; }
    static void middle() { leaf(); sink++; }
    static void outer() { middle(); sink++; }
    public static void main(String[] words) {
        for (long end = System.nanoTime() + 1500000000L; System.nanoTime() < end;) outer();
    }
}"""


def test_java_with_frame_pointers_keeps_its_callers(eprof):
    Path("Known.java").write_text(JAVA)
    run(require("javac"), "Known.java")
    eprof("--", require("java"), "-XX:+PreserveFramePointer", "-XX:-Inline", "-XX:+UnlockDiagnosticVMOptions",
          "-XX:+DumpPerfMapAtExit", "Known")
    # The map is written at the exit, and so lacks the code that was replaced before.
    java = r"(Interpreter|\[jit\]|void Known\.{}\(.*?\))".format
    exact, wrong = grade(
        user_stacks(TRACE), r"Known\.leaf\(\)$",
        r".*;JavaMain;.*;JavaCalls::call_helper[^;]*;StubRoutines[^;]*;" +
        ";".join(map(java, ("main", "outer", "middle", "leaf"))))
    assert exact >= 80 and wrong <= 0.5


@pytest.mark.parametrize("option", ["-jon", "-joff"])
def test_luajit_keeps_its_native_callers(eprof, option):
    eprof("--", require("luajit"), option, "-e",
          "local s = 0 while os.clock() < 0.4 do for i = 1, 1e6 do s = (s + i) % 977 end end")
    exact, wrong = grade(user_stacks(TRACE), r"lua_|jit", r"_start;.*;main;.*")
    assert exact >= 95 and wrong == 0


@pytest.mark.parametrize("recorder", ["eprof", "perf -k mono", "perf"])
def test_a_jitdump_gives_each_sample_the_name_and_the_rules_of_its_time(eprof, recorder):
    program = compile_program("reuses_code.c")
    if recorder == "eprof":
        eprof("--", program)
    else:
        run(require("perf"), "record",
            *recorder.split()[1:], "-qN", "-o", TRACE, "-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf",
            program)
    stacks = user_stacks(TRACE)
    first, second = (sum(count for stack, count in stacks.items()
                         if re.fullmatch(f"_start;.*;main;{name}", stack)) for name in ("first", "second"))
    assert first > 300 and first / second == pytest.approx(3, rel=0.2)


def test_a_jitdump_gives_lines(eprof):
    Path("hot.js").write_text("function hot(n) {\n  let s = 0;\n  for (let i = 0; i < n; i++)\n"
                              "    s = Math.sqrt(s + i) / 3;\n  return s;\n}\n"
                              "gc();\nfor (const end = Date.now() + 500; Date.now() < end;) hot(1e5);\n")
    # Until a collection has joined the parts of the script's path, Node 20 writes rubbish in its place.
    eprof("--", require("node"), "--perf-prof", "--no-turbo-inlining", "--expose-gc", "hot.js")
    for dump in Path().glob("jit-*.dump"):
        dump.unlink()
    assert grade(user_stacks(TRACE, "--lines"), r"hot [^;]*$", r".*\(hot\.js:[34]\)")[0] > 90


@pytest.mark.parametrize("kind", ["boost", "ucontext"])
def test_a_fiber_is_whole_at_its_own_root(eprof, kind):
    eprof("--", compile_program("fibers.cc", "-lboost_context"), kind)
    assert grade(user_stacks(TRACE), r"spin$", r"(?!\[truncated\]|.*;main;)(.*;)?in_fiber;spin") == (100, 0)
