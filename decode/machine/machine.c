/* The machine's life, its streams, and the routing of records. */
#include "decode/machine/machine_state.h" /* HOT FILE: the build compiles it for speed. */

struct machine *machine_create(const struct machine_config *config)
{
    struct machine *machine = calloc(1, sizeof *machine);
    if (!machine || !(machine->unwinder = unwinder_create())) {
        free(machine);
        return NULL;
    }
    machine->config = *config;
    return machine;
}

void machine_destroy(struct machine *machine)
{
    if (!machine)
        return;
    VEC_EACH (waiting, &machine->deferred)
        buffer_free(&waiting->body);
    VEC_FREE(&machine->deferred);
    VEC_FREE(&machine->streams);
    VEC_FREE(&machine->last_times);
    VEC_FREE(&machine->cpus);
    VEC_FREE(&machine->shown_frames);
    map_free(&machine->tid_by_kernel_tid);
    string_table_free(&machine->syscall_names);
    map_free(&machine->syscall_index);
    buffer_free(&machine->scratch);
    VEC_FREE(&machine->branches);
    buffer_free(&machine->scrubbed);
    VEC_FREE(&machine->counters);
    counter_totals_free(&machine->totals);
    map_free(&machine->stream_by_id);
    tasks_free(&machine->tasks);
    address_space_free(&machine->kernel_space);
    VEC_FREE(&machine->builder.path);
    VEC_FREE(&machine->interpreted);
    buffer_free(&machine->interpreted.names);
    unwinder_destroy(machine->unwinder);
    free(machine);
}

struct machine_config *machine_config(struct machine *machine)
{
    return &machine->config;
}

const struct machine_counts *machine_counts(const struct machine *machine)
{
    return &machine->counts;
}

void machine_count_malformed(struct machine *machine, struct bytes body)
{
    machine->counts.malformed_bytes += RECORD_HEADER_SIZE + body.size;
}

struct task_table *machine_tasks(struct machine *machine)
{
    return &machine->tasks;
}

enum status machine_add_stream(struct machine *machine, const struct stream_config *config,
                               struct error *error)
{
    struct catalog *catalog = machine->config.catalog;
    const struct perf_attr *attr = &config->attr;
    struct stream stream = {.config = *config, .tick = attr_clock_tick(attr)};
    stream.config.name = stream.config.format = NULL;
    machine->roles |= BIT(config->role);
    if (config->role >= STREAM_WAKINGS)
        tracepoints_find_fields(&stream, config->format);
    machine->sees_switches |= (attr->flags & ATTR_CONTEXT_SWITCH) != 0;
    if (stream.tick && !machine->first_clock)
        machine->first_clock = machine->streams.count + 1;
    struct event_type type = perf_event_type(config->name ? config->name : "", config->format, attr);
    if (has_event_type(&stream))
        stream.event_type = catalog_event_type(catalog, &type);
    if (config->role == STREAM_OFF_CPU || config->role == STREAM_SCHED_SWITCH) {
        type = (struct event_type){
            OFF_CPU_EVENT,        "", TYPE_WAIT, UNIT_NANOSECONDS, .frequency = type.frequency,
            .period = type.period};
        machine->follows_off_cpu = true;
        machine->waits_start_at_switch = config->role == STREAM_OFF_CPU;
        machine->off_cpu_type = catalog_event_type(catalog, &type);
    }
    return !catalog->failed && VEC_PUSH(&machine->streams, stream) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

enum status machine_add_event_id(struct machine *machine, uint64_t id, size_t stream, struct error *error)
{
    return map_set(&machine->stream_by_id, id, stream + 1) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

const struct stream *machine_stream_by_id(const struct machine *machine, uint64_t id)
{
    const uint32_t place = map_get(&machine->stream_by_id, id);
    return place && place <= machine->streams.count ? &machine->streams.items[place - 1] : NULL;
}

static size_t stream_of(const struct machine *machine, const struct perf_record *record)
{
    if (machine->streams.count < 2)
        return 0;
    const struct stream *first = machine->streams.items;
    const struct stream *stream = machine_stream_by_id(machine, perf_record_id(&first->config.attr, record));
    return stream ? (size_t)(stream - first) : 0;
}

const struct stream_config *machine_stream_of(const struct machine *machine, const struct perf_record *record)
{
    static const struct stream_config none;
    return machine->streams.count ? &machine->streams.items[stream_of(machine, record)].config : &none;
}

enum status machine_emit(struct machine *machine, const struct event *event, struct error *error)
{
    if (machine->config.catalog->failed)
        return FAIL_NO_MEMORY(error);
    return sink_accept(&machine->config.sink, event, error);
}

/* A thread born while we attach may inherit an event and also get its own. The first with a record wins. */
static bool is_duplicate(struct machine *machine, const struct perf_record *record,
                         const struct record_origin *origin)
{
    if (!machine->config.threads_attached_twice || record->type == RECORD_LOST ||
        record->type == RECORD_LOST_SAMPLES || origin->tid == UINT32_MAX ||
        stream_sees_other_tasks(machine_stream_of(machine, record)->role))
        return false;
    struct task *task = tasks_get(&machine->tasks, origin->pid, origin->tid);
    if (!task)
        return false;
    const struct event_claim claim = {(uint64_t)stream_of(machine, record) << 32 | origin->cpu, origin->id};
    VEC_EACH (known, &task->claims)
        if (known->stream_and_cpu == claim.stream_and_cpu)
            return known->event_id != claim.event_id;
    machine->config.catalog->failed |= !VEC_PUSH(&task->claims, claim);
    return false;
}

/* The next loss in this ring began no earlier. */
static void note_time(struct machine *machine, const struct record_origin *origin)
{
    if (origin->cpu < MAX_CPUS && VEC_EXTEND_TO(&machine->last_times, origin->cpu + 1))
        machine->last_times.items[origin->cpu] = origin->time;
}

static enum status feed_sample(struct machine *machine, const struct perf_record *record, struct error *error)
{
    const size_t stream = stream_of(machine, record);
    struct perf_sample sample;
    if (!machine->streams.count ||
        !perf_parse_sample(&machine->streams.items[stream].config.attr, record, &sample)) {
        machine_count_malformed(machine, record->body);
        return STATUS_OK;
    }
    if (is_duplicate(machine, record, &sample.origin))
        return STATUS_OK;
    if (machine->loan)
        sample.stack = machine->loan->stack;
    machine->counts.sample_records++;
    note_time(machine, &sample.origin);
    const uint64_t tick = machine->streams.items[stream].tick;
    if (tick && sample.period > tick)
        machine->counts.merged_ticks += sample.period / tick - 1;
    const struct split_chain chain = chain_split(sample.chain, sample.misc);
    if (!chain.is_deferred)
        return sample_deliver(machine, stream, &sample, &chain, error);
    const struct deferred_sample waiting = {sample.origin.tid, chain.cookie, stream, record->misc, {0}};
    return deferred_hold(machine, &waiting, record->body, error);
}

enum status machine_feed(struct machine *machine, const struct perf_record *record, struct error *error)
{
    if (record->type == RECORD_SAMPLE)
        return feed_sample(machine, record, error);
    if (record->type == 0 || record->type >= RECORD_KERNEL_END) {
        machine->counts.unknown_records++;
        return STATUS_OK;
    }
    struct record_origin origin;
    struct bytes payload;
    if (!perf_parse_origin(machine_attr_of(machine, record), record, &origin, &payload)) {
        machine_count_malformed(machine, record->body);
        return STATUS_OK;
    }
    if (is_duplicate(machine, record, &origin))
        return STATUS_OK;
    if (record->type == RECORD_CALLCHAIN_DEFERRED)
        return deferred_join(machine, origin.tid, record, payload, error);
    TRY(sideband_feed(machine, record, &origin, payload, error));
    note_time(machine, &origin);
    return STATUS_OK;
}

void machine_expect_stack(struct machine *machine, struct register_set registers, struct bytes stack)
{
    unwinder_expect(machine->unwinder,
                    &(struct unwind_input){machine->config.kernel, .registers = registers, .stack = stack});
}

void machine_expect(struct machine *machine, const struct perf_record *record)
{
    const struct perf_attr *attr = machine_attr_of(machine, record);
    struct perf_sample sample;
    if (record->type == RECORD_SAMPLE && attr->sample_type & SAMPLE_STACK_USER &&
        perf_parse_sample(attr, record, &sample))
        machine_expect_stack(machine, sample.user_registers, sample.stack);
}

enum status machine_feed_lent(struct machine *machine, const struct perf_record *record,
                              const struct stack_loan *loan, struct error *error)
{
    machine->loan = loan;
    const enum status status = machine_feed(machine, record, error);
    machine->loan = NULL;
    return status;
}

enum status machine_finish(struct machine *machine, uint64_t time, struct error *error)
{
    TRY(deferred_give_up(machine, NULL, error));
    doubt_report(machine);
    VEC_EACH (task, &machine->tasks.tasks)
        TRY(off_cpu_end(machine, *task, NO_CPU, time, error));
    return spans_end_everyones(machine, time, SPAN_CUT, error);
}

enum status machine_show_open(struct machine *machine, uint64_t time, struct error *error)
{
    VEC_EACH (task, &machine->tasks.tasks) {
        TRY(off_cpu_show(machine, *task, time, error));
        TRY(spans_show(machine, *task, time, error));
    }
    return STATUS_OK;
}

enum status machine_next_segment(struct machine *machine, struct error *error)
{
    struct catalog *catalog = machine->config.catalog;
    catalog_next_segment(catalog);
    if (catalog->failed)
        return FAIL_NO_MEMORY(error);
    VEC_EACH (pinned, &catalog->frames)
        image_mark_used(image_set_get(catalog->images, pinned->image));
    image_set_free_unloaded(catalog->images);
    return STATUS_OK;
}
