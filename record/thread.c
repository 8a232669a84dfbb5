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

void thread_hasten(void)
{
    const struct sched_param lowest_real_time = {.sched_priority = 1};
    if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &lowest_real_time) != 0)
        setpriority(PRIO_PROCESS, 0, PRIO_MIN);
}
