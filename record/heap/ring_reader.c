#include "record/heap/ring_reader.h" /* HOT FILE: the build compiles it for speed. */

#include "base/clock.h"
#include "record/proc.h"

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

static bool is_dead(uint32_t pid)
{
    struct proc_stat stat;
    return !proc_read_stat(pid, 0, &stat) || (stat.state == 'Z' && stat.thread_count <= 1);
}

/* How much of the ring, from its tail on, only dead processes have claimed. */
static uint32_t abandoned_size(const struct ring_reader *reader)
{
    uint32_t least = 0;
    for (const struct heap_claim *claim = reader->header->claims;
         claim < reader->header->claims + HEAP_CLAIMS; claim++) {
        const uint32_t offset = reader->tail - claim->start;
        const uint32_t size = claim->size;
        if (offset >= size)
            continue;
        if (!is_dead(claim->pid))
            return 0;
        least = least ? MIN_OF(least, size - offset) : size - offset;
    }
    return least & -(uint32_t)HEAP_RECORD_ALIGNMENT;
}

/* Returns how much can be passed over because its writer has died, or else 0. */
static uint32_t await_writer(const struct ring_reader *reader)
{
    enum {
        NAP_MICROSECONDS = 20,
        NAPS_BETWEEN_CHECKS = 16
    };
    const uint64_t deadline = clock_now() + NS_PER_SECOND;
    for (unsigned naps = 1; !is_stamped(reader, reader->tail) && clock_now() < deadline; naps++) {
        const uint32_t abandoned = naps % NAPS_BETWEEN_CHECKS ? 0 : abandoned_size(reader);
        if (abandoned)
            return abandoned;
        usleep(NAP_MICROSECONDS);
    }
    return 0;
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
    const uint32_t abandoned = is_stamped(reader, reader->tail) ? 0 : await_writer(reader);
    const bool is_finished = is_stamped(reader, reader->tail);
    if (is_finished && parse(reader, used, message))
        return RING_MESSAGE;
    /* A thread may be killed in the middle of a record. No free is lost if its process is gone, or if the
     * record had a stack. */
    const bool is_abandoned = abandoned && !is_finished;
    const uint32_t limit = is_abandoned ? MIN_OF(abandoned, used) : used;
    uint32_t distance = HEAP_RECORD_ALIGNMENT;
    while (distance < limit && !is_stamped(reader, reader->tail + distance))
        distance += HEAP_RECORD_ALIGNMENT;
    struct cursor head = cursor_at((struct bytes){reader->data, reader->size},
                                   (reader->tail & (reader->size - 1)) + sizeof(uint32_t));
    const bool had_stack = !is_finished && cursor_u32(&head) == distance && distance > HEAP_RECORD_ALIGNMENT;
    move_tail(reader, distance);
    return is_abandoned || had_stack ? RING_AGAIN : RING_LOSS;
}

void ring_reader_consume(struct ring_reader *reader, const struct heap_message *message)
{
    move_tail(reader, message->record_size);
}
