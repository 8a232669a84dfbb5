/* The tables of Arm's exception handling ABI, .ARM.exidx and .ARM.extab. They describe only a function's
 * body, and a linker merges neighbours that unwind alike. Addresses are the ELF file's own. */
#pragma once

#include "decode/elf/image.h"
#include "decode/unwind/row.h"

struct exidx_entry {
    struct extent extent; /* up to the next entry */
    bool is_inline;
    uint32_t word;    /* an inline entry's opcodes */
    uint64_t address; /* of any other entry's opcodes, in .ARM.extab */
};

/* False when no entry covers the address, or its entry says that it cannot be unwound. */
bool exidx_find(const struct image_section *index, uint64_t address, struct exidx_entry *entry);

/* `extab` is any stretch of the image that holds the opcodes. Fails with STATUS_NOT_FOUND when the entry
 * refuses to unwind, STATUS_CORRUPT, or STATUS_UNSUPPORTED. */
enum status exidx_row(const struct frame_abi *abi, const struct exidx_entry *entry,
                      const struct image_section *extab, struct row *row);
