#include "record/sampler/own_tracepoints.h"

#include "arch/frames.h"
#include "record/events/permissions.h"
#include "record/events/trial.h"

#include <sys/resource.h>
#include <unistd.h>

enum {
    NEW_STACK_COPY = 32 << 10 /* a gap of up to a page lies between a new stack's tables and its strings */
};

struct addition {
    struct own_tracepoints *own;
    struct event_list *list;
    const struct record_plan *plan;
};

static uint64_t stack_pointer_mask(void)
{
    const struct arch *kernel = kernel_arch();
    for (unsigned bit = 0; bit < kernel->sampled.count; bit++)
        if (kernel->sampled.numbers[bit] == kernel->frames->sp)
            return BIT(bit);
    return 0;
}

static enum status hold(const struct event_spec *spec, int *fd, struct error *error)
{
    const int result = trial_open(&spec->attr, trial_placement(&spec->cpus, spec->is_cpu_wide ? -1 : 0));
    *fd = result;
    if (result >= 0)
        return STATUS_OK;
    struct buffer cause = {0};
    struct permissions permissions;
    permissions_read(&permissions);
    if (refusal_is_denial(-result))
        permissions_explain(&permissions, ACCESS_TRACEPOINT_FIELDS, -result, &cause);
    else
        buffer_printf(&cause, "the kernel refuses %s: %s", spec->name, strerror(-result));
    error_format(error, "%s", buffer_string(&cause));
    buffer_free(&cause);
    return STATUS_SYSTEM;
}

static enum status add(const struct addition *to, const char *name, enum stream_role role,
                       struct error *error)
{
    struct own_tracepoints *own = to->own;
    TRY(event_list_parse(to->list, name, error));
    struct event_spec *spec = &to->list->specs.items[to->list->specs.count - 1];
    spec->is_cpu_wide = role == STREAM_CPU_SWITCHES || role == STREAM_CPU_WAKINGS;
    const enum status status = hold(spec, &own->held[own->count], error);
    if (status != STATUS_OK) {
        to->list->specs.count--;
        return status;
    }
    own->roles[own->count++] = role;
    /* Any register tells whether the task is a 32-bit one. */
    if (role == STREAM_EXECS || role == STREAM_SYSCALL_ENTRIES || role == STREAM_SYSCALL_EXITS) {
        spec->attr.sample_type |= SAMPLE_REGS_USER | (role == STREAM_EXECS ? SAMPLE_STACK_USER : 0);
        spec->attr.sample_regs_user = stack_pointer_mask();
        spec->attr.sample_stack_user = role == STREAM_EXECS ? NEW_STACK_COPY : 0;
    }
    return STATUS_OK;
}

static enum status add_probes(const struct addition *to, const struct notifier *notifier, struct error *error)
{
    struct own_tracepoints *own = to->own;
    TRY(probe_plan_make(&own->probes, to->plan, notifier, error));
    TRY(uprobe_events_define(&own->uprobes, &own->probes, error));
    for (int is_return = 0; is_return <= own->uprobes.has_returns; is_return++) {
        char name[64];
        snprintf(name, sizeof name, "%s:%s", own->uprobes.group, is_return ? "return" : "hit");
        TRY(add(to, name, STREAM_PROBES, error));
    }
    return STATUS_OK;
}

static enum status add_syscalls(const struct addition *to, struct error *error)
{
    if (add(to, "raw_syscalls:sys_enter", STREAM_SYSCALL_ENTRIES, error) == STATUS_OK &&
        add(to, "raw_syscalls:sys_exit", STREAM_SYSCALL_EXITS, error) == STATUS_OK)
        return STATUS_OK;
    return FAIL(error, STATUS_SYSTEM, "--syscalls cannot be recorded: %s", error->message);
}

/* Only the followed tasks pay for a stack. Whole CPUs show the timers and the other programs. */
static enum status add_wakers(const struct addition *to, struct error *error)
{
    TRY(add(to, "sched:sched_waking", STREAM_WAKINGS, error));
    if (to->plan->scope == SCOPE_SYSTEM)
        return STATUS_OK;
    TRY(add(to, "sched:sched_waking", STREAM_CPU_WAKINGS, error));
    return add(to, "sched:sched_switch", STREAM_CPU_SWITCHES, error);
}

/* Each event takes a descriptor for each attached thread and CPU. The sideband's is still to come. */
static bool has_descriptors_to_spare(const struct addition *to)
{
    struct target_list threads = {0};
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    targets_list_threads(&to->plan->targets, &threads);
    const uint64_t needed =
        (uint64_t)threads.count * CPU_COUNT(&to->plan->cpus) * (to->list->specs.count + 2);
    VEC_FREE(&threads);
    return needed < limit.rlim_max / 2;
}

enum status own_tracepoints_add(struct own_tracepoints *own, struct event_list *list,
                                const struct record_plan *plan, const struct notifier *notifier,
                                struct error *error)
{
    const struct addition to = {own, list, plan};
    struct error cause;
    own->first = list->specs.count;
    if (plan->settings->span.spans.count || plan->flight.calls.count)
        TRY(add_probes(&to, notifier, error));
    if (plan->settings->span.syscalls)
        TRY(add_syscalls(&to, error));
    if (plan->follows_waits && add_wakers(&to, &cause) != STATUS_OK)
        notify(notifier, "wakers are not recorded, so a woken thread counts as blocked until it runs: %s",
               cause.message);
    if (plan->flight.on_crash && add(&to, "signal:signal_deliver", STREAM_SIGNALS, &cause) != STATUS_OK &&
        plan->scope != SCOPE_COMMAND)
        notify(notifier, "a crash cannot be told from another exit: %s", cause.message);
    /* Without this one, /proc has the arguments of all but the shortest commands. */
    if (plan->etm == ETM_OFF && has_descriptors_to_spare(&to))
        add(&to, "sched:sched_process_exec", STREAM_EXECS, &cause);
    return STATUS_OK;
}

void own_tracepoints_free(struct own_tracepoints *own)
{
    for (size_t i = 0; i < own->count; i++)
        close(own->held[i]);
    own->count = 0;
    uprobe_events_remove(&own->uprobes);
    probe_plan_free(&own->probes);
}
