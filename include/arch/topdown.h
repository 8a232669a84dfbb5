/* The first level of Arm's top-down method: each slot of each cycle either stalled, in the front end or the
 * back end, or took an operation, which then retired or was thrown away. The formulas are those of Arm's
 * telemetry specifications where a core has one, and otherwise the architecture's generic ones. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum topdown_input {
    INPUT_CYCLES,
    INPUT_FRONTEND_SLOTS,
    INPUT_BACKEND_SLOTS,
    INPUT_STALLED_SLOTS,
    INPUT_ISSUED,
    INPUT_RETIRED,
    INPUT_MISPREDICTIONS,
    INPUT_FLUSH_CYCLES,
    INPUT_SLEEPING_CYCLES, /* in WFI or WFE, but clocked to answer a snoop */
    INPUT_COUNT
};

enum topdown_share {
    SHARE_FRONTEND,
    SHARE_BACKEND,
    SHARE_BAD_SPECULATION,
    SHARE_RETIRING,
    SHARE_COUNT
};

enum {
    MAX_STALL_EVENTS = 9
};

struct named_event {
    uint16_t number;
    const char *name;
};

/* One model of core. */
struct topdown_core {
    uint16_t part;
    uint8_t slots; /* 0 for a core that has no specification of its own */
    /* Of the cycles that a misprediction costs, those that are counted as each end's stalls. */
    uint8_t frontend_penalty;
    uint8_t backend_penalty;
    bool counts_flushes;
    bool sleeps_in_frontend; /* its sleeping cycles are counted as stalls there, and as flushes */
    bool sleeps_in_backend;
    bool counts_extra_slot; /* an erratum: one more slot seems to stall in the front end, in every cycle */
};

struct topdown_result {
    double shares[SHARE_COUNT]; /* of 1 */
    unsigned slots;
    double accounted; /* the stalled slots and the operations, as a share of all slots; 1 on a sound core */
};

/* `midr` may be 0, for an unknown core. */
struct topdown_core topdown_core_of(uint64_t midr);
/* The event behind an input, or NULL if this core's formulas do without it. */
const struct named_event *topdown_event(const struct topdown_core *core, enum topdown_input input);
/* Events that count whole cycles of stall, for a core that counts no slots. A NULL name ends the list.
 * `are_common` tells whether they are the architecture's, which a PMU lists if it has them. */
const struct named_event *topdown_stall_events(uint64_t midr, bool *are_common);
/* With 0 for `slots`, takes their number from the counts. False when the core has counted no slots. */
bool topdown_compute(const struct topdown_core *core, unsigned slots, const double counts[INPUT_COUNT],
                     struct topdown_result *result);
