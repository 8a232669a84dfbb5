/* Brings the rings' records to the main thread in time order, and loses none while that thread is held up.
 *
 * A thread of its own waits for the rings to fill. It does nothing but move their records to a backlog, so
 * reading symbols or waiting for a slow disk loses no sample, even with the few that an unprivileged ring
 * holds. Only when the backlog is full does it wait, and let the kernel lose records.
 *
 * Copying stacks would be a third of the recorder's work. A main thread that keeps up may therefore take the
 * records itself, and borrow the stack copies in their rings. If it has not finished in DRAIN_GRACE_MS, the
 * other thread takes over, and recalls the loans.
 *
 * Waking two threads would be a tenth of what is left. While the main thread goes on keeping up and no task
 * is born, the other thread may therefore rest. The main thread then waits for the rings, with the lowest
 * nice value if it may have that. A timer ends both if it is busy for up to three times that long, or
 * oversleeps. */
#pragma once

#include "record/sampler/loans.h"
#include "record/sampler/ring.h"

enum {
    DRAIN_GRACE_MS = 4,
    DRAIN_POLL_MS = 100 /* the longest that a record stays in its ring */
};

struct drain;

struct drained {
    struct bytes records;
    const struct lent_stack *lent; /* the stack copies that some of them lack, in their order */
    size_t lent_count;
};

/* The arguments are those of backlog_init. NULL on failure, with errno set. */
struct drain *drain_create(const struct perf_attr *layout, uint64_t allowance);
/* Unmaps the rings too. */
void drain_destroy(struct drain *drain);

/* Takes over a mapped ring, even when it gives false because memory has run out. */
bool drain_add_ring(struct drain *drain, struct ring *ring);
/* The ring that was mapped from `fd`, or NULL. Only its size and control page are for others to use. */
const struct ring *drain_ring_of(const struct drain *drain, int fd);
/* Tells the layout of an event's samples. False when memory runs out. */
bool drain_add_event(struct drain *drain, uint64_t id, const struct perf_attr *attr);

/* Call it before drain_start, if the rings can wait for DRAIN_GRACE_MS after they wake their reader. */
void drain_allow_loans(struct drain *drain);
/* Call it after that, in the main thread, if that will call drain_await before each sleep. */
void drain_allow_rest(struct drain *drain);

enum status drain_start(struct drain *drain, struct error *error);
/* Readable when there are records to take. */
int drain_fd(const struct drain *drain);
/* Gives what to wait for in place of drain_fd. Take the records when it is readable, or at `*deadline`, which
 * is 0 for never. */
int drain_await(struct drain *drain, uint64_t *deadline);
/* The next part of the records so far, valid until the next call. Call it until it gives none: that comes
 * after those that were there at the first call, or after drain_stop when the rings are empty. */
struct drained drain_take(struct drain *drain);
/* Queues all that is in the rings now, as far as the backlog holds it. Gives whether it held all. */
bool drain_catch_up(struct drain *drain);
/* How many samples it has dropped. */
uint64_t drain_dropped(struct drain *drain);
/* Ends the thread. Disable the events first. */
void drain_stop(struct drain *drain);
