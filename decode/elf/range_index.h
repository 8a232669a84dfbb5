/* Address ranges that may nest or overlap: add them all, sort once, then find the innermost around an
 * address by binary search. A zeroed index is empty. */
#pragma once

#include "base/vec.h"

struct indexed_range {
    uint64_t start;
    uint64_t end;
    uint32_t value;
    uint32_t outer; /* one more than the index of the nearest earlier range that reaches past `start` */
};

struct range_index {
    VEC(struct indexed_range) ranges;
};

/* `value` is not 0. False when memory runs out. */
bool range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value);
void range_index_sort(struct range_index *index);
/* Of equal ranges, the greatest value; 0 for none. */
uint32_t range_index_find(const struct range_index *index, uint64_t address);
