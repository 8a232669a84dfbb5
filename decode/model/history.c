#include "decode/model/history.h"

enum {
    MAX_CPUS = 8192,
    MAX_REVISIONS = 4096, /* later changes apply to the newest epoch in place */
    SHORT_EPOCHS = 8,     /* of each process, in a short history */
    SHORT_SWITCHES = 1 << 16
};

struct cpu_switches {
    VEC(struct switch_in) all;
};

static void forget_old_epoch(struct history *history, struct epoch *oldest_kept)
{
    for (unsigned kept = 1; kept < SHORT_EPOCHS && oldest_kept->previous; kept++)
        oldest_kept = history_epoch(history, oldest_kept->previous);
    struct epoch *old = history_epoch(history, oldest_kept->previous);
    if (old && !old->is_inherited)
        address_space_free(&old->mappings);
    oldest_kept->previous = 0;
}

uint32_t history_start(struct history *history, uint32_t pid, uint64_t time, uint32_t model)
{
    const uint32_t id = history->epochs.count + 1;
    const struct epoch epoch = {.owner = model ? history_epoch(history, model)->owner : id,
                                .previous = history_newest(history, pid),
                                .program = id,
                                .since = time,
                                .is_kernel = pid == KERNEL_PID};
    if (!VEC_PUSH(&history->epochs, epoch) || !map_set(&history->newest_by_pid, pid, id))
        return 0;
    if (epoch.previous) {
        history_epoch(history, epoch.previous)->next = id;
        history->last_change = MAX_OF(history->last_change, time);
    }
    if (history->is_short)
        forget_old_epoch(history, history_epoch(history, id));
    return id;
}

uint32_t history_revise(struct history *history, uint32_t pid, uint64_t time)
{
    const uint32_t newest = history_newest(history, pid);
    if (!newest)
        return history_start(history, pid, 0, 0);
    const struct epoch old = *history_epoch(history, newest);
    if (old.revisions >= MAX_REVISIONS && !history->is_short)
        return newest;
    const uint32_t id = history_start(history, pid, time, newest);
    if (id) {
        struct epoch *epoch = history_epoch(history, id);
        epoch->revisions = old.revisions + 1;
        epoch->program = old.program;
        epoch->main_thread = old.main_thread;
    }
    return id;
}

static bool learn_mapping(struct history *history, uint32_t pid, const struct event *event)
{
    const struct mapping mapping = {event->map.start, event->map.end, event->map.offset,
                                    image_set_get(history->catalog->images, event->map.image)};
    if (!mapping.image)
        return true;
    uint32_t id = history_newest(history, pid);
    if (!id || address_space_would_replace(history_space(history, id), &mapping))
        id = history_revise(history, pid, event->time);
    struct epoch *epoch = history_epoch(history, id);
    if (!epoch || (epoch->owner != id && !address_space_copy(&epoch->mappings, history_space(history, id))))
        return false;
    epoch->owner = id;
    return address_space_map(&epoch->mappings, &mapping);
}

static bool learn_fork(struct history *history, uint32_t pid, const struct event *event)
{
    const uint32_t model = history_newest(history, event->fork.parent_pid);
    if (pid == event->fork.parent_pid || (!model && !history_newest(history, pid)))
        return true;
    struct epoch *child = history_epoch(history, history_start(history, pid, event->time, model));
    if (child && model)
        child->has_run = history_epoch(history, child->owner)->is_inherited = true;
    return child;
}

static bool learn_thread(struct history *history, thread_id id)
{
    const struct thread *thread = &history->catalog->threads.items[id];
    if (thread->input != history->catalog->input)
        return true;
    const uint32_t known = map_get(&history->thread_index, thread->tid);
    const size_t number = known ? known : history->threads.count + 1;
    if (!VEC_EXTEND_TO(&history->threads, number) || !map_set(&history->thread_index, thread->tid, number))
        return false;
    history->threads.items[number - 1] = (struct known_thread){thread->pid, id};
    return true;
}

/* A thread that was running before the recording began may be in the catalog, and yet in no event. */
static bool learn_threads(struct history *history, thread_id current)
{
    const struct catalog *catalog = history->catalog;
    if (history->segment != catalog->segment) {
        history->segment = catalog->segment;
        history->threads_seen = 0;
        VEC_EACH (thread, &history->threads)
            thread->latest = 0;
        VEC_EACH (epoch, &history->epochs)
            epoch->main_thread = 0;
    }
    for (; history->threads_seen < catalog->threads.count; history->threads_seen++)
        if (history->threads_seen && !learn_thread(history, history->threads_seen))
            return false;
    return !current || learn_thread(history, current);
}

bool history_learn(struct history *history, const struct event *event)
{
    const struct thread *thread = &history->catalog->threads.items[event->thread];
    bool is_learnt = learn_threads(history, event->thread);
    if (event->kind == EVENT_MAP)
        is_learnt &= learn_mapping(history, event->thread ? thread->pid : KERNEL_PID, event);
    else if (event->kind == EVENT_FORK)
        is_learnt &= learn_fork(history, thread->pid, event);
    else if (event->kind == EVENT_EXEC && history_newest(history, thread->pid))
        is_learnt &= history_start(history, thread->pid, event->time, 0) != 0;
    struct epoch *epoch = history_epoch(history, history_newest(history, thread->pid));
    if (epoch && event->thread && thread->pid == thread->tid)
        epoch->main_thread = event->thread;
    return is_learnt;
}

bool history_add_switch(struct history *history, const struct event *event)
{
    if (event->cpu >= MAX_CPUS)
        return true;
    if (!VEC_EXTEND_TO(&history->cpus, event->cpu + 1))
        return false;
    struct cpu_switches *cpu = &history->cpus.items[event->cpu];
    if (history->is_short && cpu->all.count >= SHORT_SWITCHES)
        history_forget_switches(history, event->cpu, cpu->all.items[SHORT_SWITCHES / 2].time);
    history->last_switch = event->time;
    return VEC_PUSH(&cpu->all,
                    (struct switch_in){event->time, history->catalog->threads.items[event->thread].tid});
}

const struct switch_in *history_running(const struct history *history, uint32_t cpu, uint64_t time)
{
    if (cpu >= history->cpus.count)
        return NULL;
    const struct cpu_switches *known = &history->cpus.items[cpu];
    const size_t past = UPPER_BOUND(i, known->all.count, known->all.items[i].time > time);
    return past ? &known->all.items[past - 1] : NULL;
}

void history_forget_switches(struct history *history, uint32_t cpu, uint64_t time)
{
    const struct switch_in *first_kept = history_running(history, cpu, time);
    if (!first_kept)
        return;
    struct cpu_switches *known = &history->cpus.items[cpu];
    known->all.count -= first_kept - known->all.items;
    memmove(known->all.items, first_kept, known->all.count * sizeof *first_kept);
}

const struct known_thread *history_thread(const struct history *history, uint32_t tid)
{
    const uint32_t number = map_get(&history->thread_index, tid);
    return number ? &history->threads.items[number - 1] : NULL;
}

const struct mapping *history_mapping(const struct history *history, uint32_t epoch, uint64_t address)
{
    return epoch ? address_space_find(history_space(history, epoch), address) : NULL;
}

void history_free(struct history *history)
{
    VEC_EACH (epoch, &history->epochs)
        address_space_free(&epoch->mappings);
    VEC_EACH (cpu, &history->cpus)
        VEC_FREE(&cpu->all);
    VEC_FREE(&history->epochs);
    VEC_FREE(&history->cpus);
    VEC_FREE(&history->threads);
    map_free(&history->newest_by_pid);
    map_free(&history->thread_index);
}
