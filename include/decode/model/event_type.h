/* What a series of samples measures. Code tells event types apart by these fields, never by their names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Traces store the numbers of all three enums. */
enum event_type_kind {
    TYPE_COUNT,  /* occurrences, such as cache misses or a tracepoint's hits */
    TYPE_ON_CPU, /* running, by a clock or by cycles */
    /* A wait lasts for its period from its time. It is given when it ends, and so comes out of order. */
    TYPE_WAIT,
    TYPE_WALL, /* elapsed time, whether the thread ran or waited */
    TYPE_ALLOCATION,
    TYPE_RUNNING /* time on a CPU, which lasts as a wait does; a reader derives it from waits, for wall time
                  */
};

enum period_unit {
    UNIT_EVENTS,
    UNIT_NANOSECONDS,
    UNIT_BYTES
};

enum sample_origin {
    ORIGIN_SAMPLER,
    ORIGIN_INSTRUCTION_TRACE, /* each sample is a range that ran, and its period an exact count */
    ORIGIN_SPE
};

struct event_type {
    const char *name;   /* "cycles", "sched:sched_switch", "off-cpu" */
    const char *format; /* a tracepoint's format file, or "" */
    enum event_type_kind kind;
    enum period_unit unit;
    enum sample_origin origin;
    uint64_t frequency; /* the rate that was asked for, in Hz; or 0 */
    uint64_t period;    /* the fixed period that was asked for; or 0 */
    bool has_branch_stacks;
    bool strobes_trace; /* its overflows pause or resume instruction trace */
};

#define OFF_CPU_EVENT "off-cpu"
#define WALL_CLOCK_EVENT "wall-clock"
#define HEAP_LIVE_EVENT "heap-live"
#define HEAP_PEAK_EVENT "heap-peak"
#define HEAP_TOTAL_EVENT "heap-total"
