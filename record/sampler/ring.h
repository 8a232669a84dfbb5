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
/* The oldest record, valid until ring_consume; false when there is none. */
bool ring_peek(struct ring *ring, struct perf_record *record);
/* The record after the oldest, `first`, if it lies in one piece. Its body is empty otherwise. It also starts
 * to load the records that would follow if they were as long, and if their first `used` bytes were read. */
struct perf_record ring_peek_second(const struct ring *ring, const struct perf_record *first, size_t used);
/* Gives the record's space back to the kernel. */
void ring_consume(struct ring *ring, const struct perf_record *record);
