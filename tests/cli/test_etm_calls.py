"""Calls, stacks, coverage and compiler profiles of a real execution, against what the emulator logged."""
import json
import re
from collections import Counter
from pathlib import Path

import pytest
from support.build import PROGRAMS, compile_program
from support.etm import OVERFLOW, Encoder, Unit, emulator, execute, frames
from support.etm_recording import OVERWRITE, RAW, Recording
from support.needs import require
from support.run import run

PID = 500
CALLS = {"main": 1, "fib": 177, "ping": 5, "pong": 5, "sort": 1, "jump": 1, "dive": 5, "after_jump": 1,
         "signal_self": 1, "on_signal": 3, "in_handler": 3}
BUILDS = {"a64": ("arm64",), "t32": ("arm", "-mthumb"), "a32": ("arm", "-marm")}


def execution_of(build="a64"):
    target, *flags = BUILDS[build]
    return execute(compile_program("traced.c", "-static", *flags, target=target), target=target)


def started(execution, unit):
    recording = Recording([unit])
    recording.start_process(PID, "traced", execution.segments)
    recording.start_tracing(0, PID)
    return recording


def record(execution, unit=Unit(), path=None, interrupt_every=0):
    recording = started(execution, unit)
    encoder = Encoder(unit).run(path or execution.path, PID, interrupt_every)
    recording.time += 2 * (encoder.time - 1000) - 1000
    recording.aux(0, PID, encoder.data, RAW)
    return recording.write()


def call_table(eprof, *options):
    rows = json.loads(eprof("etm", "calls", "--json", *options, "perf.data").stdout)["functions"]
    return {row["function"]: row for row in rows}


def stacks(eprof, *options):
    lines = eprof("export", "--format", "folded", "--period", *options, "perf.data").stdout.splitlines()
    return {tuple(line.rsplit(" ", 1)[0].split(";")[1:]): int(line.rsplit(" ", 1)[1]) for line in lines}


def index_in(execution, function, nth=0):
    return [i for i, instruction in enumerate(execution.path) if instruction.function == function][nth]


@pytest.mark.parametrize("interrupt_every", [0, 7])
@pytest.mark.parametrize("build", BUILDS)
def test_calls_and_instructions_are_exact(sanitized_eprof, build, interrupt_every):
    execution = execution_of(build)
    record(execution, Unit(return_stack=True), interrupt_every=interrupt_every)
    table = call_table(sanitized_eprof)
    executed = Counter(instruction.function for instruction in execution.path)
    assert {name: (table[name]["calls"], table[name]["self"]) for name in CALLS} == \
        {name: (calls, executed[name]) for name, calls in CALLS.items()}
    assert table["fib"]["instructions"]["total"] == table["fib"]["instructions"]["max"] == executed["fib"]
    assert table["main"]["instructions"]["sum"] == index_in(execution, "main", -1) - index_in(execution,
                                                                                              "main") + 1


@pytest.mark.parametrize("build", BUILDS)
def test_stacks_through_tail_calls_longjmp_and_signals(sanitized_eprof, build):
    execution = execution_of(build)
    record(execution, interrupt_every=101)
    found = stacks(sanitized_eprof)
    assert sum(found.values()) == len(execution.path)
    assert {stack[0] for stack in found} == {"_start"}
    under_main = {stack[stack.index("main") + 1:] for stack in found if "main" in stack}
    ending = {name: {stack for stack in under_main if stack[-1:] == (name,)} for name in CALLS}
    assert ending["fib"] == {("fib",) * depth for depth in range(1, 11)}
    assert ending["pong"] == {("pong",)}
    assert ending["after_jump"] == {("jump", "after_jump")}
    assert ending["in_handler"] == {("signal_self", "syscall", "on_signal", "in_handler")}
    assert ending["signal_self"] == {("signal_self",)}
    executed = Counter(instruction.function for instruction in execution.path)
    for name in CALLS:
        assert sum(count for stack, count in found.items() if stack[-1] == name) == executed[name]


def test_a_thrown_exception_ends_the_calls_that_it_passes(eprof):
    Path("throws.cc").write_text("""
        volatile int sink;
        extern "C" __attribute__((noipa)) void after() { sink = 1; }
        extern "C" __attribute__((noipa)) void thrower(int n) { if (!n) throw 1; thrower(n - 1); sink = 2; }
        int main() { try { thrower(3); } catch (int) { after(); } return 0; }""")
    program = compile_program(Path("throws.cc").resolve(), "-static", "-Wl,--eh-frame-hdr,--gc-sections",
                              target="arm64")
    record(execute(program))
    assert [stack[-3:-1] for stack in stacks(eprof) if stack[-1] == "after"] in \
        ([("__libc_start_call_main", "main")], [("__libc_start_call_main", "main.cold")])
    assert call_table(eprof)["thrower"]["calls"] == 4


def test_time_and_cycles(eprof):
    execution = execution_of()
    record(execution, Unit(timestamps=True, cycle_counts=True, sync_period=60))
    main = call_table(eprof)["main"]
    assert main["ns"]["sum"] == pytest.approx(2 * main["instructions"]["sum"], rel=0.03)
    assert main["cycles"]["sum"] == pytest.approx(main["instructions"]["sum"], rel=0.05)
    table = eprof("etm", "calls", "--sort", "calls", "perf.data").stdout.splitlines()
    assert table[0].split()[:6] == ["calls", "self", "total", "mean", "max", "total-ns"]
    assert table[1].split()[0] == "177" and table[1].endswith("  fib  traced")


def test_the_list_of_calls(eprof):
    record(execution_of())
    lines = [line[26:] for line in eprof("etm", "calls", "--list", "perf.data").stdout.splitlines()]
    assert lines[0] == "_start {"
    at = next(i for i, line in enumerate(lines) if line.endswith("on_signal { [signal]"))
    assert [line.strip().split(":")[0] for line in lines[at + 1:at + 4]] == ["in_handler {", "} in_handler",
                                                                             "} on_signal"]
    assert lines[-1].startswith("} _start") and lines[-1].endswith("[still running]")


def test_lost_trace_cuts_the_stacks_after_it(eprof):
    execution, unit = execution_of(), Unit()
    recording, encoder = started(execution, unit), Encoder(unit)
    before = encoder.run(execution.path[:index_in(execution, "fib", 500)]).take()
    recording.aux(0, PID, before + OVERFLOW + encoder.run(execution.path[index_in(execution, "dive",
                                                                                  3):]).take(), RAW)
    recording.write()
    found = stacks(eprof)
    assert {stack[0] for stack in found if stack[-1] == "fib"} == {"_start"}
    assert {stack[0] for stack in found if stack[-1] in ("dive", "in_handler")} == {"[truncated]"}
    assert not any("fib" in stack and "dive" in stack for stack in found)


@pytest.mark.parametrize("is_interrupted", [True, False])
def test_a_loss_at_a_functions_first_instruction_does_not_count_its_call_twice(eprof, is_interrupted):
    execution, unit = execution_of(), Unit()
    recording, encoder = started(execution, unit), Encoder(unit)
    entry = execution.path[index_in(execution, "fib")]
    cut = [index for index, instruction in enumerate(execution.path) if instruction == entry][9]
    # The encoder's last interrupt comes before a branch that ends the path, so neither of these two runs.
    end = [entry._replace(kind="call")] if is_interrupted else []
    before = encoder.run(execution.path[:cut] + end).take()
    recording.aux(0, PID, before + OVERFLOW + encoder.run(execution.path[cut:]).take(), RAW)
    recording.write()
    assert call_table(eprof)["fib"]["calls"] == CALLS["fib"]


def test_a_filter_leaves_out_callees_but_keeps_the_stack(eprof):
    execution, unit = execution_of(), Unit()
    wanted = {"main", "sort", "compare", "fib"}
    encoder = Encoder(unit).run(execution.path, is_traced=lambda instruction: instruction.function in wanted)
    recording = started(execution, unit)
    recording.aux(0, PID, encoder.data, RAW)
    recording.write()
    table = call_table(eprof)
    entry = execution.path[index_in(execution, "compare")]
    assert (table["main"]["calls"], table["fib"]["calls"]) == (1, 177)
    assert table["compare"]["calls"] == execution.path.count(entry)
    assert {stack[:3] for stack in stacks(eprof) if stack[-1] == "compare"} == {("[truncated]", "main",
                                                                                 "sort")}


def true_chain(execution, index):
    """The stack at an instruction of the recursion, the leaf first."""
    returns = []
    for instruction, after in zip(execution.path[:index], execution.path[1:]):
        if instruction.kind == "call":
            returns.append(instruction.end)
        elif returns and after.address == returns[-1]:
            returns.pop()
    return [execution.path[index].address, *reversed(returns)]


@pytest.mark.parametrize("attached", [False, True])
@pytest.mark.parametrize("framed", [False, True])
def test_a_sample_tells_the_callers_of_the_trace_before_it(sanitized_eprof, attached, framed):
    execution, unit = execution_of(), Unit()
    start, end = index_in(execution, "fib", 150), index_in(execution, "fib", 900)
    while execution.path[end - 1].kind:
        end += 1
    data = Encoder(unit).run(execution.path[start:end]).data
    data = frames([(unit.trace_id, data)]) if framed else data
    recording = started(execution, unit)
    recording.sample(0, PID, true_chain(execution, end), aux=data if attached else b"")
    if not attached:
        recording.aux(0, PID, data, OVERWRITE | (0 if framed else RAW))
    recording.write()
    found = stacks(sanitized_eprof, "--event", "instructions")
    depths = Counter(len(true_chain(execution, index)) for index in range(start, end))
    assert {len(stack): count for stack, count in found.items()} == depths
    assert {(stack[0], stack[3]) for stack in found} == {("_start", "main")}


def test_a_sample_that_does_not_fit_is_not_used(eprof):
    execution, unit = execution_of(), Unit()
    recording = started(execution, unit)
    recording.sample(0, PID, true_chain(execution, index_in(execution, "compare")))
    recording.aux(0, PID, Encoder(unit).run(execution.path[index_in(execution, "fib", 150):][:500]).data,
                  OVERWRITE | RAW)
    recording.write()
    assert {stack[0] for stack in stacks(eprof, "--event", "instructions")} == {"[truncated]"}


def line_number(text):
    return next(n for n, line in enumerate((PROGRAMS / "traced.c").read_text().splitlines(), 1)
                if text in line)


def test_coverage(sanitized_eprof):
    record(execution_of(), interrupt_every=13)
    table = sanitized_eprof("etm", "coverage", "perf.data").stdout
    assert re.search(r"(?m)^ +177 +(\d+)/\1  fib  traced$", table) and "never_called" not in table
    sanitized_eprof("etm", "coverage", "--lcov", "-o", "ran.info", "perf.data")
    lines = Path("ran.info").read_text().splitlines()
    assert {f"SF:{PROGRAMS / 'traced.c'}", "FNDA:177,fib", "FNDA:0,never_called",
            f"DA:{line_number('never reached')},0",
            f"DA:{line_number('sink = number;')},3", f"DA:{line_number('sink = result')},177"} <= set(lines)
    run(require("genhtml"), "-o", "pages", "ran.info")
    assert "never_called" in next(Path("pages").rglob("traced.c.func.html")).read_text()


def test_compiler_profiles_hold_every_range_and_branch(sanitized_eprof):
    execution = execution_of()
    record(execution)
    pairs = zip(execution.path, execution.path[1:])
    branches = Counter((a.address, 0 if a.is_return else b.address) for a, b in pairs
                       if a.kind in ("jump", "call") and (b.address != a.end or not a.conditional))
    ranges = Counter((int(line.split()[1], 16), int(line.split()[2], 16) - 4)
                     for line in Encoder().run(execution.path).ranges)
    assert sanitized_eprof("export", "--format", "bolt", "perf.data").stdout.splitlines()[:-2] == \
        [f"F {a:x} {b:x} {n}" for (a, b), n in sorted(ranges.items())] + \
        [f"B {a:x} {b:x} {n} 0" for (a, b), n in sorted(branches.items())]
    base = execution.segments[0].address - execution.segments[0].offset
    assert sanitized_eprof("export", "--format", "autofdo", "--dsos", "trac*",
                           "perf.data").stdout.splitlines()[:-3] == \
        [str(len(ranges)), *(f"{a - base:x}-{b - base:x}:{n}" for (a, b), n in sorted(ranges.items())), "0",
         str(len(branches)), *(f"{a - base:x}->{b and b - base:x}:{n}" for (a, b),
                               n in sorted(branches.items()))]
    assert "--dsos" in sanitized_eprof("export", "--format", "bolt", "--dsos", "other", "perf.data",
                                       status=1).stderr
    assert "only filter" in sanitized_eprof("export", "--format", "bolt", "--in-span", "x", "perf.data",
                                            status=2).stderr


def test_llvm_accepts_the_profile_and_clang_builds_with_it(eprof):
    flags = ["-static", "-fdebug-info-for-profiling", "-Wno-unknown-attributes", "-fno-inline"]
    program = compile_program("traced.c", *flags, compiler="clang", target="arm64")
    record(execute(program))
    eprof("export", "--format", "profgen", "-o", "counts.txt", "perf.data")
    run(require("llvm-profgen-19"), "--binary", program, "--unsymbolized-profile", "counts.txt",
        "--use-offset=0",
        "--output", "traced.prof")
    shown = run(require("llvm-profdata"), "show", "--sample", "--function", "fib", "traced.prof").stdout
    assert re.search(r"Function: fib: \d+, 177,", shown)
    code = run(require("clang"), "--target=aarch64-linux-gnu", "-O2", "-g", *flags[1:],
               "-fprofile-sample-use=traced.prof",
               "-S", "-emit-llvm", "-o", "-", PROGRAMS / "traced.c").stdout
    assert '"function_entry_count", i64 178' in code and "branch_weights" in code


def test_autofdos_own_tools_read_the_profile(eprof):
    # Their reader of DWARF knows no version above 4.
    program = compile_program("traced.c", "-static", "-gdwarf-4", "-fno-inline", target="arm64")
    record(execute(program))
    eprof("export", "--format", "autofdo", "-o", "counts.txt", "perf.data")
    given = ("--profiler=text", "--profile=counts.txt", f"--binary={program}")
    run(require("create_llvm_prof"), *given, "--format=text", "--out=traced.prof")
    assert re.search(r"^fib:[1-9]\d*:177$", Path("traced.prof").read_text(), re.M)
    run(require("create_gcov"), *given, "--gcov=traced.afdo", "--gcov_version=1")
    dumped = run("dump_gcov", "--gcov_version=1", "traced.afdo").stdout
    assert re.search(r"^fib total:[1-9]\d* head:177$", dumped, re.M)


def record_without_libraries(program):
    execution, unit = execute(program), Unit()
    recording = started(execution, unit)
    recording.aux(0, PID, Encoder(unit).run(execution.path, is_traced=lambda step: step.isa).data, RAW)
    recording.write()


def test_a_plt_stub_is_a_call_of_its_own(eprof):
    record_without_libraries(compile_program("traced.c", "-no-pie", "-Wl,--emit-relocs", target="arm64"))
    table = call_table(eprof)
    assert {name: table[name]["calls"] for name in (*CALLS, "qsort@plt")} == {**CALLS, "qsort@plt": 1}
    assert [stack[-3:-1] for stack in stacks(eprof) if stack[-1] == "qsort@plt"] == [("main", "sort")]


def test_bolt_makes_a_working_program_with_the_profile(eprof):
    program = compile_program("traced.c", "-no-pie", "-Wl,--emit-relocs", target="arm64")
    bolt = require("llvm-bolt-19")
    record_without_libraries(program)
    profile = eprof("export", "--format", "bolt", "perf.data").stdout
    Path("counts.txt").write_text(re.sub(r"(?m)^//.*\n", "", profile))
    run(bolt, "--aggregate-only", "--pa", "-p", "counts.txt", "-o", "traced.fdata", program)
    calls = re.findall(r"(?m)^1 (?:main|fib/1) \w+ 1 fib/1 0 0 (\d+)$", Path("traced.fdata").read_text())
    assert sum(map(int, calls)) == 177
    log = run(bolt, program, "-o", "bolted", "--data", "traced.fdata", "--reorder-blocks=ext-tsp",
              "--reorder-functions=cdsort", "--split-functions").stdout
    assert re.search(r"modified layout of [1-9]", log)
    run(*emulator(), "bolted")
