/* Opening the perf sampler's events on its tasks and CPUs. */
#include "base/clock.h"
#include "base/file.h"
#include "decode/model/advice.h"
#include "record/events/trial.h"
#include "record/proc.h"
#include "record/sampler/perf_sampler.h"

enum {
    MAX_ATTACH_PASSES = 8,
    CPU_CHECK_MS = 250
};

static enum status watch_cpu(struct perf_sampler *perf, int cpu, struct error *error)
{
    const bool was_online = CPU_ISSET(cpu, &perf->online);
    if (was_online && open_events_check_cpu(&perf->events, cpu))
        return STATUS_OK;
    bool is_online;
    TRY(open_events_add_cpu(&perf->events, cpu, perf->context.plan->scope == SCOPE_SYSTEM, &is_online,
                            error));
    if (is_online)
        CPU_SET(cpu, &perf->online);
    else
        CPU_CLR(cpu, &perf->online);
    if (!perf->has_started || is_online == was_online || !CPU_ISSET(cpu, &perf->context.plan->cpus))
        return STATUS_OK;
    const struct event marker =
        marker_event(is_online ? MARKER_CPU_ONLINE : MARKER_CPU_OFFLINE, cpu, clock_now());
    return machine_emit(perf->context.machine, &marker, error);
}

enum status perf_watch_cpus(struct perf_sampler *perf, struct error *error)
{
    perf->next_cpu_check = clock_now() + CPU_CHECK_MS * NS_PER_MS;
    for (int cpu = 0; cpu < (int)perf->rings.fds.count; cpu++)
        if (cpu_rings_fd(&perf->rings, cpu))
            TRY(watch_cpu(perf, cpu, error));
    return STATUS_OK;
}

/* Gives the number of threads that were new. */
static enum status attach_new_threads(struct perf_sampler *perf, struct map *attached, size_t *added,
                                      struct error *error)
{
    struct target_list threads = {0};
    enum status status =
        targets_list_threads(&perf->context.plan->targets, &threads) ? STATUS_OK : FAIL_NO_MEMORY(error);
    *added = 0;
    for (size_t i = 0; status == STATUS_OK && i < threads.count; i++) {
        const uint32_t tid = threads.items[i].tid;
        if (map_get(attached, tid))
            continue;
        ++*added;
        status = map_add(attached, tid, 1) ? open_events_add_thread(&perf->events, (int)tid, error)
                                           : FAIL_NO_MEMORY(error);
    }
    VEC_FREE(&threads);
    return status;
}

/* A thread born meanwhile has inherited all of its parent's events, or some, or none. So each gets its own
 * too, until a pass finds no more, and the machine counts only one of each pair. */
static enum status attach_threads(struct perf_sampler *perf, struct error *error)
{
    struct map attached = {0};
    size_t added = 1;
    enum status status = STATUS_OK;
    for (unsigned pass = 0; status == STATUS_OK && added && pass < MAX_ATTACH_PASSES; pass++) {
        status = attach_new_threads(perf, &attached, &added, error);
        perf->events.may_repeat = true;
        machine_config(perf->context.machine)->threads_attached_twice |= pass > 0 && added;
    }
    perf->events.may_repeat = false;
    map_free(&attached);
    return status;
}

/* Comes after the events are open: what changes from here on is in the rings, and is replayed over this. */
static enum status load_running(struct perf_sampler *perf, struct error *error)
{
    const struct record_plan *plan = perf->context.plan;
    struct target_list everything = {0};
    enum status status = plan->scope != SCOPE_SYSTEM || targets_list_all_processes(&everything)
                             ? STATUS_OK
                             : FAIL_NO_MEMORY(error);
    const struct target_list *processes = plan->scope == SCOPE_SYSTEM ? &everything : &plan->targets;
    for (size_t i = 0; status == STATUS_OK && i < processes->count; i++)
        if (!tasks_find(machine_tasks(perf->context.machine), processes->items[i].pid))
            status = proc_load_process(perf->context.machine, processes->items[i].pid, 0, error);
    VEC_FREE(&everything);
    return status;
}

/* A thread that sleeps all along never switches, so only /proc tells that it waits. */
static void mark_threads(const struct perf_sampler *perf)
{
    VEC_EACH (task, &machine_tasks(perf->context.machine)->tasks) {
        const struct target thread = {(*task)->process->pid, (*task)->tid};
        struct proc_stat stat;
        (*task)->is_ignored = !targets_include(&perf->context.plan->targets, thread);
        if (perf->context.plan->follows_waits && proc_read_stat(thread.pid, thread.tid, &stat) &&
            !strchr("RZX", stat.state))
            task_note_asleep(*task);
    }
}

/* The command gets its name here, since its first samples come before the record that names it. */
static enum status attach_command(struct perf_sampler *perf, struct error *error)
{
    const struct launched_command *command = perf->context.command;
    struct task *task = tasks_get(machine_tasks(perf->context.machine), command->pid, command->pid);
    if (!task)
        return FAIL_NO_MEMORY(error);
    task_rename(task, bytes_of_string(file_base_name(command->name)));
    return open_events_add_thread(&perf->events, command->pid, error);
}

enum status perf_attach(struct perf_sampler *perf, struct error *error)
{
    const struct record_plan *plan = perf->context.plan;
    perf->watches_cpus = plan->scope == SCOPE_SYSTEM;
    for (size_t index = 0; index < perf->plan.list.specs.count; index++) {
        const bool is_cpu_wide = perf->plan.list.specs.items[index].is_cpu_wide;
        perf->sees_other_tasks |= is_cpu_wide && index < perf->plan.user_count && plan->scope != SCOPE_SYSTEM;
        perf->watches_cpus |= is_cpu_wide;
    }
    if (plan->scope == SCOPE_COMMAND)
        TRY(attach_command(perf, error));
    if (plan->scope == SCOPE_TARGETS)
        TRY(attach_threads(perf, error));
    if (perf->watches_cpus)
        TRY(perf_watch_cpus(perf, error));
    if (!open_events_has_samplers(&perf->events))
        return FAIL(error, STATUS_NOT_FOUND,
                    "there is nothing left to record: the tasks have exited, or the CPUs are offline");
    TRY(load_running(perf, error));
    if (plan->scope == SCOPE_TARGETS)
        mark_threads(perf);
    return STATUS_OK;
}

int perf_task_to_try(const struct sampler_context *context)
{
    if (context->plan->scope == SCOPE_SYSTEM)
        return WHOLE_CPU;
    if (context->plan->scope == SCOPE_COMMAND)
        return context->command->pid;
    /* The last thread, since a main thread may be a zombie. */
    struct target_list threads = {0};
    targets_list_threads(&context->plan->targets, &threads);
    struct proc_stat stat;
    uint32_t tid = context->plan->targets.items[0].pid;
    for (size_t i = threads.count; i-- > 0 && !(proc_read_stat(tid, tid, &stat) && stat.state != 'Z');)
        tid = threads.items[i].tid;
    VEC_FREE(&threads);
    return (int)tid;
}

enum status perf_use_whole_cpus(struct perf_sampler *perf, struct error *error)
{
    struct event_list *list = &perf->plan.list;
    bool has_any = false;
    /* Events that were opened twice are told apart by their ids, which new ones would upset. */
    if (perf->sees_other_tasks || machine_config(perf->context.machine)->threads_attached_twice)
        return STATUS_OK;
    for (size_t index = 0; index < perf->plan.user_count; index++) {
        struct event_spec *spec = &list->specs.items[index];
        struct perf_attr attr = spec->attr;
        attr.flags &= ~(ATTR_INHERIT | ATTR_INHERIT_THREAD | ATTR_ENABLE_ON_EXEC);
        /* Only a clock ticks in an idle CPU, and Arm's PMU refuses the flag. */
        attr.flags |= attr_is_clock(&attr) ? ATTR_EXCLUDE_IDLE : 0;
        if (!event_samples_cpu_time(spec) || !event_list_is_alone(list, index) ||
            trial_errno(&attr, trial_placement(&spec->cpus, WHOLE_CPU)) != 0)
            continue;
        open_events_close_spec(&perf->events, index);
        spec->attr = attr;
        spec->is_cpu_wide = has_any = true;
    }
    if (!has_any)
        return STATUS_OK;
    /* A CPU's events are opened together. */
    for (size_t index = perf->plan.user_count; index < list->specs.count; index++)
        if (list->specs.items[index].is_cpu_wide)
            open_events_close_spec(&perf->events, index);
    perf->sampler.on_cpu.is_on_whole_cpus = event_plan_on_cpu(&perf->plan)->is_cpu_wide;
    perf->watches_cpus = perf->sees_other_tasks = true;
    cpu_set_online(&perf->online);
    catalog_set_number(machine_config(perf->context.machine)->catalog, FACT_WHOLE_CPUS_SINCE, clock_now());
    return perf_watch_cpus(perf, error);
}
