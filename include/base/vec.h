/* Growable arrays. A zeroed one is empty. Growth moves the items, so hold indexes across it, not
 * pointers. The macros take a pointer to the vector and evaluate it more than once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* As a member without a name, this makes the enclosing struct a vector. */
#define VEC(type)        \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Room for `extra` more items: the array, perhaps moved, or `items` and the old capacity on failure. */
void *vec_grown(void *items, size_t count, size_t *capacity, size_t extra, size_t item_size);

#define VEC_HAS_ROOM(vec, extra) ((vec)->capacity - (vec)->count >= (size_t)(extra))

/* These three give false, and change nothing, when memory runs out. */
#define VEC_RESERVE(vec, extra)                                                                              \
    (VEC_HAS_ROOM(vec, extra) ||                                                                             \
     ((vec)->items = vec_grown((vec)->items, (vec)->count, &(vec)->capacity, (extra), sizeof *(vec)->items), \
      (vec)->items && VEC_HAS_ROOM(vec, extra)))
#define VEC_PUSH(vec, ...) \
    (VEC_RESERVE(vec, 1) && ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true))
/* Lengthens to at least `wanted` items, with zeroed ones. */
#define VEC_EXTEND_TO(vec, wanted)                                                               \
    ((vec)->count >= (size_t)(wanted) ||                                                         \
     (VEC_RESERVE(vec, (wanted) - (vec)->count) &&                                               \
      (memset((vec)->items + (vec)->count, 0, ((wanted) - (vec)->count) * sizeof *(vec)->items), \
       (vec)->count = (wanted), true)))

#define VEC_FREE(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* `VEC_EACH (item, &list) use(item->field);` The body must not grow the vector. */
#define VEC_EACH(item, vec)                                                                                \
    for (__typeof__(*(vec)->items) *(item) = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; \
         (item)++)

#define VEC_SORT(vec, compare) \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, (compare)) : (void)0)
