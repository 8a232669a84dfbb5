/* Events that count instead of sampling: opening them for a target, and adding up what they read. */
#pragma once

#include "record/events/spec.h"

/* What one event has counted, in all of its threads and CPUs. Times are in nanoseconds. */
struct reading {
    uint64_t value;
    uint64_t enabled; /* how long it should have counted */
    uint64_t running; /* how long it had a counter */
};

struct counter {
    int fd; /* -1 once its CPU has been offline; `last` then holds its total */
    size_t spec;
    int pid;
    int cpu;
    /* For a thread's hardware event on one CPU, where `enabled` would include its time on the others: a
     * descriptor whose running time is its time on this one. Otherwise -1. */
    int timer_fd;
    struct reading last;
};

struct counter_set {
    const struct event_list *events;
    VEC(struct counter) counters;
    VEC(int) timer_fds;
};

/* Asks the events for what counting needs, and fits them. `pid` is as for event_list_fit. */
enum status counters_prepare(struct event_list *events, int pid, bool starts_at_exec, bool inherits,
                             const struct notifier *notifier, struct error *error);
/* Opens the events that follow tasks, for one thread. `cpus` is NULL for all. A thread that is gone is
 * no failure. */
enum status counters_open_thread(struct counter_set *set, int tid, const cpu_set_t *cpus,
                                 struct error *error);
/* Opens the uncore events and, if `opens_all`, the others too, for whole CPUs. */
enum status counters_open_cpus(struct counter_set *set, const cpu_set_t *cpus, bool opens_all,
                               struct error *error);
/* Going offline kills a CPU's counters for good. Call this now and then, while counting whole CPUs, to
 * start new ones on those that have come back. */
enum status counters_follow_hotplug(struct counter_set *set, const cpu_set_t *cpus, struct error *error);
/* Starts the counters that exec will not. */
void counters_start(const struct counter_set *set);
void counters_stop(const struct counter_set *set);
/* Gives the totals so far, one for each spec. */
void counters_read(const struct counter_set *set, struct reading *readings);
void counters_close(struct counter_set *set);
