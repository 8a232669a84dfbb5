#include "record/sampler/cpu_rings.h"

#include "record/events/permissions.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    SMALLEST_RING = 64 << 10,
    LARGE_RING = 4 << 20,
    ALL_RINGS_LIMIT = 256 << 20,
    SHARE_OF_MEMORY = 8 /* all rings together take an eighth */
};

struct mapped_rings {
    struct ring *items;
    size_t count;
    size_t capacity;
};

static enum status refuse_size(uint64_t size, bool is_exact, struct error *error)
{
    struct buffer command = {0};
    permissions_append_sysctl(&command, "perf_event_mlock_kb", (int64_t)(2 * size / KIB + 516));
    error_format(error, "a ring of %u KB for each CPU is over the limit on locked memory; %s, or run %s",
                 (unsigned)(size / KIB), is_exact ? "lower -m" : "stop this user's other profilers",
                 buffer_string(&command));
    buffer_free(&command);
    return STATUS_LIMIT;
}

static enum status map_one(struct cpu_rings *rings, const struct event_spec *owner, int cpu,
                           struct mapped_rings *mapped, struct error *error)
{
    if (!VEC_EXTEND_TO(&rings->fds, cpu + 1U) || !VEC_RESERVE(mapped, 1))
        return FAIL_NO_MEMORY(error);
    int fd = -1;
    const enum status status = event_open(owner, 0, cpu, -1, &fd, error);
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? STATUS_OK : status;
    rings->fds.items[cpu] = fd;
    if (ring_map(&mapped->items[mapped->count], fd, rings->size)) {
        mapped->count++;
        return STATUS_OK;
    }
    rings->is_too_large = errno == EPERM || errno == ENOMEM;
    return FAIL(error, STATUS_SYSTEM, "cannot map CPU %d's ring: %s; try another size with -m", cpu,
                strerror(errno));
}

static enum status map_all(struct cpu_rings *rings, const struct event_spec *sideband, const cpu_set_t *cpus,
                           struct drain *drain, struct error *error)
{
    struct event_spec owner = *sideband;
    owner.attr.flags &= ATTR_USE_CLOCKID;
    owner.attr.flags |= ATTR_DISABLED | ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | ATTR_WATERMARK;
    owner.attr.wakeup = rings->watermark;
    struct mapped_rings mapped = {0};
    enum status status = STATUS_OK;
    for (int cpu = -1; status == STATUS_OK && (cpu = cpu_set_next(cpus, cpu)) >= 0;)
        status = map_one(rings, &owner, cpu, &mapped, error);
    VEC_EACH (ring, &mapped) {
        if (status != STATUS_OK)
            ring_unmap(ring);
        else if (!drain_add_ring(drain, ring))
            status = FAIL_NO_MEMORY(error);
    }
    VEC_FREE(&mapped);
    return status;
}

static uint64_t largest_within(uint64_t total, const cpu_set_t *cpus)
{
    const uint64_t count = CPU_COUNT(cpus);
    uint64_t size = SMALLEST_RING;
    while (size < ALL_RINGS_LIMIT && 2 * size * MAX_OF(count, 1) <= total)
        size *= 2;
    return size;
}

/* Half of the limit, since each ring has a control page too, and the user may run other profilers. */
static uint64_t lockable_memory(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return geteuid() == 0 ? UINT64_MAX : limit.rlim_cur / 2;
}

/* A wake-up costs as much as dozens of samples, so a large ring may fill further before one. Root's reader
 * runs in real time, and needs less room if the ring was sized for the rate. */
static uint32_t watermark_for(uint64_t size, bool fits_rate)
{
    if (size < LARGE_RING)
        return size / 4;
    return fits_rate && geteuid() == 0 ? LARGE_RING / 4 * 3 : LARGE_RING / 2;
}

enum status cpu_rings_open(struct cpu_rings *rings, const struct event_spec *sideband, const cpu_set_t *cpus,
                           uint64_t size, bool is_exact, uint64_t allowance, struct drain *drain,
                           struct error *error)
{
    const uint64_t affordable = largest_within(MIN_OF(allowance / SHARE_OF_MEMORY, ALL_RINGS_LIMIT), cpus);
    const uint64_t lockable = largest_within(lockable_memory(), cpus);
    uint64_t largest = MIN_OF(affordable, lockable);
    const uint64_t wanted = size;
    for (size = is_exact ? size : MIN_OF(size, affordable);; size /= 2, largest = size) {
        *rings = (struct cpu_rings){.size = size,
                                    .largest_size = MAX_OF(size, largest),
                                    .watermark = watermark_for(size, !is_exact && size == wanted)};
        const enum status status = map_all(rings, sideband, cpus, drain, error);
        if (!rings->is_too_large)
            return status;
        cpu_rings_close(rings);
        if (is_exact || size <= SMALLEST_RING)
            return refuse_size(size, is_exact, error);
    }
}

void cpu_rings_close(struct cpu_rings *rings)
{
    VEC_EACH (fd, &rings->fds)
        if (*fd)
            close(*fd);
    VEC_FREE(&rings->fds);
}
