/* Fitting events to a kernel. An event that the kernel refuses makes one concession after another until it
 * opens, and then takes back each that it turns out not to need. */
#include "base/parse.h"
#include "record/events/permissions.h"
#include "record/events/trial.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define EXTENDED_REGISTERS (UINT64_MAX << 32)

struct concession {
    /* Bits to clear. */
    uint64_t flags;
    uint64_t sample_type;
    uint32_t read_format;
    uint32_t branch_type;
    void (*change)(struct perf_attr *attr); /* anything else, or NULL */
    bool is_for_all; /* events that share a ring must agree on it, or the kernel lacks it for any */
    const char *note;
};

static void leave_out_kernel(const struct event_spec *spec, struct perf_attr *attr)
{
    /* Such an event would open, and never fire. */
    const bool is_kernel_only =
        attr->type == PERF_TYPE_TRACEPOINT && !text_starts_with(spec->name, "syscalls:");
    if (is_kernel_only || spec->is_probe || spec->is_cpu_wide || spec->names_privilege)
        return;
    attr->flags |= ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | ATTR_EXCLUDE_CALLCHAIN_KERNEL;
    attr->branch_sample_type &= ~(uint64_t)(BRANCH_KERNEL | BRANCH_HV);
}

/* Each cluster's PMU refuses the other clusters' CPUs, so the plain type still finds the right one. */
static void drop_extended_type(struct perf_attr *attr)
{
    if (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE)
        attr->config &= UINT32_MAX;
}

static void drop_optional_registers(struct perf_attr *attr)
{
    const uint64_t required = attr->sample_regs_user & ~kernel_arch()->optional_registers;
    if (required)
        attr->sample_regs_user = required;
}

static void drop_tracepoint_fields(struct perf_attr *attr)
{
    if (attr->type == PERF_TYPE_TRACEPOINT)
        attr->sample_type &= ~SAMPLE_RAW;
}

static void drop_max_stack(struct perf_attr *attr)
{
    attr->sample_max_stack = 0;
}

static void drop_clock(struct perf_attr *attr)
{
    attr->clockid = 0;
}

static void use_plain_weight(struct perf_attr *attr)
{
    if (attr->sample_type & SAMPLE_WEIGHT_STRUCT)
        attr->sample_type = (attr->sample_type & ~SAMPLE_WEIGHT_STRUCT) | SAMPLE_WEIGHT;
}

static void drop_inherited_reads(struct perf_attr *attr)
{
    if (attr->sample_type & SAMPLE_READ)
        attr->flags &= ~(ATTR_INHERIT | ATTR_INHERIT_THREAD);
}

enum {
    CONCEDE_KERNEL,
    CONCEDE_INHERITANCE
};

static const struct concession concessions[] = {
    [CONCEDE_KERNEL] = {0}, /* leave_out_kernel makes this one. */
    [CONCEDE_INHERITANCE] = {.change = drop_inherited_reads,
                             .note = "new threads and processes are not followed, since reading counters in "
                                     "their samples takes Linux 6.12; use -a, or drop :S"},
    {.change = drop_optional_registers},
    {.change = drop_extended_type},
    {.flags = ATTR_DEFER_CALLCHAIN | ATTR_DEFER_OUTPUT,
     .is_for_all = true,
     .note = "this kernel cannot defer callchains (Linux 6.19 on x86-64), so each sample takes its own"},
    {.read_format = READ_LOST, .is_for_all = true},
    {.flags = ATTR_BUILD_ID},
    {.change = use_plain_weight},
    {.sample_type = SAMPLE_DATA_PAGE_SIZE | SAMPLE_CODE_PAGE_SIZE},
    {.sample_type = SAMPLE_PHYS_ADDR,
     .note = "physical addresses are left out; they take root and Linux 4.14"},
    {.change = drop_tracepoint_fields,
     .note = "tracepoints are recorded without their fields, which take `sudo sysctl "
             "kernel.perf_event_paranoid=-1`, or `adb root` on Android"},
    {.branch_type = BRANCH_COUNTERS},
    {.branch_type = BRANCH_PRIV_SAVE},
    {.branch_type = BRANCH_HW_INDEX},
    {.branch_type = BRANCH_TYPE_SAVE},
    {.flags = ATTR_TEXT_POKE},
    {.flags = ATTR_CGROUP, .sample_type = SAMPLE_CGROUP},
    {.flags = ATTR_KSYMBOL | ATTR_BPF_EVENT},
    {.flags = ATTR_NAMESPACES},
    {.change = drop_max_stack},
    {.flags = ATTR_CONTEXT_SWITCH, .note = "context switches are left out; they take Linux 4.3"},
    {.flags = ATTR_USE_CLOCKID, .change = drop_clock, .is_for_all = true},
    {.flags = ATTR_COMM_EXEC},
};

/* `chosen` has a bit for each concession. */
static struct perf_attr concede(const struct event_spec *spec, struct perf_attr attr, uint64_t chosen)
{
    if (chosen & BIT(CONCEDE_KERNEL))
        leave_out_kernel(spec, &attr);
    for (size_t i = 0; i < COUNT_OF(concessions); i++) {
        const struct concession *concession = &concessions[i];
        if (!(chosen & BIT(i)))
            continue;
        attr.flags &= ~concession->flags;
        attr.sample_type &= ~concession->sample_type;
        attr.read_format &= ~(uint64_t)concession->read_format;
        attr.branch_sample_type &= ~(uint64_t)concession->branch_type;
        if (concession->change)
            concession->change(&attr);
    }
    return attr;
}

/* One event's search. */
struct attempt {
    const struct event_spec *spec;
    struct placement where;
    struct perf_attr wanted;
    uint64_t conceded;
    int cause;                /* of the most telling failure */
    struct perf_attr refused; /* what failed so */
};

static int try_conceding(const struct attempt *attempt, uint64_t chosen)
{
    const struct perf_attr attr = concede(attempt->spec, attempt->wanted, chosen);
    return trial_errno(&attr, attempt->where);
}

static bool changes_anything(const struct attempt *attempt, size_t index)
{
    const struct perf_attr attr = concede(attempt->spec, attempt->wanted, BIT(index));
    return memcmp(&attr, &attempt->wanted, sizeof attr) != 0;
}

static void take_back_needless(struct attempt *attempt, size_t last)
{
    for (size_t i = 0; i < COUNT_OF(concessions); i++)
        if (i != last && attempt->conceded & BIT(i) &&
            try_conceding(attempt, attempt->conceded & ~BIT(i)) == 0)
            attempt->conceded &= ~BIT(i);
}

/* The kernel is given up only for a denial, which an older kernel may report after other faults. */
static size_t next_concession(const struct attempt *attempt, int cause)
{
    size_t index = refusal_is_denial(cause) ? CONCEDE_KERNEL : CONCEDE_KERNEL + 1;
    while (index < COUNT_OF(concessions) &&
           (attempt->conceded & BIT(index) || !changes_anything(attempt, index)))
        index++;
    return index;
}

static bool negotiate(struct attempt *attempt)
{
    attempt->conceded = 0;
    size_t last = COUNT_OF(concessions);
    for (int cause; (cause = try_conceding(attempt, attempt->conceded)) != 0;) {
        attempt->cause = cause;
        attempt->refused = concede(attempt->spec, attempt->wanted, attempt->conceded);
        last = next_concession(attempt, cause);
        if (last == COUNT_OF(concessions) || cause == ESRCH || cause == ENOSYS || cause == EMFILE)
            return false;
        attempt->conceded |= BIT(last);
    }
    take_back_needless(attempt, last);
    return true;
}

static unsigned precise_level(const struct perf_attr *attr)
{
    return bit_field(attr->flags, ATTR_PRECISE_SHIFT, 2);
}

/* Tries `wanted` with other flags, and keeps the first account of a failure. */
static bool negotiate_with(struct attempt *attempt, uint64_t flags)
{
    struct attempt other = *attempt;
    other.wanted.flags = flags;
    if (!negotiate(&other))
        return false;
    *attempt = other;
    return true;
}

static bool negotiate_precise(struct attempt *attempt, uint64_t level)
{
    return negotiate_with(attempt,
                          (attempt->wanted.flags & ~ATTR_PRECISE_MASK) | level << ATTR_PRECISE_SHIFT);
}

static bool search(struct attempt *attempt)
{
    const struct perf_attr *wanted = &attempt->wanted;
    for (unsigned level = 3; attempt->spec->wants_max_precise && level > precise_level(wanted); level--)
        if (negotiate_precise(attempt, level))
            return true;
    if (negotiate(attempt))
        return true;
    if (!refusal_is_lack(attempt->cause))
        return false;
    const bool may_need_precise = (wanted->sample_regs_intr | wanted->sample_regs_user) & EXTENDED_REGISTERS;
    for (unsigned level = precise_level(wanted) + 1; may_need_precise && level <= 3; level++)
        if (negotiate_precise(attempt, level))
            return true;
    /* Apple's PMUs cannot count in a guest, and refuse an event that does not say so. */
    return attempt->cause == EOPNOTSUPP && !(wanted->flags & (ATTR_EXCLUDE_HOST | ATTR_EXCLUDE_GUEST)) &&
           negotiate_with(attempt, wanted->flags | ATTR_EXCLUDE_GUEST);
}

struct fitting {
    struct event_list *list;
    int pid;
    const struct notifier *notifier;
    uint64_t told; /* the concessions that have had their note */
    struct attempt last_success;
    bool told_of_rate;
    bool told_of_probes;
};

static void tell_of_user_only(const struct fitting *fitting)
{
    struct permissions permissions;
    struct buffer text = {0};
    permissions_read(&permissions);
    permissions_explain(&permissions, ACCESS_KERNEL, EACCES, &text);
    notify(fitting->notifier, "measuring user code only, since %s", buffer_string(&text));
    buffer_free(&text);
}

static void adopt(struct fitting *fitting, struct event_spec *spec, const struct attempt *attempt)
{
    if (precise_level(&attempt->wanted) > precise_level(&spec->attr) && !spec->wants_max_precise)
        notify(fitting->notifier, "%s samples precisely (level %u), since the chosen registers need that",
               spec->name, precise_level(&attempt->wanted));
    spec->attr = concede(spec, attempt->wanted, attempt->conceded);
    const bool is_dummy = spec->attr.type == PERF_TYPE_SOFTWARE && spec->attr.config == PERF_SW_DUMMY;
    const uint64_t made = attempt->conceded & ~(is_dummy ? BIT(CONCEDE_KERNEL) : 0);
    const uint64_t untold = made & ~fitting->told;
    fitting->told |= made;
    if (untold & BIT(CONCEDE_KERNEL))
        tell_of_user_only(fitting);
    for (size_t i = 0; i < COUNT_OF(concessions); i++) {
        if (untold & BIT(i) && concessions[i].note)
            notify(fitting->notifier, "%s", concessions[i].note);
        if (made & BIT(i) && concessions[i].is_for_all)
            VEC_EACH (other, &fitting->list->specs)
                other->attr = concede(other, other->attr, BIT(i));
    }
}

static void limit_frequency(struct fitting *fitting, struct perf_attr *attr)
{
    if (!(attr->flags & ATTR_FREQ))
        return;
    const int64_t limit = sysfs_number(0, SYSCTL_FOLDER "/perf_event_max_sample_rate");
    if (attr_is_clock(attr) && limit > (int64_t)(NS_PER_SECOND / SHORTEST_CLOCK_TICK))
        attr->sample_period = MIN_OF(attr->sample_period, NS_PER_SECOND / SHORTEST_CLOCK_TICK);
    if (limit <= 0 || attr->sample_period <= (uint64_t)limit)
        return;
    if (!fitting->told_of_rate) {
        struct buffer command = {0};
        permissions_append_sysctl(&command, "perf_event_max_sample_rate",
                                  MIN_OF(attr->sample_period, INT32_MAX));
        notify(fitting->notifier, "sampling at the kernel's limit of %" PRId64 " Hz; for more, run %s", limit,
               buffer_string(&command));
        buffer_free(&command);
    }
    fitting->told_of_rate = true;
    attr->sample_period = limit;
}

/* What needs no trial. */
static void prepare(struct fitting *fitting, struct event_spec *spec)
{
    struct perf_attr *attr = &spec->attr;
    attr->size = sizeof *attr;
    limit_frequency(fitting, attr);
    /* Some kernels want the right to measure the kernel for its callchains, even with exclude_kernel. */
    if (attr->flags & ATTR_EXCLUDE_KERNEL && attr->sample_type & SAMPLE_CALLCHAIN)
        attr->flags |= ATTR_EXCLUDE_CALLCHAIN_KERNEL;
    if (attr->aux_sample_size)
        attr->sample_type |= SAMPLE_AUX;
    const bool follows_task = fitting->pid >= 0 && !spec->is_cpu_wide;
    const struct event_spec *leader = &fitting->list->specs.items[spec->leader];
    if (spec->is_probe || !follows_task || (leader != spec && !(leader->attr.flags & ATTR_INHERIT)))
        attr->flags &= ~(ATTR_INHERIT | ATTR_INHERIT_THREAD);
    if (!follows_task)
        attr->flags &= ~ATTR_ENABLE_ON_EXEC;
}

/* Whether the same event is, or may yet be, open on another cluster. */
static bool has_stand_in(const struct event_list *list, const struct event_spec *spec)
{
    VEC_EACH (other, &list->specs)
        if (other != spec && spec->is_core && CPU_COUNT(&other->cpus) &&
            strcmp(other->name, spec->name) == 0 && strcmp(other->pmu, spec->pmu) != 0)
            return true;
    return false;
}

static enum status give_up(struct fitting *fitting, struct event_spec *spec, struct attempt *attempt,
                           struct error *error)
{
    /* A PMU without privilege filters refuses the way round a denial: the denial is then the cause. */
    struct perf_attr plain = {.type = attempt->refused.type, .config = attempt->refused.config};
    plain.flags = ATTR_EXCLUDE_KERNEL;
    if (attempt->conceded & BIT(CONCEDE_KERNEL) && !spec->is_core && attempt->cause == EINVAL &&
        plain.type != PERF_TYPE_BREAKPOINT && trial_errno(&plain, attempt->where) == EINVAL)
        return refusal_explain(spec, &attempt->wanted, attempt->where, EACCES, error);
    /* A member is also refused for having another clock than its leader, which would hide the cause. */
    if (attempt->where.group_fd >= 0) {
        attempt->refused.flags |= attempt->wanted.flags & ATTR_USE_CLOCKID;
        attempt->refused.clockid = attempt->wanted.clockid;
    }
    struct error reason;
    const enum status status =
        refusal_explain(spec, &attempt->refused, attempt->where, attempt->cause, &reason);
    const bool is_partial = has_stand_in(fitting->list, spec);
    if (!refusal_is_lack(attempt->cause) || !(spec->is_optional || is_partial))
        return FAIL(error, status, "%s", reason.message);
    CPU_ZERO(&spec->cpus);
    spec->remark = arena_copy(&fitting->list->memory, bytes_of_string(reason.message));
    return spec->remark ? STATUS_OK : FAIL_NO_MEMORY(error);
}

/* Closing a tracepoint waits for every CPU, which would add up to seconds for a wildcard. */
static bool repeats_last(const struct fitting *fitting, const struct attempt *attempt)
{
    const struct attempt *last = &fitting->last_success;
    struct perf_attr alike = attempt->wanted;
    alike.config = last->wanted.config;
    return alike.type == PERF_TYPE_TRACEPOINT && last->spec &&
           memcmp(&alike, &last->wanted, sizeof alike) == 0 &&
           strncmp(attempt->spec->name, last->spec->name, strcspn(last->spec->name, ":") + 1) == 0;
}

static enum status fit_event(struct fitting *fitting, struct event_spec *spec, struct placement where,
                             struct error *error)
{
    const bool misses_children = spec->is_probe && where.pid >= 0 && spec->attr.flags & ATTR_INHERIT;
    prepare(fitting, spec);
    struct attempt attempt = {.spec = spec, .where = where, .wanted = spec->attr};
    if (repeats_last(fitting, &attempt))
        attempt.conceded = fitting->last_success.conceded;
    else if (!search(&attempt))
        return give_up(fitting, spec, &attempt, error);
    fitting->last_success = attempt;
    adopt(fitting, spec, &attempt);
    if (spec->remark)
        notify(fitting->notifier, "%s", spec->remark);
    if (misses_children && !fitting->told_of_probes)
        notify(fitting->notifier, "probes do not follow new threads and processes; -a covers them all");
    fitting->told_of_probes |= misses_children;
    return STATUS_OK;
}

/* Members are tried beside those before them, since a group must fit the counters as a whole. */
static enum status fit_group(struct fitting *fitting, size_t first, struct error *error)
{
    struct event_spec *specs = fitting->list->specs.items;
    struct placement where =
        trial_placement(&specs[first].cpus, specs[first].is_cpu_wide ? -1 : fitting->pid);
    VEC(int) held = {0};
    enum status status = fit_event(fitting, &specs[first], where, error);
    for (size_t i = first + 1, previous = first; status == STATUS_OK && i < fitting->list->specs.count; i++) {
        if (specs[i].leader != first)
            continue;
        if (!CPU_COUNT(&specs[first].cpus)) {
            CPU_ZERO(&specs[i].cpus);
            specs[i].remark = specs[first].remark;
            continue;
        }
        if (CPU_COUNT(&specs[previous].cpus) && VEC_RESERVE(&held, 1)) {
            held.items[held.count++] = trial_open(&specs[previous].attr, where);
            where.group_fd = MAX_OF(held.items[0], -1);
        }
        status = fit_event(fitting, &specs[i], where, error);
        previous = i;
    }
    VEC_EACH (fd, &held)
        if (*fd >= 0)
            close(*fd);
    VEC_FREE(&held);
    return status;
}

static bool has_online_cpu(const cpu_set_t *cpus)
{
    cpu_set_t online;
    cpu_set_online(&online);
    CPU_AND(&online, &online, cpus);
    return CPU_COUNT(&online) != 0;
}

static void tell_of_uncounted(const struct notifier *notifier, const cpu_set_t *uncounted)
{
    struct buffer cpus = {0};
    cpu_set_append(&cpus, uncounted);
    notify(
        notifier,
        "hardware events miss all that runs on CPU%s %s, for which this kernel has no PMU; cpu-clock covers "
        "every CPU, or keep the program off %s with taskset",
        CPU_COUNT(uncounted) > 1 ? "s" : "", buffer_string(&cpus), CPU_COUNT(uncounted) > 1 ? "them" : "it");
    buffer_free(&cpus);
}

/* Takes the CPUs that have no PMU away from hardware events, and from their groups. Gives whether any of
 * those events is left with other CPUs, and so tells only a part of the story. */
static bool leave_out_uncounted(struct event_list *list, cpu_set_t *uncounted)
{
    bool has_looked = false;
    bool is_partial = false;
    VEC_EACH (spec, &list->specs) {
        if (!spec->is_core)
            continue;
        if (!has_looked)
            pmu_find_uncounted_cpus(&list->pmus, uncounted);
        has_looked = true;
        if (!CPU_COUNT(uncounted))
            break;
        cpu_set_t counted;
        CPU_OR(&counted, &spec->cpus, uncounted);
        CPU_XOR(&counted, &counted, uncounted);
        /* Where no online CPU would be left, the kernel's refusal gives the message. */
        if (!has_online_cpu(&counted))
            continue;
        is_partial = true;
        VEC_EACH (member, &list->specs)
            if (member->leader == spec->leader)
                member->cpus = counted;
    }
    return is_partial;
}

enum status event_list_fit(struct event_list *list, int pid, const struct notifier *notifier,
                           struct error *error)
{
    struct fitting fitting = {.list = list, .pid = pid, .notifier = notifier};
    cpu_set_t uncounted;
    if (leave_out_uncounted(list, &uncounted))
        tell_of_uncounted(notifier, &uncounted);
    for (size_t i = 0; i < list->specs.count; i++)
        if (list->specs.items[i].leader == i && CPU_COUNT(&list->specs.items[i].cpus))
            TRY(fit_group(&fitting, i, error));
    VEC_EACH (spec, &list->specs)
        if (!CPU_COUNT(&spec->cpus) && spec->remark && has_stand_in(list, spec))
            notify(notifier, "leaving out the CPUs of %s: %s", spec->pmu, spec->remark);
    return STATUS_OK;
}
