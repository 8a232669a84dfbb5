/* The parts of `eprof report`. */
#pragma once

#include "report/profile/keyed_sums.h"
#include "report/profile/profile.h"
#include "report/text/table.h"

/* What a view adds up: one event's periods, or wall time, which is on-CPU and off-CPU time together. */
struct measure {
    const struct profile *profile;
    uint32_t event;
    uint32_t off_cpu_event; /* NO_EVENT except for wall time */
    bool counts_samples;    /* the recording has no periods */
    enum period_unit unit;
    bool omits_idle;     /* the idle task counts only in `total` */
    struct amount total; /* in the measure's unit */
};

struct measure measure_of_event(const struct profile *profile, uint32_t event);
/* False unless the profile has samples of waits, or of the wall clock. */
bool measure_of_wall_time(const struct profile *profile, struct measure *measure);
/* The weight's amount in the measure's unit; zero for a weight of another event. */
struct amount measure_weight(const struct measure *measure, const struct weight *weight);
/* The node whose function a table charges. Every thread blocks in the scheduler, so blocked time goes to the
 * function that entered the kernel. */
node_id node_to_charge(const struct profile *profile, const struct weight *weight);
/* Each node's own value, for the caller to free; NULL when memory runs out. */
uint64_t *measure_nodes(const struct measure *measure);

/* How much of a list to show. */
struct view_limits {
    double percent;
    size_t rows; /* 0 for all */
};

enum sort_key {
    SORT_COMM,
    SORT_PID,
    SORT_TID,
    SORT_CPU,
    SORT_CLUSTER,
    SORT_INPUT,
    SORT_DSO, /* from here on, keys are about a frame */
    SORT_SYMBOL,
    SORT_SRCFILE,
    SORT_SRCLINE,
    SORT_KEY_COUNT
};

struct flat_options {
    enum sort_key keys[SORT_KEY_COUNT];
    size_t key_count;
    uint32_t key_mask; /* a bit for each of `keys` */
    bool by_total;
    bool hides_total;
    bool shows_all_events; /* a column of each one's self share */
    bool is_csv;
    struct view_limits limits;
};

/* Takes perf's names of sort keys, with commas between them. */
enum status flat_parse_keys(struct flat_options *options, const char *text, struct error *error);
bool flat_has_key(const struct flat_options *options, enum sort_key key);
/* Prints a row for each combination of the keys. A total counts a sample once, however deep its recursion. */
enum status flat_print(const struct terminal *terminal, const struct measure *measure,
                       const struct flat_options *options, const char *title, struct error *error);

struct tree_options {
    bool is_bottom_up;
    const char *function; /* the root; NULL for all stacks */
    bool keeps_recursion;
    struct view_limits limits; /* `rows` is a target, which the hottest path may exceed */
};

enum status tree_print(const struct terminal *terminal, const struct measure *measure,
                       const struct tree_options *options, struct error *error);

/* The memory accesses and branches, which a profile's weights do not keep. Zero it, and set `profile`. */
struct details {
    struct profile *profile;
    bool has_accesses;
    bool has_branches;
    bool keeps_accesses;
    bool keeps_branches;
    struct keyed_sums accesses;    /* by frame and data source */
    struct keyed_sums cache_lines; /* by process and address */
    struct keyed_sums edges;       /* by both frames, and the branch's aspects */
};

/* What the tables of memory accesses, or of branches, have in common: their columns of numbers. */
struct detail_view {
    const struct terminal *terminal;
    struct details *details;
    size_t rows;
    void (*add_columns)(struct table *table, const struct detail_view *view);
    void (*add_sums)(struct table *table, const struct detail_view *view, const uint64_t *sums);
    struct keyed_row all;
};
/* Prints and frees `kinds`, whose second keys are catalog strings. Prints nothing if they are all empty. */
enum status details_print_kinds(const struct detail_view *view, struct keyed_sums *kinds, size_t by,
                                const char *title, struct error *error);

void memory_note_sample(struct details *details, const struct event *event);
enum status memory_print(const struct terminal *terminal, struct details *details, size_t rows,
                         struct error *error);
void branches_note_sample(struct details *details, const struct event *event);
enum status branches_print(const struct terminal *terminal, struct details *details, size_t rows,
                           struct error *error);

/* For a profile that has a heap. `rows` is 0 for the usual number of stacks. */
enum status heap_summary_print(const struct terminal *terminal, struct profile *profile, size_t rows,
                               struct error *error);
/* Two standard deviations of bytes, as in "+-1.50 MiB"; "" for none. */
struct short_text margin_text(double variance);

/* Prints it as an item of a list. */
void finding_print(const struct terminal *terminal, const struct finding *finding);
/* The share of the measure whose stacks are whole; negative without call graphs. */
double measure_complete_percent(const struct measure *measure);
/* Prints what a reader should know before trusting the profile, and what to try next. */
enum status hints_print(const struct terminal *terminal, const struct measure *measure,
                        const struct details *details, struct error *error);
/* The first prints only what a reader should know. The second says that on stderr, beside JSON. */
void hints_print_doubts(const struct terminal *terminal, const struct profile *profile);
void hints_warn(const struct profile *profile);
