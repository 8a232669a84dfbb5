/* Traces eprof itself for an instant. That shows, before the program runs, whether the kernel can reach a
 * sink and start the trace unit. It also gives one moment on both the trace's clock and the samples'. */
#pragma once

#include "record/events/spec.h"

struct trace_trial {
    bool reaches_sink;
    bool cannot_start;
    uint64_t ticks; /* 0 if the trace had no timestamp */
    uint64_t time;
};

/* The event must be fitted. What fails for another reason passes, and fails later with its own message. */
struct trace_trial trace_trial_run(const struct event_list *list, const struct event_spec *spec,
                                   uint64_t buffer_size);
