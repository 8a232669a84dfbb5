#include "record/hardware/hardware_trace.h"

#include "base/clock.h"
#include "decode/etm/stage.h"
#include "decode/spe/stage.h"
#include "record/hardware/address_filter.h"
#include "record/hardware/aux_drain.h"
#include "record/hardware/aux_index.h"
#include "record/hardware/code_collector.h"
#include "record/hardware/coresight.h"
#include "record/hardware/preamble.h"
#include "record/hardware/snapshots.h"
#include "record/thread.h"

#include <errno.h>

enum {
    CHECK_MS = 100
};

struct hardware_trace {
    struct sampler_context context;
    struct open_events *events;
    struct record_feeder feeder;
    struct event_sink decoder;
    struct event_sink output;
    struct code_collector *collector;
    struct source source;
    struct pipeline spe; /* empty for CoreSight */
    struct snapshots *snapshots;
    struct address_filter filter;
    struct aux_buffers buffers;
    struct aux_index index;

    uint32_t segment;
    struct aux_drain *drain; /* NULL for buffers that overwrite */
    uint64_t next_check;
    bool was_truncated;
    bool lost_records;
};

/* Where the device has decoded the trace for good, what told it how is of no use to a reader. */
static enum status accept_decoded(void *context, const struct event *event, struct error *error)
{
    const struct hardware_trace *trace = context;
    const struct record_plan *plan = trace->context.plan;
    const uint64_t serves_decoding = BIT(EVENT_AUX) | BIT(EVENT_AUX_INFO) | BIT(EVENT_AUX_HW_ID) |
                                     BIT(EVENT_AUX_START) | BIT(EVENT_MAP) |
                                     (record_plan_keeps_switches(plan) ? 0 : BIT(EVENT_SWITCH));
    if ((trace->spe.first || plan->etm == ETM_COUNTS) && serves_decoding & BIT(event->kind))
        return STATUS_OK;
    return sink_accept(&trace->output, event, error);
}

static enum status give_run(struct hardware_trace *trace, struct aux_queue *queue, struct event *run,
                            struct error *error)
{
    const uint64_t end = run->aux.offset + run->aux.absent_bytes;
    /* A driver skips bytes only to pad, unless the record of the run that lay there was lost. */
    if (trace->lost_records && run->aux.offset != queue->taken_until)
        run->aux.flags |= AUX_PARTIAL;
    if (!aux_buffers_take(&trace->buffers, queue, end, run->aux.absent_bytes, &run->aux.data))
        return FAIL_NO_MEMORY(error);
    run->aux.absent_bytes -= run->aux.data.size;
    if (aux_drain_was_break(trace->drain, run->time))
        run->aux.flags |= AUX_COLLISION;
    trace->was_truncated |= run->aux.flags & AUX_TRUNCATED;
    if (trace->spe.first)
        preamble_store_clock(trace->source.catalog);
    return sink_accept(&trace->decoder, run, error);
}

static enum status take_run(struct hardware_trace *trace, const struct event *event, struct error *error)
{
    const uint32_t tid = trace->source.catalog->threads.items[event->thread].tid;
    struct aux_queue *queue =
        aux_buffers_find(&trace->buffers, trace->events->plan->traced->is_per_thread ? tid : event->cpu);
    if (!queue || trace->context.plan->etm == ETM_IN_SAMPLES)
        return STATUS_OK;
    struct event run = *event;
    run.aux.queue = queue - trace->buffers.queues.items;
    if (trace->buffers.overwrites)
        return aux_index_hold(&trace->index, &run) ? STATUS_OK : FAIL_NO_MEMORY(error);
    return give_run(trace, queue, &run, error);
}

/* Trace names a thread by its tid alone, so each segment must hold them all. */
static enum status follow_segment(struct hardware_trace *trace, struct error *error)
{
    const struct task_table *tasks = machine_tasks(trace->context.machine);
    if (trace->segment == trace->source.catalog->segment)
        return STATUS_OK;
    trace->segment = trace->source.catalog->segment;
    VEC_EACH (task, &tasks->tasks)
        task_thread(*task, trace->source.catalog);
    return trace->collector ? code_collector_repeat(trace->collector, tasks, error) : STATUS_OK;
}

static enum status accept_event(void *context, const struct event *event, struct error *error)
{
    struct hardware_trace *trace = context;
    const struct record_plan *plan = trace->context.plan;
    /* At an exec the task already has its new name, which the old program's mappings must not get. */
    if (event->kind != EVENT_EXEC)
        TRY(follow_segment(trace, error));
    if (event->kind == EVENT_AUX)
        return take_run(trace, event, error);
    if (event->kind == EVENT_SWITCH && plan->etm == ETM_SNAPSHOTS && !record_plan_keeps_switches(plan))
        return aux_index_hold(&trace->index, event) ? STATUS_OK : FAIL_NO_MEMORY(error);
    /* The kernel says this at every switch, and it dates no trace that has been overwritten. */
    if (event->kind == EVENT_AUX_START && trace->buffers.overwrites)
        return STATUS_OK;
    if (event->kind == EVENT_LOST)
        trace->lost_records = trace->index.misses_run = true;
    return sink_accept(&trace->decoder, event, error);
}

static enum status connect_event(void *context, const struct open_event *event, const struct ring *ring,
                                 struct error *error)
{
    struct hardware_trace *trace = context;
    if (event->cpu < 0 && trace->buffers.queues.count && trace->collector &&
        !coresight_sink_interrupts(trace->events->plan->traced))
        return FAIL(error, STATUS_USAGE,
                    "under --per-thread, several threads would share one sink and lose each other's trace; "
                    "drop --per-thread, or give one thread with -t");
    TRY(address_filter_apply(&trace->filter, event->fd, error));
    if (trace->drain && !aux_drain_add_event(trace->drain, event->fd))
        return FAIL(error, STATUS_SYSTEM, "cannot set up the trace: %s; raise `ulimit -n`", strerror(errno));
    const enum status status =
        aux_buffers_map(&trace->buffers, event->cpu < 0 ? event->tid : event->cpu, ring, error);
    /* To the caller, STATUS_NOT_FOUND would mean a thread that is gone. */
    return status == STATUS_NOT_FOUND ? STATUS_SYSTEM : status;
}

void hardware_trace_set_paused(struct hardware_trace *trace, bool is_paused)
{
    if (!trace || !trace->drain)
        return;
    const uint64_t now = clock_now();
    aux_drain_set_paused(trace->drain, is_paused);
    if (is_paused) {
        open_events_set_tracing(trace->events, false);
        aux_drain_note_break(trace->drain, now);
    }
}

enum status hardware_trace_tend(struct hardware_trace *trace, uint64_t *deadline, struct error *error)
{
    if (!trace)
        return STATUS_OK;
    TRY(follow_segment(trace, error));
    if (trace->snapshots)
        TRY(snapshots_serve(trace->snapshots, error));
    const uint64_t now = clock_now();
    if (trace->was_truncated || now >= trace->next_check) {
        trace->next_check = now + CHECK_MS * NS_PER_MS;
        trace->was_truncated = false;
        /* The kernel disables an event whose buffer is full, and does not always say so. */
        if (trace->drain)
            aux_drain_restart(trace->drain);
        else
            open_events_set_tracing(trace->events, true);
        TRY(trace->collector ? code_collector_tick(trace->collector, now, error) : STATUS_OK);
    }
    *deadline = trace->next_check;
    return STATUS_OK;
}

static enum status save_snapshot(void *context, const char *cause, struct error *error)
{
    struct hardware_trace *trace = context;
    TRY(follow_segment(trace, error));
    if (trace->index.runs.count) {
        preamble_store_clock(trace->source.catalog);
        TRY(aux_index_save(&trace->index, &trace->decoder, error));
        const struct event marker = marker_event(MARKER_SNAPSHOT, NO_CPU, clock_now());
        TRY(sink_accept(&trace->decoder, &marker, error));
        notify(trace->context.notifier, "saved a snapshot at %s", cause);
    }
    open_events_set_tracing(trace->events, true);
    return STATUS_OK;
}

enum status hardware_trace_save_snapshot(struct hardware_trace *trace, struct error *error)
{
    return trace && trace->snapshots ? snapshots_take(trace->snapshots, "SIGUSR2", error) : STATUS_OK;
}

enum status hardware_trace_stop(struct hardware_trace *trace, struct error *error)
{
    if (trace && trace->drain)
        aux_drain_set_paused(trace->drain, true);
    return trace && trace->snapshots ? snapshots_finish(trace->snapshots, error) : STATUS_OK;
}

enum status hardware_trace_finish(struct hardware_trace *trace, struct error *error)
{
    if (!trace)
        return STATUS_OK;
    TRY(follow_segment(trace, error));
    pipeline_finish(&trace->spe, NULL);
    return trace->collector ? code_collector_finish(trace->collector, trace->context.notifier, error)
                            : STATUS_OK;
}

/* The decoded instructions are a report's first event, as the trace is the first that the user asked for. */
static void reserve_event_type(const struct event_plan *events, struct catalog *catalog)
{
    VEC_EACH (spec, &events->list.specs)
        if (strcmp(spec->name, ETM_EVENT_NAME) == 0)
            return;
    catalog_event_type(catalog,
                       &(struct event_type){.name = ETM_EVENT_NAME, .origin = ORIGIN_INSTRUCTION_TRACE});
}

static enum status prepare_coresight(struct hardware_trace *trace, const struct event_sink *next,
                                     struct error *error)
{
    static const char *const mode_names[] = {[ETM_OFF] = "stream",
                                             [ETM_CONTINUOUS] = "stream",
                                             [ETM_COUNTS] = "counts",
                                             [ETM_SNAPSHOTS] = "snapshots",
                                             [ETM_IN_SAMPLES] = "samples"};
    const struct record_plan *plan = trace->context.plan;
    const struct etm_record_settings *etm = &plan->settings->etm;
    struct catalog *catalog = trace->source.catalog;
    char space[32];
    VEC_EACH (text, &etm->filters)
        TRY(address_filter_add(&trace->filter, *text, record_plan_program(plan, space), catalog->images,
                               error));
    TRY(coresight_check_comparators(trace->events->plan->traced, trace->filter.comparators, error));
    catalog_set_fact(catalog, FACT_INSTRUCTION_TRACE, mode_names[plan->etm]);
    reserve_event_type(trace->events->plan, catalog);
    TRY(code_collector_create(&trace->collector, catalog, plan, next, error));
    trace->decoder = (struct event_sink){code_collector_accept, trace->collector};
    return STATUS_OK;
}

static enum status start_drain(struct hardware_trace *trace, struct error *error)
{
    const struct record_plan *plan = trace->context.plan;
    const struct number_option *flush_ms = &plan->settings->etm.flush_ms;
    const bool has_shared_sink = trace->collector && !coresight_sink_interrupts(trace->events->plan->traced);
    const struct aux_drain_settings settings = {.buffers = &trace->buffers,
                                                .watches_sinks =
                                                    has_shared_sink && (!flush_ms->given || flush_ms->value),
                                                .traces_whole_cpus = plan->scope == SCOPE_SYSTEM,
                                                .flush_interval = flush_ms->value * NS_PER_MS};
    trace->drain = aux_drain_create(&settings);
    if (!trace->drain)
        return thread_refused(errno, error);
    return STATUS_OK;
}

enum status hardware_trace_create(struct hardware_trace **made, const struct sampler_context *context,
                                  struct open_events *events, const struct record_feeder *feeder,
                                  struct error *error)
{
    struct machine_config *config = machine_config(context->machine);
    struct hardware_trace *trace = *made = malloc(sizeof *trace);
    if (!trace)
        return FAIL_NO_MEMORY(error);
    const bool overwrites = context->plan->etm == ETM_SNAPSHOTS || context->plan->etm == ETM_IN_SAMPLES;
    *trace = (struct hardware_trace){
        *context,
        events,
        *feeder,
        .output = config->sink,
        .source = {.catalog = config->catalog, .notifier = context->notifier},
        .buffers = aux_buffers_of_size(events->plan->aux_size, overwrites),
        .index = {&trace->buffers, config->catalog, .tasks = machine_tasks(context->machine)}};
    const struct event_sink decoded = {accept_decoded, trace};
    if (event_aux_pmu(events->plan->traced) == AUX_PMU_CORESIGHT) {
        TRY(prepare_coresight(trace, &decoded, error));
    } else {
        TRY(pipeline_open(&trace->spe, &trace->source, &(struct stage_use){&spe_stage, NULL}, 1, &decoded,
                          error));
        trace->decoder = trace->spe.sink;
    }
    TRY(overwrites ? STATUS_OK : start_drain(trace, error));
    config->sink = (struct event_sink){accept_event, trace};
    config->emit_mappings = true;
    events->trace_hook = (struct trace_event_hook){connect_event, trace};
    return preamble_emit(events->plan, overwrites, context->machine, error);
}

enum status hardware_trace_attach(struct hardware_trace *trace, struct error *error)
{
    if (!trace || trace->context.plan->etm != ETM_SNAPSHOTS)
        return STATUS_OK;
    const struct snapshot_source source = {trace->events, trace->feeder, save_snapshot, trace};
    return snapshots_create(&trace->snapshots, &trace->context, &source, error);
}

void hardware_trace_destroy(struct hardware_trace *trace)
{
    if (!trace)
        return;
    machine_config(trace->context.machine)->sink = trace->output;
    aux_drain_destroy(trace->drain);
    snapshots_destroy(trace->snapshots);
    code_collector_destroy(trace->collector);
    pipeline_close(&trace->spe);
    aux_index_free(&trace->index);
    aux_buffers_close(&trace->buffers);
    address_filter_free(&trace->filter);
    free(trace);
}
