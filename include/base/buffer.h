/* Bytes being built: the cursor's counterpart. A zeroed buffer is empty. When memory runs out, `failed`
 * is set and stays set, so a writer appends a whole structure and then checks once. */
#pragma once

#include "base/cursor.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Room for `extra` more bytes at data + size. */
bool buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_put(struct buffer *buffer, const void *data, size_t size);
void buffer_text(struct buffer *buffer, const char *text);
/* The digits of `value` in base 10 or 16, for what is written so often that buffer_printf would show. */
void buffer_digits(struct buffer *buffer, uint64_t value, unsigned base);
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The content as a C string, valid until the next change; "" after a failure. */
const char *buffer_string(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->size};
}

static inline void buffer_u8(struct buffer *buffer, uint8_t byte)
{
    if (buffer->size < buffer->capacity || buffer_reserve(buffer, 1))
        buffer->data[buffer->size++] = byte;
}

/* The low `size` bytes of `value`, little-endian. */
static inline void buffer_uint(struct buffer *buffer, uint64_t value, size_t size)
{
    if (buffer->capacity - buffer->size < sizeof value || buffer->failed) {
        buffer_put(buffer, &value, size);
        return;
    }
    memcpy(buffer->data + buffer->size, &value, sizeof value);
    buffer->size += size;
}

void buffer_uleb(struct buffer *buffer, uint64_t value);
