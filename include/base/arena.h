/* Memory that never moves and is freed all at once. A zeroed arena is empty. Every function gives NULL
 * when memory runs out. */
#pragma once

#include "base/cursor.h"

struct arena {
    struct arena_block *newest;
    size_t used; /* of the newest block */
};

/* The memory is zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t size);
/* A copy with a NUL after it. */
char *arena_copy(struct arena *arena, struct bytes bytes);
void arena_free(struct arena *arena);
