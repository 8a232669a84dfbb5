#include "record/hardware/aux_index.h"

enum {
    MAX_SWITCHES = 1 << 16,
    FEWEST_RUNS_TO_PRUNE = 128
};

struct aux_entry {
    uint64_t time;
    uint64_t end; /* from here to `follows_missing_run`: only for a run */
    uint32_t size;
    uint32_t queue;
    uint16_t flags;
    bool follows_missing_run;
    uint32_t cpu;
    uint32_t tid;
    thread_id thread;
    uint32_t segment; /* of the catalog that `thread` is from */
};

static uint64_t bytes_left(const struct aux_index *index, const struct aux_entry *run)
{
    return aux_buffers_left(index->buffers, &index->buffers->queues.items[run->queue], run->end, run->size);
}

static void drop_overwritten(struct aux_index *index)
{
    size_t kept = 0;
    bool misses_run = false;
    VEC_EACH (run, &index->runs) {
        if (bytes_left(index, run)) {
            run->follows_missing_run |= misses_run;
            index->runs.items[kept++] = *run;
        }
        misses_run = !bytes_left(index, run);
    }
    index->misses_run |= misses_run;
    index->runs.count = index->runs_after_pruning = kept;
}

static bool hold_switch(struct aux_index *index, const struct aux_entry *entry)
{
    if (index->switches.count == MAX_SWITCHES) {
        index->switches.count /= 2;
        memcpy(index->switches.items, index->switches.items + index->switches.count,
               index->switches.count * sizeof *entry);
    }
    return VEC_PUSH(&index->switches, *entry);
}

bool aux_index_hold(struct aux_index *index, const struct event *event)
{
    const struct catalog *catalog = index->catalog;
    struct aux_entry entry = {.time = event->time,
                              .cpu = event->cpu,
                              .tid = catalog->threads.items[event->thread].tid,
                              .thread = event->thread,
                              .segment = catalog->segment};
    if (event->kind == EVENT_SWITCH)
        return event->context_switch.kind != SWITCH_IN || hold_switch(index, &entry);
    if (index->runs.count >= 2 * index->runs_after_pruning + FEWEST_RUNS_TO_PRUNE)
        drop_overwritten(index);
    entry.queue = event->aux.queue;
    entry.end = event->aux.offset; /* an overwritten buffer's records give a run's end */
    entry.flags = event->aux.flags;
    entry.size = MIN_OF(event->aux.absent_bytes, UINT32_MAX);
    entry.follows_missing_run = index->misses_run;
    index->misses_run = false;
    return VEC_PUSH(&index->runs, entry);
}

static struct event event_of(const struct aux_index *index, const struct aux_entry *entry,
                             enum event_kind kind)
{
    struct event event = {.kind = kind, .thread = entry->thread, .cpu = entry->cpu, .time = entry->time};
    if (entry->segment != index->catalog->segment) {
        struct task *task = tasks_find(index->tasks, entry->tid);
        event.thread = task ? task_thread(task, index->catalog) : 0;
    }
    return event;
}

/* The buffers reach back to different times, so any thread may have run in a run that is gone. `unbroken`
 * holds the threads that have been seen since the last such run. */
static enum status save_run(struct aux_index *index, const struct aux_entry *run, struct map *unbroken,
                            const struct event_sink *sink, struct error *error)
{
    const uint64_t size = bytes_left(index, run);
    if (run->follows_missing_run || size < run->size)
        map_clear(unbroken);
    struct event event = event_of(index, run, EVENT_AUX);
    event.aux.queue = run->queue;
    event.aux.offset = run->end - size;
    event.aux.flags = run->flags | (map_get(unbroken, run->tid) ? 0 : AUX_PARTIAL);
    event.aux.data =
        aux_buffers_read(index->buffers, &index->buffers->queues.items[run->queue], run->end, size);
    if (event.aux.data.size < size || !map_set(unbroken, run->tid, 1))
        return FAIL_NO_MEMORY(error);
    return sink_accept(sink, &event, error);
}

enum status aux_index_save(struct aux_index *index, const struct event_sink *sink, struct error *error)
{
    drop_overwritten(index);
    VEC_EACH (entry, &index->switches) {
        const struct event event = event_of(index, entry, EVENT_SWITCH);
        TRY(sink_accept(sink, &event, error));
    }
    struct map unbroken = {0};
    enum status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < index->runs.count; i++)
        status = save_run(index, &index->runs.items[i], &unbroken, sink, error);
    map_free(&unbroken);
    index->runs.count = index->switches.count = index->runs_after_pruning = 0;
    return status;
}

void aux_index_free(struct aux_index *index)
{
    VEC_FREE(&index->runs);
    VEC_FREE(&index->switches);
}
