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

    def raw_string(self):
        return self.take(self.data.index(0, self.at) - self.at + 1)[:-1]

    def string(self):
        return self.raw_string().decode(errors="replace")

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


class Recent(list):
    """A list that has its most recently used entry first."""

    def take(self, place):
        self.insert(0, self.pop(place - 1))
        return self[0]

    def push(self, value):
        self.insert(0, value)
        return value


def read_name(shapes, words, known):
    name = b""
    while (byte := shapes.take(1)) != b"\0":
        if byte == b"\1":
            known.append(words.raw_string())
        word = known[-1] if byte == b"\1" else known[shapes.number()] if byte == b"\2" else None
        name += b"%d%s" % (len(word), word) if word else words.raw_string() if byte == b"\3" else byte
    return name.decode(errors="replace")


class Trace:
    def __init__(self, data):
        self.facts, self.images, self.samples, self.finished = {}, {0: None}, [], False
        self.threads, self.functions, self.frames, self.stacks = {0: (0, "")}, {0: (0, "", 0)}, {}, {}
        for kind, columns in chunks(data):
            self.finished = kind == 4
            if not self.finished:
                {1: self.read_about, 3: self.read_events, 5: self.read_tables}[kind](columns)

    def read_about(self, columns):
        while columns[0]:
            key = columns[0].string()
            self.facts[key] = columns[0].string()
        self.event_types = []
        while types := columns[1]:
            self.event_types.append([types.string(), types.string(), types.numbers(types.number())][0])

    def read_tables(self, columns):
        _, thread, function, frame, stack = columns[0].numbers(5)
        while columns[1]:
            image = Column(columns[1].bytes())
            number = image.numbers(7)[0]
            self.images[number] = image.string()
        tid, words = 0, []
        while columns[3]:
            tid += columns[3].signed()
            self.threads[thread], thread = (tid, columns[2].string()), thread + 1
            columns[3].signed(), columns[2].string()
        while columns[4]:
            image, start = columns[4].number(), 0
            for _ in range(columns[4].number()):
                start += columns[7].number()
                self.functions[function] = (image, read_name(columns[5], columns[6], words), start)
                function += 1
        loose = 0
        while columns[9]:
            loose += columns[9].number()
            self.define_frame(loose, *columns[9].numbers(3))
        self.read_stacks(columns, frame, stack)
        while columns[22]:
            late, owner = columns[22].numbers(2)
            self.frames[late][1] = self.functions[owner][1]

    def define_frame(self, frame, function, flags, offset):
        image, name, start = self.functions[function]
        self.frames[frame] = [self.images[flags >> 4 or image], name, start + offset & MASK]

    def read_stacks(self, columns, next_frame, stack):
        targets, places, coded = collections.defaultdict(Recent), collections.defaultdict(Recent), {}
        while columns[13]:
            parent = stack - columns[13].number()
            for left in range(columns[14].number(), 0, -1):
                frame, function = coded.get(parent, (0, 0))
                known = targets[frame]
                if place := known and columns[14 + min(len(known), 2)].number():
                    is_old, target = known.take(place)
                elif code := columns[17].number():
                    is_old, target = known.push((False, function + (code - 1 >> 1 ^ -(code - 1 & 1))))
                else:
                    is_old, target = known.push((True, columns[21].number()))
                if is_old:
                    frame = target
                else:
                    function, known = target, places[target, left == 1]
                    code = columns[18 + min(len(known), 2)].number()
                    frame = (known.take(code - 1) if code > 1 else
                             known.push(next_frame + (columns[21].signed() if code else 0)))
                    if frame >= next_frame:
                        self.define_frame(frame, function, columns[10].number(),
                                          columns[12 if left == 1 else 11].number())
                        next_frame = frame + 1
                coded[stack], self.stacks[stack] = (frame, function), (parent, frame)
                parent, stack = stack, stack + 1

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
