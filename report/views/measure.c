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
    return with_total((struct measure){.profile = profile,
                                       .event = event,
                                       .off_cpu_event = NO_EVENT,
                                       .counts_samples = counts_samples,
                                       .is_time = !counts_samples &&
                                                  profile_event(profile, event)->unit == UNIT_NANOSECONDS});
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
    const uint32_t event = profile->main_event;
    const struct thread_time *time = &profile->thread_time;
    const uint64_t periods = profile->unfiltered.items[event].period;
    double scale = 1;
    /* An event such as cycles is spread over the time in which the threads were not blocked. */
    if (profile_event(profile, event)->unit != UNIT_NANOSECONDS)
        scale = periods && time->alive > time->off_cpu ? (double)(time->alive - time->off_cpu) / periods : 0;
    *measure = with_total((struct measure){profile, event, profile->off_cpu_event, scale, .is_time = true});
    return true;
}

struct amount measure_weight(const struct measure *measure, const struct weight *weight)
{
    struct amount amount = weight->amount;
    if (weight->event_type == measure->off_cpu_event)
        return amount;
    if (weight->event_type != measure->event)
        return (struct amount){0};
    if (measure->counts_samples)
        amount.period = amount.samples;
    else if (measure->off_cpu_event != NO_EVENT)
        amount.period = MIN_OF(amount.period * measure->scale + 0.5, 0x1p63);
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
