/* A byte for the CPU, an offset in two, then code. */
#include "arch/list.h"
#include "decode/unwind/analysis.h"
#include "support/fuzz.h"

#include <stdlib.h>

static void check_row(const struct row *row)
{
    if (row->cfa_register >= FRAME_REGISTERS ||
        row->registers[row->return_register].kind == RECOVER_UNDEFINED)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over((struct bytes){data, size});
    const uint8_t form = cursor_u8(&input);
    const uint64_t start = form & 8 ? 0 : 0x10000;
    struct analysis analysis = {.abi = arch_by_id(ARCH_ARM64 + (form & 3) % 3)->frames,
                                .address = start + cursor_u16(&input),
                                .is_return = form & 4};
    analysis.code = (struct code){cursor_bytes(&input, cursor_left(&input)), start};
    if (analysis.abi->with_mode && !analysis.is_return)
        analysis.address = analysis.abi->with_mode(&analysis.code, analysis.address);

    struct row row;
    int32_t offset;
    if (analyse_to_return(&analysis, &row) != CERTAINTY_NONE)
        check_row(&row);
    if (analyse_from_prologue(&analysis, &row))
        check_row(&row);
    analyse_pending_record(&analysis, &offset);
    analyse_is_entry(&analysis, start);
    analyse_is_thread_entry(&analysis);
    analyse_follows_clone(&analysis);
    analyse_is_stub(&analysis);
    analyse_ends_thread(&analysis, (struct extent){start, analysis.address});
    if (analysis.abi->builds_record)
        analysis.abi->builds_record(&analysis.code, start, analysis.address);
    return 0;
}
