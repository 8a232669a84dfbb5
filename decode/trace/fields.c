#include "decode/trace/fields.h" /* HOT FILE: the build compiles it for speed. */

/* Where a field lies in struct event. Its size is 0 where the kind has no such field. */
struct place {
    uint8_t offset;
    uint8_t size;
};

// clang-format off
#define AT(field) {offsetof(struct event, field), sizeof((struct event){0}.field)}
static const struct layout {
    struct place numbers[MAX_STORED_NUMBERS], text, data, image;
} layouts[EVENT_KIND_COUNT + 1] = {
    [EVENT_LOST] = {.numbers = {AT(lost.count), AT(lost.span), AT(lost.are_only_samples)}},
    [EVENT_THROTTLE] = {.numbers = {AT(throttle.is_on)}},
    [EVENT_FORK] = {.numbers = {AT(fork.parent_pid), AT(fork.parent_tid)}},
    [EVENT_MAP] = {{AT(map.start), AT(map.end), AT(map.offset), AT(map.image)}, .image = AT(map.image)},
    [EVENT_SWITCH] = {
        .numbers = {AT(context_switch.kind), AT(context_switch.other_pid), AT(context_switch.other_tid)}},
    [EVENT_MARKER] = {{AT(marker.kind)}, .text = AT(marker.text)},
    [EVENT_GAUGE] = {{AT(gauge.kind), AT(gauge.reading)}, .text = AT(gauge.sensor)},
    [EVENT_NOTE] = {.text = AT(note)},
    [EVENT_NAMESPACES] = {.data = AT(namespaces)},
    [EVENT_CGROUP] = {{AT(cgroup.id)}, .text = AT(cgroup.path)},
    [EVENT_KSYMBOL] = {{AT(ksymbol.address), AT(ksymbol.size), AT(ksymbol.type), AT(ksymbol.is_removed)},
                       .text = AT(ksymbol.name)},
    [EVENT_BPF] = {{AT(bpf.action), AT(bpf.id)}, .data = AT(bpf.tag)},
    [EVENT_TEXT_POKE] = {{AT(text_poke.address), AT(text_poke.old_size)}, .data = AT(text_poke.old_then_new)},
    [EVENT_AUX_INFO] = {{AT(aux_info.format)}, .data = AT(aux_info.data)},
    [EVENT_AUX_HW_ID] = {.numbers = {AT(aux_hw_id)}},
    [EVENT_AUX] = {{AT(aux.queue), AT(aux.offset), AT(aux.flags), AT(aux.absent_bytes)}, .data = AT(aux.data)},
    [EVENT_CODE] = {{AT(code.image), AT(code.offset)}, .data = AT(code.bytes), .image = AT(code.image)},
    [EVENT_BRANCH_COUNTS] = {{AT(branch_counts.image)}, .data = AT(branch_counts.data),
                             .image = AT(branch_counts.image)},
    [EVENT_SPAN] = {{AT(span.duration), AT(span.kind), AT(span.outcome), AT(span.stack), AT(span.error)},
                    .text = AT(span.name)},
    [EVENT_WAKEUP] = {.numbers = {AT(wakeup.runnable), AT(wakeup.cause), AT(wakeup.waker), AT(wakeup.stack),
                                  AT(wakeup.displacer)}},
    [EVENT_COMMAND] = {{AT(command.parent_pid)}, .data = AT(command.arguments)},
    [EVENT_HEAP] = {.numbers = {AT(heap.action), AT(heap.stack), AT(heap.size), AT(heap.excess),
                                AT(heap.is_mapping), AT(heap.deviation)}},
};
// clang-format on

struct stored_event event_to_stored(const struct event *event)
{
    const struct layout *layout = &layouts[event->kind];
    const uint8_t *bytes = (const uint8_t *)event;
    struct stored_event stored = {.text = ""};
    for (size_t i = 0; i < MAX_STORED_NUMBERS && layout->numbers[i].size; i++) {
        struct cursor field = cursor_at((struct bytes){bytes, sizeof *event}, layout->numbers[i].offset);
        stored.numbers[i] = cursor_uint(&field, layout->numbers[i].size);
        stored.count = stored.numbers[i] ? i + 1 : stored.count;
    }
    if (layout->text.size)
        memcpy(&stored.text, bytes + layout->text.offset, sizeof stored.text);
    if (layout->data.size)
        memcpy(&stored.data, bytes + layout->data.offset, sizeof stored.data);
    return stored;
}

void event_from_stored(struct event *event, const struct stored_event *stored)
{
    const struct layout *layout = &layouts[event->kind];
    uint8_t *bytes = (uint8_t *)event;
    for (size_t i = 0; i < MAX_STORED_NUMBERS && layout->numbers[i].size; i++) {
        const struct place place = layout->numbers[i];
        const uint64_t number = place.size == sizeof(bool) ? stored->numbers[i] != 0 : stored->numbers[i];
        memcpy(bytes + place.offset, &number, place.size);
    }
    if (layout->text.size)
        memcpy(bytes + layout->text.offset, &stored->text, sizeof stored->text);
    if (layout->data.size)
        memcpy(bytes + layout->data.offset, &stored->data, sizeof stored->data);
}

uint32_t *event_image_field(struct event *event)
{
    const struct place place = layouts[event->kind].image;
    return place.size ? (uint32_t *)((uint8_t *)event + place.offset) : NULL;
}
