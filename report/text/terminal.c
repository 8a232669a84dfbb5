#include "report/text/terminal.h"

#include "base/escape.h"
#include "base/macros.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum {
    /* A serial console reports no size. */
    DEFAULT_WIDTH = 80,
    DEFAULT_HEIGHT = 24,
    NARROWEST = 20
};

struct terminal terminal_of(FILE *out)
{
    if (!isatty(fileno(out)))
        return (struct terminal){.out = out};
    struct winsize size = {0};
    ioctl(fileno(out), TIOCGWINSZ, &size);
    const char *no_colour = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    return (struct terminal){out, size.ws_col ? MAX_OF(size.ws_col, NARROWEST) : DEFAULT_WIDTH,
                             size.ws_row ? size.ws_row : DEFAULT_HEIGHT,
                             !(no_colour && *no_colour) && !(kind && strcmp(kind, "dumb") == 0)};
}

void terminal_tint(const struct terminal *terminal, enum tint tint)
{
    static const unsigned codes[] = {[TINT_NONE] = 0, [TINT_BOLD] = 1,   [TINT_DIM] = 2,
                                     [TINT_RED] = 31, [TINT_GREEN] = 32, [TINT_YELLOW] = 33};
    if (terminal->has_colour)
        fprintf(terminal->out, "\033[%um", codes[tint]);
}

/* Moves past one character, and gives its columns. */
static size_t skip_character(const char **text)
{
    const uint32_t code = utf8_next(text);
    const int columns = code < 0x80 ? 1 : wcwidth((wchar_t)code);
    return columns < 0 ? 1 : columns;
}

size_t text_columns(const char *text)
{
    size_t columns = 0;
    while (*text)
        columns += skip_character(&text);
    return columns;
}

size_t terminal_put(const struct terminal *terminal, const char *text, size_t columns)
{
    size_t used = text_columns(text);
    if (used <= columns) {
        fputs(text, terminal->out);
        return used;
    }
    const size_t dots = MIN_OF(columns, 3);
    const char *end = text;
    used = dots;
    for (const char *next = text; *next; end = next) {
        const size_t more = skip_character(&next);
        if (used + more > columns)
            break;
        used += more;
    }
    fprintf(terminal->out, "%.*s%.*s", (int)(end - text), text, (int)dots, "...");
    return used;
}

static void put_wrapped(const struct terminal *terminal, const char *text, size_t indent)
{
    const char *line = text;
    const char *space = NULL;
    size_t column = 0;
    for (const char *at = text; terminal->width && *at;) {
        if (*at == ' ' && column > indent)
            space = at;
        column += skip_character(&at);
        if (column > terminal->width && space) {
            fprintf(terminal->out, "%.*s\n%*s", (int)(space - line), line, (int)indent, "");
            at = line = space + 1;
            space = NULL;
            column = indent;
        }
    }
    fputs(line, terminal->out);
}

void terminal_line(const struct terminal *terminal, enum tint tint, size_t indent, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* An escape takes at most four bytes for one, so the buffer never grows, and no line can be lost. */
    uint8_t space[4 * sizeof text];
    struct buffer escaped = {.data = space, .capacity = sizeof space};
    escape_append(&escaped, text, ESCAPE_TERMINAL);
    if (tint)
        terminal_tint(terminal, tint);
    put_wrapped(terminal, buffer_string(&escaped), indent);
    if (tint)
        terminal_tint(terminal, TINT_NONE);
    fputc('\n', terminal->out);
}

struct short_text count_text(uint64_t count)
{
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct short_text result = {0};
    char *out = result.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return result;
}

struct short_text duration_text(double nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    double value = nanoseconds;
    for (; value >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1000;
    struct short_text result;
    const int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, value, units[unit]);
    return result;
}

struct short_text bytes_text(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= KIB;
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s",
             unit == 0 || bytes >= 99.95 ? 0
             : bytes >= 9.995            ? 1
                                         : 2,
             bytes, units[unit]);
    return result;
}

struct short_text amount_text(enum period_unit unit, double amount)
{
    if (unit == UNIT_NANOSECONDS || unit == UNIT_BYTES)
        return unit == UNIT_BYTES ? bytes_text(amount) : duration_text(amount);
    return count_text(amount < 0x1p63 ? (uint64_t)(amount + 0.5) : BIT(63));
}

void terminal_more(const struct terminal *terminal, size_t left_out)
{
    if (left_out)
        terminal_line(terminal, TINT_DIM, 2, "  ... and %s more; --all shows them",
                      count_text(left_out).text);
}
