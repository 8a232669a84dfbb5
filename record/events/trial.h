/* Finding out what the kernel accepts, by opening an event and closing it again. */
#pragma once

#include "record/events/spec.h"

struct placement {
    int pid;
    int cpu;
    int group_fd;
};

/* Opens `attr` disabled. Gives a descriptor, or a negated errno. */
int trial_open(const struct perf_attr *attr, struct placement where);
/* Opens `attr` and closes it again. Gives 0 or an errno. */
int trial_errno(const struct perf_attr *attr, struct placement where);
/* Where to try an event that is meant for `pid` and `cpus`: an online CPU if there is one. */
struct placement trial_placement(const cpu_set_t *cpus, int pid);

/* Whether an errno says that the hardware or the kernel lacks something, rather than forbids it. */
bool refusal_is_lack(int cause);
bool refusal_is_denial(int cause);
/* Turns the errno of a failed open of `attr`, a form of `spec`, into a status and a message with the cause
 * and the fix, as event_list_fit and event_open promise them. Makes more trials to find the cause. */
enum status refusal_explain(const struct event_spec *spec, const struct perf_attr *attr,
                            struct placement where, int cause, struct error *error);
