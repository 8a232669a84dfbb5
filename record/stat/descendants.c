#include "record/stat/descendants.h"

#include "record/events/trial.h"

#include <poll.h>
#include <unistd.h>

void descendants_watch(struct descendants *descendants, int pid)
{
    const struct perf_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_SW_DUMMY,
                                   .flags = ATTR_INHERIT | ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV};
    cpu_set_t online;
    cpu_set_online(&online);
    const int fd = trial_open(&attr, trial_placement(&online, pid));
    /* An event without a ring always polls as hung up. */
    if (fd >= 0 && !ring_map(&descendants->ring, fd, sysconf(_SC_PAGESIZE))) {
        close(fd);
        *descendants = (struct descendants){0};
    }
}

bool descendants_are_running(const struct descendants *descendants)
{
    return descendants->ring.control && poll(&(struct pollfd){.fd = descendants->ring.fd}, 1, 0) == 0;
}

void descendants_close(struct descendants *descendants)
{
    if (!descendants->ring.control)
        return;
    const int fd = descendants->ring.fd;
    ring_unmap(&descendants->ring);
    close(fd);
}
