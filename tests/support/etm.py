"""Turns a real execution into ETMv4 or ETE trace, so that decoding can be checked against known truth.

    execution = execute(compile_program("traced.c", "-static", target="arm64"))
    encoder = Encoder(Unit(return_stack=True)).run(execution.path)
    write_snapshot("folder", [encoder.unit], execution.segments, frames([(0x10, encoder.data)]))

qemu-user logs the instructions and objdump says which are branches, so nothing here shares code or tables
with the decoder. support.etm_recording wraps the bytes in a perf.data.
"""
import functools
import re
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from support.build import TRIPLES
from support.needs import require
from support.run import run

SYNC = bytes(11) + b"\x80"
BARRIER = b"\xff\xff\xff\x7f" * 4
OVERFLOW = b"\x00\x05"
EXCEPTION_CALL, EXCEPTION_IRQ = 2, 14
CONDITION = "(eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"


class Instruction(NamedTuple):
    address: int
    size: int
    isa: str  # "a64", "a32" or "t32"
    kind: str = ""  # "", "jump", "call", "barrier" or "svc"
    indirect: bool = False
    conditional: bool = False
    function: str = ""
    level: int = 0
    is_return: bool = False  # known only for A64

    @property
    def end(self):
        return self.address + self.size


class Segment(NamedTuple):
    file: Path
    address: int
    offset: int
    size: int


class Execution(NamedTuple):
    path: list  # of Instruction, as they ran
    segments: list  # the executable ones


def _classify(isa, mnemonic, operands):
    """(kind, indirect, conditional)"""
    if mnemonic.startswith("svc") or mnemonic == "isb":
        return "barrier" if mnemonic == "isb" else "svc", False, False
    if isa == "a64":
        if re.fullmatch(r"(br|blr|e?ret)(a[ab]z?)?", mnemonic):
            return "call" if mnemonic.startswith("blr") else "jump", True, False
        if re.fullmatch(r"bl?|b\..*|[ct]bn?z", mnemonic):
            return "call" if mnemonic == "bl" else "jump", False, mnemonic not in ("b", "bl")
        return "", False, False
    mnemonic = mnemonic.removesuffix(".n").removesuffix(".w")
    if branch := re.fullmatch(f"(b|bl|blx|bx|cbn?z|tb[bh]){CONDITION}", mnemonic):
        is_direct = branch[1].startswith("cb") or re.match(r"[0-9a-f]+ <", operands)
        conditional = bool(branch[2]) or branch[1].startswith("cb")
        return "call" if branch[1] in ("bl", "blx") else "jump", not is_direct, conditional
    loads_list = mnemonic.startswith(("pop", "ldm")) and "pc}" in operands
    if loads_list or (operands.startswith("pc,") and mnemonic.startswith(("ldr", "mov", "add", "sub"))):
        return "jump", True, bool(re.search(CONDITION[:-1] + "$", mnemonic))
    return "", False, False


def disassemble(program, target):
    """The program's instructions, by address."""
    listing = run(require(f"{TRIPLES[target]}-objdump"), "-d", program).stdout
    code, function = {}, ""
    for line in listing.splitlines():
        fields = line.split("\t")
        if line.endswith(">:"):
            function = line[line.index("<") + 1:-2]
        elif len(fields) > 2 and fields[0].endswith(":"):
            words = fields[1].split()
            isa = "a64" if target == "arm64" else "t32" if len(words[0]) == 4 else "a32"
            address = int(fields[0][:-1], 16)
            kind = _classify(isa, fields[2].strip(), fields[3] if len(fields) > 3 else "")
            code[address] = Instruction(address, len("".join(words)) // 2, isa, *kind, function,
                                        is_return=fields[2].startswith("ret"))
    return code


def executable_segments(program):
    data = Path(program).read_bytes()
    wide = data[4] == 2
    start, size, count = struct.unpack_from("<32xQ14xHH" if wide else "<28xI10xHH", data)
    segments = []
    for at in range(start, start + size * count, size):
        if wide:
            kind, flags, offset, address, _, length = struct.unpack_from("<IIQQQQ", data, at)
        else:
            kind, offset, address, _, length, _, flags = struct.unpack_from("<7I", data, at)
        if kind == 1 and flags & 1:
            segments.append(Segment(Path(program), address, offset, length))
    return segments


def emulator(target="arm64"):
    """The start of a command that runs a program, with the cross compiler's libraries."""
    return require("qemu-" + TRIPLES[target].partition("-")[0]), "-L", f"/usr/{TRIPLES[target]}"


@functools.cache
def _execute(program, target, arguments):
    qemu = emulator(target)
    one_by_one = "-one-insn-per-tb" if "one-insn-per-tb" in run(*qemu, "-h").stdout else "-singlestep"
    with tempfile.NamedTemporaryFile("r") as log:
        run(require("env"), "-i", *qemu, one_by_one, "-d", "exec,nochain", "-D", log.name, program,
            *arguments)
        addresses = [int(line.split("/")[1], 16) for line in log if line.startswith("Trace")]
    code = disassemble(program, target)
    path = [code.get(address) or Instruction(address, 4, "") for address in addresses]
    return Execution(path, executable_segments(program))


def execute(program, *arguments, target="arm64"):
    """Runs a non-PIE program under qemu-user. Its libraries' instructions have no `isa`: filter them out."""
    return _execute(str(program), target, tuple(map(str, arguments)))


@dataclass
class Unit:
    """A trace unit and its settings."""
    trace_id: int = 0x10
    ete: bool = False
    return_stack: bool = False
    broadcast: bool = False
    timestamps: bool = False
    context_ids: bool = False
    cycle_counts: bool = False
    source_addresses: bool = False  # ETE: an address in place of a series of N atoms and an E
    speculation: int = 0  # the depth; wrong paths are then traced too, and cancelled
    sync_period: int = 1024
    ids_in_vmid: bool = False  # as under a kernel at EL2; the encoder writes no VMIDs

    @property
    def registers(self):
        config = (1 | self.broadcast << 3 | self.cycle_counts << 4 | self.context_ids << 6
                  | self.timestamps << 11 | self.return_stack << 12 | self.ids_in_vmid * 0x8080)
        return {"TRCCONFIGR": config, "TRCTRACEIDR": self.trace_id, "TRCIDR0": 0x28000ea1,
                "TRCIDR1": 0x4100fff0 if self.ete else 0x4100f403, "TRCIDR2": 0x488,
                "TRCIDR8": self.speculation, "TRCAUTHSTATUS": 0xcc,
                "TRCDEVARCH": 0x47705a13 if self.ete else 0x47704a13}


def _atom_headers():
    headers = {"NEEE": 0xdc, "NNNN": 0xdd, "NENE": 0xde, "ENEN": 0xdf,
               "NEEEE": 0xf5, "NNNNN": 0xd5, "NENEN": 0xd6, "ENENE": 0xd7}
    for count, first in (1, 0xf6), (2, 0xd8), (3, 0xf8):
        for bits in range(1 << count):
            headers["".join("NE"[bits >> i & 1] for i in range(count))] = first + bits
    for extra in range(21):
        headers["E" * (extra + 4)] = 0xc0 + extra
        headers["E" * (extra + 3) + "N"] = 0xe0 + extra
    return headers


ATOM_HEADERS = _atom_headers()


def _field(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + _field(value >> 7)


class Encoder:
    """One trace unit. `data` is its trace, `ranges` what that must decode to, as `etm ranges` lines, and
    `syncs` the (offset, number of ranges before it) of each sync point. An instruction takes one tick."""

    def __init__(self, unit=None, time=1000):
        self.unit = unit or Unit()
        self.time = time
        self.data = bytearray()
        self.ranges = []
        self.syncs = []
        self._atoms = ""
        self._uncommitted = 0
        self._cycles = 0
        self._context_id = 0
        self._is_on = False

    def run(self, path, context_id=0, interrupt_every=0, is_traced=None):
        """Traces instructions, as if they started on a CPU and were then interrupted. System calls, and
        an interrupt every so many instructions, leave the trace unless the path goes on at level 1.
        `is_traced` is an address filter, whose ranges must end with branches."""
        self._context_id = context_id
        self._is_on = False
        for index, instruction in enumerate(path):
            after = path[index + 1] if index + 1 < len(path) else None
            if is_traced and not is_traced(instruction):
                self._put(b"")
                self._is_on = False
                continue
            if not self._is_on:
                self._turn_on(instruction)
            if not after and instruction.kind not in ("", "svc"):
                self._take_exception(EXCEPTION_IRQ, instruction.address, instruction)
            elif self._retire(instruction, after) and interrupt_every and index % interrupt_every == 0:
                self._take_exception(EXCEPTION_IRQ, after.address, after)
        return self

    def take(self):
        """The bytes so far, as one buffer. The next starts with a sync point, as on hardware."""
        data, self.data, self.syncs = bytes(self.data), bytearray(), []
        return data

    def _retire(self, instruction, after):
        """Whether the trace is still on."""
        self.time += 1
        self._cycles += 1
        self._count += 1
        if instruction.kind == "svc" or not after:
            kind = EXCEPTION_CALL if instruction.kind == "svc" else EXCEPTION_IRQ
            self._take_exception(kind, instruction.end, instruction, after)
            return False
        if instruction.kind:
            self._branch(instruction, after)
        else:
            assert after.address == instruction.end, f"{instruction} is not a branch, but led to {after}"
        return True

    def _end_range(self, end, taken, next_start):
        self.ranges.append(f"{self.unit.trace_id:x} {self._start:x} {end:x} {self._count} {'NE'[taken]}")
        self._start, self._count = next_start, 0

    def _branch(self, instruction, after):
        taken = after.address != instruction.end or not instruction.conditional
        if self.unit.source_addresses and not taken:
            self._passed.append((instruction.end, self._count))
            return
        self._end_range(instruction.end, taken, after.address)
        if self._passed:
            self._address(instruction, is_source=True)
            self._passed = []
        else:
            self._atom(taken)
        if taken and instruction.kind != "barrier":
            self._target(instruction, after)
        if self._is_due_to_sync():
            self._sync(after)

    def _target(self, instruction, after):
        if after.level != instruction.level:
            self._address(after, with_context=True)
        elif instruction.kind == "jump" and instruction.indirect and not self._is_due_to_sync() \
                and self._returns[-1:] == [(after.address, after.isa)]:
            self._returns.pop()
        elif instruction.indirect or self.unit.broadcast:
            self._address(after)
        if instruction.kind == "call" and self.unit.return_stack:
            self._returns = [*self._returns[-14:], (instruction.end, instruction.isa)]

    def _is_due_to_sync(self):
        self._must_sync |= len(self.data) - self.syncs[-1][0] >= self.unit.sync_period and not self._atoms[1:]
        return self._must_sync

    def _atom(self, taken):
        if self.unit.speculation and self.time % 3 == 0:
            self._speculate_wrongly(taken)
        else:
            self._atoms += "NE"[taken]
        if len(self._atoms) >= (3 if self.unit.speculation else 24):
            self._put(b"")

    def _speculate_wrongly(self, taken):
        self._atoms += "EN"[taken] + "EN"
        self._put(b"")
        self.data += b"\x2f\x02"  # cancel the last two, and flip the one before
        self._uncommitted -= 2

    def _put(self, packet, elements=0):
        if self._uncommitted > self.unit.speculation // 2:
            self._commit()
        while self._atoms:
            size = next(n for n in range(min(len(self._atoms), 24), 0, -1) if self._atoms[:n] in ATOM_HEADERS)
            self.data.append(ATOM_HEADERS[self._atoms[:size]])
            self._atoms = self._atoms[size:]
            self._uncommitted += size
        self.data += packet
        self._uncommitted += elements

    def _commit(self):
        if self.unit.speculation and self._uncommitted:
            self.data += b"\x2d" + _field(self._uncommitted)
        self._uncommitted = 0

    def _address_packet(self, instruction, is_source=False, with_context=False):
        address, thumb = instruction.address, instruction.isa == "t32"
        history, shift = self._history, 1 if thumb else 2
        difference = (address ^ history[0][0]) >> shift
        second = address >> 8 & 0xff if thumb else address >> 9 & 0x7f
        long = bytes([address >> shift & 0x7f, second]) + struct.pack("<Q", address)[2:]
        if (address, thumb) in history and not with_context:
            headers, payload = (0x90 + history.index((address, thumb)), 0xb0
                                + history.index((address, thumb))), b""
        elif difference < 1 << 7 and not with_context:
            headers, payload = (0x95 + thumb, 0xb4 + thumb), long[:1]
        elif difference < 1 << 15 and not with_context:
            headers, payload = (0x95 + thumb, 0xb4 + thumb), bytes([long[0] | 0x80, address >> shift
                                                                    + 7 & 0xff])
        elif (address ^ history[0][0]) >> 32 == 0 and not (with_context and address >> 32):
            headers, payload = (0x9a + thumb, 0xb6 + thumb, 0x82 + thumb), long[:4]
        else:
            headers, payload = (0x9d + thumb, 0xb8 + thumb, 0x85 + thumb), long
        self._history = [(address, thumb), *history[:2]]
        if with_context:
            info = instruction.level | 0x20 | (instruction.isa == "a64") << 4 | self.unit.context_ids << 7
            payload += bytes([info]) + (struct.pack("<I", self._context_id) if self.unit.context_ids else b"")
        return bytes([headers[2 if with_context else is_source]]) + payload

    def _address(self, instruction, is_source=False, with_context=False):
        self._put(self._address_packet(instruction, is_source, with_context), elements=is_source)

    def _stamp(self):
        if self.unit.cycle_counts and self._cycles:
            self._put(b"\x0e" + _field(self._cycles))
            self._cycles = 0
        if self.unit.timestamps:
            self._put(b"\x02" + bytes(self.time >> shift & 0x7f | 0x80 for shift in range(0, 56, 7))
                      + bytes([self.time >> 56]))

    def _sync(self, instruction, trace_on=b""):
        self._put(b"")
        self._commit()
        self.syncs.append((len(self.data), len(self.ranges)))
        self._history = [(0, False)] * 3
        self._returns = []
        self._must_sync = False
        self._put(SYNC + bytes([0x01, 0x01, self.unit.cycle_counts]) + trace_on)
        self._address(instruction, with_context=True)
        self._stamp()

    def _turn_on(self, instruction):
        self._is_on, self._passed = True, []
        self._start, self._count = instruction.address, 0
        if not self.syncs:
            self._sync(instruction, trace_on=b"\x04")
            return
        self._returns = []
        self._put(b"\x04")
        self._address(instruction, with_context=True)
        self._stamp()

    def _take_exception(self, kind, return_address, instruction, after=None):
        total, done = self._count, 0
        for end, count in self._passed:
            self._count, done = count - done, count
            self._end_range(end, False, end)
            self._atom(False)
        self._count, self._passed = total - done, []
        if self._count:
            self._end_range(return_address, True, return_address)
        self._put(bytes([0x06, kind << 1 | 1])
                  + self._address_packet(instruction._replace(address=return_address)),
                  elements=1)
        self._commit()
        self._stamp()
        self._is_on = bool(after and after.level)
        if self._is_on:
            self._start = after.address
            self._address(after, with_context=True)


def interleave(streams, size=37):
    """[(trace ID, bytes)] that takes `size` bytes from each of {trace ID: bytes} in turn."""
    longest = max(map(len, streams.values()))
    return [(source, data[at:at + size]) for at in range(0, longest, size) for source,
            data in streams.items()]


def frames(runs):
    """Formats [(trace ID, bytes)] as a CoreSight formatter does, and pads the last frame."""
    items = [(source, byte) for source, data in runs for byte in data]
    out, at, current = bytearray(), 0, None

    def item(index):
        return items[index] if index < len(items) else (0, 0)

    while at < len(items):
        frame, flags = bytearray(), 0
        if len(out) % 256 == 0:
            current = None
        for pair in range(8):
            (source, byte), (next_source, next_byte), is_last = item(at), item(at + 1), pair == 7
            if source != current:
                frame += bytes([source << 1 | 1, byte])
                current, at = source, at + (not is_last)
            elif next_source != current and not is_last:
                frame += bytes([next_source << 1 | 1, byte])  # the flag delays the change by a byte
                current, at, flags = next_source, at + 1, flags | 1 << pair
            else:
                frame += bytes([byte & 0xfe, next_byte])
                at, flags = at + 2 - is_last, flags | (byte & 1) << pair
        out += frame[:15] + bytes([flags])
    return bytes(out)


def write_snapshot(folder, units, segments, data, framing="coresight"):
    """An Arm snapshot folder with one buffer, and a core for each Unit."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    dumps = ""
    for number, segment in enumerate(segments):
        (folder / segment.file.name).write_bytes(segment.file.read_bytes())
        dumps += (f"\n[dump{number}]\nfile={segment.file.name}\naddress={segment.address:#x}\n"
                  f"offset={segment.offset:#x}\nlength={segment.size:#x}\n")
    numbers = range(len(units))
    for n, unit in enumerate(units):
        registers = "".join(f"{name}={value:#x}\n" for name, value in unit.registers.items())
        registers += "".join(f"TRCIDR{index}=0x0\n" for index in range(9, 14))
        (folder / f"cpu{n}.ini").write_text(
            f"[device]\nname=cpu{n}\nclass=core\ntype=ARM-AA64\n\n[regs]\nPC(size:64)=0\n{dumps}")
        (folder / f"etm{n}.ini").write_text(f"[device]\nname=etm{n}\nclass=trace_source\n"
                                            f"type={'ETE' if unit.ete else 'ETM4'}\n\n[regs]\n{registers}")
    (folder / "snapshot.ini").write_text(
        "[snapshot]\nversion=1.0\n\n[device_list]\n"
        + "".join(f"device{2 * n}=cpu{n}.ini\ndevice{2 * n + 1}=etm{n}.ini\n" for n in numbers)
        + "\n[trace]\nmetadata=trace.ini\n")
    (folder / "trace.ini").write_text(
        f"[trace_buffers]\nbuffers=buffer0\n\n[buffer0]\nname=sink\nfile=trace.bin\nformat={framing}\n\n"
        "[source_buffers]\n" + "".join(f"etm{n}=sink\n" for n in numbers)
        + "\n[core_trace_sources]\n" + "".join(f"cpu{n}=etm{n}\n" for n in numbers))
    (folder / "trace.bin").write_bytes(data)
    return folder


def opencsd_listing(folder, *options):
    """What trc_pkt_lister prints. It also writes a file into the working directory."""
    return run(require("trc_pkt_lister"), "-ss_dir", folder, "-logstdout", *options).stdout


def opencsd_ranges(folder):
    pattern = r"ID:(\w+); \S+INSTR_RANGE\(exec range=0x(\w+):\[0x(\w+)\] num_i\((\d+)\).*?\(ISA=\w+\) ([EN])"
    return [" ".join(fields) for fields in re.findall(pattern, opencsd_listing(folder, "-decode"))]
