#include "decode/etm/ini.h"

#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"

#include <ctype.h>

#define UTF8_MARK "\xef\xbb\xbf"

bool ini_equal(struct bytes a, struct bytes b)
{
    for (size_t i = 0; a.size == b.size && i < a.size; i++)
        if (tolower(a.data[i]) != tolower(b.data[i]))
            return false;
    return a.size == b.size;
}

bool ini_is(struct bytes text, const char *word)
{
    return ini_equal(text, bytes_of_string(word));
}

bool ini_starts_with(struct bytes text, const char *prefix)
{
    return ini_is((struct bytes){text.data, MIN_OF(text.size, strlen(prefix))}, prefix);
}

struct bytes ini_value(const struct ini *ini, struct bytes section, const char *key)
{
    VEC_EACH (entry, &ini->entries)
        if (ini_is(entry->key, key) && ini_equal(entry->section, section))
            return entry->value;
    return (struct bytes){0};
}

static struct bytes without_comment(struct bytes line)
{
    bool is_quoted = false;
    for (size_t i = 0; i < line.size; i++) {
        is_quoted ^= line.data[i] == '"';
        if (!is_quoted && (line.data[i] == ';' || (line.data[i] == '#' && (!i || isspace(line.data[i - 1])))))
            line.size = i;
    }
    return text_trim(line);
}

static struct bytes without_quotes(struct bytes text)
{
    const bool is_quoted = text.size >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                           text.data[text.size - 1] == text.data[0];
    return is_quoted ? (struct bytes){text.data + 1, text.size - 2} : text;
}

static bool parse(struct ini *ini)
{
    struct bytes section = {0};
    for (struct cursor text = cursor_over(buffer_bytes(&ini->text)); cursor_left(&text);) {
        struct cursor line = cursor_over(without_comment(cursor_until(&text, '\n')));
        if (cursor_peek(&line) == '[') {
            cursor_skip(&line, 1);
            section = text_trim(cursor_until(&line, ']'));
            continue;
        }
        struct cursor key = cursor_over(cursor_until(&line, '='));
        const struct ini_entry entry = {section, text_trim(cursor_until(&key, '(')),
                                        without_quotes(text_trim(cursor_bytes(&line, cursor_left(&line))))};
        if (entry.key.size && !VEC_PUSH(&ini->entries, entry))
            return false;
    }
    return true;
}

enum status ini_read(struct ini *ini, const char *path, struct error *error)
{
    TRY(file_read(path, INI_MAX_SIZE, &ini->text, error));
    if (ini_starts_with(buffer_bytes(&ini->text), "\xff\xfe") ||
        ini_starts_with(buffer_bytes(&ini->text), "\xfe\xff"))
        return FAIL(error, STATUS_UNSUPPORTED, "%s is in UTF-16; save it as UTF-8", path);
    if (ini_starts_with(buffer_bytes(&ini->text), UTF8_MARK))
        memset(ini->text.data, ' ', strlen(UTF8_MARK));
    for (size_t i = 0; i < ini->text.size; i++)
        if (ini->text.data[i] == '\r' || ini->text.data[i] == '\032' || !ini->text.data[i])
            ini->text.data[i] = '\n';
    return parse(ini) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

void ini_free(struct ini *ini)
{
    buffer_free(&ini->text);
    VEC_FREE(&ini->entries);
}
