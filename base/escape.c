#include "base/escape.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

enum {
    LONGEST_ESCAPE = 24
};

uint32_t utf8_next(const char **text)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *at = (const uint8_t *)(*text)++;
    if (*at < 0x80)
        return *at;
    if (*at < 0xc2 || *at > 0xf4)
        return UTF8_INVALID;
    const unsigned trailing = 1 + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t code = *at & 0x3fU >> trailing;
    for (unsigned i = 1; i <= trailing; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return UTF8_INVALID;
        code = code << 6 | (at[i] & 0x3f);
    }
    if (code < smallest[trailing] || code >= UTF8_INVALID || (code >= 0xd800 && code < 0xe000))
        return UTF8_INVALID;
    *text += trailing;
    return code;
}

/* Controls, and the separators and direction overrides that rearrange a line. */
static bool is_unprintable(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff || code == UTF8_INVALID;
}

/* What stands for one character, built in `space`, or NULL when it stands for itself. */
static const char *replacement(uint32_t code, struct bytes encoded, enum escape_style style,
                               char space[LONGEST_ESCAPE])
{
    if (style == ESCAPE_JSON) {
        if (code == '"' || code == '\\')
            return code == '"' ? "\\\"" : "\\\\";
        if (!is_unprintable(code) && code != '<')
            return NULL;
        snprintf(space, LONGEST_ESCAPE, "\\u%04x", code == UTF8_INVALID ? 0xfffd : code);
    } else if (is_unprintable(code)) {
        for (size_t i = 0; i < encoded.size; i++)
            snprintf(space + 4 * i, 5, "\\x%02x", encoded.data[i]);
    } else if (style == ESCAPE_XML && code < 0x80 && strchr("<>&\"'", (int)code)) {
        snprintf(space, LONGEST_ESCAPE, "&#%u;", code);
    } else if (style == ESCAPE_CSV && code == '"') {
        return "\"\"";
    } else {
        return style == ESCAPE_FOLDED && code == ';' ? ":" : NULL;
    }
    return space;
}

bool text_is_formula(const char *text)
{
    text += strspn(text, " ");
    return *text && strchr("=+-@", *text);
}

/* How many characters surely stand for themselves. */
static size_t plain_length(const char *text, enum escape_style style)
{
    /* A bit for each style in which the character may be replaced. */
    enum {
        IN_ALL = 0xff,
        IN_JSON = 1 << ESCAPE_JSON,
        IN_XML = 1 << ESCAPE_XML
    };
    __extension__ static const uint8_t special[256] = {[0 ... 0x1f] = IN_ALL,
                                                       ['"'] = IN_JSON | IN_XML | 1 << ESCAPE_CSV,
                                                       ['&'] = IN_XML,
                                                       ['\''] = IN_XML,
                                                       [';'] = 1 << ESCAPE_FOLDED,
                                                       ['<'] = IN_JSON | IN_XML,
                                                       ['>'] = IN_XML,
                                                       ['\\'] = IN_JSON,
                                                       [0x7f ... 0xff] = IN_ALL};
    const uint8_t *at = (const uint8_t *)text;
    while (!(special[*at] & 1U << style))
        at++;
    return at - (const uint8_t *)text;
}

static void escape(const char *text, enum escape_style style, void (*put)(void *, const void *, size_t),
                   void *out)
{
    const bool quoted = style == ESCAPE_JSON || style == ESCAPE_CSV;
    const char *at = text;
    const char *unwritten = at;
    if (quoted)
        put(out, "\"", 1);
    if (style == ESCAPE_CSV && text_is_formula(text))
        put(out, "'", 1);
    while (*(at += plain_length(at, style))) {
        const char *start = at;
        const uint32_t code = (uint8_t)*at < 0x80 ? (uint8_t)*at++ : utf8_next(&at);
        char space[LONGEST_ESCAPE];
        const char *instead =
            replacement(code, (struct bytes){(const uint8_t *)start, at - start}, style, space);
        if (instead) {
            put(out, unwritten, start - unwritten);
            put(out, instead, strlen(instead));
            unwritten = at;
        }
    }
    put(out, unwritten, at - unwritten);
    if (quoted)
        put(out, "\"", 1);
}

static void put_in_buffer(void *out, const void *data, size_t size)
{
    buffer_put(out, data, size);
}

static void put_in_file(void *out, const void *data, size_t size)
{
    fwrite(data, 1, size, out);
}

void escape_append(struct buffer *out, const char *text, enum escape_style style)
{
    escape(text, style, put_in_buffer, out);
}

void escape_print(FILE *out, const char *text, enum escape_style style)
{
    escape(text, style, put_in_file, out);
}
