/* The C library's allocation functions. Each passes the call on to the next definition. */
#include "preload/sampling.h"

enum {
    NO_MEMORY = 12,
    BAD_ALIGNMENT = 22
};

typedef void *allocator(size_t size);
typedef void *pair_allocator(size_t first, size_t second);
typedef void *resizer(void *block, size_t size);
typedef void releaser(void *block);
typedef int aligner(void **block, size_t alignment, size_t size);

EXPORTED allocator malloc, valloc, pvalloc;
EXPORTED pair_allocator calloc, memalign, aligned_alloc;
EXPORTED resizer realloc;
EXPORTED releaser free;
EXPORTED aligner posix_memalign;

/* A program without dlsym is one of an older glibc, which has these second names. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
EXPORTED __attribute__((weak)) allocator __libc_malloc, __libc_valloc, __libc_pvalloc;
EXPORTED __attribute__((weak)) pair_allocator __libc_calloc, __libc_memalign;
EXPORTED __attribute__((weak)) resizer __libc_realloc;
EXPORTED __attribute__((weak)) releaser __libc_free;
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static releaser first_free;

static struct {
    allocator *malloc;
    releaser *free;
    pair_allocator *calloc;
    resizer *realloc;
    bool is_starting;
    bool has_started;
} next = {.free = first_free};

#define FIND(name, otherwise) ((found = find_next(#name)) ? (__typeof__(name) *)found : (otherwise))

/* The loader and other libraries' constructors may allocate before this library's has run. An older glibc's
 * dlsym calls calloc, and does without the block when that fails. */
static bool start(void)
{
    if (next.has_started || next.is_starting)
        return next.has_started;
    next.is_starting = true;
    any_function found;
    next.malloc = FIND(malloc, __libc_malloc);
    next.free = FIND(free, __libc_free);
    next.calloc = FIND(calloc, __libc_calloc);
    next.realloc = FIND(realloc, __libc_realloc);
    find_mapping_functions();
    channel_open();
    next.has_started = true;
    bytes_to_sample = 0;
    return true;
}

__attribute__((constructor)) static void start_at_load(void)
{
    start();
}

static void first_free(void *block)
{
    if (block && start())
        next.free(block);
}

__attribute__((noinline)) static void *sample_malloc(size_t size)
{
    if (!start() || !next.malloc)
        return NULL;
    return note_allocation(UNSAMPLED(next.malloc(size)), size);
}

void *malloc(size_t size)
{
    const int64_t left = bytes_to_sample;
    if (__builtin_expect(left <= 0 || size >= (uint64_t)left || !next.malloc, 0))
        return sample_malloc(size);
    bytes_to_sample = left - (int64_t)size;
    return next.malloc(size);
}

void free(void *block)
{
    note_free(block);
    next.free(block);
}

void *calloc(size_t count, size_t size)
{
    return start() ? note_allocation(UNSAMPLED(next.calloc(count, size)), count * size) : NULL;
}

/* The free takes its place in the ring before the call, and is withdrawn if the block stays as it was. */
void *realloc(void *old, size_t size)
{
    if (!start())
        return NULL;
    const uintptr_t address = (uintptr_t)old;
    if (!sampled_set_may_hold(address) || !sampled_set_remove(address))
        return note_allocation(UNSAMPLED(next.realloc(old, size)), size);
    const struct message message = channel_begin(address, 0);
    void *block = UNSAMPLED(next.realloc(old, size));
    const bool stays = !block && size && sampled_set_add(address);
    channel_send(message, stays ? HEAP_NOTHING : HEAP_FREE);
    return note_allocation(block, size);
}

/* Looks the next definition up at the first call, since some libcs lack it. */
#define PASS_ON(name, otherwise, size, ...) \
    static __typeof__(name) *function;      \
    any_function found;                     \
    if (!function && start())               \
        function = FIND(name, otherwise);   \
    return function ? note_allocation(UNSAMPLED(function(__VA_ARGS__)), size) : NULL

void *memalign(size_t alignment, size_t size)
{
    PASS_ON(memalign, __libc_memalign, size, alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    PASS_ON(aligned_alloc, __libc_memalign, size, alignment, size);
}

void *valloc(size_t size)
{
    PASS_ON(valloc, __libc_valloc, size, size);
}

void *pvalloc(size_t size)
{
    PASS_ON(pvalloc, __libc_pvalloc, size, size);
}

static int align_by_memalign(void **block, size_t alignment, size_t size)
{
    if (!alignment || alignment % sizeof block || alignment & (alignment - 1))
        return BAD_ALIGNMENT;
    void *aligned = __libc_memalign(alignment, size);
    if (aligned)
        *block = aligned;
    return aligned ? 0 : NO_MEMORY;
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    static aligner *function;
    any_function found;
    if (!function && start())
        function = FIND(posix_memalign, align_by_memalign);
    const int result = function ? UNSAMPLED(function(block, alignment, size)) : NO_MEMORY;
    if (result == 0)
        note_allocation(*block, size);
    return result;
}
