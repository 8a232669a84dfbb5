/* Sampling with perf events: feeding the machine from the drain. */
#include "record/sampler/perf_sampler.h"

#include "base/clock.h"
#include "decode/model/advice.h"
#include "record/memory.h"
#include "record/spans/marks.h"

#include <errno.h>

enum {
    FLIGHT_ALLOWANCE = 64 << 20 /* the rings and the queue each take an eighth */
};

static struct perf_sampler *perf_of(struct sampler *sampler)
{
    return (struct perf_sampler *)sampler;
}

static bool is_unwanted(const struct perf_sampler *perf, const struct perf_record *record)
{
    struct machine *machine = perf->context.machine;
    const struct record_plan *plan = perf->context.plan;
    const bool is_switch = record->type == RECORD_SWITCH || record->type == RECORD_SWITCH_CPU_WIDE;
    const bool is_in_doubt = is_switch ? plan->settings->target.cpus != NULL
                                       : record->type == RECORD_SAMPLE && perf->sees_other_tasks;
    struct record_origin origin;
    struct bytes payload;
    if (!is_in_doubt || !perf_parse_origin(machine_attr_of(machine, record), record, &origin, &payload))
        return false;
    if (is_switch)
        return origin.cpu < CPU_SETSIZE && !CPU_ISSET(origin.cpu, &plan->cpus);
    const struct task *task = tasks_find(machine_tasks(machine), origin.tid);
    return !task_is_followed(task) && !stream_sees_other_tasks(machine_stream_of(machine, record)->role);
}

static enum status fetch_sides(struct perf_sampler *perf, struct error *error)
{
    for (size_t i = 0; i < perf->side_count; i++)
        if (perf->sides[i]->fetch)
            TRY(perf->sides[i]->fetch(perf->sides[i], error));
    return STATUS_OK;
}

static enum status feed_sides(struct perf_sampler *perf, uint64_t time, struct error *error)
{
    for (size_t i = 0; i < perf->side_count; i++)
        TRY(perf->sides[i]->feed(perf->sides[i], time, error));
    return STATUS_OK;
}

static enum status feed(struct perf_sampler *perf, struct drained drained, struct error *error)
{
    TRY(fetch_sides(perf, error));
    size_t borrowed = 0;
    struct perf_record record;
    for (struct cursor cursor = cursor_over(drained.records);
         cursor_left(&cursor) && perf_next_record(&cursor, &record);) {
        if (record.type == RECORD_LOST) {
            struct cursor count = cursor_at(record.body, sizeof(uint64_t));
            perf->reported_lost += cursor_u64(&count);
        }
        struct record_origin origin;
        struct bytes payload;
        if (perf->side_count &&
            perf_parse_origin(machine_attr_of(perf->context.machine, &record), &record, &origin, &payload))
            TRY(feed_sides(perf, origin.time, error));
        const bool is_lent = borrowed < drained.lent_count && drained.lent[borrowed].record_end == cursor.at;
        const struct stack_loan *loan = is_lent ? &drained.lent[borrowed++].loan : NULL;
        if (is_lent && borrowed < drained.lent_count) {
            const struct stack_loan *next = &drained.lent[borrowed].loan;
            machine_expect_stack(perf->context.machine, next->registers, next->stack);
        }
        if (!is_unwanted(perf, &record))
            TRY(machine_feed_lent(perf->context.machine, &record, loan, error));
    }
    return STATUS_OK;
}

static enum status feed_queued(struct perf_sampler *perf, struct error *error)
{
    for (struct drained drained; (drained = drain_take(perf->drain)).records.size;)
        TRY(feed(perf, drained, error));
    struct catalog *catalog = machine_config(perf->context.machine)->catalog;
    const uint64_t dropped = drain_dropped(perf->drain);
    if (dropped)
        catalog_set_number(catalog, FACT_DROPPED, dropped);
    return STATUS_OK;
}

static enum status catch_up(void *context, struct error *error)
{
    struct perf_sampler *perf = context;
    const uint64_t now = clock_now();
    const bool has_all = drain_catch_up(perf->drain);
    TRY(feed_queued(perf, error));
    TRY(fetch_sides(perf, error));
    if (!has_all)
        return STATUS_OK;
    TRY(feed_sides(perf, now, error));
    for (size_t i = 0; i < perf->side_count; i++)
        if (perf->sides[i]->settle)
            TRY(perf->sides[i]->settle(perf->sides[i], error));
    return STATUS_OK;
}

static enum status collect(struct sampler *sampler, struct error *error)
{
    struct perf_sampler *perf = perf_of(sampler);
    TRY(perf->side_count ? catch_up(perf, error) : feed_queued(perf, error));
    sampler->deadline = 0;
    TRY(hardware_trace_tend(perf->trace, &sampler->deadline, error));
    for (size_t i = 0; i < perf->side_count; i++) {
        const uint64_t due = clock_now() + perf->sides[i]->patience;
        sampler->deadline = sampler->deadline ? MIN_OF(sampler->deadline, due) : due;
    }
    return perf->watches_cpus && clock_now() >= perf->next_cpu_check ? perf_watch_cpus(perf, error)
                                                                     : STATUS_OK;
}

static void await(struct sampler *sampler)
{
    sampler->fd = drain_await(perf_of(sampler)->drain, &sampler->deadline);
}

static void set_paused(struct sampler *sampler, bool paused)
{
    struct perf_sampler *perf = perf_of(sampler);
    if (paused)
        hardware_trace_set_paused(perf->trace, true);
    open_events_set_sampling(&perf->events, !paused, !perf->has_started);
    if (!paused)
        hardware_trace_set_paused(perf->trace, false);
    perf->has_started = true;
    sampler->deadline = perf->trace || perf->side_count ? clock_now() : 0;
}

static enum status count(struct sampler *sampler, struct sampler_count *count, struct error *error)
{
    struct perf_sampler *perf = perf_of(sampler);
    *count = open_events_totals(&perf->events).count;
    return catch_up(perf, error);
}

static enum status use_whole_cpus(struct sampler *sampler, struct error *error)
{
    return perf_use_whole_cpus(perf_of(sampler), error);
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
    return total > known ? machine_lose_spans(perf->context.machine, &rest, error) : STATUS_OK;
}

static enum status stop(struct sampler *sampler, struct error *error)
{
    struct perf_sampler *perf = perf_of(sampler);
    TRY(hardware_trace_stop(perf->trace, error));
    open_events_disable_all(&perf->events);
    drain_stop(perf->drain);
    TRY(feed_queued(perf, error));
    TRY(fetch_sides(perf, error));
    TRY(feed_sides(perf, UINT64_MAX, error));
    TRY(hardware_trace_finish(perf->trace, error));
    return report_last_losses(perf, open_events_totals(&perf->events).lost, error);
}

static void destroy(struct sampler *sampler)
{
    struct perf_sampler *perf = perf_of(sampler);
    hardware_trace_destroy(perf->trace);
    open_events_close(&perf->events);
    for (size_t i = 0; i < perf->side_count; i++)
        if (perf->sides[i])
            perf->sides[i]->destroy(perf->sides[i]);
    drain_destroy(perf->drain);
    cpu_rings_close(&perf->rings);
    event_plan_free(&perf->plan);
    free(perf);
}

static enum status open_rings(struct perf_sampler *perf, struct error *error)
{
    const struct record_plan *plan = perf->context.plan;
    const struct event_spec *sideband = event_plan_sideband(&perf->plan);
    const uint64_t available = memory_allowance();
    const uint64_t allowance = MIN_OF(available, plan->flight.keep ? FLIGHT_ALLOWANCE : UINT64_MAX);
    perf->drain = drain_create(&sideband->attr, allowance);
    if (!perf->drain)
        return FAIL(error, STATUS_SYSTEM, "cannot set up the recording: %s; raise `ulimit -n` or `ulimit -v`",
                    strerror(errno));
    perf->sampler.fd = drain_fd(perf->drain);
    const uint64_t size = plan->ring_size ? plan->ring_size : event_plan_ring_size(&perf->plan);
    /* Under -C too, a program may start or load a library on any CPU. */
    cpu_set_t cpus;
    cpu_set_possible(&cpus);
    TRY(cpu_rings_open(&perf->rings, sideband, &cpus, size, plan->ring_size != 0, allowance, perf->drain,
                       error));
    TRY(event_plan_fit_ring(&perf->plan, plan, perf->rings.size, error));
    struct catalog *catalog = machine_config(perf->context.machine)->catalog;
    const uint32_t stack_copy = perf->plan.list.specs.items[0].attr.sample_stack_user;
    catalog_set_number(catalog, FACT_RING_SIZE, perf->rings.size);
    catalog_set_number(catalog, FACT_RING_LIMIT, perf->rings.largest_size);
    if (stack_copy)
        catalog_set_number(catalog, FACT_STACK_COPY, stack_copy);
    return STATUS_OK;
}

static void describe_on_cpu_event(struct perf_sampler *perf)
{
    const struct event_spec *spec = event_plan_on_cpu(&perf->plan);
    const bool is_system = perf->context.plan->scope == SCOPE_SYSTEM;
    perf->sampler.on_cpu.event_type = NO_EVENT;
    if (!spec)
        return;
    const struct event_type type = perf_event_type(spec->name, spec->format, &spec->attr);
    perf->sampler.on_cpu =
        (struct on_cpu_event){catalog_event_type(machine_config(perf->context.machine)->catalog, &type),
                              spec->attr.flags & ATTR_EXCLUDE_KERNEL, spec->attr.flags & ATTR_EXCLUDE_USER,
                              is_system || spec->is_cpu_wide};
    perf->sampler.use_whole_cpus = is_system || perf->plan.traced ? NULL : use_whole_cpus;
}

/* A ring of the planned size holds at least 60 ms of samples. Side sources and hardware trace have the main
 * thread empty the rings at moments of their own. */
static void spare_drain(struct perf_sampler *perf)
{
    if (perf->side_count || perf->trace || perf->rings.size < event_plan_ring_size(&perf->plan) / 2)
        return;
    drain_allow_loans(perf->drain);
    drain_allow_rest(perf->drain);
    perf->sampler.await = await;
    perf->sampler.collects_all = true;
}

enum status perf_sampler_open(const struct sampler_context *context, struct sampler **sampler,
                              bool *is_unavailable, struct error *error)
{
    struct perf_sampler *perf = calloc(1, sizeof *perf);
    if (!perf)
        return FAIL_NO_MEMORY(error);
    perf->sampler = (struct sampler){.collect = collect,
                                     .set_paused = set_paused,
                                     .count = count,
                                     .save_snapshot = save_snapshot,
                                     .stop = stop,
                                     .destroy = destroy};
    perf->context = *context;
    *sampler = &perf->sampler;
    TRY(event_plan_make(&perf->plan, context->plan, perf_task_to_try(context), context->notifier,
                        is_unavailable, error));
    TRY(open_rings(perf, error));
    perf->events = (struct open_events){&perf->plan, &perf->rings, perf->drain, context->machine,
                                        .cpus = &context->plan->cpus};
    if (perf->plan.traced)
        TRY(hardware_trace_create(&perf->trace, context, &perf->events,
                                  &(struct record_feeder){catch_up, perf}, error));
    for (size_t index = 0; index < perf->plan.list.specs.count; index++) {
        const struct stream_config stream = event_plan_stream(&perf->plan, index);
        TRY(machine_add_stream(context->machine, &stream, error));
    }
    machine_config(context->machine)->probe_sites = perf->plan.own.probes.sites.items;
    machine_config(context->machine)->probe_site_count = perf->plan.own.probes.sites.count;
    if (context->plan->settings->span.marks)
        TRY(marks_open(&perf->sides[perf->side_count++], context->machine, error));
    if (context->heap)
        TRY(heap_recorder_attach(context->heap, context->machine, context->command->pid,
                                 drain_fd(perf->drain), &perf->sides[perf->side_count++], error));
    describe_on_cpu_event(perf);
    TRY(perf_attach(perf, error));
    TRY(hardware_trace_attach(perf->trace, error));
    spare_drain(perf);
    return drain_start(perf->drain, error);
}
