/* A byte for the CPU and the form, the header's size in two, the header, then the frames. */
#include "arch/list.h"
#include "base/macros.h"
#include "decode/unwind/cfi.h"
#include "support/fuzz.h"

static bool read_word(void *context, uint64_t address, uint64_t *value)
{
    (void)context;
    *value = address * 3;
    return address % 8 == 0;
}

static void evaluate_row(const struct frame_abi *abi, const struct row *row)
{
    static const uint64_t registers[FRAME_REGISTERS] = {8, 16, 24};
    const struct cfi_machine machine = {abi, registers, BIT(FRAME_REGISTERS) - 2, read_word, NULL};
    uint64_t value = 0;
    if (row->cfa_is_expression)
        cfi_evaluate(&machine, row->table, row->cfa_expression, NULL, &value);
    for (unsigned reg = 0; reg < FRAME_REGISTERS; reg++)
        if (row->registers[reg].kind >= RECOVER_AT_EXPRESSION)
            cfi_evaluate(&machine, row->table, row->registers[reg].value, registers, &value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum {
        MAX_LOOK_UPS = 64
    };
    struct cursor input = cursor_over((struct bytes){data, size});
    const uint8_t form = cursor_u8(&input);
    struct cfi_table table = {.abi = arch_by_id(ARCH_ARM64 + form % 4)->frames, .is_debug_frame = form & 4};
    table.header = (struct image_section){cursor_bytes(&input, cursor_u16(&input)), 0x800000, 0};
    table.frames.address = table.header.address + align_up(table.header.bytes.size, 8);
    table.frames.bytes = cursor_bytes(&input, cursor_left(&input));

    struct cfi_entry entry = {0};
    struct row row;
    uint64_t offset = 0;
    for (unsigned i = 0; i < MAX_LOOK_UPS && cfi_read_entry(&table, offset, &entry, &offset) != STATUS_END;
         i++) {
        const uint64_t address = entry.extent.end - 1;
        if (cfi_find(&table, address, &entry) != STATUS_OK)
            continue;
        if (address < entry.extent.start || address >= entry.extent.end)
            abort();
        if (cfi_row(&table, &entry, address, &row) == STATUS_OK)
            evaluate_row(table.abi, &row);
    }
    cfi_table_free(&table);
    return 0;
}
