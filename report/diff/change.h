/* Whether a difference between two sets of recordings is more than noise. docs/diff.md has the model. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum side {
    SIDE_OLD,
    SIDE_NEW,
    SIDE_COUNT
};

/* The sums of one number over the runs of one side. */
struct moments {
    double sum;
    double squares;
};

/* What a function or a call path cost. */
struct cost {
    double periods[SIDE_COUNT];        /* summed over the runs */
    struct moments shares[SIDE_COUNT]; /* of each run's total */
};

struct experiment {
    size_t runs[SIDE_COUNT];
    struct moments totals[SIDE_COUNT];
    double samples[SIDE_COUNT];
    double drift; /* by how much two runs of one build may differ, as a fraction: two standard deviations */
    bool shares_only; /* the new runs are scaled to the old ones' total */
};

struct change {
    double before; /* means of one run */
    double after;
    bool is_significant;
};

static inline void moments_add(struct moments *moments, double value)
{
    moments->sum += value;
    moments->squares += value * value;
}

struct change change_of_whole(const struct experiment *experiment);

/* The least growth, in whole percent, that would stand out; 0 when not even a doubling would. */
struct resolution {
    unsigned of_whole;
    unsigned of_half; /* in a function with half of the old runs' cost */
};
struct resolution resolution_of(const struct experiment *experiment);

/* The cost's mean share of both sides. */
double cost_share(const struct experiment *experiment, const struct cost *cost);
/* `family` is the sum of cost_share over all costs that are tested together. If nothing has changed, the
 * chance that any of them is called significant is at most 5%. */
struct change change_of_cost(const struct experiment *experiment, const struct cost *cost, double family);
