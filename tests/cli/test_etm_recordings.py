"""Trace in a perf.data or one of our traces: which unit, thread and code each byte belongs to."""
import itertools
import json
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from support.build import c_tool, compile_program
from support.etm import Encoder, Instruction, Segment, Unit, execute, frames, interleave
from support.etm_recording import KERNEL, RAW, TRUNCATED, Recording

PID = 500


@pytest.fixture
def execution():
    return execute(compile_program("traced.c", "-static", target="arm64"))


@pytest.fixture
def other():
    """Other code at the same addresses."""
    return execute(compile_program("traced.c", "-static", "-O1", target="arm64", name="other"), 5)


@pytest.fixture
def ranges(sanitized_eprof):
    def decode(recording, *options):
        result = sanitized_eprof("etm", "ranges", *options, recording.write())
        assert "gap" not in result.stderr and result.stderr.endswith("skipped 0\n")
        lines = result.stdout.splitlines()
        assert sanitized_eprof("etm", "count", "-j2", *options, "perf.data").stdout == \
            f"ranges {len(lines)}\ninstructions {sum(int(line.split()[3]) for line in lines)}\n"
        return lines
    return decode


def started(execution, units, **options):
    recording = Recording(units, **options)
    recording.start_process(PID, "traced", execution.segments)
    return recording


def without_ids(lines):
    return [line.split(" ", 1)[1] for line in lines]


def halves(execution, units):
    middle = len(execution.path) // 2
    while execution.path[middle - 1].kind:
        middle += 1
    return Encoder(units[0]).run(execution.path[:middle],
                                 PID), Encoder(units[1]).run(execution.path[middle:], PID)


@pytest.mark.parametrize("per_thread", [False, True])
@pytest.mark.parametrize("version", [0, 1, 2])
def test_every_header_version(eprof, ranges, execution, version, per_thread):
    units = [Unit(0x10), Unit(0x12, return_stack=True, ete=version > 0)]
    recording, encoders = started(execution, units, version=version,
                                  per_thread=per_thread), halves(execution, units)
    for cpu, encoder in enumerate(encoders):
        recording.start_tracing(cpu, PID)
        recording.aux(cpu, PID, frames([(encoder.unit.trace_id, encoder.data)]))
    assert ranges(recording) == encoders[0].ranges + encoders[1].ranges
    assert "[truncated]" not in eprof("export", "--format", "folded", "perf.data").stdout


@pytest.mark.parametrize("sinks", [(None, None), (7, 7), (7, 8)])
def test_hardware_ids_replace_those_of_the_header(ranges, execution, sinks):
    ids = (2, 2) if sinks[0] != sinks[1] else (2, 4)
    encoders = halves(execution, [Unit(ids[0]), Unit(ids[1], return_stack=True)])
    recording = started(execution, [Unit(0x10), Unit(0x12, return_stack=True)])
    for cpu in 0, 1:
        recording.hardware_id(cpu, ids[cpu], sinks[cpu])
    for cpu in 0, 1:
        recording.aux(cpu, PID, frames([(ids[cpu], encoders[cpu].data)]))
    assert ranges(recording) == encoders[0].ranges + encoders[1].ranges
    assert ranges(recording, "--buffer", 1) == encoders[1].ranges


@pytest.mark.parametrize("flags", [(RAW, RAW), (0, 0), (RAW, 0), (0, RAW)])
def test_a_dropped_hardware_id_and_mixed_sinks(ranges, execution, flags):
    encoders = halves(execution, [Unit(2, ete=True), Unit(2, ete=True, return_stack=True)])
    recording = started(execution, [Unit(0x10, ete=True), Unit(0x12, ete=True, return_stack=True)])
    recording.hardware_id(0, 2, sink=7)
    for cpu, encoder in enumerate(encoders):
        recording.aux(cpu, PID, encoder.data if flags[cpu] else frames([(2, encoder.data)]), flags[cpu])
    assert without_ids(ranges(recording)) == without_ids(encoders[0].ranges + encoders[1].ranges)


def test_our_own_trace_decodes_like_the_perf_data(eprof, execution):
    encoder = Encoder().run(execution.path)
    recording = started(execution, [encoder.unit])
    recording.aux(0, PID, encoder.data, RAW)
    eprof("export", "-o", "trace.eprof", recording.write())
    assert eprof("etm", "ranges").stdout.splitlines() == encoder.ranges
    assert " fib" in eprof("report").stdout and " fib" in eprof("script").stdout


def slices(execution, count):
    size, cuts = len(execution.path) // count, [0]
    for at in range(size, len(execution.path) - size + 1, size):
        cuts.append(next(i for i in range(at, len(execution.path)) if not execution.path[i - 1].kind))
    return [execution.path[start:end] for start, end in zip(cuts, [*cuts[1:], None])]


@pytest.mark.parametrize("context_ids", [True, False])
def test_two_processes_move_between_two_cpus(eprof, ranges, execution, other, context_ids):
    """One buffer holds both CPUs' trace. Without context IDs, only the switch records tell who ran."""
    units = [Unit(0x10 + 2 * cpu, timestamps=True, context_ids=context_ids) for cpu in (0, 1)]
    recording = started(execution, units, ts_source=1)
    recording.time_conversion(shift=1, multiplier=2, zero=5000)
    recording.start_process(PID + 1, "other", other.segments)
    encoders, expected = [Encoder(unit) for unit in units], []
    for turn, parts in enumerate(zip(slices(execution, 4), slices(other, 4), strict=True)):
        for pid, part in enumerate(parts, PID):
            cpu = (turn // 2 + (turn + pid) % 3) % 2
            recording.switch_in(cpu, pid)
            encoder = encoders[cpu]
            encoder.time, before = recording.time - 5000 + 10, len(encoder.ranges)
            expected += encoder.run(part, pid).ranges[before:]
            recording.time = encoder.time + 5000
    recording.aux(0, 0, frames(interleave({encoder.unit.trace_id: encoder.data for encoder in encoders})))
    assert ranges(recording) == expected
    rows = json.loads(eprof("etm", "calls", "--json", "perf.data").stdout)["functions"]
    assert {row["library"]: row["calls"] for row in rows if row["function"] == "fib"} == {"traced": 177,
                                                                                          "other": 15}
    folded = eprof("export", "--format", "folded", "perf.data").stdout.splitlines()
    assert {tuple(line.split(" ")[0].split(";")[:2]) for line in folded} == {("traced", "_start"),
                                                                             ("other", "_start")}


def test_an_exec_in_the_middle_of_a_buffer(eprof, ranges, execution, other):
    recording = started(execution, [Unit()])
    recording.start_tracing(0, PID)
    recording.start_process(PID, "other", other.segments)
    encoder = Encoder().run(execution.path).run(other.path)
    recording.aux(0, PID, encoder.data, RAW)
    assert ranges(recording) == encoder.ranges
    folded = eprof("export", "--format", "folded", "--period", "perf.data").stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in folded if line.startswith("other;_start")) == len(other.path)


def test_code_that_is_replaced_in_the_middle_of_a_buffer(ranges, execution, other):
    encoder = Encoder(Unit(timestamps=True))
    recording = started(execution, [encoder.unit])
    recording.start_tracing(0, PID)
    recording.time += len(execution.path)
    recording.map(PID, other.segments)
    encoder.run(execution.path[100:]).time += 2000
    encoder.run(other.path[100:])
    recording.time += len(other.path)
    recording.aux(0, PID, encoder.data, RAW)
    assert ranges(recording) == encoder.ranges


def test_a_child_and_a_thread_run_their_parents_code(ranges, execution):
    encoder = Encoder(Unit(context_ids=True))
    recording = started(execution, [encoder.unit])
    recording.fork(PID, 600, 600)
    recording.fork(PID, PID, 601)
    recording.aux(0, 0, encoder.run(execution.path[:900], 600).run(execution.path[900:], 601).data, RAW)
    assert ranges(recording) == encoder.ranges


def test_a_missing_or_swapped_file_is_a_named_gap(eprof, execution, other):
    encoder = Encoder().run(execution.path)
    recording = Recording([encoder.unit])
    recording.start_process(PID, "traced", execution.segments, path="/device/traced")
    recording.aux(0, PID, encoder.data, RAW | TRUNCATED)
    messages = eprof("etm", "count", recording.write()).stderr
    assert "gaps in /device/traced, whose code is missing; supply that file with --symfs" in messages
    assert "buffer was full 1 time" in messages
    Path("root/device").mkdir(parents=True)
    shutil.copy(other.segments[0].file, "root/device/traced")
    assert "is not what ran" in eprof("etm", "count", "--symfs", "root", "perf.data").stderr
    shutil.copy(execution.segments[0].file, "root/device/traced")
    assert eprof("etm", "ranges", "--symfs", "root", "perf.data").stdout.splitlines() == encoder.ranges


TEXT = 0xffff800080010000
NOP, ERET, SKIP_ONE = (struct.pack("<I", word) for word in (0xd503201f, 0xd69f03e0, 0x14000002))


def with_kernel(path, is_poked):
    """Adds a way through the kernel after each system call: NOP NOP NOP ERET, or with a branch first."""
    kinds = {0: "jump", 8: "", 12: "jump"} if is_poked else {0: "", 4: "", 8: "", 12: "jump"}
    kernel = [Instruction(TEXT + at, 4, "a64", kind, indirect=at == 12, level=1)
              for at, kind in kinds.items()]
    return [step for index, instruction in enumerate(path, 1)
            for step in (instruction, *kernel * (instruction.kind == "svc" and index < len(path)))]


def kernel_recording(execution):
    recording = started(execution, [Unit()])
    recording.map(KERNEL, [Segment(None, TEXT, TEXT, 0x1000)], path="[kernel.kallsyms]_text")
    return recording


def write_kcore(path, code):
    header = struct.pack("<4sBBB9xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, 4, 183, 1, 0, 64, 0, 0, 64, 56, 1, 0,
                         0, 0)
    Path(path).write_bytes(header + struct.pack("<IIQQQQQQ", 1, 7, 120, TEXT, 0, len(code), len(code), 4)
                           + code)


@pytest.mark.parametrize("copied_after_the_poke", [False, True])
def test_kernel_code_from_kcore_with_a_text_poke(eprof, ranges, execution, copied_after_the_poke):
    recording, encoder = kernel_recording(execution), Encoder()
    recording.aux(0, PID, encoder.run(with_kernel(execution.path, False)).take(), RAW)
    recording.text_poke(TEXT, NOP, SKIP_ONE)
    recording.start_tracing(0, PID)
    recording.aux(0, PID, encoder.run(with_kernel(execution.path, True)).take(), RAW)
    assert "--kcore FILE" in eprof("etm", "count", recording.write()).stderr
    write_kcore("kcore", (SKIP_ONE if copied_after_the_poke else NOP) + NOP * 2 + ERET)
    assert ranges(recording, "--kcore", "kcore") == encoder.ranges


def test_kernel_code_from_vmlinux_is_called_by_the_code_that_it_interrupts(eprof, ranges, execution):
    Path("vmlinux.S").write_text(".globl _text, _stext\n.type vector, %function\n"
                                 "_text: _stext: vector: nop; nop; nop; eret\n.size vector, 16\n")
    vmlinux = compile_program(Path("vmlinux.S").resolve(), "-nostdlib", "-static",
                              f"-Wl,-Ttext={TEXT - 0x10000:#x},-e,_text",
                              target="arm64", name="vmlinux")
    recording, encoder = kernel_recording(execution), Encoder().run(with_kernel(execution.path, False))
    recording.aux(0, PID, encoder.data, RAW)
    assert ranges(recording, "--debug-dir", vmlinux.path.parent) == encoder.ranges
    folded = eprof("export", "--format", "folded", "--period", "--debug-dir", vmlinux.path.parent,
                   "perf.data").stdout
    assert "[truncated]" not in folded
    assert ";main;signal_self;syscall;vector_[k] 12\n" in folded
    assert ";main;signal_self;syscall;on_signal;in_handler " in folded


def test_a_modules_code_comes_from_its_file(eprof, execution):
    """Its call into the kernel is not relocated there, so the decoder must wait for the return."""
    Path("demo.S").write_text(".type work, %function\nwork: nop; cbz x0, 1f; bl printk; 1: nop; ret\n"
                              ".size work, 20\n")
    module = compile_program(Path("demo.S").resolve(), "-r", target="arm64", name="demo.ko")
    start = TEXT - 0x100000
    path = [Instruction(start, 4, "a64"), Instruction(start + 4, 4, "a64", "jump", conditional=True),
            Instruction(start + 8, 4, "a64", "call"), Instruction(TEXT, 4, "a64", "jump", indirect=True),
            Instruction(start + 12, 4, "a64"), Instruction(start + 16, 4, "a64", "jump", indirect=True)]
    encoder = Encoder().run([step._replace(level=1) for step in [*path, path[0]]])
    recording = kernel_recording(execution)
    recording.map(KERNEL, [Segment(module.path, start, 0, 0x1000)])
    recording.aux(0, PID, encoder.data, RAW)
    result = eprof("etm", "ranges", recording.write())
    assert result.stdout.splitlines() == [line for line in encoder.ranges if f" {TEXT:x} " not in line]
    assert "1 traced branch could not be placed" in result.stderr
    assert "work_[k] 6" in eprof("export", "--format", "folded", "--period", "perf.data").stdout


def test_an_input_without_trace(eprof):
    Recording([]).write()
    assert "holds no instruction trace; record with" in eprof("etm", "count", "perf.data", status=1).stderr


def test_each_segment_of_a_recording_decodes_alone(eprof, execution):
    program = Path(shutil.copy(execution.segments[0].file, "program")).resolve()
    units = [Unit(0x10, context_ids=True), Unit(0x12, context_ids=True)]
    recording = Recording(units)
    recording.start_process(PID, "traced", execution.segments, program)
    recording.fork(PID, PID, PID + 1)
    # The header's IDs are only a guess, and the kernel gives the second CPU's to the first.
    recording.hardware_id(1, 0x20)
    recording.hardware_id(0, 0x12)
    encoders = [Encoder(units[1]).run(execution.path, tid) for tid in (PID, PID, PID + 1)]
    for encoder in encoders:
        recording.aux(0, PID, frames([(0x12, encoder.data)]))
    subprocess.run([c_tool("record_in_segments"), recording.write()], check=True)
    views = [("etm", "ranges", "--symbols"), ("etm", "calls"), ("export", "--format", "folded", "-o", "-")]
    expected = [eprof(*view, "perf.data").stdout for view in views]
    program.unlink()
    assert [eprof(*view, "whole.eprof").stdout for view in views] == expected
    assert eprof("etm", "ranges", "last.eprof").stdout.splitlines() == encoders[-1].ranges
    calls = [line.split() for line in eprof("etm", "calls", "--list", "last.eprof").stdout.splitlines()]
    assert [str(PID + 1), "main", "{"] in [call[1:] for call in calls]


def test_a_guests_kernel_is_a_named_gap_and_never_the_hosts_code(eprof, execution):
    recording, encoder = started(execution, [Unit(ids_in_vmid=True)]), Encoder()
    recording.map(KERNEL, [Segment(None, TEXT, TEXT, 0x1000)], path="[kernel.kallsyms]_text")
    recording.aux(0, PID, encoder.run(with_kernel(execution.path, False)).take(), RAW)
    write_kcore("kcore", NOP * 3 + ERET)
    done = eprof("etm", "ranges", "--kcore", "kcore", recording.write())
    assert done.stdout.splitlines() == [line for line in encoder.ranges if f" {TEXT:x} " not in line
                                        ] != encoder.ranges
    assert "virtual machine's kernel" in done.stderr


def test_a_start_that_failed_is_not_a_full_buffer(eprof, execution):
    recording = started(execution, [Unit()])
    recording.start_tracing(0, PID)
    recording.aux(0, PID, b"", TRUNCATED)
    recording.start_tracing(0, PID)
    recording.aux(0, PID, Encoder().run(execution.path).data, RAW)
    said = eprof("etm", "count", recording.write()).stderr
    assert "tracing could not start 1 time" in said and "buffer was full" not in said


@pytest.mark.parametrize("repeats", [False, True])
def test_a_stretch_that_the_driver_repeats_counts_once_and_is_told_as_lost(eprof, execution, repeats):
    encoder = Encoder(Unit(timestamps=True), time=1 << 30)
    recording = started(execution, [encoder.unit])
    first = frames([(encoder.unit.trace_id, encoder.run(execution.path).take())])
    expected = len(encoder.ranges) * (1 if repeats else 2)
    for data in first, first if repeats else frames([(encoder.unit.trace_id,
                                                      encoder.run(execution.path).take())]):
        recording.start_tracing(0, PID)
        recording.switch_in(0, PID)
        recording.time += 50_000_000
        recording.switch_out(0, PID)
        recording.aux(0, PID, data)
    done = eprof("etm", "count", recording.write())
    assert done.stdout.startswith(f"ranges {expected}\n")
    assert ("only 50.0% of the 0.100 s that the threads ran has trace"
            in eprof("report", "perf.data").stdout.lower()) == repeats
    assert ("in place of new trace" in done.stderr) == repeats


@pytest.mark.parametrize("next_tid, is_lost", [(PID + 1, False), (PID, True)])
def test_a_thread_that_exits_in_the_kernel_loses_no_trace(eprof, execution, next_tid, is_lost):
    """A thread that is traced again had not exited, and so ran without trace meanwhile."""
    encoder = Encoder(Unit(timestamps=True), time=1 << 30)
    recording = started(execution, [encoder.unit])
    for tid in PID, next_tid:
        recording.time += 50_000_000
        recording.start_tracing(0, tid)
        recording.switch_in(0, tid)
        recording.time += 50_000_000
        recording.aux(0, tid, frames([(encoder.unit.trace_id, encoder.run(execution.path).take())]))
    assert ("has trace" in eprof("etm", "count", recording.write()).stderr) == is_lost


def test_a_timestamp_belongs_at_its_marker(eprof, execution):
    """What follows the marker ran after that time, and so after the second CPU's trace."""
    units = [Unit(0x10, ete=True, timestamps=True), Unit(0x12, ete=True, timestamps=True)]
    path = execution.path[:next(index for index, step in enumerate(execution.path) if step.kind == "svc")]

    def stamp(ticks):
        return b"\x02" + bytes(ticks >> shift & 0x7f | 0x80 for shift in range(0, 56, 7)) + b"\0"

    for marker, order in (b"", ["10", "12"]), (b"\x88", ["10", "12", "10"]):
        first, second = (Encoder(Unit(unit.trace_id, ete=True)).run(path) for unit in units)
        head = bytes(first.data)
        tail = bytes(first.run(path).data[len(head):])
        recording = started(execution, units)
        recording.aux(0, PID, frames([(0x10, head + marker + tail + stamp(100) + stamp(900)),
                                      (0x12, bytes(second.data) + stamp(150))]))
        lines = eprof("etm", "ranges", recording.write()).stdout.splitlines()
        assert [source for source, _ in itertools.groupby(line[:2] for line in lines)] == order
