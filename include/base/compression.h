/* Expanding whole streams of the usual compressors. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_GZIP,
    COMPRESSION_XZ,
    COMPRESSION_ZSTD,
    COMPRESSION_DEFLATE /* bare, as in a zip archive; it has no magic number */
};

enum compression compression_of(struct bytes content);
/* Appends about `limit` bytes at most, from one stream or several in a row. After STATUS_CORRUPT,
 * STATUS_LIMIT or STATUS_NO_MEMORY, `out` has all that came before the trouble. */
enum status decompress(struct bytes packed, enum compression method, uint64_t limit, struct buffer *out);
