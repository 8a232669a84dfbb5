/* Finding the FDE of an address. */
#include "base/macros.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/unwind/cfi.h"

#include <dwarf.h>

enum {
    HEADER_ENTRY_SIZE = 8
};

static bool covers(const struct cfi_entry *entry, uint64_t address)
{
    return entry->extent.start <= address && address < entry->extent.end;
}

/* The header's sorted pairs of function and FDE; none unless it has the one layout that linkers write. */
static struct bytes header_entries(const struct cfi_table *table)
{
    struct cursor cursor = cursor_over(table->header.bytes);
    const uint8_t version = cursor_u8(&cursor);
    const uint8_t frames_encoding = cursor_u8(&cursor);
    const uint8_t count_encoding = cursor_u8(&cursor);
    if (version != 1 || cursor_u8(&cursor) != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return (struct bytes){0};
    cfi_read_pointer(&cursor, &table->header, frames_encoding, table->abi->word_size);
    const uint64_t count = cfi_read_pointer(&cursor, &table->header, count_encoding, table->abi->word_size);
    return cursor_array(&cursor, count, HEADER_ENTRY_SIZE);
}

static inline __attribute__((flatten)) uint64_t header_field(const struct cfi_table *table,
                                                             struct bytes entries, size_t index, size_t field)
{
    struct cursor cursor = cursor_at(entries, index * HEADER_ENTRY_SIZE + 4 * field);
    return table->header.address + sign_extend(cursor_u32(&cursor), 32);
}

static inline __attribute__((flatten)) uint64_t header_function(const struct cfi_table *table,
                                                                struct bytes entries, size_t index)
{
    return without_mode(table->abi, header_field(table, entries, index, 0));
}

/* STATUS_CORRUPT when the header disagrees with the FDEs. */
static enum status search_header(const struct cfi_table *table, struct bytes entries, uint64_t address,
                                 struct cfi_entry *entry)
{
    size_t low = 0;
    for (size_t count = entries.size / HEADER_ENTRY_SIZE; count > 1; count -= count / 2) {
        /* The table is seldom in the CPU's cache: unlike UPPER_BOUND, this fetches both next places. */
        __builtin_prefetch(entries.data + (low + count / 4) * HEADER_ENTRY_SIZE);
        __builtin_prefetch(entries.data + (low + count / 2 + count / 4) * HEADER_ENTRY_SIZE);
        if (header_function(table, entries, low + count / 2) <= address)
            low += count / 2;
    }
    uint64_t next;
    const uint64_t offset = header_field(table, entries, low, 1) - table->frames.address;
    const enum status status = cfi_read_entry(table, offset, entry, &next);
    if (status == STATUS_UNSUPPORTED)
        return status;
    if (status != STATUS_OK || entry->extent.start != header_function(table, entries, low))
        return STATUS_CORRUPT;
    /* An empty FDE may hide another that starts at the same address. */
    if (entry->extent.start == entry->extent.end && low > 0 &&
        header_function(table, entries, low - 1) == entry->extent.start)
        return STATUS_CORRUPT;
    return covers(entry, address) ? STATUS_OK : STATUS_NOT_FOUND;
}

static int compare_starts(const void *left, const void *right)
{
    const struct cfi_index_entry *a = left;
    const struct cfi_index_entry *b = right;
    return COMPARE(a->start, b->start);
}

static enum status build_index(struct cfi_table *table)
{
    struct cfi_entry entry;
    enum status status;
    table->index.count = 0;
    for (uint64_t offset = 0, next = 0;
         offset <= UINT32_MAX && (status = cfi_read_entry(table, offset, &entry, &next)) != STATUS_END;
         offset = next) {
        /* A linker leaves the FDE of a discarded function at address 0. */
        if (status != STATUS_OK || entry.extent.start == 0 || entry.extent.end <= entry.extent.start)
            continue;
        if (table->index.count == 0)
            table->index_base = entry.extent.start - MIN_OF(entry.extent.start, INT32_MAX);
        const uint64_t start = entry.extent.start - table->index_base;
        if (start <= UINT32_MAX && !VEC_PUSH(&table->index, (struct cfi_index_entry){start, offset}))
            return STATUS_NO_MEMORY;
    }
    VEC_SORT(&table->index, compare_starts);
    table->is_indexed = true;
    return STATUS_OK;
}

static enum status search_index(const struct cfi_table *table, uint64_t address, struct cfi_entry *entry)
{
    const struct cfi_index_entry *index = table->index.items;
    const size_t after = UPPER_BOUND(i, table->index.count, table->index_base + index[i].start > address);
    if (!after)
        return STATUS_NOT_FOUND;
    uint64_t next;
    if (cfi_read_entry(table, index[after - 1].entry, entry, &next) != STATUS_OK)
        return STATUS_CORRUPT;
    return covers(entry, address) ? STATUS_OK : STATUS_NOT_FOUND;
}

enum status cfi_find(struct cfi_table *table, uint64_t address, struct cfi_entry *entry)
{
    if (!table->is_indexed) {
        const struct bytes entries = header_entries(table);
        const enum status status =
            entries.size ? search_header(table, entries, address, entry) : STATUS_CORRUPT;
        if (status != STATUS_CORRUPT)
            return status;
        TRY(build_index(table));
    }
    return search_index(table, address, entry);
}

void cfi_table_free(struct cfi_table *table)
{
    VEC_FREE(&table->index);
    table->is_indexed = false;
}
