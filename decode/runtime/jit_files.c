/* The two formats in which a JIT compiler lists its code for perf. */
#include "base/macros.h"
#include "base/parse.h"
#include "decode/runtime/jit.h"

enum {
    JITDUMP_MAGIC = 0x4a695444,
    JITDUMP_HEADER_SIZE = 32,
    JITDUMP_COUNTS_TICKS = 1, /* a flag: its times are the CPU's own */
    JITDUMP_PREFIX_SIZE = 16,
    JITDUMP_LOAD = 0,
    JITDUMP_MOVE = 1,
    JITDUMP_LINES = 2,
    JITDUMP_UNWINDING = 4,
    V8_LINE_BIAS = 0x40, /* V8 adds the size of the ELF header that `perf inject` puts before the code */
    MAX_JIT_LINES = 1 << 22,
    SMALLEST_STDIO_BLOCK = 1024,
};

#define V8_PADDING 0xdeadbeefU
#define MAX_FIRST_RECORD_DELAY (3600 * NS_PER_SECOND)

/* "START SIZE NAME", with both numbers in hexadecimal. */
static void add_line(struct jit_list *list, struct bytes line)
{
    struct cursor cursor = cursor_over(line);
    uint64_t start;
    uint64_t size;
    if (!parse_hex(text_word(&cursor), &start) || !parse_hex(text_word(&cursor), &size))
        return;
    jit_list_add(list, &(struct symbol){NULL, start, size}, text_trim(cursor_until(&cursor, '\0')),
                 (struct jit_code){.since = list->read_before});
}

/* Passes a line and its end. CR LF gives an empty line too. */
static struct bytes next_line(struct cursor *cursor)
{
    struct cursor ahead = *cursor;
    size_t size = 0;
    for (uint8_t byte; cursor_left(&ahead) && (byte = cursor_u8(&ahead)) != '\n' && byte != '\r';)
        size++;
    const struct bytes line = cursor_bytes(cursor, size);
    *cursor = ahead;
    return line;
}

size_t perf_map_read(struct jit_list *list, struct bytes content, size_t done)
{
    struct cursor cursor = cursor_at(content, done);
    struct cursor after_mark = cursor;
    if (done == 0 && text_is(cursor_bytes(&after_mark, 3), "\xef\xbb\xbf"))
        cursor = after_mark;
    while (cursor_left(&cursor)) {
        const size_t left = cursor_left(&cursor);
        const struct bytes line = next_line(&cursor);
        if (line.size < left)
            done = cursor.at;
        /* A last line without its end is whole, unless the writer's buffer has the rest. */
        if (line.size < left || content.size % SMALLEST_STDIO_BLOCK)
            add_line(list, line);
    }
    return done;
}

static void add_code(struct jit_list *list, uint32_t type, uint64_t time, struct cursor *body)
{
    cursor_skip(body, 16); /* pid, tid, and an address that is the code's again */
    const uint64_t address = cursor_u64(body);
    struct symbol place = {.start = type == JITDUMP_MOVE ? cursor_u64(body) : address};
    place.size = cursor_u64(body);
    cursor_skip(body, 8); /* the code's index */
    struct jit_code code = list->pending;
    code.line_count = list->pending_address == address ? code.line_count : 0;
    list->pending = (struct jit_code){0};
    if (type == JITDUMP_MOVE) {
        const uint32_t old = added_names_newest(list->names, SIZE_MAX, address);
        code = jit_list_code(list, old);
        place.name = old ? list->names->names.items[old - 1].name : "";
    } else {
        place.name = cursor_string(body);
    }
    code.since = list->has_times ? time + list->clock_offset : list->read_before;
    if (!body->failed)
        jit_list_add(list, &place, bytes_of_string(place.name), code);
}

static void add_lines(struct jit_list *list, struct cursor *body)
{
    list->pending_address = cursor_u64(body);
    list->pending.first_line = list->lines.count;
    for (uint64_t left = cursor_u64(body); left && list->lines.count < MAX_JIT_LINES; left--) {
        struct jit_line line = {.offset = cursor_u64(body) - list->line_bias - list->pending_address};
        line.line = cursor_u32(body);
        cursor_skip(body, 4); /* the column */
        const char *file = cursor_string(body);
        const char *last = list->lines.count ? list->lines.items[list->lines.count - 1].file : NULL;
        const bool repeats = strcmp(file, "\xff") == 0 || (last && strcmp(file, last) == 0);
        line.file = repeats ? last : arena_copy(&list->files, bytes_of_string(file));
        if (body->failed || !VEC_PUSH(&list->lines, line))
            break;
    }
    /* Node 20 writes rubbish for some names, NULs included, which puts all that follows out of step. */
    if (body->failed || cursor_left(body) >= sizeof(uint64_t))
        list->lines.count = list->pending.first_line;
    list->pending.line_count = list->lines.count - list->pending.first_line;
}

/* The record holds an .eh_frame and then its header, which one function's table does not need. */
static void add_table(struct jit_list *list, struct cursor *body)
{
    const uint64_t size = cursor_u64(body);
    const uint64_t header_size = cursor_u64(body);
    cursor_skip(body, 8); /* how much of it the process has mapped */
    list->pending.table = jit_list_keep_table(list, cursor_bytes(body, size - header_size), false);
}

/* Gives the header's size, or 0. */
static size_t read_header(struct jit_list *list, struct cursor header)
{
    const uint32_t magic = cursor_u32(&header);
    cursor_skip(&header, 4); /* the version */
    const uint32_t size = cursor_u32(&header);
    cursor_skip(&header, 4); /* the CPU */
    list->line_bias = cursor_u32(&header) == V8_PADDING ? V8_LINE_BIAS : 0;
    cursor_skip(&header, 4); /* the pid */
    const uint64_t time = cursor_u64(&header);
    list->has_times = !(cursor_u64(&header) & JITDUMP_COUNTS_TICKS);
    /* A writer maps its dump as it writes the header, which ties its clock to any other. V8 stamps the header
     * by another clock than its records, so the first of those must serve instead. */
    struct cursor first = cursor_at((struct bytes){header.data, header.size}, (uint64_t)size + 8);
    const uint64_t first_time = cursor_u64(&first);
    const bool is_one_clock = first_time - time < MAX_FIRST_RECORD_DELAY;
    list->clock_offset =
        list->mapped.is_monotonic ? 0 : list->mapped.nanoseconds - (is_one_clock ? time : first_time);
    list->has_times &= list->mapped.is_monotonic || (list->mapped.nanoseconds && !first.failed);
    return magic == JITDUMP_MAGIC && size >= JITDUMP_HEADER_SIZE && size <= header.size ? size : 0;
}

size_t jitdump_read(struct jit_list *list, struct bytes content, size_t done)
{
    struct cursor cursor = cursor_over(content);
    done = done ? done : read_header(list, cursor);
    for (cursor_seek(&cursor, done); done; done = cursor.at) {
        const uint32_t type = cursor_u32(&cursor);
        const uint32_t size = cursor_u32(&cursor);
        const uint64_t time = cursor_u64(&cursor);
        struct cursor body = cursor_split(&cursor, (uint64_t)size - JITDUMP_PREFIX_SIZE);
        if (cursor.failed)
            break;
        if (type == JITDUMP_LOAD || type == JITDUMP_MOVE)
            add_code(list, type, time, &body);
        else if (type == JITDUMP_LINES)
            add_lines(list, &body);
        else if (type == JITDUMP_UNWINDING)
            add_table(list, &body);
    }
    return done;
}
