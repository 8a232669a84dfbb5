#include "report/export/encoding.h"

#include "base/escape.h"
#include "base/macros.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_LEVEL = 3,
    GZIP_MEMORY_LEVEL = 8,
    WIRE_NUMBER = 0,
    WIRE_BYTES = 2,
};

void gzip_append(struct buffer *out, struct bytes content)
{
    z_stream stream = {.next_in = content.data};
    int result = deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);
    for (size_t left = content.size; result == Z_OK && buffer_reserve(out, MIB);) {
        const size_t offered = MIN_OF(left, MIB);
        stream.avail_in = offered;
        stream.next_out = out->data + out->size;
        stream.avail_out = MIB;
        result = deflate(&stream, offered == left ? Z_FINISH : Z_NO_FLUSH);
        left -= offered - stream.avail_in;
        out->size += MIB - stream.avail_out;
    }
    out->failed |= result != Z_STREAM_END;
    deflateEnd(&stream);
}

void proto_number(struct proto *out, unsigned field, uint64_t value)
{
    buffer_uleb(&out->encoded, field << 3 | WIRE_NUMBER);
    buffer_uleb(&out->encoded, value);
}

void proto_begin(struct proto *out, unsigned field)
{
    buffer_uleb(&out->encoded, field << 3 | WIRE_BYTES);
    buffer_u8(&out->encoded, 0);
    out->starts[out->depth++] = out->encoded.size;
}

/* One byte was kept for the length, so the content moves up when that takes more. */
void proto_end(struct proto *proto)
{
    struct buffer *out = &proto->encoded;
    const size_t start = proto->starts[--proto->depth];
    const size_t length = out->size - start;
    size_t extra = 0;
    for (size_t rest = length >> 7; rest; rest >>= 7)
        extra++;
    if (out->failed || !buffer_reserve(out, extra))
        return;
    if (extra)
        memmove(out->data + start + extra, out->data + start, length);
    out->size = start - 1;
    buffer_uleb(out, length);
    out->size += length;
}

void proto_bytes(struct proto *out, unsigned field, struct bytes value)
{
    proto_begin(out, field);
    buffer_put(&out->encoded, value.data, value.size);
    proto_end(out);
}

void proto_text(struct proto *out, unsigned field, const char *text)
{
    proto_begin(out, field);
    escape_append(&out->encoded, text, ESCAPE_TERMINAL);
    proto_end(out);
}
