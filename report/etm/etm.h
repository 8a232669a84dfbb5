/* The views of `eprof etm`, and what they share with the compiler profiles of `eprof export`. */
#pragma once

#include "base/output.h"
#include "decode/etm/counts.h"
#include "decode/etm/session.h"
#include "report/profile/inputs.h"

enum etm_call_order {
    BY_TOTAL,
    BY_SELF,
    BY_CALLS,
    BY_TIME
};

struct etm_settings {
    struct number_option buffer;
    struct number_option threads;
    const char *output;
    bool symbols;
    bool lcov;
    bool json;
    bool list;
    struct number_option sort; /* an enum etm_call_order */
    struct input_settings input;
};

/* One reading of all the inputs. */
struct etm_reading {
    struct inputs *inputs;
    struct etm_options options;
    struct etm_observer observer;
    /* Where the counts that a recording stores, and its branch stacks, go. NULL if only trace will do. */
    struct counts *counts;
    bool takes_branch_stacks;
    struct etm_totals totals; /* the result */
};

/* Fails if an input has nothing that the reading can use. */
enum status etm_read(struct etm_reading *reading, struct error *error);

/* The reading has its inputs and options. */
typedef enum status etm_view(FILE *out, struct etm_reading *reading, const struct etm_settings *settings,
                             struct error *error);
etm_view etm_list_packets, etm_list_ranges, etm_show_count, etm_show_calls, etm_show_coverage;

/* Appends a function's demangled name, "libx.so+0x1234" for one that has none, or "[libx.so]" without one. */
void etm_append_function(struct buffer *out, const struct catalog *catalog, uint32_t image, function_id id);
