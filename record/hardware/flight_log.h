/* A flight recorder's memory of what its buffers hold: where each run of trace lies, and the context
 * switches that tell whose it is. It stays within a bound however long it runs. */
#pragma once

#include "decode/machine/machine.h"
#include "record/hardware/aux_buffers.h"

struct flight_entries {
    struct flight_entry *items;
    size_t count;
    size_t capacity;
};

/* Fill in the first two members, and zero the rest. */
struct flight_log {
    struct aux_buffers *buffers;
    struct machine *machine;
    struct flight_entries runs;
    struct flight_entries switches;
    size_t runs_after_pruning;
    bool misses_run; /* the next one does not follow on from the last */
};

/* Takes an EVENT_AUX, with its queue's index, or an EVENT_SWITCH. False when memory runs out. */
bool flight_log_hold(struct flight_log *log, const struct event *event);
/* Gives the sink the trace that the buffers still hold, and forgets it. Tracing must be off. */
enum status flight_log_save(struct flight_log *log, const struct event_sink *sink, struct error *error);
void flight_log_free(struct flight_log *log);
