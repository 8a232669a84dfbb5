#include "decode/kernel/ftrace_line.h"

#include "base/parse.h"

enum {
    NAME_COLUMNS = 16 /* the thread's name, which may hold anything */
};

/* "CPU:1 [LOST 120 EVENTS]", where the kernel may leave out a count that it does not know. */
static bool parse_loss(struct cursor cursor, struct ftrace_line *line)
{
    uint64_t cpu = 0;
    if (!text_is(cursor_until(&cursor, ':'), "CPU") || !parse_number(text_word(&cursor), &cpu) ||
        !text_is(text_word(&cursor), "[LOST"))
        return false;
    line->origin.cpu = cpu;
    if (!parse_number(text_word(&cursor), &line->lost) || !line->lost)
        line->lost = 1;
    return true;
}

/* "          server-812     [001] ...1.   123.456789: tracing_mark_write: B|810|draw" */
bool ftrace_line_parse(struct bytes text, struct ftrace_line *line)
{
    *line = (struct ftrace_line){.origin.pid = UINT32_MAX};
    if (parse_loss(cursor_over(text), line))
        return true;
    struct cursor cursor = cursor_at(text, NAME_COLUMNS);
    uint64_t tid = 0;
    uint64_t cpu = 0;
    if (cursor_u8(&cursor) != '-' || !parse_number(text_word(&cursor), &tid))
        return false;
    cursor_until(&cursor, '[');
    if (!parse_number(cursor_until(&cursor, ']'), &cpu))
        return false;
    struct cursor flags_and_time = cursor_over(cursor_until(&cursor, ':'));
    struct bytes time = {0};
    for (struct bytes word; (word = text_word(&flags_and_time)).size;)
        time = word;
    cursor_until(&cursor, ':');
    cursor_skip(&cursor, 1);
    line->origin.tid = tid;
    line->origin.cpu = cpu;
    line->text = cursor_bytes(&cursor, cursor_left(&cursor));
    return !cursor.failed && parse_duration(time, &line->origin.time);
}
