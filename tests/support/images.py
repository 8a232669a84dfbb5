"""Making ELF files in every shape, and asking decode/elf about them through tools/image_query.c."""
import lzma
import os
import re
import shutil
import struct
import zipfile
from collections import Counter, namedtuple
from contextlib import contextmanager
from pathlib import Path

from support.build import HOST, TRIPLES, c_tool, compile_program
from support.needs import require
from support.run import run

FILE, VDSO, JIT, KERNEL, MODULE = range(5)
ART_CODE_START, ART_SLOT_SIZE = 0x20000000, 256
Files = namedtuple("Files", "file debug refused")
Segment = namedtuple("Segment", "offset address size")


def binutil(name, *arguments, target=HOST):
    return run(require(f"{TRIPLES[target]}-{name}"), *arguments).stdout


def copy_of(program, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(program, path)).absolute()


def library(hot="named_hot", *flags, **options):
    return compile_program("names.c", "-shared", "-fPIC", f"-DHOT={hot}", *flags, **options)


def build_id(path):
    return re.search(r"Build ID: (\w+)", binutil("readelf", "-n", path))[1]


def symbols(path, target=HOST):
    """{name: (address, size)}, by nm."""
    rows = (line.split() for line in binutil("nm", "-SP", "--defined-only", path, target=target).splitlines())
    mask = ~1 if target == "arm" else ~0
    return {row[0]: (int(row[2], 16) & mask, int(row[3], 16) if row[3:] else 0) for row in rows}


def code_segment(path):
    found = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R.E", binutil("readelf", "-lW", path))
    return Segment(*(int(number, 16) for number in found.groups()))


def offsets(path, target=HOST):
    """{name: file offset}, by nm and readelf."""
    code = code_segment(path)
    return {name: at - code.address + code.offset for name, (at, _) in symbols(path, target).items()}


def split(program, stripped, debug, *, link=True, target=HOST):
    """Writes a stripped copy and its debug file."""
    for path in (stripped, debug):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    binutil("objcopy", "--only-keep-debug", program, debug, target=target)
    binutil("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, program, stripped,
            target=target)


def with_mini_debug_info(program, output, *kept, target=HOST):
    """Writes a stripped copy with the `kept` symbols in .gnu_debugdata, as Android and Fedora do."""
    split(program, output, "mini", link=False, target=target)
    binutil("objcopy", "-S", *(f"--keep-symbol={name}" for name in kept), "mini", target=target)
    Path("mini").write_bytes(lzma.compress(Path("mini").read_bytes()))
    binutil("objcopy", "--add-section", ".gnu_debugdata=mini", output, target=target)
    os.unlink("mini")
    return Path(output).absolute()


def make_apk(path, members):
    """Stores {name: file} as zipalign would, and returns {name: offset}."""
    places = {}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("classes.dex", b"dex" * 999, zipfile.ZIP_DEFLATED)
        for name, source in members.items():
            start = archive.fp.tell() + 30 + len(name) + 4
            entry = zipfile.ZipInfo(name)
            entry.extra = struct.pack("<HH", 0xd935, -start % 16384) + bytes(-start % 16384)
            archive.writestr(entry, Path(source).read_bytes())
            places[name] = start + -start % 16384
        archive.comment = b"PK\5\6 is how the directory's end begins, too"
    return places


def art_symbol_file(path, slot, name, target=HOST):
    """What ART lists for a method in that slot of art_stand_in.c."""
    thumb = ".thumb\n.thumb_func\n" if target == "arm" else ""
    Path("method.s").write_text(f'.text\n.type "{name}", %function\n{thumb}"{name}": .skip {ART_SLOT_SIZE}\n'
                                f'.size "{name}", {ART_SLOT_SIZE}\n')
    binutil("as", "method.s", "-o", "method.o", target=target)
    binutil("ld", "-N", "-e0", f"-Ttext={ART_CODE_START + slot * ART_SLOT_SIZE:x}", "method.o", "-o", path,
            target=target)
    return Path(path).absolute()


def jitdump(*records):
    """A header and `records`; see jitdump_load."""
    return struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0) + b"".join(records)


def jitdump_record(kind, body):
    return struct.pack("<IIQ", kind, 16 + len(body), 0) + body


def jitdump_load(address, size, name):
    fields = struct.pack("<II4Q", 1, 1, address, address, size, 0)
    return jitdump_record(0, fields + name + b"\0" + bytes(size))


def jitdump_move(old, new, size):
    return jitdump_record(1, struct.pack("<II5Q", 1, 1, new, old, new, size, 0))


def leaves(folded):
    """Samples by leaf function."""
    counts = Counter()
    for line in folded.splitlines():
        stack, count = line.rsplit(" ", 1)
        counts[stack.rsplit(";", 1)[-1]] += int(count)
    return counts


def without_privilege():
    """A launcher under which /proc/PID/map_files is closed, as it is to any user but root."""
    return ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if os.geteuid() == 0 else ()


class Query:
    """One image set. Its methods are image_query's commands; `notes` is filled in at the end."""

    def __init__(self, process):
        self.process = process
        self.notes = None

    def ask(self, *words):
        self.process.stdin.write(" ".join(f"{w:x}" if isinstance(w, int) else str(w) for w in words) + "\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return answer[:-1]

    def image(self, path, id="-", *, kind=FILE, arch="unknown", load_address=0, code_offset=0):
        self.ask("image", kind, arch, id, load_address, code_offset, path)
        return self

    def map(self, path, pid=1, start=0x10000, end=0x20000, offset=0, device=0, inode=0):
        """(image id, offset, path)"""
        id, offset, path = self.ask("map", pid, start, end, offset, device, inode, path).split(" ", 2)
        return int(id, 16), int(offset, 16), path

    def name(self, offset):
        answer = self.ask("name", offset)
        return None if answer == "?" else answer.split(" ", 2)[2]

    def files(self):
        return Files(*(path or None for path in self.ask("files").split("\t")))


@contextmanager
def query(*options, launcher=(), **popen_options):
    """Yields a Query. The home folder is the working directory, so the user's caches play no part."""
    tool = c_tool("image_query")
    tool = type(tool)(tool.path, launcher=launcher)
    env = {"HOME": os.getcwd(), "XDG_CACHE_HOME": os.getcwd() + "/.cache"}
    with tool.start(*options, stdin=-1, env=env, **popen_options) as process:
        session = Query(process)
        yield session
        session.notes = process.communicate(timeout=120)[1]
        assert process.returncode == 0, session.notes


def mapping_of(pid, ending):
    """Query.map's arguments for the executable mapping of a process whose path contains `ending`."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, access, offset, device, inode, *path = line.split(None, 5)
        if "x" in access and path and ending in path[0]:
            start, end = (int(number, 16) for number in span.split("-"))
            return {"path": path[0], "pid": pid, "start": start, "end": end, "offset": int(offset, 16),
                    "device": os.makedev(*(int(part, 16) for part in device.split(":"))), "inode": int(inode)}
    raise LookupError(ending)


def dex_file():
    """A dex with the one method com.example.Main.draw, and the offset of its bytecode."""
    strings, types, methods, classes, data = 112, 120, 124, 132, 164
    code = struct.pack("<12xI", 4) + bytes(8)
    class_data = bytes([0, 0, 1, 0, 0, 1, data & 0x7f | 0x80, data >> 7])
    text = data + len(code) + len(class_data)
    first, second = b"\x12Lcom/example/Main;\0", b"\x04draw\0"
    header = struct.pack("<8s24x3I12x14I", b"dex\n039", text + len(first + second), 112, 0x12345678,
                         2, strings, 1, types, 0, 0, 0, 0, 1, methods, 1, classes, 0, 0)
    tables = struct.pack("<2I I 2HI 24xI4x", text, text + len(first), 0, 0, 0, 1, data + len(code))
    return header + tables + code + class_data + first + second, data + 16
