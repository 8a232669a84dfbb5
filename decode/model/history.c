#include "decode/model/history.h"

enum {
    MAX_EPOCHS = 8,
    MAX_CPUS = 4096
};

/* A time in which a process only added mappings. */
struct epoch {
    uint64_t since;
    struct address_space space;
    thread_id main_thread; /* under the name that it had before an exec ended the epoch; otherwise 0 */
};

struct process_history {
    VEC(struct epoch) epochs; /* the oldest first; never empty */
};

struct turn {
    uint64_t since;
    thread_id thread;
};

struct cpu_history {
    VEC(struct turn) turns;
};

static struct process_history *find_process(const struct history *history, uint32_t pid)
{
    const uint32_t place = map_get(&history->process_by_pid, pid);
    return place && history->processes.items ? &history->processes.items[place - 1] : NULL;
}

static struct epoch *epoch_at(const struct history *history, uint32_t pid, uint64_t time)
{
    const struct process_history *process = find_process(history, pid);
    if (!process || !process->epochs.items)
        return NULL;
    struct epoch *epoch = &process->epochs.items[process->epochs.count - 1];
    while (time && epoch->since > time && epoch > process->epochs.items)
        epoch--;
    return epoch;
}

static bool push_epoch(struct history *history, uint32_t pid, const struct epoch *epoch)
{
    struct process_history *process = find_process(history, pid);
    if (!process) {
        const size_t count = history->processes.count + 1;
        if (!VEC_EXTEND_TO(&history->processes, count) || !map_add(&history->process_by_pid, pid, count))
            return false;
        process = &history->processes.items[count - 1];
    }
    if (process->epochs.count == MAX_EPOCHS) {
        address_space_free(&process->epochs.items[0].space);
        memmove(process->epochs.items, process->epochs.items + 1, --process->epochs.count * sizeof *epoch);
    }
    return VEC_PUSH(&process->epochs, *epoch);
}

/* With the mappings of `from`, if there is one. NULL when memory runs out. */
static struct epoch *start_epoch(struct history *history, uint32_t pid, uint64_t time,
                                 const struct epoch *from)
{
    struct epoch epoch = {.since = time};
    if ((!from || address_space_copy(&epoch.space, &from->space)) && push_epoch(history, pid, &epoch))
        return epoch_at(history, pid, 0);
    address_space_free(&epoch.space);
    history->catalog->failed = true;
    return NULL;
}

static void learn_mapping(struct history *history, const struct event *event)
{
    const struct mapping mapping = {event->map.start, event->map.end, event->map.offset,
                                    image_set_get(history->catalog->images, event->map.image)};
    if (!mapping.image)
        return;
    struct address_space *space = &history->modules;
    if (event->thread) {
        const uint32_t pid = history->catalog->threads.items[event->thread].pid;
        struct epoch *epoch = epoch_at(history, pid, 0);
        if (!epoch || address_space_would_replace(&epoch->space, &mapping))
            epoch = start_epoch(history, pid, event->time, epoch);
        space = epoch ? &epoch->space : NULL;
    } else if (mapping.image->identity.kind == IMAGE_KERNEL) {
        history->kernel = mapping;
        return;
    }
    history->catalog->failed |= !space || !address_space_map(space, &mapping);
}

/* A recorder's catalog restarts, and its threads' ids with it. */
static void forget_old_threads(struct history *history)
{
    if (history->segment == history->catalog->segment)
        return;
    history->segment = history->catalog->segment;
    history->earlier_threads.count = 0;
    map_clear(&history->thread_by_tid);
    VEC_EACH (cpu, &history->cpus)
        cpu->turns.count = 0;
    VEC_EACH (process, &history->processes)
        VEC_EACH (epoch, &process->epochs)
            epoch->main_thread = 0;
}

static void learn_threads(struct history *history)
{
    struct catalog *catalog = history->catalog;
    for (thread_id id = history->earlier_threads.count; id < catalog->threads.count && !catalog->failed;
         id++) {
        const uint32_t tid = catalog->threads.items[id].tid;
        catalog->failed |= !VEC_PUSH(&history->earlier_threads, map_get(&history->thread_by_tid, tid)) ||
                           (id && !map_set(&history->thread_by_tid, tid, id));
    }
}

static void learn_exec(struct history *history, const struct event *event, uint32_t pid)
{
    learn_threads(history);
    struct epoch *ending = epoch_at(history, pid, 0);
    if (ending && event->thread < history->earlier_threads.count)
        ending->main_thread = history->earlier_threads.items[event->thread];
    start_epoch(history, pid, event->time, NULL);
}

static void learn_turn(struct history *history, const struct event *event)
{
    if (event->cpu < MAX_CPUS)
        history->catalog->failed |=
            !VEC_EXTEND_TO(&history->cpus, event->cpu + 1) ||
            !VEC_PUSH(&history->cpus.items[event->cpu].turns, (struct turn){event->time, event->thread});
}

void history_learn(struct history *history, const struct event *event)
{
    const uint32_t pid = history->catalog->threads.items[event->thread].pid;
    forget_old_threads(history);
    if (event->kind == EVENT_MAP)
        learn_mapping(history, event);
    else if (event->kind == EVENT_EXEC)
        learn_exec(history, event, pid);
    else if (event->kind == EVENT_FORK && event->fork.parent_pid != pid)
        start_epoch(history, pid, event->time, epoch_at(history, event->fork.parent_pid, 0));
    else if (event->kind == EVENT_AUX_START ||
             (event->kind == EVENT_SWITCH && event->context_switch.kind == SWITCH_IN))
        learn_turn(history, event);
}

void history_free(struct history *history)
{
    VEC_EACH (process, &history->processes) {
        VEC_EACH (epoch, &process->epochs)
            address_space_free(&epoch->space);
        VEC_FREE(&process->epochs);
    }
    VEC_EACH (cpu, &history->cpus)
        VEC_FREE(&cpu->turns);
    VEC_FREE(&history->processes);
    VEC_FREE(&history->cpus);
    VEC_FREE(&history->earlier_threads);
    map_free(&history->process_by_pid);
    map_free(&history->thread_by_tid);
    address_space_free(&history->modules);
}

thread_id history_thread(struct history *history, uint32_t tid, uint64_t time)
{
    learn_threads(history);
    const struct epoch *epoch = epoch_at(history, tid, time);
    return epoch && epoch->main_thread ? epoch->main_thread : map_get(&history->thread_by_tid, tid);
}

thread_id history_running(const struct history *history, uint32_t cpu, uint64_t time)
{
    if (cpu >= history->cpus.count)
        return 0;
    const struct cpu_history *known = &history->cpus.items[cpu];
    const size_t low = UPPER_BOUND(i, known->turns.count, time && known->turns.items[i].since > time);
    return low ? known->turns.items[low - 1].thread : 0;
}

void history_forget_switches(struct history *history, uint32_t cpu)
{
    struct cpu_history *known = cpu < history->cpus.count ? &history->cpus.items[cpu] : NULL;
    if (known && known->turns.count) {
        known->turns.items[0] = known->turns.items[known->turns.count - 1];
        known->turns.count = 1;
    }
}

const struct mapping *history_user_mapping(const struct history *history, uint32_t pid, uint64_t address,
                                           uint64_t time)
{
    const struct epoch *epoch = epoch_at(history, pid, time);
    return epoch ? address_space_find(&epoch->space, address) : NULL;
}

const struct mapping *history_kernel_mapping(const struct history *history, uint64_t address)
{
    const struct mapping *module = address_space_find(&history->modules, address);
    if (module)
        return module;
    return history->kernel.image ? &history->kernel : NULL;
}
