/* Ranges are classed by size. Each class has buckets at least as wide as its ranges, and a range is listed
 * in the bucket where it starts, so an address can lie only in those of its own bucket and the one before. */
#include "decode/elf/added_names.h"

#include "base/macros.h"

static const uint8_t bucket_bits[] = {9, 12, 16, 22, 32};

static uint64_t bucket_key(unsigned level, uint64_t bucket)
{
    return bucket << 3 | level;
}

static bool covers(const struct added_name *name, uint64_t address)
{
    return address >= name->start && address - name->start < name->size;
}

bool added_names_add(struct added_names *table, uint64_t start, uint64_t size, struct bytes name)
{
    if (size == 0)
        return true;
    struct added_name added = {.start = start, .size = MIN_OF(size, UINT32_MAX)};
    unsigned level = 0;
    while (added.size > BIT(bucket_bits[level]))
        level++;
    const uint64_t key = bucket_key(level, start >> bucket_bits[level]);
    if (table->names.count >= MAX_ADDED_NAMES || !VEC_RESERVE(&table->names, 1))
        return false;
    added.older = map_get(&table->newest_in_bucket, key);
    added.name = arena_copy(&table->text, (struct bytes){name.data, MIN_OF(name.size, MAX_ADDED_NAME_SIZE)});
    if (!added.name || !map_set(&table->newest_in_bucket, key, table->names.count + 1))
        return false;
    table->levels |= BIT(level);
    table->names.items[table->names.count++] = added;
    return true;
}

/* The id of the bucket's newest range around `address`, if that is above `best`; otherwise `best`. */
static uint32_t newest_in(const struct added_names *table, uint64_t key, size_t count, uint64_t address,
                          uint32_t best)
{
    for (uint32_t id = map_get(&table->newest_in_bucket, key); id > best;
         id = table->names.items[id - 1].older)
        if (id <= count && covers(&table->names.items[id - 1], address))
            return id;
    return best;
}

uint32_t added_names_newest(const struct added_names *table, size_t count, uint64_t address)
{
    uint32_t best = 0;
    for (unsigned level = 0; table->levels >> level; level++) {
        if (!(table->levels & BIT(level)))
            continue;
        const uint64_t bucket = address >> bucket_bits[level];
        best = newest_in(table, bucket_key(level, bucket), count, address, best);
        best = newest_in(table, bucket_key(level, bucket - 1), count, address, best);
    }
    return best;
}

bool added_names_are_ambiguous(const struct added_names *table, uint64_t address)
{
    const uint32_t newest = added_names_newest(table, SIZE_MAX, address);
    const uint32_t older = newest ? added_names_newest(table, newest - 1, address) : 0;
    return older && strcmp(table->names.items[older - 1].name, table->names.items[newest - 1].name) != 0;
}

bool added_names_find(const struct added_names *table, size_t count, uint64_t address, struct symbol *symbol)
{
    const uint32_t best = added_names_newest(table, count, address);
    if (!best)
        return false;
    const struct added_name *found = &table->names.items[best - 1];
    *symbol = (struct symbol){found->name, found->start, found->size};
    return true;
}

void added_names_free(struct added_names *table)
{
    VEC_FREE(&table->names);
    map_free(&table->newest_in_bucket);
    arena_free(&table->text);
}
