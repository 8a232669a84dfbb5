#include "record/sampler/open_events.h"

#include "record/events/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    LARGEST_READING = 64,
    LARGEST_TRACE_RING = 256 << 10
};

static const struct event_spec *spec_of(const struct open_events *events, const struct open_event *event)
{
    return &events->plan->list.specs.items[event->spec];
}

static bool is_sideband(const struct open_events *events, const struct open_event *event)
{
    return spec_of(events, event) == event_plan_sideband(events->plan);
}

static bool leads_samples(const struct open_events *events, const struct open_event *event)
{
    return spec_of(events, event)->leader == event->spec && !is_sideband(events, event);
}

static enum status map_own_ring(struct open_events *events, const struct open_event *event,
                                struct error *error)
{
    struct ring ring;
    if (!ring_map(&ring, event->fd, events->rings->size))
        return FAIL(error, STATUS_SYSTEM, "cannot map thread %d's ring: %s; lower -m, or drop --per-thread",
                    event->tid, strerror(errno));
    return drain_add_ring(events->drain, &ring) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

/* The kernel lets only the event that mapped a ring map the trace buffer beside it. So a CPU's first trace
 * event maps a ring of its own, and the later ones write to that. `*ring_fd` is 0 for the first. */
static enum status find_trace_ring(struct open_events *events, const struct open_event *event, int *ring_fd,
                                   struct error *error)
{
    if (!VEC_EXTEND_TO(&events->trace_ring_fds, event->cpu + 1U))
        return FAIL_NO_MEMORY(error);
    int *owner = &events->trace_ring_fds.items[event->cpu];
    *ring_fd = *owner;
    if (*owner)
        return STATUS_OK;
    const size_t size = MIN_OF(events->rings->size / 4, LARGEST_TRACE_RING);
    struct ring ring;
    /* A copy, since the event's own descriptor is closed when its CPU goes offline. */
    *owner = fcntl(event->fd, F_DUPFD_CLOEXEC, 1);
    if (*owner < 0 || !ring_map(&ring, *owner, MAX_OF(size, (size_t)sysconf(_SC_PAGESIZE))))
        return FAIL(error, STATUS_SYSTEM, "cannot map CPU %d's ring for trace: %s; run as root, or lower -m",
                    event->cpu, strerror(errno));
    return drain_add_ring(events->drain, &ring) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static enum status connect_event(struct open_events *events, const struct open_event *event, int leader_fd,
                                 struct error *error)
{
    const struct event_spec *spec = spec_of(events, event);
    uint64_t id = 0;
    if (ioctl(event->fd, PERF_IOC_ID, &id) != 0)
        return FAIL(error, STATUS_SYSTEM, "cannot identify %s: %s; eprof needs Linux 3.12 or later",
                    spec->name, strerror(errno));
    if (!drain_add_event(events->drain, id, &spec->attr))
        return FAIL_NO_MEMORY(error);
    TRY(machine_add_event_id(events->machine, id, event->spec, error));
    const int group_fd = leader_fd < 0 ? event->fd : leader_fd;
    const bool traces_cpu = event_aux_pmu(spec) != AUX_PMU_NONE && event->cpu != ANY_CPU;
    int ring_fd = event->cpu == ANY_CPU ? group_fd : cpu_rings_fd(events->rings, event->cpu);
    if (traces_cpu)
        TRY(find_trace_ring(events, event, &ring_fd, error));
    if (ring_fd == event->fd)
        TRY(map_own_ring(events, event, error));
    else if (ring_fd && ioctl(event->fd, PERF_IOC_SET_OUTPUT, ring_fd) != 0)
        return FAIL(error, STATUS_SYSTEM, "%s cannot share a ring: %s; record it alone", spec->name,
                    strerror(errno));
    if (event_aux_pmu(spec) == AUX_PMU_NONE)
        return STATUS_OK;
    if (traces_cpu)
        ring_fd = events->trace_ring_fds.items[event->cpu];
    return events->trace_hook.connect(events->trace_hook.context, event,
                                      drain_ring_of(events->drain, ring_fd), error);
}

/* A task can have only one trace event. One that was born while we attached may have inherited ours. */
static bool has_inherited_trace(const struct open_events *events, const struct open_event *event)
{
    const struct event_spec *spec = spec_of(events, event);
    if (event_aux_pmu(spec) == AUX_PMU_NONE || !(spec->attr.flags & ATTR_INHERIT))
        return false;
    VEC_EACH (other, &events->all)
        if (other->spec == event->spec && other->tid != event->tid)
            return trial_errno(&spec->attr, (struct placement){event->tid, event->cpu, -1}) == EBUSY;
    return false;
}

/* Opens one event of the place whose events start at `first`. */
static enum status open_one(struct open_events *events, struct open_event event, size_t first,
                            struct error *error)
{
    const struct event_spec *spec = spec_of(events, &event);
    int leader_fd = -1;
    for (size_t i = first; i < events->all.count; i++)
        if (events->all.items[i].spec == spec->leader)
            leader_fd = events->all.items[i].fd;
    if ((spec->leader != event.spec && leader_fd < 0) || has_inherited_trace(events, &event))
        return STATUS_OK;
    if (!VEC_RESERVE(&events->all, 1))
        return FAIL_NO_MEMORY(error);
    TRY(event_open(spec, event.tid, event.cpu, leader_fd, &event.fd, error));
    events->all.items[events->all.count++] = event;
    return connect_event(events, &event, leader_fd, error);
}

static enum status open_place(struct open_events *events, int tid, int cpu, bool takes_all,
                              struct error *error)
{
    const size_t first = events->all.count;
    for (size_t index = 0; index < events->plan->list.specs.count; index++) {
        const struct event_spec *spec = &events->plan->list.specs.items[index];
        const bool is_here =
            cpu == ANY_CPU ? spec->is_per_thread : !spec->is_per_thread && CPU_ISSET(cpu, &spec->cpus);
        const bool is_chosen =
            cpu == ANY_CPU || spec == event_plan_sideband(events->plan) || CPU_ISSET(cpu, events->cpus);
        if (is_here && is_chosen && (takes_all || spec->is_cpu_wide == (tid == WHOLE_CPU)))
            TRY(open_one(
                events,
                (struct open_event){.tid = tid, .cpu = cpu, .spec = index, .may_repeat = events->may_repeat},
                first, error));
    }
    for (size_t i = first; i < events->all.count; i++) {
        const struct open_event *event = &events->all.items[i];
        const bool waits_for_exec = spec_of(events, event)->attr.flags & ATTR_ENABLE_ON_EXEC;
        if (is_sideband(events, event) ? !waits_for_exec
                                       : events->is_sampling && leads_samples(events, event))
            ioctl(event->fd, PERF_IOC_ENABLE, 0);
    }
    return STATUS_OK;
}

enum status open_events_add_thread(struct open_events *events, int tid, struct error *error)
{
    for (int cpu = ANY_CPU; cpu < (int)events->rings->fds.count; cpu++) {
        const enum status status = cpu == ANY_CPU || cpu_rings_fd(events->rings, cpu)
                                       ? open_place(events, tid, cpu, false, error)
                                       : STATUS_OK;
        if (status != STATUS_NOT_FOUND)
            TRY(status);
    }
    return STATUS_OK;
}

enum status open_events_add_cpu(struct open_events *events, int cpu, bool is_system_wide, bool *is_online,
                                struct error *error)
{
    const enum status status = open_place(events, WHOLE_CPU, cpu, is_system_wide, error);
    *is_online = status == STATUS_OK;
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

struct reading {
    uint64_t value;
    uint64_t time_enabled;
    uint64_t time_running;
    uint64_t lost;
};

/* In a group's reading, the leader's own entry comes first. */
static struct reading read_event(const struct open_events *events, const struct open_event *event)
{
    const uint64_t format = spec_of(events, event)->attr.read_format;
    uint8_t bytes[LARGEST_READING * sizeof(uint64_t)];
    const ssize_t size = read(event->fd, bytes, sizeof bytes);
    struct cursor cursor = cursor_over((struct bytes){bytes, MAX_OF(size, 0)});
    struct reading reading = {.value = cursor_u64(&cursor)};
    reading.time_enabled = format & READ_TIME_ENABLED ? cursor_u64(&cursor) : 0;
    reading.time_running = format & READ_TIME_RUNNING ? cursor_u64(&cursor) : 0;
    reading.value = format & READ_GROUP ? cursor_u64(&cursor) : reading.value;
    cursor_skip(&cursor, format & READ_ID ? sizeof(uint64_t) : 0);
    const bool is_own = !(format & READ_GROUP) || spec_of(events, event)->leader == event->spec;
    reading.lost = format & READ_LOST && is_own ? cursor_u64(&cursor) : 0;
    return reading;
}

/* Closes the events of one spec, or with SIZE_MAX those of a whole CPU. */
static void close_some(struct open_events *events, size_t spec, int cpu)
{
    size_t kept = 0;
    VEC_EACH (event, &events->all) {
        if (spec == SIZE_MAX ? event->tid == WHOLE_CPU && event->cpu == cpu : event->spec == spec) {
            events->lost_in_closed += read_event(events, event).lost;
            close(event->fd);
        } else {
            events->all.items[kept++] = *event;
        }
    }
    events->all.count = kept;
}

void open_events_close_spec(struct open_events *events, size_t spec)
{
    close_some(events, spec, ANY_CPU);
}

bool open_events_has_samplers(const struct open_events *events)
{
    VEC_EACH (event, &events->all)
        if (!is_sideband(events, event))
            return true;
    return false;
}

bool open_events_check_cpu(struct open_events *events, int cpu)
{
    /* An enabled event's time stands still once its CPU has been away, however briefly. */
    VEC_EACH (event, &events->all) {
        if (event->tid != WHOLE_CPU || event->cpu != cpu ||
            (!is_sideband(events, event) && !events->is_sampling))
            continue;
        const uint64_t before = event->time_enabled;
        event->time_enabled = read_event(events, event).time_enabled;
        if (event->time_enabled != before)
            return true;
        break;
    }
    close_some(events, SIZE_MAX, cpu);
    return false;
}

void open_events_set_sampling(struct open_events *events, bool is_sampling, bool before_exec)
{
    events->is_sampling = is_sampling;
    VEC_EACH (event, &events->all)
        if (leads_samples(events, event) &&
            !(before_exec && spec_of(events, event)->attr.flags & ATTR_ENABLE_ON_EXEC))
            ioctl(event->fd, is_sampling ? PERF_IOC_ENABLE : PERF_IOC_DISABLE, 0);
}

void open_events_set_tracing(const struct open_events *events, bool is_tracing)
{
    VEC_EACH (event, &events->all)
        if (event_aux_pmu(spec_of(events, event)) != AUX_PMU_NONE && (events->is_sampling || !is_tracing))
            ioctl(event->fd, is_tracing ? PERF_IOC_ENABLE : PERF_IOC_DISABLE, 0);
}

void open_events_disable_all(const struct open_events *events)
{
    VEC_EACH (event, &events->all)
        if (spec_of(events, event)->leader == event->spec)
            ioctl(event->fd, PERF_IOC_DISABLE, 0);
}

struct event_totals open_events_totals(const struct open_events *events)
{
    const struct event_spec *on_cpu = event_plan_on_cpu(events->plan);
    struct event_totals totals = {.lost = events->lost_in_closed};
    VEC_EACH (event, &events->all) {
        const struct reading reading = read_event(events, event);
        totals.lost += reading.lost;
        if (event->may_repeat || (event->cpu != ANY_CPU && !CPU_ISSET(event->cpu, events->cpus)))
            continue;
        if (is_sideband(events, event) && event->tid != WHOLE_CPU)
            totals.count.cpu_time += reading.time_running;
        /* Each cluster has a spec of its own for the event. */
        if (on_cpu && strcmp(spec_of(events, event)->name, on_cpu->name) == 0) {
            totals.count.event_total += reading.value;
            totals.count.event_time += reading.time_running;
        }
    }
    return totals;
}

void open_events_close(struct open_events *events)
{
    VEC_EACH (event, &events->all)
        close(event->fd);
    VEC_FREE(&events->all);
    VEC_EACH (fd, &events->trace_ring_fds)
        if (*fd > 0)
            close(*fd);
    VEC_FREE(&events->trace_ring_fds);
}
