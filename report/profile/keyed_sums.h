/* Sums by key, for the views that count something other than stacks. A zeroed table is empty. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

enum {
    SUMS_PER_ROW = 4
};

struct keyed_row {
    uint64_t key[2];
    uint64_t sums[SUMS_PER_ROW];
};

struct keyed_sums {
    VEC(struct keyed_row);
    struct keyed_row total; /* of all that was added */
    struct map index;
    bool failed; /* memory ran out */
};

/* Adds the sums to those of the row with the same key, and gives that row's index. */
size_t keyed_sums_add(struct keyed_sums *sums, const struct keyed_row *row);
#define KEYED_SUMS_ADD(table, ...) keyed_sums_add(table, &(struct keyed_row){__VA_ARGS__})
/* Puts the greatest sums[by] first, then the greatest sums[0], then by key. Nothing may be added afterwards.
 */
void keyed_sums_sort(struct keyed_sums *sums, size_t by);
/* The same, by rising keys. */
void keyed_sums_sort_by_key(struct keyed_sums *sums);
void keyed_sums_free(struct keyed_sums *sums);
