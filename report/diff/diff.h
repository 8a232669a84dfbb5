/* Two sets of recordings, compared by function and by call path. */
#pragma once

#include "report/diff/change.h"
#include "report/profile/recursion.h"
#include "report/views/views.h"

struct changes {
    VEC(struct change);
};

/* One recording. */
struct run {
    const struct input *input;
    enum side side;
    struct amount total;  /* in the measure */
    uint64_t all_samples; /* of every event; a timed span counts as one */
    uint64_t lost;
    uint64_t off_cpu_time;
};

/* The gravest last. */
enum outcome {
    OUTCOME_PASS,
    OUTCOME_REGRESSION,
    OUTCOME_TROUBLE /* the runs cannot be compared */
};

struct judgement {
    enum outcome outcome;
    struct error reason;
};

/* Zero it, and set the experiment's drift and shares_only. */
struct comparison {
    struct profile *profile; /* loaded by input; the old runs come first */
    VEC(struct run) runs;
    struct measure measure;
    struct experiment experiment;
    struct change whole;
    struct resolution resolution;
    struct folded_tree folded;
    struct changes of_labels; /* their own cost */
    struct changes of_paths;  /* by node of the folded tree, with callees */
    struct judgement endings; /* a pass if the runs ended alike */
    bool names_differ;        /* code that has names on one side seems to lack them on the other */
    struct string_table warnings;
};

/* For profile_needs: decides which libraries of the two sides are the same, where no names tell. */
bool match_libraries(struct profile *profile);

/* These four are called in this order. The first gives false when memory runs out. */
bool comparison_list_runs(struct comparison *comparison, struct profile *profile);
void comparison_judge_endings(struct comparison *comparison);
enum status compare_runs(struct comparison *comparison, bool wall, struct error *error);
/* Adds a warning for each thing, other than the builds, that may have changed the figures. */
void comparison_check_conditions(struct comparison *comparison);
void comparison_free(struct comparison *comparison);

void comparison_warn(struct comparison *comparison, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Passes if the runs ended alike, and are whole enough for --fail-above `limit`. */
struct judgement comparison_judge_runs(const struct comparison *comparison, double limit);
/* Judges by --fail-above `limit`, and warns if so small a change could not have been seen. */
struct judgement comparison_apply_gate(struct comparison *comparison, double limit);

/* The change in percent of the old cost; infinite for something new. */
double change_percent(struct change change);
/* "slower", "faster" or "noise". */
const char *change_verdict(struct change change);
/* The event's name, or "wall time". */
const char *comparison_subject(const struct comparison *comparison);

/* Each row's key is a label, or a node of the folded tree. Significant changes come first, then the greatest.
 */
void comparison_rank_functions(const struct comparison *comparison, struct keyed_sums *ranking);
/* Ranks only the significant paths that no longer path explains. */
void comparison_rank_paths(const struct comparison *comparison, struct keyed_sums *ranking);
/* A sentence, in lower case and without a full stop, on how large a change could have been seen. */
struct resolution_text {
    char text[256];
};
struct resolution_text comparison_describe_resolution(const struct comparison *comparison);

/* `rows` is 0 for all. */
enum status comparison_print(const struct terminal *terminal, const struct comparison *comparison,
                             size_t rows, struct error *error);
enum status comparison_print_csv(FILE *out, const struct comparison *comparison, struct error *error);
/* `gate` is NULL without --fail-above. */
enum status comparison_print_json(FILE *out, const struct comparison *comparison,
                                  const struct judgement *gate, struct error *error);
struct comparison_title {
    char text[416];
};
struct comparison_title comparison_title(const struct comparison *comparison);
enum status comparison_write_svg(FILE *out, const struct comparison *comparison, struct error *error);
/* `profile` is the comparison's. */
enum status comparison_write_html(FILE *out, const struct comparison *comparison, struct profile *profile,
                                  struct error *error);

/* The words for scripts. */
extern const char *const outcome_names[];

struct span_diff_options {
    bool is_json;
    bool has_limit;
    double limit;
};
/* In place of compare_runs, for a profile with its activity: prints how the spans changed, and sets the gate.
 */
enum status compare_spans(const struct comparison *comparison, const struct span_diff_options *options,
                          struct judgement *gate, struct error *error);
