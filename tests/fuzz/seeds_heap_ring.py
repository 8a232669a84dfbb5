import struct
from pathlib import Path


def record(kind, address, size, stack=b""):
    length = 128 if stack else 64
    head = struct.pack("<6I3QI2H", 0, length, kind, 3, 1, 32768, 1000, address, size, len(stack), 2, 8)
    return (head + bytes(16) + stack).ljust(length, b"\0")[:length]


Path("blocks").write_bytes(record(2, 16, 100, bytes(24)) + record(4, 4096, 1 << 20, bytes(8)) +
                           record(1, 0, 0) +
                           record(5, 8192, 4096) + record(3, 16, 0))
