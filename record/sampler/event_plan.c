#include "record/sampler/event_plan.h"

#include "record/events/permissions.h"
#include "record/events/sample_options.h"
#include "record/hardware/aux_plan.h"

#include <time.h>
#include <unistd.h>

enum {
    STACK_COPY = 32 << 10,
    SMALL_STACK_COPY = 16 << 10,
    SMALL_RING = 1 << 20,
    SMALLEST_CHOSEN_RING = 512 << 10,
    LARGEST_CHOSEN_RING = 64 << 20,
    SAMPLE_WITHOUT_STACK = 1 << 10, /* a generous size */
    RATE_WITHOUT_FREQUENCY = 4000,  /* a guess, for events that have a period */
    PROBE_BURST = 8,                /* a probe may fire this many times as often */
};

/* What every event has, so that all records place their time and id alike. */
static void add_common(struct event_spec *spec, const struct record_plan *plan)
{
    const struct target_settings *target = &plan->settings->target;
    struct perf_attr *attr = &spec->attr;
    attr->sample_type |= SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_CPU;
    attr->read_format |= READ_LOST | READ_TIME_ENABLED | READ_TIME_RUNNING;
    attr->flags |= ATTR_SAMPLE_ID_ALL | ATTR_USE_CLOCKID;
    attr->clockid = CLOCK_MONOTONIC;
    if (plan->inherits)
        attr->flags |= ATTR_INHERIT | (target->threads_only ? ATTR_INHERIT_THREAD : 0);
}

static void add_call_graph(struct perf_attr *attr, const struct record_plan *plan, bool may_defer)
{
    if (plan->mode == UNWIND_NONE)
        return;
    attr->sample_type |= SAMPLE_CALLCHAIN;
    if (may_defer && plan->defers_chains) {
        attr->flags |= ATTR_DEFER_CALLCHAIN;
        return;
    }
    const struct arch *kernel = kernel_arch();
    const uint32_t copy = plan->stack_size ? plan->stack_size : STACK_COPY;
    attr->sample_regs_user |= unwind_register_mask(kernel, plan->mode);
    attr->sample_stack_user = plan->mode == UNWIND_FP ? kernel->leaf_stack_bytes : copy;
    attr->sample_type |=
        (attr->sample_regs_user ? SAMPLE_REGS_USER : 0) | (attr->sample_stack_user ? SAMPLE_STACK_USER : 0);
    attr->flags |= plan->mode == UNWIND_DWARF ? ATTR_EXCLUDE_CALLCHAIN_USER : 0;
}

static void add_rate(struct event_spec *spec, const struct record_plan *plan)
{
    const struct number_option *period = &plan->settings->sampling.period;
    if (period->given && (!spec->has_period || spec->counts_hits)) {
        spec->attr.sample_period = period->value;
    } else if (!spec->has_period) {
        spec->attr.sample_period = plan->frequency;
        spec->attr.flags |= ATTR_FREQ;
    }
    /* Asked for its period, a software event other than a clock samples every time, whatever its period is.
     */
    if (spec->attr.flags & ATTR_FREQ || attr_is_clock(&spec->attr))
        spec->attr.sample_type |= SAMPLE_PERIOD;
}

/* Fills in what the detail options add to each of the user's events. */
static enum status parse_details(const struct detail_settings *detail, struct perf_attr *wanted,
                                 struct error *error)
{
    if (detail->any_branch || detail->branch_filter)
        TRY(parse_branch_filter(detail->branch_filter ? detail->branch_filter : "any",
                                &wanted->branch_sample_type, error));
    if (detail->user_registers)
        TRY(parse_register_list(detail->user_registers, &wanted->sample_regs_user, error));
    if (detail->interrupt_registers)
        TRY(parse_register_list(detail->interrupt_registers, &wanted->sample_regs_intr, error));
    wanted->sample_type =
        (detail->data_addresses ? SAMPLE_ADDR | SAMPLE_DATA_SRC : 0) |
        (detail->weights ? SAMPLE_WEIGHT_STRUCT : 0) | (detail->physical_addresses ? SAMPLE_PHYS_ADDR : 0) |
        (detail->cgroups ? SAMPLE_CGROUP : 0) | (wanted->branch_sample_type ? SAMPLE_BRANCH_STACK : 0) |
        (wanted->sample_regs_user ? SAMPLE_REGS_USER : 0) | (wanted->sample_regs_intr ? SAMPLE_REGS_INTR : 0);
    return STATUS_OK;
}

static void add_sampling(struct event_spec *spec, const struct event_spec *leader,
                         const struct perf_attr *details, const struct record_plan *plan)
{
    struct perf_attr *attr = &spec->attr;
    if (leader->reads_group)
        attr->read_format |= READ_GROUP | READ_ID;
    if ((leader->reads_group && spec != leader) || event_aux_pmu(spec) != AUX_PMU_NONE)
        return;
    attr->sample_type |= details->sample_type | (leader->reads_group ? SAMPLE_READ : 0);
    attr->branch_sample_type |= details->branch_sample_type;
    attr->sample_regs_user |= details->sample_regs_user;
    attr->sample_regs_intr |= details->sample_regs_intr;
    add_rate(spec, plan);
    add_call_graph(attr, plan, true);
}

static enum status add_user_events(struct event_plan *events, const struct record_plan *plan,
                                   const struct notifier *notifier, struct error *error)
{
    const struct record_settings *settings = plan->settings;
    struct event_list *list = &events->list;
    struct perf_attr details = {0};
    TRY(parse_details(&settings->detail, &details, error));
    TRY(aux_plan_begin(events, plan, error));
    VEC_EACH (text, &settings->sampling.events)
        TRY(event_list_parse(list, *text, error));
    if (!list->specs.count && (settings->detail.data_addresses || settings->detail.weights))
        TRY(event_list_add_memory(list, notifier, error));
    if (!list->specs.count)
        TRY(event_list_add_default(list, error));
    TRY(event_list_drop_repeats(list, error));
    TRY(aux_plan_configure(events, plan, notifier, error));
    events->user_count = list->specs.count;
    events->kept_user_registers = details.sample_regs_user;
    VEC_EACH (spec, &list->specs) {
        add_sampling(spec, &list->specs.items[spec->leader], &details, plan);
        if (attr_clock_tick(&spec->attr) && attr_clock_tick(&spec->attr) < SHORTEST_CLOCK_TICK &&
            !(spec->attr.flags & ATTR_FREQ))
            return FAIL(error, STATUS_USAGE,
                        "the period of %s is in nanoseconds, and the kernel's timer needs %d or more; raise "
                        "it, or use -F",
                        spec->name, SHORTEST_CLOCK_TICK);
        /* The kernel cannot copy a probe into a new task, so watch whole CPUs and drop others' samples. */
        spec->is_cpu_wide |= spec->is_probe && spec == &list->specs.items[spec->leader];
        spec->is_cpu_wide |= list->specs.items[spec->leader].is_cpu_wide;
    }
    return STATUS_OK;
}

/* A switch happens in the kernel, so only those who may sample the kernel can have its stack. */
static enum status add_off_cpu_event(struct event_plan *events, const struct record_plan *plan,
                                     const struct notifier *notifier, struct error *error)
{
    TRY(event_list_parse(&events->list, "context-switches", error));
    struct event_spec *spec = &events->list.specs.items[events->list.specs.count - 1];
    spec->name = OFF_CPU_EVENT;
    spec->attr.sample_period = 1;
    add_call_graph(&spec->attr, plan, false);
    const int cause = permissions_try(ACCESS_KERNEL);
    if (!cause)
        return STATUS_OK;
    struct permissions permissions;
    struct buffer advice = {0};
    permissions_read(&permissions);
    permissions_explain(&permissions, ACCESS_KERNEL, cause, &advice);
    notify(notifier, "waiting time is recorded by thread, without stacks: %s", buffer_string(&advice));
    buffer_free(&advice);
    return STATUS_OK;
}

static enum status add_sideband_event(struct event_plan *events, const struct record_plan *plan,
                                      struct error *error)
{
    const struct record_settings *settings = plan->settings;
    bool needs_switches = record_plan_keeps_switches(plan);
    VEC_EACH (spec, &events->list.specs)
        needs_switches |= event_aux_pmu(spec) != AUX_PMU_NONE;
    TRY(event_list_parse(&events->list, "dummy", error));
    struct perf_attr *attr = &event_plan_sideband(events)->attr;
    attr->sample_period = 1;
    attr->flags |=
        ATTR_MMAP | ATTR_MMAP2 | ATTR_COMM | ATTR_COMM_EXEC | ATTR_TASK | ATTR_BUILD_ID | ATTR_KSYMBOL |
        ATTR_BPF_EVENT | ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | (needs_switches ? ATTR_CONTEXT_SWITCH : 0) |
        (settings->detail.namespaces ? ATTR_NAMESPACES : 0) | (settings->detail.cgroups ? ATTR_CGROUP : 0) |
        (plan->defers_chains ? ATTR_DEFER_OUTPUT : 0);
    return STATUS_OK;
}

static void set_start(struct event_plan *events, const struct record_plan *plan)
{
    VEC_EACH (spec, &events->list.specs) {
        const bool is_sideband = spec == event_plan_sideband(events);
        if (spec != &events->list.specs.items[spec->leader])
            continue;
        spec->attr.flags |= ATTR_DISABLED;
        if (plan->scope == SCOPE_COMMAND && (is_sideband || !plan->starts_paused))
            spec->attr.flags |= ATTR_ENABLE_ON_EXEC;
    }
}

enum status event_plan_make(struct event_plan *events, const struct record_plan *plan, int pid,
                            const struct notifier *notifier, bool *is_unavailable, struct error *error)
{
    *events = (struct event_plan){0};
    TRY(add_user_events(events, plan, notifier, error));
    if (plan->follows_waits)
        TRY(add_off_cpu_event(events, plan, notifier, error));
    TRY(own_tracepoints_add(&events->own, &events->list, plan, notifier, error));
    for (size_t i = 0; i < events->own.count; i++)
        if (role_needs_call_graph(events->own.roles[i]))
            add_call_graph(&events->list.specs.items[events->own.first + i].attr, plan, false);
    TRY(add_sideband_event(events, plan, error));
    VEC_EACH (spec, &events->list.specs)
        add_common(spec, plan);
    set_start(events, plan);
    const enum status status = event_list_fit(&events->list, pid, notifier, error);
    *is_unavailable = status == STATUS_DENIED || status == STATUS_UNSUPPORTED;
    return status == STATUS_OK ? aux_plan_finish(events, error) : status;
}

void event_plan_free(struct event_plan *events)
{
    own_tracepoints_free(&events->own);
    event_list_free(&events->list);
}

static enum stream_role event_plan_role(const struct event_plan *events, size_t index)
{
    const struct event_spec *spec = &events->list.specs.items[index];
    if (spec == event_plan_sideband(events) || event_aux_pmu(spec) == AUX_PMU_CORESIGHT)
        return STREAM_SIDEBAND;
    if (index >= events->own.first)
        return events->own.roles[index - events->own.first];
    return index < events->user_count ? STREAM_SAMPLES : STREAM_OFF_CPU;
}

struct stream_config event_plan_stream(const struct event_plan *events, size_t index)
{
    const struct event_spec *spec = &events->list.specs.items[index];
    return (struct stream_config){.name = spec->name,
                                  .format = spec->format,
                                  .attr = spec->attr,
                                  .role = event_plan_role(events, index),
                                  .kept_user_registers = events->kept_user_registers};
}

bool event_samples_cpu_time(const struct event_spec *spec)
{
    return spec->attr.sample_period && CPU_COUNT(&spec->cpus) &&
           perf_event_type(spec->name, spec->format, &spec->attr).kind == TYPE_ON_CPU;
}

const struct event_spec *event_plan_on_cpu(const struct event_plan *events)
{
    VEC_EACH (spec, &events->list.specs)
        if (event_samples_cpu_time(spec))
            return spec;
    return NULL;
}

uint64_t event_plan_ring_size(const struct event_plan *events)
{
    uint64_t bytes_a_second = 0;
    VEC_EACH (spec, &events->list.specs) {
        const struct perf_attr *attr = &spec->attr;
        uint64_t rate = attr->flags & ATTR_FREQ ? attr->sample_period : RATE_WITHOUT_FREQUENCY;
        if (attr_clock_tick(attr))
            rate = NS_PER_SECOND / attr_clock_tick(attr);
        const enum stream_role role = event_plan_role(events, spec - events->list.specs.items);
        if (stream_sees_other_tasks(role) || role == STREAM_EXECS || role == STREAM_SIGNALS)
            continue;
        rate *= role == STREAM_PROBES ? PROBE_BURST : 1;
        if (role != STREAM_SIDEBAND && attr->sample_period && event_aux_pmu(spec) == AUX_PMU_NONE)
            bytes_a_second += rate * (attr->sample_stack_user + attr->aux_sample_size + SAMPLE_WITHOUT_STACK);
    }
    /* The rings are mapped first, and would leave a user no locked memory for the trace buffers. */
    if (events->traced && geteuid() != 0)
        return SMALLEST_CHOSEN_RING / 2;
    uint64_t size = SMALLEST_CHOSEN_RING;
    while (size < LARGEST_CHOSEN_RING && 2 * size <= bytes_a_second / 8)
        size *= 2;
    return size;
}

enum status event_plan_fit_ring(struct event_plan *events, const struct record_plan *plan, uint64_t ring_size,
                                struct error *error)
{
    VEC_EACH (spec, &events->list.specs) {
        uint32_t *copy = &spec->attr.sample_stack_user;
        if (event_plan_role(events, spec - events->list.specs.items) == STREAM_EXECS)
            *copy = MIN_OF(*copy, ring_size / 32);
        if (*copy == STACK_COPY && !plan->stack_size && ring_size < SMALL_RING &&
            (plan->ring_size || ring_size < event_plan_ring_size(events)))
            *copy = MIN_OF(SMALL_STACK_COPY, ring_size / 4);
        if (*copy + (uint64_t)SAMPLE_WITHOUT_STACK > ring_size)
            return FAIL(error, STATUS_USAGE, "a ring of %u bytes cannot hold a stack copy of %u; raise -m",
                        (unsigned)ring_size, *copy);
    }
    return STATUS_OK;
}
