#include "decode/runtime/runtimes.h"

#include "decode/runtime/modules.h"

const struct runtime *const all_runtimes[] = {&jit_runtime,    &art_runtime,    &dex_runtime, &go_runtime,
                                              &luajit_runtime, &python_runtime, NULL};
