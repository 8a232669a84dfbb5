/* Simulated pairs of runs, with 500 functions, sampling noise and drift. */
#include "base/map.h"
#include "harness.h"
#include "report/diff/change.h"

#include <math.h>

enum {
    FUNCTIONS = 500,
    TRIALS = 100
};

static double uniform(void)
{
    static uint64_t counter;
    return (double)(hash_mix(++counter) >> 11) / 0x1p53;
}

/* Function N has a share in proportion to 1 / (N + 1), except that the first has `first_share`. */
static void simulate(struct experiment *experiment, struct cost *costs, enum side side, double samples,
                     double first_share)
{
    /* The difference of two of these has a standard deviation of 3%. */
    const double drift = 1 + 0.0735 * (uniform() - 0.5);
    const double count = round(samples * drift);
    for (size_t i = 0; i < (size_t)count; i++)
        costs[uniform() < first_share ? 0 : (size_t)pow(FUNCTIONS, uniform())].periods[side]++;
    experiment->runs[side] = 1;
    experiment->samples[side] = count;
    moments_add(&experiment->totals[side], count);
}

struct outcome {
    unsigned found;        /* trials in which the first function was called changed */
    unsigned false_alarms; /* and those in which any other was */
};

static struct outcome run_trials(double samples, double growth)
{
    const double share = 0.5;
    struct outcome outcome = {0};
    for (unsigned trial = 0; trial < TRIALS; trial++) {
        struct experiment experiment = {.drift = 0.06};
        static struct cost costs[FUNCTIONS];
        memset(costs, 0, sizeof costs);
        simulate(&experiment, costs, SIDE_OLD, samples, share);
        simulate(&experiment, costs, SIDE_NEW, samples * (1 + share * growth),
                 share * (1 + growth) / (1 + share * growth));
        bool any = false;
        for (size_t i = 1; i < FUNCTIONS; i++)
            any |= change_of_cost(&experiment, &costs[i], 1).is_significant;
        outcome.found += change_of_cost(&experiment, &costs[0], 1).is_significant;
        outcome.false_alarms += any;
    }
    return outcome;
}

TEST(equal_runs_raise_few_alarms)
{
    for (unsigned samples = 100; samples <= 10000; samples *= 10) {
        const struct outcome outcome = run_trials(samples, 0);
        CHECK(outcome.found + outcome.false_alarms <= 5);
    }
}

TEST(ten_percent_in_half_of_the_profile_is_found_in_twenty_thousand_samples)
{
    const struct outcome outcome = run_trials(20000, 0.1);
    CHECK(outcome.found >= 90);
    CHECK(outcome.false_alarms <= 5);
}

TEST(a_tenfold_change_is_no_drift_even_if_the_rest_shares_it)
{
    struct experiment experiment = {.drift = 0.06, .runs = {1, 1}, .samples = {20000, 2000}};
    moments_add(&experiment.totals[SIDE_OLD], 20000);
    moments_add(&experiment.totals[SIDE_NEW], 2000);
    CHECK(change_of_cost(&experiment, &(struct cost){.periods = {2000, 200}}, 1).is_significant);
}
