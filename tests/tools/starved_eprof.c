/* All of eprof, with an allocator that fails: FAIL_AT=N fails the Nth allocation, and FAIL_FROM=N all from
 * that one on. With neither, it prints the number of allocations last. Freed memory is spoilt, and never
 * reused. */
#include "prof.c" /* NOLINT(bugprone-suspicious-include): this tool is that program */

#include "base/pool.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum {
    ALIGNMENT = 16,
    HEAP_SIZE = 1 << 30
};

static atomic_ulong allocations;
static atomic_size_t heap_used;
static unsigned long fail_at;
static unsigned long fail_from;
static char *heap;

static void print_allocations(void)
{
    fprintf(stderr, "%lu\n", allocations);
}

__attribute__((constructor)) static void make_heap(void)
{
    const char *at = getenv("FAIL_AT");
    const char *from = getenv("FAIL_FROM");
    fail_at = at ? strtoul(at, NULL, 10) : 0;
    fail_from = from ? strtoul(from, NULL, 10) : 0;
    heap = mmap(NULL, HEAP_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!at && !from && atexit(print_allocations) != 0)
        abort();
}

static void *take(size_t size)
{
    const unsigned long number = ++allocations;
    const size_t span = ALIGNMENT + align_up(MIN_OF(size, HEAP_SIZE), ALIGNMENT);
    const size_t at = atomic_fetch_add(&heap_used, span);
    if (number == fail_at || (fail_from && number >= fail_from) || at + span > HEAP_SIZE) {
        errno = ENOMEM;
        return NULL;
    }
    memcpy(heap + at, &size, sizeof size);
    return heap + at + ALIGNMENT;
}

static size_t size_of_block(const void *block)
{
    size_t size = 0;
    if (block)
        memcpy(&size, heap + ((const char *)block - heap) - ALIGNMENT, sizeof size);
    return size;
}

/* These five take the place of base/pool.c. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__wrap_malloc(size_t size), *__wrap_calloc(size_t nmemb, size_t size),
    *__wrap_realloc(void *ptr, size_t size);
void __wrap_free(void *ptr);

void pool_use_huge_pages(size_t count)
{
    (void)count;
}

void *__wrap_malloc(size_t size)
{
    return take(size);
}

void *__wrap_calloc(size_t nmemb, size_t size)
{
    size_t total;
    return take(__builtin_mul_overflow(nmemb, size, &total) ? SIZE_MAX : total);
}

void __wrap_free(void *ptr)
{
    if (ptr)
        explicit_bzero(ptr, MIN_OF(size_of_block(ptr), 4096));
}

void *__wrap_realloc(void *ptr, size_t size)
{
    void *moved = take(size);
    if (moved && ptr) {
        memcpy(moved, ptr, MIN_OF(size, size_of_block(ptr)));
        __wrap_free(ptr);
    }
    return moved;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
