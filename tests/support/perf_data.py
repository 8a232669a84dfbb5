"""Writes perf.data files, in Linux perf's and simpleperf's ways, and reads eprof's view of them."""
import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

(IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCHES, REGS_USER, STACK_USER,
 WEIGHT, DATA_SRC, IDENTIFIER) = (1 << bit for bit in range(17))
USUAL = IP | TID | TIME | CPU | PERIOD | IDENTIFIER
INHERIT, ENABLE_ON_EXEC, SAMPLE_ID_ALL, CONTEXT_SWITCH = 1 << 1, 1 << 12, 1 << 18, 1 << 26
KERNEL, USER = 1, 2
IN_KERNEL, IN_USER, DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
NOBODY = 2**32 - 1
KERNEL_TEXT = 0xffff800010000000

KINDS = ("sample lost throttle fork exec exit map switch marker gauge note namespaces cgroup ksymbol bpf "
         "text_poke aux_info aux_hw_id aux_start aux code span wakeup command heap").split()


def u32(*values):
    return struct.pack(f"<{len(values)}I", *values)


def u64(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    data = text.encode() + b"\0"
    return data + bytes(-len(data) % 8)


def string(text):
    return u32(len(padded(text))) + padded(text)


def record(kind, body=b"", misc=0):
    size = 8 + len(body)
    return struct.pack("<IHH", kind, size >> 16 if kind > 32768 else misc, size & 0xffff) + body


ROUND = record(68)


@dataclass
class Event:
    """An attr, and a maker of its records. Its id is `id`."""
    name: str = "cycles"
    id: int = 1
    type: int = 0
    config: int = 0
    period: int = 1000
    sample_type: int = USUAL
    read_format: int = 0
    flags: int = 0
    branch_type: int = 0
    registers: int = 0

    def attr(self, size=128):
        data = u32(self.type, size) + u64(self.config, self.period, self.sample_type, self.read_format,
                                          self.flags | SAMPLE_ID_ALL, 0, 0, 0, self.branch_type,
                                          self.registers)
        return data.ljust(size, b"\0")[:size]

    def sample(self, time, ip, pid=10, tid=None, cpu=0, chain=(), read=(), rest=b""):
        body = u64(self.id, ip) + u32(pid, tid or pid) + u64(time, cpu, self.period, *read)
        if self.sample_type & CALLCHAIN:
            body += u64(len(chain), *chain)
        return record(9, body + rest, KERNEL if ip >= KERNEL_TEXT else USER)

    def side(self, kind, body=b"", time=0, pid=10, tid=None, cpu=0, misc=USER):
        return record(kind, body + u32(pid, tid or pid) + u64(time, cpu, self.id), misc)

    def comm(self, time, name, pid=10, tid=None, exec=False):
        return self.side(3, u32(pid, tid or pid) + padded(name), time, pid, tid, misc=exec << 13)

    def mmap(self, time, start, size, path, pid=10, offset=0, prot=5, misc=USER):
        body = u32(pid, pid) + u64(start, size, offset) + u32(8, 1) + u64(0, 0) + u32(prot, 2) + padded(path)
        return self.side(10, body, time, pid, misc=misc)

    def kernel_map(self, start, size, path):
        return self.side(1, u32(NOBODY, 0) + u64(start, size, start) + padded(path), pid=0, misc=KERNEL)

    def fork(self, time, pid, tid, parent=10, misc=0):
        return self.side(7, u32(pid, parent, tid, parent) + u64(time), time, parent, misc=misc)

    def exit(self, time, pid=10, tid=None):
        return self.side(4, u32(pid, pid, tid or pid, pid) + u64(time), time, pid, tid)

    def switch(self, time, out, pid=10, tid=None, cpu=0):
        return self.side(14, b"", time, pid, tid, cpu, misc=out << 13)

    def lost(self, time, count):
        return self.side(2, u64(self.id, count), time)

    def aux(self, time, offset, size, flags=0, pid=10, tid=None, cpu=0):
        return self.side(11, u64(offset, size, flags), time, pid, tid, cpu)


def aux_info(kind, *words):
    return record(70, u64(kind, *words))


def aux_payload(data, offset=0, queue=0, cpu=0, tid=NOBODY, padding=8):
    data += bytes(-len(data) % padding)
    return record(71, u64(len(data), offset, 0) + u32(queue, tid, cpu, 0)) + data


def zstd_stream(data, last=False):
    """A frame of stored blocks, left open as perf leaves its own."""
    blocks = [data[at:at + 4096] for at in range(0, len(data), 4096)]
    return bytes.fromhex("28b52ffd0058") + b"".join(
        (len(block) << 3 | (last and index == len(blocks) - 1)).to_bytes(3, "little") + block
        for index, block in enumerate(blocks))


def compressed(stream, chunk=1000, kind=81):
    pieces = [stream[at:at + chunk] for at in range(0, len(stream), chunk)]
    if kind == 83:
        pieces = [u64(len(piece)) + piece + bytes(-len(piece) % 8) for piece in pieces]
    return b"".join(record(kind, piece) for piece in pieces)


def tracing_data(system, *formats):
    sized = [u64(len(text)) + text.encode() for text in formats]
    return (b"\x17\x08Dtracing0.6\0\0\x08" + u32(4096) + b"header_page\0" + u64(0) + b"header_event\0"
            + u64(0)
            + u32(0, 1) + system.encode() + b"\0" + u32(len(formats)) + b"".join(sized))


def protobuf(*fields):
    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    encoded = b""
    for key, value in fields:
        value = value.encode() if isinstance(value, str) else value
        encoded += (number(key << 3) + number(value) if isinstance(value, int)
                    else number(key << 3 | 2) + number(len(value)) + value)
    return encoded


def stored_file(feature, path, kind, symbols, text_start=0, text_offset=0):
    """An entry of simpleperf's feature 128 or 132. `symbols` are (address, size, name)."""
    if feature == 132:
        entry = protobuf((1, path), (2, kind), (3, text_start),
                         *((4, protobuf(*enumerate(symbol, 1))) for symbol in symbols),
                         (7 if kind == 1 else 6, protobuf((1, text_offset))))
    else:
        entry = (path.encode() + b"\0" + u32(kind) + u64(text_start) + u32(len(symbols))
                 + b"".join(u64(at) + u32(size) + name.encode() + b"\0" for at, size, name in symbols)
                 + (u32(0) if kind == 3 else u64(text_offset)))
    return u32(len(entry)) + entry


def meta_info(**values):
    return b"".join(f"{key}\0{value}\0".encode() for key, value in values.items())


def _features(events, features, attr_size):
    names = u32(len(events), attr_size) + b"".join(
        event.attr(attr_size) + u32(1) + string(event.name) + u64(event.id) for event in events)
    return dict(sorted({6: string("aarch64"), 12: names, **(features or {})}.items()))


def perf_file(events, records, features=None, attr_size=128, killed=False):
    """`features` maps numbers to sections, or to None to leave one out."""
    data = b"".join(records)
    features = {key: value for key,
                value in _features(events, features, attr_size).items() if value is not None}
    ids = u64(*(event.id for event in events))
    attrs = b"".join(event.attr(attr_size) + u64(104 + 8 * index, 8) for index, event in enumerate(events))
    data_at = 104 + len(ids) + len(attrs)
    header = (b"PERFILE2" + u64(104, attr_size + 16, 104 + len(ids), len(attrs), data_at, 0 if killed
                                else len(data), 0, 0)
              + sum(1 << key for key in features).to_bytes(32, "little"))
    table, at = b"", data_at + len(data) + 16 * len(features)
    for section in features.values():
        table += u64(at, len(section))
        at += len(section)
    return header + ids + attrs + data + (b"" if killed else table + b"".join(features.values()))


def perf_pipe(events, records, features=None, attr_size=128):
    return (b"PERFILE2" + u64(16)
            + b"".join(record(64, event.attr(attr_size) + u64(event.id)) for event in events)
            + b"".join(record(80, u64(key) + value)
                       for key, value in _features(events, features, attr_size).items())
            + b"".join(records))


def spe_record(pc, *packets, events=2, context=None, time=None):
    """`packets` are (header, payload), whose size the header implies."""
    packets = [(0xb0, pc & 2**56 - 1 | 1 << 63 | (pc >> 63) << 61), (0x62, events), *packets]
    if context is not None:
        packets.append((0x64, context))
    if time is not None:
        packets.append((0x71, time))
    data = b"".join(bytes([header]) + value.to_bytes(1 << (header >> 4 & 3), "little")
                    for header, value in packets)
    return data + (b"\x01" if time is None else b"")


@dataclass
class Dump:
    """What tests/tools/dump_events.c prints."""
    summary: dict
    notes: str
    events: list = field(default_factory=list)

    def of(self, kind):
        return [event for event in self.events if KINDS[event["kind"]] == kind]

    @property
    def samples(self):
        return self.of("sample")

    def stacks(self, key="offset"):
        """For each sample, one property of its frames, the leaf first."""
        return [[frame[key] for frame in sample["frames"]] for sample in self.samples]


def dump(tool, source, *options):
    """`source` is a path, or a file's content."""
    if isinstance(source, bytes):
        Path("input.data").write_bytes(source)
        source = "input.data"
    result = tool(*options, source)
    *events, summary = map(json.loads, result.stdout.splitlines())
    return Dump(summary, result.stderr, events)


def every_kernel_record(event):
    """For fuzzers: `event` must sample call chains, and nothing after them."""
    return [
        event.kernel_map(KERNEL_TEXT, 4096, "[kernel.kallsyms]"),
        event.kernel_map(KERNEL_TEXT + 4096, 64, "/m.ko"),
        event.comm(1, "app", exec=True), event.mmap(2, 0x1000, 0x1000, "/x/a"),
        event.mmap(2, 0x3000, 64, "//anon"),
        event.fork(3, 20, 20), event.fork(3, 10, 11),
        event.sample(4, 0x1000, chain=(IN_USER, 0x1000, 0x3000)),
        event.sample(5, KERNEL_TEXT, chain=(IN_KERNEL, KERNEL_TEXT, DEFERRED, 7)), event.switch(6, True),
        event.switch(7, False), event.side(22, u64(7, 2, IN_USER, 0x1004), 8), event.lost(9, 1),
        *(event.side(kind, u64(1, 1) + padded("name") + u64(0), 10)
          for kind in (5, 11, 12, 13, *range(15, 22))),
        event.exit(11, 20),
    ]
