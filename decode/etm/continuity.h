/* Checks instruction trace against the switch records, as samples are checked against CPU time.
 *
 * The records tell when each CPU ran a thread. A buffer holds all that ran from its first timestamp to its
 * AUX record. Running time that no buffer covers is missing, unless the thread was only in the kernel, which
 * leaves no trace. The driver of a shared ETR may also copy its old contents once more, in place of a new
 * stretch.
 *
 * A zeroed one is ready. */
#pragma once

#include "decode/etm/clock.h"
#include "decode/etm/stamps.h"

/* A time for which one CPU ran the recording's threads. */
struct etm_stint {
    uint32_t cpu;
    uint32_t tid;
    uint64_t begin;
    uint64_t end;
    bool was_started;  /* the kernel had started the trace unit for it */
    bool follows_copy; /* the thread ran on after the sink was copied */
};

struct etm_cpu_state {
    struct etm_stint open; /* its begin is 0 while no thread runs */
    uint32_t tid;
    uint64_t left_at;
    bool is_tracing;
};

struct etm_continuity {
    bool is_unfiltered; /* so a thread that ran its own code must have left trace */
    bool is_paused;
    bool has_switches;
    bool has_begun;
    bool failed; /* memory ran out */
    struct etm_clock clock;
    VEC(struct etm_cpu_state) cpus;
    VEC(struct etm_stint) ended; /* since the last buffer of their CPUs, in the order of their ends */
    uint64_t last_time;
    uint64_t last_digest;
    bool was_shared; /* another CPU was tracing when the last buffer was copied */

    uint64_t running_time;
    uint64_t untraced_time;
    uint64_t gaps;
    uint64_t repeats;
};

void etm_continuity_note(struct etm_continuity *continuity, const struct catalog *catalog,
                         const struct event *event);
/* Takes each buffer that has data. Gives false for one that only repeats the last. */
bool etm_continuity_add(struct etm_continuity *continuity, const struct etm_units *units,
                        const struct etm_buffer *buffer, uint32_t cpu);
void etm_continuity_note_failed_start(struct etm_continuity *continuity, uint32_t cpu);
/* Judges the stints after the last buffer. */
void etm_continuity_finish(struct etm_continuity *continuity);
/* Keeps the result so far among the facts, if the recording has the records that it takes. */
void etm_continuity_store(const struct etm_continuity *continuity, struct catalog *catalog);
void etm_continuity_free(struct etm_continuity *continuity);
