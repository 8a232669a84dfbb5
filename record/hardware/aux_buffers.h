/* The buffers that hardware writes its trace into: one for each CPU, or for each thread. Each lies beside a
 * ring, whose AUX records say where one run of trace ends and the next begins. */
#pragma once

#include "record/sampler/ring.h"

#include <pthread.h>

/* Runs that were copied out of a buffer, up to the position `end`. */
struct aux_copy {
    uint64_t end;
    struct buffer bytes;
};

struct aux_queue {
    struct perf_control_page *control;
    uint8_t *data;
    uint64_t tail;
    uint64_t taken_until;
    VEC(struct aux_copy) copies;
};

struct aux_buffers {
    uint64_t size;        /* of each buffer: a power of two */
    bool overwrites;      /* the hardware never waits for us, and only the latest trace is there */
    pthread_mutex_t lock; /* over the list of queues, their tails and their copies */
    uint64_t copy_limit;
    uint64_t copied_bytes;
    VEC(struct aux_queue) queues;
    struct map by_key; /* to an index, plus 1 */
    struct buffer joined;
};

struct aux_buffers aux_buffers_of_size(uint64_t size, bool overwrites);
/* A trace event must have mapped `ring`. Does nothing if the key has its buffer. Fails with
 * STATUS_NOT_FOUND when the driver cannot set the buffer up. */
enum status aux_buffers_map(struct aux_buffers *buffers, uint32_t key, const struct ring *ring,
                            struct error *error);
/* Call it before the rings are unmapped. */
void aux_buffers_close(struct aux_buffers *buffers);

/* `key` is a CPU or a thread. Gives NULL if it has no buffer. */
struct aux_queue *aux_buffers_find(const struct aux_buffers *buffers, uint32_t key);
/* How many of the `size` bytes before position `end` an overwritten buffer still has. */
uint64_t aux_buffers_left(const struct aux_buffers *buffers, const struct aux_queue *queue, uint64_t end,
                          uint64_t size);
/* The `size` bytes before `end`, valid until the next call. None if memory runs out. */
struct bytes aux_buffers_read(struct aux_buffers *buffers, const struct aux_queue *queue, uint64_t end,
                              uint64_t size);

/* The rest is for buffers that do not overwrite. Another thread may call the first two. */

/* Moves the finished runs to memory, as far as a bound allows, so that the hardware has room. Gives their
 * size. */
uint64_t aux_buffers_copy_out(struct aux_buffers *buffers);
/* Whether the copies have reached that bound. */
bool aux_buffers_are_backed_up(struct aux_buffers *buffers);
/* Gives what is left of the run before `end`, valid until the next call, and forgets all earlier ones. False
 * when memory runs out. */
bool aux_buffers_take(struct aux_buffers *buffers, struct aux_queue *queue, uint64_t end, uint64_t size,
                      struct bytes *run);
