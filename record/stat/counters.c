#include "record/stat/counters.h"

#include <unistd.h>

enum status counters_prepare(struct event_list *events, int pid, bool starts_at_exec, bool inherits,
                             const struct notifier *notifier, struct error *error)
{
    for (size_t i = 0; i < events->specs.count; i++) {
        struct event_spec *spec = &events->specs.items[i];
        if (event_aux_pmu(spec) != AUX_PMU_NONE)
            return FAIL(error, STATUS_USAGE, "%s writes trace and counts nothing; use `eprof record`",
                        spec->name);
        spec->is_optional = true;
        spec->attr.sample_period = spec->attr.sample_type = 0;
        spec->attr.read_format = READ_TIME_ENABLED | READ_TIME_RUNNING;
        spec->attr.flags = (spec->attr.flags & ~ATTR_FREQ) | (inherits ? ATTR_INHERIT : 0);
        if (spec->leader == i)
            spec->attr.flags |= ATTR_DISABLED | (starts_at_exec ? ATTR_ENABLE_ON_EXEC : 0);
    }
    return event_list_fit(events, pid, notifier, error);
}

static bool has_core_event(const struct event_list *events, size_t leader)
{
    VEC_EACH (spec, &events->specs)
        if (spec->leader == leader && spec->is_core)
            return true;
    return false;
}

struct place {
    int pid;
    int cpu;
    int timer_fd;
};

/* STATUS_NOT_FOUND, a thread or a CPU that has gone, is no failure. */
static enum status open_group(struct counter_set *set, size_t leader, struct place place, struct error *error)
{
    int group_fd = -1;
    for (size_t i = leader; i < set->events->specs.count; i++) {
        const struct event_spec *spec = &set->events->specs.items[i];
        if (spec->leader != leader || !CPU_COUNT(&spec->cpus))
            continue;
        if (!VEC_RESERVE(&set->counters, 1))
            return FAIL_NO_MEMORY(error);
        struct counter counter = {.spec = i, .pid = place.pid, .cpu = place.cpu};
        counter.timer_fd = has_core_event(set->events, leader) ? place.timer_fd : -1;
        const enum status status = event_open(spec, place.pid, place.cpu, group_fd, &counter.fd, error);
        if (status != STATUS_OK)
            return status == STATUS_NOT_FOUND ? STATUS_OK : status;
        set->counters.items[set->counters.count++] = counter;
        group_fd = i == leader ? counter.fd : group_fd;
    }
    return STATUS_OK;
}

static enum status open_cpu_timer(struct counter_set *set, const struct event_spec *like, struct place *place,
                                  struct error *error)
{
    const uint64_t kept = ATTR_INHERIT | ATTR_ENABLE_ON_EXEC | ATTR_DISABLED;
    const struct event_spec dummy = {
        .name = like->name,
        .pmu = "",
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_SW_DUMMY,
                 .read_format = like->attr.read_format,
                 .flags = (like->attr.flags & kept) | ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV},
    };
    if (!VEC_RESERVE(&set->timer_fds, 1))
        return FAIL_NO_MEMORY(error);
    const enum status status = event_open(&dummy, place->pid, place->cpu, -1, &place->timer_fd, error);
    if (status == STATUS_OK)
        set->timer_fds.items[set->timer_fds.count++] = place->timer_fd;
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

static bool leads(const struct event_list *events, size_t index)
{
    return events->specs.items[index].leader == index && CPU_COUNT(&events->specs.items[index].cpus);
}

/* Whether one PMU counts this event wherever a thread may run. Without sysfs, there is no telling. */
static bool counts_everywhere(const struct event_list *events, const struct event_spec *spec)
{
    return events->pmus.core_count == 1 && CPU_EQUAL(&spec->cpus, &events->pmus.possible_cpus);
}

/* With cpu -1, opens the groups that follow the thread everywhere; otherwise the rest, on that CPU. */
static enum status open_thread_on(struct counter_set *set, struct place place, bool is_confined,
                                  struct error *error)
{
    for (size_t i = 0; i < set->events->specs.count; i++) {
        const struct event_spec *spec = &set->events->specs.items[i];
        if (!leads(set->events, i) || spec->is_cpu_wide)
            continue;
        /* Opened for no CPU in particular, a hardware event would count on one cluster alone, and take the
         * time on the others for multiplexing. */
        const bool is_core = has_core_event(set->events, i);
        const bool is_per_cpu = is_confined || (is_core && !counts_everywhere(set->events, spec));
        if (place.cpu < 0 ? is_per_cpu : !is_per_cpu || !CPU_ISSET(place.cpu, &spec->cpus))
            continue;
        if (is_core && place.cpu >= 0 && place.timer_fd < 0)
            TRY(open_cpu_timer(set, spec, &place, error));
        TRY(open_group(set, i, place, error));
    }
    return STATUS_OK;
}

enum status counters_open_thread(struct counter_set *set, int tid, const cpu_set_t *cpus, struct error *error)
{
    TRY(open_thread_on(set, (struct place){tid, -1, -1}, cpus != NULL, error));
    for (int cpu = -1; (cpu = cpu_set_next(cpus ? cpus : &set->events->pmus.possible_cpus, cpu)) >= 0;)
        TRY(open_thread_on(set, (struct place){tid, cpu, -1}, cpus != NULL, error));
    return STATUS_OK;
}

enum status counters_open_cpus(struct counter_set *set, const cpu_set_t *cpus, bool opens_all,
                               struct error *error)
{
    for (size_t i = 0; i < set->events->specs.count; i++) {
        const struct event_spec *spec = &set->events->specs.items[i];
        if (!leads(set->events, i) || !(opens_all || spec->is_cpu_wide))
            continue;
        /* An uncore PMU counts the same through whichever CPU it names, so -C does not bear on it. */
        for (int cpu = -1; (cpu = cpu_set_next(&spec->cpus, cpu)) >= 0;)
            if (spec->is_cpu_wide || CPU_ISSET(cpu, cpus))
                TRY(open_group(set, i, (struct place){-1, cpu, -1}, error));
    }
    return STATUS_OK;
}

static void start_from(const struct counter_set *set, size_t first)
{
    for (size_t i = first; i < set->counters.count; i++) {
        const struct counter *counter = &set->counters.items[i];
        if (leads(set->events, counter->spec) &&
            !(set->events->specs.items[counter->spec].attr.flags & ATTR_ENABLE_ON_EXEC))
            ioctl(counter->fd, PERF_IOC_ENABLE, 0);
    }
}

void counters_start(const struct counter_set *set)
{
    bool awaits_exec = false;
    VEC_EACH (spec, &set->events->specs)
        awaits_exec |= (spec->attr.flags & ATTR_ENABLE_ON_EXEC) != 0;
    start_from(set, 0);
    VEC_EACH (fd, &set->timer_fds)
        if (!awaits_exec)
            ioctl(*fd, PERF_IOC_ENABLE, 0);
}

void counters_stop(const struct counter_set *set)
{
    VEC_EACH (fd, &set->timer_fds)
        ioctl(*fd, PERF_IOC_DISABLE, 0);
    VEC_EACH (counter, &set->counters)
        if (counter->fd >= 0 && leads(set->events, counter->spec))
            ioctl(counter->fd, PERF_IOC_DISABLE, 0);
}

/* A pinned event that lost its counter reads as empty, and so as never having run. */
static struct reading read_descriptor(int fd)
{
    struct reading reading;
    return read(fd, &reading, sizeof reading) == sizeof reading ? reading : (struct reading){0};
}

static struct reading read_counter(const struct counter *counter)
{
    if (counter->fd < 0)
        return counter->last;
    struct reading reading = read_descriptor(counter->fd);
    if (counter->timer_fd >= 0)
        reading.enabled = read_descriptor(counter->timer_fd).running;
    else if (counter->pid >= 0 && counter->cpu >= 0)
        reading.enabled = reading.running; /* only hardware events are multiplexed */
    return reading;
}

/* An uncore PMU moves its events to another CPU by itself. */
static bool counts_cpu(const struct counter_set *set, const struct counter *counter, int cpu)
{
    return counter->fd >= 0 && counter->cpu == cpu && !set->events->specs.items[counter->spec].is_cpu_wide;
}

/* An enabled event's time stands still once its CPU has been away, however briefly. */
static bool is_counting(struct counter_set *set, int cpu)
{
    VEC_EACH (counter, &set->counters)
        if (counts_cpu(set, counter, cpu)) {
            const uint64_t before = counter->last.enabled;
            counter->last = read_counter(counter);
            if (counter->last.enabled > before)
                return true;
        }
    return false;
}

enum status counters_follow_hotplug(struct counter_set *set, const cpu_set_t *cpus, struct error *error)
{
    const size_t first = set->counters.count;
    for (int cpu = -1; (cpu = cpu_set_next(cpus, cpu)) >= 0;) {
        if (is_counting(set, cpu))
            continue;
        VEC_EACH (counter, &set->counters)
            if (counts_cpu(set, counter, cpu)) {
                close(counter->fd);
                counter->fd = -1;
            }
        for (size_t i = 0; i < set->events->specs.count; i++) {
            const struct event_spec *spec = &set->events->specs.items[i];
            if (leads(set->events, i) && !spec->is_cpu_wide && CPU_ISSET(cpu, &spec->cpus))
                TRY(open_group(set, i, (struct place){-1, cpu, -1}, error));
        }
    }
    start_from(set, first);
    return STATUS_OK;
}

void counters_read(const struct counter_set *set, struct reading *readings)
{
    memset(readings, 0, set->events->specs.count * sizeof *readings);
    VEC_EACH (counter, &set->counters) {
        const struct reading reading = read_counter(counter);
        struct reading *total = &readings[counter->spec];
        total->value += reading.value;
        total->enabled += reading.enabled;
        total->running += reading.running;
    }
}

void counters_close(struct counter_set *set)
{
    VEC_EACH (counter, &set->counters)
        if (counter->fd >= 0)
            close(counter->fd);
    VEC_EACH (fd, &set->timer_fds)
        close(*fd);
    VEC_FREE(&set->counters);
    VEC_FREE(&set->timer_fds);
}
