/* How far a recording's on-CPU samples fall short of the kernel's own count of CPU time, and why.
 *
 * The recorder reads that count now and then, and keeps it among the facts with what the samples stood for at
 * the same moment. So it holds for the whole recording whatever a reader filters, and a trace that was cut
 * off has it for most of its length. Times are in nanoseconds. */
#pragma once

#include "base/buffer.h"
#include "decode/model/catalog.h"

enum shortfall {
    SHORTFALL_PAUSED,
    SHORTFALL_LOST,
    SHORTFALL_THROTTLED,
    SHORTFALL_SHORT_TASKS, /* what a thread ran after its last sample, which may be all that it ran */
    SHORTFALL_KERNEL,      /* the event samples only user code */
    SHORTFALL_USER,        /* the event samples only the kernel */
    SHORTFALL_SETUID,
    SHORTFALL_BETWEEN_TASKS, /* the scheduler charges that to a task, but the task's events are off */
    SHORTFALL_NO_COUNTER,
    SHORTFALL_UNKNOWN,
    SHORTFALL_COUNT
};

/* A zeroed one stands for a recording without a count, such as a perf.data or one of tracepoints alone. */
struct coverage {
    uint64_t cpu_time; /* the kernel's count */
    uint64_t sampled_time;
    uint64_t missing[SHORTFALL_COUNT];
    uint64_t left_running; /* processes that outlived the command; their later work is in no count */
    uint64_t setuid_execs;
};

struct coverage coverage_read(const struct catalog *catalog);
void coverage_store(const struct coverage *coverage, struct catalog *catalog);
/* For merged recordings. */
void coverage_add(struct coverage *total, const struct coverage *part);

/* For scripts: "short_tasks". */
const char *shortfall_key(enum shortfall cause);
uint64_t coverage_missing(const struct coverage *coverage);
/* Whether more than 2% is missing, and more than the few milliseconds that any start and end cost. */
bool coverage_falls_short(const struct coverage *coverage);
/* Appends one sentence, in lower case and without a full stop, on how much is missing and why. Gives false,
 * and appends nothing, unless the samples fall short or a process could not be followed to its end. */
bool coverage_describe(const struct coverage *coverage, struct buffer *out);
