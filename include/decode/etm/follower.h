/* Follows committed packets through the program's code, and gives the ranges that ran.
 *
 * Ranges leave in batches of steps, and the rarer things between them as elements, in their true order. */
#pragma once

#include "base/error.h"
#include "decode/etm/totals.h"

struct etm_step {
    struct etm_block *block; /* valid only while the batch is being handled */
    bool taken;              /* its last instruction passed its condition */
};

enum etm_element_kind {
    ELEMENT_LOSS,      /* trace is missing from here on */
    ELEMENT_RESUME,    /* what comes next need not follow from what came last; value: 1 if trace was lost */
    ELEMENT_GAP,       /* the flow went to `place` and cannot be followed; value: an enum etm_gap_cause */
    ELEMENT_END,       /* of the stream */
    ELEMENT_EXCEPTION, /* value: its type; place: where it will return to */
    ELEMENT_PATHLESS,  /* value: a number of instructions that ran, on an unknown path */
    ELEMENT_TIMESTAMP, /* value: in the trace's own ticks */
    ELEMENT_CYCLES,    /* value: since the last such element */
    ELEMENT_EVENT,     /* value: a bit for each of the unit's events */
    ELEMENT_INSTRUMENTATION, /* value: the operand of TRCIT */
    ELEMENT_TRANSACTION_START,
    ELEMENT_TRANSACTION_COMMIT,
    ELEMENT_TRANSACTION_FAIL
};

struct etm_element {
    enum etm_element_kind kind;
    uint64_t value;
    struct etm_place place;
    bool is_kernel; /* of the place */
};

/* Either function may be NULL. A failure stops the decoder, which returns it. */
struct etm_output {
    enum status (*steps)(void *context, const struct etm_step *steps, size_t count);
    enum status (*element)(void *context, const struct etm_element *element);
    void *context;
};

enum {
    ETM_BATCH_SIZE = 512,
    ETM_MAX_ATOMS = 64, /* the most that are followed at once */
    ETM_RETURN_STACK_SIZE = 16
};

/* What the decoders on one thread share. A zeroed engine is ready. */
struct etm_engine {
    struct etm_blocks blocks;
    size_t step_count;
    uint32_t edges[ETM_BATCH_SIZE + ETM_MAX_ATOMS];
    struct etm_step steps[ETM_BATCH_SIZE + ETM_MAX_ATOMS];
};

/* Where the traced core is. */
struct etm_position {
    uint64_t address;                        /* with bit 0 set for Thumb */
    uint64_t fall_through;                   /* after an indirect branch whose target has not come; or 0 */
    uint64_t returns[ETM_RETURN_STACK_SIZE]; /* tagged like `address`, the newest last */
    struct etm_context context;
    uint32_t space;
    uint8_t return_count;
    bool is_known;
    bool has_resumed;    /* the space is chosen, and no ELEMENT_RESUME is due */
    bool was_broken;     /* an ELEMENT_RESUME is due */
    bool was_lost;       /* that ELEMENT_RESUME must tell of a loss */
    bool may_return;     /* the return stack has the address, unless a packet gives one */
    bool awaits_address; /* since a trace info packet: the return stack is not in use yet */
};

struct etm_follower {
    const struct etm_config *config;
    struct etm_engine *engine;
    struct etm_memory memory;
    struct etm_output output;
    struct etm_totals *totals;
    enum status status;
    struct etm_position position;
    struct etm_view view;
    uint64_t salt;
};

void etm_follow_packet(struct etm_follower *follower, const struct etm_packet *packet);
/* Follows atom and address packets straight from their bytes, and stops before any other. */
void etm_follow_bytes(struct etm_follower *follower, struct etm_compression *compression,
                      struct cursor *input);
/* Forgets the position, because trace is missing. */
void etm_follow_loss(struct etm_follower *follower);
void etm_follow_end(struct etm_follower *follower);
/* Hands over the steps that wait in the engine. */
void etm_follow_flush(struct etm_follower *follower);
bool etm_positions_equal(const struct etm_position *a, const struct etm_position *b);
