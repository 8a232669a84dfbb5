/* simpleperf's own features and records. */
#include "base/parse.h"
#include "decode/perf_data/reader.h"

enum simpleperf_feature {
    FEATURE_FILES = 128,
    FEATURE_META_INFO,
    FEATURE_DEBUG_FILE_LIST,
    FEATURE_DEBUG_FILES,
    FEATURE_FILE_MESSAGES,
    FEATURE_BRANCH_LIST,
    FEATURE_INITIAL_RECORDS,
};

enum wire_type {
    WIRE_NUMBER = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
};

enum {
    MAX_FIELD = 7
};

/* One field of a protobuf message. */
struct message_field {
    uint64_t number;
    uint64_t value;
    struct bytes bytes;
};

/* The last of each field, by number. */
struct message {
    struct message_field fields[MAX_FIELD + 1];
};

static bool next_field(struct cursor *message, struct message_field *field)
{
    const uint64_t tag = cursor_uleb(message);
    const unsigned type = tag & 7;
    *field = (struct message_field){.number = tag >> 3};
    if (type == WIRE_NUMBER)
        field->value = cursor_uleb(message);
    else if (type == WIRE_BYTES)
        field->bytes = cursor_bytes(message, cursor_uleb(message));
    else if (type == WIRE_FIXED64 || type == WIRE_FIXED32)
        field->value = cursor_uint(message, type == WIRE_FIXED64 ? 8 : 4);
    else
        cursor_fail(message);
    return !message->failed;
}

static struct message parse_message(struct bytes bytes)
{
    struct message message = {0};
    struct cursor cursor = cursor_over(bytes);
    for (struct message_field field; next_field(&cursor, &field);)
        if (field.number <= MAX_FIELD)
            message.fields[field.number] = field;
    return message;
}

static void read_file_message(struct reader *reader, struct bytes bytes)
{
    enum {
        PATH = 1,
        TYPE,
        TEXT_START,
        SYMBOL,
        DEX_DETAILS,
        ELF_DETAILS,
        MODULE_DETAILS
    };
    enum {
        ADDRESS = 1,
        SIZE,
        NAME
    };
    const struct message message = parse_message(bytes);
    struct stored_file *file = stored_file_get(reader, message.fields[PATH].bytes);
    if (!file)
        return;
    file->type = message.fields[TYPE].value;
    file->text_start = message.fields[TEXT_START].value;
    const struct bytes details =
        message.fields[file->type == STORED_MODULE ? MODULE_DETAILS : ELF_DETAILS].bytes;
    file->text_offset = parse_message(details).fields[1].value;
    struct cursor cursor = cursor_over(bytes);
    for (struct message_field field; next_field(&cursor, &field);) {
        if (field.number != SYMBOL)
            continue;
        const struct message symbol = parse_message(field.bytes);
        stored_file_add_symbol(reader, file, symbol.fields[ADDRESS].value, symbol.fields[SIZE].value,
                               symbol.fields[NAME].bytes);
    }
}

static void read_file_entry(struct reader *reader, struct bytes bytes)
{
    struct cursor cursor = cursor_over(bytes);
    struct stored_file *file = stored_file_get(reader, cursor_until(&cursor, 0));
    if (!file)
        return;
    file->type = cursor_u32(&cursor);
    file->text_start = cursor_u64(&cursor);
    for (uint32_t left = cursor_u32(&cursor); left && cursor_left(&cursor); left--) {
        const uint64_t address = cursor_u64(&cursor);
        const uint32_t size = cursor_u32(&cursor);
        stored_file_add_symbol(reader, file, address, size, cursor_until(&cursor, 0));
    }
    if (file->type != STORED_DEX && cursor_left(&cursor))
        file->text_offset = cursor_u64(&cursor);
}

/* Whole files, back to back, kept so that a failed unwind can be studied. */
static void read_debug_files(struct reader *reader, struct cursor *contents)
{
    enum {
        PATH = 1,
        SIZE
    };
    struct cursor list = cursor_over(reader->simpleperf.debug_file_list);
    for (struct message_field field; next_field(&list, &field);) {
        const struct message entry = parse_message(field.bytes);
        struct stored_file *file = stored_file_get(reader, entry.fields[PATH].bytes);
        if (file)
            file->content = cursor_bytes(contents, entry.fields[SIZE].value);
    }
}

/* Lines of "NAME,TYPE,CONFIG". */
static void read_event_names(struct reader *reader, struct bytes text)
{
    for (struct cursor lines = cursor_over(text); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        const struct bytes name = cursor_until(&line, ',');
        uint64_t type;
        uint64_t config;
        if (parse_number(cursor_until(&line, ','), &type) && parse_number(cursor_until(&line, ','), &config))
            events_name(reader, type, config, name);
    }
}

/* A list of "NAME=COUNT", of which some are losses. */
static void read_losses(struct reader *reader, struct bytes text)
{
    for (struct cursor items = cursor_over(text); cursor_left(&items);) {
        struct cursor item = cursor_over(cursor_until(&items, ','));
        const struct bytes name = cursor_until(&item, '=');
        const bool is_loss = text_is(name, "kernelspace_lost_records") ||
                             text_is(name, "userspace_lost_samples") ||
                             text_is(name, "userspace_lost_non_samples");
        uint64_t count;
        if (is_loss && parse_number(cursor_until(&item, ','), &count))
            reader->declared_losses += count;
    }
}

static void read_meta_info(struct reader *reader, struct bytes key, struct bytes value)
{
    static const struct fact facts[] = {
        {"product_props", FACT_DEVICE}, {"android_version", FACT_ANDROID}, {"app_package_name", FACT_APP}};
    uint64_t number;
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        if (text_is(key, facts[i].key))
            reader_set_fact(reader, facts[i].value, value);
    if (text_is(key, "event_type_info"))
        read_event_names(reader, value);
    else if (text_is(key, "record_stat"))
        read_losses(reader, value);
    else if (text_is(key, "trace_offcpu"))
        reader->simpleperf.traces_off_cpu = text_is(value, "true");
    else if (text_is(key, "timestamp") && parse_number(value, &number))
        reader->simpleperf.end_date = number * NS_PER_SECOND;
    else if (text_is(key, "arm64_pac_mask") && parse_number(value, &number))
        machine_config(reader->machine)->pac_mask = number;
}

void simpleperf_read_feature(struct reader *reader, uint64_t feature, struct bytes content)
{
    struct cursor cursor = cursor_over(content);
    switch (feature) {
    case FEATURE_FILES:
        while (cursor_left(&cursor))
            read_file_entry(reader, cursor_bytes(&cursor, cursor_u32(&cursor)));
        break;
    case FEATURE_FILE_MESSAGES:
        while (cursor_left(&cursor))
            read_file_message(reader, cursor_bytes(&cursor, cursor_u32(&cursor)));
        break;
    case FEATURE_META_INFO:
        while (cursor_left(&cursor)) {
            const struct bytes key = cursor_until(&cursor, 0);
            read_meta_info(reader, key, cursor_until(&cursor, 0));
        }
        break;
    case FEATURE_DEBUG_FILE_LIST:
        reader->simpleperf.debug_file_list = content;
        break;
    case FEATURE_DEBUG_FILES:
        read_debug_files(reader, &cursor);
        break;
    case FEATURE_BRANCH_LIST:
        notify(reader->source->notifier,
               "%s holds simpleperf's decoded branch lists, which eprof skips; record without --decode-etm",
               reader->path);
        break;
    case FEATURE_INITIAL_RECORDS:
        reader->simpleperf.initial_records = content;
        break;
    default:
        break;
    }
}

/* Before it had a feature for them, simpleperf wrote a record for each file and each symbol. */
static void read_file_record(struct reader *reader, struct cursor *body)
{
    const uint64_t type = cursor_u64(body);
    const uint64_t id = cursor_u64(body);
    const uint64_t text_start = cursor_u64(body);
    struct stored_file *file = stored_file_get(reader, cursor_until(body, 0));
    if (!file)
        return;
    file->type = type;
    file->text_start = text_start;
    reader->catalog->failed |=
        !map_set(&reader->simpleperf.file_by_dso_id, id, file - reader->files.items + 1);
}

static void read_symbol_record(struct reader *reader, struct cursor *body)
{
    const uint64_t address = cursor_u64(body);
    const uint64_t size = cursor_u64(body);
    const uint32_t place = map_get(&reader->simpleperf.file_by_dso_id, cursor_u64(body));
    if (place)
        stored_file_add_symbol(reader, &reader->files.items[place - 1], address, size, cursor_until(body, 0));
}

void simpleperf_survey(struct reader *reader, const struct perf_record *record)
{
    struct cursor body = cursor_over(record->body);
    switch (record->type) {
    case RECORD_KALLSYMS:
        if (!reader->simpleperf.kallsyms.size)
            reader->simpleperf.kallsyms = reader_keep(reader, cursor_bytes(&body, cursor_u32(&body)));
        break;
    case RECORD_DSO:
        read_file_record(reader, &body);
        break;
    case RECORD_SYMBOL:
        read_symbol_record(reader, &body);
        break;
    case RECORD_EVENT_ID:
        for (uint64_t left = cursor_u64(&body); left && cursor_left(&body); left--) {
            const uint64_t index = cursor_u64(&body);
            events_add_id(reader, cursor_u64(&body), index);
        }
        break;
    case RECORD_SIMPLEPERF_TRACING_DATA:
        events_read_tracing_data(reader, cursor_bytes(&body, cursor_u32(&body)));
        break;
    default:
        /* CALLCHAIN and UNWINDING_RESULT records are the unwinder's diary: the samples hold its results. */
        break;
    }
}
