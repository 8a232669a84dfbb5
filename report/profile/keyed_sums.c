#include "report/profile/keyed_sums.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

size_t keyed_sums_add(struct keyed_sums *sums, const struct keyed_row *row)
{
    for (size_t i = 0; i < SUMS_PER_ROW; i++)
        sums->total.sums[i] += row->sums[i];
    struct map_probe probe = map_probe(&sums->index, hash_pair(row->key[0], row->key[1]));
    for (uint32_t number; (number = map_next(&sums->index, &probe));) {
        struct keyed_row *known = &sums->items[number - 1];
        if (known->key[0] != row->key[0] || known->key[1] != row->key[1])
            continue;
        for (size_t i = 0; i < SUMS_PER_ROW; i++)
            known->sums[i] += row->sums[i];
        return number - 1;
    }
    if (VEC_PUSH(sums, *row) && map_add(&sums->index, probe.key, sums->count))
        return sums->count - 1;
    sums->failed = true;
    return 0;
}

static int greatest_first(const void *left, const void *right, void *context)
{
    const struct keyed_row *a = left;
    const struct keyed_row *b = right;
    const size_t by = *(const size_t *)context;
    if (a->sums[by] != b->sums[by])
        return COMPARE(b->sums[by], a->sums[by]);
    if (a->sums[0] != b->sums[0])
        return COMPARE(b->sums[0], a->sums[0]);
    return a->key[0] != b->key[0] ? COMPARE(a->key[0], b->key[0]) : COMPARE(a->key[1], b->key[1]);
}

void keyed_sums_sort(struct keyed_sums *sums, size_t by)
{
    map_free(&sums->index);
    if (sums->count)
        qsort_r(sums->items, sums->count, sizeof *sums->items, greatest_first, &by);
}

void keyed_sums_free(struct keyed_sums *sums)
{
    VEC_FREE(sums);
    map_free(&sums->index);
}

static int by_key(const void *left, const void *right)
{
    const struct keyed_row *a = left;
    const struct keyed_row *b = right;
    return a->key[0] != b->key[0] ? COMPARE(a->key[0], b->key[0]) : COMPARE(a->key[1], b->key[1]);
}

void keyed_sums_sort_by_key(struct keyed_sums *sums)
{
    VEC_SORT(sums, by_key);
}
