/* The options of the flight recorder, and what they come to. */
#pragma once

#include "base/command.h"
#include "decode/model/slowness.h"

struct flight_settings {
    const char *keep;
    struct text_list save_on;
    const char *max_size;
};
extern const struct option_spec flight_options[];

/* Times are in nanoseconds, and 0 stands for an option that was not given. */
struct flight_plan {
    uint64_t keep;
    uint64_t max_size;
    bool on_crash;
    bool on_exit;
    uint64_t interval;
    uint64_t longest_wait;
    VEC(struct span_condition) spans;
    VEC(char *) calls; /* each is FUNCTION[@FILE] */
};

/* `has_spans` tells whether any are recorded. Free the plan even when it fails. */
enum status flight_plan_make(struct flight_plan *plan, const struct flight_settings *settings, bool has_spans,
                             struct error *error);
void flight_plan_free(struct flight_plan *plan);
