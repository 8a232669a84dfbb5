/* Running totals of a recording, for its status line and its summary. Zeroed, they are empty. */
#pragma once

#include "decode/model/event.h"

struct cut_total {
    unsigned reason;
    const char *file; /* the base name of the outermost frame's image, or "" */
    uint64_t samples;
};

struct totals {
    uint64_t samples;
    uint64_t complete;
    uint64_t lost;
    uint64_t throttles;
    VEC(struct cut_total) cuts;
    struct map cut_index;
    struct arena names; /* the totals outlast the images */
};

/* False when memory runs out. */
bool totals_add(struct totals *totals, const struct catalog *catalog, const struct event *event);
/* Puts the commonest cause first. Add nothing afterwards. */
void totals_sort_cuts(struct totals *totals);
void totals_free(struct totals *totals);
