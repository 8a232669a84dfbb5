/* Who ended a thread's blocking, and who then kept it from a CPU. */
#include "decode/machine/machine_state.h" /* HOT FILE: the build compiles it for speed. */

enum {
    /* One wake-up may come from the CPU's event, from the waker's, and from that of the thread that it wakes.
     */
    LONGEST_ECHO_NS = 200000,
    LONGEST_LEAD_NS = 1000000, /* of a wake-up over the switch that it undoes */
    SHORTEST_DISPLACEMENT_NS = 50000
};

struct task_name task_name_of(uint32_t pid, uint32_t tid, struct bytes name)
{
    /* A task that is being reaped has no ids any more. */
    struct task_name task = {pid == UINT32_MAX ? 0 : pid, tid == UINT32_MAX ? 0 : tid, ""};
    struct cursor cursor = cursor_over(name);
    cursor_copy(&cursor, task.name, MIN_OF(name.size, sizeof task.name - 1));
    return task;
}

void wakers_note_switch(struct machine *machine, const struct record_origin *origin,
                        const struct task_name *previous, const struct task_name *next)
{
    if (origin->cpu >= MAX_CPUS || !VEC_EXTEND_TO(&machine->cpus, origin->cpu + 1))
        return;
    struct cpu_history *cpu = &machine->cpus.items[origin->cpu];
    const uint64_t start = cpu->has_switched ? cpu->current.start : machine->resumed_at;
    if (previous && start)
        cpu->runs[cpu->run_count++ % REMEMBERED_RUNS] = (struct cpu_run){start, origin->time, *previous};
    cpu->current = next ? (struct cpu_run){origin->time, UINT64_MAX, *next} : (struct cpu_run){0};
    cpu->has_switched = true;
}

/* Only the CPU's last switch has the name of a thread that is not followed. */
static struct task_name name_waker(const struct machine *machine, const struct task_sample *taken)
{
    const struct record_origin *origin = &taken->sample->origin;
    const char *name = taken->task ? taken->task->name : "";
    if (!*name && origin->cpu < machine->cpus.count &&
        machine->cpus.items[origin->cpu].current.task.tid == origin->tid)
        name = machine->cpus.items[origin->cpu].current.task.name;
    return task_name_of(origin->pid, origin->tid, bytes_of_string(name));
}

void wakers_forget(const struct machine *machine, struct task *task)
{
    catalog_unpin(machine->config.catalog, task->wake.pin);
    task->wake = (struct wake){0};
}

enum status wakers_note_waking(struct machine *machine, const struct task_sample *taken, struct task *woken,
                               enum wake_cause cause, struct error *error)
{
    const struct record_origin *origin = &taken->sample->origin;
    const bool has_stack =
        taken->task && taken->stream->config.role == STREAM_WAKINGS && cause != WAKE_BY_INTERRUPT;
    if (woken->wake.cause == cause && woken->wake.waker.tid == origin->tid &&
        origin->time - woken->wake.time < LONGEST_ECHO_NS && (woken->wake.pin || !has_stack))
        return STATUS_OK;
    stack_id stack = 0;
    if (has_stack)
        TRY(sample_stack(machine, taken, &stack, error));
    wakers_forget(machine, woken);
    woken->wake = (struct wake){origin->time, cause, name_waker(machine, taken),
                                catalog_pin(machine->config.catalog, stack)};
    return STATUS_OK;
}

static thread_id thread_of(struct machine *machine, const struct task_name *name)
{
    struct catalog *catalog = machine->config.catalog;
    struct task *task = machine_followed_task(machine, name->tid);
    if (task)
        return task_thread(task, catalog);
    const string_id text = catalog_name(catalog, name->name);
    return name->tid || text ? catalog_thread(catalog, &(struct thread){name->pid, name->tid, text, text, 0})
                             : 0;
}

/* The threads that ran while one was waiting for a CPU, and for how long each did. */
struct rivals {
    struct rival {
        const struct task_name *task;
        uint64_t time;
    } items[2 * (REMEMBERED_RUNS + 1)];
    size_t count;
    uint32_t own_tid;
    uint64_t start;
    uint64_t end;
};

static void add_run(struct rivals *rivals, const struct cpu_run *run)
{
    const uint64_t start = MAX_OF(run->start, rivals->start);
    const uint64_t end = MIN_OF(run->end, rivals->end);
    if (end <= start || run->task.tid == rivals->own_tid)
        return;
    size_t index = 0;
    while (index < rivals->count && rivals->items[index].task->tid != run->task.tid)
        index++;
    if (index == rivals->count)
        rivals->items[rivals->count++] = (struct rival){&run->task, 0};
    rivals->items[index].time += end - start;
}

static void add_cpu(struct rivals *rivals, const struct machine *machine, uint32_t cpu)
{
    if (cpu >= machine->cpus.count)
        return;
    const struct cpu_history *history = &machine->cpus.items[cpu];
    for (size_t i = 0; i < MIN_OF(history->run_count, REMEMBERED_RUNS); i++)
        add_run(rivals, &history->runs[i]);
    add_run(rivals, &history->current);
}

/* A preempted thread is queued on its old CPU, although another may take it in the end. Nobody is blamed if
 * the CPU idled for most of the time, or ran tasks that we cannot see. */
static thread_id find_displacer(struct machine *machine, const struct task *task, uint32_t cpu,
                                uint64_t start, uint64_t end)
{
    struct rivals rivals = {.own_tid = task->tid, .start = start, .end = end};
    add_cpu(&rivals, machine, task->wait.is_runnable || cpu == NO_CPU ? task->wait.cpu : cpu);
    if (!rivals.count)
        add_cpu(&rivals, machine, task->wait.is_runnable ? cpu : task->wait.cpu);
    const struct rival *longest = rivals.items;
    uint64_t total = 0;
    for (const struct rival *rival = rivals.items; rival < rivals.items + rivals.count; rival++) {
        longest = rival->time > longest->time ? rival : longest;
        total += rival->time;
    }
    return total > (end - start) / 4 ? thread_of(machine, longest->task) : 0;
}

/* A wake-up may come just before the switch that it undoes. But one that finds its thread still on the CPU
 * looks the same, so it counts only once the thread is back without another. */
static bool ends_wait(const struct wake *wake, uint64_t since, bool is_back)
{
    return wake->cause != WAKE_UNKNOWN && wake->time + (is_back ? LONGEST_LEAD_NS : 0) >= since;
}

enum status wakers_explain_wait(struct machine *machine, struct task *task, uint32_t cpu, uint64_t end,
                                struct error *error)
{
    const struct wake *wake = &task->wake;
    const uint64_t since = task->wait.since;
    struct wakeup wakeup = {end - since, .cause = WAKE_NEEDLESS};
    if (!task->wait.is_runnable) {
        if (!ends_wait(wake, since, cpu != NO_CPU))
            return STATUS_OK;
        wakeup = (struct wakeup){end - MIN_OF(MAX_OF(wake->time, since), end), wake->cause,
                                 wake->cause == WAKE_BY_INTERRUPT ? 0 : thread_of(machine, &wake->waker),
                                 catalog_pinned(machine->config.catalog, wake->pin), 0};
    }
    if (wakeup.runnable >= SHORTEST_DISPLACEMENT_NS)
        wakeup.displacer = find_displacer(machine, task, cpu, end - wakeup.runnable, end);
    return machine_emit_in(machine, task, &(struct record_origin){.cpu = task->wait.cpu, .time = since},
                           (struct event){EVENT_WAKEUP, .wakeup = wakeup}, error);
}
