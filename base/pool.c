#include "base/pool.h" /* HOT FILE: the build compiles it for speed. */

#ifdef EPROF_WRAPS_MALLOC
#include "base/macros.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

enum {
    FIRST_REGION_SIZE = 1 << 20,
    HUGE_PAGE = 2 << 20,
    BLOCKS_IN_REGION = 6, /* at least: the C library gives what is larger */
    CLASS_COUNT = 4 * 24
};

struct header {
    _Alignas(16) struct header *next_free;
    uint32_t size; /* with the header */
};

static _Alignas(struct header) uint8_t first_region[FIRST_REGION_SIZE];

static struct {
    uint8_t *start; /* of the region that new blocks come from */
    size_t size;
    size_t used;
    struct header *free_blocks[CLASS_COUNT];
    pthread_mutex_t lock;
} pool = {first_region, sizeof first_region, .lock = PTHREAD_MUTEX_INITIALIZER};

/* The linker gives these names to the C library's functions, and to what it calls in their place. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size), *__wrap_realloc(void *block, size_t size);
void __real_free(void *block), __wrap_free(void *block);

void pool_use_huge_pages(size_t count)
{
    uint8_t *region = pool.start != first_region ? MAP_FAILED
                                                 : mmap(NULL, (count + 1) * HUGE_PAGE, PROT_READ | PROT_WRITE,
                                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED)
        return;
    pool.start = region + -(uintptr_t)region % HUGE_PAGE;
    pool.size = count * HUGE_PAGE;
    pool.used = 0;
    madvise(pool.start, pool.size, MADV_HUGEPAGE);
}

/* There are four sizes in each doubling. Rounds `*size` up to one of them. */
static struct header **free_list_for(size_t *size)
{
    const unsigned shift = 61 - __builtin_clzll((*size - 1) | 64);
    *size = align_up(*size, BIT(shift));
    return &pool.free_blocks[4 * (shift - 4) + (*size >> shift)];
}

/* NULL when the pool has no room. */
static void *take(size_t wanted, bool clears)
{
    if (wanted > pool.size / BLOCKS_IN_REGION)
        return NULL;
    size_t size = wanted + sizeof(struct header);
    struct header **list = free_list_for(&size);
    pthread_mutex_lock(&pool.lock);
    struct header *header = *list;
    const bool is_reused = header;
    if (is_reused) {
        *list = header->next_free;
    } else if (size <= pool.size - pool.used) {
        header = (void *)(pool.start + pool.used);
        header->size = size;
        pool.used += size;
    }
    pthread_mutex_unlock(&pool.lock);
    if (is_reused && clears)
        memset(header + 1, 0, wanted);
    return header ? header + 1 : NULL;
}

static struct header *header_of(void *block)
{
    const bool is_ours = (uintptr_t)block - (uintptr_t)pool.start <= pool.size ||
                         (uintptr_t)block - (uintptr_t)first_region <= sizeof first_region;
    return is_ours ? (struct header *)block - 1 : NULL;
}

void *__wrap_malloc(size_t size)
{
    void *block = take(size, false);
    return block ? block : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    size_t total;
    void *block = __builtin_mul_overflow(count, size, &total) ? NULL : take(total, true);
    return block ? block : __real_calloc(count, size);
}

void __wrap_free(void *block)
{
    struct header *header = header_of(block);
    if (!header) {
        __real_free(block);
        return;
    }
    struct header **list = free_list_for(&(size_t){header->size});
    pthread_mutex_lock(&pool.lock);
    header->next_free = *list;
    *list = header;
    pthread_mutex_unlock(&pool.lock);
}

void *__wrap_realloc(void *block, size_t size)
{
    const struct header *header = header_of(block);
    if (!header)
        return block ? __real_realloc(block, size) : __wrap_malloc(size);
    const size_t room = header->size - sizeof *header;
    void *moved = size <= room ? block : __wrap_malloc(size);
    if (moved && moved != block) {
        memcpy(moved, block, room);
        __wrap_free(block);
    }
    return moved;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#else
void pool_use_huge_pages(size_t count)
{
    (void)count;
}
#endif
