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

void ring_prefetch(const struct ring *ring, const struct perf_record *like, size_t used, size_t count)
{
    const size_t size = RECORD_HEADER_SIZE + like->body.size;
    const size_t waiting = MIN_OF((uint32_t)(ring->head - ring->tail), count * size);
    /* Translating a page's address takes longer than loading a line of it, and the CPU translates several at
     * once only if they are asked for together. */
    for (size_t start = 0; start < waiting; start += size)
        for (size_t at = start; at < start + SAMPLE_HEAD_BYTES + used; at += SMALLEST_PAGE)
            prefetch(ring->data + ((ring->tail + at) & (ring->size - 1)));
    for (size_t start = 0; start < waiting; start += size)
        for (size_t at = start; at < start + SAMPLE_HEAD_BYTES; at += CACHE_LINE_SIZE)
            prefetch(ring->data + ((ring->tail + at - sizeof(uint64_t)) & (ring->size - 1)));
}

void ring_pass(struct ring *ring, const struct perf_record *record)
{
    ring->tail += RECORD_HEADER_SIZE + record->body.size;
}

void ring_release(struct ring *ring)
{
    /* Release: the kernel overwrites the records only after we have read them. */
    atomic_store_explicit(&ring->control->data_tail, ring->tail, memory_order_release);
}
