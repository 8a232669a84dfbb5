#include "report/diff/change.h"

#include "base/macros.h"

#include <math.h>

#define FALSE_ALARMS 0.05
/* Below this many samples the normal approximation fails. */
#define FEWEST_SAMPLES 10
/* No drift is taken to change a cost by more than this factor. */
#define LARGEST_DRIFT 2

static double square(double value)
{
    return value * value;
}

/* Symmetric in its arguments, and finite when one is 0. */
static double relative_change(double before, double after)
{
    return before + after > 0 ? 2 * (after - before) / (before + after) : 0;
}

/* What the spread between runs says about the variance of the relative change of their means. */
static double observed_variance(const struct experiment *experiment, const struct moments *moments)
{
    double variance = 0;
    double mean = 0;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const double runs = experiment->runs[side];
        mean += moments[side].sum / runs / 2;
        if (runs > 1)
            variance += (moments[side].squares - square(moments[side].sum) / runs) / (runs - 1) / runs;
    }
    return mean > 0 ? variance / square(mean) : 0;
}

static double assumed_drift_variance(const struct experiment *experiment)
{
    return square(experiment->drift / 2) *
           (1.0 / experiment->runs[SIDE_OLD] + 1.0 / experiment->runs[SIDE_NEW]) / 2;
}

static double drift_variance(const struct experiment *experiment)
{
    return fmax(assumed_drift_variance(experiment), observed_variance(experiment, experiment->totals));
}

/* From a side's sums to its mean run. */
static double scale_of(const struct experiment *experiment, enum side side)
{
    if (experiment->shares_only)
        return experiment->totals[SIDE_OLD].sum / experiment->runs[SIDE_OLD] / experiment->totals[side].sum;
    return 1.0 / experiment->runs[side];
}

/* What one sample adds to a side's mean run. */
static double sample_value(const struct experiment *experiment, enum side side)
{
    return experiment->totals[side].sum * scale_of(experiment, side) / experiment->samples[side];
}

/* Less the one sample that either side may have gained or missed by chance. */
static double surest_change(const struct experiment *experiment, struct change change)
{
    const double step = fmax(sample_value(experiment, SIDE_OLD), sample_value(experiment, SIDE_NEW));
    const double size = fmax(fabs(change.after - change.before) - step, 0);
    return copysign(2 * size / (change.before + change.after), change.after - change.before);
}

static bool is_unlikely(double change, double variance, double chance)
{
    return erfc(fabs(change) / sqrt(2 * fmax(variance, 1e-12))) < chance;
}

static struct change means_of(const struct experiment *experiment, double before, double after)
{
    return (struct change){before * scale_of(experiment, SIDE_OLD), after * scale_of(experiment, SIDE_NEW),
                           false};
}

struct change change_of_whole(const struct experiment *experiment)
{
    struct change change =
        means_of(experiment, experiment->totals[SIDE_OLD].sum, experiment->totals[SIDE_NEW].sum);
    change.is_significant =
        !experiment->shares_only &&
        experiment->samples[SIDE_OLD] + experiment->samples[SIDE_NEW] >= FEWEST_SAMPLES &&
        is_unlikely(surest_change(experiment, change), drift_variance(experiment), FALSE_ALARMS);
    return change;
}

double cost_share(const struct experiment *experiment, const struct cost *cost)
{
    return (cost->periods[SIDE_OLD] / experiment->totals[SIDE_OLD].sum +
            cost->periods[SIDE_NEW] / experiment->totals[SIDE_NEW].sum) /
           2;
}

/* Drift moves a cost and the rest of the profile together, while sampling moves them apart. So the rest's
 * change is subtracted, in the measure that leaves the least variance. */
static bool stands_out(const struct experiment *experiment, struct change change, double share,
                       double sampling, double chance)
{
    const double beyond_drift = fabs(surest_change(experiment, change)) - relative_change(1, LARGEST_DRIFT);
    if (!experiment->shares_only && beyond_drift > 0 && is_unlikely(beyond_drift, sampling, chance))
        return true;
    const struct change whole = change_of_whole(experiment);
    const double rest = relative_change(whole.before - change.before, whole.after - change.after);
    const double odds = share / fmax(1 - share, 1e-9);
    const double rest_sampling = share < 1 ? sampling * square(odds) : INFINITY;
    const double drift =
        experiment->shares_only ? 0 : fmax(drift_variance(experiment), square(rest) - rest_sampling);
    const double measure = fmax((drift - sampling * odds) / (drift + rest_sampling + 1e-12), 0);
    const double own_drift = assumed_drift_variance(experiment) / 4 * (1 - share);
    const double excess = surest_change(experiment, change) - measure * rest;
    return excess * (change.after - change.before) > 0 &&
           is_unlikely(excess,
                       square(1 - measure) * drift + square(1 + measure * odds) * sampling + own_drift,
                       chance);
}

struct change change_of_cost(const struct experiment *experiment, const struct cost *cost, double family)
{
    struct change change = means_of(experiment, cost->periods[SIDE_OLD], cost->periods[SIDE_NEW]);
    const double old_sample = sample_value(experiment, SIDE_OLD);
    const double new_sample = sample_value(experiment, SIDE_NEW);
    const double samples = change.before / old_sample + change.after / new_sample;
    if (!(samples >= FEWEST_SAMPLES))
        return change;
    const double share = MIN_OF(cost_share(experiment, cost), 1);
    const double pooled = samples / (1 / old_sample + 1 / new_sample);
    const double binomial =
        pooled * (old_sample + new_sample) * (1 - share) / square((change.before + change.after) / 2);
    const double sampling = fmax(binomial, observed_variance(experiment, cost->shares));
    /* Bonferroni's correction, weighted so that thousands of tiny functions cost the hot ones little. */
    const double chance = FALSE_ALARMS * share / family;
    change.is_significant = is_unlikely(surest_change(experiment, change), sampling, chance) &&
                            stands_out(experiment, change, share, sampling, chance);
    return change;
}

/* The experiment if its new runs, as many and as noisy as they are, had cost `factor` times the old ones. */
static struct experiment imagine(const struct experiment *experiment, double factor)
{
    struct experiment imagined = *experiment;
    struct moments *totals = &imagined.totals[SIDE_NEW];
    const struct change whole = change_of_whole(experiment);
    const double scale = factor * whole.before / whole.after;
    *totals = (struct moments){totals->sum * scale, totals->squares * square(scale)};
    imagined.samples[SIDE_NEW] *= scale;
    return imagined;
}

struct resolution resolution_of(const struct experiment *experiment)
{
    struct resolution resolution = {0};
    for (unsigned percent = 100; percent > 0; percent--) {
        const struct experiment all_grown = imagine(experiment, 1 + percent / 100.0);
        if (change_of_whole(&all_grown).is_significant)
            resolution.of_whole = percent;
        const double factor = 1 + percent / 200.0;
        const struct experiment half_grown = imagine(experiment, factor);
        const struct cost half = {.periods = {experiment->totals[SIDE_OLD].sum / 2,
                                              half_grown.totals[SIDE_NEW].sum * (factor - 0.5) / factor}};
        if (change_of_cost(&half_grown, &half, 1).is_significant)
            resolution.of_half = percent;
    }
    return resolution;
}
