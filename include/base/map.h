/* A hash table from 64-bit keys to non-zero 32-bit values, usually indexes into a vector. A zeroed map
 * is empty.
 *
 * For a longer key, store its hash with map_add, and compare the candidates that map_next offers:
 *
 *     struct map_probe probe = map_probe(&map, hash);
 *     for (uint32_t id; (id = map_next(&map, &probe));)
 *         if (same(&items[id], wanted))
 *             return id;
 */
#pragma once

#include "base/cursor.h"

/* 2^64 over the golden ratio: multiplying by it spreads nearby values over the high bits. */
#define HASH_SPREAD UINT64_C(0x9e3779b97f4a7c15)

struct map_slot {
    uint64_t key;
    uint32_t value; /* 0 in an empty slot */
} __attribute__((packed, aligned(4)));

struct map {
    struct map_slot *slots;
    size_t capacity; /* 0 or a power of two */
    size_t count;
};

struct map_probe {
    uint64_t key;
    size_t slot;
};

static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ value >> 32) * HASH_SPREAD;
    value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ value >> 32;
}

static inline uint64_t hash_pair(uint64_t a, uint64_t b)
{
    return hash_mix(a) + b;
}

uint64_t hash_bytes(struct bytes bytes);

static inline struct map_probe map_probe(const struct map *map, uint64_t key)
{
    /* The product's top bits choose the slot, so a table that grows keeps its order. */
    const uint64_t spread = (key ^ key >> 32) * HASH_SPREAD;
    return (struct map_probe){key, spread >> 1 >> __builtin_clzll(map->capacity | 1)};
}

/* The next value stored under the probe's key, or 0. */
static inline uint32_t map_next(const struct map *map, struct map_probe *probe)
{
    while (map->capacity && map->slots[probe->slot].value) {
        const struct map_slot *slot = &map->slots[probe->slot];
        probe->slot = (probe->slot + 1) & (map->capacity - 1);
        if (slot->key == probe->key)
            return slot->value;
    }
    return 0;
}

/* Starts to load the key's place, for a look-up that comes soon. */
static inline void map_prefetch(const struct map *map, uint64_t key)
{
    if (map->capacity)
        prefetch(&map->slots[map_probe(map, key).slot]);
}

/* The value, or 0. */
static inline uint32_t map_get(const struct map *map, uint64_t key)
{
    struct map_probe probe = map_probe(map, key);
    return map_next(map, &probe);
}

/* map_add keeps the key's earlier values, map_set replaces one. False when memory runs out. */
bool map_add(struct map *map, uint64_t key, uint32_t value);
bool map_set(struct map *map, uint64_t key, uint32_t value);
/* Makes room for `count` entries in all, so that the table need not grow step by step. */
bool map_reserve(struct map *map, size_t count);
void map_remove(struct map *map, uint64_t key);
/* Empties the map and keeps its memory. */
void map_clear(struct map *map);
void map_free(struct map *map);
