/* Records that wait to be given in time order. They stay where they are, in the file or in a block. A zeroed
 * queue is empty. */
#pragma once

#include "decode/perf_data/walk.h"

struct queued_record {
    uint64_t time;
    uint64_t arrival; /* breaks ties */
    struct perf_record record;
    struct block *block;
};

struct record_queue {
    VEC(struct queued_record) heap;
    uint64_t arrivals;
};

/* Takes a reference to the record's block. False when memory runs out. */
bool queue_push(struct record_queue *queue, const struct file_record *next, uint64_t time);
/* Takes the oldest record, with its reference, from a queue that is not empty. */
struct queued_record queue_pop(struct record_queue *queue);
