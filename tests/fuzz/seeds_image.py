import shutil

from support.build import compile_program
from support.images import binutil, with_mini_debug_info
from support.needs import require
from support.run import run
from support.stalls import stalls

SMALL = ("-shared", "-fPIC", "-Wl,-z,max-page-size=16,-z,common-page-size=16,-z,noseparate-code,-z,norelro")
for target in ("x86_64", "arm64", "arm"):
    shutil.copy(compile_program("bare_loop.c", *SMALL, "-fstack-protector-all", target=target), target)
binutil("objcopy", "--compress-debug-sections", "arm64", "compressed", target="arm64")
with_mini_debug_info("arm", "packed", "frame_dummy", target="arm")
run(require("llvm-objcopy"), "--strip-sections", "x86_64", "bare")
shutil.copy(compile_program("bare_loop.c", "-r", target="arm64"), "module")
with open("module", "ab") as module:
    module.write(bytes((1 - module.tell()) % 8))
binutil("objcopy", "--strip-all", stalls(*SMALL, target="arm64"), "probes", target="arm64")
