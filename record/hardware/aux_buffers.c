#include "record/hardware/aux_buffers.h"

#include "record/memory.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_COPIED_BYTES = 64 << 20,
    SHARE_OF_MEMORY = 8
};

struct aux_buffers aux_buffers_of_size(uint64_t size, bool overwrites)
{
    const uint64_t affordable = memory_allowance() / SHARE_OF_MEMORY;
    return (struct aux_buffers){size, overwrites, PTHREAD_MUTEX_INITIALIZER,
                                .copy_limit = MIN_OF(affordable, MOST_COPIED_BYTES)};
}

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
    pthread_mutex_lock(&buffers->lock);
    const bool is_added = VEC_PUSH(&buffers->queues, (struct aux_queue){ring->control, .data = data});
    pthread_mutex_unlock(&buffers->lock);
    if (!is_added) {
        munmap(data, buffers->size);
        return FAIL_NO_MEMORY(error);
    }
    return map_add(&buffers->by_key, key, buffers->queues.count) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

void aux_buffers_close(struct aux_buffers *buffers)
{
    VEC_EACH (queue, &buffers->queues) {
        munmap(queue->data, buffers->size);
        VEC_EACH (copy, &queue->copies)
            buffer_free(&copy->bytes);
        VEC_FREE(&queue->copies);
    }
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
    const long written = distance(end, head_of(queue));
    const long room = (long)buffers->size - MAX_OF(written, 0);
    return room > 0 ? MIN_OF(MIN_OF(size, buffers->size), (uint64_t)room) : 0;
}

static void append_trace(const struct aux_buffers *buffers, const struct aux_queue *queue, uint64_t end,
                         uint64_t size, struct buffer *out)
{
    const size_t start = (end - size) & (buffers->size - 1);
    const size_t before_wrap = MIN_OF(size, buffers->size - start);
    buffer_put(out, queue->data + start, before_wrap);
    buffer_put(out, queue->data, size - before_wrap);
}

struct bytes aux_buffers_read(struct aux_buffers *buffers, const struct aux_queue *queue, uint64_t end,
                              uint64_t size)
{
    buffers->joined.size = 0;
    append_trace(buffers, queue, end, size, &buffers->joined);
    return buffers->joined.failed ? (struct bytes){0} : buffer_bytes(&buffers->joined);
}

/* Gives the number of bytes, which is 0 too when memory runs out. */
static uint64_t copy_until(struct aux_buffers *buffers, struct aux_queue *queue, uint64_t end)
{
    if (distance(queue->tail, end) <= 0)
        return 0;
    const uint64_t size = MIN_OF((uint64_t)distance(queue->tail, end), buffers->size);
    struct aux_copy copy = {end, {0}};
    append_trace(buffers, queue, end, size, &copy.bytes);
    if (copy.bytes.failed || !VEC_PUSH(&queue->copies, copy)) {
        buffer_free(&copy.bytes);
        return 0;
    }
    buffers->copied_bytes += size;
    queue->tail = end;
    /* Release: the hardware overwrites the trace only after we have read it. */
    atomic_store_explicit(&queue->control->aux_tail, end, memory_order_release);
    return size;
}

uint64_t aux_buffers_copy_out(struct aux_buffers *buffers)
{
    uint64_t size = 0;
    pthread_mutex_lock(&buffers->lock);
    VEC_EACH (queue, &buffers->queues)
        size += buffers->copied_bytes < buffers->copy_limit ? copy_until(buffers, queue, head_of(queue)) : 0;
    pthread_mutex_unlock(&buffers->lock);
    return size;
}

bool aux_buffers_are_backed_up(struct aux_buffers *buffers)
{
    pthread_mutex_lock(&buffers->lock);
    const bool is_full = buffers->copied_bytes >= buffers->copy_limit;
    pthread_mutex_unlock(&buffers->lock);
    return is_full;
}

bool aux_buffers_take(struct aux_buffers *buffers, struct aux_queue *queue, uint64_t end, uint64_t size,
                      struct bytes *run)
{
    pthread_mutex_lock(&buffers->lock);
    const bool has_memory = distance(queue->tail, end) <= 0 || copy_until(buffers, queue, end);
    struct aux_copy *copies = queue->copies.items;
    size_t used = 0;
    for (; used < queue->copies.count && distance(copies[used].end, end) > 0; used++) {
        buffers->copied_bytes -= copies[used].bytes.size;
        buffer_free(&copies[used].bytes);
    }
    if (used) {
        queue->copies.count -= used;
        memmove(copies, copies + used, queue->copies.count * sizeof *copies);
    }
    *run = (struct bytes){0};
    const size_t after = queue->copies.count ? (size_t)distance(end, copies->end) : 0;
    if (queue->copies.count && after < copies->bytes.size) {
        run->size = MIN_OF(size, copies->bytes.size - after);
        run->data = copies->bytes.data + copies->bytes.size - after - run->size;
    }
    if (queue->copies.count && !after) {
        /* The run ends this copy, which must not count against the bound while it lingers. */
        buffer_free(&buffers->joined);
        buffers->joined = copies->bytes;
        buffers->copied_bytes -= copies->bytes.size;
        memmove(copies, copies + 1, --queue->copies.count * sizeof *copies);
    }
    queue->taken_until = end;
    pthread_mutex_unlock(&buffers->lock);
    return has_memory;
}
