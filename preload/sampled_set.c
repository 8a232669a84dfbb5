/* An address goes into its bucket in the first table where that has room. Each table is four times the one
 * before, and is mapped when it is first needed. */
#include "preload/sampled_set.h"

#include "arch/preload.h"

enum {
    BUCKET_SLOTS = 8,
    FIRST_TABLE_BITS = 9,
    TABLE_COUNT = 9,
    FULL_COUNT = UINT8_MAX,
    READ_AND_WRITE = 3,
    PRIVATE_ANONYMOUS_UNRESERVED = 0x4022
};

atomic_uchar sampled_filter[1 << SAMPLED_FILTER_BITS];
static atomic_uintptr_t *_Atomic tables[TABLE_COUNT];

static void count(uintptr_t address, int change)
{
    atomic_uchar *counter = &sampled_filter[sampled_hash(address) >> (32 - SAMPLED_FILTER_BITS)];
    for (unsigned char old = *counter;
         old != FULL_COUNT && !atomic_compare_exchange_weak(counter, &old, old + change);)
        continue;
}

static bool replace(unsigned level, uintptr_t address, uintptr_t old, uintptr_t new)
{
    atomic_uintptr_t *bucket =
        tables[level] + (size_t)(sampled_hash(address) >> (32 - FIRST_TABLE_BITS - 2 * level)) * BUCKET_SLOTS;
    for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
        uintptr_t expected = old;
        if (atomic_load_explicit(&bucket[i], memory_order_relaxed) == old &&
            atomic_compare_exchange_strong(&bucket[i], &expected, new))
            return true;
    }
    return false;
}

static bool make_table(unsigned level)
{
    const long size = (long)(BUCKET_SLOTS * sizeof(uintptr_t)) << (FIRST_TABLE_BITS + 2 * level);
    const long address = RAW_CALL(CALL_MMAP, 0, size, READ_AND_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, -1);
    atomic_uintptr_t *none = NULL;
    if (address < 0 && address > -4096)
        return false;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (!atomic_compare_exchange_strong(&tables[level], &none, (atomic_uintptr_t *)address))
        RAW_CALL(CALL_MUNMAP, address, size);
    return true;
}

bool sampled_set_add(uintptr_t address)
{
    for (unsigned level = 0; level < TABLE_COUNT && (tables[level] || make_table(level)); level++)
        if (replace(level, address, 0, address)) {
            count(address, 1);
            return true;
        }
    return false;
}

bool sampled_set_remove(uintptr_t address)
{
    for (unsigned level = 0; address && level < TABLE_COUNT && tables[level]; level++)
        if (replace(level, address, address, 0)) {
            count(address, -1);
            return true;
        }
    return false;
}
