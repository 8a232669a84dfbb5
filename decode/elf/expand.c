/* Compressed sections. */
#include "base/compression.h"
#include "base/macros.h"
#include "decode/elf/elf_file.h"

#define ZLIB_CONST
#include <elf.h>
#include <zlib.h>
#include <zstd.h>

enum {
    COMPRESSED_WITH_ZSTD = 2,
    /* Deflate can reach 1032; the debug sections of real programs stay far below it with either method. */
    MAX_RATIO = 1032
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

bool elf_file_expand_mini_debug_info(const struct elf_file *file, struct buffer *out)
{
    const struct bytes packed = file->sections[SECTION_DEBUGDATA].bytes;
    return packed.size && decompress(packed, COMPRESSION_XZ, MAX_MINI_DEBUG_INFO, out) == STATUS_OK;
}
