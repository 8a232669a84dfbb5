#include "report/views/views.h"

static struct measure with_total(struct measure measure)
{
    VEC_EACH (weight, &measure.profile->weights)
        amount_add(&measure.total, measure_weight(&measure, weight));
    return measure;
}

struct measure measure_of_event(const struct profile *profile, uint32_t event)
{
    const bool counts_samples = profile->totals.items[event].period == 0;
    return with_total(
        (struct measure){.profile = profile,
                         .event = event,
                         .off_cpu_event = NO_EVENT,
                         .counts_samples = counts_samples,
                         .unit = counts_samples ? UNIT_EVENTS : profile_event(profile, event)->unit});
}

bool measure_of_wall_time(const struct profile *profile, struct measure *measure)
{
    if (profile->totals.items[profile->main_event].samples &&
        profile_event(profile, profile->main_event)->kind == TYPE_WALL) {
        *measure = measure_of_event(profile, profile->main_event);
        return true;
    }
    if (profile->off_cpu_event == NO_EVENT || !profile->totals.items[profile->off_cpu_event].samples)
        return false;
    uint32_t running = profile->off_cpu_event;
    for (uint32_t type = 0; type < profile->inputs.catalog.event_types.count; type++)
        running = profile_event(profile, type)->kind == TYPE_RUNNING ? type : running;
    *measure =
        with_total((struct measure){profile, running, profile->off_cpu_event, .unit = UNIT_NANOSECONDS});
    return true;
}

struct amount measure_weight(const struct measure *measure, const struct weight *weight)
{
    struct amount amount = weight->amount;
    if (weight->event_type == measure->off_cpu_event)
        return amount;
    const struct thread *threads = measure->profile->inputs.catalog.threads.items;
    if (weight->event_type != measure->event ||
        (measure->omits_idle && weight->thread && !threads[weight->thread].tid))
        return (struct amount){0};
    if (measure->counts_samples)
        amount.period = amount.samples;
    /* [unsampled] is time, but no sample. */
    const struct profile *profile = measure->profile;
    if (measure->off_cpu_event != NO_EVENT &&
        profile->labels.items[profile->tree.items[weight->node].label].frame_kind == FRAME_SYNTHETIC)
        amount.samples = 0;
    return amount;
}

node_id node_to_charge(const struct profile *profile, const struct weight *weight)
{
    if (weight->event_type != profile->off_cpu_event)
        return weight->node;
    node_id node = weight->node;
    while (profile->labels.items[profile->tree.items[node].label].frame_kind == FRAME_KERNEL)
        node = profile->tree.items[node].parent;
    return profile->tree.items[node].label > TRUNCATED_LABEL ? node : weight->node;
}

uint64_t *measure_nodes(const struct measure *measure)
{
    uint64_t *periods = calloc(measure->profile->tree.count, sizeof *periods);
    if (periods)
        VEC_EACH (weight, &measure->profile->weights)
            periods[weight->node] += measure_weight(measure, weight).period;
    return periods;
}

double measure_complete_percent(const struct measure *measure)
{
    const struct profile *profile = measure->profile;
    struct weighing weighing = {measure->event, measure->off_cpu_event, 1, measure->counts_samples};
    /* Running time has the stacks of the main event. */
    if (profile_event(profile, measure->event)->kind == TYPE_RUNNING) {
        weighing.event_type = profile->main_event;
        uint64_t sampled = 0;
        VEC_EACH (weight, &profile->weights)
            if (weight->event_type == measure->event && measure_weight(measure, weight).samples)
                sampled += weight->amount.period;
        weighing.scale =
            (double)sampled / (double)MAX_OF(profile->totals.items[profile->main_event].period, 1);
    }
    return sample_tally_complete_percent(&profile->quality.tally, &profile->inputs.catalog, &weighing);
}
