#include "record/events/trial.h"

#include <stdio.h>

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

bool event_list_is_alone(const struct event_list *list, size_t index)
{
    for (size_t i = 0; i < list->specs.count; i++)
        if ((i == index) != (list->specs.items[i].leader == index))
            return false;
    return true;
}

/* An earlier event whose samples would be added to this one's on the same CPU, or NULL. */
static const struct event_spec *find_namesake(const struct event_list *list, const struct event_spec *spec)
{
    for (const struct event_spec *other = list->specs.items; other < spec; other++) {
        cpu_set_t shared;
        CPU_AND(&shared, &other->cpus, &spec->cpus);
        if (strcmp(other->name, spec->name) == 0 && strcmp(other->pmu, spec->pmu) == 0 && CPU_COUNT(&shared))
            return other;
    }
    return NULL;
}

static void drop(struct event_list *list, size_t index)
{
    struct event_spec *specs = list->specs.items;
    memmove(&specs[index], &specs[index + 1], (--list->specs.count - index) * sizeof *specs);
    VEC_EACH (spec, &list->specs)
        spec->leader -= spec->leader > index;
}

enum status event_list_drop_repeats(struct event_list *list, struct error *error)
{
    for (size_t index = 0; index < list->specs.count; index++) {
        struct event_spec *spec = &list->specs.items[index];
        const struct event_spec *first = find_namesake(list, spec);
        if (first && event_list_is_alone(list, index) &&
            event_list_is_alone(list, first - list->specs.items) &&
            memcmp(&first->attr, &spec->attr, sizeof spec->attr) == 0) {
            drop(list, index--);
            continue;
        }
        const char *name = spec->name;
        for (unsigned number = 2; find_namesake(list, spec); number++) {
            char numbered[256];
            snprintf(numbered, sizeof numbered, "%.200s#%u", name, number);
            spec->name = arena_copy(&list->memory, bytes_of_string(numbered));
            if (!spec->name)
                return FAIL_NO_MEMORY(error);
        }
    }
    return STATUS_OK;
}

void event_list_free(struct event_list *list)
{
    VEC_FREE(&list->specs);
    arena_free(&list->memory);
    pmu_list_free(&list->pmus);
}
