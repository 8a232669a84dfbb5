/* Sampling with perf events: attaching to the targets, and feeding the machine from the drain. */
#include "base/clock.h"
#include "base/file.h"
#include "decode/model/advice.h"
#include "record/hardware/hardware_trace.h"
#include "record/memory.h"
#include "record/proc.h"
#include "record/sampler/sampler.h"

#include <errno.h>

enum {
    MAX_ATTACH_PASSES = 8,
    CPU_CHECK_MS = 250
};

struct perf_sampler {
    struct sampler sampler;
    struct sampler_context context;
    struct event_plan plan;
    struct drain *drain;
    struct cpu_rings rings;
    struct open_events events;
    struct hardware_trace *trace; /* or NULL */
    bool has_started;
    bool watches_cpus;
    bool sees_other_tasks; /* some event watches whole CPUs for the sake of a few tasks */
    cpu_set_t online;
    uint64_t next_cpu_check;
    uint64_t reported_lost;
    uint64_t busy_time_at_start;
};

static struct perf_sampler *perf_of(struct sampler *sampler)
{
    return (struct perf_sampler *)sampler;
}

static bool is_of_another_task(const struct perf_sampler *perf, const struct perf_record *record)
{
    struct machine *machine = perf->context.machine;
    struct record_origin origin;
    struct bytes payload;
    return perf->sees_other_tasks && record->type == RECORD_SAMPLE &&
           perf_parse_origin(machine_attr_of(machine, record), record, &origin, &payload) &&
           !tasks_find(machine_tasks(machine), origin.tid);
}

static enum status feed(struct perf_sampler *perf, struct bytes records, struct error *error)
{
    struct perf_record record;
    for (struct cursor cursor = cursor_over(records);
         cursor_left(&cursor) && perf_next_record(&cursor, &record);) {
        if (record.type == RECORD_LOST) {
            struct cursor count = cursor_at(record.body, sizeof(uint64_t));
            perf->reported_lost += cursor_u64(&count);
        }
        if (!is_of_another_task(perf, &record))
            TRY(machine_feed(perf->context.machine, &record, error));
    }
    return STATUS_OK;
}

static enum status feed_queued(struct perf_sampler *perf, bool is_last, struct error *error)
{
    for (struct bytes records; (records = drain_take(perf->drain)).size;)
        TRY(feed(perf, records, error));
    /* The catalog keeps every value that a fact has had, so only the first count and the last are set. */
    struct catalog *catalog = machine_config(perf->context.machine)->catalog;
    const uint64_t dropped = drain_dropped(perf->drain);
    if (dropped && (is_last || !catalog_fact(catalog, FACT_DROPPED)))
        catalog_set_number(catalog, FACT_DROPPED, dropped);
    return STATUS_OK;
}

static enum status catch_up(void *context, struct error *error)
{
    struct perf_sampler *perf = context;
    drain_catch_up(perf->drain);
    return feed_queued(perf, false, error);
}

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
    if (!perf->has_started || is_online == was_online)
        return STATUS_OK;
    const struct event marker =
        marker_event(is_online ? MARKER_CPU_ONLINE : MARKER_CPU_OFFLINE, cpu, clock_now());
    return machine_emit(perf->context.machine, &marker, error);
}

static enum status watch_cpus(struct perf_sampler *perf, struct error *error)
{
    perf->next_cpu_check = clock_now() + CPU_CHECK_MS * NS_PER_MS;
    for (int cpu = -1; (cpu = cpu_set_next(&perf->context.plan->cpus, cpu)) >= 0;)
        if (cpu_rings_fd(&perf->rings, cpu))
            TRY(watch_cpu(perf, cpu, error));
    return STATUS_OK;
}

static enum status collect(struct sampler *sampler, struct error *error)
{
    struct perf_sampler *perf = perf_of(sampler);
    TRY(feed_queued(perf, false, error));
    TRY(hardware_trace_tend(perf->trace, &sampler->deadline, error));
    return perf->watches_cpus && clock_now() >= perf->next_cpu_check ? watch_cpus(perf, error) : STATUS_OK;
}

static void set_paused(struct sampler *sampler, bool paused)
{
    struct perf_sampler *perf = perf_of(sampler);
    const uint64_t now = clock_now();
    open_events_set_sampling(&perf->events, !paused, !perf->has_started);
    if (paused)
        hardware_trace_note_break(perf->trace, now);
    perf->has_started = true;
    sampler->deadline = perf->trace ? now : 0;
}

static enum status save_snapshot(struct sampler *sampler, struct error *error)
{
    return hardware_trace_save_snapshot(perf_of(sampler)->trace, error);
}

/* The kernel reports a loss only with the next record that fits, and there may have been none. Some kernels'
 * total also counts the ticks that they merged, although those are in the samples' periods. */
static enum status report_last_losses(struct perf_sampler *perf, uint64_t total, struct error *error)
{
    const struct machine_counts *counts = machine_counts(perf->context.machine);
    if (counts->merged_ticks * 100 > counts->sample_records)
        notify(
            perf->context.notifier,
            "the timer missed %llu ticks, whose time went to the samples after them; a lower -F avoids that",
            (unsigned long long)counts->merged_ticks);
    const uint64_t known = perf->reported_lost + counts->merged_ticks;
    const struct event rest = {
        .kind = EVENT_LOST, .cpu = NO_CPU, .time = clock_now(), .lost.count = total - known};
    return total > known ? machine_emit(perf->context.machine, &rest, error) : STATUS_OK;
}

static enum status stop(struct sampler *sampler, struct error *error)
{
    struct perf_sampler *perf = perf_of(sampler);
    TRY(hardware_trace_stop(perf->trace, error));
    open_events_disable_all(&perf->events);
    drain_stop(perf->drain);
    TRY(feed_queued(perf, true, error));
    TRY(hardware_trace_finish(perf->trace, error));
    const struct event_totals totals = open_events_totals(&perf->events);
    const bool is_system = perf->context.plan->scope == SCOPE_SYSTEM;
    sampler->cpu_time = is_system ? proc_busy_time() - perf->busy_time_at_start : totals.cpu_time;
    return report_last_losses(perf, totals.lost, error);
}

static void destroy(struct sampler *sampler)
{
    struct perf_sampler *perf = perf_of(sampler);
    hardware_trace_destroy(perf->trace);
    open_events_close(&perf->events);
    drain_destroy(perf->drain);
    cpu_rings_close(&perf->rings);
    event_list_free(&perf->plan.list);
    free(perf);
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
        machine_config(perf->context.machine)->threads_attached_twice |= pass > 0 && added;
    }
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

/* Its first samples come before the record that names it. */
static enum status attach_command(struct perf_sampler *perf, struct error *error)
{
    const struct launched_command *command = perf->context.command;
    struct task *task = tasks_get(machine_tasks(perf->context.machine), command->pid, command->pid);
    if (!task)
        return FAIL_NO_MEMORY(error);
    task_rename(task, bytes_of_string(file_base_name(command->name)));
    return open_events_add_thread(&perf->events, command->pid, error);
}

static enum status attach(struct perf_sampler *perf, struct error *error)
{
    const struct record_plan *plan = perf->context.plan;
    VEC_EACH (spec, &perf->plan.list.specs)
        perf->sees_other_tasks |= spec->is_cpu_wide && plan->scope != SCOPE_SYSTEM;
    perf->watches_cpus = perf->sees_other_tasks || plan->scope == SCOPE_SYSTEM;
    if (plan->scope == SCOPE_COMMAND)
        TRY(attach_command(perf, error));
    if (plan->scope == SCOPE_TARGETS)
        TRY(attach_threads(perf, error));
    if (perf->watches_cpus)
        TRY(watch_cpus(perf, error));
    if (!perf->events.all.count)
        return FAIL(error, STATUS_NOT_FOUND,
                    "there is nothing left to record: the tasks have exited, or the CPUs are offline");
    if (plan->scope == SCOPE_SYSTEM)
        perf->busy_time_at_start = proc_busy_time();
    return load_running(perf, error);
}

static int task_to_try(const struct sampler_context *context)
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

static enum status open_rings(struct perf_sampler *perf, struct error *error)
{
    const struct record_plan *plan = perf->context.plan;
    const struct event_spec *sideband = event_plan_sideband(&perf->plan);
    const uint64_t allowance = memory_allowance();
    perf->drain = drain_create(&sideband->attr, allowance);
    if (!perf->drain)
        return FAIL(error, STATUS_SYSTEM, "cannot set up the recording: %s; raise `ulimit -n` or `ulimit -v`",
                    strerror(errno));
    perf->sampler.fd = drain_fd(perf->drain);
    const uint64_t size = plan->ring_size ? plan->ring_size : event_plan_ring_size(&perf->plan);
    TRY(cpu_rings_open(&perf->rings, sideband, &plan->cpus, size, plan->ring_size != 0, allowance,
                       perf->drain, error));
    TRY(event_plan_fit_ring(&perf->plan, plan, perf->rings.size, error));
    struct catalog *catalog = machine_config(perf->context.machine)->catalog;
    const uint32_t stack_copy = perf->plan.list.specs.items[0].attr.sample_stack_user;
    catalog_set_number(catalog, FACT_RING_SIZE, perf->rings.size);
    catalog_set_number(catalog, FACT_RING_LIMIT, perf->rings.largest_size);
    if (stack_copy)
        catalog_set_number(catalog, FACT_STACK_COPY, stack_copy);
    return STATUS_OK;
}

enum status perf_sampler_open(const struct sampler_context *context, struct sampler **sampler,
                              bool *is_unavailable, struct error *error)
{
    struct perf_sampler *perf = calloc(1, sizeof *perf);
    if (!perf)
        return FAIL_NO_MEMORY(error);
    perf->sampler = (struct sampler){.collect = collect,
                                     .set_paused = set_paused,
                                     .save_snapshot = save_snapshot,
                                     .stop = stop,
                                     .destroy = destroy};
    perf->context = *context;
    *sampler = &perf->sampler;
    TRY(event_plan_make(&perf->plan, context->plan, task_to_try(context), context->notifier, is_unavailable,
                        error));
    TRY(open_rings(perf, error));
    perf->events = (struct open_events){&perf->plan, &perf->rings, perf->drain, .machine = context->machine};
    if (perf->plan.traced)
        TRY(hardware_trace_create(&perf->trace, context, &perf->events,
                                  &(struct record_feeder){catch_up, perf}, error));
    for (size_t index = 0; index < perf->plan.list.specs.count; index++) {
        const struct stream_config stream = event_plan_stream(&perf->plan, index);
        TRY(machine_add_stream(context->machine, &stream, error));
    }
    TRY(attach(perf, error));
    TRY(hardware_trace_attach(perf->trace, error));
    return drain_start(perf->drain, error);
}
