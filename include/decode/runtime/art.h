/* The small ELF files in which Android's runtime describes its JIT code. */
#pragma once

#include "decode/elf/image.h"

/* Gives a process's JIT image the names and the unwind rules in one of them, from `time` on, which may be 0.
 */
void art_add_symbol_file(struct image *jit, struct bytes file, uint64_t time);
