#include "report/export/encoding.h"

#include "base/escape.h"
#include "base/macros.h"

#define ZLIB_CONST
#include <stdlib.h>
#include <zlib.h>

enum {
    GZIP_LEVEL = 3,
    GZIP_MEMORY_LEVEL = 8,
    WIRE_NUMBER = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
};

static z_stream *start_deflating(void)
{
    z_stream *deflater = calloc(1, sizeof *deflater);
    if (deflater && deflateInit2(deflater, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                                 Z_DEFAULT_STRATEGY) == Z_OK)
        return deflater;
    free(deflater);
    return NULL;
}

void gzip_append_part(struct gzip_stream *stream, struct buffer *out, struct bytes part, bool is_last)
{
    if (!stream->deflater)
        stream->deflater = start_deflating();
    z_stream *deflater = stream->deflater;
    out->failed |= !deflater;
    if (!deflater)
        return;
    deflater->next_in = part.data;
    int result = Z_OK;
    for (size_t left = part.size; result == Z_OK && (left || is_last) && buffer_reserve(out, MIB);) {
        const size_t offered = MIN_OF(left, MIB);
        deflater->avail_in = offered;
        deflater->next_out = out->data + out->size;
        deflater->avail_out = MIB;
        result = deflate(deflater, is_last && offered == left ? Z_FINISH : Z_NO_FLUSH);
        left -= offered - deflater->avail_in;
        out->size += MIB - deflater->avail_out;
    }
    out->failed |= result != (is_last ? Z_STREAM_END : Z_OK);
    if (is_last) {
        deflateEnd(deflater);
        free(deflater);
        stream->deflater = NULL;
    }
}

void gzip_append(struct buffer *out, struct bytes content)
{
    gzip_append_part(&(struct gzip_stream){0}, out, content, true);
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

void proto_fixed64(struct proto *out, unsigned field, uint64_t value)
{
    buffer_uleb(&out->encoded, field << 3 | WIRE_FIXED64);
    buffer_uint(&out->encoded, value, sizeof value);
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
