/* An index of what a flight recorder's AUX buffers hold: where each run of trace lies, and the context
 * switches that tell whose it is. It stays within a bound however long it runs. */
#pragma once

#include "decode/machine/tasks.h"
#include "decode/model/event.h"
#include "record/hardware/aux_buffers.h"

/* Fill in the first three members, and zero the rest. */
struct aux_index {
    struct aux_buffers *buffers;
    struct catalog *catalog;
    const struct task_table *tasks;
    VEC(struct aux_entry) runs;
    VEC(struct aux_entry) switches;
    size_t runs_after_pruning;
    bool misses_run; /* the next run does not follow on from the last */
};

/* Takes an EVENT_AUX, with its queue's index, or an EVENT_SWITCH. False when memory runs out. */
bool aux_index_hold(struct aux_index *index, const struct event *event);
/* Gives the sink the trace that the buffers still hold, and forgets it. Tracing must be off. */
enum status aux_index_save(struct aux_index *index, const struct event_sink *sink, struct error *error);
void aux_index_free(struct aux_index *index);
