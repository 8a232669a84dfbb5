/* The latest segments of a recording, as a trace stores them, and the file that they make. */
#pragma once

#include "decode/trace/writer.h"
#include "record/flight/saved_files.h"

struct window_segment {
    uint32_t number; /* the catalog's */
    uint64_t start;
    struct buffer chunks;
    VEC(uint64_t) totals; /* the value of each fact, as a number, at its start */
};

/* The caller sets the first three members, and zeroes the rest. */
struct window {
    struct catalog *catalog;
    struct trace_writer *writer;
    uint64_t length;
    VEC(struct window_segment) segments; /* the oldest first */
    struct window_segment next;          /* in case a segment starts now */
    uint64_t size;
    bool was_shortened; /* for want of memory */
};

/* Takes over what the writer has. Call it at the start, and at the end of each segment at least. */
enum status window_take(struct window *window, uint64_t now, struct error *error);
/* Drops the segments that ended more than the window's length before `time`, and those that do not fit. */
void window_trim(struct window *window, uint64_t time);
/* Saves the window, and after it the events that the writer has been given since window_take. Those are not
 * kept. `*length` tells how much fitted. */
enum status window_save(struct window *window, struct saved_files *files, uint64_t now, uint64_t *length,
                        struct error *error);
void window_free(struct window *window);
