/* One ring for each CPU, which all of a recording's events on that CPU write to. Each belongs to an idle
 * event on eprof itself, so it outlasts any thread that is sampled, and its CPU's going offline. */
#pragma once

#include "record/events/spec.h"
#include "record/sampler/drain.h"

struct cpu_rings {
    VEC(int) fds; /* by CPU; 0 where there is no ring */
    uint64_t size;
    uint64_t largest_size; /* that the memory and this user's limits would allow */
    uint32_t watermark;    /* the bytes between wake-ups */
    bool is_too_large;
};

/* Maps rings of `size` for `cpus`, and gives them to the drain. Unless `is_exact`, it takes what the
 * limit on locked memory allows, and a share of `allowance` bytes. `sideband` gives the clock. Close the
 * rings even when it fails. */
enum status cpu_rings_open(struct cpu_rings *rings, const struct event_spec *sideband, const cpu_set_t *cpus,
                           uint64_t size, bool is_exact, uint64_t allowance, struct drain *drain,
                           struct error *error);
void cpu_rings_close(struct cpu_rings *rings);

static inline int cpu_rings_fd(const struct cpu_rings *rings, size_t cpu)
{
    return cpu < rings->fds.count ? rings->fds.items[cpu] : 0;
}
