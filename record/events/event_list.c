#include "record/events/trial.h"

/* Whether every online CPU has a cycle counter that can interrupt. */
static bool can_sample(const struct event_list *list, size_t first)
{
    const struct perf_attr attr = {
        .type = PERF_TYPE_HARDWARE,
        .config = PERF_HW_CYCLES,
        .sample_period = 1000000,
        .flags = ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | ATTR_EXCLUDE_GUEST,
    };
    cpu_set_t uncounted;
    pmu_find_uncounted_cpus(&list->pmus, &uncounted);
    if (CPU_COUNT(&uncounted))
        return false;
    for (size_t i = first; i < list->specs.count; i++)
        if (trial_errno(&attr, trial_placement(&list->specs.items[i].cpus, 0)) != 0)
            return false;
    return true;
}

enum status event_list_add_default(struct event_list *list, struct error *error)
{
    const size_t first = list->specs.count;
    TRY(event_list_parse(list, "cycles", error));
    if (can_sample(list, first))
        return STATUS_OK;
    list->specs.count = first;
    return event_list_parse(list, "cpu-clock", error);
}

void event_list_free(struct event_list *list)
{
    VEC_FREE(&list->specs);
    arena_free(&list->memory);
    pmu_list_free(&list->pmus);
}
