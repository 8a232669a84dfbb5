#include "record/heap/shared_ring.h"

#include "base/clock.h"
#include "record/heap/resident.h"
#include "record/thread.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SAMPLED_RING_SIZE = 4 << 20,
    EXACT_RING_SIZE = 16 << 20,
    ANSWER_MICROSECONDS = 500,
    /* How long the recorder may be busy with something else before the writers give up on it. */
    SAMPLED_ABSENCE_MS = 100,
    EXACT_ABSENCE_MS = 5000
};

enum status shared_ring_create(struct shared_ring *ring, uint32_t interval, struct heap_setup *setup,
                               struct error *error)
{
    const uint32_t size = interval == 1 ? EXACT_RING_SIZE : SAMPLED_RING_SIZE;
    ring->fd = memfd_create(HEAP_RING_NAME, MFD_CLOEXEC);
    void *memory = ring->fd >= 0 && ftruncate(ring->fd, HEAP_HEADER_SIZE + size) == 0
                       ? mmap(NULL, HEAP_HEADER_SIZE + size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED)
        return FAIL(error, STATUS_SYSTEM,
                    "cannot set up the heap's ring: %s; raise `ulimit -v` or `ulimit -f`", strerror(errno));
    const uint32_t nonce = (uint32_t)(clock_now() * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    ring->reader = (struct ring_reader){memory, (uint8_t *)memory + HEAP_HEADER_SIZE, size, .nonce = nonce};
    ring->reader.header->nonce = nonce;
    ring->reader.header->heartbeat = 1;
    *setup = (struct heap_setup){HEAP_SETUP_MARKER, "", nonce, size, interval};
    snprintf(setup->path, sizeof setup->path, "/proc/%d/fd/%d", getpid(), ring->fd);
    return STATUS_OK;
}

static void *answer(void *context)
{
    struct shared_ring *ring = context;
    struct heap_header *header = ring->reader.header;
    const uint64_t longest_absence =
        (ring->reader.size == EXACT_RING_SIZE ? EXACT_ABSENCE_MS : SAMPLED_ABSENCE_MS) * NS_PER_MS;
    uint32_t visits = 0;
    uint64_t last_news = 0;
    while (!ring->is_closing) {
        syscall(SYS_futex, &header->doorbell, FUTEX_WAIT, 0, NULL, NULL, 0);
        const uint64_t now = clock_now();
        last_news = visits == ring->visits && last_news ? last_news : now;
        visits = ring->visits;
        header->heartbeat += now - last_news < longest_absence;
        eventfd_write(ring->wake_fd, 1);
        usleep(ANSWER_MICROSECONDS);
        header->doorbell = 0;
    }
    return NULL;
}

enum status shared_ring_listen(struct shared_ring *ring, int wake_fd, struct error *error)
{
    ring->wake_fd = wake_fd;
    const int cause = thread_start(&ring->thread, answer, ring);
    ring->has_thread = cause == 0;
    return cause ? thread_refused(cause, error) : STATUS_OK;
}

void shared_ring_close(struct shared_ring *ring)
{
    struct heap_header *header = ring->reader.header;
    if (!header)
        return;
    header->is_closed = true;
    ring->is_closing = true;
    if (ring->has_thread) {
        header->doorbell = 1;
        syscall(SYS_futex, &header->doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
        pthread_join(ring->thread, NULL);
    }
    munmap(header, HEAP_HEADER_SIZE + ring->reader.size);
    close(ring->fd);
    ring->reader.header = NULL;
}
