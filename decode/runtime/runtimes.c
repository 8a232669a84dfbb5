#include "decode/runtime/runtimes.h"

#include "decode/runtime/jit.h"

const struct runtime *const all_runtimes[] = {&jit_runtime, &art_runtime, NULL};
