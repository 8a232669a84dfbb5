#include "record/hardware/flight_log.h"

enum {
    MAX_SWITCHES = 1 << 16,
    FEWEST_RUNS_TO_PRUNE = 128
};

struct flight_entry {
    uint64_t time;
    uint64_t end; /* these four only for a run */
    uint32_t size;
    uint32_t queue;
    uint16_t flags;
    bool follows_missing_run;
    uint32_t cpu;
    uint32_t tid;
    thread_id thread;
    uint32_t segment; /* of the catalog that `thread` is from */
};

static struct catalog *catalog_of(const struct flight_log *log)
{
    return machine_config(log->machine)->catalog;
}

static uint64_t bytes_left(const struct flight_log *log, const struct flight_entry *run)
{
    return aux_buffers_left(log->buffers, &log->buffers->queues.items[run->queue], run->end, run->size);
}

static void drop_overwritten(struct flight_log *log)
{
    size_t kept = 0;
    bool misses_run = false;
    VEC_EACH (run, &log->runs) {
        if (bytes_left(log, run)) {
            run->follows_missing_run |= misses_run;
            log->runs.items[kept++] = *run;
        }
        misses_run = !bytes_left(log, run);
    }
    log->misses_run |= misses_run;
    log->runs.count = log->runs_after_pruning = kept;
}

static bool hold_switch(struct flight_entries *switches, const struct flight_entry *entry)
{
    if (switches->count == MAX_SWITCHES) {
        switches->count /= 2;
        memcpy(switches->items, switches->items + switches->count, switches->count * sizeof *entry);
    }
    return VEC_PUSH(switches, *entry);
}

bool flight_log_hold(struct flight_log *log, const struct event *event)
{
    const struct catalog *catalog = catalog_of(log);
    struct flight_entry entry = {.time = event->time,
                                 .cpu = event->cpu,
                                 .tid = catalog->threads.items[event->thread].tid,
                                 .thread = event->thread,
                                 .segment = catalog->segment};
    if (event->kind == EVENT_SWITCH)
        return event->context_switch.kind != SWITCH_IN || hold_switch(&log->switches, &entry);
    if (log->runs.count >= 2 * log->runs_after_pruning + FEWEST_RUNS_TO_PRUNE)
        drop_overwritten(log);
    entry.queue = event->aux.queue;
    entry.end = event->aux.offset; /* so it is, in a buffer that is overwritten */
    entry.flags = event->aux.flags;
    entry.size = MIN_OF(event->aux.absent_bytes, UINT32_MAX);
    entry.follows_missing_run = log->misses_run;
    log->misses_run = false;
    return VEC_PUSH(&log->runs, entry);
}

static struct event event_of(const struct flight_log *log, const struct flight_entry *entry,
                             enum event_kind kind)
{
    struct event event = {.kind = kind, .thread = entry->thread, .cpu = entry->cpu, .time = entry->time};
    if (entry->segment != catalog_of(log)->segment) {
        struct task *task = tasks_find(machine_tasks(log->machine), entry->tid);
        event.thread = task ? task_thread(task, catalog_of(log)) : 0;
    }
    return event;
}

/* The buffers reach back to different times, so any thread may have run in a run that is gone. `unbroken`
 * holds the threads that have been seen since the last such run. */
static enum status save_run(struct flight_log *log, const struct flight_entry *run, struct map *unbroken,
                            const struct event_sink *sink, struct error *error)
{
    const uint64_t size = bytes_left(log, run);
    if (run->follows_missing_run || size < run->size)
        map_clear(unbroken);
    struct event event = event_of(log, run, EVENT_AUX);
    event.aux.queue = run->queue;
    event.aux.offset = run->end - size;
    event.aux.flags = run->flags | (map_get(unbroken, run->tid) ? 0 : AUX_PARTIAL);
    event.aux.data = aux_buffers_read(log->buffers, &log->buffers->queues.items[run->queue], run->end, size);
    if (event.aux.data.size < size || !map_set(unbroken, run->tid, 1))
        return FAIL_NO_MEMORY(error);
    return sink_accept(sink, &event, error);
}

enum status flight_log_save(struct flight_log *log, const struct event_sink *sink, struct error *error)
{
    drop_overwritten(log);
    VEC_EACH (entry, &log->switches) {
        const struct event event = event_of(log, entry, EVENT_SWITCH);
        TRY(sink_accept(sink, &event, error));
    }
    struct map unbroken = {0};
    enum status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < log->runs.count; i++)
        status = save_run(log, &log->runs.items[i], &unbroken, sink, error);
    map_free(&unbroken);
    log->runs.count = log->switches.count = log->runs_after_pruning = 0;
    return status;
}

void flight_log_free(struct flight_log *log)
{
    VEC_FREE(&log->runs);
    VEC_FREE(&log->switches);
}
