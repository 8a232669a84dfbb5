#include "base/buffer.h" /* HOT FILE: the build compiles it for speed. */

#include "base/vec.h"

#include <stdarg.h>
#include <stdio.h>

bool buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->capacity - buffer->size < extra)
        buffer->data = vec_grown(buffer->data, buffer->size, &buffer->capacity, extra, 1);
    if (buffer->capacity - buffer->size < extra)
        buffer->failed = true;
    return !buffer->failed;
}

void buffer_put(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0 || !buffer_reserve(buffer, size))
        return;
    copy_bytes(buffer->data + buffer->size, (struct bytes){data, size});
    buffer->size += size;
}

void buffer_text(struct buffer *buffer, const char *text)
{
    buffer_put(buffer, text, strlen(text));
}

void buffer_digits(struct buffer *buffer, uint64_t value, unsigned base)
{
    char digits[sizeof "18446744073709551615"];
    size_t start = sizeof digits;
    do
        digits[--start] = "0123456789abcdef"[base == 16 ? value % 16 : value % 10];
    while ((value = base == 16 ? value / 16 : value / 10));
    buffer_put(buffer, digits + start, sizeof digits - start);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    size_t needed = 128;
    while (buffer_reserve(buffer, needed)) {
        const size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        const int length = vsnprintf((char *)buffer->data + buffer->size, room, format, arguments);
        va_end(arguments);
        buffer->failed = length < 0;
        needed = (size_t)length + 1;
        if (!buffer->failed && needed <= room) {
            buffer->size += length;
            return;
        }
    }
}

const char *buffer_string(struct buffer *buffer)
{
    if (!buffer_reserve(buffer, 1))
        return "";
    buffer->data[buffer->size] = 0;
    return (const char *)buffer->data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_uleb(struct buffer *buffer, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        buffer_u8(buffer, value | 0x80);
    buffer_u8(buffer, value);
}
