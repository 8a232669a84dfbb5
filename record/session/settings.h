/* The options of `record`, which `top` shares, and the plan that they come to. */
#pragma once

#include "base/command.h"
#include "decode/unwind/unwind.h"
#include "record/events/spec.h"
#include "record/flight/flight_plan.h"
#include "record/targets.h"

struct target_settings {
    struct text_list processes;
    struct text_list threads;
    bool all_cpus;
    const char *cpus;
    bool no_inherit;
    bool threads_only;
    struct number_option duration;
    struct number_option delay_ms;
    bool paused;
};

struct sampling_settings {
    struct text_list events;
    struct number_option frequency;
    struct number_option period;
    bool call_graphs; /* -g, which is the default */
    const char *call_graph;
    bool wall;
    bool off_cpu;
    const char *ring_size;
};

struct detail_settings {
    bool data_addresses;
    bool weights;
    bool physical_addresses;
    bool any_branch;
    const char *branch_filter;
    const char *user_registers;
    const char *interrupt_registers;
    bool switch_events;
    bool namespaces;
    bool cgroups;
};

struct etm_record_settings {
    const char *mode;
    const char *snapshot;
    const char *trigger;
    struct number_option trigger_limit;
    struct text_list filters;
    const char *aux_sample;
    bool per_thread;
    struct number_option flush_ms;
};

struct span_settings {
    struct text_list spans;
    bool marks;
    bool syscalls;
};

struct record_settings {
    struct target_settings target;
    struct sampling_settings sampling;
    struct detail_settings detail;
    struct etm_record_settings etm;
    struct span_settings span;
    struct flight_settings flight;
    const char *heap;
};

extern const struct option_spec target_options[];
extern const struct option_spec sampling_options[];
extern const struct option_spec detail_options[];
extern const struct option_spec etm_record_options[];
extern const struct option_spec span_options[];
extern const struct option_spec heap_options[];

/* What becomes of instruction trace. */
enum etm_mode {
    ETM_OFF,
    ETM_CONTINUOUS,
    ETM_COUNTS,
    ETM_SNAPSHOTS,
    ETM_IN_SAMPLES
};

enum record_scope {
    SCOPE_COMMAND,
    SCOPE_TARGETS,
    SCOPE_SYSTEM
};

struct record_plan {
    const struct record_settings *settings;
    char *const *command; /* or NULL; beside targets or whole CPUs it only says how long to record */
    enum record_scope scope;
    struct target_list targets;
    cpu_set_t cpus;
    enum unwind_mode mode;
    bool defers_chains;
    uint32_t stack_size; /* 0 to follow the ring's size */
    uint64_t frequency;  /* 0 when there is a period */
    uint64_t ring_size;  /* this and aux_size are in bytes, or 0 to let the sampler choose */
    uint64_t aux_size;
    bool starts_paused;
    bool inherits;
    bool has_spans;
    uint32_t heap_interval; /* 0 without --heap */
    bool follows_waits;     /* by --off-cpu, or by an option that implies it */
    struct flight_plan flight;
    enum etm_mode etm;
    uint32_t aux_sample_size; /* from --aux-sample */
};

/* Checks the options against each other and finds the targets. Free the plan even when it fails. */
enum status record_plan_make(struct record_plan *plan, const struct record_settings *settings,
                             char *const *command, struct error *error);
void record_plan_free(struct record_plan *plan);
/* Whether the text of some -e holds `part`. */
bool record_plan_mentions(const struct record_plan *plan, const char *part);
/* Whether the user asked for context switches, which hardware trace needs in any case. */
bool record_plan_keeps_switches(const struct record_plan *plan);
/* The program that is recorded, or NULL for whole CPUs. `space` may hold the result. */
const char *record_plan_program(const struct record_plan *plan, char space[static 32]);
extern const char *const unwind_mode_names[];
