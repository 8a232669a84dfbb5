/* The descriptors of a recording's events: one for each event, thread and CPU. */
#pragma once

#include "record/sampler/cpu_rings.h"
#include "record/sampler/event_plan.h"
#include "record/sampler/sampler.h"

enum {
    WHOLE_CPU = -1,
    ANY_CPU = -1
};

struct open_event {
    int fd;
    int tid; /* or WHOLE_CPU */
    int cpu; /* or ANY_CPU */
    size_t spec;
    bool may_repeat;
    uint64_t time_enabled; /* of a whole CPU's event, when it was last looked at */
};

/* Hears of each new event that writes hardware trace, once it has its ring. */
struct trace_event_hook {
    enum status (*connect)(void *context, const struct open_event *event, const struct ring *ring,
                           struct error *error);
    void *context;
};

/* The caller fills in the first five members, and zeroes the rest. */
struct open_events {
    const struct event_plan *plan;
    const struct cpu_rings *rings;
    struct drain *drain;
    struct machine *machine;
    const cpu_set_t *cpus; /* to sample; the records of tasks and mappings come from all */
    struct trace_event_hook trace_hook;
    VEC(struct open_event) all;
    VEC(int) trace_ring_fds; /* by CPU; 0 where it has no trace event yet */
    bool is_sampling;
    bool may_repeat;         /* the threads that are added now may have inherited the events already */
    uint64_t lost_in_closed; /* the records that events which are closed by now had lost */
};

/* Opens the events that follow a thread, on each CPU. A thread that is gone is no failure. Records of tasks
 * and mappings start at once, or at the exec if the plan says so. */
enum status open_events_add_thread(struct open_events *events, int tid, struct error *error);
/* Opens the events that watch a whole CPU: all of them with `is_system_wide`. A CPU that is offline is no
 * failure, and `*is_online` tells. */
enum status open_events_add_cpu(struct open_events *events, int cpu, bool is_system_wide, bool *is_online,
                                struct error *error);
/* Closes the events that ended when the CPU went offline, and tells whether the CPU has live ones. */
bool open_events_check_cpu(struct open_events *events, int cpu);

/* Starts or stops the samples. Events that start at the exec are left to it, the first time. */
void open_events_set_sampling(struct open_events *events, bool is_sampling, bool before_exec);
/* Stops only the hardware trace, or lets it go on unless sampling is paused. */
void open_events_set_tracing(const struct open_events *events, bool is_tracing);
void open_events_disable_all(const struct open_events *events);

struct event_totals {
    uint64_t lost; /* 0 where the kernel does not keep count */
    struct sampler_count count;
};
struct event_totals open_events_totals(const struct open_events *events);
bool open_events_has_samplers(const struct open_events *events);
void open_events_close_spec(struct open_events *events, size_t spec);
void open_events_close(struct open_events *events);
