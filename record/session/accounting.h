/* Checks a recording's samples against the kernel's own count of CPU time, and keeps the result among the
 * facts, as a struct coverage.
 *
 * The sampler counts the time of the tasks that it follows. The scheduler's account of the same processes
 * adds what perf events never see: setuid programs, and the work of switching and ending tasks. */
#pragma once

#include "decode/model/sample_tally.h"
#include "record/proc.h"
#include "record/sampler/sampler.h"

/* The caller fills in the first three members, and zeroes the rest. */
struct accounting {
    struct sampler_context context;
    struct sampler *sampler;
    const struct sample_tally *tally;

    uint64_t cpu_time; /* at the last update */
    struct cpu_times at_start;
    struct cpu_times scheduled; /* since then */
    uint64_t paused_time;       /* the CPU time in pauses that have ended */
    uint64_t pause_began_at;    /* on the sampler's count */
    bool is_paused;
    struct amount idle;
    uint64_t tasks;
    uint64_t exits;
    bool has_tried_whole_cpus;
    struct {
        uint64_t active_time;
        uint64_t sampled_time;
        uint64_t short_time;
    } before_whole_cpus;
};

void accounting_start(struct accounting *accounting, bool is_paused);
void accounting_note_event(struct accounting *accounting, const struct event *event);
/* These two first give the machine every record so far. */
enum status accounting_update(struct accounting *accounting, struct error *error);
enum status accounting_set_paused(struct accounting *accounting, bool is_paused, struct error *error);
/* Moves the sampler to whole CPUs, where that is allowed, once tasks turn out too short for their own timers.
 */
enum status accounting_catch_short_tasks(struct accounting *accounting, struct error *error);
