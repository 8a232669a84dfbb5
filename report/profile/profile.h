/* All inputs, filtered and merged: what every view and exporter draws from. Its memory grows with the
 * number of distinct stacks, and with the number of samples only when a timeline is asked for. */
#pragma once

#include "decode/model/coverage.h"
#include "decode/model/findings.h"
#include "report/profile/activity.h"
#include "report/profile/filter.h"
#include "report/profile/heap.h"
#include "report/profile/processes.h"
#include "report/profile/task_table.h"

struct profile_settings {
    struct input_settings input;
    struct filter_settings filter;
    struct label_settings labels;
};

/* The members of a struct verb that describe its options: its own, then those that all reading verbs share.
 * Its settings are of `type`, which has a struct profile_settings named `profile`. */
// clang-format off
#define PROFILE_VERB_OPTIONS(type, title, options)                   \
    .settings_size = sizeof(type),                                   \
    .groups = (const struct option_group[]){                         \
        {title, options, 0},                                         \
        {"Input", input_options, offsetof(type, profile.input)},     \
        {"Filters", filter_options, offsetof(type, profile.filter)}, \
        {"Names", label_options, offsetof(type, profile.labels)},    \
        {0}}
// clang-format on

struct profile;

/* What a view needs beyond weights by event, thread and path. */
struct profile_needs {
    bool timeline;
    bool activity;
    bool processes;
    bool wall_time;   /* adds the samples of running_time_stage */
    bool skips_aux;   /* the observer gets AUX events, which do not become samples */
    bool splits_idle; /* see idle_stage */
    bool by_cpu;
    bool by_input;
    bool by_address;        /* by the catalog's stack, which keeps offsets, as well as by path */
    bool keeps_groups;      /* the counters that were read with a sample stay in it */
    bool keeps_all_records; /* the filters apply only to samples, spans and heap changes */
    /* Sees each event that passes the filters on events, threads, CPUs and time. */
    struct event_sink observer;
    /* Runs when the weights are by stack, and no frame has a label yet. Gives false when memory runs out. */
    bool (*before_labels)(struct profile *profile);
};

/* The samples that share an event type, a thread and a path. A counter that was read with each sample
 * has weights of its own, whose periods are its increases. */
struct weight {
    uint32_t event_type;
    thread_id thread;
    uint32_t cpu;   /* NO_CPU unless by_cpu */
    uint32_t input; /* 0 unless by_input */
    stack_id stack; /* unless by_address, just one of the stacks that have this path */
    node_id node;   /* in the profile's tree; never the root */
    struct amount amount;
};

/* A time counts from the start of its input file, so merged inputs overlap. */
struct timed_sample {
    uint64_t time;
    uint64_t period;
    uint32_t weight; /* its index: the event, the thread and the stack are there */
    uint32_t cpu;
};

struct marker {
    uint64_t time;
    const char *text;
};

struct gauge {
    enum gauge_kind kind;
    const char *name;
    uint32_t input;
    int64_t lowest;
    int64_t highest;
    double sum;
    uint64_t readings;
};

struct quality {
    uint64_t samples;    /* of all events together, after the filters */
    uint64_t lost;       /* records, and stretches of instruction trace */
    uint64_t trace_gaps; /* the stretches among those */
    uint64_t throttles;
    bool finished;
    struct sample_tally tally; /* after the filters, with its cuts sorted */
    struct findings findings;
    struct coverage coverage; /* of all inputs together */
    struct string_table notes;
    VEC(struct marker) markers;
    VEC(struct gauge) gauges;
    struct map gauge_index;
    struct string_table texts; /* of the markers and gauges */
};

/* A profile must not move once it is loaded. */
struct profile {
    struct inputs inputs; /* with the catalog */
    struct filter filter;
    struct labels labels;
    struct task_table tasks;
    struct call_tree tree; /* may hold nodes that no weight refers to */
    VEC(struct weight) weights;
    VEC(struct timed_sample) timeline; /* in time order */
    struct activity activity;
    struct process_list processes;
    struct heap heap;
    VEC(struct amount) totals;     /* by event type */
    VEC(struct amount) unfiltered; /* the same before the filters, without the counters of group reads */
    /* The first event type with samples, preferring the heap, and then those that were sampled on the CPU. If
     * no type has samples it is 0, which may not exist. */
    uint32_t main_event;
    uint32_t off_cpu_event; /* or NO_EVENT */
    uint64_t duration;      /* of the longest input */
    struct quality quality;
};

/* Call profile_free even when it fails. */
enum status profile_load(struct profile *profile, const struct profile_settings *settings,
                         const struct profile_needs *needs, struct invocation *invocation);
/* The first step of profile_load, for a verb that adds nothing up and goes on with profile_replay. */
enum status profile_open(struct profile *profile, const struct profile_settings *settings,
                         struct invocation *invocation);
/* Gives the observer the events that pass all the filters. */
enum status profile_replay(struct profile *profile, const struct profile_needs *needs, struct error *error);
/* The same for the present recording alone, within inputs_each, and without filter_check. */
enum status profile_replay_input(struct profile *profile, const struct profile_needs *needs,
                                 struct error *error);
/* Empties the catalog, and all that refers to it, so that the next recording is read as if it were the first.
 */
enum status profile_forget(struct profile *profile, struct error *error);
void profile_free(struct profile *profile);

/* Fails, with the likely cause, when no sample is left. */
enum status profile_require_samples(const struct profile *profile, struct error *error);

/* Of a weight of the heap, or else 0. Its blocks and variance are in proportion to those of one of its
 * stacks. */
struct heap_amount weight_heap_amount(const struct profile *profile, const struct weight *weight);

/* The thread's name, or "[unknown]". */
const char *thread_name(const struct catalog *catalog, thread_id thread);

static inline const struct event_type *profile_event(const struct profile *profile, uint32_t event_type)
{
    return &profile->inputs.catalog.event_types.items[event_type];
}

/* Whether the event has samples, and is more than a part of wall time. */
static inline bool profile_shows_event(const struct profile *profile, uint32_t event_type)
{
    return profile->totals.items[event_type].samples &&
           profile_event(profile, event_type)->kind != TYPE_RUNNING;
}

static inline uint32_t profile_task_id(const struct profile *profile, thread_id thread, enum task_level level)
{
    return task_table_find(&profile->tasks, thread, level)->distinct_id;
}

/* The stack's node in the call tree, which is added if need be; the root for no stack. */
static inline node_id profile_node(struct profile *profile, stack_id stack)
{
    return stack ? call_tree_of_stack(&profile->tree, &profile->labels, stack) : 0;
}

/* Tells stderr what makes the loaded or replayed profile less than it seems: missing CPU time, pauses,
 * losses, a command that failed. For the verbs whose output has no place for that. */
void quality_warn(const struct profile *profile);

/* For the loader: reads the present recording through the stages. */
enum status profile_read(struct profile *profile, const struct profile_needs *needs,
                         const struct event_sink *sink, struct error *error);
/* For the loader: these three give false when memory runs out. */
bool quality_note_event(struct quality *quality, const struct inputs *inputs, const struct event *event);
bool quality_count_stacks(struct profile *profile);
bool quality_conclude(struct profile *profile);
/* Adds the findings on each file as a whole. Its settings are the profile. */
extern const struct stage review_stage;
void quality_free(struct quality *quality);
