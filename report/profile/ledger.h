/* Sums by key, for the views that count something other than stacks. A zeroed ledger is empty. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

enum {
    LEDGER_SUMS = 4
};

struct ledger_row {
    uint64_t key[2];
    uint64_t sums[LEDGER_SUMS];
};

struct ledger {
    struct ledger_row *items;
    size_t count;
    size_t capacity;
    struct map index;
    bool failed; /* memory ran out */
};

/* Adds the sums to those of the row with the same key, and gives that row's index. */
size_t ledger_add(struct ledger *ledger, const struct ledger_row *row);
/* The greatest sums[by] first, then the greatest sums[0], then by key. Nothing may be added afterwards. */
void ledger_sort(struct ledger *ledger, size_t by);
void ledger_free(struct ledger *ledger);
