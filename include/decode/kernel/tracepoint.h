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
