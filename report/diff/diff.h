/* Two sets of recordings, compared by function and by call path. */
#pragma once

#include "report/diff/change.h"
#include "report/profile/recursion.h"
#include "report/views/views.h"

struct changes {
    VEC(struct change);
};

struct comparison {
    const struct profile *profile; /* loaded by input; the old runs come first */
    struct measure measure;
    struct experiment experiment;
    struct change whole;
    struct folded_tree folded;
    struct changes of_labels; /* their own cost */
    struct changes of_paths;  /* by node of the folded tree, with callees */
};

/* Takes the numbers of runs, the drift and shares_only from `plan`. Call comparison_free even when it fails.
 */
enum status compare_runs(struct comparison *comparison, const struct profile *profile,
                         const struct experiment *plan, struct error *error);
void comparison_free(struct comparison *comparison);

/* The change in percent of the old cost; infinite for something new. */
double change_percent(struct change change);

/* `rows` is 0 for all. */
enum status comparison_print(const struct terminal *terminal, const struct comparison *comparison,
                             size_t rows, struct error *error);
enum status comparison_print_csv(FILE *out, const struct comparison *comparison, struct error *error);
enum status comparison_write_svg(FILE *out, const struct comparison *comparison, struct error *error);
