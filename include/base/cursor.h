/* The one way to read bytes that come from outside. A read past the end gives zero, empties the cursor
 * and sets `failed`, which stays set: a parser reads a whole structure and then checks once.
 * Numbers are little-endian, like every CPU that eprof runs on, and need no alignment. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Borrowed bytes. `data` may be NULL when `size` is 0. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

struct cursor {
    const uint8_t *data;
    size_t size;
    size_t at;
    bool failed;
};

static inline struct bytes bytes_of_string(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

/* As memcmp and memcpy. musl compares byte by byte, and its copy takes longer to start than a name to copy.
 */
bool bytes_equal(struct bytes a, struct bytes b);
void copy_bytes(void *to, struct bytes from);

static inline struct cursor cursor_over(struct bytes bytes)
{
    return (struct cursor){.data = bytes.data, .size = bytes.size};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->size - cursor->at;
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->at = cursor->size;
    cursor->failed = true;
}

static inline void cursor_seek(struct cursor *cursor, uint64_t offset)
{
    if (cursor->failed || offset > cursor->size)
        cursor_fail(cursor);
    else
        cursor->at = offset;
}

/* A cursor over `bytes` that stands at `offset`. */
static inline struct cursor cursor_at(struct bytes bytes, uint64_t offset)
{
    struct cursor cursor = cursor_over(bytes);
    cursor_seek(&cursor, offset);
    return cursor;
}

/* The next `count` bytes, in place; none on failure. */
static inline struct bytes cursor_bytes(struct cursor *cursor, uint64_t count)
{
    if (count > cursor_left(cursor)) {
        cursor_fail(cursor);
        return (struct bytes){0};
    }
    const struct bytes taken = {count ? cursor->data + cursor->at : NULL, count};
    cursor->at += taken.size;
    return taken;
}

/* The next `count` items of `item_size` bytes, safe from overflow in the product. */
static inline struct bytes cursor_array(struct cursor *cursor, uint64_t count, size_t item_size)
{
    uint64_t size;
    return cursor_bytes(cursor, __builtin_mul_overflow(count, item_size, &size) ? UINT64_MAX : size);
}

static inline void cursor_skip(struct cursor *cursor, uint64_t count)
{
    cursor_bytes(cursor, count);
}

/* A cursor over the next `count` bytes; both fail if there are fewer. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t count)
{
    struct cursor part = cursor_over(cursor_bytes(cursor, count));
    part.failed = cursor->failed;
    return part;
}

/* Copies the next `size` bytes, or zeroes `out`. */
static inline void cursor_copy(struct cursor *cursor, void *out, size_t size)
{
    const struct bytes taken = cursor_bytes(cursor, size);
    if (taken.size)
        memcpy(out, taken.data, size);
    else
        memset(out, 0, size);
}

/* An unsigned number of `size` bytes, at most 8. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (size > sizeof value) {
        cursor_fail(cursor);
    } else if (!__builtin_constant_p(size) && size && cursor_left(cursor) >= sizeof value) {
        /* One load is far cheaper than a call of memcpy. */
        memcpy(&value, cursor->data + cursor->at, sizeof value);
        value &= UINT64_MAX >> (64 - 8 * size);
        cursor->at += size;
    } else {
        cursor_copy(cursor, &value, size);
    }
    return value;
}

/* Flattened, since code that is compiled for size would otherwise call memcpy for every number. */
static inline __attribute__((flatten)) uint8_t cursor_u8(struct cursor *cursor)
{
    return cursor_uint(cursor, 1);
}

static inline __attribute__((flatten)) uint16_t cursor_u16(struct cursor *cursor)
{
    return cursor_uint(cursor, 2);
}

static inline __attribute__((flatten)) uint32_t cursor_u32(struct cursor *cursor)
{
    return cursor_uint(cursor, 4);
}

static inline __attribute__((flatten)) uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_uint(cursor, 8);
}

/* Starts to load `size` bytes from `distance` ahead into the CPU's cache, as far as they are there. */
static inline void cursor_prefetch(const struct cursor *cursor, uint64_t distance, size_t size)
{
    for (uint64_t at = distance; at - distance < size && at < cursor_left(cursor); at += CACHE_LINE_SIZE)
        prefetch(cursor->data + cursor->at + at);
}

/* The next byte, left unread; 0 at the end. */
static inline uint8_t cursor_peek(const struct cursor *cursor)
{
    return cursor_left(cursor) ? cursor->data[cursor->at] : 0;
}

uint64_t cursor_leb128(struct cursor *cursor, bool is_signed);

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    if (cursor_left(cursor) && cursor->data[cursor->at] < 0x80)
        return cursor->data[cursor->at++];
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb128(cursor, true);
}

/* All from `offset` on; none if that is past the end. */
static inline struct bytes bytes_from(struct bytes bytes, uint64_t offset)
{
    struct cursor cursor = cursor_at(bytes, offset);
    return cursor_bytes(&cursor, cursor_left(&cursor));
}

/* The bytes before the next `delimiter`, which is skipped; without one, all the rest. Never fails. */
struct bytes cursor_until(struct cursor *cursor, uint8_t delimiter);

/* A NUL-terminated string, in place; "" on failure. */
const char *cursor_string(struct cursor *cursor);
