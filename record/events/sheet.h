/* Writes nested keys and values once, as either an aligned page or JSON. A key is a JSON name, and is shown
 * on the page with spaces for its underscores. */
#pragma once

#include "base/buffer.h"

#include <sched.h>

#define SHEET_NO_NUMBER INT64_MIN

struct sheet {
    struct buffer out;
    bool is_json;
    unsigned depth;
    bool has_member; /* the innermost section has one already */
};

/* The outermost section has no key. */
void sheet_open(struct sheet *sheet, const char *key);
void sheet_close(struct sheet *sheet);

/* NULL and SHEET_NO_NUMBER are null in JSON, and are left off the page. */
void sheet_text(struct sheet *sheet, const char *key, const char *text);
void sheet_number(struct sheet *sheet, const char *key, int64_t number);
void sheet_flag(struct sheet *sheet, const char *key, bool is_set);
void sheet_cpus(struct sheet *sheet, const char *key, const cpu_set_t *cpus);
/* An array of the words in `words`, which is then freed. */
void sheet_words(struct sheet *sheet, const char *key, struct buffer *words);
/* {"ok", "advice"}. `obstacle` is NULL when there is none. */
void sheet_ability(struct sheet *sheet, const char *key, const char *obstacle);
/* {"value", "advice"}. `advice` says how to raise it. */
void sheet_limit(struct sheet *sheet, const char *key, int64_t value, const char *advice);
