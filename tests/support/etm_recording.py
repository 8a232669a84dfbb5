"""Writes a perf.data with CoreSight trace, laid out as Linux perf does it. Records get times in the order in
which they are added."""
import struct
from pathlib import Path

RAW, TRUNCATED, OVERWRITE = 0x100, 1, 2
NO_CPU = KERNEL = 0xffffffff
SAMPLE_IP, SAMPLE_TID, SAMPLE_TIME, SAMPLE_CALLCHAIN, SAMPLE_CPU, SAMPLE_AUX = 1, 2, 4, 32, 128, 1 << 20
CS_ETM_TYPE = 8


def aux_info(units, version=2, ts_source=0):
    """The words of AUXTRACE_INFO after its type, for a list of Unit by CPU."""
    words = [version, CS_ETM_TYPE << 32 | len(units), 0]
    for cpu, unit in enumerate(units):
        values = list(unit.registers.values())[:8 if unit.ete else 7] + [ts_source] * (version == 2)
        magic = 0x5050505050505050 if unit.ete else 0x4040404040404040
        words += [magic, cpu, *[len(values)] * (version > 0), *values]
    return struct.pack(f"<{len(words)}Q", *words)


def _padded(data):
    return data + bytes(-len(data) % 8)


class Recording:
    def __init__(self, units, version=2, per_thread=False, ts_source=0):
        self.time = 1_000_000_000
        self.per_thread = per_thread
        self._records = bytearray()
        self._offsets = {}
        self._index = []
        self._pids = {}
        self._add(70, struct.pack("<II", 3, 0) + aux_info(units, version, ts_source))

    def _add(self, kind, body, misc=0):
        self._records += struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def _add_timed(self, kind, body, tid, cpu=0, misc=2):
        self.time += 1000
        identity = struct.pack("<IIQ", self._pids.get(tid, tid), tid, self.time)
        self._add(kind, _padded(body) + identity + (b"" if self.per_thread else struct.pack("<II", cpu, 0)),
                  misc)

    def time_conversion(self, shift, multiplier, zero):
        self._add(79, struct.pack("<QQQ", shift, multiplier, zero))

    def map(self, pid, segments, path=None, shift=0):
        for segment in segments:
            body = struct.pack("<IIQQQ", pid, pid, segment.address + shift, segment.size, segment.offset)
            self._add_timed(1, body + f"{path or segment.file}\0".encode(), pid, misc=1 if pid == KERNEL
                            else 2)

    def start_process(self, pid, name, segments, path=None):
        """An exec, and the program's mappings."""
        self._add_timed(3, struct.pack("<II", pid, pid) + f"{name}\0".encode(), pid, misc=0x2002)
        self.map(pid, segments, path)

    def fork(self, parent, pid, tid):
        self._pids[tid] = pid
        self._add_timed(7, struct.pack("<IIIIQ", pid, parent, tid, parent, self.time), parent)

    def switch_in(self, cpu, tid):
        self._add_timed(15, bytes(8), tid, cpu, misc=0)

    def switch_out(self, cpu, tid):
        self._add_timed(15, bytes(8), tid, cpu, misc=0x2000)

    def text_poke(self, address, old, new):
        self._add_timed(20, struct.pack("<QHH", address, len(old), len(new)) + old + new, 0, misc=1)

    def hardware_id(self, cpu, trace_id, sink=None):
        word = trace_id if sink is None else 1 << 56 | sink << 8 | trace_id
        self._add_timed(21, struct.pack("<Q", word), 0, cpu)

    def start_tracing(self, cpu, tid):
        self._add_timed(12, struct.pack("<II", self._pids.get(tid, tid), tid), tid, cpu)

    def aux(self, cpu, tid, data, flags=0):
        queue = 0 if self.per_thread else cpu
        offset, payload = self._offsets.get(queue, 0), _padded(data)
        self._offsets[queue] = offset + len(payload)
        self._add_timed(11, struct.pack("<QQQ", offset + len(data) * bool(flags & OVERWRITE), len(data),
                                        flags),
                        tid, cpu)
        self._index.append(len(self._records))
        self._add(71, struct.pack("<QQQIIII", len(payload), offset, len(self._index), queue,
                                  tid if self.per_thread else KERNEL, NO_CPU if self.per_thread else cpu, 0))
        self._records += payload

    def sample(self, cpu, tid, chain, aux=b""):
        """`chain` is user addresses, the leaf first."""
        self.time += 1000
        body = struct.pack("<QIIQ", chain[0], self._pids.get(tid, tid), tid, self.time)
        body += b"" if self.per_thread else struct.pack("<II", cpu, 0)
        body += struct.pack(f"<Qq{len(chain)}Q", len(chain) + 1, -512, *chain)
        self._add(9, body + struct.pack("<Q", len(_padded(aux))) + _padded(aux), misc=2)

    def write(self, path="perf.data"):
        sample_type = (SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_CALLCHAIN | SAMPLE_AUX
                       | SAMPLE_CPU * (not self.per_thread))
        attr = struct.pack("<IIQQQQQ", CS_ETM_TYPE, 128, 0, 1, sample_type, 0, 1 << 18).ljust(128 + 16, b"\0")
        start = 104 + len(attr)
        index = struct.pack("<Q", len(self._index)) + b"".join(struct.pack("<QQ", start + at, 48)
                                                               for at in self._index)
        header = struct.pack("<8s8QQ24x", b"PERFILE2", 104, len(attr), 104, len(attr), start,
                             len(self._records),
                             0, 0, 1 << 18)
        sections = struct.pack("<QQ", start + len(self._records) + 16, len(index))
        Path(path).write_bytes(header + attr + self._records + sections + index)
        return Path(path)
