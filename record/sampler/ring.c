#include "record/sampler/ring.h" /* HOT FILE: the build compiles it for speed. */

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SMALLEST_PAGE = 4096
};

bool ring_map(struct ring *ring, int fd, size_t size)
{
    const size_t page_size = sysconf(_SC_PAGESIZE);
    *ring = (struct ring){.fd = fd, .size = size};
    uint8_t *start = mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return false;
    ring->control = (void *)start;
    ring->data = start + page_size;
    if (buffer_reserve(&ring->wrapped, RECORD_MAX_SIZE))
        return true;
    ring_unmap(ring);
    errno = ENOMEM;
    return false;
}

void ring_unmap(struct ring *ring)
{
    if (ring->control)
        munmap(ring->control, sysconf(_SC_PAGESIZE) + ring->size);
    ring->control = NULL;
    buffer_free(&ring->wrapped);
}

bool ring_is_empty(const struct ring *ring)
{
    return (uint32_t)(atomic_load_explicit(&ring->control->data_head, memory_order_relaxed) - ring->tail) ==
           0;
}

void ring_refresh(struct ring *ring)
{
    /* Acquire: the records before the head are read only after it. */
    ring->head = atomic_load_explicit(&ring->control->data_head, memory_order_acquire);
}

bool ring_peek(struct ring *ring, struct perf_record *record)
{
    /* A 32-bit kernel's positions wrap at 32 bits. */
    const size_t waiting = (uint32_t)(ring->head - ring->tail);
    const size_t at = ring->tail & (ring->size - 1);
    const size_t before_end = MIN_OF(waiting, ring->size - at);
    if (waiting == 0)
        return false;
    struct cursor cursor = cursor_over((struct bytes){ring->data + at, before_end});
    if (perf_next_record(&cursor, record))
        return true;
    /* Records start at whole words, so the header is in one piece. */
    cursor = cursor_at((struct bytes){ring->data + at, before_end}, RECORD_HEADER_SIZE - sizeof(uint16_t));
    const size_t claimed = cursor_u16(&cursor);
    const size_t size = MIN_OF(claimed, waiting);
    ring->wrapped.size = 0;
    buffer_put(&ring->wrapped, ring->data + at, MIN_OF(before_end, size));
    buffer_put(&ring->wrapped, ring->data, size - ring->wrapped.size);
    cursor = cursor_over(buffer_bytes(&ring->wrapped));
    return perf_next_record(&cursor, record);
}

struct perf_record ring_peek_second(const struct ring *ring, const struct perf_record *first, size_t used)
{
    const size_t size = RECORD_HEADER_SIZE + first->body.size;
    const size_t waiting = (uint32_t)(ring->head - ring->tail) - size;
    const size_t at = (ring->tail + size) & (ring->size - 1);
    struct cursor cursor = cursor_over((struct bytes){ring->data + at, MIN_OF(waiting, ring->size - at)});
    cursor_prefetch(&cursor, 2 * size - sizeof(uint64_t), SAMPLE_HEAD_BYTES);
    /* Translating a page's address takes longer than loading a line of it. */
    for (size_t offset = SMALLEST_PAGE; offset < used; offset += SMALLEST_PAGE)
        cursor_prefetch(&cursor, size + offset, 1);
    struct perf_record second;
    perf_next_record(&cursor, &second);
    return second;
}

void ring_consume(struct ring *ring, const struct perf_record *record)
{
    ring->tail += RECORD_HEADER_SIZE + record->body.size;
    /* Release: the kernel overwrites the record only after we have read it. */
    atomic_store_explicit(&ring->control->data_tail, ring->tail, memory_order_release);
}
