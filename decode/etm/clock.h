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
    bool is_calibrated;         /* the recorder has measured `first` */
    struct counter_clock exact; /* only for units whose timestamps are known to be the system counter's */
};

/* Takes what the facts tell of the trace's clock. */
void etm_clock_calibrate(struct etm_clock *clock, const struct catalog *catalog, bool counts_system_time);
/* The first takes a buffer's first timestamp with the start of its tracing, and the second its last timestamp
 * with its record. */
void etm_clock_anchor_start(struct etm_clock *clock, struct etm_anchor anchor);
void etm_clock_anchor(struct etm_clock *clock, struct etm_anchor anchor);
enum etm_timing etm_clock_timing(const struct etm_clock *clock);
uint64_t etm_clock_time(const struct etm_clock *clock, uint64_t ticks);
