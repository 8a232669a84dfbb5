/* Decodes the streams of many buffers in the order of time, and gives their steps a time.
 *
 * A stream is cut at its timestamps into slices, and the slice that ends first is decoded next. Buffers
 * from different CPUs overlap in time, so they are held until a bound is reached, or the recording ends. */
#pragma once

#include "decode/etm/clock.h"
#include "decode/etm/streams.h"

enum {
    ETM_MAX_HELD_BYTES = 64 << 20,
    ETM_MAX_HELD_STREAMS = 4096
};

/* Set `shared`, and zero the rest. */
struct etm_merge {
    struct etm_shared shared;
    struct etm_clock clock;
    VEC(struct etm_track *) tracks; /* a heap, while they are being decoded */
    size_t held_bytes;
    uint64_t tracks_made;
};

/* Holds a copy of the buffer's streams. */
enum status etm_merge_add(struct etm_merge *merge, const struct etm_buffer *buffer);
/* Decodes all that is held and keeps it, so that it is decoded again. Nothing may have been decoded before.
 */
enum status etm_merge_dry_run(struct etm_merge *merge);
enum status etm_merge_drain(struct etm_merge *merge);
/* Decodes the older half of what is held. */
enum status etm_merge_trim(struct etm_merge *merge);
bool etm_merge_is_full(const struct etm_merge *merge);
void etm_merge_free(struct etm_merge *merge);
