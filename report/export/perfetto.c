/* Perfetto's protobuf trace. Samples become perf samples. Instruction trace and blocked time, which say how
 * long each call lasted, become nested slices. Sensors become counters.
 *
 * Events are kept until the input ends, because JIT code may be named late. The profile's own timeline
 * would not do: its sort loses the order of the many blocks of instruction trace that share a time. */
#include "report/export/perfetto.h"

#include "report/export/tracks.h"

static enum status keep_event(void *context, const struct event *event, struct error *error)
{
    struct perfetto *writer = context;
    const struct inputs *inputs = &writer->profile.inputs;
    struct moment moment = {.time = inputs->current ? inputs_elapsed(inputs, event->time) : event->time,
                            .thread = event->thread,
                            .cpu = event->cpu,
                            .kind = event->kind};
    if (event->kind == EVENT_SAMPLE) {
        moment.what = event->sample.stack;
        moment.value = event->sample.period;
        moment.event_type = event->sample.event_type;
    } else if (event->kind == EVENT_MARKER) {
        moment.what = string_table_add(&writer->texts, event->marker.text);
    } else if (event->kind == EVENT_GAUGE) {
        writer->scratch.size = 0;
        buffer_printf(&writer->scratch, "%s %s", event->gauge.sensor,
                      event->gauge.kind == GAUGE_CPU_KHZ        ? "kHz"
                      : event->gauge.kind == GAUGE_MILLICELSIUS ? "m°C"
                                                                : "bytes");
        if (event->gauge.kind == GAUGE_RESIDENT_BYTES)
            buffer_printf(&writer->scratch, " resident in %u",
                          writer->catalog->threads.items[event->thread].pid);
        if (inputs->current)
            buffer_printf(&writer->scratch, " in %s", inputs->files.items[inputs->current].path);
        moment.what = string_table_add(&writer->texts, buffer_string(&writer->scratch));
        moment.value = event->gauge.reading;
    } else {
        return STATUS_OK;
    }
    writer->first_input_moments += !inputs->current;
    return VEC_PUSH(&writer->moments, moment) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

/* One input keeps its clock, and so lines up with a system trace of the same run. Several all start at 0. */
static void align_first_input(struct perfetto *writer)
{
    const struct inputs *inputs = &writer->profile.inputs;
    for (size_t i = 0; inputs->files.count > 1 && i < writer->first_input_moments; i++)
        writer->moments.items[i].time -= MIN_OF(writer->moments.items[i].time, inputs->files.items[0].start);
}

void perfetto_begin_packet(struct perfetto *writer, uint32_t sequence, unsigned flags)
{
    proto_begin(&writer->out, TRACE_PACKET);
    proto_number(&writer->out, PACKET_SEQUENCE, sequence);
    proto_number(&writer->out, PACKET_FLAGS, flags);
}

void perfetto_end_packet(struct perfetto *writer)
{
    while (writer->out.depth)
        proto_end(&writer->out);
    if (writer->out.encoded.size)
        fwrite(writer->out.encoded.data, 1, writer->out.encoded.size, writer->file);
    writer->out.encoded.size = 0;
}

/* A time without a clock counts as BOOTTIME, and one whose clock has no snapshot is dropped. */
static void put_clocks(struct perfetto *writer)
{
    const uint64_t readings[][2] = {{TRACE_MONOTONIC, catalog_number(writer->catalog, FACT_START)},
                                    {TRACE_BOOTTIME, catalog_number(writer->catalog, FACT_UPTIME)}};
    writer->has_clocks = writer->profile.inputs.files.count == 1 && readings[0][1] && readings[1][1];
    if (!writer->has_clocks)
        return;
    perfetto_begin_packet(writer, TRACK_SEQUENCE, 0);
    proto_begin(&writer->out, PACKET_CLOCKS);
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        proto_begin(&writer->out, CLOCKS_CLOCK);
        proto_number(&writer->out, READING_CLOCK, readings[i][0]);
        proto_number(&writer->out, READING_TIME, readings[i][1]);
        proto_end(&writer->out);
    }
    perfetto_end_packet(writer);
}

static void put_time(struct perfetto *writer, uint64_t time)
{
    proto_number(&writer->out, PACKET_TIME, time);
    if (writer->has_clocks)
        proto_number(&writer->out, PACKET_CLOCK, TRACE_MONOTONIC);
}

bool perfetto_is_new(struct perfetto *writer, uint64_t key)
{
    if (map_get(&writer->defined, key))
        return false;
    writer->failed |= !map_add(&writer->defined, key, 1);
    return true;
}

static bool is_new_entry(struct perfetto *writer, uint32_t sequence, unsigned field, uint32_t id)
{
    return perfetto_is_new(writer, BIT(63) | (uint64_t)sequence << 37 | (uint64_t)field << 32 | id);
}

uint64_t perfetto_uuid(enum track_kind kind, uint64_t id)
{
    return (uint64_t)kind << 56 | bit_field(id, 0, 56);
}

void perfetto_begin_track(struct perfetto *writer, uint64_t uuid)
{
    perfetto_begin_packet(writer, TRACK_SEQUENCE, 0);
    proto_begin(&writer->out, PACKET_TRACK);
    proto_number(&writer->out, TRACK_UUID, uuid);
}

uint64_t perfetto_define_task(struct perfetto *writer, thread_id id, enum track_kind kind)
{
    const uint32_t pid = profile_task_id(&writer->profile, id, TASK_PROCESS);
    const uint32_t tid = profile_task_id(&writer->profile, id, TASK_THREAD);
    const bool is_thread = kind == KIND_THREAD;
    const uint64_t uuid = perfetto_uuid(kind, is_thread ? hash_pair(pid, tid) : pid);
    if (!perfetto_is_new(writer, uuid))
        return uuid;
    perfetto_begin_track(writer, uuid);
    proto_begin(&writer->out, is_thread ? TRACK_THREAD : TRACK_PROCESS);
    proto_number(&writer->out, TASK_PID, (int32_t)pid);
    if (is_thread) {
        proto_number(&writer->out, TASK_TID, (int32_t)tid);
        proto_text(&writer->out, TASK_THREAD_NAME, thread_name(writer->catalog, id));
    } else {
        proto_text(&writer->out, TASK_PROCESS_NAME, process_name(writer->catalog, id));
    }
    perfetto_end_packet(writer);
    return uuid;
}

/* From the end, so that each task has its last name. */
static void define_tasks(struct perfetto *writer)
{
    for (size_t i = writer->moments.count; i-- > 0;) {
        const struct moment *moment = &writer->moments.items[i];
        if (moment->kind == EVENT_SAMPLE) {
            perfetto_define_task(writer, moment->thread, KIND_PROCESS);
            perfetto_define_task(writer, moment->thread, KIND_THREAD);
        }
    }
}

static void begin_entry(struct proto *out, unsigned field, uint32_t id)
{
    proto_begin(out, field);
    proto_number(out, ENTRY_ID, id);
}

static void put_text_entry(struct proto *out, unsigned field, uint32_t id, const char *text)
{
    begin_entry(out, field, id);
    proto_text(out, ENTRY_TEXT, text);
    proto_end(out);
}

/* Every frame needs a mapping, so image N is entry N + 1, and "no image" has one too. */
static void intern_mapping(struct perfetto *writer, uint32_t image_id)
{
    static const struct image_identity none = {.path = "unknown"};
    const struct image *image = image_set_get(writer->catalog->images, image_id);
    const struct image_identity *identity = image ? &image->identity : &none;
    struct proto *out = &writer->out;
    put_text_entry(out, INTERNED_PATH, image_id + 1, identity->path + (*identity->path == '/'));
    begin_entry(out, INTERNED_BUILD_ID, image_id + 1);
    proto_bytes(out, ENTRY_TEXT, (struct bytes){identity->build_id.bytes, identity->build_id.size});
    proto_end(out);
    begin_entry(out, INTERNED_MAPPING, image_id + 1);
    proto_number(out, MAPPING_BUILD_ID, image_id + 1);
    proto_number(out, MAPPING_PATH, image_id + 1);
    proto_end(out);
}

static void intern_frame(struct perfetto *writer, uint32_t sequence, label_id id)
{
    const struct label *label = &writer->profile.labels.items[id];
    const struct frame *frame = &writer->catalog->frames.items[label->frame];
    if (is_new_entry(writer, sequence, INTERNED_MAPPING, frame->image))
        intern_mapping(writer, frame->image);
    put_text_entry(&writer->out, INTERNED_FUNCTION_NAME, id, label->text);
    begin_entry(&writer->out, INTERNED_FRAME, id);
    proto_number(&writer->out, FRAME_NAME, id);
    proto_number(&writer->out, FRAME_MAPPING, frame->image + 1);
    proto_number(&writer->out, FRAME_OFFSET, frame_lookup_offset(frame));
    proto_end(&writer->out);
}

static void intern_stack(struct perfetto *writer, uint32_t sequence, node_id node)
{
    const uint32_t depth = writer->profile.tree.items[node].depth;
    call_tree_path(&writer->profile.tree, node, writer->path.items);
    proto_begin(&writer->out, PACKET_INTERNED);
    for (uint32_t level = 0; level < depth; level++)
        if (is_new_entry(writer, sequence, INTERNED_FRAME, writer->path.items[level]))
            intern_frame(writer, sequence, writer->path.items[level]);
    begin_entry(&writer->out, INTERNED_STACK, node);
    for (uint32_t level = 0; level < depth; level++)
        proto_number(&writer->out, STACK_FRAME, writer->path.items[level]);
    proto_end(&writer->out);
    proto_end(&writer->out);
}

static void start_sequence(struct perfetto *writer, uint32_t sequence, const char *event)
{
    perfetto_begin_packet(writer, sequence, SEQUENCE_STARTS);
    proto_begin(&writer->out, PACKET_DEFAULTS);
    proto_begin(&writer->out, DEFAULTS_PERF);
    proto_begin(&writer->out, DEFAULTS_TIMEBASE);
    proto_text(&writer->out, TIMEBASE_NAME, event);
    perfetto_end_packet(writer);
}

static void put_sample(struct perfetto *writer, const struct moment *moment, node_id node)
{
    const struct label *leaf = &writer->profile.labels.items[writer->profile.tree.items[node].label];
    const uint32_t sequence = TRACK_SEQUENCE + 1 + moment->event_type;
    const uint32_t cpu = moment->cpu < COUNTED_CPUS ? moment->cpu : 0;
    const size_t counter = KEYED_SUMS_ADD(&writer->counts, {cpu, moment->event_type}, {moment->value});
    writer->failed |= writer->counts.failed;
    if (writer->failed)
        return;
    if (is_new_entry(writer, sequence, 0, 0))
        start_sequence(writer, sequence, writer->catalog->event_types.items[moment->event_type].name);
    perfetto_begin_packet(writer, sequence, SEQUENCE_CONTINUES);
    put_time(writer, moment->time);
    if (is_new_entry(writer, sequence, INTERNED_STACK, node))
        intern_stack(writer, sequence, node);
    proto_begin(&writer->out, PACKET_PERF_SAMPLE);
    proto_number(&writer->out, PERF_CPU, cpu);
    proto_number(&writer->out, PERF_PID, profile_task_id(&writer->profile, moment->thread, TASK_PROCESS));
    proto_number(&writer->out, PERF_TID, profile_task_id(&writer->profile, moment->thread, TASK_THREAD));
    proto_number(&writer->out, PERF_STACK, node);
    proto_number(&writer->out, PERF_MODE, leaf->frame_kind == FRAME_KERNEL ? IN_KERNEL : IN_USER);
    proto_number(&writer->out, PERF_COUNT, writer->counts.items[counter].sums[0]);
    perfetto_end_packet(writer);
}

void perfetto_begin_track_event(struct perfetto *writer, uint64_t uuid, uint64_t time, unsigned type)
{
    put_time(writer, time);
    proto_begin(&writer->out, PACKET_TRACK_EVENT);
    proto_number(&writer->out, SLICE_TYPE, type);
    proto_number(&writer->out, SLICE_TRACK, uuid);
}

/* Begins a slice of `function`, or ends the innermost one when that is 0. */
static void put_slice(struct perfetto *writer, const struct calls *calls, label_id function)
{
    perfetto_begin_packet(writer, TRACK_SEQUENCE, SEQUENCE_CONTINUES);
    if (function && is_new_entry(writer, TRACK_SEQUENCE, INTERNED_EVENT_NAME, function)) {
        proto_begin(&writer->out, PACKET_INTERNED);
        put_text_entry(&writer->out, INTERNED_EVENT_NAME, function,
                       writer->profile.labels.items[function].name);
        proto_end(&writer->out);
    }
    perfetto_begin_track_event(writer, calls->uuid, calls->time, function ? SLICE_BEGIN : SLICE_END);
    if (function)
        proto_number(&writer->out, SLICE_NAME_ID, function);
    perfetto_end_packet(writer);
}

/* Ends the calls that are not on the path to `target`, and begins those that are new. Paths are compared
 * by function, since a call goes on through many lines. */
static void move_calls(struct perfetto *writer, struct calls *calls, node_id target, uint64_t time)
{
    const struct call_node *nodes = writer->profile.tree.items;
    const struct label *labels = writer->profile.labels.items;
    writer->has_cut_calls |= nodes[target].depth > MAX_NESTING;
    while (nodes[target].depth > MAX_NESTING)
        target = nodes[target].parent;
    uint32_t shared = MIN_OF(nodes[calls->node].depth, nodes[target].depth);
    for (node_id from = calls->node, to = target; from != to;) {
        const uint32_t depth = MAX_OF(nodes[from].depth, nodes[to].depth);
        if (depth <= shared && labels[nodes[from].label].function != labels[nodes[to].label].function)
            shared = depth - 1;
        if (nodes[from].depth == depth)
            from = nodes[from].parent;
        if (nodes[to].depth == depth) {
            writer->path.items[depth - 1] = labels[nodes[to].label].function;
            to = nodes[to].parent;
        }
    }
    calls->time = MAX_OF(calls->time, time);
    for (uint32_t level = shared; level < nodes[calls->node].depth; level++)
        put_slice(writer, calls, 0);
    for (uint32_t level = shared; level < nodes[target].depth; level++)
        put_slice(writer, calls, writer->path.items[level]);
    calls->node = target;
}

/* The track of one event in one thread; NULL when memory runs out. */
static struct calls *calls_of(struct perfetto *writer, const struct moment *moment)
{
    const uint64_t thread = perfetto_define_task(writer, moment->thread, KIND_THREAD);
    const uint64_t uuid = perfetto_uuid(KIND_CALLS, hash_pair(thread, moment->event_type));
    if (!map_get(&writer->defined, uuid)) {
        writer->failed |= !VEC_PUSH(&writer->calls, (struct calls){.uuid = uuid}) ||
                          !map_add(&writer->defined, uuid, writer->calls.count);
        perfetto_begin_track(writer, uuid);
        proto_number(&writer->out, TRACK_PARENT, thread);
        proto_text(&writer->out, TRACK_NAME, writer->catalog->event_types.items[moment->event_type].name);
        perfetto_end_packet(writer);
    }
    return writer->failed ? NULL : &writer->calls.items[map_get(&writer->defined, uuid) - 1];
}

static void put_stack(struct perfetto *writer, const struct moment *moment)
{
    struct profile *profile = &writer->profile;
    const struct event_type *event = &writer->catalog->event_types.items[moment->event_type];
    const node_id node = call_tree_of_stack(&profile->tree, &profile->labels, moment->what);
    const bool passes = filter_passes_path(&profile->filter, &profile->tree, &profile->labels, node);
    const bool is_blocked = event->kind == TYPE_WAIT;
    if (is_blocked || event->origin == ORIGIN_INSTRUCTION_TRACE) {
        struct calls *calls = calls_of(writer, moment);
        if (calls)
            move_calls(writer, calls, passes ? node : 0, moment->time);
        if (calls && is_blocked)
            move_calls(writer, calls, 0, moment->time + moment->value);
    } else if (passes) {
        put_sample(writer, moment, node);
    }
}

/* Each sensor has a track, and markers share one. */
static void put_reading_or_marker(struct perfetto *writer, const struct moment *moment)
{
    const bool is_reading = moment->kind == EVENT_GAUGE;
    const char *text = writer->texts.items[moment->what];
    const uint64_t uuid = perfetto_uuid(KIND_NAMED, is_reading ? (uint64_t)moment->what + 1 : 0);
    if (perfetto_is_new(writer, uuid)) {
        perfetto_begin_track(writer, uuid);
        proto_text(&writer->out, TRACK_NAME, is_reading ? text : "eprof");
        if (is_reading)
            proto_bytes(&writer->out, TRACK_COUNTER, (struct bytes){0});
        perfetto_end_packet(writer);
    }
    perfetto_begin_packet(writer, TRACK_SEQUENCE, SEQUENCE_CONTINUES);
    perfetto_begin_track_event(writer, uuid, moment->time, is_reading ? SLICE_COUNTER : SLICE_INSTANT);
    if (is_reading)
        proto_number(&writer->out, SLICE_VALUE, moment->value);
    else
        proto_text(&writer->out, SLICE_NAME, text);
    perfetto_end_packet(writer);
}

static void warn_of_weights(const struct profile *profile)
{
    VEC_EACH (type, &profile->inputs.catalog.event_types)
        if (type->kind != TYPE_WAIT && type->origin != ORIGIN_INSTRUCTION_TRACE &&
            counts_mislead(profile, type - profile->inputs.catalog.event_types.items))
            say("the samples of %s differ in weight, but Perfetto's flame graph counts them; for the shares "
                "of "
                "`eprof report`, export html or pprof",
                type->name);
}

static bool put_trace(struct perfetto *writer)
{
    if (writer->texts.failed ||
        !VEC_EXTEND_TO(&writer->path, (size_t)call_tree_depth(&writer->profile.tree) + 1))
        return false;
    perfetto_begin_packet(writer, TRACK_SEQUENCE, SEQUENCE_STARTS);
    perfetto_end_packet(writer);
    put_clocks(writer);
    warn_of_weights(&writer->profile);
    align_first_input(writer);
    define_tasks(writer);
    VEC_EACH (moment, &writer->moments) {
        if (moment->kind == EVENT_SAMPLE)
            put_stack(writer, moment);
        else
            put_reading_or_marker(writer, moment);
    }
    perfetto_put_activity(writer);
    VEC_EACH (calls, &writer->calls)
        move_calls(writer, calls, 0, calls->time);
    if (writer->has_cut_calls)
        say("Perfetto cannot nest calls more than %d deep, so the deeper ones are left out; the page shows "
            "them",
            MAX_NESTING);
    return !writer->failed && !writer->out.encoded.failed && !writer->scratch.failed;
}

static enum status convert_to_perfetto(const struct output *output, const struct export_settings *settings,
                                       struct invocation *invocation)
{
    struct perfetto writer = {.file = output->file, .catalog = &writer.profile.inputs.catalog};
    const struct profile_needs needs = {
        .activity = true, .splits_idle = true, .observer = {keep_event, &writer}};
    enum status status = export_load(&writer.profile, settings, &needs, invocation);
    if (status == STATUS_OK && !put_trace(&writer))
        status = FAIL_NO_MEMORY(&invocation->error);
    profile_free(&writer.profile);
    VEC_FREE(&writer.moments);
    VEC_FREE(&writer.calls);
    keyed_sums_free(&writer.counts);
    VEC_FREE(&writer.path);
    string_table_free(&writer.texts);
    map_free(&writer.defined);
    buffer_free(&writer.out.encoded);
    buffer_free(&writer.scratch);
    return status;
}

const struct export_format perfetto_format = {
    .name = "perfetto", .suffix = ".pftrace", .kind = OUTPUT_BINARY, .convert = convert_to_perfetto};
