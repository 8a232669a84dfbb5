#include "report/profile/ledger.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

size_t ledger_add(struct ledger *ledger, const struct ledger_row *row)
{
    struct map_probe probe = map_probe(&ledger->index, hash_pair(row->key[0], row->key[1]));
    for (uint32_t number; (number = map_next(&ledger->index, &probe));) {
        struct ledger_row *known = &ledger->items[number - 1];
        if (known->key[0] != row->key[0] || known->key[1] != row->key[1])
            continue;
        for (size_t i = 0; i < LEDGER_SUMS; i++)
            known->sums[i] += row->sums[i];
        return number - 1;
    }
    if (VEC_PUSH(ledger, *row) && map_add(&ledger->index, probe.key, ledger->count))
        return ledger->count - 1;
    ledger->failed = true;
    return 0;
}

static int greatest_first(const void *left, const void *right, void *context)
{
    const struct ledger_row *a = left;
    const struct ledger_row *b = right;
    const size_t by = *(const size_t *)context;
    if (a->sums[by] != b->sums[by])
        return COMPARE(b->sums[by], a->sums[by]);
    if (a->sums[0] != b->sums[0])
        return COMPARE(b->sums[0], a->sums[0]);
    return a->key[0] != b->key[0] ? COMPARE(a->key[0], b->key[0]) : COMPARE(a->key[1], b->key[1]);
}

void ledger_sort(struct ledger *ledger, size_t by)
{
    map_free(&ledger->index);
    if (ledger->count)
        qsort_r(ledger->items, ledger->count, sizeof *ledger->items, greatest_first, &by);
}

void ledger_free(struct ledger *ledger)
{
    VEC_FREE(ledger);
    map_free(&ledger->index);
}
