#include "decode/elf/range_index.h"

#include "base/macros.h"

bool range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value)
{
    return start >= end || VEC_PUSH(&index->ranges, (struct indexed_range){start, end, value, 0});
}

static int outermost_first(const void *left, const void *right)
{
    const struct indexed_range *a = left;
    const struct indexed_range *b = right;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    return a->end != b->end ? COMPARE(b->end, a->end) : COMPARE(a->value, b->value);
}

/* From the range with this number outwards, the number of the first that reaches past `address`. */
static uint32_t reaching_past(const struct range_index *index, uint32_t number, uint64_t address)
{
    while (number && index->ranges.items[number - 1].end <= address)
        number = index->ranges.items[number - 1].outer;
    return number;
}

void range_index_sort(struct range_index *index)
{
    VEC_SORT(&index->ranges, outermost_first);
    for (size_t i = 0; i < index->ranges.count; i++)
        index->ranges.items[i].outer = reaching_past(index, i, index->ranges.items[i].start);
}

uint32_t range_index_find(const struct range_index *index, uint64_t address)
{
    const size_t low = UPPER_BOUND(i, index->ranges.count, index->ranges.items[i].start > address);
    const uint32_t number = reaching_past(index, low, address);
    return number ? index->ranges.items[number - 1].value : 0;
}
