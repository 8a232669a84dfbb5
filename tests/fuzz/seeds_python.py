"""One thread in two calls of one function, as CPython 3.11 and 3.12 lay it out, and as 3.13 describes it."""
import struct
from pathlib import Path

from support.needs import require
from support.run import run

INTERPRETER, THREAD, CODE, NAME, TABLE, INNER, OUTER, END = range(0x600, 0xe00, 0x100)
C_FRAME, ENTRY = 0xe10, 0xe90
# The places of _Py_DebugOffsets' fields, with 3.12's values.
DESCRIBED = {5: 40, 9: 72, 21: 8, 23: 56, 29: 8, 31: 56, 33: 70, 35: 112, 37: 128, 38: 136, 39: 68, 43: 192,
             45: 8, 65: 16, 66: 32, 68: 32, 69: 16, 70: 40}


def interpreter_file(minor):
    fields = ", ".join(f"[{index}] = {value}" for index, value in DESCRIBED.items())
    Path("python.c").write_text(f"""unsigned long Py_Version = 0x30000f0 | {minor} << 16;
        unsigned long _PyRuntime[72] = {{{int.from_bytes(b"xdebugpy", "little")}, {fields}}}, PyCode_Type = 1;
        void _PyEval_EvalFrameDefault(void) {{}}""")
    run(require("gcc"), "-nostdlib", "-s", "-shared", "-Wl,-z,max-page-size=16,-z,common-page-size=16",
        "-Wl,-z,noseparate-code,-z,norelro", "python.c", "-o", "python")
    listed = map(str.split, run(require("nm"), "-D", "python").stdout.splitlines())
    return Path("python").read_bytes(), {name: int(address, 16) for address, _, name in listed}


for minor in (11, 12, 13):
    file, symbols = interpreter_file(minor)
    words = {CODE + 8: symbols["PyCode_Type"], CODE + 112: NAME, CODE + 128: NAME, CODE + 136: TABLE,
             NAME + 16: 3, NAME + 32: 0x64, NAME + 40: 0x797066, NAME + 48: 0x797066,
             TABLE + 16: 4, TABLE + 32: 0x02e9_02e8, INNER + 56: CODE + 194, OUTER + 56: CODE + 192,
             THREAD + 56: INNER if minor == 13 else C_FRAME}
    if minor == 11:
        words |= {INTERPRETER + 16: THREAD, C_FRAME + 8: INNER, C_FRAME + 16: END, INNER + 32: CODE,
                  INNER + 48: OUTER, OUTER + 32: CODE, OUTER + 64: 1 << 32}
    else:
        words |= {INTERPRETER + 72: THREAD, C_FRAME: INNER, INNER: CODE, INNER + 8: OUTER, OUTER: CODE,
                  OUTER + 8: ENTRY, ENTRY + 64: 3 << 48}
    memory = bytearray(4096)
    for address, word in {**words, symbols["_PyRuntime"] + 40: INTERPRETER}.items():
        struct.pack_into("<Q", memory, address, word)
    Path(f"3.{minor}").write_bytes(memory + file)
Path("python.c").unlink()
Path("python").unlink()
