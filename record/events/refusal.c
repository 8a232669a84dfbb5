/* perf_event_open has a dozen errnos for a hundred causes. This finds the cause. */
#include "record/events/permissions.h"
#include "record/events/trial.h"

#include <errno.h>
#include <sys/resource.h>

bool refusal_is_lack(int cause)
{
    return cause == ENOENT || cause == EOPNOTSUPP || cause == EINVAL || cause == ENODEV || cause == ENXIO;
}

bool refusal_is_denial(int cause)
{
    return cause == EACCES || cause == EPERM;
}

static enum perf_access access_needed(const struct event_spec *spec, const struct perf_attr *attr, int pid)
{
    if (spec->is_probe)
        return ACCESS_PROBES;
    if (attr->type == PERF_TYPE_TRACEPOINT && attr->sample_type & SAMPLE_RAW)
        return ACCESS_TRACEPOINT_FIELDS;
    if (pid < 0)
        return ACCESS_WHOLE_CPU;
    return attr->flags & ATTR_EXCLUDE_KERNEL ? ACCESS_OWN_USER_CODE : ACCESS_KERNEL;
}

static enum status explain_denial(const struct event_spec *spec, const struct perf_attr *attr,
                                  struct placement where, int cause, struct buffer *out)
{
    static const char *const subjects[] = {
        [ACCESS_OWN_USER_CODE] = "this event",       [ACCESS_KERNEL] = "measuring the kernel",
        [ACCESS_WHOLE_CPU] = "measuring whole CPUs", [ACCESS_TRACEPOINT_FIELDS] = "recording tracepoints",
        [ACCESS_PROBES] = "placing probes",
    };
    struct permissions permissions;
    permissions_read(&permissions);
    if (where.pid > 0 && trial_errno(attr, (struct placement){0, where.cpu, -1}) == 0) {
        buffer_printf(out, "process %d is another user's, or may not be traced; %s", where.pid,
                      permissions.is_android ? "use --app PACKAGE for a debuggable app, or run `adb root`"
                                             : "run eprof as that user or with sudo");
        return STATUS_SYSTEM;
    }
    const bool allows_none = refusal_is_denial(permissions_try(ACCESS_OWN_USER_CODE));
    const enum perf_access access = access_needed(spec, attr, where.pid);
    buffer_printf(out, "%s is not allowed: ", allows_none ? "using perf events" : subjects[access]);
    permissions_explain(&permissions, access, cause, out);
    return allows_none ? STATUS_DENIED : STATUS_SYSTEM;
}

/* Something that an event asks for and cannot do without. */
struct suspect {
    uint64_t flags;
    uint64_t sample_type;
    const char *verdict;
};

static const struct suspect suspects[] = {
    {.sample_type = SAMPLE_AUX,
     .verdict = "this kernel cannot attach that trace to samples; drop aux-sample-size, or take snapshots"},
    {.flags = ATTR_AUX_OUTPUT, .verdict = "it cannot write to its leader's AUX buffer; drop aux-output"},
    {.sample_type = SAMPLE_BRANCH_STACK,
     .verdict = "it has no branch stacks with that filter (on Arm they take BRBE, Linux 6.17 and a hardware "
                "event); drop -b or -j, or see `eprof probe`"},
    {.sample_type = SAMPLE_REGS_INTR,
     .verdict = "it cannot sample those interrupt registers; `eprof probe` lists those for --intr-regs"},
    {.flags = ATTR_PRECISE_MASK,
     .verdict = "its PMU cannot sample that precisely; drop a p, or use :P for the most that there is"},
    {.flags = ATTR_INHERIT_THREAD,
     .verdict = "following threads alone takes Linux 5.13; follow all children"},
    {.flags = ATTR_EXCLUDE_IDLE, .verdict = "its PMU cannot leave out idle time; drop the I modifier"},
    {.flags =
         ATTR_EXCLUDE_USER | ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | ATTR_EXCLUDE_HOST | ATTR_EXCLUDE_GUEST,
     .verdict = "its PMU cannot tell privilege levels apart; drop the modifiers u, k, h, G and H"},
    {.sample_type = SAMPLE_REGS_USER | SAMPLE_STACK_USER,
     .verdict = "it cannot sample those user registers or the stack; see `eprof probe`, or use "
                "--call-graph none"},
    {.flags = ATTR_PINNED | ATTR_EXCLUSIVE, .verdict = "only a group's leader takes the modifiers D and e"},
};

static void remove_suspect(struct perf_attr *attr, const struct suspect *suspect)
{
    attr->flags &= ~suspect->flags;
    attr->sample_type &= ~suspect->sample_type;
    if (!(attr->sample_type & SAMPLE_AUX))
        attr->aux_sample_size = 0;
    if (!(attr->sample_type & SAMPLE_REGS_INTR))
        attr->sample_regs_intr = 0;
    if (!(attr->sample_type & SAMPLE_REGS_USER))
        attr->sample_regs_user = 0;
}

/* Takes away one demand after another, and blames the one that lets the event open. */
static const char *find_culprit(struct perf_attr attr, struct placement where)
{
    if (attr.aux_action) {
        attr.aux_action = 0;
        if (trial_errno(&attr, where) == 0)
            return "pausing a trace takes Linux 6.13 (6.16 for CoreSight) and a group that the trace event "
                   "leads; drop aux-action";
    }
    for (size_t i = 0; i < COUNT_OF(suspects); i++) {
        if (!(attr.flags & suspects[i].flags) && !(attr.sample_type & suspects[i].sample_type))
            continue;
        remove_suspect(&attr, &suspects[i]);
        if (trial_errno(&attr, where) == 0)
            return suspects[i].verdict;
    }
    if (where.group_fd >= 0) {
        where.group_fd = -1;
        if (trial_errno(&attr, where) == 0)
            return "its group needs more counters than there are, or mixes PMUs; split the group";
    }
    const bool samples = attr.sample_period != 0;
    attr.sample_period = attr.sample_type = 0;
    attr.flags &= ~ATTR_FREQ;
    if (samples && trial_errno(&attr, where) == 0)
        return "it can count but not sample, at least at that rate; use `eprof stat`, or sample cpu-clock";
    return NULL;
}

static const char *describe_lack(const struct event_spec *spec, struct placement where)
{
    const struct perf_attr cycles = {.flags = ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | ATTR_EXCLUDE_GUEST};
    if (spec->is_probe)
        return "the kernel has no such function, or will not place a probe there; check the name and offset";
    if (spec->attr.type == PERF_TYPE_BREAKPOINT)
        return "the CPU has no such breakpoint; align the address to the length (1, 2, 4 or 8), and on x86 "
               "watch w or rw";
    if (spec->is_core && trial_errno(&cycles, (struct placement){0, where.cpu, -1}) == ENOENT)
        return "this kernel offers no hardware counters, as in many virtual machines and where the device "
               "tree lacks a pmu node; use cpu-clock";
    return "this device has no such counter, or not with those terms; `eprof list` shows what it has";
}

static enum status explain_descriptor_limit(struct buffer *out)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    const unsigned long long count = limit.rlim_cur;
    buffer_printf(out,
                  "all %llu file descriptors are in use, one for each event, thread and CPU; run `ulimit -n "
                  "%llu` as root, or choose fewer",
                  count, 8 * count);
    return STATUS_LIMIT;
}

static const char *describe_errno(const struct event_spec *spec, int cause)
{
    switch (cause) {
    case EBUSY:
        return "another program holds its PMU; stop the other profiler or tracer";
    case ENOSPC:
        return spec->attr.type == PERF_TYPE_BREAKPOINT ? "all of the CPU's breakpoints are in use; set fewer"
                                                       : "its PMU has no counter left; choose fewer events";
    case E2BIG:
        return "this kernel is too old for one of its terms (config3 takes Linux 6.3, and config4 6.19); "
               "drop that term";
    default:
        return strerror(cause);
    }
}

static enum status explain(const struct event_spec *spec, const struct perf_attr *attr,
                           struct placement where, int cause, struct buffer *out)
{
    if (refusal_is_denial(cause))
        return explain_denial(spec, attr, where, cause, out);
    if (cause == EMFILE)
        return explain_descriptor_limit(out);
    if (cause == ENOSYS) {
        buffer_printf(out,
                      "this kernel or sandbox has no perf events; use a kernel with CONFIG_PERF_EVENTS=y");
        return STATUS_UNSUPPORTED;
    }
    if (cause == ESRCH) {
        buffer_printf(out, "there is no process %d; `ps -e` lists them", where.pid);
        return STATUS_NOT_FOUND;
    }
    cpu_set_t online;
    cpu_set_online(&online);
    const bool is_offline = where.cpu >= 0 && !CPU_ISSET(where.cpu, &online);
    /* The trial covers a list of CPUs that is unreadable. */
    const struct perf_attr dummy = {.type = PERF_TYPE_SOFTWARE, .config = PERF_SW_DUMMY};
    if (cause == ENODEV && (is_offline || trial_errno(&dummy, where) == ENODEV)) {
        buffer_printf(out, "CPU %d is offline; run `echo 1 >/sys/devices/system/cpu/cpu%d/online` as root",
                      where.cpu, where.cpu);
        return STATUS_NOT_FOUND;
    }
    const char *culprit = refusal_is_lack(cause) || cause == E2BIG ? find_culprit(*attr, where) : NULL;
    if (!culprit)
        culprit = refusal_is_lack(cause) ? describe_lack(spec, where) : describe_errno(spec, cause);
    buffer_text(out, culprit);
    return STATUS_SYSTEM;
}

enum status refusal_explain(const struct event_spec *spec, const struct perf_attr *attr,
                            struct placement where, int cause, struct error *error)
{
    struct buffer text = {0};
    const enum status status = explain(spec, attr, where, cause, &text);
    error_format(error, "cannot open %s: %s", spec->name, buffer_string(&text));
    buffer_free(&text);
    return status;
}
