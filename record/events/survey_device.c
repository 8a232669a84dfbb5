#include "base/parse.h"
#include "base/subprocess.h"
#include "record/events/kernel.h"
#include "record/events/permissions.h"
#include "record/events/survey.h"
#include "record/events/trial.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static void put_device(struct document_writer *out, const struct pmu_list *pmus)
{
    struct sysfs_line release;
    cpu_set_t online;
    struct buffer clusters = {0};
    struct event_list events = {0};
    cpu_set_online(&online);
    pmu_append_clusters(&clusters);
    document_open(out, "device");
    document_text(out, "arch", kernel_arch()->name);
    document_text(out, "kernel", sysfs_line(&release, SYSCTL_FOLDER "/osrelease") ? release.text : NULL);
    document_number(out, "page_size", sysconf(_SC_PAGESIZE));
    document_cpus(out, "online_cpus", &online);
    document_cpus(out, "possible_cpus", &pmus->possible_cpus);
    document_words(out, "clusters", &clusters);
    document_text(out, "default_event",
                  event_list_add_default(&events, NULL) == STATUS_OK ? events.specs.items[0].name : NULL);
    document_close(out);
    event_list_free(&events);
}

/* musl has no interface to Android's properties. */
static void read_perf_harden(struct buffer *value)
{
    char program[1024];
    snprintf(program, sizeof program, "%s/system/bin/getprop", kernel_root());
    subprocess_capture((const char *const[]){program, "security.perf_harden", NULL}, value);
}

static void put_security(struct document_writer *out, const struct permissions *permissions)
{
    struct buffer property = {0};
    uint64_t harden;
    if (permissions->is_android)
        read_perf_harden(&property);
    const bool has_harden = parse_number(buffer_bytes(&property), &harden);
    buffer_free(&property);
    const char *context = permissions->selinux_context.text;
    const char *lenient = *context ? "permissive" : "off";
    document_open(out, "security");
    document_number(out, "uid", geteuid());
    document_flag(out, "perfmon_capability", permissions->is_capable);
    document_number(out, "perf_event_paranoid",
                    permissions->paranoid == SETTING_UNKNOWN ? DOCUMENT_NO_NUMBER : permissions->paranoid);
    document_number(out, "perf_harden", has_harden ? (int64_t)harden : DOCUMENT_NO_NUMBER);
    document_text(out, "selinux", permissions->selinux_enforces ? "enforcing" : lenient);
    document_text(out, "selinux_context", *context ? context : NULL);
    document_flag(out, "seccomp_filter", permissions->has_seccomp_filter);
    document_flag(out, "user_namespace", permissions->is_contained);
    document_number(out, "kptr_restrict", sysfs_number(DOCUMENT_NO_NUMBER, SYSCTL_FOLDER "/kptr_restrict"));
    document_close(out);
}

static void put_sysctl(struct document_writer *out, const char *key, int64_t generous)
{
    char name[64];
    snprintf(name, sizeof name, "perf_event_%s", key);
    const int64_t value = sysfs_number(DOCUMENT_NO_NUMBER, SYSCTL_FOLDER "/%s", name);
    struct buffer advice = {0};
    buffer_printf(&advice, "raise it with ");
    permissions_append_sysctl(&advice, name, value < generous || value > INT32_MAX ? generous : 2 * value);
    document_limit(out, key, value, buffer_string(&advice));
    buffer_free(&advice);
}

static void put_limits(struct document_writer *out)
{
    struct rlimit memory = {0};
    struct rlimit files = {0};
    getrlimit(RLIMIT_MEMLOCK, &memory);
    getrlimit(RLIMIT_NOFILE, &files);
    document_open(out, "limits");
    put_sysctl(out, "max_sample_rate", 100000);
    put_sysctl(out, "max_stack", 1024);
    put_sysctl(out, "mlock_kb", 8196);
    document_limit(out, "locked_memory_kb",
                   memory.rlim_cur == RLIM_INFINITY ? DOCUMENT_NO_NUMBER : (int64_t)(memory.rlim_cur / KIB),
                   "adds to mlock kb for each CPU; raise it with `ulimit -l unlimited` as root");
    document_limit(out, "descriptors",
                   files.rlim_max == RLIM_INFINITY ? DOCUMENT_NO_NUMBER : (int64_t)files.rlim_max,
                   "raise it with `ulimit -n 1048576` as root");
    document_close(out);
}

/* An ability is an event that opens as it stands. */
struct ability {
    const char *key;
    const char *event;
    int pid;
    uint64_t sample_type;
    uint64_t flags;
    const char *advice; /* for when the kernel has no such thing; NULL for the usual explanation */
};

static const struct ability abilities[] = {
    {.key = "user_code", .event = "cpu-clock:u"},
    {.key = "kernel_code", .event = "cpu-clock:uk"},
    {.key = "whole_cpus", .event = "cpu-clock:u", .pid = -1},
    {.key = "hardware_sampling", .event = "cycles:uH"},
    {.key = "branch_stacks", .event = "cycles:uH", .sample_type = SAMPLE_BRANCH_STACK},
    {.key = "deferred_callchains",
     .event = "cpu-clock:u",
     .sample_type = SAMPLE_CALLCHAIN,
     .flags = ATTR_DEFER_CALLCHAIN | ATTR_EXCLUDE_CALLCHAIN_KERNEL,
     .advice = "they take Linux 6.19 on x86-64"},
    {.key = "tracepoints", .event = "sched:sched_switch"},
    {.key = "kprobes", .event = "kprobe:schedule"},
    /* Aligned, and never run: the start of our own ELF header. */
    {.key = "uprobes", .event = "uprobe:/proc/self/exe:0"},
    {.key = "breakpoints", .event = "mem:0x10000/4:w:u"},
    {.key = "instruction_trace", .event = "cs_etm//u"},
    {.key = "spe", .event = "arm_spe//u"},
};

/* These two give what stands in the way, or NULL. */
static const char *try_spec(const struct ability *ability, struct event_spec *spec, struct error *error)
{
    spec->attr.sample_period = 1000000;
    spec->attr.sample_type |= ability->sample_type;
    spec->attr.branch_sample_type = ability->sample_type & SAMPLE_BRANCH_STACK ? BRANCH_ANY : 0;
    spec->attr.flags |= ability->flags;
    const struct placement where = trial_placement(&spec->cpus, ability->pid);
    const int cause = trial_errno(&spec->attr, where);
    if (cause == 0)
        return NULL;
    if (ability->advice && refusal_is_lack(cause))
        return ability->advice;
    refusal_explain(spec, &spec->attr, where, cause, error);
    return error->message + strlen("cannot open : ") + strlen(spec->name);
}

static const char *try_ability(const struct ability *ability, struct event_list *events, struct error *error)
{
    if (event_list_parse(events, ability->event, error) != STATUS_OK)
        return error->message;
    /* One cluster that has it is enough. */
    const char *obstacle = NULL;
    VEC_EACH (spec, &events->specs) {
        obstacle = try_spec(ability, spec, error);
        if (!obstacle)
            break;
    }
    return obstacle;
}

static bool can_read_kernel_symbols(void)
{
    /* Per-CPU symbols near address 0 may come first, but only the very first is at 0 itself. */
    struct buffer start = {0};
    sysfs_read(&start, "/proc/kallsyms");
    uint64_t address = 0;
    for (struct cursor lines = cursor_over(buffer_bytes(&start)); cursor_left(&lines) && !address;) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        parse_hex(text_word(&line), &address);
    }
    buffer_free(&start);
    return address != 0;
}

static void put_kernel_symbols(struct document_writer *out, const struct permissions *permissions)
{
    struct buffer advice = {0};
    const int64_t restriction = sysfs_number(0, SYSCTL_FOLDER "/kptr_restrict");
    const bool is_denied = permissions->is_android && !permissions->is_capable;
    buffer_printf(&advice, is_denied ? "SELinux forbids /proc/kallsyms; run "
                                     : "/proc/kallsyms hides the addresses; run ");
    if (is_denied) {
        buffer_printf(&advice, "`adb root` first");
    } else if (restriction > 0) {
        permissions_append_sysctl(&advice, "kptr_restrict", 0);
    } else if (permissions->paranoid > 1 && !permissions->is_capable) {
        permissions_append_sysctl(&advice, "perf_event_paranoid", 1);
    } else {
        buffer_printf(&advice, "eprof as root, on a kernel with CONFIG_KALLSYMS=y");
    }
    document_ability(out, "kernel_symbols", can_read_kernel_symbols() ? NULL : buffer_string(&advice));
    buffer_free(&advice);
}

void survey_device(struct document_writer *out, const struct pmu_list *pmus)
{
    struct permissions permissions;
    permissions_read(&permissions);
    put_device(out, pmus);
    put_security(out, &permissions);
    put_limits(out);
    document_open(out, "abilities");
    for (size_t i = 0; i < COUNT_OF(abilities); i++) {
        struct event_list events = {0};
        struct error error;
        document_ability(out, abilities[i].key, try_ability(&abilities[i], &events, &error));
        event_list_free(&events);
    }
    put_kernel_symbols(out, &permissions);
    document_close(out);
}
