#include "decode/etm/clock.h"

void etm_clock_anchor(struct etm_clock *clock, struct etm_anchor anchor)
{
    if (!anchor.time || !anchor.ticks)
        return;
    if (!clock->first.time || anchor.ticks < clock->first.ticks)
        clock->first = anchor;
    if (!clock->last.time || anchor.ticks > clock->last.ticks)
        clock->last = anchor;
}

static bool has_rate(const struct etm_clock *clock)
{
    return clock->last.ticks > clock->first.ticks && clock->last.time > clock->first.time;
}

enum etm_timing etm_clock_timing(const struct etm_clock *clock)
{
    return clock->exact.multiplier || has_rate(clock) ? TIMING_TIMESTAMPS : TIMING_TICKS;
}

uint64_t etm_clock_time(const struct etm_clock *clock, uint64_t ticks)
{
    if (clock->exact.multiplier)
        return counter_clock_time(&clock->exact, ticks);
    const struct etm_anchor *last = &clock->last;
    if (!last->time)
        return ticks;
    const double rate = has_rate(clock) ? (double)(last->time - clock->first.time) /
                                              (double)(last->ticks - clock->first.ticks)
                                        : 1;
    const double before = rate * (double)(last->ticks - MIN_OF(ticks, last->ticks));
    return before < (double)last->time ? last->time - (uint64_t)before : 0;
}
