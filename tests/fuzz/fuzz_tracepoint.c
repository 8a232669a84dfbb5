/* A format, a NUL, then a raw record. */
#include "decode/kernel/tracepoint.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over((struct bytes){data, size});
    const char *format = cursor_string(&input);
    struct buffer text = {0};
    tracepoint_append_fields(&text, format, cursor_bytes(&input, cursor_left(&input)));
    buffer_free(&text);
    return 0;
}
