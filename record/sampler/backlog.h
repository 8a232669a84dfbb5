/* The bounded queue of kernel records that wait for the main thread. It keeps only the valid part of each
 * stack copy. When it is nearly full it drops samples, and queues a RECORD_LOST_SAMPLES that counts them; the
 * rest of the room is for the records of tasks and mappings, on which all later samples depend. It has no
 * lock. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/vec.h"
#include "decode/kernel/record.h"

enum {
    BACKLOG_BLOCK_SIZE = 256 << 10,
    BACKLOG_MOST_BLOCKS = 64,
    BACKLOG_BLOCKS_KEPT = 8 /* more than these go back to the system after a stall */
};

struct backlog {
    struct perf_attr layout;
    VEC(struct perf_attr) attrs;
    struct map attr_by_id; /* to an index, plus 1; only for tracepoints, and events that copy the stack */

    /* The records are in blocks, so that each is free again as soon as its records have been used. */
    struct buffer blocks[BACKLOG_MOST_BLOCKS]; /* a circle: `block_count` are in use from `first_block` on */
    size_t first_block;
    size_t block_count;
    size_t block_limit;
    struct buffer spares[BACKLOG_BLOCKS_KEPT];
    size_t spare_count;

    bool drops_nothing; /* set it once the events are disabled, when nothing is lost by waiting */
    uint64_t dropped;
    uint64_t untold_drops;        /* since the last record that counted them */
    bool has_dropped_tracepoints; /* among those */
    struct record_origin last_drop;
    uint64_t last_drop_id;
};

/* `layout` is any of the events' attrs: all end their records with the task, the time, the CPU and the id.
 * The backlog takes a share of `allowance` bytes. These two give false when memory runs out. */
bool backlog_init(struct backlog *backlog, const struct perf_attr *layout, uint64_t allowance);
bool backlog_add_event(struct backlog *backlog, uint64_t id, const struct perf_attr *attr);
void backlog_free(struct backlog *backlog);

/* A stack copy that stays in the record which the kernel wrote. */
struct left_stack {
    struct bytes stack;
    struct register_set registers;
    size_t record_end; /* of the queued sample, in its block */
};

/* Gives false if the record must wait for room. Given `left_out`, it may queue a sample without its stack
 * copy, and then fills that in. */
bool backlog_put(struct backlog *backlog, const struct perf_record *record, struct left_stack *left_out);
/* Counts the last drops, which no later record will. */
void backlog_finish(struct backlog *backlog);

/* The oldest block, of which there is one. Give it back after use. */
struct buffer backlog_take(struct backlog *backlog);
void backlog_give_back(struct backlog *backlog, struct buffer *block);
