/* A thread that empties the rings into one bounded queue, in time order, keeping only the valid part of each
 * stack copy. It does nothing else, so reading symbols or waiting for a slow disk loses no sample, even with
 * the few samples that an unprivileged ring holds. When the queue is nearly full it drops samples, and queues
 * a RECORD_LOST_SAMPLES that counts them; the rest of the room is for the records of tasks and mappings, on
 * which all later samples depend. Only when that is full too does it wait, and let the kernel lose records.
 */
#pragma once

#include "record/sampler/ring.h"

struct drain;

/* `layout` is any of the events' attrs: all end their records with the task, the time, the CPU and the id.
 * The queue takes a share of `allowance` bytes of memory. NULL on failure, with errno set. */
struct drain *drain_create(const struct perf_attr *layout, uint64_t allowance);
/* Unmaps the rings too. */
void drain_destroy(struct drain *drain);

/* Takes over a mapped ring, even when it gives false because memory has run out. */
bool drain_add_ring(struct drain *drain, struct ring *ring);
/* The ring that was mapped from `fd`, or NULL. Only its size and control page are for others to use. */
const struct ring *drain_ring_of(const struct drain *drain, int fd);
/* Tells the layout of an event's samples. False when memory runs out. */
bool drain_add_event(struct drain *drain, uint64_t id, const struct perf_attr *attr);

enum status drain_start(struct drain *drain, struct error *error);
/* Readable when there are records to take. */
int drain_fd(const struct drain *drain);
/* The next part of the records so far, valid until the next call. Call it until it gives none: that comes
 * after those that were queued at the first call, or after drain_stop when the rings are empty. */
struct bytes drain_take(struct drain *drain);
/* Queues all that is in the rings now, as far as the queue holds it. Gives whether it held all. */
bool drain_catch_up(struct drain *drain);
/* How many samples it has dropped. */
uint64_t drain_dropped(struct drain *drain);
/* Ends the thread. Disable the events first. */
void drain_stop(struct drain *drain);
