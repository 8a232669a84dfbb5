from pathlib import Path

DECLARATIONS = [("int a", 4), ("void * p", 8), ("unsigned long ip", 8), ("char comm[4]", 4),
                ("u16 list[2]", 4),
                ("__data_loc char[] s", 4), ("__rel_loc u32[] r", 4), ("char rest[]", 0)]
for number, (declaration, size) in enumerate(DECLARATIONS):
    text = f"name: x\n\tfield:{declaration};\toffset:0;\tsize:{size};\tsigned:{number % 2};\nprint fmt: y\n"
    Path(str(number)).write_bytes(text.encode() + b"\0\x04\0\x04\0abcdefgh")
Path("names").write_bytes(
    b'\tfield:int a;\toffset:0;\tsize:4;\tsigned:1;\nprint fmt: "a=%s%s b=%*s", REC->a & (1 << 2) ? '
    b'__print_flags(REC->a, "|", { 0x4, "S" }) : "R", REC->a > 1 ? "+" : "", 2, '
    b'__print_symbolic((u8)REC->a, { 04, "four" }, { -1, ((void *)0) })\n\0\x04\0\0\0')
