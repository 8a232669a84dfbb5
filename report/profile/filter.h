/* Which samples a reading verb looks at. A sample must pass every option that is given, and passes an
 * option by matching any item of its comma-separated list. Names may hold the wildcards * and ?. */
#pragma once

#include "report/profile/activity.h"
#include "report/profile/call_tree.h"
#include "report/profile/inputs.h"
#include "report/profile/patterns.h"
#include "report/profile/span_filter.h"

struct filter_settings {
    struct text_list events, pids, tids, comms, cpus, clusters;
    struct text_list libraries, symbols, focus, ignore;
    const char *time;
    struct text_list spans;
    bool descendants;
};
extern const struct option_spec filter_options[];

struct number_range {
    uint64_t first;
    uint64_t last;
};

struct number_ranges {
    VEC(struct number_range);
};

struct time_bound {
    uint64_t time;
    bool given;
    bool is_relative;
};

/* Remembers a verdict for each id: 0 until it is known. */
struct verdicts {
    VEC(uint8_t);
};

struct filter {
    struct filter_settings settings;
    const struct inputs *inputs;
    bool by_event; /* some option is about threads, CPUs, time or spans */
    bool by_stack;
    bool keeps_records; /* only samples, spans and heap changes are filtered */
    bool failed;        /* memory ran out */
    struct number_ranges pids, tids, cpus;
    struct time_bound from, to;
    struct span_filter spans;
    struct map parents; /* under --descendants: by pid, the parent's plus 1 */
    struct map chosen;  /* the pids that --pid and --comms have named so far */
    struct verdicts of_event_types, of_threads, of_cpus, of_labels, of_nodes;
};

/* Call filter_free even when it fails. */
enum status filter_init(struct filter *filter, const struct filter_settings *settings,
                        const struct inputs *inputs, struct error *error);
void filter_free(struct filter *filter);

static inline bool filter_is_active(const struct filter *filter)
{
    return filter->by_event || filter->by_stack || filter->settings.events.count;
}

/* Filters by event, thread, CPU and time, and clips each wait to the range of --time. An event other than a
 * sample passes the options about what it lacks. The stage's settings are the filter. */
extern const struct stage filter_stage;
/* For a stage that stands before that one: whether the thread passes in some of that time, which is then
 * narrowed to its first and last moments that do. */
bool filter_narrow(struct filter *filter, thread_id thread, uint64_t *start, uint64_t *end);
bool filter_passes_thread(struct filter *filter, thread_id thread);
/* That of --time, on the clock of the recording that is being read. */
struct interval filter_time_range(const struct filter *filter);
/* Call it before each recording. */
enum status filter_prepare(struct filter *filter, struct source *source, struct error *error);
/* These two filter by library and function. They are no part of the stage, because JIT code may be named only
 * after its samples. Always give them the same tree. */
bool filter_passes_path(struct filter *filter, const struct call_tree *tree, const struct labels *labels,
                        node_id node);
bool filter_passes_stack(struct filter *filter, struct call_tree *tree, struct labels *labels,
                         stack_id stack);
/* After reading: fails when --event, --cluster or --in-span names none that the inputs have. */
enum status filter_check(struct filter *filter, struct error *error);

/* The value of an option, such as 0.5 or 10%. */
enum status parse_percent(const char *option, const char *text, double *percent, struct error *error);

/* The name of the cluster that holds `cpu`; empty when FACT_CLUSTERS, given as `clusters`, does not tell. */
struct bytes cluster_of_cpu(const char *clusters, uint32_t cpu);
