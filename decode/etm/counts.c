#include "decode/etm/counts.h"

#include "base/buffer.h"

enum {
    MAX_EVENT_SIZE = 32768,
    MAX_STACK_RANGE = 1 << 20 /* AutoFDO takes a longer one for a fault of the hardware */
};

static bool is_same(const struct count *a, const struct count *b)
{
    return a->from == b->from && a->to == b->to && a->image == b->image && a->kind == b->kind;
}

/* Gives the entry's index plus 1, or 0 when memory runs out. */
static uint32_t add(struct counts *counts, const struct count *count)
{
    const uint64_t key =
        hash_pair(hash_pair(count->from, count->to), (uint64_t)count->image << 2 | count->kind);
    struct map_probe probe = map_probe(&counts->index, key);
    for (uint32_t id; (id = map_next(&counts->index, &probe));) {
        struct count *known = &counts->all.items[id - 1];
        if (is_same(known, count)) {
            known->times += MIN_OF(count->times, UINT64_MAX - known->times);
            known->instructions = MAX_OF(known->instructions, count->instructions);
            return id;
        }
    }
    counts->failed |= !VEC_PUSH(&counts->all, *count) || !map_add(&counts->index, key, counts->all.count);
    return counts->failed ? 0 : counts->all.count;
}

/* Counts the branch that ends a range, given as an index plus 1. */
static void add_branch(struct counts *counts, uint32_t range_id, uint32_t image, uint64_t target)
{
    const struct count range = counts->all.items[range_id - 1];
    const uint64_t to = image == range.image ? target : COUNT_ELSEWHERE;
    if (range.branch && counts->all.items[range.branch - 1].to == to) {
        counts->all.items[range.branch - 1].times++;
        return;
    }
    const uint32_t id = add(
        counts,
        &(struct count){.kind = COUNT_BRANCH, .image = range.image, .from = range.to, .to = to, .times = 1});
    counts->all.items[range_id - 1].branch = id;
}

static uint32_t range_of(struct counts *counts, struct etm_block *block)
{
    if (!block->note)
        block->note = add(counts, &(struct count){.kind = COUNT_RANGE,
                                                  .image = block->image,
                                                  .from = block->offset,
                                                  .to = block->offset + block->size - block->last_size,
                                                  .instructions = block->instructions});
    return block->note;
}

/* The origin's note is the range whose taken branch still waits for its target. */
static void arrive(struct counts *counts, struct etm_origin *origin, uint32_t image, uint64_t offset)
{
    if (origin->note)
        add_branch(counts, origin->note, image, offset);
    origin->note = 0;
}

static enum status count_steps(void *context, struct etm_origin *origin, const struct etm_step *steps,
                               size_t count)
{
    struct counts *counts = context;
    for (const struct etm_step *step = steps; step < steps + count; step++) {
        struct etm_block *block = step->block;
        const uint32_t range = range_of(counts, block);
        if (!range)
            break;
        counts->all.items[range - 1].times++;
        arrive(counts, origin, block->image, block->offset);
        if (!step->taken || !waypoint_is_branch(block->flow))
            continue;
        if (block->flow >= WAYPOINT_RETURN)
            add_branch(counts, range, 0, COUNT_ELSEWHERE);
        else if (block->is_indirect || block->target_is_unknown)
            origin->note = range;
        else
            add_branch(counts, range, block->image, block->offset + (block->target - block->start));
    }
    return counts->failed ? STATUS_NO_MEMORY : STATUS_OK;
}

static enum status count_element(void *context, struct etm_origin *origin, const struct etm_element *element)
{
    struct counts *counts = context;
    if (element->kind == ELEMENT_EXCEPTION || element->kind == ELEMENT_GAP)
        arrive(counts, origin, element->place.image, element->place.offset);
    else if (element->kind == ELEMENT_LOSS || element->kind == ELEMENT_RESUME || element->kind == ELEMENT_END)
        arrive(counts, origin, 0, COUNT_ELSEWHERE);
    return counts->failed ? STATUS_NO_MEMORY : STATUS_OK;
}

struct etm_observer counts_observer(struct counts *counts)
{
    return (struct etm_observer){.steps = count_steps, .element = count_element, .context = counts};
}

static void add_once(struct counts *counts, enum count_kind kind, const struct frame *from,
                     const struct frame *to)
{
    if (from->image && from->image == to->image)
        add(counts,
            &(struct count){
                .kind = kind, .image = from->image, .from = from->offset, .to = to->offset, .times = 1});
}

/* The code between one branch's target and the next branch ran straight through. */
static void add_branch_stack(struct counts *counts, const struct catalog *catalog,
                             const struct sample *sample)
{
    const struct frame *frames = catalog->frames.items;
    const struct frame *leaf = &frames[catalog->stacks.items[sample->stack].frame];
    add_once(counts, COUNT_ADDRESS, leaf, leaf);
    for (size_t i = 0; sample->detail && i < sample->detail->branch_count; i++) {
        const struct branch *branches = sample->detail->branches;
        const struct frame *target = &frames[branches[i].to];
        const struct frame *source = &frames[branches[i].from];
        add_once(counts, COUNT_BRANCH, source, target);
        /* What runs after an interrupt is only the rest of a range. */
        const bool is_resumed =
            !source->image || (source->kind == FRAME_KERNEL) != (target->kind == FRAME_KERNEL);
        if (i && !is_resumed && frames[branches[i - 1].from].offset - target->offset <= MAX_STACK_RANGE)
            add_once(counts, COUNT_RANGE, target, &frames[branches[i - 1].from]);
    }
}

static void add_encoded(struct counts *counts, uint32_t image, struct bytes data)
{
    for (struct cursor cursor = cursor_over(data); cursor_left(&cursor);) {
        const uint64_t kind = cursor_uleb(&cursor);
        struct count count = {
            .image = image, .kind = MIN_OF(kind, COUNT_KIND_COUNT), .from = cursor_uleb(&cursor)};
        count.to = count.from + cursor_sleb(&cursor);
        count.instructions = cursor_uleb(&cursor);
        count.times = cursor_uleb(&cursor);
        if (!cursor.failed && kind < COUNT_KIND_COUNT)
            add(counts, &count);
    }
}

bool counts_has_branch_stack(const struct catalog *catalog, const struct event *event)
{
    return event->kind == EVENT_SAMPLE &&
           ((event->sample.detail && event->sample.detail->branch_count) ||
            catalog->event_types.items[event->sample.event_type].has_branch_stacks);
}

enum status counts_add_event(struct counts *counts, const struct catalog *catalog, const struct event *event,
                             struct error *error)
{
    if (event->kind == EVENT_BRANCH_COUNTS)
        add_encoded(counts, event->branch_counts.image, event->branch_counts.data);
    if (counts_has_branch_stack(catalog, event))
        add_branch_stack(counts, catalog, &event->sample);
    return counts->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static void put_signed(struct buffer *out, uint64_t value)
{
    for (; value + 0x40 >= 0x80; value = (uint64_t)sign_extend(value >> 7, 64 - 7))
        buffer_u8(out, value | 0x80);
    buffer_u8(out, value & 0x7f);
}

/* Encodes the counts of one image from `first` on, until the event is full. */
static void encode(struct counts *counts, size_t first, struct buffer *out)
{
    const uint32_t image = counts->all.items[first].image;
    for (size_t i = first; i < counts->all.count && out->size < MAX_EVENT_SIZE; i++) {
        struct count *count = &counts->all.items[i];
        if (count->image != image || !count->times)
            continue;
        buffer_uleb(out, count->kind);
        buffer_uleb(out, count->from);
        put_signed(out, count->to - count->from);
        buffer_uleb(out, count->instructions);
        buffer_uleb(out, count->times);
        count->times = 0;
    }
}

enum status counts_emit(struct counts *counts, uint64_t time, const struct event_sink *sink,
                        struct error *error)
{
    struct buffer data = {0};
    enum status status = STATUS_OK;
    for (size_t i = 0; i < counts->all.count && status == STATUS_OK; i++) {
        if (!counts->all.items[i].times)
            continue;
        data.size = 0;
        encode(counts, i, &data);
        const struct event event = {.kind = EVENT_BRANCH_COUNTS,
                                    .cpu = NO_CPU,
                                    .time = time,
                                    .branch_counts = {counts->all.items[i].image, buffer_bytes(&data)}};
        status = data.failed ? FAIL_NO_MEMORY(error) : sink_accept(sink, &event, error);
    }
    buffer_free(&data);
    return status;
}

/* COUNT_ELSEWHERE comes first, as the 0 that stands for it in the exports would. */
static int compare_counts(const void *first, const void *second)
{
    const struct count *a = first, *b = second;
    if (a->image != b->image)
        return COMPARE(a->image, b->image);
    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to + 1, b->to + 1);
}

void counts_sort(struct counts *counts)
{
    VEC_SORT(&counts->all, compare_counts);
    map_free(&counts->index);
}

void counts_free(struct counts *counts)
{
    VEC_FREE(&counts->all);
    map_free(&counts->index);
}
