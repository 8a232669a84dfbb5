/* Compressed sections. */
#include "base/macros.h"
#include "decode/elf/elf_file.h"

#define ZLIB_CONST
#include <elf.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

enum {
    COMPRESSED_WITH_ZSTD = 2,
    /* Deflate can reach 1032; the debug sections of real programs stay far below it with either method. */
    MAX_RATIO = 1032,
    XZ_STEP = 64 * 1024
};

static bool expand(struct bytes packed, uint32_t method, uint64_t size, struct buffer *out)
{
    if (size == 0 || size > MAX_EXPANDED_SECTION || size > SIZE_MAX / 2 || size / MAX_RATIO > packed.size ||
        !buffer_reserve(out, size))
        return false;
    uint8_t *place = out->data + out->size;
    uLongf expanded = size;
    if (method == COMPRESSED_WITH_ZSTD)
        expanded = ZSTD_decompress(place, size, packed.data, packed.size);
    else if (method != ELFCOMPRESS_ZLIB || uncompress(place, &expanded, packed.data, packed.size) != Z_OK)
        return false;
    if (expanded == size)
        out->size += size;
    return expanded == size;
}

bool elf_section_expand(const struct elf_section *section, bool is_64_bit, struct buffer *out)
{
    struct cursor cursor = cursor_over(section->bytes);
    const size_t word = is_64_bit ? 8 : 4;
    uint32_t method = ELFCOMPRESS_ZLIB;
    uint64_t size;
    if (section->packing == PACKING_NONE) {
        buffer_put(out, section->bytes.data, section->bytes.size);
        return !out->failed;
    }
    if (section->packing == PACKING_GNU) {
        cursor_skip(&cursor, strlen("ZLIB"));
        size = __builtin_bswap64(cursor_u64(&cursor));
    } else {
        method = (uint32_t)cursor_uint(&cursor, word);
        size = cursor_uint(&cursor, word);
        cursor_skip(&cursor, word);
    }
    return expand(cursor_bytes(&cursor, cursor_left(&cursor)), method, size, out);
}

bool xz_expand(struct bytes packed, struct buffer *out)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_INFO, 0);
    stream.next_in = packed.data;
    stream.avail_in = packed.size;
    while (result == LZMA_OK && stream.total_out < MAX_MINI_DEBUG_INFO && buffer_reserve(out, XZ_STEP)) {
        stream.next_out = out->data + out->size;
        stream.avail_out = XZ_STEP;
        result = lzma_code(&stream, LZMA_FINISH);
        out->size += XZ_STEP - stream.avail_out;
    }
    lzma_end(&stream);
    return result == LZMA_STREAM_END;
}
