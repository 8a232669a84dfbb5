#include "record/events/kernel.h"
#include "record/events/trial.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

static bool raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max)
        return false;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

static int open_attr(const struct perf_attr *attr, struct placement where)
{
    const int fd = kernel_open_event(attr, where.pid, where.cpu, where.group_fd);
    if (fd == -EMFILE && raise_descriptor_limit())
        return kernel_open_event(attr, where.pid, where.cpu, where.group_fd);
    return fd;
}

int trial_open(const struct perf_attr *attr, struct placement where)
{
    struct perf_attr idle = *attr;
    /* Arm checks that a group fits the counters without the events that are disabled for good. */
    idle.flags &= ~(ATTR_DISABLED | ATTR_ENABLE_ON_EXEC);
    if (where.group_fd < 0)
        idle.flags |= ATTR_DISABLED | (attr->flags & ATTR_REMOVE_ON_EXEC ? 0 : ATTR_ENABLE_ON_EXEC);
    return open_attr(&idle, where);
}

int trial_errno(const struct perf_attr *attr, struct placement where)
{
    const int fd = trial_open(attr, where);
    if (fd < 0)
        return -fd;
    close(fd);
    return 0;
}

struct placement trial_placement(const cpu_set_t *cpus, int pid)
{
    cpu_set_t usable;
    cpu_set_online(&usable);
    CPU_AND(&usable, &usable, cpus);
    if (CPU_COUNT(&usable))
        return (struct placement){pid, cpu_set_next(&usable, -1), -1};
    /* Only an event that follows a task can be opened for an offline CPU. */
    return (struct placement){MAX_OF(pid, 0), cpu_set_next(cpus, -1), -1};
}

enum status event_open(const struct event_spec *spec, int pid, int cpu, int group_fd, int *fd,
                       struct error *error)
{
    const struct placement where = {spec->is_cpu_wide ? -1 : pid, cpu, group_fd};
    const int result = open_attr(&spec->attr, where);
    *fd = MAX_OF(result, -1);
    if (result >= 0)
        return STATUS_OK;
    const enum status status = refusal_explain(spec, &spec->attr, where, -result, error);
    /* A CPU that was offline a moment ago may have come back before the refusal was looked into. */
    if (result == -ENODEV && status != STATUS_NOT_FOUND)
        *fd = open_attr(&spec->attr, where);
    *fd = MAX_OF(*fd, -1);
    return *fd < 0 ? status : STATUS_OK;
}
