/* The names of events: those that eprof knows, and those that this device adds. */
#pragma once

#include "record/events/pmu.h"

enum name_kind {
    NAME_HARDWARE,
    NAME_SOFTWARE,
    NAME_CACHE,
    NAME_RAW, /* those that the architecture defines */
    NAME_SYSFS,
    NAME_TRACEPOINT,
    NAME_KIND_COUNT
};

struct event_name {
    enum name_kind kind;
    const char *name;
    const char *other_name; /* or NULL */
    const struct pmu *pmu;  /* for NAME_SYSFS */
    uint32_t type;          /* these two: for the kinds before NAME_SYSFS */
    uint64_t config;
};

/* The entry lasts for the call. A failure ends the walk, which returns it. */
struct name_visitor {
    enum status (*visit)(void *context, const struct event_name *entry);
    void *context;
};

/* Walks the names of one kind. Only NAME_SYSFS needs `pmus`. What is unreadable has no names. */
enum status event_names_walk(enum name_kind kind, const struct pmu_list *pmus,
                             const struct name_visitor *visitor);
/* Looks among the hardware, software and cache names, in any case and any of perf's spellings. Sets only
 * the kind, type and config. */
bool generic_event_find(const char *name, struct event_name *found);
/* Looks among the names that the architecture gives to raw events. */
bool raw_event_find(const char *name, uint64_t *number);

/* The candidate nearest to a mistyped name. */
struct suggestion {
    const char *typed;
    unsigned distance;
    char text[160]; /* "did you mean 'NAME'? ", or "" */
};
void suggestion_offer(struct suggestion *suggestion, const char *candidate);
/* Offers the names of the kinds from `first` to `last`. */
void suggestion_offer_events(struct suggestion *suggestion, const struct pmu_list *pmus, enum name_kind first,
                             enum name_kind last);
