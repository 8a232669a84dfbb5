#include "record/hardware/coresight.h"

#include "base/parse.h"
#include "decode/etm/session.h"
#include "record/events/permissions.h"
#include "record/events/trial.h"

#include <unistd.h>

#define FOLDER PMU_FOLDER "/" CORESIGHT_PMU

enum {
    HEADER_VERSION = 2,
    SMALL_BUFFER_SIZE = 256 << 10,
    SLOW_TIMESTAMPS = 14, /* where the term is an exponent: one in 8,192 cycles */
    TRACE_IS_ALLOWED = 3, /* in TRCAUTHSTATUS.NSNID */
    LEGACY_ID_BASE = 0x10,
    LEGACY_ID_CPUS = 48
};

struct unit {
    int64_t idr0; /* -1 without an ETMv4 or ETE unit */
    uint64_t idr1;
    uint64_t idr2;
    uint64_t idr8;
    uint64_t authentication;
    uint64_t devarch;
    int64_t timestamp_source;
};

/* The driver gives nonsense for an offline CPU, so the first online one stands in for that. */
static int readable_cpu(int cpu)
{
    cpu_set_t online;
    cpu_set_online(&online);
    return CPU_ISSET(cpu, &online) || !sysfs_exists(FOLDER "/cpu%d", cpu) ? cpu : cpu_set_next(&online, -1);
}

static struct unit read_unit(int cpu)
{
    cpu = readable_cpu(cpu);
    return (struct unit){
        .idr0 = sysfs_number(-1, FOLDER "/cpu%d/trcidr/trcidr0", cpu),
        .idr1 = sysfs_number(0, FOLDER "/cpu%d/trcidr/trcidr1", cpu),
        .idr2 = sysfs_number(0, FOLDER "/cpu%d/trcidr/trcidr2", cpu),
        .idr8 = sysfs_number(0, FOLDER "/cpu%d/trcidr/trcidr8", cpu),
        .authentication = sysfs_number(0, FOLDER "/cpu%d/mgmt/trcauthstatus", cpu),
        .devarch = sysfs_number(0, FOLDER "/cpu%d/mgmt/trcdevarch", cpu),
        .timestamp_source = sysfs_number(-1, FOLDER "/cpu%d/ts_source", cpu),
    };
}

/* Whether the device tree or ACPI describes a trace unit, with or without a driver. */
static bool firmware_lists_units(void)
{
    static const char *const buses[] = {"amba", "platform"};
    static const char *const signs[] = {"coresight-etm", "embedded-trace-extension", "ARMHC500"};
    struct arena memory = {0};
    struct buffer text = {0};
    bool found = false;
    for (size_t bus = 0; bus < COUNT_OF(buses); bus++) {
        struct name_list devices = {0};
        sysfs_list(&devices, &memory, "/sys/bus/%s/devices", buses[bus]);
        VEC_EACH (device, &devices) {
            text.size = 0;
            sysfs_read(&text, "/sys/bus/%s/devices/%s/uevent", buses[bus], *device);
            for (size_t i = 0; i < COUNT_OF(signs); i++)
                found |= strstr(buffer_string(&text), signs[i]) != NULL;
        }
    }
    buffer_free(&text);
    arena_free(&memory);
    return found;
}

static const char *why_no_units(void)
{
    if (!sysfs_exists(FOLDER) && !kernel_arch()->has_coresight)
        return "only Arm CPUs have CoreSight; record on the board, or sample without --etm";
    if (sysfs_number(-1, PMU_FOLDER "/software/type") < 0 ||
        (sysfs_exists(FOLDER) && sysfs_number(-1, FOLDER "/type") < 0))
        return permissions_explain_hidden_pmus();
    if (sysfs_exists(FOLDER "/cpu0/mgmt/etmccer"))
        return "its trace units are ETMv3 or PTM, and eprof decodes ETMv4 and ETE; use perf";
    if (!firmware_lists_units())
        return "its device tree or ACPI tables describe no trace unit; boot with ones that do, which may "
               "take the vendor's engineering firmware";
    if (sysfs_exists("/sys/module/coresight_etm4x"))
        return "the driver could not take its trace units, so the firmware may keep them powered off or "
               "locked; see `dmesg | grep -i etm`";
    return "the drivers are not loaded; run `modprobe -a coresight-etm4x coresight-tmc coresight-funnel "
           "coresight-replicator coresight-trbe` as root, in a kernel with CONFIG_CORESIGHT_SOURCE_ETM4X";
}

static const char *what_is_missing(void)
{
    cpu_set_t cpus;
    cpu_set_possible(&cpus);
    bool has_unit = false;
    bool is_allowed = false;
    for (int cpu = -1; (cpu = cpu_set_next(&cpus, cpu)) >= 0;) {
        const struct unit unit = read_unit(cpu);
        has_unit |= unit.idr0 >= 0;
        /* A unit that implements no such control, and reads 0, is not held back by it. */
        is_allowed |= unit.idr0 >= 0 && bit_field(unit.authentication, 2, 2) % TRACE_IS_ALLOWED == 0;
    }
    if (!has_unit)
        return why_no_units();
    if (!is_allowed)
        return "its firmware forbids trace (see mgmt/trcauthstatus), as on most retail phones; it takes a "
               "bootloader that enables non-invasive debug";
    struct arena memory = {0};
    struct name_list sinks = {0};
    sysfs_list(&sinks, &memory, FOLDER "/sinks");
    arena_free(&memory);
    /* Before Linux 5.1 there is no such folder, and a sink is enabled by hand. */
    if (!sinks.count && sysfs_exists(FOLDER "/sinks"))
        return "it has trace units but no sink; run `modprobe -a coresight-tmc coresight-funnel "
               "coresight-replicator coresight-trbe` as root, and check that the device tree has an ETR, ETF "
               "or TRBE";
    return NULL;
}

enum status coresight_check(struct error *error)
{
    const char *missing = what_is_missing();
    return missing ? FAIL(error, STATUS_NOT_FOUND, "this device cannot trace instructions: %s", missing)
                   : STATUS_OK;
}

static bool has_term(const struct event_spec *spec, const char *term)
{
    return pmu_get_term(CORESIGHT_PMU, term, &spec->attr);
}

/* `contextid` is another name for whichever of the two registers holds the kernel's thread id. */
static bool traces_context_el1(const struct event_spec *spec)
{
    return has_term(spec, "contextid1") || (has_term(spec, "contextid") && !has_term(spec, "contextid2"));
}

/* The first of the event's terms that a unit cannot serve, or NULL. */
static const char *lacking_term(const struct event_spec *spec, const struct unit *unit)
{
    if (has_term(spec, "timestamp") && !bit_field(unit->idr0, 24, 5))
        return "timestamp";
    if (has_term(spec, "cycacc") && !bit_field(unit->idr0, 7, 1))
        return "cycacc";
    if (has_term(spec, "branch_broadcast") && !bit_field(unit->idr0, 5, 1))
        return "branch_broadcast";
    if (traces_context_el1(spec) && bit_field(unit->idr2, 5, 5) != 4)
        return "contextid";
    if (has_term(spec, "contextid2") && (!bit_field(unit->idr2, 29, 2) || bit_field(unit->idr2, 10, 5) < 4))
        return "contextid";
    return NULL;
}

static const char *lacking_anywhere(const struct event_spec *spec, int *cpu)
{
    for (*cpu = -1; (*cpu = cpu_set_next(&spec->cpus, *cpu)) >= 0;) {
        const struct unit unit = read_unit(*cpu);
        const char *term = lacking_term(spec, &unit);
        if (term)
            return term;
    }
    return NULL;
}

static void add_default_term(struct event_spec *spec, const char *term, uint64_t value)
{
    const struct perf_attr before = spec->attr;
    int cpu;
    event_default_term(spec, term, value);
    if (lacking_anywhere(spec, &cpu))
        spec->attr = before;
}

enum status coresight_configure(struct event_spec *spec, const cpu_set_t *chosen_cpus,
                                const struct notifier *notifier, struct error *error)
{
    cpu_set_t online;
    cpu_set_online(&online);
    CPU_AND(&spec->cpus, &spec->cpus, chosen_cpus);
    for (int cpu = -1; (cpu = cpu_set_next(&spec->cpus, cpu)) >= 0;) {
        if (read_unit(cpu).idr0 >= 0)
            continue;
        CPU_CLR(cpu, &spec->cpus);
        if (CPU_ISSET(cpu, &online))
            notify(notifier, "CPU %d has no trace unit, so what runs there is not traced", cpu);
    }
    if (!CPU_COUNT(&spec->cpus))
        return FAIL(error, STATUS_NOT_FOUND,
                    "none of those CPUs has a trace unit; choose among those in " FOLDER);
    int cpu;
    const char *lacking = lacking_anywhere(spec, &cpu);
    if (lacking)
        return FAIL(error, STATUS_USAGE, "CPU %d's trace unit cannot do %s; drop that term", cpu, lacking);
    /* Where the term is only a switch, the unit stamps as often as it can, which one thread's trace can do
     * without. */
    struct perf_attr unused = {0};
    const bool has_rates =
        pmu_set_term(CORESIGHT_PMU, "timestamp", SLOW_TIMESTAMPS, &unused, NULL) == STATUS_OK;
    add_default_term(spec, "timestamp", has_rates ? SLOW_TIMESTAMPS : !spec->is_per_thread);
    add_default_term(spec, "contextid", 1);
    return STATUS_OK;
}

/* A large buffer may fail for its size alone, which has a message of its own later. */
static bool reaches_sink(const struct event_list *list, const struct event_spec *spec, uint64_t buffer_size,
                         struct trace_trial *trial)
{
    *trial = trace_trial_run(list, spec, buffer_size);
    return trial->reaches_sink ||
           (buffer_size > SMALL_BUFFER_SIZE && trace_trial_run(list, spec, SMALL_BUFFER_SIZE).reaches_sink);
}

static enum status find_sink(const struct event_list *list, struct event_spec *spec, uint64_t buffer_size,
                             struct trace_trial *trial, struct error *error)
{
    /* An ETR writes to memory; an ETF or ETB holds only some kilobytes. */
    static const char *const kinds[] = {"etr", "etf", "etb"};
    if (reaches_sink(list, spec, buffer_size, trial))
        return STATUS_OK;
    if ((uint32_t)spec->attr.config2)
        return FAIL(error, STATUS_NOT_FOUND,
                    "%s cannot reach its sink; choose another from " FOLDER "/sinks, or leave it out",
                    spec->name);
    struct arena memory = {0};
    struct name_list sinks = {0};
    sysfs_list(&sinks, &memory, FOLDER "/sinks");
    bool found = false;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (size_t i = 0; !found && i < sinks.count; i++) {
            struct event_spec named = *spec;
            named.attr.config2 |= (uint32_t)sysfs_number(0, FOLDER "/sinks/%s", sinks.items[i]);
            found = strstr(sinks.items[i], kinds[kind]) && reaches_sink(list, &named, buffer_size, trial);
            if (found)
                *spec = named;
        }
    }
    arena_free(&memory);
    return found ? STATUS_OK
                 : FAIL(error, STATUS_NOT_FOUND,
                        "no path leads from the trace units to a sink; run `modprobe -a coresight-funnel "
                        "coresight-replicator coresight-tmc` as root");
}

enum status coresight_choose_sink(const struct event_list *list, struct event_spec *spec,
                                  uint64_t buffer_size, struct trace_trial *trial, struct error *error)
{
    /* Before Linux 5.1 a sink is enabled by hand, for one use, which a trial would take. */
    if (!sysfs_exists(FOLDER "/sinks"))
        return STATUS_OK;
    TRY(find_sink(list, spec, buffer_size, trial, error));
    return trial->cannot_start ? coresight_refuse_start(error) : STATUS_OK;
}

enum status coresight_refuse_start(struct error *error)
{
    return FAIL(error, STATUS_SYSTEM,
                "tracing could not start: " ETM_START_FAILURE_CAUSES
                "; end the other session, or drop terms");
}

enum status coresight_check_comparators(const struct event_spec *spec, size_t needed, struct error *error)
{
    for (int cpu = -1; (cpu = cpu_set_next(&spec->cpus, cpu)) >= 0;) {
        const int64_t idr4 = sysfs_number(-1, FOLDER "/cpu%d/trcidr/trcidr4", readable_cpu(cpu));
        const unsigned pairs = bit_field(idr4, 0, 4);
        if (idr4 >= 0 && needed > 2 * (size_t)pairs)
            return FAIL(error, STATUS_USAGE,
                        "CPU %d's trace unit has comparators for %u ranges, or %u start and stop points; "
                        "give --filter fewer, "
                        "or one range such as FIRST/LAST that covers several functions",
                        cpu, pairs, 2 * pairs);
    }
    return STATUS_OK;
}

bool coresight_sink_interrupts(const struct event_spec *spec)
{
    const int64_t trbe = sysfs_number(-1, FOLDER "/sinks/trbe%d", cpu_set_next(&spec->cpus, -1));
    const uint32_t named = spec->attr.config2;
    return trbe >= 0 && (!named || named == trbe);
}

/* The driver derives TRCCONFIGR from the event's terms, and sysfs does not show the result. */
static uint64_t configuration_of(const struct event_spec *spec, const struct unit *unit)
{
    return (has_term(spec, "branch_broadcast") ? ETM_CONFIG_BROADCAST : 0) |
           (has_term(spec, "cycacc") ? ETM_CONFIG_CYCLE_COUNTS : 0) |
           (traces_context_el1(spec) ? ETM_CONFIG_CONTEXT_ID : 0) |
           (has_term(spec, "contextid2") ? ETM_CONFIG_VMID | ETM_CONFIG_VMID_IS_CONTEXT : 0) |
           (has_term(spec, "timestamp") ? ETM_CONFIG_TIMESTAMPS : 0) |
           (has_term(spec, "retstack") && bit_field(unit->idr0, 9, 1) ? ETM_CONFIG_RETURN_STACK : 0);
}

static void describe_unit(const struct event_spec *spec, int cpu, struct buffer *out)
{
    enum {
        HEAD_WORDS = 3,
        PARAMETERS = 9
    };
    const struct unit unit = read_unit(cpu);
    /* ETE's form serves both kinds, since a reader tells them apart by the registers. */
    const uint64_t words[HEAD_WORDS + PARAMETERS] = {ETM_MAGIC_ETE,
                                                     cpu,
                                                     PARAMETERS,
                                                     configuration_of(spec, &unit),
                                                     LEGACY_ID_BASE + 2 * (cpu % LEGACY_ID_CPUS),
                                                     unit.idr0,
                                                     unit.idr1,
                                                     unit.idr2,
                                                     unit.idr8,
                                                     unit.authentication,
                                                     unit.devarch,
                                                     unit.timestamp_source};
    buffer_put(out, words, sizeof words);
}

void coresight_describe(const struct event_list *list, bool overwrites, struct buffer *out)
{
    struct buffer units = {0};
    uint64_t type_and_count = 0;
    VEC_EACH (spec, &list->specs) {
        if (event_aux_pmu(spec) != AUX_PMU_CORESIGHT)
            continue;
        type_and_count = (type_and_count | (uint64_t)spec->attr.type << 32) + CPU_COUNT(&spec->cpus);
        for (int cpu = -1; (cpu = cpu_set_next(&spec->cpus, cpu)) >= 0;)
            describe_unit(spec, cpu, &units);
    }
    buffer_put(out, (const uint64_t[]){HEADER_VERSION, type_and_count, overwrites}, 3 * sizeof(uint64_t));
    buffer_put(out, units.data, units.size);
    out->failed |= units.failed;
    buffer_free(&units);
}
