#include "decode/kernel/tracepoint.h"

#include "base/macros.h"
#include "base/parse.h"
#include "decode/kernel/print_format.h"

#include <ctype.h>
#include <inttypes.h>

enum field_storage {
    STORED_IN_PLACE,
    STORED_AT_OFFSET, /* __data_loc: the field holds a length and an offset in the record */
    STORED_AFTER,     /* __rel_loc: the same, but the offset counts from the field's end */
};

struct field {
    struct bytes name;
    struct bytes type; /* the declaration up to the name */
    enum field_storage storage;
    bool is_array;
    bool is_signed;
    uint64_t item_count; /* 0 when the declaration gives no number */
    uint64_t offset;
    uint64_t size;
};

static bool contains(struct bytes text, const char *word)
{
    return text.size && memmem(text.data, text.size, word, strlen(word));
}

/* The value of the first "key:value" among the parts that `delimiter` separates. */
static struct bytes find_value(struct bytes text, uint8_t delimiter, const char *key)
{
    for (struct cursor parts = cursor_over(text); cursor_left(&parts);) {
        struct cursor part = cursor_over(cursor_until(&parts, delimiter));
        if (text_is(text_trim(cursor_until(&part, ':')), key))
            return text_trim(cursor_bytes(&part, cursor_left(&part)));
    }
    return (struct bytes){0};
}

struct bytes tracepoint_property(struct bytes format, const char *key)
{
    return find_value(format, '\n', key);
}

/* Takes "unsigned long args[6]" or "__data_loc char[] name" apart. */
static void parse_declaration(struct bytes declaration, struct field *field)
{
    struct cursor cursor = cursor_over(declaration);
    if (declaration.data[declaration.size - 1] == ']') {
        declaration = text_trim(cursor_until(&cursor, '['));
        field->is_array = true;
        if (!parse_number(cursor_until(&cursor, ']'), &field->item_count))
            field->item_count = 0;
    }
    size_t start = declaration.size;
    while (start && (isalnum(declaration.data[start - 1]) || declaration.data[start - 1] == '_'))
        start--;
    cursor = cursor_over(declaration);
    field->type = cursor_bytes(&cursor, start);
    field->name = cursor_bytes(&cursor, cursor_left(&cursor));
    if (text_has_prefix(field->type, "__data_loc"))
        field->storage = STORED_AT_OFFSET;
    else if (text_has_prefix(field->type, "__rel_loc"))
        field->storage = STORED_AFTER;
    field->is_array |= field->storage != STORED_IN_PLACE;
}

static bool parse_field(struct bytes line, struct field *field)
{
    const struct bytes declaration = find_value(line, ';', "field");
    *field = (struct field){.is_signed = text_is(find_value(line, ';', "signed"), "1")};
    if (!declaration.size || !parse_number(find_value(line, ';', "offset"), &field->offset) ||
        !parse_number(find_value(line, ';', "size"), &field->size))
        return false;
    parse_declaration(declaration, field);
    return field->name.size;
}

/* A cursor over the field's value, failed if that lies outside the record. */
static struct cursor locate(const struct field *field, struct bytes raw)
{
    struct cursor record = cursor_at(raw, field->offset);
    if (field->storage == STORED_IN_PLACE)
        return cursor_split(&record, field->size ? field->size : cursor_left(&record));
    const uint64_t offset = cursor_u16(&record);
    const uint64_t size = cursor_u16(&record);
    cursor_seek(&record, offset + (field->storage == STORED_AFTER ? record.at : 0));
    return cursor_split(&record, size);
}

struct tracepoint_field tracepoint_find_field(const char *format, const char *name)
{
    for (struct cursor lines = cursor_over(bytes_of_string(format)); cursor_left(&lines);) {
        struct field field;
        if (parse_field(cursor_until(&lines, '\n'), &field) && text_is(field.name, name) &&
            field.offset <= UINT16_MAX && field.size <= UINT16_MAX)
            return (struct tracepoint_field){field.offset, field.size, field.storage == STORED_AT_OFFSET};
    }
    return (struct tracepoint_field){0};
}

uint64_t tracepoint_number(struct tracepoint_field field, struct bytes raw)
{
    struct cursor cursor = cursor_at(raw, field.offset);
    return cursor_uint(&cursor, MIN_OF(field.size, sizeof(uint64_t)));
}

struct bytes tracepoint_text(struct tracepoint_field field, struct bytes raw)
{
    const struct field whole = {.storage = field.is_located ? STORED_AT_OFFSET : STORED_IN_PLACE,
                                .offset = field.offset,
                                .size = field.size};
    struct cursor value = locate(&whole, raw);
    return field.size ? cursor_until(&value, 0) : (struct bytes){0};
}

static bool is_word_size(uint64_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

/* Of an array's items. Those of a type that we cannot size are shown byte by byte. */
static size_t item_size(const struct field *field)
{
    static const struct {
        const char *word;
        uint8_t size;
    } types[] = {{"64", 8},    {"long long", 8}, {"32", 4},   {"16", 2},
                 {"short", 2}, {"8", 1},         {"long", 8}, {"int", 4}};
    if (field->storage == STORED_IN_PLACE && field->item_count &&
        is_word_size(field->size / field->item_count))
        return field->size / field->item_count;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (contains(field->type, types[i].word))
            return types[i].size;
    return 1;
}

static void append_number(struct buffer *out, const struct field *field, struct cursor *value, size_t size)
{
    const uint64_t number = cursor_uint(value, size);
    const bool may_be_address = !field->is_signed && contains(field->type, "unsigned long ") &&
                                !contains(field->type, "long long") && number >> 40;
    if (contains(field->type, "*") || may_be_address)
        buffer_printf(out, "0x%" PRIx64, number);
    else if (field->is_signed)
        buffer_printf(out, "%" PRId64, sign_extend(number, size * 8));
    else
        buffer_printf(out, "%" PRIu64, number);
}

static bool is_text(const struct field *field)
{
    return (field->is_array || field->size == 0) && contains(field->type, "char") &&
           !contains(field->type, "unsigned") && !contains(field->type, "*");
}

static void append_value(struct buffer *out, const struct field *field, struct cursor value,
                         struct bytes print_format)
{
    if (value.failed) {
        buffer_u8(out, '?');
    } else if (is_text(field)) {
        const struct bytes text = cursor_until(&value, 0);
        buffer_put(out, text.data, text.size);
    } else if (!field->is_array && is_word_size(field->size)) {
        const size_t start = out->size;
        struct cursor again = value;
        const uint64_t bits = cursor_uint(&again, field->size);
        append_number(out, field, &value, field->size);
        if (print_format.size)
            print_format_name_value(out, start, print_format, field->name,
                                    field->is_signed ? (uint64_t)sign_extend(bits, field->size * 8) : bits);
    } else {
        const size_t size = field->is_array ? item_size(field) : 1;
        buffer_u8(out, '{');
        while (size && cursor_left(&value) >= size) {
            if (value.at)
                buffer_u8(out, ',');
            append_number(out, field, &value, size);
        }
        buffer_u8(out, '}');
    }
}

/* None when it has no names to give, which spares the work for most tracepoints. */
static struct bytes find_print_format(const char *format)
{
    const size_t max_size = 64 * KIB; /* it is read again for each field */
    const struct bytes text = tracepoint_property(bytes_of_string(format), "print fmt");
    return text.size <= max_size && (contains(text, "__print_") || contains(text, "?")) ? text
                                                                                        : (struct bytes){0};
}

void tracepoint_append_fields(struct buffer *out, const char *format, struct bytes raw)
{
    /* Fields may overlap, so a small format and record could otherwise ask for gigabytes. */
    const size_t max_text_size = MIB;
    const size_t start = out->size;
    const struct bytes print_format = find_print_format(format);
    unsigned fields_to_name = 64;
    struct cursor lines = cursor_over(bytes_of_string(format));
    while (cursor_left(&lines) && out->size - start < max_text_size) {
        const struct bytes line = cursor_until(&lines, '\n');
        struct field field;
        if (text_has_prefix(line, "print fmt:"))
            return;
        if (!parse_field(line, &field) || text_has_prefix(field.name, "common_"))
            continue;
        if (out->size > start)
            buffer_u8(out, ' ');
        buffer_put(out, field.name.data, field.name.size);
        buffer_u8(out, '=');
        append_value(out, &field, locate(&field, raw), fields_to_name ? print_format : (struct bytes){0});
        fields_to_name -= fields_to_name > 0;
    }
}
