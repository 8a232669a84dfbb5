#include "record/hardware/trace_trial.h"

#include "base/clock.h"
#include "decode/etm/stamps.h"
#include "record/events/trial.h"
#include "record/hardware/aux_buffers.h"
#include "record/hardware/coresight.h"

#include <sys/ioctl.h>
#include <unistd.h>

static uint64_t last_ticks_in(const struct event_list *list, int cpu, struct bytes data, uint64_t flags)
{
    const bool is_raw = (flags & AUX_FORMAT_MASK) == AUX_FORMAT_CORESIGHT_RAW;
    struct buffer info = {0};
    struct etm_units units = {0};
    uint64_t ticks = 0;
    coresight_describe(list, false, &info);
    if (etm_units_parse(&units, buffer_bytes(&info), NULL) == STATUS_OK) {
        const struct etm_buffer buffer = {data, is_raw ? ETM_RAW : ETM_MEMORY_FRAMES,
                                          .routes = etm_units_route(&units, cpu, is_raw)};
        ticks = etm_stamps_of(&units, &buffer).last_ticks;
    }
    VEC_FREE(&units.all);
    buffer_free(&units.info);
    buffer_free(&info);
    return ticks;
}

static void trace_self(const struct event_list *list, int cpu, struct ring *ring, struct aux_buffers *buffers,
                       struct trace_trial *trial)
{
    cpu_set_t allowed, one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || sched_setaffinity(0, sizeof one, &one) != 0)
        return;
    ioctl(ring->fd, PERF_IOC_ENABLE, 0);
    trial->time = clock_now();
    ioctl(ring->fd, PERF_IOC_DISABLE, 0);
    sched_setaffinity(0, sizeof allowed, &allowed);

    ring_refresh(ring);
    for (struct perf_record record; ring_peek(ring, &record); ring_pass(ring, &record)) {
        struct cursor body = cursor_over(record.body);
        const uint64_t offset = cursor_u64(&body);
        const uint64_t size = cursor_u64(&body);
        const uint64_t flags = cursor_u64(&body);
        if (record.type != RECORD_AUX || size > buffers->size)
            continue;
        trial->cannot_start |= !size && flags & AUX_TRUNCATED;
        if (size)
            trial->ticks = last_ticks_in(
                list, cpu, aux_buffers_read(buffers, buffers->queues.items, offset + size, size), flags);
    }
}

struct trace_trial trace_trial_run(const struct event_list *list, const struct event_spec *spec,
                                   uint64_t buffer_size)
{
    struct perf_attr attr = spec->attr;
    attr.flags &= ~(ATTR_INHERIT | ATTR_INHERIT_THREAD | ATTR_ENABLE_ON_EXEC | ATTR_EXCLUDE_USER);
    attr.aux_action = 0;
    const struct placement where = trial_placement(&spec->cpus, 0);
    struct ring ring;
    struct aux_buffers buffers = aux_buffers_of_size(buffer_size, false);
    const int fd = trial_open(&attr, where);
    const bool has_ring = fd >= 0 && ring_map(&ring, fd, sysconf(_SC_PAGESIZE));
    /* The kernel builds the path to the sink only when the buffer is mapped. */
    const enum status mapped = has_ring ? aux_buffers_map(&buffers, where.cpu, &ring, NULL) : STATUS_SYSTEM;
    struct trace_trial trial = {.reaches_sink = mapped != STATUS_NOT_FOUND};
    if (mapped == STATUS_OK && where.cpu >= 0)
        trace_self(list, where.cpu, &ring, &buffers, &trial);
    aux_buffers_close(&buffers);
    if (has_ring)
        ring_unmap(&ring);
    if (fd >= 0)
        close(fd);
    return trial;
}
