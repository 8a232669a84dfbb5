"""Snapshots of a real execution, which must decode to exactly what ran."""
import random
import re
from pathlib import Path

import pytest
from support.build import compile_program
from support.etm import (BARRIER, OVERFLOW, SYNC, Encoder, Segment, Unit, execute, frames, interleave,
                         opencsd_ranges, write_snapshot)
from support.etm_sample import BASE, CODE

PROGRAMS = {"a64": ("arm64", "-mbranch-protection=standard", "-march=armv8.3-a"), "t32": ("arm", "-mthumb"),
            "a32": ("arm", "-marm")}


def execution_of(isa):
    target, *flags = PROGRAMS[isa]
    return execute(compile_program("traced.c", "-static", *flags, target=target), target=target)


@pytest.fixture
def execution():
    return execution_of("a64")


@pytest.fixture
def encoder(execution):
    return Encoder(Unit(sync_period=200)).run(execution.path)


@pytest.fixture
def decode(sanitized_eprof, execution, tmp_path):
    """Gives the ranges and the messages for raw bytes, or for others with `framing`."""
    def decode_bytes(data, framing="source_data", units=(Unit(),)):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        write_snapshot(folder, units, execution.segments, data, framing)
        result = sanitized_eprof("etm", "ranges", folder)
        assert sum(map(int, accounts(result.stderr))) == len(data)
        return result.stdout.splitlines(), result.stderr
    return decode_bytes


def accounts(messages):
    """The bytes decoded, of framing and skipped."""
    last = messages.splitlines()[-1]
    return re.match(r"eprof: decoded (\d+) bytes of trace, with (\d+) of framing, and skipped (\d+)",
                    last).groups()


SETTINGS = {
    "plain": {},
    "return-stack": {"return_stack": True},
    "broadcast": {"broadcast": True, "timestamps": True, "cycle_counts": True, "context_ids": True},
    "speculation": {"ete": True, "speculation": 32},
    "source-addresses": {"ete": True, "source_addresses": True},
}


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("isa", PROGRAMS)
def test_ranges_equal_the_execution_and_opencsd(sanitized_eprof, isa, settings):
    execution = execution_of(isa)
    assert isa in {instruction.isa for instruction in execution.path}
    unit = Unit(**SETTINGS[settings])
    encoder = Encoder(unit).run(execution.path, context_id=77, interrupt_every=997)
    write_snapshot("s", [unit], execution.segments, frames([(unit.trace_id, encoder.data)]))
    result = sanitized_eprof("etm", "ranges", "s")
    assert result.stdout.splitlines() == encoder.ranges
    assert result.stderr.count("\n") == 1 and accounts(result.stderr)[::2] == (str(len(encoder.data)), "0")
    assert sanitized_eprof("etm", "count", "s").stdout == \
        f"ranges {len(encoder.ranges)}\ninstructions {len(execution.path)}\n"
    assert opencsd_ranges("s") == encoder.ranges


def test_the_return_stack_saves_addresses(execution):
    sizes = [len(Encoder(Unit(return_stack=on)).run(execution.path).data) for on in (False, True)]
    assert sizes[1] < 0.8 * sizes[0]


@pytest.mark.parametrize("run_size", [1, 2, 37])
def test_interleaved_sources_and_strangers(decode, execution, run_size):
    encoders = [Encoder(Unit(trace_id=0x10 + n)).run(execution.path[n * 1000:]) for n in range(3)]
    streams = {encoder.unit.trace_id: encoder.data for encoder in encoders}
    data = frames(interleave({**streams, 0x33: b"\xff" * 100, 0x7d: b"\xff" * 50}, run_size))
    ranges, messages = decode(data, "coresight", [encoder.unit for encoder in encoders])
    assert sorted(ranges, key=lambda line: line[:2]) == [line for e in encoders for line in e.ranges]
    assert "skipped 100: 100 with the ID of no known trace unit" in messages


def test_timestamps_merge_the_cores(decode, execution):
    encoders = [Encoder(Unit(trace_id=0x10 + n, timestamps=True)) for n in range(2)]
    expected = []
    for turn in range(6):
        encoder = encoders[turn % 2]
        encoder.time, before = 10000 * (turn + 1), len(encoder.ranges)
        expected += encoder.run(execution.path[turn * 500:][:500]).ranges[before:]
    data = frames([(encoder.unit.trace_id, encoder.data) for encoder in reversed(encoders)])
    assert decode(data, "coresight", [encoder.unit for encoder in encoders])[0] == expected


@pytest.mark.parametrize("framing", ["coresight", "dstream_coresight"])
def test_a_port_with_sync_frames(decode, encoder, framing):
    data, port = frames([(0x10, encoder.data)]), b"\x12\x34\x56\x78"
    for number, at in enumerate(range(0, len(data), 16)):
        port += b"\xff\xff\xff\x7f" * (number % 5 == 0)
        port += data[at:at + 6] + b"\xff\x7f" * (number % 3) + data[at + 6:at + 16]
    if framing == "dstream_coresight":
        port = b"".join(port[at:at + 504].ljust(504, b"\0") + b"\xaa" * 8 for at in range(0, len(port), 504))
    assert decode(port, framing)[0] == encoder.ranges


def test_wrapped_trace_starts_at_the_next_sync_point(decode, encoder):
    offset, before = encoder.syncs[3]
    ranges, messages = decode(encoder.data[offset - 50:])
    assert ranges == encoder.ranges[before:]
    assert "50 before the first sync point" in messages


def test_truncated_trace_gives_what_it_holds(decode, encoder):
    offset, before = encoder.syncs[3]
    ranges, messages = decode(encoder.data[:offset + 17])
    assert ranges == encoder.ranges[:before]
    assert "2 in a packet that the buffer's end cut" in messages


@pytest.mark.parametrize("intruder, reason", [(b"\x08", "damage"), (OVERFLOW, "an overflow"),
                                              (b"\x00\x00\x00\x07", "damage")])
def test_decoding_resumes_at_the_next_sync_point(decode, encoder, intruder, reason):
    (first, before), (second, after) = encoder.syncs[2], encoder.syncs[4]
    ranges, messages = decode(encoder.data[:first] + intruder + b"\xf7" * 20 + encoder.data[second:])
    assert ranges == encoder.ranges[:before] + encoder.ranges[after:]
    assert f"from {reason} to the next sync point" in messages


def test_a_barrier_keeps_apart_what_it_separates(decode, encoder):
    (first, before), (second, after) = encoder.syncs[2], encoder.syncs[4]
    data = frames([(0x10, encoder.data[:first])]) + BARRIER + frames([(0x10, encoder.data[second - 40:])])
    assert decode(data, "coresight")[0] == encoder.ranges[:before] + encoder.ranges[after:]


@pytest.mark.parametrize("seed", range(6))
def test_cuts_splices_and_flips_cost_only_their_surroundings(decode, encoder, seed):
    chance = random.Random(seed)
    data = bytearray(frames([(0x10, encoder.data)]))
    start, end = len(data) // 48 * 16, len(data) // 32 * 16
    for _ in range(40):
        data[chance.randrange(start, end)] ^= 1 << chance.randrange(8)
    data[start + 64:start + 96] = chance.randbytes(16 * chance.randrange(5))
    ranges, _ = decode(bytes(data), "coresight")
    before = next(count for offset, count in reversed(encoder.syncs) if offset < start * 0.8)
    after = next(count for offset, count in encoder.syncs if offset > end + 256)
    assert ranges[:before] == encoder.ranges[:before] and before
    assert ranges[after - len(encoder.ranges):] == encoder.ranges[after:]


def test_threads_count_what_one_does(eprof, sanitized_eprof, execution):
    chance = random.Random(1)
    encoders = [Encoder(Unit(trace_id=0x10 + n, **settings)).run(execution.path)
                for n, settings in enumerate(SETTINGS.values())]
    block = frames(interleave({encoder.unit.trace_id: encoder.data for encoder in encoders}, 300))
    data = bytearray((block * 7 + BARRIER) * (3_000_000 // (7 * len(block))))
    for _ in range(300):
        data[chance.randrange(len(data))] = chance.randrange(256)
    write_snapshot("s", [encoder.unit for encoder in encoders], execution.segments, data)
    one, many = eprof("etm", "count", "-j1", "s"), sanitized_eprof("etm", "count", "-j3", "s")
    assert many.stdout == one.stdout and int(one.stdout.split()[1]) > 1_000_000
    assert sorted(many.stderr.splitlines()) == sorted(one.stderr.splitlines())


def test_packets_and_symbols(eprof, execution):
    encoder = Encoder(Unit(timestamps=True, context_ids=True)).run(execution.path, context_id=0x77)
    write_snapshot("s", [encoder.unit], execution.segments, encoder.data, "source_data")
    entry = execution.path[0].address
    assert eprof("etm", "packets", "s").stdout.splitlines()[:5] == [
        "10 0 12 sync", "10 12 3 trace-info speculation=0", "10 15 1 trace-on",
        f"10 16 10 address {entry:#x} el=0 non-secure aarch64 context=0x77 vmid=0x0",
        "10 26 10 timestamp 0x3e8"]
    lines = eprof("etm", "ranges", "--symbols", "s/snapshot.ini").stdout.splitlines()
    assert f"{encoder.ranges[0]} _start+0x0 (traced)" in lines
    assert sum(line.startswith("# 10 exception 2 ") for line in lines) == \
        sum(instruction.kind == "svc" for instruction in execution.path)


def test_rare_packets_of_ete(sanitized_eprof):
    """Which the encoder never writes. The code is etm_sample's."""
    Path("code").write_bytes(CODE)
    at_base = b"\x85\0\0\x01" + bytes(5) + b"\x30"
    packets = [(SYNC, "sync"), (b"\x01\x00", "trace-info"), (b"\x04", "trace-on"), (at_base, "address"),
               (b"\x88", "timestamp-marker"), (b"\x03\x05\x07", "timestamp"), (b"\x72", "event"),
               (b"\x09\x01\x2a" + bytes(7), "instrumentation"), (b"\x0a", "transaction-start"),
               (b"\xf7", "atoms"), (b"\x0b", "transaction-commit"), (b"\xa5\x08\x02", "q"),
               (b"\xa5\x00\x63", "q"), (b"\x0a", "transaction-start"), (b"\x06\x31\x70", "transaction-fail"),
               (b"\x70", "ignore"), (at_base, "address"), (b"\xf7", "atoms"), (b"\x00\x03", "discard"),
               (b"\xf7", "atoms")]
    write_snapshot("s", [Unit(ete=True)], [Segment(Path("code"), BASE, 0, len(CODE))],
                   b"".join(data for data, _ in packets), "source_data")
    registers = Path("s/etm0.ini")  # ETE 1.3, with Q elements
    registers.write_text(registers.read_text().replace("05a13", "35a13").replace("8000ea1", "8018ea1"))
    listed = [line.split()[2:4] for line in sanitized_eprof("etm", "packets", "s").stdout.splitlines()]
    assert listed == [[str(len(data)), kind] for data, kind in packets]
    result = sanitized_eprof("etm", "ranges", "--symbols", "s")
    assert [line.removeprefix("# 10 ").split(" code+")[0] for line in result.stdout.splitlines()] == [
        "timestamp 5", "event 2", "instrumentation 42", "transaction start", "trace on", "10 10000 10008 2 E",
        "transaction commit", "10 10010 10018 2 E", "instructions without a path 99", "transaction start",
        "transaction fail", "trace on", "10 10000 10008 2 E", "trace lost", "end of buffer"]
    assert "Q elements count 99 more instructions" in result.stderr


def test_a_missing_or_wrong_dump_is_named(eprof, execution, encoder):
    folder = write_snapshot("s", [encoder.unit], execution.segments, encoder.data, "source_data")
    (folder / "traced").write_bytes(b"\x02\0\0\x14" * 200_000)
    assert re.search(r"doubtful ranges in s/traced, whose code at \w+ is not what ran",
                     eprof("etm", "count", "s").stderr)
    (folder / "traced").unlink()
    result = eprof("etm", "count", "s")
    assert result.stdout == "ranges 0\ninstructions 0\n"
    assert "gaps in s/traced, whose code is missing; supply" in result.stderr


def test_other_protocols_are_named_and_left_alone(eprof, execution, encoder):
    data = frames(interleave({0x10: encoder.data, 0x20: encoder.data}))
    folder = write_snapshot("s", [encoder.unit, Unit()], execution.segments, data)
    (folder / "etm1.ini").write_text(
        "[device]\nname=etm1\nclass=trace_source\ntype=STM\n[regs]\nSTMTCSR=0x200005\n")
    result = eprof("etm", "ranges", "s")
    assert result.stdout.splitlines() == encoder.ranges
    assert "gives STM trace, which is unsupported" in result.stderr
    assert f"{len(encoder.data)} in other protocols" in result.stderr


SAVED_AS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old-mac": lambda text: text.replace("\n", "\r").rstrip().encode(),
    "capitals": lambda text: text.upper().encode(),
    "spaces": lambda text: re.sub(r"(?m)^(.*)=(.*)$", '  \\1 \t= "\\2" ', text).replace("[", " [ ").encode(),
    "comments": lambda text: ("# made by hand\n" + text.replace("\n", " ; why=not\n;[old]\n")).encode(),
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_ini_files_as_people_save_them(sanitized_eprof, execution, encoder, style):
    folder = write_snapshot("s", [encoder.unit], execution.segments, frames([(0x10, encoder.data)]))
    for file in folder.glob("*.ini"):
        file.write_bytes(SAVED_AS[style](file.read_text()))
    assert sanitized_eprof("etm", "ranges", "s").stdout.splitlines() == encoder.ranges


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_an_ini_file_in_utf_16_is_refused_by_name(sanitized_eprof, execution, encoder, encoding):
    file = write_snapshot("s", [encoder.unit], execution.segments, b"") / "cpu0.ini"
    file.write_bytes(("\ufeff" + file.read_text()).encode(encoding))
    assert "cpu0.ini is in UTF-16; save it as UTF-8" in sanitized_eprof("etm", "ranges", "s", status=1).stderr


@pytest.mark.parametrize("file, old, new, message", [
    ("etm0.ini", "TRCIDR2", "X", "device etm0 lacks the register TRCIDR2"),
    ("cpu0.ini", "address=0x", "address=zz", "device cpu0 has 'zz"),
    ("cpu0.ini", "address=", "adress=", "does not place traced; add address= under [dump0]"),
    ("trace.ini", "trace.bin", "gone.bin", "gone.bin"),
    ("trace.ini", "=coresight", "=tarmac", "format 'tarmac'"),
    ("trace.ini", "buffers=buffer0", "", "describes no buffer"),
    ("snapshot.ini", "etm0.ini", "gone.ini", "copy the whole snapshot folder"),
])
def test_a_faulty_snapshot_names_its_fault(sanitized_eprof, execution, file, old, new, message):
    path = write_snapshot("s", [Unit()], execution.segments, b"") / file
    path.write_text(path.read_text().replace(old, new))
    assert message in sanitized_eprof("etm", "count", "s", status=1).stderr


@pytest.mark.parametrize("file, old, new", [("trace.ini", "name=sink", "name=etr"),
                                            ("etm0.ini", "TRCTRACEIDR", "TRACEID")])
def test_a_buffer_without_sources_is_named(eprof, execution, encoder, file, old, new):
    path = write_snapshot("s", [encoder.unit], execution.segments, frames([(0x10, encoder.data)])) / file
    path.write_text(path.read_text().replace(old, new))
    assert "no source writes to trace.bin; give the name= of [buffer0]" in eprof("etm", "count", "s").stderr


def test_bad_usage(eprof, execution):
    write_snapshot("s", [Unit()], execution.segments, b"")
    assert "one of packets, ranges" in eprof("etm", "s", status=2).stderr
    assert "--buffer can be 0 to 0" in eprof("etm", "count", "--buffer", 1, "s", status=2).stderr
