/* The events that are not samples, as text. */
#include "base/escape.h"
#include "report/text/script.h"

#include <inttypes.h>

/* A value whose name ends in "0x" is printed in hexadecimal. */
static const struct layout {
    const char *name;
    const char *values[EVENT_VALUE_COUNT];
} layouts[EVENT_KIND_COUNT] = {
    [EVENT_SAMPLE] = {.name = "sample"},
    [EVENT_LOST] = {"lost", {"count="}},
    [EVENT_THROTTLE] = {"throttle", {"on="}},
    [EVENT_FORK] = {"fork", {"parent_pid=", "parent_tid="}},
    [EVENT_EXEC] = {.name = "exec"},
    [EVENT_EXIT] = {.name = "exit"},
    [EVENT_MAP] = {"mmap", {"start=0x", "end=0x", "offset=0x"}},
    [EVENT_SWITCH] = {.name = "switch"},
    [EVENT_MARKER] = {.name = "marker"},
    [EVENT_GAUGE] = {.name = "gauge"},
    [EVENT_NOTE] = {.name = "note"},
    [EVENT_NAMESPACES] = {.name = "namespaces"},
    [EVENT_CGROUP] = {"cgroup", {"id="}},
    [EVENT_KSYMBOL] = {"ksymbol", {"address=0x", "size=", "type=", "removed="}},
    [EVENT_BPF] = {"bpf", {NULL, "id="}},
    [EVENT_TEXT_POKE] = {"text_poke", {"address=0x"}},
    [EVENT_AUX_INFO] = {.name = "aux_info"},
    [EVENT_AUX_HW_ID] = {"aux_hw_id", {"id=0x"}},
    [EVENT_AUX_START] = {.name = "aux_start"},
    [EVENT_AUX] = {"aux", {"queue=", "offset=0x", "flags=0x"}},
    [EVENT_CODE] = {"code", {NULL, "offset=0x"}},
};

const char *event_kind_name(enum event_kind kind)
{
    return kind < EVENT_KIND_COUNT && layouts[kind].name ? layouts[kind].name : "unknown";
}

const char *aux_format_name(uint64_t format)
{
    static const char *const names[] = {"unknown", "Intel PT",    "Intel BTS",    "CoreSight",
                                        "Arm SPE", "s390 CPUMSF", "HiSilicon PTT"};
    return names[format < COUNT_OF(names) ? format : 0];
}

static void put_word(struct script *script, const char *text)
{
    buffer_u8(&script->text, ' ');
    escape_append(&script->text, text, ESCAPE_TERMINAL);
}

static void put_image(struct script *script, uint64_t id)
{
    const struct image *image = image_set_get(script->labels->catalog->images, MIN_OF(id, UINT32_MAX));
    put_word(script, image ? image->identity.path : "[unknown]");
}

static void put_switch(struct script *script, const uint64_t *values)
{
    put_word(script, values[0] == SWITCH_IN              ? "in"
                     : values[0] == SWITCH_OUT_PREEMPTED ? "out preempted"
                                                         : "out blocked");
    if (values[1] || values[2])
        buffer_printf(&script->text, " %s=%" PRIu64 "/%" PRIu64, values[0] == SWITCH_IN ? "previous" : "next",
                      values[1], values[2]);
}

static void put_namespaces(struct script *script, struct bytes data)
{
    static const char *const names[] = {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"};
    struct cursor cursor = cursor_over(data);
    for (size_t i = 0; cursor_left(&cursor); i++) {
        const uint64_t device = cursor_u64(&cursor);
        buffer_printf(&script->text, " %s=%" PRIu64 "/0x%" PRIx64, i < COUNT_OF(names) ? names[i] : "other",
                      device, cursor_u64(&cursor));
    }
}

static void put_bytes(struct script *script, const char *name, struct bytes bytes)
{
    put_word(script, name);
    script_bytes(script, bytes);
}

static void put_particulars(struct script *script, const struct event *event)
{
    const uint64_t *values = event->values;
    struct cursor data = cursor_over(event->data);
    switch (event->kind) {
    case EVENT_MAP:
        put_image(script, values[3]);
        break;
    case EVENT_SWITCH:
        put_switch(script, values);
        break;
    case EVENT_GAUGE:
        buffer_printf(&script->text, values[0] == GAUGE_CPU_KHZ ? " %.0f MHz" : " %.1f C",
                      (int64_t)values[1] / 1e3);
        break;
    case EVENT_NAMESPACES:
        put_namespaces(script, event->data);
        break;
    case EVENT_BPF:
        put_word(script, values[0] == 1 ? "load" : values[0] == 2 ? "unload" : "unknown");
        put_bytes(script, "tag=", event->data);
        break;
    case EVENT_TEXT_POKE:
        put_bytes(script, "old=", cursor_bytes(&data, values[1]));
        put_bytes(script, "new=", cursor_bytes(&data, cursor_left(&data)));
        break;
    case EVENT_AUX_INFO:
        put_word(script, aux_format_name(values[0]));
        break;
    case EVENT_CODE:
        put_image(script, values[0]);
        __attribute__((fallthrough));
    case EVENT_AUX:
        buffer_printf(&script->text, " bytes=%zu", event->data.size);
        break;
    default:
        break;
    }
}

void script_record(struct script *script, const struct event *event)
{
    script_heading(script, event);
    buffer_printf(&script->text, "[%s]", event_kind_name(event->kind));
    for (size_t i = 0; event->kind < EVENT_KIND_COUNT && i < EVENT_VALUE_COUNT; i++) {
        const char *name = layouts[event->kind].values[i];
        if (name)
            buffer_printf(&script->text, strstr(name, "0x") ? " %s%" PRIx64 : " %s%" PRIu64, name,
                          event->values[i]);
    }
    put_particulars(script, event);
    if (event->text && *event->text)
        put_word(script, event->text);
    buffer_u8(&script->text, '\n');
}
