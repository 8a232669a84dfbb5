#include "record/hardware/aux_plan.h"

#include "record/hardware/coresight.h"

#include <unistd.h>

enum {
    BUFFER_SIZE = 4 << 20,
    SMALL_BUFFER_SIZE = 128 << 10, /* fits in a user's locked memory, and is plenty for a sample */
    SPE_PERIOD = 4096,
    SPE_PERIOD_STEP = 256
};

enum status aux_plan_begin(struct event_plan *events, const struct record_plan *plan, struct error *error)
{
    if (plan->etm == ETM_OFF)
        return STATUS_OK;
    TRY(coresight_check(error));
    return record_plan_mentions(plan, CORESIGHT_PMU)
               ? STATUS_OK
               : event_list_parse(&events->list, CORESIGHT_PMU "//u", error);
}

static struct event_spec *first_traced(const struct event_list *list)
{
    VEC_EACH (spec, &list->specs)
        if (event_aux_pmu(spec) != AUX_PMU_NONE)
            return spec;
    return NULL;
}

/* As in perf, the events need no braces. */
static enum status group_under_trace(struct event_list *list, const struct record_plan *plan,
                                     struct error *error)
{
    struct event_spec *traced = first_traced(list);
    const bool needs_group = plan->etm == ETM_IN_SAMPLES || record_plan_mentions(plan, "aux-action");
    if (!traced || !needs_group || record_plan_mentions(plan, "{"))
        return STATUS_OK;
    const struct event_spec leader = *traced;
    memmove(list->specs.items + 1, list->specs.items, (traced - list->specs.items) * sizeof leader);
    list->specs.items[0] = leader;
    if (list->specs.count == 1 && plan->etm == ETM_IN_SAMPLES)
        TRY(event_list_add_default(list, error));
    return event_list_group_all(list, error);
}

/* SPE takes a period, never a frequency, and none below the CPU's own minimum. Its register has no low byte.
 */
static void configure_spe(struct event_spec *spec, const struct record_plan *plan)
{
    const struct number_option *period = &plan->settings->sampling.period;
    const int64_t minimum = sysfs_number(0, PMU_FOLDER "/%s/caps/min_interval", spec->pmu);
    event_default_term(spec, "ts_enable", 1);
    if (!spec->has_period)
        spec->attr.sample_period = period->given ? period->value : SPE_PERIOD;
    const uint64_t wanted = MAX_OF(spec->attr.sample_period, (uint64_t)MAX_OF(minimum, SPE_PERIOD_STEP));
    spec->attr.sample_period = MIN_OF(wanted, UINT32_MAX) / SPE_PERIOD_STEP * SPE_PERIOD_STEP;
}

static enum status check_one_trace(const struct event_list *list, const struct event_spec *spec,
                                   struct error *error)
{
    if (event_aux_pmu(spec) == AUX_PMU_OTHER)
        return FAIL(error, STATUS_USAGE, "eprof does not decode the trace of %s; record it with perf",
                    spec->pmu);
    for (const struct event_spec *other = list->specs.items; other < spec; other++) {
        cpu_set_t shared;
        CPU_AND(&shared, &other->cpus, &spec->cpus);
        if (event_aux_pmu(other) != AUX_PMU_NONE &&
            (CPU_COUNT(&shared) || event_aux_pmu(other) != event_aux_pmu(spec)))
            return FAIL(error, STATUS_USAGE, "%s and %s both need a CPU's one trace buffer; record only one",
                        other->name, spec->name);
    }
    return STATUS_OK;
}

enum status aux_plan_configure(struct event_plan *events, const struct record_plan *plan,
                               const struct notifier *notifier, struct error *error)
{
    struct event_list *list = &events->list;
    TRY(group_under_trace(list, plan, error));
    const bool is_large = geteuid() == 0 && plan->etm != ETM_IN_SAMPLES;
    events->aux_size = plan->aux_size ? plan->aux_size : (is_large ? BUFFER_SIZE : SMALL_BUFFER_SIZE);
    VEC_EACH (spec, &list->specs) {
        const struct event_spec *leader = &list->specs.items[spec->leader];
        const bool is_trace = event_aux_pmu(spec) != AUX_PMU_NONE;
        if (is_trace && spec != leader)
            return FAIL(error, STATUS_USAGE, "%s must lead its group; put it first", spec->name);
        if (event_aux_pmu(leader) == AUX_PMU_NONE)
            continue;
        spec->is_per_thread = plan->settings->etm.per_thread;
        if (!is_trace) {
            if (!spec->attr.aux_sample_size)
                spec->attr.aux_sample_size = plan->aux_sample_size;
            continue;
        }
        TRY(check_one_trace(list, spec, error));
        /* Early, since the hardware goes on writing while we compress. */
        spec->attr.aux_watermark = events->aux_size / 4;
        if (event_aux_pmu(spec) == AUX_PMU_SPE)
            configure_spe(spec, plan);
        else
            TRY(coresight_configure(spec, &plan->cpus, notifier, error));
    }
    return STATUS_OK;
}

enum status aux_plan_finish(struct event_plan *events, struct error *error)
{
    events->traced = first_traced(&events->list);
    VEC_EACH (spec, &events->list.specs)
        if (event_aux_pmu(spec) == AUX_PMU_CORESIGHT)
            TRY(coresight_choose_sink(&events->list, spec, events->aux_size, &events->trial, error));
    return STATUS_OK;
}
