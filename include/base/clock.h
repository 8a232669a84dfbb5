/* Time, in nanoseconds. */
#pragma once

#include "base/macros.h"

#include <time.h>

static inline uint64_t clock_nanoseconds(struct timespec time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return clock_nanoseconds(now);
}

/* The clock that samples are stamped with. */
static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
