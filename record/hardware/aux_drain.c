#include "record/hardware/aux_drain.h"

#include "base/clock.h"
#include "record/events/spec.h"
#include "record/hardware/tmc.h"
#include "record/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    /* In percent. A run has only the room that its buffer had at its start, so two runs must fit together. */
    VISIT_LEVEL = 30,
    BREAK_LEVEL = 45,
    LONGEST_WAIT_MS = 5,
    SINKLESS_WAIT_MS = 20,
    BLIND_FLUSH_MS = 100,  /* where the level cannot be read */
    OLDEST_TRACE_MS = 500, /* that is left in a sink, where emptying it costs no gap */
    MAX_BREAKS = 4096
};

struct trace_break {
    uint64_t start;
    uint64_t end;
};

struct aux_drain {
    struct aux_drain_settings settings;
    struct tmc_set sinks;
    int stop_fd;
    pthread_t thread;
    bool is_running;
    uint64_t emptied_at;
    uint64_t visited_at;
    int last_visit;    /* the CPU where a visit last helped */
    bool visit_failed; /* since the sink was last emptied */

    pthread_mutex_t lock; /* over all that follows */
    bool is_paused;
    VEC(int) event_fds;
    VEC(struct trace_break) breaks;
};

static void switch_events(const struct aux_drain *drain, bool is_on)
{
    VEC_EACH (fd, &drain->event_fds)
        ioctl(*fd, is_on ? PERF_IOC_ENABLE : PERF_IOC_DISABLE, 0);
}

static void add_break(struct aux_drain *drain, uint64_t start)
{
    const struct trace_break latest = {start, clock_now()};
    if ((drain->breaks.count == MAX_BREAKS || !VEC_PUSH(&drain->breaks, latest)) && drain->breaks.count)
        drain->breaks.items[drain->breaks.count - 1].end = latest.end;
}

/* The buffers must be emptied before the trace starts again, or the next run would have no room. */
static void empty_with_break(struct aux_drain *drain)
{
    const uint64_t start = clock_now();
    switch_events(drain, false);
    add_break(drain, start);
    aux_buffers_copy_out(drain->settings.buffers);
    switch_events(drain, true);
}

static bool empty_by_visit(struct aux_drain *drain)
{
    cpu_set_t online;
    cpu_set_online(&online);
    bool is_emptied = false;
    int cpu = drain->last_visit - 1;
    for (int tries = CPU_COUNT(&online); tries && !is_emptied; tries--) {
        cpu = cpu_set_next(&online, cpu);
        cpu = cpu < 0 ? cpu_set_next(&online, -1) : cpu;
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        sched_setaffinity(0, sizeof one, &one);
        is_emptied = aux_buffers_copy_out(drain->settings.buffers) > 0;
    }
    /* Waking up on the busy CPU would displace its thread for nothing. */
    if (is_emptied && CPU_COUNT(&online) > 1) {
        drain->last_visit = cpu;
        CPU_CLR(cpu, &online);
    }
    sched_setaffinity(0, sizeof online, &online);
    return is_emptied;
}

/* Gives the milliseconds until the next look. */
static int tend(struct aux_drain *drain)
{
    const struct aux_drain_settings *settings = &drain->settings;
    const uint64_t now = clock_now();
    const uint64_t moved = aux_buffers_copy_out(settings->buffers);
    if (moved || drain->is_paused) {
        drain->emptied_at = now;
        drain->visit_failed = false;
    }
    if (drain->is_paused)
        return LONGEST_WAIT_MS;
    /* The kernel disables an event whose run was truncated. */
    if (moved >= settings->buffers->size / 2)
        switch_events(drain, true);
    const uint64_t age = now - drain->emptied_at;
    const int level = settings->watches_sinks ? tmc_set_level(&drain->sinks, settings->buffers->size) : 0;
    const bool is_blind_due = level == TMC_LEVEL_UNKNOWN && age >= BLIND_FLUSH_MS * NS_PER_MS;
    const bool is_stale =
        level > 0 && now - MAX_OF(drain->emptied_at, drain->visited_at) >= OLDEST_TRACE_MS * NS_PER_MS;
    const bool needs_room = level >= BREAK_LEVEL || is_blind_due;
    const bool is_due = settings->flush_interval && age >= settings->flush_interval;
    const bool wants_visit =
        needs_room || is_due || is_stale || (level >= VISIT_LEVEL && !drain->visit_failed);
    if (wants_visit && !aux_buffers_are_backed_up(settings->buffers)) {
        drain->visited_at = now;
        drain->visit_failed = settings->traces_whole_cpus || !empty_by_visit(drain);
        if (drain->visit_failed && (needs_room || is_due))
            empty_with_break(drain);
        if (!drain->visit_failed || needs_room || is_due) {
            drain->emptied_at = clock_now();
            drain->visit_failed = false;
        }
    }
    if (!settings->watches_sinks)
        return SINKLESS_WAIT_MS;
    const uint64_t ms_to_visit_level =
        level > 0 ? age / NS_PER_MS * VISIT_LEVEL / (uint64_t)level : UINT64_MAX;
    return (int)MAX_OF(MIN_OF(ms_to_visit_level / 4, LONGEST_WAIT_MS), 1);
}

static void *run(void *context)
{
    struct aux_drain *drain = context;
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    for (int wait_ms = 1; poll(&(struct pollfd){drain->stop_fd, POLLIN, 0}, 1, wait_ms) <= 0;) {
        pthread_mutex_lock(&drain->lock);
        wait_ms = tend(drain);
        pthread_mutex_unlock(&drain->lock);
    }
    return NULL;
}

struct aux_drain *aux_drain_create(const struct aux_drain_settings *settings)
{
    struct aux_drain *drain = malloc(sizeof *drain);
    if (!drain)
        return NULL;
    *drain = (struct aux_drain){*settings, .stop_fd = eventfd(0, EFD_CLOEXEC), .emptied_at = clock_now(),
                                .lock = PTHREAD_MUTEX_INITIALIZER, .is_paused = true};
    if (settings->watches_sinks)
        tmc_set_open(&drain->sinks);
    const int cause = drain->stop_fd < 0 ? errno : thread_start(&drain->thread, run, drain);
    drain->is_running = !cause;
    if (!cause)
        return drain;
    aux_drain_destroy(drain);
    errno = cause;
    return NULL;
}

void aux_drain_destroy(struct aux_drain *drain)
{
    if (!drain)
        return;
    eventfd_write(drain->stop_fd, 1);
    if (drain->is_running)
        pthread_join(drain->thread, NULL);
    close(drain->stop_fd);
    tmc_set_close(&drain->sinks);
    VEC_EACH (fd, &drain->event_fds)
        close(*fd);
    VEC_FREE(&drain->event_fds);
    VEC_FREE(&drain->breaks);
    free(drain);
}

bool aux_drain_add_event(struct aux_drain *drain, int fd)
{
    /* A copy, since the event's own descriptor is closed when its CPU goes offline. */
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_lock(&drain->lock);
    const bool is_added = copy >= 0 && VEC_PUSH(&drain->event_fds, copy);
    pthread_mutex_unlock(&drain->lock);
    if (!is_added && copy >= 0)
        close(copy);
    return is_added;
}

void aux_drain_set_paused(struct aux_drain *drain, bool is_paused)
{
    pthread_mutex_lock(&drain->lock);
    drain->is_paused = is_paused;
    pthread_mutex_unlock(&drain->lock);
}

void aux_drain_restart(struct aux_drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    if (!drain->is_paused)
        switch_events(drain, true);
    pthread_mutex_unlock(&drain->lock);
}

void aux_drain_note_break(struct aux_drain *drain, uint64_t start)
{
    pthread_mutex_lock(&drain->lock);
    add_break(drain, start);
    pthread_mutex_unlock(&drain->lock);
}

bool aux_drain_was_break(struct aux_drain *drain, uint64_t time)
{
    pthread_mutex_lock(&drain->lock);
    struct trace_break *breaks = drain->breaks.items;
    const size_t past = UPPER_BOUND(i, drain->breaks.count, breaks[i].end >= time);
    const bool was_break = past < drain->breaks.count && breaks[past].start <= time;
    if (past) {
        drain->breaks.count -= past;
        memmove(breaks, breaks + past, drain->breaks.count * sizeof *breaks);
    }
    pthread_mutex_unlock(&drain->lock);
    return was_break;
}
