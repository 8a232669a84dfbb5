"""Traces and decoders that the tests of the exports share."""
from support.traces import quoted

# 100 samples of cycles, a millisecond apart, and then 5 of misses. `parse` has the heavier periods.
SCENE = """
fact command eprof -- app --fast
sample 10 main;parse;/lib/libc.so!memcpy
period 3000
sample 20 main;parse
period 1000
sample 20 main;walk;walk;walk;/lib/libc.so!memcpy
thread 100 101 worker
cpu 1
sample 30 start;compress;kernel!sys_write
thread 200 200 other
sample 20 cut:1;/lib/libz.so!deflate
event misses
period 7
thread 100 100 app
sample 5 main;walk
"""
# By stack, for cycles: samples and summed periods.
SCENE_STACKS = {
    ("main", "parse", "memcpy"): (10, 10000),
    ("main", "parse"): (20, 60000),
    ("main", "walk", "walk", "walk", "memcpy"): (20, 20000),
    ("start", "compress", "sys_write"): (30, 30000),
    ("[truncated]", "deflate"): (20, 20000),
}

HOSTILE_NAMES = (b"</script><script>throw 1</script>", b"<!--<script>", b"]]>", b"__proto__", b"constructor",
                 b"a\"b'c\\", b"a;b", b"line\nbreak", b"\x1b[31mred", b"bad\xff\xc0",
                 b"<img src=x onerror=f()>", b"&amp;", "naïve 関数".encode(), "\u202eflip".encode())
# As a terminal shows them.
ESCAPED_NAMES = [name.decode(errors="backslashreplace").replace("\n", r"\x0a").replace("\x1b", r"\x1b")
                 .replace("\u202e", r"\xe2\x80\xae") for name in HOSTILE_NAMES]
# Each name as a thread, a library, a function, a marker, a sensor, a note and a fact.
HOSTILE_SCENE = "event {0}\nfact command {0}\n".format(quoted(b" -- ".join(HOSTILE_NAMES)))
for number, name in enumerate(map(quoted, HOSTILE_NAMES), 1):
    HOSTILE_SCENE += (f"thread {number} {number} {name}\nsample 1 cut:1;{name}!{name}\nfact {name} {name}\n"
                      + "".join(f"emit {kind} 0 1 0 0 {name}\n" for kind in (8, 9, 10)))


def varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


class Message:
    """A protocol buffer without its schema: message[3] is field 3, and message.all(3) its repetitions."""

    def __init__(self, data):
        self.fields = {}
        at = 0
        while at < len(data):
            tag, at = varint(data, at)
            is_fixed = tag & 7 == 1
            value, at = (int.from_bytes(data[at:at + 8], "little"), at + 8) if is_fixed else varint(data, at)
            if tag & 7 == 2:
                value, at = data[at:at + value], at + value
            assert tag & 7 in (0, 1, 2) and at <= len(data)
            self.fields.setdefault(tag >> 3, []).append(value)

    def __contains__(self, field):
        return field in self.fields

    def __getitem__(self, field):
        (only,) = self.fields[field]
        return only

    def all(self, field):
        return self.fields.get(field, [])

    def messages(self, field):
        return [Message(data) for data in self.all(field)]
