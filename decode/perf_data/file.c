/* The reader's life, and its first pass: the records that describe the recording. */

#include "decode/perf_data/reader.h"

enum {
    UPDATE_NAME = 2,
    FIRST_ATTR_SIZE = 64,
    DEFAULT_CHAIN_LIMIT = 127
};

static void read_attr_record(struct reader *reader, struct bytes body)
{
    struct cursor cursor = cursor_at(body, offsetof(struct perf_attr, size));
    const uint32_t size = cursor_u32(&cursor);
    cursor = cursor_over(body);
    const struct bytes attr = cursor_bytes(&cursor, MAX_OF(size, FIRST_ATTR_SIZE));
    if (!cursor.failed)
        events_add(reader, attr, cursor_bytes(&cursor, cursor_left(&cursor)));
}

static void read_event_update(struct reader *reader, struct cursor *body)
{
    const uint64_t kind = cursor_u64(body);
    const uint32_t place = map_get(&reader->event_by_id, cursor_u64(body));
    if (kind == UPDATE_NAME && place && cursor_peek(body))
        reader->events.items[place - 1].name = reader_keep_text(reader, cursor_until(body, 0));
}

static void read_time_conversion(struct reader *reader, struct cursor *body)
{
    struct counter_clock clock = {.shift = cursor_u64(body)};
    clock.multiplier = cursor_u64(body);
    clock.zero = cursor_u64(body);
    if (body->failed)
        return;
    clock.cycles = cursor_u64(body);
    clock.mask = cursor_u64(body);
    const bool has_zero = cursor_u8(body) || body->failed;
    if (!cursor_u8(body))
        clock.mask = 0;
    if (has_zero)
        reader->aux.clock = clock;
}

static void survey_record(struct reader *reader, const struct file_record *next)
{
    const struct perf_record *record = &next->record;
    struct cursor body = cursor_over(record->body);
    uint64_t key;
    switch (record->type) {
    case RECORD_ATTR:
        read_attr_record(reader, record->body);
        break;
    case RECORD_EVENT_TYPE:
        key = cursor_u64(&body);
        events_name(reader, PERF_TYPE_TRACEPOINT, key, cursor_until(&body, 0));
        break;
    case RECORD_TRACING_DATA:
        events_read_tracing_data(reader,
                                 reader->is_pipe ? next->payload : cursor_bytes(&body, cursor_u32(&body)));
        break;
    case RECORD_BUILD_ID:
        build_id_read(reader, record);
        break;
    case RECORD_AUXTRACE_INFO:
    case RECORD_AUXTRACE:
        aux_survey(reader, next);
        break;
    case RECORD_EVENT_UPDATE:
        read_event_update(reader, &body);
        break;
    case RECORD_TIME_CONV:
        read_time_conversion(reader, &body);
        break;
    case RECORD_FEATURE:
        key = cursor_u64(&body);
        feature_read(reader, key, reader_keep(reader, cursor_bytes(&body, cursor_left(&body))));
        break;
    default:
        simpleperf_survey(reader, record);
    }
}

/* Where perf has listed the build IDs in the header, only AUX data comes in records of its own after the
 * first sample. */
static bool ends_survey(const struct reader *reader, const struct perf_record *record)
{
    return record->type == RECORD_SAMPLE && !reader->is_pipe && !reader->is_simpleperf &&
           reader->files.count && !reader->aux.format;
}

static enum status survey(struct reader *reader, struct error *error)
{
    /* perf compresses only what comes from the kernel; simpleperf, its own records too. */
    struct walk walk = {cursor_over(reader->data), reader->is_pipe,
                        .skips_compressed = !reader->is_simpleperf, .meter = reader->source->meter};
    struct file_record next;
    enum status status;
    while ((status = walk_next(&walk, &next, error)) == STATUS_OK && !ends_survey(reader, &next.record))
        if (next.record.type >= RECORD_ATTR)
            survey_record(reader, &next);
    reader->aux.is_compressed = walk.stream != NULL;
    walk_free(&walk);
    return status == STATUS_END ? STATUS_OK : status;
}

static const char *call_graph_of(const struct reader *reader)
{
    VEC_EACH (event, &reader->events) {
        if (event->attr.branch_sample_type & BRANCH_CALL_STACK)
            return "lbr";
        /* simpleperf takes the stack copies out once it has unwound them, so only its options tell. */
        const char *command = reader->is_simpleperf ? catalog_fact(reader->catalog, FACT_COMMAND) : NULL;
        const bool was_unwound =
            command && (strstr(command, " -g ") || strstr(command, " --call-graph dwarf"));
        if (event->attr.sample_type & (SAMPLE_STACK_USER | SAMPLE_CALLCHAIN))
            return event->attr.sample_type & SAMPLE_STACK_USER || was_unwound ? "dwarf" : "fp";
    }
    return "none";
}

static void describe(struct reader *reader)
{
    struct machine_config *config = machine_config(reader->machine);
    /* A recording that was cut off has no features, but the registers that it samples tell the CPU. */
    VEC_EACH (event, &reader->events)
        if (config->kernel->id == ARCH_UNKNOWN)
            config->kernel = arch_by_register_mask(event->attr.sample_regs_user);
    catalog_set_fact(reader->catalog, FACT_ARCH, config->kernel->name);
    catalog_set_fact(reader->catalog, FACT_CALL_GRAPH, call_graph_of(reader));
    reader->summary->format = reader->is_simpleperf ? "simpleperf" : "perf.data";
    if (reader->is_simpleperf || !catalog_fact(reader->catalog, FACT_RECORDER))
        catalog_set_fact(reader->catalog, FACT_RECORDER, reader->is_simpleperf ? "simpleperf" : "perf");
    if (config->pac_mask)
        catalog_set_number(reader->catalog, FACT_PAC_MASK, config->pac_mask);
}

static enum status read_all(struct reader *reader, struct bytes content, struct error *error)
{
    enum status status = header_read(reader, content, error);
    if (status == STATUS_OK)
        status = survey(reader, error);
    if (status != STATUS_OK)
        return FAIL(error, status, "cannot read %s: %s", reader->path, error->message);
    describe(reader);
    TRY(events_start(reader, error));
    TRY(aux_start(reader, error));
    TRY(replay(reader, error));
    return reader->catalog->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static void reader_free(struct reader *reader)
{
    machine_destroy(reader->machine);
    VEC_EACH (file, &reader->files)
        VEC_FREE(&file->symbols);
    VEC_FREE(&reader->files);
    VEC_FREE(&reader->events);
    VEC_FREE(&reader->aux.payloads);
    buffer_free(&reader->aux.expanded);
    map_free(&reader->event_by_id);
    map_free(&reader->file_by_path);
    map_free(&reader->simpleperf.file_by_dso_id);
    map_free(&reader->simpleperf.named_images);
    arena_free(&reader->memory);
}

enum status perf_file_read(struct bytes content, struct source *source, const struct event_sink *sink,
                           struct error *error)
{
    struct reader reader = {
        .path = source->path, .source = source, .catalog = source->catalog, .summary = &source->summary};
    reader.machine = machine_create(&(struct machine_config){
        .catalog = source->catalog,
        .sink = *sink,
        .hooks = {.complete_mapping = stored_file_complete_mapping,
                  .aux_record = aux_record,
                  .context = &reader},
        .kernel = arch_by_id(ARCH_UNKNOWN),
        .chain_limit = DEFAULT_CHAIN_LIMIT,
    });
    const enum status status = reader.machine ? read_all(&reader, content, error) : FAIL_NO_MEMORY(error);
    reader_free(&reader);
    return status;
}
