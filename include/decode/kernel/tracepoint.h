/* Shows a tracepoint's raw record by its format file, the text of tracefs' events/SYSTEM/NAME/format. */
#pragma once

#include "base/buffer.h"

/* Appends "name=value" for each field, with spaces between, leaving out the common_ ones. Pointers and
 * unsigned longs that look like addresses are in hexadecimal, arrays in braces, and character arrays as
 * text, which may hold anything: escape the result. A field that lies outside `raw` has the value "?".
 * Flags and symbols have the names that the format's "print fmt" gives them. */
void tracepoint_append_fields(struct buffer *out, const char *format, struct bytes raw);

/* What follows "KEY:" on the format's line for `key`, such as "name" or "ID"; none when there is no such
 * line. */
struct bytes tracepoint_property(struct bytes format, const char *key);

/* Where a field of fixed size lies in a record. Its size is 0 if the format has no such field. */
struct tracepoint_field {
    uint16_t offset;
    uint16_t size;
    bool is_located; /* it holds the offset and the length of its value */
};
struct tracepoint_field tracepoint_find_field(const char *format, const char *name);
/* These two give 0 and no text for a field that lies outside `raw`. */
uint64_t tracepoint_number(struct tracepoint_field field, struct bytes raw);
struct bytes tracepoint_text(struct tracepoint_field field, struct bytes raw);
