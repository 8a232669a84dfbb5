/* `eprof stat --topdown`: the events to count on each kind of core, and the shares that their counts give.
 *
 * The events are not grouped. Where the counters suffice they all count all the time anyway, and where they
 * do not, as when a vendor's driver holds some, a group would never count at all. */
#pragma once

#include "arch/topdown.h"
#include "record/stat/tally.h"

/* The CPUs that have one PMU and one model of core. */
struct topdown_cluster {
    const char *name;
    cpu_set_t cpus;
    struct topdown_core core;
    unsigned slots; /* 0 when only the counts can tell */
    const struct named_event *stall_events;
    /* Each is the index of a spec plus 1, or 0 for an event that is not counted. */
    size_t inputs[INPUT_COUNT];
    size_t stalls[MAX_STALL_EVENTS];
};

/* A zeroed one has no clusters. */
struct topdown {
    VEC(struct topdown_cluster) clusters;
};

/* Finds the clusters, and appends their events. */
enum status topdown_add_events(struct topdown *topdown, struct event_list *events, struct error *error);

struct topdown_answer {
    const char *unit; /* "slots" or "cycles"; NULL when there are no shares */
    unsigned slots;
    double running_percent; /* the least among its events */
    size_t count;
    struct {
        const char *name;
        double percent;
    } shares[MAX_STALL_EVENTS];
    const char *method;  /* how the shares were found, or why there are none */
    const char *caution; /* or NULL */
};

struct topdown_answer topdown_answer(const struct topdown_cluster *cluster, const struct tally *tally);
