/* The heap over time. Its stage turns the changes into samples of heap-live, heap-peak and heap-total, one
 * for each thread and stack, and keeps what the summary and the page need besides. Threads and --time are
 * filtered here, since a peak depends on them. */
#pragma once

#include "report/profile/activity.h"

enum heap_measure {
    HEAP_LIVE,
    HEAP_PEAK,
    HEAP_TOTAL,
    HEAP_MEASURE_COUNT
};

/* All three are estimates, unless every block was kept. */
struct heap_amount {
    uint64_t bytes;
    double blocks;
    double variance; /* of `bytes` */
};

/* What one thread allocated with one stack. */
struct allocation_site {
    thread_id thread;
    stack_id stack;
    bool is_mapping;
    bool has_exited; /* its process has, so its live bytes are leaks that take no memory */
    struct heap_amount amounts[HEAP_MEASURE_COUNT];

    uint32_t peak_number;     /* of the peak that `amounts` has its share of */
    uint32_t last_step;       /* an index in `steps`, plus 1 */
    uint32_t next_of_process; /* a site's index plus 1 */
};

/* A site's bytes at the end of a step of time in which they changed. */
struct heap_step {
    uint32_t number;
    uint32_t site;
    uint64_t live;
    uint64_t total;
    bool has_exited;
};

/* One process, when its resident size was greatest. */
struct resident_size {
    thread_id thread;
    uint64_t time; /* from the start of its recording */
    uint64_t anonymous;
    uint64_t stacks;
    uint64_t files;
    uint64_t heap;
};

/* A zeroed one is empty. Of several recordings, each adds its own peak. */
struct heap {
    uint64_t interval; /* 0 if no heap was recorded */
    uint32_t event_types[HEAP_MEASURE_COUNT];
    VEC(struct allocation_site) sites;
    struct map site_index;
    VEC(struct heap_step) steps; /* in time order, for the last recording */
    uint64_t step_length;
    uint64_t peak_time; /* from the start of the recording */
    struct resident_size resident;
    bool has_changes;
};

/* Fills the heap of the profile that is its settings. */
extern const struct stage heap_stage;
void heap_free(struct heap *heap);
