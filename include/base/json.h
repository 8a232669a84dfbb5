/* Writes one JSON value, and a newline, to a file that the caller checks. The writer places the commas and
 * escapes the strings. Each `key` names a member of an object, and is NULL in an array and at the top. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Set `out`, and the layout if it is not to be compact; zero the rest. */
struct json {
    FILE *out;
    unsigned line_depth; /* members down to this depth get a line each */
    bool is_spaced;      /* a space follows each colon and comma */

    unsigned depth;  /* at most 64 */
    uint64_t arrays; /* a bit for each open level, the innermost lowest, that is set for an array */
    bool has_member; /* the innermost level has one already */
};

void json_object(struct json *json, const char *key);
void json_array(struct json *json, const char *key);
/* Ends the innermost object or array. */
void json_end(struct json *json);

/* NULL is written as null. */
void json_string(struct json *json, const char *key, const char *text);
void json_uint(struct json *json, const char *key, uint64_t number);
void json_bool(struct json *json, const char *key, bool is_true);
/* For a value that is JSON as printf formats it, such as a finite number with "%.2f". */
void json_printf(struct json *json, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
