/* Text from a trace may hold anything: escape sequences, newlines, invalid UTF-8. These writers keep it
 * text. Valid, printable UTF-8 always passes unchanged. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

enum escape_style {
    ESCAPE_TERMINAL, /* one line; control characters and invalid bytes become \xNN */
    ESCAPE_FOLDED,   /* the same, and ';' becomes ':' */
    ESCAPE_CSV,  /* the same as a terminal, in double quotes, with quotes doubled and ' before a formula */
    ESCAPE_XML,  /* the same as a terminal, with <>&"' as entities */
    ESCAPE_JSON, /* a string in double quotes, safe inside <script>; invalid bytes become U+FFFD */
};

enum {
    UTF8_INVALID = 0x110000
};
/* Gives the code point at `*text` and moves past it, or gives UTF8_INVALID and moves past one byte. */
uint32_t utf8_next(const char **text);

/* Whether a spreadsheet would compute a cell that holds the text, even in quotes. */
bool text_is_formula(const char *text);

void escape_append(struct buffer *out, const char *text, enum escape_style style);
void escape_print(FILE *out, const char *text, enum escape_style style);
