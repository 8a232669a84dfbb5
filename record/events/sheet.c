#include "record/events/sheet.h"

#include "base/escape.h"
#include "base/parse.h"
#include "record/events/spec.h"

#include <inttypes.h>

enum {
    VALUE_COLUMN = 32,
    PAGE_WIDTH = 110
};

static void start_member(struct sheet *sheet, const char *key)
{
    buffer_printf(&sheet->out, "%s\n%*s", sheet->has_member ? "," : "", (int)(2 * sheet->depth), "");
    escape_append(&sheet->out, key, ESCAPE_JSON);
    buffer_printf(&sheet->out, ": ");
    sheet->has_member = true;
}

static void start_line(struct sheet *sheet, const char *key)
{
    const int indent = 2 * ((int)sheet->depth - 1);
    buffer_printf(&sheet->out, "%*s", indent, "");
    for (const char *letter = key; *letter; letter++)
        buffer_u8(&sheet->out, *letter == '_' ? ' ' : *letter);
    buffer_printf(&sheet->out, "%*s", MAX_OF(VALUE_COLUMN - indent - (int)strlen(key), 1), "");
}

void sheet_open(struct sheet *sheet, const char *key)
{
    if (sheet->is_json && key)
        start_member(sheet, key);
    if (sheet->is_json) {
        buffer_u8(&sheet->out, '{');
    } else if (key) {
        buffer_printf(&sheet->out, "%s%*s", sheet->has_member ? "\n" : "", 2 * ((int)sheet->depth - 1), "");
        escape_append(&sheet->out, key, ESCAPE_TERMINAL);
        buffer_u8(&sheet->out, '\n');
    }
    sheet->depth++;
    sheet->has_member = false;
}

void sheet_close(struct sheet *sheet)
{
    sheet->depth--;
    sheet->has_member = true;
    if (sheet->is_json)
        buffer_printf(&sheet->out, "\n%*s}%s", (int)(2 * sheet->depth), "", sheet->depth ? "" : "\n");
}

void sheet_text(struct sheet *sheet, const char *key, const char *text)
{
    if (sheet->is_json) {
        start_member(sheet, key);
        if (text)
            escape_append(&sheet->out, text, ESCAPE_JSON);
        else
            buffer_printf(&sheet->out, "null");
    } else if (text) {
        start_line(sheet, key);
        escape_append(&sheet->out, text, ESCAPE_TERMINAL);
        buffer_u8(&sheet->out, '\n');
    }
}

void sheet_number(struct sheet *sheet, const char *key, int64_t number)
{
    if (number == SHEET_NO_NUMBER) {
        sheet_text(sheet, key, NULL);
        return;
    }
    (sheet->is_json ? start_member : start_line)(sheet, key);
    buffer_printf(&sheet->out, "%" PRId64 "%s", number, sheet->is_json ? "" : "\n");
}

void sheet_flag(struct sheet *sheet, const char *key, bool is_set)
{
    if (!sheet->is_json) {
        sheet_text(sheet, key, is_set ? "yes" : "no");
        return;
    }
    start_member(sheet, key);
    buffer_printf(&sheet->out, "%s", is_set ? "true" : "false");
}

void sheet_cpus(struct sheet *sheet, const char *key, const cpu_set_t *cpus)
{
    struct buffer text = {0};
    cpu_set_append(&text, cpus);
    sheet_text(sheet, key, buffer_string(&text));
    buffer_free(&text);
}

static void append_word(struct sheet *sheet, struct bytes word)
{
    struct buffer copy = {0};
    buffer_put(&copy, word.data, word.size);
    escape_append(&sheet->out, buffer_string(&copy), sheet->is_json ? ESCAPE_JSON : ESCAPE_TERMINAL);
    buffer_free(&copy);
}

void sheet_words(struct sheet *sheet, const char *key, struct buffer *words)
{
    (sheet->is_json ? start_member : start_line)(sheet, key);
    buffer_printf(&sheet->out, "%s", sheet->is_json ? "[" : "");
    struct cursor cursor = cursor_over(buffer_bytes(words));
    size_t column = 0;
    for (struct bytes word; (word = text_word(&cursor)).size; column += word.size + 1) {
        if (column && !sheet->is_json && VALUE_COLUMN + column + word.size > PAGE_WIDTH) {
            buffer_printf(&sheet->out, "\n%*s", VALUE_COLUMN, "");
            column = 0;
        }
        if (column)
            buffer_printf(&sheet->out, "%s", sheet->is_json ? ", " : " ");
        append_word(sheet, word);
    }
    if (sheet->is_json)
        buffer_u8(&sheet->out, ']');
    else
        buffer_printf(&sheet->out, "%s\n", column ? "" : "none");
    buffer_free(words);
}

void sheet_ability(struct sheet *sheet, const char *key, const char *obstacle)
{
    if (sheet->is_json) {
        sheet_open(sheet, key);
        sheet_flag(sheet, "ok", !obstacle);
        sheet_text(sheet, "advice", obstacle);
        sheet_close(sheet);
        return;
    }
    start_line(sheet, key);
    buffer_printf(&sheet->out, "%s", obstacle ? "no: " : "yes");
    escape_append(&sheet->out, obstacle ? obstacle : "", ESCAPE_TERMINAL);
    buffer_u8(&sheet->out, '\n');
}

void sheet_limit(struct sheet *sheet, const char *key, int64_t value, const char *advice)
{
    if (sheet->is_json) {
        sheet_open(sheet, key);
        sheet_number(sheet, "value", value);
        sheet_text(sheet, "advice", advice);
        sheet_close(sheet);
    } else if (value != SHEET_NO_NUMBER) {
        start_line(sheet, key);
        buffer_printf(&sheet->out, "%-8" PRId64 " %s\n", value, advice);
    }
}
