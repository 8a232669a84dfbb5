/* Narrows the search of a long, sorted list of addresses to a few entries, where a binary search would miss
 * the CPU's cache at step after step. It cuts the addresses' range into equal buckets, and holds where each
 * one's entries end. A zeroed directory narrows nothing. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

struct address_directory {
    uint64_t base;
    unsigned shift;
    size_t last_bucket;
    uint32_t *ends; /* one place on: that of bucket N is at N + 1 */
};

struct index_range {
    size_t first;
    size_t count;
};

/* To build one, begin, add each entry's address in order, and finish. Gives false, and the directory stays as
 * it was, if memory is short or the list is. */
bool address_directory_begin(struct address_directory *directory, uint64_t lowest, uint64_t highest,
                             size_t count);
void address_directory_finish(struct address_directory *directory);
void address_directory_free(struct address_directory *directory);

static inline size_t address_directory_bucket(const struct address_directory *directory, uint64_t address)
{
    const uint64_t bucket = (MAX_OF(address, directory->base) - directory->base) >> directory->shift;
    return MIN_OF(bucket, directory->last_bucket);
}

static inline void address_directory_add(const struct address_directory *directory, size_t index,
                                         uint64_t address)
{
    directory->ends[address_directory_bucket(directory, address) + 1] = index + 1;
}

/* Of `count` entries, those before the range are below `address`, and those after it above. The range lies
 * within the list even if that was not sorted. */
static inline struct index_range address_directory_find(const struct address_directory *directory,
                                                        uint64_t address, size_t count)
{
    if (!directory->ends)
        return (struct index_range){0, count};
    const uint32_t *ends = directory->ends + address_directory_bucket(directory, address);
    return (struct index_range){ends[0], ends[1] - ends[0]};
}
