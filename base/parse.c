#include "base/parse.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

#include <ctype.h>
#include <strings.h>

struct unit {
    const char *name;
    uint64_t scale;
};

/* Reads at least one digit. */
static bool read_digits(struct cursor *cursor, unsigned base, uint64_t *value)
{
    const size_t start = cursor->at;
    *value = 0;
    for (;; cursor_skip(cursor, 1)) {
        const unsigned character = cursor_peek(cursor);
        const unsigned letter = (character | 0x20) - 'a';
        const unsigned digit = character - '0' < 10 ? character - '0' : MIN_OF(letter, base) + 10;
        if (digit >= base)
            return cursor->at > start;
        if (__builtin_mul_overflow(*value, base, value) || __builtin_add_overflow(*value, digit, value))
            return false;
    }
}

static bool parse_in_base(struct bytes text, unsigned base, uint64_t *value)
{
    struct cursor cursor = cursor_over(text_trim(text));
    struct cursor prefixed = cursor;
    if (cursor_u8(&prefixed) == '0' && (cursor_u8(&prefixed) | 0x20) == 'x') {
        cursor = prefixed;
        base = 16;
    }
    return read_digits(&cursor, base, value) && cursor_left(&cursor) == 0;
}

bool parse_number(struct bytes text, uint64_t *value)
{
    return parse_in_base(text, 10, value);
}

bool parse_hex(struct bytes text, uint64_t *value)
{
    return parse_in_base(text, 16, value);
}

/* `units` ends with a NULL name. */
static bool parse_quantity(struct bytes text, const struct unit *units, uint64_t *value)
{
    struct cursor cursor = cursor_over(text_trim(text));
    uint64_t whole = 0;
    double fraction = 0;
    if (cursor_peek(&cursor) != '.' && !read_digits(&cursor, 10, &whole))
        return false;
    if (cursor_peek(&cursor) == '.') {
        cursor_skip(&cursor, 1);
        if (!isdigit(cursor_peek(&cursor)))
            return false;
        double place = 1;
        while (isdigit(cursor_peek(&cursor))) {
            place /= 10;
            fraction += place * (cursor_u8(&cursor) - '0');
        }
    }
    const struct bytes name = text_trim(cursor_bytes(&cursor, cursor_left(&cursor)));
    for (; units->name; units++)
        if (name.size == strlen(units->name) &&
            (name.size == 0 || strncasecmp((const char *)name.data, units->name, name.size) == 0))
            return !__builtin_mul_overflow(whole, units->scale, value) &&
                   !__builtin_add_overflow(*value, (uint64_t)(2 * fraction * (double)units->scale + 1) / 2,
                                           value);
    return false;
}

bool parse_duration(struct bytes text, uint64_t *nanoseconds)
{
    static const struct unit units[] = {
        {"", NS_PER_SECOND},
        {"ns", 1},
        {"us", 1000},
        {"ms", NS_PER_MS},
        {"s", NS_PER_SECOND},
        {"m", 60 * NS_PER_SECOND},
        {"h", 3600 * NS_PER_SECOND},
        {NULL, 0},
    };
    return parse_quantity(text, units, nanoseconds);
}

bool parse_time_with_unit(struct bytes text, uint64_t *nanoseconds)
{
    text = text_trim(text);
    struct cursor last = cursor_at(text, text.size - 1);
    return isalpha(cursor_u8(&last)) && parse_duration(text, nanoseconds);
}

bool parse_size(struct bytes text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},     {"B", 1},     {"K", KIB},        {"KB", KIB},        {"KiB", KIB},        {"M", MIB},
        {"MB", MIB}, {"MiB", MIB}, {"G", 1024 * MIB}, {"GB", 1024 * MIB}, {"GiB", 1024 * MIB}, {NULL, 0},
    };
    return parse_quantity(text, units, bytes);
}

struct bytes text_trim(struct bytes text)
{
    while (text.size && isspace(text.data[0]))
        text = (struct bytes){text.data + 1, text.size - 1};
    while (text.size && isspace(text.data[text.size - 1]))
        text.size--;
    return text;
}

struct bytes text_word(struct cursor *cursor)
{
    while (isspace(cursor_peek(cursor)))
        cursor_skip(cursor, 1);
    struct cursor end = *cursor;
    while (cursor_left(&end) && !isspace(cursor_peek(&end)))
        cursor_skip(&end, 1);
    return cursor_bytes(cursor, end.at - cursor->at);
}

bool text_is(struct bytes text, const char *word)
{
    return bytes_equal(text, bytes_of_string(word));
}

bool text_has_prefix(struct bytes text, const char *prefix)
{
    const size_t length = strlen(prefix);
    return text.size >= length && memcmp(text.data, prefix, length) == 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
    for (; *prefix && *text == *prefix; text++)
        prefix++;
    return !*prefix;
}

bool text_ends_with(const char *text, const char *suffix)
{
    const size_t length = strlen(text);
    const size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

struct bytes text_name_until(struct cursor *cursor, const char *stops)
{
    struct cursor end = *cursor;
    for (unsigned depth = 0; cursor_left(&end) && (depth || !strchr(stops, cursor_peek(&end)));) {
        const uint8_t character = cursor_u8(&end);
        depth += character == '(' || character == '<';
        depth -= depth && (character == ')' || character == '>');
    }
    return text_trim(cursor_bytes(cursor, end.at - cursor->at));
}
