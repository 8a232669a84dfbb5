"""A stand-in for an adb server whose one device has an adbd from before Android 7, as Buildroot builds it.

The real adb client talks to it, and the device is this machine. Such an adbd announces no features, runs each
command on a terminal, and reports no exit status."""
import os
import select
import signal
import socketserver
import struct
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

CLIENT_VERSION = 41
DATA_LIMIT = 64 * 1024


class _Request(socketserver.StreamRequestHandler):
    rbufsize = 0

    def read(self, size):
        data = b""
        while len(data) < size and (more := self.rfile.read(size - len(data))):
            data += more
        return data

    def answer(self, text):
        self.wfile.write(f"OKAY{len(text):04x}{text}".encode())

    def handle(self):
        while length := self.read(4):
            service = self.read(int(length, 16)).decode()
            if service == "host:version":
                return self.answer(f"{CLIENT_VERSION:04x}")
            if service.startswith("host") and service.endswith("features"):
                return self.answer("")
            self.wfile.write(b"OKAY")
            if service.startswith("host:tport:"):
                self.wfile.write(struct.pack("<Q", 1))
            elif service == "sync:":
                return self.sync()
            elif not service.startswith("host:transport"):
                assert service.startswith("shell:"), service
                return self.shell(service.removeprefix("shell:"))

    def shell(self, command):
        master, slave = os.openpty()
        child = subprocess.Popen(["setsid", "--ctty", "sh", "-c", command], stdin=slave, stdout=slave,
                                 stderr=slave, cwd="/")
        os.close(slave)
        with suppress(OSError):
            while True:
                if master in select.select([master, self.connection], [], [])[0]:
                    self.wfile.write(os.read(master, 4096))
                elif typed := self.connection.recv(4096):
                    os.write(master, typed)
                else:
                    child.send_signal(signal.SIGHUP)
                    break
        os.close(master)
        child.wait()

    def packet(self):
        return struct.unpack("<4sI", self.read(8) or b"QUIT\0\0\0\0")

    def sync(self):
        while (request := self.packet())[0] != b"QUIT":
            name = self.read(request[1]).decode()
            getattr(self, request[0].decode().lower())(name)

    def stat(self, name):
        info = os.lstat(name) if os.path.lexists(name) else None
        self.wfile.write(
            struct.pack("<4sIII", b"STAT", *((info.st_mode, info.st_size, 1) if info else [0] * 3)))

    def send(self, name):
        with open(name.rpartition(",")[0], "wb") as file:
            while (packet := self.packet())[0] == b"DATA":
                file.write(self.read(packet[1]))
        self.wfile.write(b"OKAY\0\0\0\0")

    def recv(self, name):
        content = self.server.on_pull(Path(name).read_bytes())
        if content is None:
            return self.wfile.write(b"FAIL\x09\0\0\0I/O error")
        for start in range(0, len(content), DATA_LIMIT):
            part = content[start:start + DATA_LIMIT]
            self.wfile.write(struct.pack("<4sI", b"DATA", len(part)) + part)
        self.wfile.write(b"DONE\0\0\0\0")


@contextmanager
def old_adbd():
    """Yields the server. Its `env` points adb at it. Its `on_pull` edits a file, or gives None."""
    with tempfile.TemporaryDirectory() as folder:
        with socketserver.ThreadingUnixStreamServer(f"{folder}/adb.sock", _Request) as server:
            server.daemon_threads = True
            server.env = {"ADB_SERVER_SOCKET": f"localfilesystem:{folder}/adb.sock", "ANDROID_SERIAL": ""}
            server.on_pull = lambda content: content
            threading.Thread(target=server.serve_forever, args=[0.02]).start()
            try:
                yield server
            finally:
                server.shutdown()
