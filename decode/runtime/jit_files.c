/* The two formats in which a JIT compiler lists its code for perf. */
#include "base/parse.h"
#include "decode/runtime/jit.h"

enum {
    JITDUMP_MAGIC = 0x4a695444,
    JITDUMP_HEADER_SIZE = 32,
    JITDUMP_PREFIX_SIZE = 16,
    JITDUMP_LOAD = 0,
    JITDUMP_MOVE = 1,
    SMALLEST_STDIO_BLOCK = 1024,
};

/* "START SIZE NAME", with both numbers in hexadecimal. */
static void add_line(struct added_names *names, struct bytes line)
{
    struct cursor cursor = cursor_over(line);
    uint64_t start;
    uint64_t size;
    if (!parse_hex(text_word(&cursor), &start) || !parse_hex(text_word(&cursor), &size))
        return;
    const struct bytes name = text_trim(cursor_until(&cursor, '\0'));
    if (name.size)
        added_names_add(names, start, size, name);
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

size_t perf_map_read(struct added_names *names, struct bytes content, size_t done)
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
            add_line(names, line);
    }
    return done;
}

static void add_record(struct added_names *names, uint32_t type, struct cursor *body)
{
    cursor_skip(body, 16); /* pid, tid, and an address that is the code's again */
    const uint64_t address = cursor_u64(body);
    const uint64_t moved_to = type == JITDUMP_MOVE ? cursor_u64(body) : 0;
    const uint64_t size = cursor_u64(body);
    cursor_skip(body, 8); /* the code's index */
    struct symbol old;
    if (type == JITDUMP_MOVE && !body->failed && added_names_find(names, SIZE_MAX, address, &old))
        added_names_add(names, moved_to, size, bytes_of_string(old.name));
    const char *name = cursor_string(body);
    if (type == JITDUMP_LOAD && *name)
        added_names_add(names, address, size, bytes_of_string(name));
}

size_t jitdump_read(struct added_names *names, struct bytes content, size_t done)
{
    struct cursor cursor = cursor_over(content);
    if (done == 0) {
        const uint32_t magic = cursor_u32(&cursor);
        cursor_skip(&cursor, 4);
        const uint32_t header_size = cursor_u32(&cursor);
        if (magic != JITDUMP_MAGIC || header_size < JITDUMP_HEADER_SIZE || header_size > content.size)
            return 0;
        done = header_size;
    }
    for (cursor_seek(&cursor, done);; done = cursor.at) {
        const uint32_t type = cursor_u32(&cursor);
        const uint32_t size = cursor_u32(&cursor);
        cursor_skip(&cursor, 8); /* the time */
        struct cursor body = cursor_split(&cursor, (uint64_t)size - JITDUMP_PREFIX_SIZE);
        if (cursor.failed)
            return done;
        if (type == JITDUMP_LOAD || type == JITDUMP_MOVE)
            add_record(names, type, &body);
    }
}
