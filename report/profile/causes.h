/* Why a stretch of a thread's time took as long as it did, from a profile that was loaded with its activity.
 * When memory runs out, the profile's tree has `failed` set. */
#pragma once

#include "report/profile/profile.h"

enum {
    MAX_CULPRITS = 6
};

/* How a thread's time divides. The parts add up to the whole. */
struct division {
    uint64_t times[STATE_COUNT];
    enum thread_state largest;
};
struct division activity_divide(const struct activity *activity, task_key task, struct interval time);

/* A thread that woke or displaced the one before it. */
struct culprit {
    thread_id thread;
    bool has_displaced;
    node_id stack;     /* where it did so; 0 when that is not known */
    node_id meanwhile; /* where it spent most of the wait; 0 if it was not recorded */
    struct division division;
};

struct cause {
    struct division division;
    node_id stack;                         /* of the largest part; 0 when no sample fell into it */
    struct culprit culprits[MAX_CULPRITS]; /* each but the last was itself waiting */
    size_t culprit_count;
    enum wake_cause last_wake; /* what ended the last wait in that chain, if no culprit did */
};

struct cause cause_of_stretch(struct profile *profile, task_key task, struct interval time);
/* For the blocked or the runnable part of one wait. */
struct cause cause_of_wait(struct profile *profile, const struct wait *wait, enum thread_state state);
/* Whether the thread asked to sleep or waited for work, outside any span. */
bool wait_is_idle(const struct profile *profile, const struct wait *wait);
/* The thread that ended the blocked part of a wait, or had the CPU in the runnable part; 0 for none. */
thread_id wait_culprit(const struct profile *profile, const struct wait *wait, enum thread_state state);
