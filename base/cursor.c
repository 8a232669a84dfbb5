#include "base/cursor.h" /* HOT FILE: the build compiles it for speed. */

enum {
    SHORT_COPY = 128
};

bool bytes_equal(struct bytes a, struct bytes b)
{
    if (a.size != b.size)
        return false;
    struct cursor left = cursor_over(a);
    struct cursor right = cursor_over(b);
    while (cursor_left(&left) >= sizeof(uint64_t))
        if (cursor_u64(&left) != cursor_u64(&right))
            return false;
    while (cursor_left(&left))
        if (cursor_u8(&left) != cursor_u8(&right))
            return false;
    return true;
}

/* Covers at least `width` bytes with pieces of that size, of which the last may overlap. */
static inline void copy_in_pieces(uint8_t *to, struct bytes from, size_t width)
{
    for (size_t at = 0; at + width < from.size; at += width)
        memcpy(to + at, from.data + at, width);
    memcpy(to + from.size - width, from.data + from.size - width, width);
}

void copy_bytes(void *to, struct bytes from)
{
    if (from.size > SHORT_COPY)
        memcpy(to, from.data, from.size);
    else if (from.size >= 16)
        copy_in_pieces(to, from, 16);
    else if (from.size >= 4)
        copy_in_pieces(to, from, 4);
    else if (from.size)
        copy_in_pieces(to, from, 1);
}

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
