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
    catalog_unpin(machine->config.catalog, task->off_cpu_pin);
    task->off_cpu_pin = catalog_pin(machine->config.catalog, sample->stack);
    task->off_cpu_address = sample->address;
}

static stack_id take_stack(const struct machine *machine, struct task *task)
{
    const stack_id stack = catalog_unpin(machine->config.catalog, task->off_cpu_pin);
    task->off_cpu_address = task->off_cpu_pin = 0;
    return stack;
}

void off_cpu_leave(const struct machine *machine, struct task *task, const struct record_origin *origin)
{
    /* Having left twice, it came back unseen in between, and nobody can say when. */
    if (task->has_left_cpu)
        take_stack(machine, task);
    /* With a stack, the time off the CPU began at the sample that came just before. */
    if (!task->off_cpu_pin)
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
    const uint64_t address = task->off_cpu_address;
    const stack_id stack = take_stack(machine, task);
    const struct event event = {
        .kind = EVENT_SAMPLE,
        .thread = task_thread(task, machine->config.catalog),
        .cpu = task->off_cpu_cpu,
        .time = since,
        .sample = {machine->off_cpu_type, stack ? stack : CUT_NO_STACK, address, time - since,
                   .detail = NULL},
    };
    task->off_cpu_since = 0;
    return time > since ? machine_emit(machine, &event, error) : STATUS_OK;
}
