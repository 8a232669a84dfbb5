/* Records CoreSight or SPE trace beside a sampler's other events. It steps in between the machine and its
 * sink, and fills each EVENT_AUX from the buffers:
 *
 *     machine -> buffers, or the AUX index -> the code collector, or the SPE decoder -> the machine's sink
 *
 * Every function but the first takes NULL, for a recording without such trace. */
#pragma once

#include "record/sampler/open_events.h"
#include "record/sampler/sampler.h"

struct hardware_trace;

/* Gives the machine every record that the rings hold now. */
struct record_feeder {
    enum status (*catch_up)(void *context, struct error *error);
    void *context;
};

/* Call it before the machine has streams and before any event is open. Sets `*made` even when it fails. */
enum status hardware_trace_create(struct hardware_trace **made, const struct sampler_context *context,
                                  struct open_events *events, const struct record_feeder *feeder,
                                  struct error *error);
/* Call it once the events are open. */
enum status hardware_trace_attach(struct hardware_trace *trace, struct error *error);
/* Call it before the rings are unmapped. */
void hardware_trace_destroy(struct hardware_trace *trace);

/* Keeps the trace flowing. Call it after feeding the machine, and again by `*deadline`. */
enum status hardware_trace_tend(struct hardware_trace *trace, uint64_t *deadline, struct error *error);
/* Call it before the events are disabled for a pause, and after they are enabled. */
void hardware_trace_set_paused(struct hardware_trace *trace, bool is_paused);
enum status hardware_trace_save_snapshot(struct hardware_trace *trace, struct error *error);
/* Call the first before the events are disabled, and the second after the machine has had the last record. */
enum status hardware_trace_stop(struct hardware_trace *trace, struct error *error);
enum status hardware_trace_finish(struct hardware_trace *trace, struct error *error);
