/* The names that a tracepoint's "print fmt" gives to a field's values. That is a printf format, and then C
 * expressions over the record, with __print_flags and __print_symbolic. */
#pragma once

#include "base/buffer.h"

/* `out` ends with the field's number, from `number_start` on. Replaces that where the format shows the field
 * as words, and appends " label=words" where the format derives them from it. An expression that cannot be
 * evaluated, because it needs another field or an enum that the kernel left unresolved, changes nothing. */
void print_format_name_value(struct buffer *out, size_t number_start, struct bytes print_format,
                             struct bytes field_name, uint64_t value);
