#include "base/parse.h"
#include "record/events/spec.h"
#include "record/events/sysfs.h"

#include <unistd.h>

static bool add_range(struct bytes text, cpu_set_t *cpus)
{
    struct cursor cursor = cursor_over(text);
    const struct bytes low = cursor_until(&cursor, '-');
    const struct bytes high = low.size < text.size ? cursor_bytes(&cursor, cursor_left(&cursor)) : low;
    uint64_t first;
    uint64_t last;
    if (!parse_number(low, &first) || !parse_number(high, &last) || first > last || last >= CPU_SETSIZE)
        return false;
    for (size_t cpu = first; cpu <= last; cpu++)
        CPU_SET(cpu, cpus);
    return true;
}

bool cpu_set_parse(struct bytes text, cpu_set_t *cpus)
{
    CPU_ZERO(cpus);
    struct cursor cursor = cursor_over(text_trim(text));
    do {
        if (!add_range(cursor_until(&cursor, ','), cpus))
            return false;
    } while (cursor_left(&cursor));
    return true;
}

static bool read_cpus(const char *name, cpu_set_t *cpus)
{
    struct sysfs_line line;
    return sysfs_line(&line, "/sys/devices/system/cpu/%s", name) &&
           cpu_set_parse(bytes_of_string(line.text), cpus);
}

/* /proc/stat has a line for each online CPU, whatever our own affinity is. */
static bool read_proc_stat(cpu_set_t *cpus)
{
    struct buffer content = {0};
    CPU_ZERO(cpus);
    if (sysfs_read(&content, "/proc/stat") == STATUS_OK)
        for (struct cursor lines = cursor_over(buffer_bytes(&content)); cursor_left(&lines);) {
            struct cursor line = cursor_over(cursor_until(&lines, '\n'));
            if (text_is(cursor_bytes(&line, 3), "cpu"))
                add_range(cursor_until(&line, ' '), cpus);
        }
    buffer_free(&content);
    return CPU_COUNT(cpus) > 0;
}

void cpu_set_online(cpu_set_t *cpus)
{
    if (!read_cpus("online", cpus) && !read_proc_stat(cpus) && sched_getaffinity(0, sizeof *cpus, cpus) != 0)
        CPU_SET(0, cpus);
}

void cpu_set_possible(cpu_set_t *cpus)
{
    if (read_cpus("possible", cpus))
        return;
    cpu_set_online(cpus);
    for (int cpu = CPU_SETSIZE - 1; cpu > 0; cpu--)
        if (CPU_ISSET(cpu, cpus))
            CPU_SET(cpu - 1, cpus);
}

enum status cpu_set_choose(const char *text, cpu_set_t *cpus, struct error *error)
{
    cpu_set_t possible;
    cpu_set_possible(&possible);
    *cpus = possible;
    if (text && !cpu_set_parse(bytes_of_string(text), cpus))
        return FAIL(error, STATUS_USAGE, "-C takes CPU numbers such as 0,4-7, not '%s'", text);
    for (int cpu = -1; (cpu = cpu_set_next(cpus, cpu)) >= 0;)
        if (!CPU_ISSET(cpu, &possible))
            return FAIL(error, STATUS_USAGE, "there is no CPU %d; this system has %d, counted from 0", cpu,
                        CPU_COUNT(&possible));
    return STATUS_OK;
}

int cpu_set_next(const cpu_set_t *cpus, int after)
{
    for (int cpu = after + 1; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            return cpu;
    return -1;
}

void cpu_set_append(struct buffer *out, const cpu_set_t *cpus)
{
    const char *separator = "";
    for (int cpu = -1; (cpu = cpu_set_next(cpus, cpu)) >= 0; separator = ",") {
        const int first = cpu;
        while (cpu_set_next(cpus, cpu) == cpu + 1)
            cpu++;
        buffer_printf(out, "%s%d", separator, first);
        if (cpu > first)
            buffer_printf(out, "-%d", cpu);
    }
}
