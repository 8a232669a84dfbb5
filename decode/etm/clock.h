/* Turns a trace's timestamps into the samples' time. That is exact when the recording tells how the kernel
 * converts the system counter. Otherwise it is a straight line through the earliest and the latest moment
 * that is known on both clocks. A zeroed clock takes a tick for a nanosecond. */
#pragma once

#include "decode/etm/observer.h"
#include "decode/kernel/counter_clock.h"

struct etm_anchor {
    uint64_t ticks;
    uint64_t time; /* 0 without an anchor */
};

struct etm_clock {
    struct etm_anchor first;
    struct etm_anchor last;
    struct counter_clock exact; /* only for units whose timestamps are known to be the system counter's */
};

void etm_clock_anchor(struct etm_clock *clock, struct etm_anchor anchor);
enum etm_timing etm_clock_timing(const struct etm_clock *clock);
uint64_t etm_clock_time(const struct etm_clock *clock, uint64_t ticks);
