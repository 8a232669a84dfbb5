/* Waits: from a thread's leaving the CPU to its return, under the stack that it left with. */
#include "decode/machine/machine_state.h"

enum {
    LONGEST_LAG_TICKS = 16
};

static bool can_wait(const struct machine *machine, const struct task *task)
{
    return machine->follows_off_cpu && !machine->is_paused && task->tid != 0 && !task->has_exited &&
           !task->is_ignored;
}

static bool begin(const struct machine *machine, struct task *task, const struct record_origin *origin)
{
    /* A sample that waited for its deferred chain comes after the thread is back. */
    if (!can_wait(machine, task) || origin->time < task->on_cpu_since)
        return false;
    task->wait.since = MAX_OF(origin->time, machine->resumed_at);
    task->wait.cpu = origin->cpu;
    return true;
}

void off_cpu_note_stack(const struct machine *machine, struct task *task, const struct record_origin *origin,
                        const struct sample *sample)
{
    if (!begin(machine, task, origin))
        return;
    catalog_unpin(machine->config.catalog, task->wait.pin);
    task->wait.pin = catalog_pin(machine->config.catalog, sample->stack);
    task->wait.address = sample->address;
}

static void drop_stack(const struct machine *machine, struct task *task)
{
    catalog_unpin(machine->config.catalog, task->wait.pin);
    task->wait.pin = 0;
}

void off_cpu_note_run(struct machine *machine, struct task *task, uint64_t until, uint64_t sampled_time)
{
    if (!machine->first_clock || !machine->waits_start_at_switch)
        return;
    const uint64_t since = MAX_OF(task->on_cpu_since, task->run_noted_until);
    const uint64_t ran = since && until > since ? MIN_OF(until - since, NS_PER_SECOND) : 0;
    /* Time that the clock has left out, as in the kernel, must not hide a later lead. */
    const int64_t least =
        -LONGEST_LAG_TICKS *
        (int64_t)MIN_OF(machine->streams.items[machine->first_clock - 1].tick, NS_PER_SECOND);
    machine->clock_lead =
        MAX_OF(machine->clock_lead + (int64_t)MIN_OF(sampled_time, NS_PER_SECOND) - (int64_t)ran, least);
    task->run_noted_until = until;
}

/* A thread's clock runs for a part of each switch, which its records give to the wait. It must count once. */
static uint64_t without_switch(struct machine *machine, const struct task *task, uint64_t end)
{
    if (!machine->waits_start_at_switch || machine->clock_lead <= 0 || !task->wait.since ||
        end <= task->wait.since)
        return end;
    const uint64_t overlap =
        MIN_OF(MIN_OF((uint64_t)machine->clock_lead, LONGEST_SWITCH_NS), (end - task->wait.since) / 2);
    machine->clock_lead -= (int64_t)overlap;
    return end - overlap;
}

void off_cpu_leave(struct machine *machine, struct task *task, const struct record_origin *origin,
                   enum cut_reason without_stack, bool is_runnable)
{
    /* Having left twice, it came back unseen in between, and nobody can say when. */
    if (task->has_left_cpu)
        drop_stack(machine, task);
    else
        off_cpu_note_run(machine, task, origin->time, 0);
    if (!task->wait.pin || machine->waits_start_at_switch)
        begin(machine, task, origin);
    task->wait.without_stack = machine->is_paused ? CUT_EARLIER_WAIT : without_stack;
    task->wait.is_runnable = is_runnable;
    task->has_left_cpu = true;
}

static enum status emit_wait(struct machine *machine, struct task *task, uint32_t cpu, uint64_t end,
                             struct error *error)
{
    const struct open_wait wait = task->wait;
    if (!wait.since || end <= wait.since)
        return STATUS_OK;
    TRY(commands_announce(machine, task, wait.since, error));
    TRY(wakers_explain_wait(machine, task, cpu, end, error));
    const stack_id stack = catalog_pinned(machine->config.catalog, wait.pin);
    const struct event event = {
        .kind = EVENT_SAMPLE,
        .thread = task_thread(task, machine->config.catalog),
        .cpu = wait.cpu,
        .time = wait.since,
        .sample = {machine->off_cpu_type, stack ? stack : wait.without_stack, stack ? wait.address : 0,
                   end - wait.since, .detail = NULL},
    };
    return machine_emit(machine, &event, error);
}

enum status off_cpu_show(struct machine *machine, struct task *task, uint64_t time, struct error *error)
{
    return emit_wait(machine, task, NO_CPU, time, error);
}

enum status off_cpu_end(struct machine *machine, struct task *task, uint32_t cpu, uint64_t time,
                        struct error *error)
{
    const bool has_returned = task->has_left_cpu;
    if (has_returned || !machine->sees_switches)
        task->on_cpu_since = MAX_OF(task->on_cpu_since, time);
    task->has_left_cpu = false;
    if (task->wait.since || task->wait.pin) {
        TRY(emit_wait(machine, task, cpu, without_switch(machine, task, time), error));
        drop_stack(machine, task);
        task->wait.since = 0;
    }
    if (has_returned)
        wakers_forget(machine, task);
    return STATUS_OK;
}

void task_note_asleep(struct task *task)
{
    task->has_left_cpu = true;
    task->wait = (struct open_wait){.cpu = NO_CPU, .without_stack = CUT_EARLIER_WAIT};
}

enum status machine_pause(struct machine *machine, uint64_t time, struct error *error)
{
    machine->is_paused = true;
    VEC_EACH (task, &machine->tasks.tasks) {
        /* A thread that sleeps through the pause still has its stack afterwards. */
        TRY(off_cpu_show(machine, *task, time, error));
        (*task)->wait.since = 0;
        TRY(spans_end_all(machine, *task, time, SPAN_CUT, error));
    }
    return STATUS_OK;
}

void machine_resume(struct machine *machine, uint64_t time)
{
    machine->is_paused = false;
    machine->resumed_at = time;
    VEC_EACH (task, &machine->tasks.tasks)
        if ((*task)->has_left_cpu && can_wait(machine, *task))
            (*task)->wait.since = time;
}
