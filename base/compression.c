#include "base/compression.h"

#include "base/macros.h"

#define ZLIB_CONST
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

enum {
    STEP = 256 * 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    MAX_XZ_MEMORY = 256 << 20
};

struct expansion {
    struct cursor packed;
    struct buffer *out;
    uint64_t end; /* the size that `out` may reach */
};

enum compression compression_of(struct bytes content)
{
    struct cursor cursor = cursor_over(content);
    const uint32_t magic = cursor_u32(&cursor);
    if (bit_field(magic, 0, 24) == 0x088b1f)
        return COMPRESSION_GZIP;
    if (magic == 0x587a37fd)
        return COMPRESSION_XZ;
    /* pzstd starts with a skippable frame. */
    return magic == ZSTD_MAGICNUMBER || magic == ZSTD_MAGIC_SKIPPABLE_START ? COMPRESSION_ZSTD
                                                                            : COMPRESSION_NONE;
}

static enum status make_room(const struct expansion *expansion)
{
    if (expansion->out->size > expansion->end)
        return STATUS_LIMIT;
    return buffer_reserve(expansion->out, STEP) ? STATUS_OK : STATUS_NO_MEMORY;
}

static struct bytes next_input(const struct expansion *expansion)
{
    struct cursor ahead = expansion->packed;
    return cursor_bytes(&ahead, MIN_OF(cursor_left(&ahead), STEP));
}

/* STATUS_CORRUPT when the step moved nothing, as at the end of a stream that was cut off. */
static enum status advance(struct expansion *expansion, size_t taken, size_t given)
{
    cursor_skip(&expansion->packed, taken);
    expansion->out->size += given;
    return taken || given ? make_room(expansion) : STATUS_CORRUPT;
}

static enum status expand_deflate(struct expansion *expansion, int window_bits)
{
    z_stream stream = {0};
    int result = inflateInit2(&stream, window_bits);
    enum status status = STATUS_OK;
    while (result == Z_OK && status == STATUS_OK) {
        const struct bytes input = next_input(expansion);
        stream.next_in = input.data;
        stream.avail_in = input.size;
        stream.next_out = expansion->out->data + expansion->out->size;
        stream.avail_out = STEP;
        result = inflate(&stream, Z_NO_FLUSH);
        status = advance(expansion, input.size - stream.avail_in, STEP - stream.avail_out);
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END ? STATUS_OK : status == STATUS_OK ? STATUS_CORRUPT : status;
}

static enum status expand_xz(struct expansion *expansion)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, MAX_XZ_MEMORY, 0);
    enum status status = STATUS_OK;
    while (result == LZMA_OK && status == STATUS_OK) {
        const struct bytes input = next_input(expansion);
        stream.next_in = input.data;
        stream.avail_in = input.size;
        stream.next_out = expansion->out->data + expansion->out->size;
        stream.avail_out = STEP;
        result = lzma_code(&stream, LZMA_RUN);
        status = advance(expansion, input.size - stream.avail_in, STEP - stream.avail_out);
    }
    lzma_end(&stream);
    return result == LZMA_STREAM_END ? STATUS_OK : status == STATUS_OK ? STATUS_CORRUPT : status;
}

static enum status expand_zstd(struct expansion *expansion)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    enum status status = stream ? STATUS_OK : STATUS_NO_MEMORY;
    size_t wanted = 1;
    while (wanted && !ZSTD_isError(wanted) && status == STATUS_OK) {
        const struct bytes bytes = next_input(expansion);
        ZSTD_inBuffer input = {bytes.data, bytes.size, 0};
        ZSTD_outBuffer output = {expansion->out->data + expansion->out->size, STEP, 0};
        wanted = ZSTD_decompressStream(stream, &output, &input);
        status = advance(expansion, input.pos, output.pos);
    }
    ZSTD_freeDStream(stream);
    return !wanted ? STATUS_OK : status == STATUS_OK ? STATUS_CORRUPT : status;
}

enum status decompress(struct bytes packed, enum compression method, uint64_t limit, struct buffer *out)
{
    struct expansion expansion = {cursor_over(packed), out, out->size + MIN_OF(limit, SIZE_MAX / 4)};
    do {
        TRY(make_room(&expansion));
        if (method == COMPRESSION_XZ)
            TRY(expand_xz(&expansion));
        else if (method == COMPRESSION_ZSTD)
            TRY(expand_zstd(&expansion));
        else
            TRY(expand_deflate(&expansion, method == COMPRESSION_GZIP ? GZIP_WINDOW_BITS : -MAX_WBITS));
    } while (compression_of(next_input(&expansion)) == method);
    return STATUS_OK;
}
