/* The start of a perf.data: where its attrs, its data and its features lie. */
#include "base/parse.h"
#include "decode/perf_data/reader.h"

enum {
    MAGIC_SIZE = 8,
    PIPE_HEADER_SIZE = 16,
    FILE_HEADER_SIZE = 104,
    SECTION_SIZE = 16,
    FIRST_ATTR_SIZE = 64,
    MAX_ATTR_SIZE = 4096,
    FEATURE_COUNT = 256,
    FIRST_SIMPLEPERF_FEATURE = 128,
    MAX_HEADLESS_IDS_SIZE = 1 << 20,
};

struct section {
    uint64_t offset;
    uint64_t size;
};

static struct section read_section(struct cursor *cursor)
{
    const uint64_t offset = cursor_u64(cursor);
    return (struct section){offset, cursor_u64(cursor)};
}

static struct cursor open_section(struct bytes content, struct section section)
{
    struct cursor cursor = cursor_at(content, section.offset);
    return cursor_split(&cursor, section.size);
}

static bool has_magic(struct bytes content, const char *magic)
{
    struct cursor cursor = cursor_over(content);
    return text_is(cursor_bytes(&cursor, MAGIC_SIZE), magic);
}

/* Reads an attr that states its own size, and the place of its ids. */
static struct section read_sized_attr(struct cursor *cursor, struct bytes *attr)
{
    struct cursor start = *cursor;
    cursor_skip(&start, sizeof(uint32_t));
    const uint32_t size = cursor_u32(&start);
    *attr = cursor_bytes(cursor, size >= FIRST_ATTR_SIZE && size <= MAX_ATTR_SIZE ? size : UINT64_MAX);
    return read_section(cursor);
}

/* simpleperf writes its header last, so a killed one leaves zeros there, then ids, attrs and records. The
 * first attr is known by its pointing back at the first id. Gives its offset, or 0. */
static size_t find_headless_attrs(struct bytes content)
{
    static const uint8_t zeros[FILE_HEADER_SIZE];
    struct cursor cursor = cursor_over(content);
    if (!bytes_equal(cursor_bytes(&cursor, sizeof zeros), (struct bytes){zeros, sizeof zeros}))
        return 0;
    for (; !cursor.failed && cursor.at < MAX_HEADLESS_IDS_SIZE; cursor_skip(&cursor, sizeof(uint64_t))) {
        struct cursor candidate = cursor;
        struct bytes attr;
        const struct section ids = read_sized_attr(&candidate, &attr);
        if (ids.offset == FILE_HEADER_SIZE && ids.size <= cursor.at - FILE_HEADER_SIZE)
            return cursor.at;
    }
    return 0;
}

bool perf_file_recognise(struct bytes content)
{
    return has_magic(content, "PERFILE2") || has_magic(content, "2ELIFREP") ||
           has_magic(content, "PERFFILE") || find_headless_attrs(content);
}

static void add_event(struct reader *reader, struct bytes content, struct bytes attr, struct section ids)
{
    const struct cursor id_list = open_section(content, ids);
    events_add(reader, attr, (struct bytes){id_list.data, id_list.size});
}

static void read_headless(struct reader *reader, struct bytes content, size_t attrs_offset)
{
    struct cursor cursor = cursor_at(content, attrs_offset);
    for (uint64_t next_id = FILE_HEADER_SIZE;;) {
        struct cursor next = cursor;
        struct bytes attr;
        const struct section ids = read_sized_attr(&next, &attr);
        if (next.failed || ids.offset != next_id)
            break;
        add_event(reader, content, attr, ids);
        next_id += ids.size;
        cursor = next;
    }
    reader->data = cursor_bytes(&cursor, cursor_left(&cursor));
    reader->is_simpleperf = true;
}

static bool read_attrs(struct reader *reader, struct bytes content, struct section section,
                       uint64_t entry_size)
{
    struct cursor entries = open_section(content, section);
    if (entries.failed || entry_size < FIRST_ATTR_SIZE + SECTION_SIZE)
        return false;
    while (cursor_left(&entries) >= entry_size) {
        const struct bytes attr = cursor_bytes(&entries, entry_size - SECTION_SIZE);
        add_event(reader, content, attr, read_section(&entries));
    }
    return true;
}

/* Gives false when some are cut off. */
static bool read_features(struct reader *reader, struct bytes content, struct cursor table,
                          const uint8_t *present)
{
    bool is_whole = true;
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        if (!bit_field(present[feature / 8], feature % 8, 1))
            continue;
        reader->is_simpleperf |= feature >= FIRST_SIMPLEPERF_FEATURE;
        const struct cursor section = open_section(content, read_section(&table));
        if (table.failed || section.failed)
            is_whole = false;
        else
            feature_read(reader, feature, (struct bytes){section.data, section.size});
    }
    return is_whole;
}

static bool read_file_header(struct reader *reader, struct bytes content, struct cursor *header)
{
    const uint64_t attr_entry_size = cursor_u64(header);
    const struct section attrs = read_section(header);
    const struct section data = read_section(header);
    cursor_skip(header, SECTION_SIZE);
    uint8_t features[FEATURE_COUNT / 8];
    cursor_copy(header, features, sizeof features);
    struct cursor rest = cursor_at(content, data.offset);
    if (header->failed || rest.failed || !read_attrs(reader, content, attrs, attr_entry_size))
        return false;
    /* perf fills in the size, and adds the features, only as it ends. */
    const bool has_end = data.size && data.size <= cursor_left(&rest);
    reader->data = cursor_bytes(&rest, has_end ? data.size : cursor_left(&rest));
    reader->summary->finished = read_features(reader, content, rest, features) && has_end;
    return true;
}

enum status header_read(struct reader *reader, struct bytes content, struct error *error)
{
    if (has_magic(content, "2ELIFREP"))
        return FAIL(error, STATUS_UNSUPPORTED,
                    "it comes from a big-endian machine, which eprof does not support; read it with perf");
    if (has_magic(content, "PERFFILE"))
        return FAIL(
            error, STATUS_UNSUPPORTED,
            "it has the format of perf before Linux 3.4; record again with a newer perf, or with eprof");
    const size_t headless_attrs = find_headless_attrs(content);
    if (headless_attrs) {
        read_headless(reader, content, headless_attrs);
        return STATUS_OK;
    }
    struct cursor header = cursor_at(content, MAGIC_SIZE);
    if (cursor_u64(&header) == PIPE_HEADER_SIZE) {
        reader->is_pipe = reader->summary->finished = true;
        reader->data = cursor_bytes(&header, cursor_left(&header));
    } else if (!read_file_header(reader, content, &header)) {
        return FAIL(error, STATUS_CORRUPT, "its header is damaged or cut short; copy or record it again");
    }
    return STATUS_OK;
}
