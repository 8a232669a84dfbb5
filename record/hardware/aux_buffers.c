#include "record/hardware/aux_buffers.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

struct aux_queue *aux_buffers_find(const struct aux_buffers *buffers, uint32_t key)
{
    const uint32_t place = map_get(&buffers->by_key, key);
    return place && buffers->queues.items ? &buffers->queues.items[place - 1] : NULL;
}

enum status aux_buffers_map(struct aux_buffers *buffers, uint32_t key, const struct ring *ring,
                            struct error *error)
{
    if (aux_buffers_find(buffers, key))
        return STATUS_OK;
    const off_t offset = sysconf(_SC_PAGESIZE) + (off_t)ring->size;
    ring->control->aux_offset = offset;
    ring->control->aux_size = buffers->size;
    /* A buffer that we cannot write to is the kernel's sign for overwriting. */
    uint8_t *data = mmap(NULL, buffers->size, PROT_READ | (buffers->overwrites ? 0 : PROT_WRITE), MAP_SHARED,
                         ring->fd, offset);
    const unsigned kilobytes = buffers->size / KIB;
    if (data == MAP_FAILED && errno == EPERM)
        return FAIL(error, STATUS_LIMIT,
                    "a trace buffer of %u KB is over the limit on locked memory; run as root, or choose a "
                    "smaller one with -m ,SIZE",
                    kilobytes);
    if (data == MAP_FAILED)
        return FAIL(error, STATUS_NOT_FOUND,
                    "the driver cannot set up a trace buffer of %u KB: %s; choose another size with -m "
                    ",SIZE, or another sink",
                    kilobytes, strerror(errno));
    if (!VEC_PUSH(&buffers->queues, (struct aux_queue){ring->control, data, 0})) {
        munmap(data, buffers->size);
        return FAIL_NO_MEMORY(error);
    }
    return map_add(&buffers->by_key, key, buffers->queues.count) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

void aux_buffers_close(struct aux_buffers *buffers)
{
    VEC_EACH (queue, &buffers->queues)
        munmap(queue->data, buffers->size);
    VEC_FREE(&buffers->queues);
    map_free(&buffers->by_key);
    buffer_free(&buffers->joined);
}

/* A 32-bit kernel's positions wrap at 32 bits. Negative when `to` comes first. */
static long distance(uint64_t from, uint64_t to)
{
    return (long)(unsigned long)(to - from);
}

static uint64_t head_of(const struct aux_queue *queue)
{
    return atomic_load_explicit(&queue->control->aux_head, memory_order_acquire);
}

uint64_t aux_buffers_left(const struct aux_buffers *buffers, const struct aux_queue *queue, uint64_t end,
                          uint64_t size)
{
    /* The kernel writes a run's record before it moves the head. */
    const long room = buffers->overwrites ? (long)buffers->size - MAX_OF(distance(end, head_of(queue)), 0)
                                          : distance(queue->tail, end);
    return room > 0 ? MIN_OF(MIN_OF(size, buffers->size), (uint64_t)room) : 0;
}

struct bytes aux_buffers_read(struct aux_buffers *buffers, const struct aux_queue *queue, uint64_t end,
                              uint64_t size)
{
    const size_t start = (end - size) & (buffers->size - 1);
    const size_t before_wrap = MIN_OF(size, buffers->size - start);
    if (before_wrap == size)
        return (struct bytes){queue->data + start, size};
    buffers->joined.size = 0;
    buffer_put(&buffers->joined, queue->data + start, before_wrap);
    buffer_put(&buffers->joined, queue->data, size - before_wrap);
    return buffers->joined.failed ? (struct bytes){0} : buffer_bytes(&buffers->joined);
}

void aux_queue_release(struct aux_queue *queue, uint64_t end)
{
    if (distance(queue->tail, end) <= 0)
        return;
    queue->tail = end;
    /* Release: the hardware overwrites the trace only after we have read it. */
    atomic_store_explicit(&queue->control->aux_tail, end, memory_order_release);
}

void aux_queue_release_all(struct aux_queue *queue)
{
    aux_queue_release(queue, head_of(queue));
}
