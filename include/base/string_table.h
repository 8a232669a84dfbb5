/* Numbers distinct strings from 0, in the order that they come, and keeps a copy of each that never moves. A
 * zeroed table is empty. When memory runs out, adding gives 0 and sets `failed`, which stays set. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"

struct string_table {
    VEC(const char *);
    VEC(size_t) sizes; /* of each string, without the NUL that follows it */
    bool failed;

    struct map index;
    struct arena memory;
};

/* The text may hold NULs. */
uint32_t string_table_add_bytes(struct string_table *table, struct bytes text);
void string_table_free(struct string_table *table);

static inline uint32_t string_table_add(struct string_table *table, const char *text)
{
    return string_table_add_bytes(table, bytes_of_string(text));
}
