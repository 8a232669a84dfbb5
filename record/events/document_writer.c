#include "record/events/document_writer.h"

#include "base/escape.h"
#include "record/events/spec.h"

#include <inttypes.h>

enum {
    VALUE_COLUMN = 32,
    PAGE_WIDTH = 110
};

/* Gives the file, for the value. */
static FILE *start_line(const struct document_writer *document, const char *key)
{
    FILE *out = document->json.out;
    const int indent = 2 * ((int)document->json.depth - 1);
    fprintf(out, "%*s", indent, "");
    for (const char *letter = key; *letter; letter++)
        fputc(*letter == '_' ? ' ' : *letter, out);
    fprintf(out, "%*s", MAX_OF(VALUE_COLUMN - indent - (int)strlen(key), 1), "");
    return out;
}

static void end_line(FILE *out, const char *before, const char *text)
{
    fputs(before, out);
    escape_print(out, text, ESCAPE_TERMINAL);
    fputc('\n', out);
}

void document_open(struct document_writer *document, const char *key)
{
    struct json *json = &document->json;
    if (document->is_json) {
        json_object(json, key);
        return;
    }
    if (key) {
        fprintf(json->out, "%s%*s", json->has_member ? "\n" : "", 2 * ((int)json->depth - 1), "");
        end_line(json->out, "", key);
    }
    json->depth++;
    json->has_member = false;
}

void document_close(struct document_writer *document)
{
    if (document->is_json)
        json_end(&document->json);
    else
        document->json.depth--;
    document->json.has_member = true;
}

void document_text(struct document_writer *document, const char *key, const char *text)
{
    if (document->is_json)
        json_string(&document->json, key, text);
    else if (text)
        end_line(start_line(document, key), "", text);
}

void document_number(struct document_writer *document, const char *key, int64_t number)
{
    if (number == DOCUMENT_NO_NUMBER)
        document_text(document, key, NULL);
    else if (document->is_json)
        json_printf(&document->json, key, "%" PRId64, number);
    else
        fprintf(start_line(document, key), "%" PRId64 "\n", number);
}

void document_flag(struct document_writer *document, const char *key, bool is_set)
{
    if (document->is_json)
        json_bool(&document->json, key, is_set);
    else
        document_text(document, key, is_set ? "yes" : "no");
}

void document_cpus(struct document_writer *document, const char *key, const cpu_set_t *cpus)
{
    struct buffer text = {0};
    cpu_set_append(&text, cpus);
    document_text(document, key, buffer_string(&text));
    buffer_free(&text);
}

/* `rest` is NULL when there is no text. */
static const char *next_word(char **rest)
{
    return *rest ? strtok_r(*rest, " \t\n", rest) : NULL;
}

static void print_words(FILE *out, char *rest)
{
    size_t column = 0;
    for (const char *word; (word = next_word(&rest)); column += strlen(word) + 1) {
        if (column && VALUE_COLUMN + column + strlen(word) > PAGE_WIDTH) {
            fprintf(out, "\n%*s", VALUE_COLUMN, "");
            column = 0;
        }
        fputs(column ? " " : "", out);
        escape_print(out, word, ESCAPE_TERMINAL);
    }
    fputs(column ? "\n" : "none\n", out);
}

void document_words(struct document_writer *document, const char *key, struct buffer *words)
{
    char *rest = *buffer_string(words) ? (char *)words->data : NULL;
    if (document->is_json) {
        json_array(&document->json, key);
        for (const char *word; (word = next_word(&rest));)
            json_string(&document->json, NULL, word);
        json_end(&document->json);
    } else {
        print_words(start_line(document, key), rest);
    }
    buffer_free(words);
}

void document_ability(struct document_writer *document, const char *key, const char *obstacle)
{
    if (document->is_json) {
        document_open(document, key);
        document_flag(document, "ok", !obstacle);
        document_text(document, "advice", obstacle);
        document_close(document);
    } else {
        end_line(start_line(document, key), obstacle ? "no: " : "yes", obstacle ? obstacle : "");
    }
}

void document_limit(struct document_writer *document, const char *key, int64_t value, const char *advice)
{
    if (document->is_json) {
        document_open(document, key);
        document_number(document, "value", value);
        document_text(document, "advice", advice);
        document_close(document);
    } else if (value != DOCUMENT_NO_NUMBER) {
        fprintf(start_line(document, key), "%-8" PRId64 " %s\n", value, advice);
    }
}
