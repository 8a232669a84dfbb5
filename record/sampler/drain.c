#include "record/sampler/drain.h" /* HOT FILE: the build compiles it for speed. */

#include "base/clock.h"
#include "record/sampler/backlog.h"
#include "record/thread.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    FIRST_POLL_MS = 4,
    CALM_LOOKS_TO_REST = 6,
    POLLED_AT_REST = 2,
    SPARE_GRACES = 3,
    MOST_PULLED_BYTES = 16 << 10, /* at once, so that they stay in the CPU's cache */
    WORD = sizeof(uint64_t),
};

struct source {
    struct ring ring;
    struct perf_record next;
    uint64_t next_time;
    bool has_next;
};

struct drain {
    VEC(struct source) sources;
    VEC(struct pollfd) polled; /* `stop_fd`, `grace_fd`, then each ring */
    int stop_fd;
    int ready_fd;
    int grace_fd;
    int rings_fd; /* an epoll of the rings and `ready_fd` */
    pthread_t thread;
    sem_t has_started;
    bool is_running;
    bool lends;
    bool may_rest;
    pid_t main_thread;
    struct buffer taken;
    size_t blocks_to_give; /* before drain_take gives none */
    uint64_t pull_time;    /* when the main thread began to take records from the rings; 0 if it has not */

    pthread_mutex_t lock; /* over all that follows, and the sources */
    pthread_cond_t has_room;
    bool has_seen_fork;
    bool is_stopping;
    bool may_hasten;       /* asking again after a refusal would fill Android's log with denials */
    bool is_hastened;      /* the main thread is */
    int usual_nice;        /* which it had before that */
    bool is_resting;       /* the timer is then always running */
    unsigned calm_looks;   /* since the main thread was late, or a task was born */
    uint64_t grace_start;  /* while the rings are left to the main thread; otherwise 0 */
    uint64_t timer_end;    /* 0 while the timer is stopped */
    uint64_t unread_calls; /* that the drain's thread has written to `ready_fd`, or is about to */
    struct loans loans;
    struct backlog backlog;
};

static void look_ahead(const struct drain *drain, struct source *source)
{
    struct record_origin origin;
    struct bytes payload;
    source->has_next = ring_peek(&source->ring, &source->next);
    if (source->has_next) {
        /* A stack copy's length, and the next record, lie in another page that this CPU has not seen. */
        prefetch(source->next.body.data + source->next.body.size - WORD);
        perf_parse_origin(&drain->backlog.layout, &source->next, &origin, &payload);
        source->next_time = origin.time;
    }
}

static void pass_record(struct drain *drain, struct source *source)
{
    if (source->next.type == RECORD_FORK) {
        drain->has_seen_fork = true;
        drain->calm_looks = 0;
    }
    ring_pass(&source->ring, &source->next);
    look_ahead(drain, source);
}

static void release_rings(struct drain *drain)
{
    VEC_EACH (source, &drain->sources)
        ring_release(&source->ring);
}

static void init_lock(struct drain *drain)
{
    /* A main thread that gets no CPU must not hold up the drain's. */
    pthread_mutexattr_t mutex;
    pthread_mutexattr_init(&mutex);
    pthread_mutexattr_setprotocol(&mutex, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&drain->lock, &mutex);
    pthread_cond_init(&drain->has_room, NULL);
    sem_init(&drain->has_started, 0, 0);
}

static bool wake_main_thread_for(const struct drain *drain, int fd)
{
    return epoll_ctl(drain->rings_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

struct drain *drain_create(const struct perf_attr *layout, uint64_t allowance)
{
    struct drain *drain = calloc(1, sizeof *drain);
    if (!drain)
        return NULL;
    init_lock(drain);
    drain->stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    drain->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    drain->grace_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    drain->rings_fd = -1;
    if (drain->stop_fd >= 0 && drain->ready_fd >= 0 && drain->grace_fd >= 0 &&
        backlog_init(&drain->backlog, layout, allowance) && loans_init(&drain->loans, &drain->lock) &&
        VEC_PUSH(&drain->polled, (struct pollfd){.fd = drain->stop_fd, .events = POLLIN}) &&
        VEC_PUSH(&drain->polled, (struct pollfd){.fd = drain->grace_fd, .events = POLLIN}))
        return drain;
    const int cause = errno;
    drain_destroy(drain);
    errno = cause;
    return NULL;
}

void drain_destroy(struct drain *drain)
{
    if (!drain)
        return;
    drain_stop(drain);
    VEC_EACH (source, &drain->sources)
        ring_unmap(&source->ring);
    close(drain->stop_fd);
    close(drain->ready_fd);
    close(drain->grace_fd);
    close(drain->rings_fd);
    VEC_FREE(&drain->sources);
    VEC_FREE(&drain->polled);
    backlog_free(&drain->backlog);
    loans_free(&drain->loans);
    buffer_free(&drain->taken);
    free(drain);
}

bool drain_add_ring(struct drain *drain, struct ring *ring)
{
    const bool was_running = drain->is_running;
    eventfd_t unused;
    drain_stop(drain);
    eventfd_read(drain->stop_fd, &unused);
    drain->is_stopping = drain->backlog.drops_nothing = false;
    drain->may_rest = drain->may_rest && wake_main_thread_for(drain, ring->fd);
    if (VEC_RESERVE(&drain->sources, 1) &&
        VEC_PUSH(&drain->polled, (struct pollfd){.fd = ring->fd, .events = POLLIN})) {
        drain->sources.items[drain->sources.count++] = (struct source){.ring = *ring};
        return !was_running || drain_start(drain, NULL) == STATUS_OK;
    }
    ring_unmap(ring);
    return false;
}

const struct ring *drain_ring_of(const struct drain *drain, int fd)
{
    VEC_EACH (source, &drain->sources)
        if (source->ring.fd == fd)
            return &source->ring;
    return NULL;
}

bool drain_add_event(struct drain *drain, uint64_t id, const struct perf_attr *attr)
{
    pthread_mutex_lock(&drain->lock);
    const bool added = backlog_add_event(&drain->backlog, id, attr);
    pthread_mutex_unlock(&drain->lock);
    return added;
}

void drain_allow_loans(struct drain *drain)
{
    drain->lends = true;
}

void drain_allow_rest(struct drain *drain)
{
    drain->main_thread = gettid();
    drain->may_hasten = true;
    drain->rings_fd = epoll_create1(EPOLL_CLOEXEC);
    drain->may_rest = wake_main_thread_for(drain, drain->ready_fd);
    VEC_EACH (source, &drain->sources)
        drain->may_rest &= wake_main_thread_for(drain, source->ring.fd);
}

static void refresh_rings(struct drain *drain)
{
    loans_recall(&drain->loans);
    release_rings(drain);
    VEC_EACH (source, &drain->sources) {
        ring_refresh(&source->ring);
        look_ahead(drain, source);
    }
}

/* The source of the next record up to `horizon`, or NULL. Whatever led to a record, such as the mapping that
 * it runs in, was published before its time. So with a horizon from before the rings were refreshed, no
 * record comes ahead of its cause. */
static struct source *oldest_source(const struct drain *drain, uint64_t horizon)
{
    struct source *oldest = NULL;
    VEC_EACH (source, &drain->sources)
        if (source->has_next && (!oldest || source->next_time < oldest->next_time))
            oldest = source;
    /* In a time namespace our clock lags the kernel's, so a time far ahead is no reason to wait. */
    return oldest && oldest->next_time > horizon && oldest->next_time - horizon < NS_PER_SECOND ? NULL
                                                                                                : oldest;
}

static uint64_t horizon_at(const struct drain *drain, uint64_t now)
{
    return drain->backlog.layout.flags & ATTR_USE_CLOCKID ? now : UINT64_MAX;
}

/* Queues the records up to `horizon`, and gives false if the backlog fills first. */
static bool merge_rings(struct drain *drain, uint64_t horizon)
{
    refresh_rings(drain);
    for (struct source *oldest; (oldest = oldest_source(drain, horizon));) {
        if (!backlog_put(&drain->backlog, &oldest->next, NULL))
            return false;
        pass_record(drain, oldest);
        ring_release(&oldest->ring);
    }
    return true;
}

static bool merge_until_now(struct drain *drain)
{
    return merge_rings(drain, horizon_at(drain, clock_now()));
}

bool drain_catch_up(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    const bool has_all = merge_until_now(drain);
    pthread_mutex_unlock(&drain->lock);
    return has_all;
}

static bool has_records_in_rings(const struct drain *drain)
{
    VEC_EACH (source, &drain->sources)
        if (!ring_is_empty(&source->ring))
            return true;
    return drain->loans.count;
}

/* With 0, it stops the timer. */
static void set_timer(struct drain *drain, long ms)
{
    drain->timer_end = ms ? clock_now() + ms * NS_PER_MS : 0;
    timerfd_settime(drain->grace_fd, 0, &(struct itimerspec){.it_value.tv_nsec = ms * (long)NS_PER_MS}, NULL);
}

/* With 0, it ends the grace. */
static void set_grace(struct drain *drain, uint64_t now)
{
    drain->grace_start = now;
    set_timer(drain, now ? DRAIN_GRACE_MS : 0);
}

/* The main thread's haste is below the real-time priority of the thread that ends it. */
static void set_haste(struct drain *drain, bool is_hastened)
{
    if (is_hastened == drain->is_hastened || !drain->may_hasten)
        return;
    const int nice = getpriority(PRIO_PROCESS, drain->main_thread);
    drain->is_hastened = is_hastened;
    if (is_hastened) {
        drain->usual_nice = nice;
        drain->may_hasten = setpriority(PRIO_PROCESS, drain->main_thread, PRIO_MIN) == 0;
    } else if (nice == PRIO_MIN) { /* otherwise the user has chosen another meanwhile */
        setpriority(PRIO_PROCESS, drain->main_thread, drain->usual_nice);
    }
}

/* Gives a main thread that has kept up one chance to empty the rings itself. It then stops the timer, which
 * is cheaper than waking this thread again. */
static bool leave_to_main_thread(struct drain *drain)
{
    if (drain->grace_start) {
        set_grace(drain, 0);
        set_haste(drain, false);
        drain->is_resting = false;
        drain->calm_looks = 0;
        return false;
    }
    if (!drain->lends || drain->backlog.block_count)
        return false;
    drain->is_resting = drain->may_rest && ++drain->calm_looks > CALM_LOOKS_TO_REST && !drain->is_stopping;
    if (drain->is_resting || has_records_in_rings(drain))
        set_grace(drain, clock_now());
    return true;
}

/* Gives the time to wait before the next look, or 0 once the drain is stopping. The first looks come soon,
 * since they may show tasks so short that the events must be changed. */
static int drain_once(struct drain *drain, int last_wait_ms, bool *rests)
{
    const struct backlog *backlog = &drain->backlog;
    pthread_mutex_lock(&drain->lock);
    const bool is_left = leave_to_main_thread(drain);
    while (!is_left && !drain->is_stopping && !merge_until_now(drain)) {
        drain->unread_calls++;
        eventfd_write(drain->ready_fd, 1);
        pthread_cond_wait(&drain->has_room, &drain->lock);
    }
    const int longer_ms = last_wait_ms + last_wait_ms / (drain->has_seen_fork ? 4 : 1);
    const int wait_ms = drain->is_stopping ? 0 : MIN_OF(MAX_OF(longer_ms, FIRST_POLL_MS), DRAIN_POLL_MS);
    *rests = drain->is_resting;
    const bool has_records = backlog->block_count || drain->grace_start;
    drain->unread_calls += has_records;
    pthread_mutex_unlock(&drain->lock);
    if (has_records)
        eventfd_write(drain->ready_fd, 1);
    return wait_ms;
}

static void *run(void *context)
{
    struct drain *drain = context;
    thread_hasten();
    sem_post(&drain->has_started);
    bool rests;
    for (int wait_ms = 0; (wait_ms = drain_once(drain, wait_ms, &rests));) {
        poll(drain->polled.items, rests ? POLLED_AT_REST : drain->polled.count, rests ? -1 : wait_ms);
        VEC_EACH (polled, &drain->polled)
            if (polled->revents & ~POLLIN)
                polled->fd = -1; /* its task is gone, and it would wake us for ever */
    }
    return NULL;
}

enum status drain_start(struct drain *drain, struct error *error)
{
    const int cause = thread_start(&drain->thread, run, drain);
    drain->is_running = cause == 0;
    if (cause)
        return thread_refused(cause, error);
    /* Until it has its priority, a busy program could keep it from ever running. */
    while (sem_wait(&drain->has_started) != 0)
        continue;
    return STATUS_OK;
}

int drain_fd(const struct drain *drain)
{
    return drain->ready_fd;
}

int drain_await(struct drain *drain, uint64_t *deadline)
{
    pthread_mutex_lock(&drain->lock);
    /* After a birth the grace runs out, which ends the rest. */
    const bool is_alone = drain->is_resting && drain->calm_looks && drain->grace_start <= drain->pull_time;
    set_haste(drain, is_alone);
    if (is_alone)
        set_timer(drain, DRAIN_POLL_MS + DRAIN_GRACE_MS);
    *deadline = is_alone ? drain->pull_time + DRAIN_POLL_MS * NS_PER_MS : 0;
    pthread_mutex_unlock(&drain->lock);
    return is_alone ? drain->rings_fd : drain->ready_fd;
}

/* Moves a few records into the empty backlog, without the stack copies that can stay in their rings. */
static void pull_records(struct drain *drain)
{
    _Static_assert(MOST_PULLED_BYTES + 2 * RECORD_MAX_SIZE <= BACKLOG_BLOCK_SIZE, "they fit one block");
    bool has_room = true;
    for (size_t size = 0; size < MOST_PULLED_BYTES && has_room;) {
        struct source *oldest = oldest_source(drain, horizon_at(drain, drain->pull_time));
        if (!oldest) {
            if (!drain->loans.count && drain->grace_start && drain->grace_start <= drain->pull_time &&
                !drain->is_resting)
                set_grace(drain, 0);
            return;
        }
        struct left_stack left = {0};
        if (!backlog_put(&drain->backlog, &oldest->next, &left))
            return;
        if (left.stack.size) {
            if (!drain->loans.count)
                ring_prefetch(&oldest->ring, &oldest->next, drain->loans.last_used, MOST_LOANS);
            has_room = loans_add(&drain->loans, left.stack, left.registers, left.record_end);
            size = left.record_end;
        } else {
            size += oldest->next.body.size;
        }
        pass_record(drain, oldest);
    }
}

static void start_taking(struct drain *drain)
{
    /* Only a drain that never rests shares the descriptor with others who write to it. */
    eventfd_t calls;
    if ((drain->unread_calls || !drain->is_resting) && eventfd_read(drain->ready_fd, &calls) == 0)
        drain->unread_calls -= MIN_OF(calls, drain->unread_calls);
    drain->blocks_to_give = drain->backlog.block_count;
    drain->pull_time = drain->lends && (!drain->blocks_to_give || drain->is_resting) ? clock_now() : 0;
    /* A timer that is about to run out does as well, since the rings have room for some graces more. */
    if (drain->is_resting && drain->timer_end - drain->pull_time < SPARE_GRACES * DRAIN_GRACE_MS * NS_PER_MS)
        drain->grace_start = drain->pull_time;
    else if (drain->is_resting)
        set_grace(drain, drain->pull_time);
    if (drain->pull_time)
        refresh_rings(drain);
}

struct drained drain_take(struct drain *drain)
{
    struct backlog *backlog = &drain->backlog;
    const bool is_first_call = !drain->taken.data;
    pthread_mutex_lock(&drain->lock);
    loans_end(&drain->loans);
    release_rings(drain);
    if (is_first_call)
        start_taking(drain);
    else
        backlog_give_back(backlog, &drain->taken);
    const bool pulls = drain->pull_time && drain->is_running && !backlog->block_count;
    if (pulls) {
        pull_records(drain);
    } else if (!drain->is_running && !backlog->block_count) {
        merge_rings(drain, UINT64_MAX);
        backlog_finish(backlog);
    }
    if (pulls || !drain->is_running)
        drain->blocks_to_give = backlog->block_count;
    if (drain->blocks_to_give) {
        drain->taken = backlog_take(backlog);
        drain->blocks_to_give--;
    }
    pthread_cond_signal(&drain->has_room);
    pthread_mutex_unlock(&drain->lock);
    return (struct drained){buffer_bytes(&drain->taken), drain->loans.items, drain->loans.count};
}

uint64_t drain_dropped(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    const uint64_t dropped = drain->backlog.dropped;
    pthread_mutex_unlock(&drain->lock);
    return dropped;
}

void drain_stop(struct drain *drain)
{
    if (!drain->is_running)
        return;
    pthread_mutex_lock(&drain->lock);
    drain->is_stopping = drain->backlog.drops_nothing = true;
    set_haste(drain, false);
    pthread_cond_signal(&drain->has_room);
    pthread_mutex_unlock(&drain->lock);
    eventfd_write(drain->stop_fd, 1);
    pthread_join(drain->thread, NULL);
    drain->is_running = false;
}
