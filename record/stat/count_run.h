/* One run of `eprof stat`: open the counters, start the command, wait for the end, and read. */
#pragma once

#include "decode/model/coverage.h"
#include "record/session/ending.h"
#include "record/stat/tally.h"
#include "record/targets.h"

/* Counts the targets if there are any, else whole CPUs if asked to, else the command. The command's end
 * ends the run in each case. */
struct count_plan {
    struct event_list *events;
    struct target_list targets;
    bool counts_whole_cpus;
    const cpu_set_t *cpus; /* NULL for all */
    char *const *command;  /* or NULL */
    bool inherits;
    bool ends_with_input; /* when standard input hangs up */
    uint64_t duration;    /* these two are nanoseconds, or 0 */
    uint64_t interval;
    const struct notifier *notifier;
    /* Gets each interval's tally, and the seconds since the start. A failure ends the run. */
    enum status (*show_interval)(void *context, const struct tally *tally, double time, struct error *error);
    void *context;
};

struct count_outcome {
    struct launched_command command; /* which may still be running */
    struct ending ending;
    struct coverage coverage; /* of a command that has ended; `left_running` is only 0 or 1 */
};

/* Adds a run to `tally`. The first, with a zeroed tally, also fits the events. Call ending_await_command
 * on the outcome afterwards, even after a failure. */
enum status count_run(const struct count_plan *plan, struct tally *tally, struct count_outcome *outcome,
                      struct error *error);
