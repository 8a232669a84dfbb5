/* The one place that tells how to record again. Advice follows from the recording's own options, so that
 * what it names is accepted beside them and bears on the trouble. It is in the words of the program that
 * recorded: eprof, perf or simpleperf. Each text is a clause in lower case, such as "record with -F 249". */
#pragma once

#include "decode/model/catalog.h"

#define FACT_OPTIONS "options"       /* the words of the recording's traits */
#define FACT_RING_SIZE "ring_size"   /* each CPU's, in bytes */
#define FACT_RING_LIMIT "ring_limit" /* the largest that this user's limits and the memory would allow */
#define FACT_STACK_COPY "stack_copy" /* in bytes */
#define FACT_WHOLE_CPUS_SINCE "whole_cpus_since" /* when short tasks made the recorder sample whole CPUs */
#define FACT_DROPPED "dropped" /* the lost samples that left the rings, but found the recorder behind */

/* What the options come to, as far as advice depends on them. */
enum recording_trait {
    TRAIT_WHOLE_CPUS,
    TRAIT_OFF_CPU,
    TRAIT_NEEDS_PERF, /* an option other than --off-cpu rules out ptrace */
    TRAIT_LACKS_PERF, /* ptrace stood in for perf events */
    TRAIT_FREQUENCY,  /* -F was given, which rules out -c */
    TRAIT_OWN_RATES,  /* an event has a period or frequency in its terms, which -F and -c do not change */
    TRAIT_PARTIAL,    /* some of the program's children or CPUs are not followed */
    TRAIT_STARTS_PAUSED,
    TRAIT_SPANS,
    TRAIT_COUNT
};

/* Sets FACT_OPTIONS, from a bit for each trait. */
void advice_keep_traits(struct catalog *catalog, uint32_t traits);
/* Both are false where the options are not known, as in a perf.data. */
bool recording_has_trait(const struct catalog *catalog, enum recording_trait trait);
bool recording_lacks_trait(const struct catalog *catalog, enum recording_trait trait);
/* Whether it was made to show time off the CPU. */
bool recording_has_waits(const struct catalog *catalog);
bool recording_uses_ptrace(const struct catalog *catalog);

/* Returned by value, so that `advice_on_...().text` can be an argument of printf. */
struct advice {
    char text[256];
};

/* `depth` is the number of frames in the deepest stack that was cut so. The text is empty where nothing that
 * goes with the recording's options would help. */
struct advice advice_on_cut(const struct catalog *catalog, unsigned reason, uint32_t depth);
/* For these two, `type` is the event that gave the most samples, or NULL. */
struct advice advice_on_losses(const struct catalog *catalog, const struct event_type *type);
struct advice advice_on_throttling(const struct catalog *catalog, const struct event_type *type);
/* How to record by ptrace. */
struct advice advice_on_stopping(const struct catalog *catalog);
/* How to record without ptrace. */
struct advice advice_on_slowdown(const struct catalog *catalog);
/* `type` is the event that gave too few, or NULL for the recording's first. */
struct advice advice_on_few_samples(const struct catalog *catalog, const struct event_type *type);
/* How to sample tasks that end within a period. */
struct advice advice_on_short_tasks(const struct catalog *catalog);
/* How to see what a program waits for. */
struct advice advice_on_waits(const struct catalog *catalog);
/* How to add `options`, which only perf events can serve. */
struct advice advice_on_adding(const struct catalog *catalog, const char *options);
/* What to do when spans were asked for, and there are none. */
extern const char advice_on_no_spans[];
