/* Chooses the blocks to sample, and finds the functions that the library stands in front of. */
#pragma once

#include "preload/channel.h"
#include "preload/sampled_set.h"

#define EXPORTED __attribute__((visibility("default")))

/* A block is sampled when it takes this below 0. It starts at 0, so a thread's first block goes to `sample`.
 */
extern _Thread_local int64_t bytes_to_sample __attribute__((visibility("hidden")));

/* Call it when the block has taken `bytes_to_sample` below 0. `block` may be NULL. */
void sample(void *block, size_t size);
void send_free(void *block);

static inline void *note_allocation(void *block, size_t size)
{
    if (block && (bytes_to_sample -= (int64_t)size) < 0)
        sample(block, size);
    return block;
}

/* Call it before the block is given back, since another thread may get its address at once. */
static inline void note_free(void *block)
{
    if (__builtin_expect(sampled_set_may_hold((uintptr_t)block), 0))
        send_free(block);
}

/* One of the family may call another, whose block must not count too. This is the value of `call`, which sees
 * none. */
#define UNSAMPLED(call)                        \
    __extension__({                            \
        const int64_t kept_ = bytes_to_sample; \
        bytes_to_sample = INT64_MAX;           \
        __typeof__(call) result_ = (call);     \
        bytes_to_sample = kept_;               \
        result_;                               \
    })

typedef void (*any_function)(void);
/* The next definition of a function after this library's, or NULL. */
any_function find_next(const char *name);
/* The same, among the C++ runtimes that a C program may have loaded out of this library's sight. */
any_function find_in_runtime(const char *name);
/* Whether the function is in the library that has the next malloc. */
bool is_part_of_allocator(any_function function);

/* mmap.c. An allocator maps memory while it holds its locks, which is no time to look a function up. */
void find_mapping_functions(void);
