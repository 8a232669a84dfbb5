/* The sums by which a recording is judged: each event's samples, how many of their stacks are whole, why the
 * others were cut, and what was lost. The recorder, `top` and the readers all fill one, so they give the same
 * figures. It outlasts the catalog's segments. Zeroed, it is empty. */
#pragma once

#include "decode/model/event.h"

#define NO_EVENT UINT32_MAX

struct amount {
    uint64_t samples;
    uint64_t period; /* the sum of the samples' periods */
};

struct event_tally {
    struct amount all;
    struct amount cut;
    bool has_callers; /* some stack has more than one frame */
};

struct cut_tally {
    uint32_t event_type;
    unsigned reason;
    const char *file; /* that holds the outermost frame, or "" */
    uint32_t depth;   /* of the deepest */
    struct amount amount;
    double percent; /* of its event; sample_tally_sort_cuts sets it */
};

struct pauses {
    uint64_t time;  /* in those that have ended */
    uint64_t since; /* the last one's start */
    bool has_markers;
    bool is_paused;
};

struct sample_tally {
    VEC(struct event_tally) events; /* by event type */
    VEC(struct cut_tally) cuts;
    uint64_t samples; /* of all events together */
    uint64_t lost;
    uint64_t throttles;
    uint64_t spans;
    uint64_t blocks; /* that were sampled in the heap */
    struct pauses pauses;
    struct map cut_index;
    struct arena names;
};

/* These three give false when memory runs out. `file` matters only for a cut stack. */
bool sample_tally_add_event(struct sample_tally *tally, const struct catalog *catalog,
                            const struct event *event);
bool sample_tally_add_stack(struct sample_tally *tally, uint32_t event_type, const struct stack *stack,
                            const char *file, struct amount amount);
/* Puts the largest share first. */
bool sample_tally_sort_cuts(struct sample_tally *tally);
void sample_tally_free(struct sample_tally *tally);

void pauses_note_marker(struct pauses *pauses, const struct catalog *catalog, const struct event *marker);

/* The first event with samples, unless it is of waits and another has samples; NO_EVENT without any. */
uint32_t sample_tally_main_event(const struct sample_tally *tally, const struct catalog *catalog);

/* The weight that a view shows: an event's periods, to which wall time adds the waits. */
struct weighing {
    uint32_t event_type;
    uint32_t wait_type; /* or NO_EVENT */
    double scale;       /* from the event's periods to the waits'; unused without waits */
    bool counts_samples;
};

/* The share of that weight whose stacks are whole, rounded down to a tenth, so that 100 means all. It is
 * negative where no call graphs were recorded. */
double sample_tally_complete_percent(const struct sample_tally *tally, const struct catalog *catalog,
                                     const struct weighing *weighing);

static inline struct weighing weighing_of_event(uint32_t event_type)
{
    return (struct weighing){.event_type = event_type, .wait_type = NO_EVENT};
}

static inline void amount_add(struct amount *sum, struct amount amount)
{
    sum->samples += amount.samples;
    sum->period += amount.period;
}
