/* The trace reader. Checksums and deflate would hide the decoders from mutation, so an input that is not
 * itself a trace is taken as unpacked chunks: a type, a column count, and each column's size and bytes. */
#include "decode/trace/chunk.h"
#include "support/fuzz.h"
#include "support/random_trace.h"

static void pack(struct bytes input, struct buffer *trace)
{
    static struct chunk_packer packer;
    struct cursor cursor = cursor_over(input);
    trace_put_header(trace);
    for (unsigned chunks = 0; cursor_left(&cursor) && chunks < 32; chunks++) {
        const uint8_t type = cursor_u8(&cursor);
        const size_t count = cursor_u8(&cursor) % (CHUNK_MAX_COLUMNS + 1);
        for (size_t i = 0; i < count; i++) {
            const struct bytes column = cursor_bytes(&cursor, cursor_uleb(&cursor));
            buffer_put(&packer.columns[i], column.data, column.size);
        }
        chunk_pack(&packer, type, count, UINT32_MAX, trace, NULL);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes input = {data, size};
    struct buffer trace = {0};
    struct buffer described = {0};
    struct source_summary summary;
    if (!trace_recognise(input))
        pack(input, &trace);
    random_trace_read(trace.size ? buffer_bytes(&trace) : input, &described, &summary);
    buffer_free(&trace);
    buffer_free(&described);
    return 0;
}
