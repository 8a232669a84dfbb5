#include "base/map.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

#include <stdlib.h>

enum {
    LEAST_CAPACITY = 16
};

uint64_t hash_bytes(struct bytes bytes)
{
    struct cursor cursor = cursor_over(bytes);
    uint64_t hash = bytes.size;
    /* Each word is mixed apart from the chain, so the CPU works on several at once. */
    while (cursor_left(&cursor) > 8)
        hash = (hash << 23 | hash >> 41) * HASH_SPREAD + hash_mix(cursor_u64(&cursor));
    if (bytes.size < 8)
        return hash_pair(hash, cursor_uint(&cursor, bytes.size));
    /* The last word overlaps the one before it, which is cheaper than reading a part of one. */
    cursor_seek(&cursor, bytes.size - 8);
    return hash_pair(hash, cursor_u64(&cursor));
}

static inline void place(struct map *map, struct map_slot entry)
{
    size_t slot = map_probe(map, entry.key).slot;
    while (map->slots[slot].value)
        slot = (slot + 1) & (map->capacity - 1);
    map->slots[slot] = entry;
    map->count++;
}

static bool has_room(size_t capacity, size_t count)
{
    return count <= capacity / 4 * 3;
}

static bool grow_to(struct map *map, size_t capacity)
{
    struct map grown = {.capacity = capacity};
    grown.slots = reallocarray(NULL, grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    /* A page from calloc would fault twice: when a probe reads it, and again when it is written. */
    memset(grown.slots, 0, grown.capacity * sizeof *grown.slots);
    for (size_t slot = 0; map->slots && slot < map->capacity; slot++)
        if (map->slots[slot].value)
            place(&grown, map->slots[slot]);
    free(map->slots);
    *map = grown;
    return true;
}

bool map_reserve(struct map *map, size_t count)
{
    size_t capacity = MAX_OF(map->capacity, LEAST_CAPACITY);
    while (!has_room(capacity, count) && capacity < SIZE_MAX / 2)
        capacity *= 2;
    return capacity == map->capacity || grow_to(map, capacity);
}

bool map_add(struct map *map, uint64_t key, uint32_t value)
{
    /* A table of middling size is likely to go on growing, and cheap to leave half empty. */
    const size_t factor = map->capacity >= 256 && map->capacity <= 16384 ? 4 : 2;
    if (!has_room(map->capacity, map->count + 1) &&
        !grow_to(map, MAX_OF(map->capacity * factor, LEAST_CAPACITY)))
        return false;
    place(map, (struct map_slot){key, value});
    return true;
}

static struct map_slot *find(const struct map *map, uint64_t key)
{
    struct map_probe probe = map_probe(map, key);
    return map_next(map, &probe) ? &map->slots[(probe.slot - 1) & (map->capacity - 1)] : NULL;
}

bool map_set(struct map *map, uint64_t key, uint32_t value)
{
    struct map_slot *slot = find(map, key);
    if (!slot)
        return map_add(map, key, value);
    slot->value = value;
    return true;
}

void map_remove(struct map *map, uint64_t key)
{
    const struct map_slot *found = find(map, key);
    if (!found)
        return;
    const size_t mask = map->capacity - 1;
    size_t hole = found - map->slots;
    /* Probes stop at an empty slot, so pull back every entry that the hole would hide. */
    for (size_t slot = (hole + 1) & mask; map->slots[slot].value; slot = (slot + 1) & mask) {
        const size_t home = map_probe(map, map->slots[slot].key).slot;
        if (((slot - home) & mask) >= ((slot - hole) & mask)) {
            map->slots[hole] = map->slots[slot];
            hole = slot;
        }
    }
    map->slots[hole].value = 0;
    map->count--;
}

void map_clear(struct map *map)
{
    if (map->count)
        memset(map->slots, 0, map->capacity * sizeof *map->slots);
    map->count = 0;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
