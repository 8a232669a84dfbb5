/* From the hardware counter that stamps AUX trace to the samples' clock. The numbers are the time_ fields of
 * an event's control page, which perf stores in a TIME_CONV record. */
#pragma once

#include "decode/model/catalog.h"

struct counter_clock {
    uint64_t shift;
    uint64_t multiplier; /* 0 when the conversion is not known */
    uint64_t zero;
    uint64_t cycles; /* for a counter that is narrower than 64 bits; otherwise `mask` is 0 */
    uint64_t mask;
};

/* A catalog keeps the clock as facts, whose keys have this prefix. */
#define COUNTER_CLOCK_FACT "time_"

void counter_clock_store(struct catalog *catalog, const struct counter_clock *clock);
struct counter_clock counter_clock_load(const struct catalog *catalog);
/* Nanoseconds, or 0 when the conversion is not known. */
uint64_t counter_clock_time(const struct counter_clock *clock, uint64_t count);
