/* Blocked time: from a thread's leaving the CPU to its return, under the stack that it left with. */
#include "decode/machine/machine_state.h"

static bool begin(const struct machine *machine, struct task *task, const struct record_origin *origin)
{
    /* A sample that waited for its deferred chain comes after the thread is back. */
    if (!machine->follows_off_cpu || task->tid == 0 || task->has_exited || origin->time < task->on_cpu_since)
        return false;
    task->off_cpu_since = origin->time;
    task->off_cpu_cpu = origin->cpu;
    return true;
}

void off_cpu_note_stack(const struct machine *machine, struct task *task, const struct record_origin *origin,
                        const struct sample *sample)
{
    if (!begin(machine, task, origin))
        return;
    task->off_cpu_stack = sample->stack;
    task->off_cpu_address = sample->address;
}

void off_cpu_leave(const struct machine *machine, struct task *task, const struct record_origin *origin)
{
    /* Having left twice, it came back unseen in between, and nobody can say when. */
    if (task->has_left_cpu)
        task->off_cpu_address = task->off_cpu_stack = 0;
    /* With a stack, the time off the CPU began at the sample that came just before. */
    if (!task->off_cpu_stack)
        begin(machine, task, origin);
    task->has_left_cpu = true;
}

enum status off_cpu_end(struct machine *machine, struct task *task, uint64_t time, struct error *error)
{
    task->has_left_cpu = false;
    task->on_cpu_since = MAX_OF(task->on_cpu_since, time);
    const uint64_t since = task->off_cpu_since;
    if (!since)
        return STATUS_OK;
    const struct event event = {
        .kind = EVENT_SAMPLE,
        .thread = task_thread(task, machine->config.catalog),
        .cpu = task->off_cpu_cpu,
        .time = since,
        .sample = {machine->off_cpu_type, task->off_cpu_stack ? task->off_cpu_stack : CUT_NO_STACK,
                   task->off_cpu_address, time - since, NULL},
    };
    task->off_cpu_since = task->off_cpu_address = task->off_cpu_stack = 0;
    return time > since ? machine_emit(machine, &event, error) : STATUS_OK;
}

struct saved_frames {
    struct frame *items;
    size_t count;
    size_t capacity;
};

/* Saves a stack leaf first, then its root as the offset of one more frame. Gives the number of real frames.
 */
static stack_id save_stack(struct catalog *catalog, stack_id stack, struct saved_frames *saved)
{
    const uint32_t depth = catalog->stacks.items[stack].depth;
    if (!VEC_RESERVE(saved, depth + 1) || !saved->items) {
        catalog->failed = true;
        return 0;
    }
    for (; stack >= CUT_LIMIT; stack = catalog->stacks.items[stack].parent) {
        saved->items[saved->count] = catalog->frames.items[catalog->stacks.items[stack].frame];
        saved->items[saved->count++].function = 0;
    }
    saved->items[saved->count++] = (struct frame){.offset = stack};
    return depth;
}

static stack_id restore_stack(struct catalog *catalog, uint32_t depth, struct saved_frames *saved)
{
    stack_id stack = saved->items[--saved->count].offset;
    while (depth--)
        stack = catalog_stack(catalog, stack, catalog_frame(catalog, &saved->items[--saved->count]));
    return stack;
}

enum status machine_restart_catalog(struct machine *machine, struct error *error)
{
    struct catalog *catalog = machine->config.catalog;
    struct task **tasks = machine->tasks.tasks.items;
    const size_t count = machine->tasks.tasks.count;
    struct saved_frames saved = {0};
    /* Across the restart, each task holds its stack's depth in place of its id. */
    for (size_t i = 0; i < count; i++)
        tasks[i]->off_cpu_stack = save_stack(catalog, tasks[i]->off_cpu_stack, &saved);
    catalog_restart(catalog);
    for (size_t i = count; i-- > 0;)
        tasks[i]->off_cpu_stack =
            catalog->failed || !saved.items ? 0 : restore_stack(catalog, tasks[i]->off_cpu_stack, &saved);
    VEC_FREE(&saved);
    return catalog->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}
