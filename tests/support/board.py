"""An emulated arm64 board: a real kernel with a cycle PMU, pointer authentication, arm32 and adbd."""
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support import coresight
from support.build import eprof_for
from support.needs import ROOT, unavailable
from support.run import Program, run, wait_until

PAGE_SIZES = ("4k", "16k")
KERNELS = (*PAGE_SIZES, "5.10", "7")  # the first two are Linux 6.12
TMP = "/data/local/tmp"
CPU = "max,pauth-impdef=on,sve=off"
TWO_CORES = ("-smp", "2")
# Each instruction takes 1 ns, and the PMU counts them. QEMU has one such counter for all cores.
ONE_COUNTING_CORE = ("-smp", "1", "-icount", "shift=0")
UNAVAILABLE_STATUS = 77
BOOT_SECONDS = 600
KERNEL_COMPLAINT = re.compile(r"WARNING|BUG:|Oops|Internal error|refcount_t|coresight")


class Board:
    """`adb` runs adb against this board, as does any adb started with `env` added to its environment."""

    running = []

    def __init__(self, kernel, work, port):
        self.kernel = kernel
        self.pages = "16k" if kernel == "16k" else "4k"
        self.devices = None  # the CoreSight plugin's registers
        self._checked_size = 0
        self.serial = f"127.0.0.1:{port}"
        self.console = work / "console.log"
        # The adb server is private, and looks for no emulator, network device or USB device.
        self.env = {"ADB_SERVER_SOCKET": f"localfilesystem:{work}/adb.sock", "ANDROID_SERIAL": self.serial,
                    "ADB_EMU": "0", "ADB_LOCAL_TRANSPORT_MAX_PORT": "1", "ADB_MDNS": "0", "ADB_USB": "0"}
        self.adb = Program("adb", env=self.env)

    @staticmethod
    def _shell_arguments(command, user, cwd):
        command = f"cd {shlex.quote(cwd)} || exit; {command}"
        return "shell", command if user == "root" else shlex.join(["su", user, "-c", command])

    def shell(self, command, user="root", cwd=TMP, **options):
        """Runs a command line as root, or as "shell" (uid 2000). Options are those of a Program's call."""
        return self.adb(*self._shell_arguments(command, user, cwd), **options)

    def start(self, command, user="root", cwd=TMP, **options):
        """As shell(), but a context manager for the running adb client."""
        return self.adb.start(*self._shell_arguments(command, user, cwd), **options)

    def kernel_messages(self):
        lines = self.console.read_text(errors="replace").splitlines()
        return "\n".join([line for line in lines if line.startswith("[")][-120:])

    def check_kernel_log(self):
        """Fails if the kernel has complained since the last check."""
        log = self.console.read_bytes()
        news, self._checked_size = log[self._checked_size:].decode(errors="replace"), len(log)
        assert not KERNEL_COMPLAINT.search(news), f"Linux {self.kernel} complained:\n{news[:6000]}"

    def push(self, local, remote=None):
        """Copies a file to the board, by default into TMP, and returns its path there."""
        remote = os.path.join(TMP, remote or Path(local).name)
        self.adb("push", local, remote)
        return remote

    def pull(self, remote, local=None):
        """Copies a file from the board, by default into the working directory, and returns its path."""
        local = Path(local or Path(remote).name).absolute()
        self.adb("pull", os.path.join(TMP, remote), local)
        return local


def image(kernel, *arguments):
    result = run(ROOT / "tests/board/image.sh", kernel, *arguments, status=None, timeout=None)
    if result.returncode == UNAVAILABLE_STATUS:
        unavailable(result.stderr.strip())
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


def kernel_build_folder(pages="4k"):
    """For make -C FOLDER M=DIR ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- modules."""
    return image(pages, "headers")


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _tethered(*command, **options):
    """Starts a server that the kernel kills should this process die without cleaning up."""
    return Program("setpriv").start("--pdeathsig", "KILL", *command, stdout=subprocess.DEVNULL, **options)


def _machine(cpu, cores):
    return ["-M", "virt,gic-version=3", "-cpu", cpu, *cores, "-m", "2G", "-display", "none"]


def _boot_options(files, board, kernel_arguments):
    return ["-no-reboot", "-serial", f"file:{board.console}",
            "-kernel", files / "Image", "-initrd", files / "initrd",
            "-append", f"console=ttyAMA0 loglevel=5 oops=panic panic=-1 {kernel_arguments}",
            "-drive", f"file={files}/root.img,format=raw,if=virtio,snapshot=on",
            "-netdev", f"user,id=net,restrict=on,hostfwd=tcp:{board.serial}-:5555",
            "-device", "virtio-net-pci,netdev=net,romfile="]


def _answers(board, qemu):
    console = board.console.read_text(errors="replace")
    assert qemu.poll() is None, f"the board stopped:\n{qemu.stderr.read()}{console}"
    if "BOARD-READY" not in console:
        return False
    board.adb("connect", board.serial, status=None)
    return board.shell("true", status=None).returncode == 0


def _keep_perf_hooks_on(board):
    """The kernel patches its scheduler whenever the first event opens or the last one closes. While another
    core runs that code, QEMU may keep a stale translation, and the kernel then crashes or stops counting.
    So one event is opened while one core is online, and stays open."""
    set_second = "cd /sys/devices/system/cpu; [ ! -e cpu1 ] || echo {} >cpu1/online"
    board.shell(set_second.format(0))
    board.shell("setsid perf stat -e dummy sleep 1000000 </dev/null >/dev/null 2>&1 & "
                "until ls -l /proc/$!/fd | grep -q perf_event; do kill -0 $! || exit; sleep 0.2; done")
    board.shell(set_second.format(1))


@contextmanager
def boot(kernel="4k", cpu=CPU, cores=TWO_CORES, has_coresight=False):
    """Yields a fresh Board with one of the KERNELS, and the arm64 eprof in TMP. Several can run at once."""
    files = image(kernel)
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eprof-board-")))
        board = Board(kernel, work, _free_port())
        board.console.touch()
        command, kernel_arguments = ["qemu-system-aarch64", *_machine(cpu, cores)], ""
        if has_coresight:
            board.devices = stack.enter_context(coresight.Devices())
            command = board.devices.qemu_command(image("qemu"), _machine(cpu, cores), work)
            kernel_arguments = coresight.KERNEL_ARGUMENTS
        qemu = stack.enter_context(_tethered(*command, *_boot_options(files, board, kernel_arguments)))
        stack.enter_context(_tethered("adb", "server", "nodaemon", env={**board.env, "HOME": work},
                                      stderr=subprocess.DEVNULL))
        eprof = eprof_for("arm64")
        wait_until((work / "adb.sock").exists, "the adb server")
        wait_until(lambda: _answers(board, qemu), "the board to boot", BOOT_SECONDS)
        board.push(eprof)
        _keep_perf_hooks_on(board)
        if has_coresight:
            board.push(files / "coresight")
            board.shell("for module in coresight/*.ko; do insmod $module || exit; done")
        Board.running.append(board)
        stack.callback(Board.running.remove, board)
        yield board
        board.check_kernel_log()


def main(arguments):
    """[KERNEL] [coresight] [COMMAND...]: runs COMMAND, or a shell, on the host with adb set for a board."""
    kernel = arguments.pop(0) if arguments and arguments[0] in KERNELS else KERNELS[0]
    has_coresight = arguments[:1] == ["coresight"] and bool(arguments.pop(0))
    if status := subprocess.call([ROOT / "tests/board/image.sh", kernel], stdout=subprocess.DEVNULL):
        return status
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    with boot(kernel, has_coresight=has_coresight) as board:
        settings = shlex.join(f"{name}={value}" for name, value in board.env.items())
        print(f"The board is up, with eprof in {TMP}, until this command or shell ends.\n"
              f"To reach it from elsewhere: export {settings}", file=sys.stderr, flush=True)
        return subprocess.call(arguments or [os.environ.get("SHELL", "sh")], env={**os.environ, **board.env})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
