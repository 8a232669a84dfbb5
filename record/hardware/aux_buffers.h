/* The buffers that hardware writes its trace into: one for each CPU, or for each thread. Each lies beside a
 * ring, whose AUX records say where one run of trace ends and the next begins. */
#pragma once

#include "record/sampler/ring.h"

struct aux_queue {
    struct perf_control_page *control;
    uint8_t *data;
    uint64_t tail;
};

/* Fill in the first two members, and zero the rest. */
struct aux_buffers {
    uint64_t size;   /* of each buffer: a power of two */
    bool overwrites; /* the hardware never waits for us, and only the latest trace is there */
    VEC(struct aux_queue) queues;
    struct map by_key; /* to an index, plus 1 */
    struct buffer joined;
};

/* A trace event must have mapped `ring`. Does nothing if the key has its buffer. Fails with
 * STATUS_NOT_FOUND when the driver cannot set the buffer up. */
enum status aux_buffers_map(struct aux_buffers *buffers, uint32_t key, const struct ring *ring,
                            struct error *error);
/* Call it before the rings are unmapped. */
void aux_buffers_close(struct aux_buffers *buffers);

/* `key` is a CPU or a thread. Gives NULL if it has no buffer. */
struct aux_queue *aux_buffers_find(const struct aux_buffers *buffers, uint32_t key);
/* How many of the `size` bytes before position `end` are still there. */
uint64_t aux_buffers_left(const struct aux_buffers *buffers, const struct aux_queue *queue, uint64_t end,
                          uint64_t size);
/* The `size` bytes before `end`, valid until the next call or aux_queue_release. None if memory runs out. */
struct bytes aux_buffers_read(struct aux_buffers *buffers, const struct aux_queue *queue, uint64_t end,
                              uint64_t size);

/* Gives the hardware back the space before `end`, or all of it. */
void aux_queue_release(struct aux_queue *queue, uint64_t end);
void aux_queue_release_all(struct aux_queue *queue);
