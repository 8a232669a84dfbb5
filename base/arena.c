#include "base/arena.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

#include <stdalign.h>
#include <stdlib.h>

enum {
    BLOCK_SIZE = 32 * 1024
};

struct arena_block {
    struct arena_block *older;
    size_t size;
    alignas(max_align_t) char data[];
};

static void *take(struct arena *arena, size_t size, size_t alignment)
{
    size_t at = align_up(arena->used, alignment);
    if (!arena->newest || at > arena->newest->size || size > arena->newest->size - at) {
        const size_t block_size = MAX_OF(size, BLOCK_SIZE);
        struct arena_block *block = size > SIZE_MAX / 2 ? NULL : calloc(1, sizeof *block + block_size);
        if (!block)
            return NULL;
        block->older = arena->newest;
        block->size = block_size;
        arena->newest = block;
        at = 0;
    }
    arena->used = at + size;
    return arena->newest->data + at;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    return take(arena, size, alignof(max_align_t));
}

char *arena_copy(struct arena *arena, struct bytes bytes)
{
    char *copy = take(arena, bytes.size + 1, 1);
    if (copy)
        copy_bytes(copy, bytes);
    return copy;
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    arena->used = 0;
}
