/* Lists of numbers, each with its most recently used first. A number that is likely to come again is then
 * told by a small place. A zeroed set of lists is empty. When memory runs out, `failed` is set and stays set.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"

enum {
    RECENT_MAX_PLACE = 64 /* what lies further back is as good as forgotten */
};

struct recent_entry {
    uint32_t value;
    uint32_t next; /* 0 after the last */
};

struct recent_lists {
    VEC(struct recent_entry) entries;
    struct map heads;
    bool failed;
};

/* The key's list, which is empty at first. The other functions take this number. */
uint32_t recent_list_of(struct recent_lists *lists, uint64_t key);
/* 0, 1, or 2 for any greater length. */
unsigned recent_length(const struct recent_lists *lists, uint32_t list);
void recent_push(struct recent_lists *lists, uint32_t list, uint32_t value);
/* These two move an entry to the front. The first gives the value's place, from 1, or 0 if it has none. The
 * second gives the value in a place, or false. */
unsigned recent_find(struct recent_lists *lists, uint32_t list, uint32_t value);
bool recent_take(struct recent_lists *lists, uint32_t list, uint64_t place, uint32_t *value);
void recent_lists_free(struct recent_lists *lists);
