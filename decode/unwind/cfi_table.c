/* Finding the FDE of an address. */
#include "base/macros.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/unwind/cfi.h"

#include <dwarf.h>

enum {
    HEADER_ENTRY_SIZE = 8,
    ENTRIES_A_SEARCH = 256 /* a search costs as much as putting this many into a directory */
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

static void direct_searches(struct cfi_table *table, struct bytes entries)
{
    const size_t count = entries.size / HEADER_ENTRY_SIZE;
    struct address_directory directory;
    if (!address_directory_begin(&directory, header_function(table, entries, 0),
                                 header_function(table, entries, count - 1), count))
        return;
    for (size_t i = 0; i < count; i++)
        address_directory_add(&directory, i, header_function(table, entries, i));
    address_directory_finish(&directory);
    table->directory = directory;
}

/* STATUS_CORRUPT when the header disagrees with the FDEs. */
static enum status search_header(struct cfi_table *table, struct bytes entries, uint64_t address,
                                 struct cfi_entry *entry)
{
    const size_t count = entries.size / HEADER_ENTRY_SIZE;
    if (table->searches++ == count / ENTRIES_A_SEARCH)
        direct_searches(table, entries);
    const struct index_range near = address_directory_find(&table->directory, address, count);
    const size_t after =
        near.first + UPPER_BOUND(i, near.count, header_function(table, entries, near.first + i) > address);
    const size_t low = after ? after - 1 : 0;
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

static enum status search_index(struct cfi_table *table, uint64_t address, struct cfi_entry *entry)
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
        if (!table->searches)
            table->header_entries = header_entries(table);
        const struct bytes entries = table->header_entries;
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
    address_directory_free(&table->directory);
    table->is_indexed = false;
}
