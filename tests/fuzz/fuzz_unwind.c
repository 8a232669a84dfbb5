/* The whole walk: a byte of flags, four registers, a chain, a stack, then an ELF file that is mapped at BASE.
 */
#include "arch/list.h"
#include "base/macros.h"
#include "support/fuzz.h"
#include "support/unwind_rig.h"

enum {
    BASE = 0x400000,
    CHAIN_BYTES = 64,
    STACK_BYTES = 1024
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[][4] = {{"pc", "sp", "x29", "lr"}, {"ip", "sp", "bp", "ax"}};
    struct cursor input = cursor_over((struct bytes){data, size});
    const uint8_t flags = cursor_u8(&input);
    struct rig rig;
    rig_begin(&rig, flags & 1 ? ARCH_X86_64 : ARCH_ARM64);
    rig.input.registers.is_32_bit = flags & 2;
    rig.input.stack_requested = flags & 4;
    for (size_t i = 0; i < COUNT_OF(names[0]); i++)
        rig_set(&rig, names[flags & 1][i], cursor_u64(&input));
    rig.input.chain = cursor_bytes(&input, CHAIN_BYTES);
    rig.input.stack = cursor_bytes(&input, STACK_BYTES);
    const struct bytes file = cursor_bytes(&input, cursor_left(&input));
    image_supply_content(rig_map(&rig, "[vdso]", BASE, BASE + MIB, 0), file);

    const struct unwind_result result = rig_unwind(&rig);
    if (result.count == 0 || result.count > UNWIND_MAX_FRAMES || result.cut >= CUT_COUNT)
        abort();
    rig_end(&rig);
    return 0;
}
