#include "record/session/gauges.h"

#include "base/parse.h"
#include "record/events/sysfs.h"

#include <stdio.h>

#define POLICY_FOLDER "/sys/devices/system/cpu/cpufreq"
#define THERMAL_FOLDER "/sys/class/thermal"

enum {
    MAX_POLICIES = 16,
    MAX_SENSORS = 8,
    UNREADABLE = INT32_MIN
};

static bool add_if_readable(struct gauges *gauges, struct gauge *gauge)
{
    gauge->reading = UNREADABLE;
    return sysfs_number(UNREADABLE, "%s", gauge->path) == UNREADABLE || VEC_PUSH(gauges, *gauge);
}

static bool add_frequencies(struct gauges *gauges, struct arena *memory)
{
    struct name_list policies = {0};
    sysfs_list(&policies, memory, POLICY_FOLDER);
    VEC_EACH (name, &policies) {
        uint64_t cpu;
        if (gauges->count == MAX_POLICIES || !text_starts_with(*name, "policy") ||
            !parse_number(bytes_of_string(*name + strlen("policy")), &cpu))
            continue;
        struct gauge gauge = {.kind = GAUGE_CPU_KHZ, .cpu = cpu};
        snprintf(gauge.name, sizeof gauge.name, "cpu%u", gauge.cpu);
        snprintf(gauge.path, sizeof gauge.path, POLICY_FOLDER "/%s/scaling_cur_freq", *name);
        if (!add_if_readable(gauges, &gauge))
            return false;
    }
    return true;
}

/* A phone has dozens of sensors, some behind slow buses. */
static bool is_near_cpu(const char *type)
{
    static const char *const words[] = {"cpu", "soc", "pkg", "package", "cluster", "big", "little"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(type, words[i]))
            return true;
    return false;
}

static bool add_temperatures(struct gauges *gauges, struct arena *memory, bool only_near_cpu, size_t most)
{
    struct name_list zones = {0};
    const size_t limit = gauges->count + most;
    sysfs_list(&zones, memory, THERMAL_FOLDER);
    VEC_EACH (name, &zones) {
        struct sysfs_line type;
        if (gauges->count == limit || !text_starts_with(*name, "thermal_zone") ||
            !sysfs_line(&type, THERMAL_FOLDER "/%s/type", *name) ||
            (only_near_cpu && !is_near_cpu(type.text)))
            continue;
        struct gauge gauge = {.kind = GAUGE_MILLICELSIUS, .cpu = NO_CPU};
        snprintf(gauge.name, sizeof gauge.name, "%.47s", type.text);
        snprintf(gauge.path, sizeof gauge.path, THERMAL_FOLDER "/%s/temp", *name);
        if (!add_if_readable(gauges, &gauge))
            return false;
    }
    return true;
}

enum status gauges_find(struct gauges *gauges, struct error *error)
{
    struct arena memory = {0};
    bool has_memory = add_frequencies(gauges, &memory);
    const size_t frequency_count = gauges->count;
    has_memory = has_memory && add_temperatures(gauges, &memory, true, MAX_SENSORS);
    if (has_memory && gauges->count == frequency_count)
        has_memory = add_temperatures(gauges, &memory, false, 1);
    arena_free(&memory);
    return has_memory ? STATUS_OK : FAIL_NO_MEMORY(error);
}

enum status gauges_read(struct gauges *gauges, struct machine *machine, uint64_t time, struct error *error)
{
    VEC_EACH (gauge, gauges) {
        const int64_t reading = sysfs_number(gauge->reading, "%s", gauge->path);
        if (reading == gauge->reading)
            continue;
        gauge->reading = reading;
        const struct event event = {.kind = EVENT_GAUGE,
                                    .cpu = gauge->cpu,
                                    .time = time,
                                    .gauge = {gauge->kind, reading, gauge->name}};
        TRY(machine_emit(machine, &event, error));
    }
    return STATUS_OK;
}
