#include "record/heap/ring_reader.h" /* HOT FILE: the build compiles it for speed. */

#include "base/clock.h"

#include <unistd.h>

static atomic_uint *stamp_at(const struct ring_reader *reader, uint32_t position)
{
    void *place = reader->data + (position & (reader->size - 1));
    return place;
}

static bool is_stamped(const struct ring_reader *reader, uint32_t position)
{
    return atomic_load_explicit(stamp_at(reader, position), memory_order_acquire) ==
           heap_stamp(reader->nonce, position);
}

static bool await_stamp(const struct ring_reader *reader)
{
    enum {
        NAP_MICROSECONDS = 20
    };
    const uint64_t deadline = clock_now() + NS_PER_SECOND;
    while (!is_stamped(reader, reader->tail) && clock_now() < deadline)
        usleep(NAP_MICROSECONDS);
    return is_stamped(reader, reader->tail);
}

static bool parse(const struct ring_reader *reader, uint32_t used, struct heap_message *message)
{
    struct cursor ring =
        cursor_at((struct bytes){reader->data, reader->size}, reader->tail & (reader->size - 1));
    struct cursor record = ring;
    cursor_skip(&record, sizeof(uint32_t));
    const uint32_t size = cursor_u32(&record);
    record = cursor_split(&ring, size);
    cursor_skip(&record, 2 * sizeof(uint32_t));
    message->record_size = size;
    message->kind = cursor_u32(&record);
    message->pid = cursor_u32(&record);
    message->tid = cursor_u32(&record);
    message->interval = cursor_u32(&record);
    message->time = cursor_u64(&record);
    message->address = cursor_u64(&record);
    message->bytes = cursor_u64(&record);
    if (message->kind == HEAP_ALLOCATION || message->kind == HEAP_MAPPING) {
        const uint32_t stack_size = cursor_u32(&record);
        const uint16_t register_count = cursor_u16(&record);
        message->word_size = cursor_u16(&record);
        if (message->word_size != sizeof(uint32_t) && message->word_size != sizeof(uint64_t))
            return false;
        message->registers = cursor_array(&record, register_count, message->word_size);
        message->stack = cursor_bytes(&record, stack_size);
    }
    message->time = message->kind == HEAP_NOTHING ? 0 : message->time;
    return !record.failed && size <= used && size % HEAP_RECORD_ALIGNMENT == 0;
}

static void move_tail(struct ring_reader *reader, uint32_t distance)
{
    atomic_store_explicit(stamp_at(reader, reader->tail), 0, memory_order_relaxed);
    reader->tail += distance;
    atomic_store_explicit(&reader->header->tail, reader->tail, memory_order_release);
}

enum ring_news ring_reader_peek(struct ring_reader *reader, struct heap_message *message)
{
    const uint32_t lost_frees = reader->header->lost_frees;
    const uint32_t used =
        MIN_OF(reader->header->head - reader->tail, reader->size) & -(uint32_t)HEAP_RECORD_ALIGNMENT;
    if (lost_frees != reader->seen_lost_frees &&
        (!used || reader->tail - reader->header->last_loss <= INT32_MAX)) {
        reader->seen_lost_frees = lost_frees;
        return RING_LOSS;
    }
    if (!used)
        return RING_EMPTY;
    const bool is_finished = is_stamped(reader, reader->tail) || await_stamp(reader);
    if (is_finished && parse(reader, used, message))
        return RING_MESSAGE;
    /* A thread may be killed in the middle of a record, as at any exit. One with a stack was no free. */
    uint32_t distance = HEAP_RECORD_ALIGNMENT;
    while (distance < used && !is_stamped(reader, reader->tail + distance))
        distance += HEAP_RECORD_ALIGNMENT;
    struct cursor head = cursor_at((struct bytes){reader->data, reader->size},
                                   (reader->tail & (reader->size - 1)) + sizeof(uint32_t));
    const bool had_stack = !is_finished && cursor_u32(&head) == distance && distance > HEAP_RECORD_ALIGNMENT;
    move_tail(reader, distance);
    return had_stack ? RING_AGAIN : RING_LOSS;
}

void ring_reader_consume(struct ring_reader *reader, const struct heap_message *message)
{
    move_tail(reader, message->record_size);
}
