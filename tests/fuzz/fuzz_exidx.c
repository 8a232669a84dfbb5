/* The input serves as both .ARM.exidx and .ARM.extab. */
#include "arch/list.h"
#include "base/macros.h"
#include "decode/unwind/exidx.h"
#include "support/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct image_section section = {{data, size}, 0x10000, 0};
    struct cursor index = cursor_over(section.bytes);
    for (unsigned count = 0; count < 64; count++) {
        const uint32_t address = section.address + 8 * count + sign_extend(cursor_u64(&index), 31);
        struct exidx_entry entry;
        struct row row;
        if (exidx_find(&section, address, &entry) &&
            exidx_row(arm_arch.frames, &entry, &section, &row) == STATUS_OK &&
            row.cfa_register >= arm_arch.frames->pc)
            abort();
    }
    return 0;
}
