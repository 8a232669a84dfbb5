/* A file's events: their attrs, ids, names and tracepoint formats, and the streams that they become. */
#include "base/parse.h"
#include "decode/kernel/event_names.h"
#include "decode/kernel/tracepoint.h"
#include "decode/perf_data/reader.h"

#include <inttypes.h>

enum {
    MAX_EVENTS = 8192, /* a kernel has about 3,000 tracepoints */
    MAX_IDS = 4 << 20, /* one for each event, CPU and thread */
};

void events_add_id(struct reader *reader, uint64_t id, uint64_t index)
{
    if (index >= reader->events.count)
        return;
    reader->catalog->failed |= !map_set(&reader->event_by_id, id, index + 1) ||
                               machine_add_event_id(reader->machine, id, index, NULL) != STATUS_OK;
}

void events_add(struct reader *reader, struct bytes attr, struct bytes ids)
{
    if (reader->events.count == MAX_EVENTS) {
        reader->summary->damaged_bytes += attr.size;
        return;
    }
    struct file_event event = {0};
    struct cursor cursor = cursor_over(attr);
    cursor_copy(&cursor, &event.attr, MIN_OF(attr.size, sizeof event.attr));
    reader->catalog->failed |= !VEC_PUSH(&reader->events, event);
    for (cursor = cursor_over(ids); cursor_left(&cursor) >= sizeof(uint64_t) && reader->id_count++ < MAX_IDS;)
        events_add_id(reader, cursor_u64(&cursor), reader->events.count - 1);
}

void events_name(struct reader *reader, uint64_t type, uint64_t config, struct bytes name)
{
    const char *kept = NULL;
    VEC_EACH (event, &reader->events)
        if (!event->name && name.size && event->attr.type == type && event->attr.config == config)
            event->name = kept = kept ? kept : reader_keep_text(reader, name);
}

static void take_format(struct reader *reader, const char *system, struct bytes format)
{
    uint64_t id;
    if (!parse_number(tracepoint_property(format, "ID"), &id))
        return;
    const char *kept = NULL;
    VEC_EACH (event, &reader->events)
        if (!event->format && event->attr.type == PERF_TYPE_TRACEPOINT && event->attr.config == id)
            event->format = kept = kept ? kept : reader_keep_text(reader, format);
    if (!kept)
        return;
    const struct bytes own_name = tracepoint_property(format, "name");
    struct buffer name = {0};
    buffer_printf(&name, "%s:", system);
    buffer_put(&name, own_name.data, own_name.size);
    events_name(reader, PERF_TYPE_TRACEPOINT, id, bytes_of_string(reader_take_text(reader, &name)));
}

static void read_system(struct reader *reader, struct cursor *cursor, const char *system)
{
    for (uint32_t left = cursor_u32(cursor); left && !cursor->failed; left--)
        take_format(reader, system, cursor_bytes(cursor, cursor_u64(cursor)));
}

void events_read_tracing_data(struct reader *reader, struct bytes data)
{
    struct cursor cursor = cursor_over(data);
    cursor_string(&cursor);                     /* the magic and the version */
    cursor_skip(&cursor, 2 + sizeof(uint32_t)); /* the byte order, and the sizes of a long and a page */
    for (int header = 0; header < 2; header++) {
        cursor_string(&cursor);
        cursor_skip(&cursor, cursor_u64(&cursor));
    }
    read_system(reader, &cursor, "ftrace");
    for (uint32_t left = cursor_u32(&cursor); left && !cursor.failed; left--)
        read_system(reader, &cursor, cursor_string(&cursor));
}

static const char *name_from_attr(struct reader *reader, const struct perf_attr *attr)
{
    const uint64_t generic = bit_field(attr->config, 0, PERF_EXTENDED_TYPE_SHIFT);
    if (attr->type == PERF_TYPE_HARDWARE && generic < COUNT_OF(hardware_event_names))
        return hardware_event_names[generic][0];
    if (attr->type == PERF_TYPE_SOFTWARE && attr->config < COUNT_OF(software_event_names))
        return software_event_names[attr->config][0];
    struct buffer name = {0};
    if (attr->type == PERF_TYPE_RAW)
        buffer_printf(&name, "r%" PRIx64, attr->config);
    else
        buffer_printf(&name, "type-%" PRIu32 "/config=0x%" PRIx64 "/", attr->type, attr->config);
    return reader_take_text(reader, &name);
}

/* perf opens a generic event once for each cluster, as "PMU/NAME/MODIFIERS". To us they are one event. */
static const char *name_of(struct reader *reader, const struct file_event *event)
{
    const struct perf_attr *attr = &event->attr;
    if (!event->name)
        return name_from_attr(reader, attr);
    const bool is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
    if (!is_generic || !(attr->config >> PERF_EXTENDED_TYPE_SHIFT) || !strchr(event->name, '/'))
        return event->name;
    struct cursor cursor = cursor_over(bytes_of_string(event->name));
    cursor_until(&cursor, '/');
    const struct bytes generic = cursor_until(&cursor, '/');
    struct buffer name = {0};
    buffer_put(&name, generic.data, generic.size);
    if (cursor_left(&cursor))
        buffer_printf(&name, ":%s", event->name + cursor.at);
    return reader_take_text(reader, &name);
}

static bool gives_no_samples(const struct perf_attr *attr, const char *name)
{
    static const char *const tracers[] = {"cs_etm", "cs-etm", "intel_pt", "intel_bts"};
    for (size_t i = 0; i < COUNT_OF(tracers); i++)
        if (attr->type > PERF_TYPE_BREAKPOINT && text_starts_with(name, tracers[i]))
            return true;
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_SW_DUMMY;
}

static enum stream_role role_of(const struct perf_attr *attr, const char *name, bool sees_threads_return)
{
    if (gives_no_samples(attr, name))
        return STREAM_SIDEBAND;
    const bool is_switch = text_starts_with(name, "sched:sched_switch") ||
                           (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_SW_CONTEXT_SWITCHES);
    const bool sees_each = attr->sample_period == 1 && !(attr->flags & ATTR_FREQ);
    return is_switch && sees_each && sees_threads_return ? STREAM_SCHED_SWITCH : STREAM_SAMPLES;
}

enum status events_start(struct reader *reader, struct error *error)
{
    bool sees_threads_return = reader->simpleperf.traces_off_cpu;
    VEC_EACH (event, &reader->events)
        sees_threads_return |= (event->attr.flags & ATTR_CONTEXT_SWITCH) != 0;
    VEC_EACH (event, &reader->events) {
        const struct perf_attr *attr = &event->attr;
        const char *name = name_of(reader, event);
        const struct stream_config config = {
            .name = name,
            .format = event->format,
            .attr = *attr,
            .role = role_of(attr, name, sees_threads_return),
            /* With a call graph, the registers are there for the unwinder. */
            .kept_user_registers =
                attr->sample_type & (SAMPLE_STACK_USER | SAMPLE_CALLCHAIN) ? 0 : UINT64_MAX,
            .has_finished_chains = reader->is_simpleperf,
        };
        TRY(machine_add_stream(reader->machine, &config, error));
    }
    return STATUS_OK;
}
