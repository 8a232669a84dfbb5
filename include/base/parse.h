/* Numbers and words in text that people type or the kernel prints. The parse_ functions take the whole
 * of `text`, spaces around it aside, and give false for anything else, overflow included. */
#pragma once

#include "base/cursor.h"

/* Decimal, or hexadecimal after 0x. */
bool parse_number(struct bytes text, uint64_t *value);
/* Hexadecimal, with or without 0x. */
bool parse_hex(struct bytes text, uint64_t *value);
/* Seconds, as in 5 or 0.25, or with one of the units ns, us, ms, s, m and h. */
bool parse_duration(struct bytes text, uint64_t *nanoseconds);
/* The same, but the unit must be there. */
bool parse_time_with_unit(struct bytes text, uint64_t *nanoseconds);
/* Bytes, or with one of the binary units K, M and G, which B or iB may follow. */
bool parse_size(struct bytes text, uint64_t *bytes);

/* Without the white space at either end. */
struct bytes text_trim(struct bytes text);
/* The next run of characters that are not white space; empty at the end. */
struct bytes text_word(struct cursor *cursor);
/* The text before the next of `stops`, which is left unread. Those inside a C++ name's brackets do not count.
 */
struct bytes text_name_until(struct cursor *cursor, const char *stops);
bool text_is(struct bytes text, const char *word);
bool text_has_prefix(struct bytes text, const char *prefix);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
