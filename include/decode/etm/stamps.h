/* A quick look at the two ends of a buffer, which tells when its trace begins and ends without decoding it.
 */
#pragma once

#include "decode/etm/recording.h"

struct etm_stamps {
    uint64_t first_ticks; /* both are 0 in trace without timestamps */
    uint64_t last_ticks;
    bool starts_with_barrier; /* the sink has wrapped */
};

struct etm_stamps etm_stamps_of(const struct etm_units *units, const struct etm_buffer *buffer);
