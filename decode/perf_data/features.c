/* Linux perf's feature sections, most of which become facts. */
#include "base/file.h"
#include "base/parse.h"
#include "decode/perf_data/reader.h"

enum feature {
    FEATURE_TRACING_DATA = 1,
    FEATURE_BUILD_ID,
    FEATURE_HOST,
    FEATURE_KERNEL,
    FEATURE_VERSION,
    FEATURE_ARCH,
    FEATURE_CPU_COUNT,
    FEATURE_CPU_ID = 9,
    FEATURE_COMMAND = 11,
    FEATURE_EVENT_NAMES,
    FEATURE_DIRECTORY = 24,
    FEATURE_CLOCK = 29,
    FEATURE_CLUSTERS,
};

enum {
    MISC_BUILD_ID_HAS_SIZE = 1 << 15,
    BUILD_ID_SIZE = 20,
    MD5_SIZE = 16
};

struct bytes reader_keep(struct reader *reader, struct bytes bytes)
{
    const char *copy = arena_copy(&reader->memory, bytes);
    reader->catalog->failed |= !copy;
    return copy ? (struct bytes){(const uint8_t *)copy, bytes.size} : bytes_of_string("");
}

static struct bytes before_nul(struct bytes text)
{
    struct cursor cursor = cursor_over(text);
    return cursor_until(&cursor, 0);
}

const char *reader_keep_text(struct reader *reader, struct bytes text)
{
    return (const char *)reader_keep(reader, before_nul(text)).data;
}

void reader_set_fact(struct reader *reader, const char *key, struct bytes value)
{
    if (value.size)
        catalog_set_fact(reader->catalog, key, reader_keep_text(reader, value));
}

/* A length, then that many bytes of text and padding. */
static struct bytes read_string(struct cursor *cursor)
{
    return before_nul(cursor_bytes(cursor, cursor_u32(cursor)));
}

static void append_string(struct buffer *out, const char *before, struct cursor *cursor)
{
    const struct bytes text = read_string(cursor);
    buffer_text(out, before);
    buffer_put(out, text.data, text.size);
}

const char *reader_take_text(struct reader *reader, struct buffer *text)
{
    const char *kept = reader_keep_text(reader, buffer_bytes(text));
    reader->catalog->failed |= text->failed;
    buffer_free(text);
    return kept;
}

static void read_version(struct reader *reader, struct cursor *cursor)
{
    struct buffer text = {0};
    append_string(&text, "perf ", cursor);
    reader_set_fact(reader, FACT_RECORDER, text_trim(bytes_of_string(reader_take_text(reader, &text))));
}

/* Joins a counted list with spaces. Each item is one string, or two with a colon between. */
static struct bytes read_list(struct reader *reader, struct cursor cursor, bool has_pairs)
{
    struct buffer text = {0};
    const uint32_t count = cursor_u32(&cursor);
    for (uint32_t i = 0; i < count && cursor_left(&cursor); i++) {
        append_string(&text, i ? " " : "", &cursor);
        if (has_pairs)
            append_string(&text, ":", &cursor);
    }
    return bytes_of_string(reader_take_text(reader, &text));
}

static void read_event_names(struct reader *reader, struct cursor *cursor)
{
    const uint32_t count = cursor_u32(cursor);
    const uint32_t attr_size = cursor_u32(cursor);
    for (uint32_t i = 0; i < count && i < reader->events.count && !cursor->failed; i++) {
        cursor_skip(cursor, attr_size);
        const uint32_t id_count = cursor_u32(cursor);
        const struct bytes name = read_string(cursor);
        cursor_array(cursor, id_count, sizeof(uint64_t));
        if (name.size)
            reader->events.items[i].name = reader_keep_text(reader, name);
    }
}

static void read_clock(struct reader *reader, struct cursor *cursor)
{
    cursor_skip(cursor, 2 * sizeof(uint32_t));
    const uint64_t date = cursor_u64(cursor);
    const uint64_t time = cursor_u64(cursor);
    if (cursor->failed)
        return;
    catalog_set_number(reader->catalog, FACT_DATE, date);
    catalog_set_number(reader->catalog, FACT_START, time);
}

/* Where no size is given, shorter IDs are padded with zeros. Linkers make those of 8 and 16 bytes. */
static uint8_t unpadded_size(const uint8_t *id)
{
    static const uint8_t zeros[BUILD_ID_SIZE];
    for (size_t size = 0; size <= MD5_SIZE; size += MD5_SIZE / 2)
        if (memcmp(id + size, zeros, BUILD_ID_SIZE - size) == 0)
            return size;
    return BUILD_ID_SIZE;
}

void build_id_read(struct reader *reader, const struct perf_record *record)
{
    struct cursor cursor = cursor_at(record->body, sizeof(uint32_t));
    struct build_id id = {0};
    cursor_copy(&cursor, id.bytes, BUILD_ID_SIZE);
    const uint8_t size = cursor_u32(&cursor);
    id.size = record->misc & MISC_BUILD_ID_HAS_SIZE ? MIN_OF(size, BUILD_ID_SIZE) : unpadded_size(id.bytes);
    const struct bytes path = cursor_until(&cursor, 0);
    if (cursor.failed || (record->misc & MISC_MODE_MASK) >= MODE_GUEST_KERNEL)
        return;
    struct stored_file *file = stored_file_get(reader, path);
    if (file)
        file->build_id = id;
}

void feature_read(struct reader *reader, uint64_t feature, struct bytes content)
{
    struct cursor cursor = cursor_over(content);
    switch (feature) {
    case FEATURE_TRACING_DATA:
        events_read_tracing_data(reader, content);
        break;
    case FEATURE_BUILD_ID:
        for (struct perf_record record; perf_next_record(&cursor, &record);)
            build_id_read(reader, &record);
        break;
    case FEATURE_HOST:
        reader_set_fact(reader, FACT_HOST, read_string(&cursor));
        break;
    case FEATURE_KERNEL:
        reader_set_fact(reader, FACT_KERNEL, read_string(&cursor));
        break;
    case FEATURE_VERSION:
        read_version(reader, &cursor);
        break;
    case FEATURE_ARCH:
        machine_config(reader->machine)->kernel =
            arch_by_name(reader_keep_text(reader, read_string(&cursor)));
        break;
    case FEATURE_CPU_COUNT:
        catalog_set_number(reader->catalog, FACT_CPUS, cursor_u32(&cursor));
        break;
    case FEATURE_CPU_ID:
        reader_set_fact(reader, FACT_CPU_ID, read_string(&cursor));
        break;
    case FEATURE_COMMAND:
        reader_set_fact(reader, FACT_COMMAND, read_list(reader, cursor, false));
        /* Early releases of simpleperf have no feature of their own. */
        if (cursor_u32(&cursor) &&
            strstr(file_base_name(reader_keep_text(reader, read_string(&cursor))), "simpleperf"))
            reader->is_simpleperf = true;
        break;
    case FEATURE_EVENT_NAMES:
        read_event_names(reader, &cursor);
        break;
    case FEATURE_DIRECTORY:
        reader->has_sibling_files = true;
        break;
    case FEATURE_CLOCK:
        read_clock(reader, &cursor);
        break;
    case FEATURE_CLUSTERS:
        reader_set_fact(reader, FACT_CLUSTERS, read_list(reader, cursor, true));
        break;
    default:
        simpleperf_read_feature(reader, feature, content);
    }
}
