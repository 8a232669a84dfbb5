/* Small arithmetic that every module needs. The macros evaluate their arguments twice. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CACHE_LINE_SIZE = 64
};

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for comparators. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define BIT(n) (UINT64_C(1) << (n))

/* The one binary search. `is_above` is an expression of `index` that is false for some leading indexes and
 * true for the rest. The result is the first index below `count` for which it is true, or else `count`. */
#define UPPER_BOUND(index, count, is_above)                  \
    __extension__({                                          \
        size_t low_ = 0;                                     \
        for (size_t high_ = (count); low_ < high_;) {        \
            const size_t(index) = low_ + (high_ - low_) / 2; \
            if (is_above)                                    \
                high_ = (index);                             \
            else                                             \
                low_ = (index) + 1;                          \
        }                                                    \
        low_;                                                \
    })

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

/* Starts to load an address into the CPU's cache. Without the empty statement, gcc takes a function that only
 * prefetches for one that does nothing, and drops its calls. */
static inline __attribute__((always_inline)) void prefetch(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile("");
}

/* The `width` bits (1 to 64) of `value` that start at bit `low`. */
static inline uint64_t bit_field(uint64_t value, unsigned low, unsigned width)
{
    return value >> low & UINT64_MAX >> (64 - width);
}

/* `value`, taken as a two's complement number of `width` bits (1 to 64). */
static inline int64_t sign_extend(uint64_t value, unsigned width)
{
    const uint64_t sign = BIT(width - 1);
    return (int64_t)((bit_field(value, 0, width) ^ sign) - sign);
}

/* `alignment` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}
