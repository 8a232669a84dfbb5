/* The events that are not samples, as text. */
#include "base/escape.h"
#include "decode/model/event_words.h"
#include "report/text/script.h"

#include <inttypes.h>

const char *event_kind_name(enum event_kind kind)
{
    static const char *const names[EVENT_KIND_COUNT] = {
        "sample",        "lost",      "throttle", "fork",      "exec",       "exit",   "mmap",
        "switch",        "marker",    "gauge",    "note",      "namespaces", "cgroup", "ksymbol",
        "bpf",           "text_poke", "aux_info", "aux_hw_id", "aux_start",  "aux",    "code",
        "branch_counts", "span",      "wakeup",   "command",   "heap"};
    return kind < EVENT_KIND_COUNT && names[kind] ? names[kind] : "unknown";
}

const char *aux_format_name(uint64_t format)
{
    static const char *const names[] = {"unknown", "Intel PT",    "Intel BTS",    "CoreSight",
                                        "Arm SPE", "s390 CPUMSF", "HiSilicon PTT"};
    return names[format < COUNT_OF(names) ? format : 0];
}

static void put_word(struct script *script, const char *text)
{
    if (*text)
        buffer_u8(&script->text, ' ');
    escape_append(&script->text, text, ESCAPE_TERMINAL);
}

static void put_image(struct script *script, uint32_t id)
{
    const struct image *image = image_set_get(script->labels->catalog->images, id);
    put_word(script, image ? image->identity.path : "[unknown]");
}

static void put_switch(struct script *script, enum switch_kind kind, uint32_t other_pid, uint32_t other_tid)
{
    put_word(script, kind == SWITCH_IN              ? "in"
                     : kind == SWITCH_OUT_PREEMPTED ? "out preempted"
                                                    : "out blocked");
    if (other_pid || other_tid)
        buffer_printf(&script->text, " %s=%u/%u", kind == SWITCH_IN ? "previous" : "next", other_pid,
                      other_tid);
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

static void put_thread(struct script *script, const char *role, thread_id id)
{
    const struct thread *thread = &script->labels->catalog->threads.items[id];
    if (id)
        buffer_printf(&script->text, " %s=%u/%u", role, thread->pid, thread->tid);
}

static void put_wakeup(struct script *script, const struct wakeup *wakeup)
{
    put_word(script, wake_cause_name(wakeup->cause));
    buffer_printf(&script->text, " runnable_ns=%" PRIu64, wakeup->runnable);
    put_thread(script, "waker", wakeup->waker);
    put_thread(script, "displacer", wakeup->displacer);
}

static void put_fields(struct script *script, const struct event *event)
{
    struct buffer *out = &script->text;
    switch (event->kind) {
    case EVENT_LOST:
        buffer_printf(out, " count=%" PRIu64, event->lost.count);
        break;
    case EVENT_THROTTLE:
        buffer_printf(out, " on=%d", event->throttle.is_on);
        break;
    case EVENT_FORK:
        buffer_printf(out, " parent_pid=%u parent_tid=%u", event->fork.parent_pid, event->fork.parent_tid);
        break;
    case EVENT_MAP:
        buffer_printf(out, " start=0x%" PRIx64 " end=0x%" PRIx64 " offset=0x%" PRIx64, event->map.start,
                      event->map.end, event->map.offset);
        put_image(script, event->map.image);
        break;
    case EVENT_SWITCH:
        put_switch(script, event->context_switch.kind, event->context_switch.other_pid,
                   event->context_switch.other_tid);
        break;
    case EVENT_MARKER:
    case EVENT_NOTE:
        put_word(script, event->kind == EVENT_NOTE ? event->note : event->marker.text);
        break;
    case EVENT_GAUGE:
        buffer_printf(out,
                      event->gauge.kind == GAUGE_CPU_KHZ        ? " %.0f MHz"
                      : event->gauge.kind == GAUGE_MILLICELSIUS ? " %.1f C"
                                                                : " %.0f kB",
                      event->gauge.reading / 1e3);
        put_word(script, event->gauge.sensor);
        break;
    case EVENT_NAMESPACES:
        put_namespaces(script, event->namespaces);
        break;
    case EVENT_CGROUP:
        buffer_printf(out, " id=%" PRIu64, event->cgroup.id);
        put_word(script, event->cgroup.path);
        break;
    case EVENT_KSYMBOL:
        buffer_printf(out, " address=0x%" PRIx64 " size=%u type=%u removed=%d", event->ksymbol.address,
                      event->ksymbol.size, event->ksymbol.type, event->ksymbol.is_removed);
        put_word(script, event->ksymbol.name);
        break;
    case EVENT_BPF:
        buffer_printf(out, " id=%u", event->bpf.id);
        put_word(script, event->bpf.action == 1 ? "load" : event->bpf.action == 2 ? "unload" : "unknown");
        put_bytes(script, "tag=", event->bpf.tag);
        break;
    case EVENT_TEXT_POKE: {
        struct cursor code = cursor_over(event->text_poke.old_then_new);
        buffer_printf(out, " address=0x%" PRIx64, event->text_poke.address);
        put_bytes(script, "old=", cursor_bytes(&code, event->text_poke.old_size));
        put_bytes(script, "new=", cursor_bytes(&code, cursor_left(&code)));
        break;
    }
    case EVENT_AUX_INFO:
        put_word(script, aux_format_name(event->aux_info.format));
        break;
    case EVENT_AUX_HW_ID:
        buffer_printf(out, " id=0x%" PRIx64, event->aux_hw_id);
        break;
    case EVENT_AUX:
        buffer_printf(out, " queue=%" PRIu64 " offset=0x%" PRIx64 " flags=0x%" PRIx64 " bytes=%zu",
                      event->aux.queue, event->aux.offset, event->aux.flags, event->aux.data.size);
        break;
    case EVENT_CODE:
        buffer_printf(out, " offset=0x%" PRIx64, event->code.offset);
        put_image(script, event->code.image);
        buffer_printf(out, " bytes=%zu", event->code.bytes.size);
        break;
    case EVENT_SPAN:
        buffer_printf(out, " duration_ns=%" PRIu64 " error=%u", event->span.duration, event->span.error);
        put_word(script, span_outcome_name(event->span.outcome));
        put_word(script, event->span.name);
        break;
    case EVENT_HEAP:
        put_word(script, heap_action_name(event->heap.action));
        buffer_printf(out, " size=%" PRIu64 " estimate=%" PRIu64 "%s", event->heap.size,
                      event->heap.size + event->heap.excess, event->heap.is_mapping ? " mapping" : "");
        break;
    case EVENT_WAKEUP:
        put_wakeup(script, &event->wakeup);
        break;
    case EVENT_COMMAND:
        buffer_printf(out, " parent_pid=%u", event->command.parent_pid);
        script->scratch.size = 0;
        arguments_append(&script->scratch, event->command.arguments);
        put_word(script, buffer_string(&script->scratch));
        break;
    default:
        break;
    }
}

void script_record(struct script *script, const struct event *event)
{
    script_heading(script, event);
    buffer_printf(&script->text, "[%s]", event_kind_name(event->kind));
    put_fields(script, event);
    buffer_u8(&script->text, '\n');
}
