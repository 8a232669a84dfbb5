/* Text for people. On a terminal it is fitted to the width and, unless NO_COLOR is set, coloured; in a
 * pipe or a file it is plain and nothing is shortened. */
#pragma once

#include "base/buffer.h"
#include "decode/model/event_type.h"

#include <stdio.h>

enum tint {
    TINT_NONE,
    TINT_BOLD,
    TINT_DIM,
    TINT_RED,
    TINT_GREEN,
    TINT_YELLOW
};

struct terminal {
    FILE *out;
    size_t width; /* 0 when there is no limit */
    size_t height;
    bool has_colour;
};

struct terminal terminal_of(FILE *out);
void terminal_tint(const struct terminal *terminal, enum tint tint);

/* These two take text that is already escaped. The second shortens it with "..." to fit `columns`, and
 * gives the columns that it took. */
size_t text_columns(const char *text);
size_t terminal_put(const struct terminal *terminal, const char *text, size_t columns);

/* Escapes, and wraps between words. Later lines are indented by `indent`. */
void terminal_line(const struct terminal *terminal, enum tint tint, size_t indent, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Says how many rows were left out, if any were. */
void terminal_more(const struct terminal *terminal, size_t left_out);

/* Returned by value, so that `count_text(n).text` can be an argument of printf. */
struct short_text {
    char text[32];
};
/* "1,234,567" */
struct short_text count_text(uint64_t count);
/* "1.23 s", "45.6 ms" */
struct short_text duration_text(double nanoseconds);
/* "912 B", "1.50 MiB" */
struct short_text bytes_text(double bytes);
/* One of those three, as the unit calls for. */
struct short_text amount_text(enum period_unit unit, double amount);

static inline double percent_of(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
