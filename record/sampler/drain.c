#include "record/sampler/drain.h" /* HOT FILE: the build compiles it for speed. */

#include "base/clock.h"
#include "record/thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 256 << 10,
    MOST_BLOCKS = 64,
    FEWEST_BLOCKS = 8,
    SHARE_OF_MEMORY = 8, /* the queue takes an eighth */
    BLOCKS_KEPT = 8,     /* more than these go back to the system after a stall */
    LOSS_RECORD_SIZE = 48,
    FIRST_POLL_MS = 4,
    POLL_MS = 100,
    WORD = sizeof(uint64_t),
};

struct source {
    struct ring ring;
    struct perf_record next;
    uint64_t next_time;
    bool has_next;
};

struct drain {
    struct perf_attr layout;
    VEC(struct source) sources;
    VEC(struct pollfd) polled; /* `stop_fd`, then each ring */
    int stop_fd;
    int ready_fd;
    pthread_t thread;
    bool is_running;
    struct buffer taken;
    size_t blocks_to_give; /* before drain_take gives none */
    size_t block_limit;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t has_room;
    bool is_stopping;
    /* The queue is in blocks, so that each is free again as soon as its records have been used. */
    struct buffer blocks[MOST_BLOCKS]; /* a circle, in which `block_count` are in use from `first_block` on */
    size_t first_block;
    size_t block_count;
    struct buffer spares[BLOCKS_KEPT];
    size_t spare_count;
    uint64_t dropped;
    uint64_t untold_drops;        /* since the last record that counted them */
    bool has_dropped_tracepoints; /* among those */
    struct record_origin last_drop;
    uint64_t last_drop_id;
    VEC(struct perf_attr) attrs;
    struct map attr_by_id; /* to an index, plus 1; only for tracepoints, and events that copy the stack */
};

struct drain *drain_create(const struct perf_attr *layout, uint64_t allowance)
{
    struct drain *drain = calloc(1, sizeof *drain);
    if (!drain)
        return NULL;
    drain->layout = *layout;
    drain->block_limit = MAX_OF(MIN_OF(allowance / SHARE_OF_MEMORY / BLOCK_SIZE, MOST_BLOCKS), FEWEST_BLOCKS);
    pthread_mutex_init(&drain->lock, NULL);
    pthread_cond_init(&drain->has_room, NULL);
    drain->stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    drain->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    /* With one block, the queue moves even if it can never have another. */
    if (drain->stop_fd >= 0 && drain->ready_fd >= 0 &&
        buffer_reserve(&drain->spares[drain->spare_count++], BLOCK_SIZE) &&
        VEC_PUSH(&drain->polled, (struct pollfd){.fd = drain->stop_fd, .events = POLLIN}))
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
    VEC_FREE(&drain->sources);
    VEC_FREE(&drain->polled);
    VEC_FREE(&drain->attrs);
    map_free(&drain->attr_by_id);
    for (size_t i = 0; i < drain->block_count; i++)
        buffer_free(&drain->blocks[(drain->first_block + i) % MOST_BLOCKS]);
    for (size_t i = 0; i < drain->spare_count; i++)
        buffer_free(&drain->spares[i]);
    buffer_free(&drain->taken);
    free(drain);
}

bool drain_add_ring(struct drain *drain, struct ring *ring)
{
    const bool was_running = drain->is_running;
    eventfd_t unused;
    drain_stop(drain);
    eventfd_read(drain->stop_fd, &unused);
    drain->is_stopping = false;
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
    if (!(attr->sample_type & (SAMPLE_STACK_USER | SAMPLE_RAW)))
        return true;
    pthread_mutex_lock(&drain->lock);
    size_t index = 0;
    while (index < drain->attrs.count && memcmp(&drain->attrs.items[index], attr, sizeof *attr) != 0)
        index++;
    const bool added = (index < drain->attrs.count || VEC_PUSH(&drain->attrs, *attr)) &&
                       map_set(&drain->attr_by_id, id, index + 1);
    pthread_mutex_unlock(&drain->lock);
    return added;
}

static void put_header(struct buffer *out, const struct perf_record *record, size_t body_size)
{
    const uint64_t size = RECORD_HEADER_SIZE + body_size;
    buffer_uint(out, record->type | (uint64_t)record->misc << 32 | size << 48, RECORD_HEADER_SIZE);
}

/* The same sample, as if the kernel had been asked for only as much stack as it could copy, or for `most`. */
static void put_trimmed(struct buffer *out, const struct perf_record *record,
                        const struct perf_sample *sample, size_t most)
{
    struct cursor body = cursor_over(record->body);
    const struct bytes before = cursor_bytes(&body, sample->stack_slot.data - record->body.data - WORD);
    cursor_skip(&body, WORD + sample->stack_slot.size);
    cursor_skip(&body, WORD);
    const struct bytes after = cursor_bytes(&body, cursor_left(&body));
    const size_t valid = MIN_OF(sample->stack.size, most);
    const size_t kept = MIN_OF(align_up(MAX_OF(valid, 1), WORD), sample->stack_slot.size);
    put_header(out, record, before.size + WORD + kept + WORD + after.size);
    buffer_put(out, before.data, before.size);
    buffer_uint(out, kept, WORD);
    buffer_put(out, sample->stack_slot.data, kept);
    buffer_uint(out, valid, WORD);
    buffer_put(out, after.data, after.size);
}

/* The queue's last block, with room for `size` bytes and the count of what was dropped before them. NULL if
 * that would take more than `limit` blocks. */
static struct buffer *room_for(struct drain *drain, size_t size, size_t limit)
{
    const size_t end = drain->first_block + drain->block_count;
    struct buffer *last = &drain->blocks[(end + MOST_BLOCKS - 1) % MOST_BLOCKS];
    if (drain->block_count && drain->block_count <= limit &&
        last->size + LOSS_RECORD_SIZE + size <= BLOCK_SIZE)
        return last;
    if (drain->block_count >= limit)
        return NULL;
    struct buffer *next = &drain->blocks[end % MOST_BLOCKS];
    *next = drain->spare_count ? drain->spares[--drain->spare_count] : (struct buffer){0};
    if (!buffer_reserve(next, BLOCK_SIZE))
        return NULL;
    drain->block_count++;
    return next;
}

static void tell_of_drops(struct drain *drain, struct buffer *out)
{
    const struct record_origin *origin = &drain->last_drop;
    const uint64_t body[] = {drain->untold_drops, origin->pid | (uint64_t)origin->tid << 32, origin->time,
                             origin->cpu, drain->last_drop_id};
    _Static_assert(RECORD_HEADER_SIZE + sizeof body == LOSS_RECORD_SIZE, "the room that room_for leaves");
    if (!drain->untold_drops)
        return;
    put_header(out,
               &(struct perf_record){
                   RECORD_LOST_SAMPLES, drain->has_dropped_tracepoints ? MISC_LOST_TRACEPOINTS : 0, {0}},
               sizeof body);
    buffer_put(out, body, sizeof body);
    drain->untold_drops = 0;
    drain->has_dropped_tracepoints = false;
}

/* Gives false if the record must wait for room. */
static bool enqueue(struct drain *drain, const struct perf_record *record)
{
    const bool is_sample = record->type == RECORD_SAMPLE;
    const uint64_t id = is_sample ? perf_record_id(&drain->layout, record) : 0;
    const uint32_t place = is_sample ? map_get(&drain->attr_by_id, id) : 0;
    const struct perf_attr *attr = place ? &drain->attrs.items[place - 1] : NULL;
    struct perf_sample sample;
    const bool has_stack = attr && attr->sample_type & SAMPLE_STACK_USER &&
                           perf_parse_sample(attr, record, &sample) && sample.stack_slot.size;
    const bool is_tracepoint = attr && attr->sample_type & SAMPLE_RAW;
    const size_t size = RECORD_HEADER_SIZE + record->body.size -
                        (has_stack ? (sample.stack_slot.size - sample.stack.size) / WORD * WORD : 0) + WORD;
    /* Samples with a stack copy give way first, since one takes the room of hundreds without. A tracepoint
     * may begin a span, so it gives up only the copy, and does so early. */
    const size_t eighths = !is_sample ? 8 : !has_stack ? 7 : is_tracepoint ? 3 : 6;
    struct buffer *out = room_for(drain, size, drain->block_limit * eighths / 8);
    const bool drops_stack = !out && has_stack && is_tracepoint && !drain->is_stopping;
    if (drops_stack)
        out = room_for(drain, size, drain->block_limit * 7 / 8);
    /* Once the events are disabled, nothing is lost by waiting. */
    if (!out && (!is_sample || drain->is_stopping))
        return false;
    if (!out) {
        struct bytes payload;
        perf_parse_origin(&drain->layout, record, &drain->last_drop, &payload);
        drain->last_drop_id = id;
        drain->has_dropped_tracepoints |= is_tracepoint;
        drain->untold_drops++;
        drain->dropped++;
        return true;
    }
    tell_of_drops(drain, out);
    if (has_stack) {
        put_trimmed(out, record, &sample, drops_stack ? 0 : SIZE_MAX);
    } else {
        put_header(out, record, record->body.size);
        buffer_put(out, record->body.data, record->body.size);
    }
    return true;
}

static void look_ahead(const struct drain *drain, struct source *source)
{
    struct record_origin origin;
    struct bytes payload;
    source->has_next = ring_peek(&source->ring, &source->next);
    if (source->has_next) {
        /* A stack copy's length, and the next record, lie in another page that this CPU has not seen. */
        __builtin_prefetch(source->next.body.data + source->next.body.size - WORD);
        perf_parse_origin(&drain->layout, &source->next, &origin, &payload);
        source->next_time = origin.time;
    }
}

/* Queues the records up to `horizon`, and gives false if the queue fills first. Whatever led to a record,
 * such as the mapping that it runs in, was published before its time. So with a horizon from before the
 * rings are looked at, no record is queued ahead of its cause. */
static bool merge_rings(struct drain *drain, uint64_t horizon)
{
    VEC_EACH (source, &drain->sources) {
        ring_refresh(&source->ring);
        look_ahead(drain, source);
    }
    for (;;) {
        struct source *oldest = NULL;
        VEC_EACH (source, &drain->sources)
            if (source->has_next && (!oldest || source->next_time < oldest->next_time))
                oldest = source;
        /* In a time namespace our clock lags the kernel's, so a time far ahead is no reason to wait. */
        if (!oldest || (oldest->next_time > horizon && oldest->next_time - horizon < NS_PER_SECOND))
            return true;
        if (!enqueue(drain, &oldest->next))
            return false;
        ring_consume(&oldest->ring, &oldest->next);
        look_ahead(drain, oldest);
    }
}

/* Each works only for a privileged user, and is no loss otherwise. */
static void run_promptly(void)
{
    const struct sched_param lowest_real_time = {.sched_priority = 1};
    if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &lowest_real_time) != 0)
        setpriority(PRIO_PROCESS, syscall(SYS_gettid), PRIO_MIN);
}

static bool merge_until_now(struct drain *drain)
{
    return merge_rings(drain, drain->layout.flags & ATTR_USE_CLOCKID ? clock_now() : UINT64_MAX);
}

bool drain_catch_up(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    const bool has_all = merge_until_now(drain);
    pthread_mutex_unlock(&drain->lock);
    return has_all;
}

/* Gives false once the drain is stopping. */
static bool drain_once(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    while (!drain->is_stopping && !merge_until_now(drain)) {
        eventfd_write(drain->ready_fd, 1);
        pthread_cond_wait(&drain->has_room, &drain->lock);
    }
    const bool goes_on = !drain->is_stopping;
    const bool has_records = drain->block_count;
    pthread_mutex_unlock(&drain->lock);
    if (has_records)
        eventfd_write(drain->ready_fd, 1);
    return goes_on;
}

static void *run(void *context)
{
    struct drain *drain = context;
    run_promptly();
    /* The first looks come soon, since they may show tasks so short that the events must be changed. */
    for (int wait_ms = FIRST_POLL_MS; drain_once(drain); wait_ms = MIN_OF(wait_ms + wait_ms / 4, POLL_MS)) {
        poll(drain->polled.items, drain->polled.count, wait_ms);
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
        return FAIL(error, STATUS_SYSTEM, "cannot start a thread: %s; raise `ulimit -u` or `ulimit -v`",
                    strerror(cause));
    return STATUS_OK;
}

int drain_fd(const struct drain *drain)
{
    return drain->ready_fd;
}

static void give_back(struct drain *drain, struct buffer *block)
{
    block->size = 0;
    if (drain->spare_count < BLOCKS_KEPT)
        drain->spares[drain->spare_count++] = *block;
    else
        buffer_free(block);
    *block = (struct buffer){0};
}

/* No thread fills the queue any longer, and no later record will tell of the last drops. */
static void queue_the_rest(struct drain *drain)
{
    merge_rings(drain, UINT64_MAX);
    struct buffer *out = drain->untold_drops ? room_for(drain, 0, drain->block_limit) : NULL;
    if (out)
        tell_of_drops(drain, out);
}

struct bytes drain_take(struct drain *drain)
{
    const bool is_first_call = !drain->taken.data;
    eventfd_t unused;
    if (is_first_call)
        eventfd_read(drain->ready_fd, &unused);
    pthread_mutex_lock(&drain->lock);
    if (!is_first_call)
        give_back(drain, &drain->taken);
    if (!drain->is_running && !drain->block_count)
        queue_the_rest(drain);
    if (is_first_call || !drain->is_running)
        drain->blocks_to_give = drain->block_count;
    if (drain->blocks_to_give) {
        drain->taken = drain->blocks[drain->first_block];
        drain->first_block = (drain->first_block + 1) % MOST_BLOCKS;
        drain->block_count--;
        drain->blocks_to_give--;
    }
    pthread_cond_signal(&drain->has_room);
    pthread_mutex_unlock(&drain->lock);
    return buffer_bytes(&drain->taken);
}

uint64_t drain_dropped(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    const uint64_t dropped = drain->dropped;
    pthread_mutex_unlock(&drain->lock);
    return dropped;
}

void drain_stop(struct drain *drain)
{
    if (!drain->is_running)
        return;
    pthread_mutex_lock(&drain->lock);
    drain->is_stopping = true;
    pthread_cond_signal(&drain->has_room);
    pthread_mutex_unlock(&drain->lock);
    eventfd_write(drain->stop_fd, 1);
    pthread_join(drain->thread, NULL);
    drain->is_running = false;
}
