/* The statistics of a decode. Every byte of trace is counted in exactly one class. */
#pragma once

#include "decode/etm/blocks.h"

enum etm_byte_class {
    BYTES_DECODED,
    BYTES_FRAMING,     /* the formatter's own bytes, and padding */
    BYTES_BEFORE_SYNC, /* the trace starts in mid-stream, as a buffer that has wrapped does */
    BYTES_DAMAGED,     /* from a packet that makes no sense up to the next sync point */
    BYTES_OVERFLOW,    /* from an overflow or a discard up to the next sync point */
    BYTES_CUT,         /* the start of a packet, at the end of a buffer */
    BYTES_UNSUPPORTED, /* another protocol */
    BYTES_NO_UNIT,     /* a trace ID that no trace unit is known to have */
    BYTE_CLASS_COUNT
};

enum etm_gap_cause {
    GAP_NO_CODE,
    GAP_WRONG_CODE,       /* the trace does what the image's code cannot */
    GAP_ACCEPTED_MISMATCH /* the trace contradicts the code, which was followed anyway */
};

struct etm_gap {
    struct etm_place lowest; /* of those in one image */
    enum etm_gap_cause cause;
    uint64_t count;
};

enum {
    ETM_MAX_GAPS = 32
};

struct etm_totals {
    uint64_t ranges;
    uint64_t instructions;
    uint64_t pathless_instructions; /* that Q elements count without saying which they were */
    uint64_t skipped_atoms;         /* branches in code that could not be followed */
    uint64_t overflows;
    uint64_t bytes[BYTE_CLASS_COUNT];
    uint64_t other_gaps; /* in the images that did not fit below */
    size_t gap_count;
    struct etm_gap gaps[ETM_MAX_GAPS];
};

void etm_totals_add_gap(struct etm_totals *totals, const struct etm_gap *gap);
void etm_totals_add(struct etm_totals *totals, const struct etm_totals *more);
