/* The addresses of the sampled blocks, so that only their frees are sent. It takes no lock, and so is sound
 * in a signal handler and after a fork. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SAMPLED_FILTER_BITS = 15
};

/* How many sampled addresses have each hash. A count that has reached the maximum stays there. */
extern atomic_uchar sampled_filter[1 << SAMPLED_FILTER_BITS] __attribute__((visibility("hidden")));

static inline uint32_t sampled_hash(uintptr_t address)
{
    return (uint32_t)(address >> 4) * UINT32_C(0x9e3779b1);
}

static inline bool sampled_set_may_hold(uintptr_t address)
{
    return atomic_load_explicit(&sampled_filter[sampled_hash(address) >> (32 - SAMPLED_FILTER_BITS)],
                                memory_order_relaxed);
}

/* False when memory runs out. */
bool sampled_set_add(uintptr_t address);
/* Gives whether it was there. */
bool sampled_set_remove(uintptr_t address);
