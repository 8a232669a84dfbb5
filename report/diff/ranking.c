/* Which changes a comparison shows, and in what order. */
#include "report/diff/diff.h"

#include <math.h>

enum {
    /* A path is left out when a longer one accounts for this much of its change. */
    EXPLAINED_PERCENT = 75
};

static void rank(struct keyed_sums *ranking, uint32_t id, struct change change)
{
    const uint64_t size = fmin(fabs(change.after - change.before), 0x1p63);
    KEYED_SUMS_ADD(ranking, {id}, {size, change.is_significant});
}

void comparison_rank_functions(const struct comparison *comparison, struct keyed_sums *ranking)
{
    for (label_id id = 0; id < comparison->of_labels.count; id++)
        if (comparison->of_labels.items[id].before > 0 || comparison->of_labels.items[id].after > 0)
            rank(ranking, id, comparison->of_labels.items[id]);
    keyed_sums_sort(ranking, 1);
}

void comparison_rank_paths(const struct comparison *comparison, struct keyed_sums *ranking)
{
    const struct call_tree *tree = &comparison->folded.tree;
    double *longer = calloc(tree->count, sizeof *longer); /* the changes that are shown beneath each node */
    ranking->failed |= !longer;
    for (node_id node = tree->count - 1; longer && node > 0; node--) {
        const struct change change = comparison->of_paths.items[node];
        const double difference = change.after - change.before;
        if (change.is_significant && 100 * longer[node] / difference < EXPLAINED_PERCENT) {
            rank(ranking, node, change);
            longer[node] = difference;
        }
        longer[tree->items[node].parent] += longer[node];
    }
    free(longer);
    keyed_sums_sort(ranking, 1);
}
