#include "decode/model/event_words.h"

#define NAME_IN(names, index) ((size_t)(index) < COUNT_OF(names) ? (names)[index] : "unknown")

const char *span_kind_name(enum span_kind kind)
{
    static const char *const names[] = {"function", "usdt", "mark", "syscall"};
    return NAME_IN(names, kind);
}

const char *span_outcome_name(enum span_outcome outcome)
{
    static const char *const names[] = {"finished", "abandoned", "cut", "lost"};
    return NAME_IN(names, outcome);
}

const char *wake_cause_name(enum wake_cause cause)
{
    static const char *const names[] = {"unknown", "preempted", "thread", "interrupt", "softirq"};
    return NAME_IN(names, cause);
}

const char *heap_action_name(enum heap_action action)
{
    static const char *const names[] = {"allocates", "frees", "holds", "doubts", "exits", "replaces"};
    return NAME_IN(names, action);
}

void arguments_append(struct buffer *out, struct bytes arguments)
{
    for (struct cursor cursor = cursor_over(arguments); cursor_left(&cursor);) {
        const size_t left = cursor_left(&cursor);
        const struct bytes word = cursor_until(&cursor, 0);
        const char *quote = !word.size || memchr(word.data, ' ', word.size) ? "'" : "";
        buffer_printf(out, "%s%s%.*s%s%s", left == arguments.size ? "" : " ", quote, (int)word.size,
                      word.data, quote, word.size == left ? " ..." : "");
    }
}

const char *unit_name(enum period_unit unit)
{
    return unit == UNIT_NANOSECONDS ? "ns" : unit == UNIT_BYTES ? "bytes" : "events";
}
