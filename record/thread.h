/* The recorder's helper threads. */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* Starts a thread that takes no signals, since those are the main thread's. Gives 0 or an errno. */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context);
/* Fails with the message for that errno. */
enum status thread_refused(int cause, struct error *error);

enum haste {
    HASTE_NONE,
    HASTE_BY_NICE,
    HASTE_REAL_TIME
};

struct thread_priority {
    int policy;
    struct sched_param parameters;
    int nice;
};

/* These three concern the calling thread. The second makes it run as soon as it wakes, where the user has the
 * privilege, and the third undoes that. */
struct thread_priority thread_priority(void);
enum haste thread_hasten(enum haste most);
void thread_relax(enum haste haste, const struct thread_priority *usual);
