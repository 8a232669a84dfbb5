/* Version 1 of the format had no kinds for event types and markers. Only here are they told by name. */
#include "decode/kernel/record.h"
#include "decode/trace/coding.h"

struct event_type version_1_event_type(const char *name, const char *format, struct cursor *in)
{
    const bool is_time = cursor_uleb(in) & 1;
    struct cursor stored = cursor_over(get_bytes(in));
    struct perf_attr attr = {0};
    cursor_copy(&stored, &attr, MIN_OF(stored.size, sizeof attr));
    struct event_type type = perf_event_type(name, format, &attr);
    type.unit = is_time ? UNIT_NANOSECONDS : UNIT_EVENTS;
    if (attr.type == UINT32_MAX)
        type.origin = ORIGIN_INSTRUCTION_TRACE;
    if (strcmp(name, OFF_CPU_EVENT) == 0)
        type.kind = TYPE_WAIT;
    else if (strcmp(name, WALL_CLOCK_EVENT) == 0)
        type.kind = TYPE_WALL;
    return type;
}

enum marker_kind version_1_marker_kind(const char *text)
{
    enum marker_kind kind = MARKER_SNAPSHOT;
    while (kind != MARKER_TEXT && strcmp(marker_event(kind, NO_CPU, 0).marker.text, text) != 0)
        kind--;
    return kind;
}
