/* Writes nested keys and values once, as either an aligned page or JSON. A key is a JSON name, and is shown
 * on the page with spaces for its underscores. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

#include <sched.h>

#define DOCUMENT_NO_NUMBER INT64_MIN

struct document_writer {
    struct json json; /* the page shares its file, its depth and has_member */
    bool is_json;
};

/* The outermost section has no key. */
void document_open(struct document_writer *document, const char *key);
void document_close(struct document_writer *document);

/* NULL and DOCUMENT_NO_NUMBER are null in JSON, and are left off the page. */
void document_text(struct document_writer *document, const char *key, const char *text);
void document_number(struct document_writer *document, const char *key, int64_t number);
void document_flag(struct document_writer *document, const char *key, bool is_set);
void document_cpus(struct document_writer *document, const char *key, const cpu_set_t *cpus);
/* Writes an array of the words in `words`, and frees that buffer. */
void document_words(struct document_writer *document, const char *key, struct buffer *words);
/* Writes {"ok", "advice"}. `obstacle` is NULL when there is none. */
void document_ability(struct document_writer *document, const char *key, const char *obstacle);
/* Writes {"value", "advice"}. `advice` says how to raise the limit. */
void document_limit(struct document_writer *document, const char *key, int64_t value, const char *advice);
