"""A real Go program has megabytes, so these are two functions, one with an inlined call, in its formats."""
from pathlib import Path

from support.needs import require
from support.run import run

SOURCE = """
    .text
text: .fill 64, 1, 0
    .section {section}, "a"
    .balign 8
table: .4byte {magic}, 0x08010000
    .8byte 2, 1, 0, names - table, units - table, files - table, values - table, functions - table
names: .asciz "main.main"
inner: .asciz "main.inner"
units: .4byte 0
files: .asciz "main.go"
values: .byte 0
sizes: .byte 2, 4, 48, 28, 0
zeros: .byte 2, 32, 0
lines: .byte 22, 16, 4, 16, 0
inlined: .byte 0, 8, 2, 8, 1, 16, 0
functions: .4byte 0, function - functions, 32, function - functions, 64, 0
function: .4byte 0, 0, 0, 0, sizes - values, zeros - values, lines - values, 3, 0 {start_line}
    .byte 0, 0, 0, 4
    .4byte 0, 0, inlined - values, -1, -1, -1, 0
calls: .4byte 0, {call}
    .data
    .balign 8
    .8byte table, names
    .fill 20, 8, 0
    .8byte text
    .fill 15, 8, 0
    .8byte calls, 0, calls
"""
FORMATS = {"1.18": dict(magic=0xfffffff0, start_line="", call="0, 0, inner - names, 2"),
           "1.20": dict(magic=0xfffffff1, start_line=", 7", call="inner - names, 2, 3")}
for version, parts in FORMATS.items():
    for section, linking in ((".gopclntab", "-static"), (".data.rel.ro", "-shared")):
        Path("go.s").write_text(SOURCE.format(section=section, **parts))
        run(require("gcc"), "-nostdlib", "-s", linking, "-Wl,-e0,-z,max-page-size=16,-z,common-page-size=16",
            "-Wl,-z,noseparate-code,-z,norelro", "go.s", "-o", version + linking)
Path("go.s").unlink()
