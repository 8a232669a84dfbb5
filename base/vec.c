#include "base/vec.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

void *vec_grown(void *items, size_t count, size_t *capacity, size_t extra, size_t item_size)
{
    const size_t most = SIZE_MAX / 2 / item_size;
    if (count > most || extra > most - count)
        return items;
    /* realloc copies a small block, and remaps a large one, whose spare room matters more. */
    const size_t step = *capacity < 128 * KIB / item_size ? *capacity : *capacity / 2;
    const size_t wanted = MAX_OF(count + extra, *capacity + step + 8);
    void *grown = reallocarray(items, wanted, item_size);
    if (!grown)
        return items;
    *capacity = wanted;
    return grown;
}
