/* Writes the viewer in report/viewer around a profile. Names and facts go in as JSON, which
 * report/viewer/types.d.ts describes. The bulk goes in as named columns of LEB128 numbers, gzipped and in
 * base64. Times count from the start of their recording. When memory runs out, `columns.failed` is set. */
#pragma once

#include "base/json.h"
#include "report/profile/profile.h"

/* A thread runs `instructions` in the innermost function of `stack`; with none, its trace has a gap. */
struct traced_step {
    thread_id thread;
    stack_id stack;
    uint64_t instructions;
};

struct loss {
    struct interval time;
    uint64_t count;
};

/* Set `profile`, and zero the rest. */
struct page {
    struct profile *profile;
    struct json json;
    struct buffer columns;
    VEC(struct loss) losses;
    VEC(struct traced_step) steps;
    VEC(struct traced_thread) traced_threads; /* by thread */
    bool lacks_steps;                         /* there were more than a page can hold */
};

/* Writes all that comes before the data, and opens the JSON object. */
void page_begin(struct page *page, FILE *out, const char *title);
/* Comes last, since the other parts may add labels and nodes. False when memory has run out. */
bool page_end(struct page *page, const struct call_tree *tree);
void page_free(struct page *page);

void page_begin_column(struct page *page, const char *name, size_t count);
/* Writes `value` for each `row`. */
#define PAGE_COLUMN(page, name, count, value)       \
    do {                                            \
        page_begin_column((page), (name), (count)); \
        for (size_t row = 0; row < (count); row++)  \
            buffer_uleb(&(page)->columns, (value)); \
    } while (0)

bool page_shows_stack(struct page *page, stack_id stack);

/* These two see the events while the profile is loaded. They give false when memory runs out. */
bool page_note_loss(struct page *page, const struct event *event);
bool page_note_step(struct page *page, const struct event *event);

/* The parts, in any order. Each leaves out what the profile lacks. */
void page_put_samples(struct page *page);
void page_put_quality(struct page *page);
void page_put_activity(struct page *page);
void page_put_heap(struct page *page);
void page_put_calls(struct page *page);
/* Embeds the text around the lines of the hot functions, and gives the number of files that it came from. */
size_t page_put_source(struct page *page);
