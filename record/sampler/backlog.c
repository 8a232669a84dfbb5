#include "record/sampler/backlog.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

enum {
    FEWEST_BLOCKS = 8,
    SHARE_OF_MEMORY = 8, /* the backlog takes an eighth */
    LOSS_RECORD_SIZE = 48,
    SMALLEST_LEFT_STACK = 1024, /* a smaller one is quickly copied */
    WORD = sizeof(uint64_t),
};

bool backlog_init(struct backlog *backlog, const struct perf_attr *layout, uint64_t allowance)
{
    const uint64_t affordable = allowance / SHARE_OF_MEMORY / BACKLOG_BLOCK_SIZE;
    *backlog = (struct backlog){
        .layout = *layout, .block_limit = MAX_OF(MIN_OF(affordable, BACKLOG_MOST_BLOCKS), FEWEST_BLOCKS)};
    /* With one block, the records move even if there can never be another. */
    return buffer_reserve(&backlog->spares[backlog->spare_count++], BACKLOG_BLOCK_SIZE);
}

void backlog_free(struct backlog *backlog)
{
    VEC_FREE(&backlog->attrs);
    map_free(&backlog->attr_by_id);
    for (size_t i = 0; i < backlog->block_count; i++)
        buffer_free(&backlog->blocks[(backlog->first_block + i) % BACKLOG_MOST_BLOCKS]);
    for (size_t i = 0; i < backlog->spare_count; i++)
        buffer_free(&backlog->spares[i]);
}

bool backlog_add_event(struct backlog *backlog, uint64_t id, const struct perf_attr *attr)
{
    if (!(attr->sample_type & (SAMPLE_STACK_USER | SAMPLE_RAW)))
        return true;
    size_t index = 0;
    while (index < backlog->attrs.count && memcmp(&backlog->attrs.items[index], attr, sizeof *attr) != 0)
        index++;
    return (index < backlog->attrs.count || VEC_PUSH(&backlog->attrs, *attr)) &&
           map_set(&backlog->attr_by_id, id, index + 1);
}

static void put_header(struct buffer *out, const struct perf_record *record, size_t body_size)
{
    const uint64_t size = RECORD_HEADER_SIZE + body_size;
    buffer_uint(out, record->type | (uint64_t)record->misc << 32 | size << 48, RECORD_HEADER_SIZE);
}

/* The same sample, as if the kernel had been asked for only as much stack as it could copy, or for `most`. */
static void put_trimmed(struct buffer *out, const struct perf_record *record,
                        const struct perf_sample *sample, size_t most)
{
    struct cursor body = cursor_over(record->body);
    const struct bytes before = cursor_bytes(&body, sample->stack_slot.data - record->body.data - WORD);
    cursor_skip(&body, WORD + sample->stack_slot.size);
    cursor_skip(&body, WORD);
    const struct bytes after = cursor_bytes(&body, cursor_left(&body));
    const size_t valid = MIN_OF(sample->stack.size, most);
    const size_t kept = MIN_OF(align_up(MAX_OF(valid, 1), WORD), sample->stack_slot.size);
    put_header(out, record, before.size + WORD + kept + WORD + after.size);
    buffer_put(out, before.data, before.size);
    buffer_uint(out, kept, WORD);
    buffer_put(out, sample->stack_slot.data, kept);
    buffer_uint(out, valid, WORD);
    buffer_put(out, after.data, after.size);
}

/* The queue's last block, with room for `size` bytes and the count of what was dropped before them. NULL if
 * that would take more than `limit` blocks. */
static struct buffer *room_for(struct backlog *backlog, size_t size, size_t limit)
{
    const size_t end = backlog->first_block + backlog->block_count;
    struct buffer *last = &backlog->blocks[(end + BACKLOG_MOST_BLOCKS - 1) % BACKLOG_MOST_BLOCKS];
    if (backlog->block_count && backlog->block_count <= limit &&
        last->size + LOSS_RECORD_SIZE + size <= BACKLOG_BLOCK_SIZE)
        return last;
    if (backlog->block_count >= limit)
        return NULL;
    struct buffer *next = &backlog->blocks[end % BACKLOG_MOST_BLOCKS];
    *next = backlog->spare_count ? backlog->spares[--backlog->spare_count] : (struct buffer){0};
    if (!buffer_reserve(next, BACKLOG_BLOCK_SIZE))
        return NULL;
    backlog->block_count++;
    return next;
}

static void tell_of_drops(struct backlog *backlog, struct buffer *out)
{
    const struct record_origin *origin = &backlog->last_drop;
    const uint64_t body[] = {backlog->untold_drops, origin->pid | (uint64_t)origin->tid << 32, origin->time,
                             origin->cpu, backlog->last_drop_id};
    _Static_assert(RECORD_HEADER_SIZE + sizeof body == LOSS_RECORD_SIZE, "the room that room_for leaves");
    if (!backlog->untold_drops)
        return;
    put_header(out,
               &(struct perf_record){
                   RECORD_LOST_SAMPLES, backlog->has_dropped_tracepoints ? MISC_LOST_TRACEPOINTS : 0, {0}},
               sizeof body);
    buffer_put(out, body, sizeof body);
    backlog->untold_drops = 0;
    backlog->has_dropped_tracepoints = false;
}

/* A tracepoint's copy may be read for more than unwinding, and a deferred sample is kept for later. */
static bool is_only_unwound(const struct perf_attr *attr)
{
    return attr->type != PERF_TYPE_TRACEPOINT && !(attr->flags & ATTR_DEFER_CALLCHAIN);
}

bool backlog_put(struct backlog *backlog, const struct perf_record *record, struct left_stack *left_out)
{
    const bool is_sample = record->type == RECORD_SAMPLE;
    const uint64_t id = is_sample ? perf_record_id(&backlog->layout, record) : 0;
    const uint32_t place = is_sample ? map_get(&backlog->attr_by_id, id) : 0;
    const struct perf_attr *attr = place ? &backlog->attrs.items[place - 1] : NULL;
    struct perf_sample sample;
    const bool has_stack = attr && attr->sample_type & SAMPLE_STACK_USER &&
                           perf_parse_sample(attr, record, &sample) && sample.stack_slot.size;
    const bool is_tracepoint = attr && attr->sample_type & SAMPLE_RAW;
    const size_t size = RECORD_HEADER_SIZE + record->body.size -
                        (has_stack ? (sample.stack_slot.size - sample.stack.size) / WORD * WORD : 0) + WORD;
    /* Samples with a stack copy give way first, since one takes the room of hundreds without. A tracepoint
     * may begin a span, so it gives up only the copy, and does so early. */
    const size_t eighths = !is_sample ? 8 : !has_stack ? 7 : is_tracepoint ? 3 : 6;
    struct buffer *out = room_for(backlog, size, backlog->block_limit * eighths / 8);
    const bool drops_stack = !out && has_stack && is_tracepoint && !backlog->drops_nothing;
    if (drops_stack)
        out = room_for(backlog, size, backlog->block_limit * 7 / 8);
    if (!out && (!is_sample || backlog->drops_nothing))
        return false;
    if (!out) {
        struct bytes payload;
        perf_parse_origin(&backlog->layout, record, &backlog->last_drop, &payload);
        backlog->last_drop_id = id;
        backlog->has_dropped_tracepoints |= is_tracepoint;
        backlog->untold_drops++;
        backlog->dropped++;
        return true;
    }
    tell_of_drops(backlog, out);
    if (has_stack) {
        const bool leaves_stack =
            left_out && sample.stack.size >= SMALLEST_LEFT_STACK && is_only_unwound(attr);
        put_trimmed(out, record, &sample, drops_stack || leaves_stack ? 0 : SIZE_MAX);
        if (leaves_stack)
            *left_out = (struct left_stack){sample.stack, sample.user_registers, out->size};
    } else {
        put_header(out, record, record->body.size);
        buffer_put(out, record->body.data, record->body.size);
    }
    return true;
}

void backlog_finish(struct backlog *backlog)
{
    struct buffer *out = backlog->untold_drops ? room_for(backlog, 0, backlog->block_limit) : NULL;
    if (out)
        tell_of_drops(backlog, out);
}

struct buffer backlog_take(struct backlog *backlog)
{
    const size_t first = backlog->first_block;
    backlog->first_block = (first + 1) % BACKLOG_MOST_BLOCKS;
    backlog->block_count--;
    return backlog->blocks[first];
}

void backlog_give_back(struct backlog *backlog, struct buffer *block)
{
    block->size = 0;
    if (backlog->spare_count < BACKLOG_BLOCKS_KEPT)
        backlog->spares[backlog->spare_count++] = *block;
    else
        buffer_free(block);
    *block = (struct buffer){0};
}
