/* Named ranges that arrive one by one, where a later one hides those before it: JIT code and BPF programs.
 * Adding and finding take constant time. A zeroed table is empty. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"
#include "decode/elf/symbols.h"

enum {
    MAX_ADDED_NAMES = 1 << 23,
    MAX_ADDED_NAME_SIZE = 4096 /* a longer name is cut */
};

struct added_name {
    uint64_t start;
    const char *name;
    uint32_t size;
    uint32_t older; /* the id of the next one in the same bucket, or 0 */
};

struct added_names {
    VEC(struct added_name) names; /* an id is an index plus one */
    struct map newest_in_bucket;
    struct arena text;
    uint8_t levels; /* bit N: some range has the Nth class of size */
};

/* Ignores an empty range. False when memory runs out or the table is full. */
bool added_names_add(struct added_names *table, uint64_t start, uint64_t size, struct bytes name);
/* These two look only at the first `count` ranges that were added. The first gives an id, or 0. */
uint32_t added_names_newest(const struct added_names *table, size_t count, uint64_t address);
bool added_names_find(const struct added_names *table, size_t count, uint64_t address, struct symbol *symbol);
/* Whether the newest range around the address has another name than the one before it. */
bool added_names_are_ambiguous(const struct added_names *table, uint64_t address);
void added_names_free(struct added_names *table);
