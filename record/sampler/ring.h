/* One ring buffer that the kernel writes records into. */
#pragma once

#include "base/buffer.h"
#include "decode/kernel/record.h"

struct ring {
    int fd; /* borrowed */
    struct perf_control_page *control;
    const uint8_t *data;
    size_t size; /* of the data: a power of two */
    uint64_t head;
    uint64_t tail;
    struct buffer wrapped; /* the current record, when it runs over the end */
};

/* Gives false, with errno set, when the kernel refuses: EPERM is the limit on locked memory. */
bool ring_map(struct ring *ring, int fd, size_t size);
void ring_unmap(struct ring *ring);

bool ring_is_empty(const struct ring *ring);
/* Lets ring_peek see what the kernel has written so far. */
void ring_refresh(struct ring *ring);
/* The oldest record, valid until ring_release; false when there is none. */
bool ring_peek(struct ring *ring, struct perf_record *record);
/* Starts to load the next `count` records, supposing that each is as long as `like`, and that `used` bytes of
 * its stack copy will be read. */
void ring_prefetch(const struct ring *ring, const struct perf_record *like, size_t used, size_t count);
/* Moves past the record, whose bytes stay as they are until ring_release. */
void ring_pass(struct ring *ring, const struct perf_record *record);
/* Gives the space of the records that have been passed back to the kernel. */
void ring_release(struct ring *ring);
