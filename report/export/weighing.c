/* Whether a format that has one number for each stack can hold numbers of samples. */
#include "report/export/export.h"

#include <math.h>

#define TOLERANCE 0.02 /* of the whole */

static bool any_beyond_tolerance(const double *gaps, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fabs(gaps[i]) > TOLERANCE)
            return true;
    return false;
}

static double gap_of(const struct weight *weight, struct amount total)
{
    return (double)weight->amount.samples / total.samples - (double)weight->amount.period / total.period;
}

/* No share can be too large by more than this, nor too small. */
static double largest_possible_gap(const struct profile *profile, uint32_t event_type)
{
    double sum = 0;
    VEC_EACH (weight, &profile->weights)
        if (weight->event_type == event_type)
            sum += fabs(gap_of(weight, profile->totals.items[event_type]));
    return sum / 2;
}

/* `gaps` is zeroed, and has an item for each node, then two for each label, then one for each thread. */
static bool shares_differ(const struct profile *profile, uint32_t event_type, const bool *outermost,
                          double *gaps)
{
    const struct call_node *nodes = profile->tree.items;
    const struct amount total = profile->totals.items[event_type];
    double *of_nodes = gaps;
    double *of_selves = of_nodes + profile->tree.count;
    double *of_totals = of_selves + profile->labels.count;
    double *of_threads = of_totals + profile->labels.count;
    VEC_EACH (weight, &profile->weights) {
        if (weight->event_type != event_type)
            continue;
        const double gap = gap_of(weight, total);
        of_nodes[weight->node] += gap;
        of_selves[nodes[weight->node].label] += gap;
        of_threads[weight->thread] += gap;
    }
    for (node_id node = profile->tree.count - 1; node > 0; node--) {
        of_nodes[nodes[node].parent] += of_nodes[node];
        of_totals[nodes[node].label] += outermost[node] ? of_nodes[node] : 0;
    }
    return any_beyond_tolerance(gaps, of_threads - gaps + profile->inputs.catalog.threads.count);
}

bool counts_mislead(const struct profile *profile, uint32_t event_type)
{
    if (!profile->totals.items[event_type].period || largest_possible_gap(profile, event_type) <= TOLERANCE)
        return false;
    bool *outermost = call_tree_outermost(&profile->tree, NULL, profile->labels.count);
    double *gaps =
        calloc(profile->tree.count + 2 * profile->labels.count + profile->inputs.catalog.threads.count,
               sizeof *gaps);
    const bool mislead = !outermost || !gaps || shares_differ(profile, event_type, outermost, gaps);
    free(outermost);
    free(gaps);
    return mislead;
}

bool weighs_by_period(const struct profile *profile, uint32_t event_type,
                      const struct export_settings *settings)
{
    /* A sample of the heap is a sum, so their number means nothing. */
    if (event_type < profile->inputs.catalog.event_types.count &&
        profile_event(profile, event_type)->kind == TYPE_ALLOCATION)
        return true;
    if (settings->period || settings->samples || !counts_mislead(profile, event_type))
        return settings->period;
    const struct event_type *type = profile_event(profile, event_type);
    say("the samples of %s differ in weight, so the numbers are %s, as with --period; --samples counts them",
        type->name, type->unit == UNIT_NANOSECONDS ? "times" : "summed periods");
    return true;
}
