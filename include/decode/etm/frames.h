/* Splits a sink's bytes into those of each trace source.
 *
 * A CoreSight formatter interleaves its sources in frames of 16 bytes. Sync frames, padding and reserved
 * IDs are dropped here. Raw trace passes through as the source ETM_RAW_ID. */
#pragma once

#include "base/cursor.h"

enum etm_framing {
    ETM_RAW,            /* TRBE */
    ETM_MEMORY_FRAMES,  /* ETR, ETF and ETB: aligned frames, and a barrier where trace was lost */
    ETM_PORT_FRAMES,    /* TPIU: the first sync frame gives the alignment */
    ETM_DSTREAM_FRAMES, /* a port's frames, in a probe's blocks of 512 bytes */
};

enum {
    ETM_FRAME_SIZE = 16,
    ETM_RAW_ID = 0,
    ETM_FIRST_RESERVED_ID = 0x70,
    ETM_ID_UNKNOWN = 0x80, /* before the first ID byte, and before the first sync frame of a port */
    ETM_ID_BARRIER,        /* a run without bytes: every source starts afresh */
    ETM_ID_LIMIT,
    ETM_FRAMES_BATCH = 8192,
    ETM_FRAMES_MAX_RUNS = 256
};

struct etm_run {
    uint8_t id;
    struct bytes bytes;
};

struct etm_frames {
    struct cursor input;
    enum etm_framing framing;
    bool is_aligned;
    uint8_t id;
    size_t size;
    size_t run_count;
    size_t runs_given;
    struct etm_run runs[ETM_FRAMES_MAX_RUNS];
    uint8_t batch[ETM_FRAMES_BATCH];
};

/* Reads `data` from `start` to its end. A `start` other than 0 must come from etm_frames_boundary. */
void etm_frames_init(struct etm_frames *frames, enum etm_framing framing, struct bytes data, size_t start);
/* The run's bytes last until the next call. False at the end. */
bool etm_frames_next(struct etm_frames *frames, struct etm_run *run);

/* The first place from `wanted` on where reading can start and give what reading from 0 would have given;
 * the size of the data if there is none. */
size_t etm_frames_boundary(enum etm_framing framing, struct bytes data, size_t wanted);
