#include "decode/etm/clock.h"

void etm_clock_calibrate(struct etm_clock *clock, const struct catalog *catalog, bool counts_system_time)
{
    if (counts_system_time)
        clock->exact = counter_clock_load(catalog);
    const struct etm_anchor measured = {catalog_number(catalog, FACT_TRACE_TICKS),
                                        catalog_number(catalog, FACT_TRACE_TICKS_AT)};
    if (measured.ticks && measured.time) {
        clock->first = measured;
        clock->is_calibrated = true;
    }
}

static double rate_up_to(const struct etm_clock *clock, struct etm_anchor anchor)
{
    return (double)(anchor.time - clock->first.time) / (double)(anchor.ticks - clock->first.ticks);
}

void etm_clock_anchor_start(struct etm_clock *clock, struct etm_anchor anchor)
{
    if (!clock->is_calibrated)
        etm_clock_anchor(clock, anchor);
}

void etm_clock_anchor(struct etm_clock *clock, struct etm_anchor anchor)
{
    if (!anchor.time || !anchor.ticks)
        return;
    /* A record always comes late, so the one that makes the ticks shortest is the nearest to the truth. */
    if (clock->is_calibrated && anchor.ticks > clock->first.ticks && anchor.time > clock->first.time) {
        if (!clock->last.time || rate_up_to(clock, anchor) < rate_up_to(clock, clock->last))
            clock->last = anchor;
        return;
    }
    clock->is_calibrated = false;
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
    const double rate = has_rate(clock) ? rate_up_to(clock, *last) : 1;
    if (clock->is_calibrated && ticks > last->ticks)
        return last->time + (uint64_t)MIN_OF(rate * (double)(ticks - last->ticks), 0x1p62);
    const double before = rate * (double)(last->ticks - MIN_OF(ticks, last->ticks));
    return before < (double)last->time ? last->time - (uint64_t)before : 0;
}
