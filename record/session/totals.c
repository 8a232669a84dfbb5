#include "record/session/totals.h"

#include "base/file.h"

static bool add_cut(struct totals *totals, const struct catalog *catalog, const struct stack *stack)
{
    while (stack->depth > 1)
        stack = &catalog->stacks.items[stack->parent];
    const struct image *image = image_set_get(catalog->images, catalog->frames.items[stack->frame].image);
    const struct bytes file = bytes_of_string(image ? file_base_name(image->identity.path) : "");
    const uint64_t key = hash_pair(hash_bytes(file), stack->cut);
    const uint32_t place = map_get(&totals->cut_index, key);
    if (place) {
        totals->cuts.items[place - 1].samples++;
        return true;
    }
    const struct cut_total first = {stack->cut, arena_copy(&totals->names, file), 1};
    return first.file && VEC_PUSH(&totals->cuts, first) &&
           map_add(&totals->cut_index, key, totals->cuts.count);
}

bool totals_add(struct totals *totals, const struct catalog *catalog, const struct event *event)
{
    totals->lost += event->kind == EVENT_LOST ? event->lost.count : 0;
    totals->throttles += event->kind == EVENT_THROTTLE && event->throttle.is_on;
    if (event->kind != EVENT_SAMPLE)
        return true;
    const struct stack *stack = &catalog->stacks.items[event->sample.stack];
    totals->samples++;
    totals->complete += stack->cut == CUT_NONE;
    return stack->cut == CUT_NONE || add_cut(totals, catalog, stack);
}

static int by_samples(const void *left, const void *right)
{
    const struct cut_total *a = left;
    const struct cut_total *b = right;
    return COMPARE(b->samples, a->samples);
}

void totals_sort_cuts(struct totals *totals)
{
    VEC_SORT(&totals->cuts, by_samples);
}

void totals_free(struct totals *totals)
{
    VEC_FREE(&totals->cuts);
    map_free(&totals->cut_index);
    arena_free(&totals->names);
}
