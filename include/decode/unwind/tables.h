/* An image's unwind tables, as one. Each is loaded only when those before it do not cover an address:
 * .eh_frame, .debug_frame, the same two from MiniDebugInfo, then the least exact, .ARM.exidx. */
#pragma once

#include "decode/elf/image.h"
#include "decode/unwind/row.h"

/* STATUS_NOT_FOUND when no table covers the address, which is the ELF file's own. `row` may be NULL. */
enum status tables_find(struct image *image, const struct frame_abi *abi, uint64_t address,
                        struct extent *extent, struct row *row);
/* The same for JIT code, from the table that its runtime has, if any. */
enum status tables_find_jit(struct image *image, const struct frame_abi *abi, uint64_t address,
                            struct extent *extent, struct row *row);
