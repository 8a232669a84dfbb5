/* The events that a recording opens, with all that their samples are to hold. */
#pragma once

#include "decode/machine/machine.h"
#include "record/hardware/trace_trial.h"
#include "record/sampler/own_tracepoints.h"
#include "record/session/settings.h"

/* The user's events come first, then perhaps the one for off-CPU time, then eprof's own tracepoints, and last
 * the one that carries the records of tasks and mappings. That one is never paused. */
struct event_plan {
    struct event_list list;
    size_t user_count;
    struct own_tracepoints own;
    uint64_t kept_user_registers;
    const struct event_spec *traced; /* the first that writes hardware trace, or NULL */
    uint64_t aux_size;               /* of each of its buffers */
    struct trace_trial trial;
};

/* Free the plan even when it fails. `pid` is a task to try the events on, or -1. `*is_unavailable` is set
 * when the kernel has no perf events for this user at all. */
enum status event_plan_make(struct event_plan *events, const struct record_plan *plan, int pid,
                            const struct notifier *notifier, bool *is_unavailable, struct error *error);
void event_plan_free(struct event_plan *events);
struct stream_config event_plan_stream(const struct event_plan *events, size_t index);

static inline struct event_spec *event_plan_sideband(const struct event_plan *events)
{
    return &events->list.specs.items[events->list.specs.count - 1];
}

bool event_samples_cpu_time(const struct event_spec *spec);
/* The first event that does, or NULL. */
const struct event_spec *event_plan_on_cpu(const struct event_plan *events);

/* The ring that holds about an eighth of a second of one CPU's samples. */
uint64_t event_plan_ring_size(const struct event_plan *events);
/* Shortens the stack copies, where the user did not set their size, if the ring would hold too few. */
enum status event_plan_fit_ring(struct event_plan *events, const struct record_plan *plan, uint64_t ring_size,
                                struct error *error);
