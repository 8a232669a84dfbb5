"""CoreSight for the board: the QEMU plugin in tests/board/plugin, and the device tree that describes it."""
import os
import platform
import struct
from contextlib import contextmanager

from support.build import compile_program
from support.needs import ROOT, require
from support.run import run

RAM_START, RAM_SIZE, DEVICES, PAGE = 0x40000000, 2 << 30, 0xbf000000, 4096
CORES = (0, 1)
# The plugin knows modules by their addresses, and the devices' registers lie in the memory that is left out.
KERNEL_ARGUMENTS = "nokaslr mem=2016M"
TRCCONFIGR, TRCCNTRLDVR0, TRCIDR5, TRCAUTHSTATUS = 0x10, 0x140, 0x1f4, 0xfb8


def _device_nodes():
    def device(name, index, compatible, rest):
        address = DEVICES + index * PAGE
        return (f'{name}@{address:x} {{ compatible = "arm,coresight-{compatible}", "arm,primecell"; '
                f'reg = <0 {address:#x} 0 {PAGE}>; clocks = <&{{/apb-pclk}}>; clock-names = "apb_pclk"; '
                f'{rest} }};')

    def link(label, remote):
        return f"{label}: endpoint {{ remote-endpoint = <&{remote}>; }};"

    nodes = [device("etm", core, "etm4x", f"cpu = <&{{/cpus/cpu@{core}}}>; "
                    f"out-ports {{ port {{ {link(f'etm{core}', f'in{core}')} }}; }};") for core in CORES]
    inputs = "".join(f"port@{core} {{ reg = <{core}>; {link(f'in{core}', f'etm{core}')} }};"
                     for core in CORES)
    nodes.append('funnel { compatible = "arm,coresight-static-funnel"; '
                 f"in-ports {{ #address-cells = <1>; #size-cells = <0>; {inputs} }}; "
                 f"out-ports {{ port {{ {link('merged', 'sink')} }}; }}; }};")
    nodes.append(device("etr", len(CORES), "tmc",
                        f"dma-coherent; in-ports {{ port {{ {link('sink', 'merged')} }}; }};"))
    return "/ {\n" + "\n".join(nodes) + "\n};\n"


class Devices:
    """The guest's memory, which holds the devices' registers."""

    def __enter__(self):
        self.ram = os.memfd_create("board")
        os.ftruncate(self.ram, RAM_SIZE)
        return self

    def __exit__(self, *_):
        os.close(self.ram)

    def qemu_command(self, qemu_folder, machine, work):
        plugin = compile_program(ROOT / "tests/board/plugin/coresight.c", "-shared", "-fPIC")
        command = ["env", f"QEMU_MODULE_DIR={qemu_folder}/usr/lib/{platform.machine()}-linux-gnu/qemu",
                   qemu_folder / "usr/bin/qemu-system-aarch64", *machine]
        tree, ram = work / "board.dtb", f"/proc/{os.getpid()}/fd/{self.ram}"
        run(*command, "-machine", f"dumpdtb={tree}", "-nic", "none")
        source = run(require("dtc"), "-q", "-I", "dtb", "-O", "dts", tree).stdout
        run("dtc", "-q", "-I", "dts", "-O", "dtb", "-o", tree, input=source + _device_nodes())
        return [*command, "-dtb", tree, "-plugin", f"{plugin},ram={ram}", "-machine", "memory-backend=ram",
                "-object", f"memory-backend-file,id=ram,size={RAM_SIZE},share=on,mem-path={ram}"]

    def register(self, core, register):
        return struct.unpack("<I", os.pread(self.ram, 4, DEVICES - RAM_START + core * PAGE + register))[0]

    @contextmanager
    def units_with(self, register, value):
        """For a while, a read-only register of every trace unit has another value."""
        places = [DEVICES - RAM_START + core * PAGE + register for core in CORES]
        before = os.pread(self.ram, 4, places[0])
        for place in places:
            os.pwrite(self.ram, struct.pack("<I", value), place)
        try:
            yield
        finally:
            for place in places:
                os.pwrite(self.ram, before, place)
