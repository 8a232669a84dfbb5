/* The runtimes that runtimes.c lists. */
#pragma once

#include "decode/elf/runtime.h"

extern const struct runtime jit_runtime, art_runtime, dex_runtime, go_runtime, luajit_runtime, python_runtime;
