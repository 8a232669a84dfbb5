#include "base/json.h" /* HOT FILE: the build compiles it for speed. */

#include "base/escape.h"

#include <stdarg.h>

static void start_member(struct json *json, const char *key)
{
    if (json->has_member)
        putc_unlocked(',', json->out);
    if (json->depth && json->depth <= json->line_depth)
        fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
    else if (json->has_member && json->is_spaced)
        putc_unlocked(' ', json->out);
    json->has_member = true;
    if (key) {
        escape_print(json->out, key, ESCAPE_JSON);
        fputs(json->is_spaced ? ": " : ":", json->out);
    }
}

static void open_level(struct json *json, const char *key, bool is_array)
{
    start_member(json, key);
    putc_unlocked(is_array ? '[' : '{', json->out);
    json->arrays = json->arrays << 1 | is_array;
    json->depth++;
    json->has_member = false;
}

void json_object(struct json *json, const char *key)
{
    open_level(json, key, false);
}

void json_array(struct json *json, const char *key)
{
    open_level(json, key, true);
}

void json_end(struct json *json)
{
    if (--json->depth < json->line_depth && json->has_member)
        fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
    putc_unlocked(json->arrays & 1 ? ']' : '}', json->out);
    json->arrays >>= 1;
    json->has_member = true;
    if (!json->depth)
        putc_unlocked('\n', json->out);
}

void json_string(struct json *json, const char *key, const char *text)
{
    start_member(json, key);
    if (text)
        escape_print(json->out, text, ESCAPE_JSON);
    else
        fputs("null", json->out);
}

/* Exports hold millions of numbers, for which printf is several times slower. */
void json_uint(struct json *json, const char *key, uint64_t number)
{
    char digits[20];
    size_t count = 0;
    for (; !count || number; number /= 10)
        digits[count++] = (char)('0' + number % 10);
    start_member(json, key);
    while (count)
        putc_unlocked(digits[--count], json->out);
}

void json_bool(struct json *json, const char *key, bool is_true)
{
    json_printf(json, key, "%s", is_true ? "true" : "false");
}

void json_printf(struct json *json, const char *key, const char *format, ...)
{
    start_member(json, key);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(json->out, format, arguments);
    va_end(arguments);
}
