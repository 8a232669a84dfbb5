/* The library's side of the ring. Nothing here allocates, takes a lock, keeps a descriptor or touches errno.
 * A full ring makes a thread wait only while eprof shows that it is at work. */
#pragma once

#include "preload/ring.h"

#include <stdbool.h>
#include <stddef.h>

/* Maps the ring, unless eprof has gone. Call it once, in the main thread. */
void channel_open(void);
/* The mean distance between samples, which grows while eprof lags; 0 once nobody listens. */
uint32_t channel_interval(void);
uint64_t channel_clock(void);

struct message {
    struct heap_record *record; /* NULL if there was no room */
    uint32_t stamp;
};

/* Takes a place for a record without a stack, which settles its order among all others. */
struct message channel_begin(uintptr_t address, size_t bytes);
void channel_send(struct message message, enum heap_record_kind kind);
/* Sends a record with the calling thread's stack. False if there was no room. */
bool channel_send_stack(enum heap_record_kind kind, uintptr_t address, size_t bytes, uint32_t interval);
