"""A reader of undamaged .eprof traces that follows docs/trace-format.md and shares no code with eprof."""
import collections
import struct
import zlib

MASK = 2**64 - 1
Sample = collections.namedtuple("Sample", "event tid thread cpu time period address cut frames")


class Column:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        self.at += size
        assert self.at <= len(self.data)
        return self.data[self.at - size:self.at]

    def number(self):
        value = shift = 0
        while (byte := self.take(1)[0]) & 0x80:
            value, shift = value | (byte & 0x7f) << shift, shift + 7
        return value | byte << shift

    def numbers(self, count):
        return [self.number() for _ in range(count)]

    def signed(self):
        code = self.number()
        return code >> 1 ^ -(code & 1)

    def string(self):
        return self.take(self.data.index(0, self.at) - self.at + 1)[:-1].decode(errors="replace")

    def bytes(self):
        return self.take(self.number())


def joined(planes):
    if not planes[1]:
        return planes[0]
    data, plane = bytearray(), 0
    while planes[plane]:
        data += planes[plane].take(1)
        plane = min(plane + 1, 3) if data[-1] & 0x80 else 0
    return Column(bytes(data))


def chunks(data):
    file = Column(data)
    assert file.take(12) == b"\x89EPROF\r\n\2\0\0\0"
    while file:
        marker, checksum, kind, stored, size = struct.unpack("<4s4I", header := file.take(20))
        packed = file.take(stored)
        assert marker == b"\xecCHK" and checksum == zlib.crc32(header[8:] + packed)
        body = Column(zlib.decompress(packed, -15))
        assert len(body.data) == size
        columns = [Column(body.take(length)) for length in body.numbers(body.number())]
        yield kind & 255, list(map(joined, zip(*[iter(columns)] * 4))) if kind & 256 else columns


class Trace:
    def __init__(self, data):
        self.facts, self.images, self.samples, self.finished = {}, {0: None}, [], False
        self.strings, self.threads, self.functions = {0: ""}, {0: (0, "")}, {0: (0, "", 0)}
        self.frames, self.stacks = {}, {}
        for kind, columns in chunks(data):
            self.finished = kind == 4
            if kind < 4:
                (self.read_about, self.read_tables, self.read_events)[kind - 1](columns)

    def read_about(self, columns):
        while columns[0]:
            key = columns[0].string()
            self.facts[key] = columns[0].string()
        self.event_types = []
        while types := columns[1]:
            self.event_types.append([types.string(), types.string(), types.numbers(types.number())][0])

    def read_tables(self, columns):
        _, string, thread, function, frame, stack = columns[0].numbers(6)
        next_function, next_frame, first_stack = function, frame, stack
        while columns[1]:
            image = Column(columns[1].bytes())
            number = image.numbers(7)[0]
            self.images[number] = image.string()
        while columns[2]:
            self.strings[string], string = columns[2].string(), string + 1
        tid = name = 0
        while columns[3]:
            tid += columns[3].signed()
            self.threads[thread], thread = (tid, self.strings[columns[3].numbers(3)[1]]), thread + 1
        while columns[4]:
            image, is_named = divmod(columns[4].number(), 2)
            name += columns[5].signed() if is_named else 0
            self.functions[function] = (image, self.strings[name * is_named], columns[6].number())
            function += 1
        callees, siblings, owners = collections.defaultdict(list), {}, {}
        while columns[12]:
            parent, code = stack - columns[12].number(), columns[13].number()
            known = callees[self.stacks[parent][1]] if parent >= first_stack else []
            if code == 0 and known:
                siblings[next_frame] = known[-1]
            if code < 2:
                known.append(columns[14].number() if code else next_frame)
                next_frame = max(next_frame, known[-1] + 1)
            self.stacks[stack], stack = (parent, known[code - 2 if code >= 2 else -1]), stack + 1
        while columns[8]:
            code, flags, offset = (columns[index].number() for index in (8, 9, 10))
            owner = owners[frame] = (next_function if code == 1 else owners[siblings[frame]] if code == 2
                                     else max(code - 2, 0))
            next_function = max(next_function, owner + 1)
            image, text, start = self.functions[owner]
            self.frames[frame] = [self.images[flags >> 4 or image], text, start + offset & MASK]
            frame += 1
        while columns[11]:
            late, owner = columns[11].numbers(2)
            self.frames[late][1] = self.functions[owner][1]

    def read_events(self, columns):
        lanes = collections.defaultdict(lambda: dict(thread=0, time=0, step=0, period=0))
        time, highest, biases = 0, 0, []
        while columns[1]:
            code, cpu = columns[1].number(), columns[2].number() - 1
            is_sample = not code & 1
            lane = lanes[(cpu + 32 * (code >> 3) * is_sample) % 256]
            lane["thread"] += columns[3].signed()
            predicted = lane["time"] + lane["step"] if is_sample and lane["time"] else time
            time = predicted + columns[4].signed() * (1000 if is_sample and code & 4 else 1) & MASK
            if not is_sample:
                columns[8].numbers(columns[8].number()), columns[9].string(), columns[9].bytes()
                continue
            assert not code & 2, "this reader does not take details"
            lane.update(step=time - lane["time"] if lane["time"] else 0, time=time)
            stack, is_new = divmod(columns[5].number(), 2)
            if is_new:
                stack = highest = highest + stack
            lane["period"] += columns[6].signed()
            if not (place := columns[7].number()):
                biases.append(columns[8].signed())
            frames = []
            while stack >= 32:
                stack, frame = self.stacks[stack]
                frames.append(self.frames[frame])
            address = biases[place - 1] + (frames[0][2] if frames else 0) & MASK
            self.samples.append(Sample(self.event_types[code >> 3], *self.threads[lane["thread"]], cpu, time,
                                       lane["period"], address, stack, frames[::-1]))
