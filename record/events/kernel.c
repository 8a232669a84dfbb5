#include "record/events/kernel.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *kernel_root(void)
{
    return "";
}

int kernel_open_event(const struct perf_attr *attr, int pid, int cpu, int group_fd)
{
    /* A copy, since the kernel writes its own size into an attr that it finds too large. */
    struct perf_attr copy = *attr;
    copy.size = sizeof copy;
    const long fd = syscall(SYS_perf_event_open, &copy, pid, cpu, group_fd, (unsigned long)PERF_OPEN_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}
