/* Makes the heap's ring, and answers the writers that find it filling up. A thread does that, so that they go
 * on waiting while the recorder reads symbols, but not when it has been stopped, killed or blocked for long.
 */
#pragma once

#include "record/heap/ring_reader.h"

#include <pthread.h>

/* A zeroed one can be closed. It does not move. */
struct shared_ring {
    struct ring_reader reader;
    int fd;
    int wake_fd; /* an eventfd that makes the recorder read the ring */
    pthread_t thread;
    bool has_thread;
    atomic_bool is_closing;
    atomic_uint visits; /* the recorder adds 1 whenever it reads the ring */
};

/* Fills in the setup that leads the library here. */
enum status shared_ring_create(struct shared_ring *ring, uint32_t interval, struct heap_setup *setup,
                               struct error *error);
enum status shared_ring_listen(struct shared_ring *ring, int wake_fd, struct error *error);
/* Tells the library to stop sampling. */
void shared_ring_close(struct shared_ring *ring);
