#include "base/string_table.h" /* HOT FILE: the build compiles it for speed. */

uint32_t string_table_add_bytes(struct string_table *table, struct bytes text)
{
    struct map_probe probe = map_probe(&table->index, hash_bytes(text));
    for (uint32_t number; (number = map_next(&table->index, &probe));)
        if (bytes_equal(text, (struct bytes){(const uint8_t *)table->items[number - 1],
                                             table->sizes.items[number - 1]}))
            return number - 1;
    const char *copy = table->failed || table->count >= UINT32_MAX ? NULL : arena_copy(&table->memory, text);
    if (copy && VEC_PUSH(&table->sizes, text.size) && VEC_PUSH(table, copy) &&
        map_add(&table->index, probe.key, table->count))
        return table->count - 1;
    table->failed = true;
    return 0;
}

void string_table_free(struct string_table *table)
{
    VEC_FREE(table);
    VEC_FREE(&table->sizes);
    map_free(&table->index);
    arena_free(&table->memory);
}
