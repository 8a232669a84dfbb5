#include "record/thread.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>

int thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int cause = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause;
}

enum status thread_refused(int cause, struct error *error)
{
    return FAIL(error, STATUS_SYSTEM, "cannot start a thread: %s; raise `ulimit -u` or `ulimit -v`",
                strerror(cause));
}

struct thread_priority thread_priority(void)
{
    struct thread_priority priority = {.nice = getpriority(PRIO_PROCESS, 0)};
    pthread_getschedparam(pthread_self(), &priority.policy, &priority.parameters);
    return priority;
}

enum haste thread_hasten(enum haste most)
{
    const struct sched_param lowest_real_time = {.sched_priority = 1};
    if (most == HASTE_REAL_TIME && pthread_setschedparam(pthread_self(), SCHED_FIFO, &lowest_real_time) == 0)
        return HASTE_REAL_TIME;
    return most != HASTE_NONE && setpriority(PRIO_PROCESS, 0, PRIO_MIN) == 0 ? HASTE_BY_NICE : HASTE_NONE;
}

void thread_relax(enum haste haste, const struct thread_priority *usual)
{
    if (haste == HASTE_REAL_TIME)
        pthread_setschedparam(pthread_self(), usual->policy, &usual->parameters);
    else if (haste == HASTE_BY_NICE)
        setpriority(PRIO_PROCESS, 0, usual->nice);
}
