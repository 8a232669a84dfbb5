#include "decode/model/address_space.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

enum {
    MOST_GROWTH = 2 /* a mapping may split another */
};

/* The index of the first mapping that ends after `address`. */
static size_t first_ending_after(const struct address_space *space, uint64_t address)
{
    return UPPER_BOUND(i, space->mappings.count, space->mappings.items[i].end > address);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    const size_t index = first_ending_after(space, address);
    const bool found = index < space->mappings.count && space->mappings.items[index].start <= address;
    return found ? &space->mappings.items[index] : NULL;
}

/* The copy lies in the middle of new memory. `to` and `from` may be the same. */
bool address_space_copy(struct address_space *to, const struct address_space *from)
{
    const size_t count = from->mappings.count;
    const size_t room = count / 2 + 4 * MOST_GROWTH;
    struct mapping *memory = malloc((count + 2 * room) * sizeof *memory);
    if (!memory)
        return false;
    if (count)
        memcpy(memory + room, from->mappings.items, count * sizeof *memory);
    free(to->memory);
    *to = (struct address_space){{memory + room, count}, memory, count + 2 * room};
    return true;
}

static bool has_room(const struct address_space *space)
{
    const size_t before = space->memory ? (size_t)(space->mappings.items - space->memory) : 0;
    return before >= MOST_GROWTH && space->capacity - before - space->mappings.count >= MOST_GROWTH;
}

bool address_space_map(struct address_space *space, const struct mapping *mapping)
{
    if (mapping->end <= mapping->start)
        return true;
    if (!has_room(space) && !address_space_copy(space, space))
        return false;
    struct mapping *items = space->mappings.items;
    const size_t count = space->mappings.count;
    const size_t first = first_ending_after(space, mapping->start);
    size_t after = first;
    while (after < count && items[after].start < mapping->end)
        after++;

    struct mapping pieces[3];
    size_t piece_count = 0;
    if (first < after && items[first].start < mapping->start) {
        pieces[piece_count] = items[first];
        pieces[piece_count++].end = mapping->start;
    }
    pieces[piece_count++] = *mapping;
    if (first < after && items[after - 1].end > mapping->end) {
        const struct mapping *last = &items[after - 1];
        pieces[piece_count++] =
            (struct mapping){mapping->end, last->end, mapping_offset_of(last, mapping->end), last->image};
    }
    if (first < count - after) {
        space->mappings.items = items + (after - first) - piece_count;
        memmove(space->mappings.items, items, first * sizeof *items);
    } else {
        memmove(items + first + piece_count, items + after, (count - after) * sizeof *items);
    }
    memcpy(space->mappings.items + first, pieces, piece_count * sizeof *items);
    space->mappings.count = count - (after - first) + piece_count;
    return true;
}

void address_space_free(struct address_space *space)
{
    free(space->memory);
    *space = (struct address_space){0};
}

bool address_space_would_replace(const struct address_space *space, const struct mapping *mapping)
{
    const struct mapping *items = space->mappings.items;
    for (size_t i = first_ending_after(space, mapping->start);
         i < space->mappings.count && items[i].start < mapping->end; i++)
        if (items[i].image != mapping->image ||
            mapping_offset_of(&items[i], mapping->start) != mapping->offset)
            return true;
    return false;
}
