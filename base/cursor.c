#include "base/cursor.h" /* HOT FILE: the build compiles it for speed. */

uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        const uint64_t byte = cursor_u8(cursor);
        value |= (byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && byte & 0x40 && shift + 7 < 64)
            value |= UINT64_MAX << (shift + 7);
        return cursor->failed ? 0 : value;
    }
    cursor_fail(cursor);
    return 0;
}

struct bytes cursor_until(struct cursor *cursor, uint8_t delimiter)
{
    const size_t left = cursor_left(cursor);
    const uint8_t *start = left ? cursor->data + cursor->at : NULL;
    const uint8_t *found = left ? memchr(start, delimiter, left) : NULL;
    const struct bytes taken = {start, found ? (size_t)(found - start) : left};
    cursor->at += taken.size + (found != NULL);
    return taken;
}

const char *cursor_string(struct cursor *cursor)
{
    const size_t left = cursor_left(cursor);
    const struct bytes text = cursor_until(cursor, 0);
    if (text.size < left)
        return (const char *)text.data;
    cursor_fail(cursor);
    return "";
}
