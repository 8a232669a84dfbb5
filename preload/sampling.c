#include "preload/sampling.h"

enum {
    FRACTION_BITS = 16,
    LN_2 = 45426, /* with that many bits after the point */
    ONLY_IF_LOADED = 4 | 1
};

_Thread_local int64_t bytes_to_sample;
static _Thread_local uint64_t random_state;
static _Thread_local uint32_t
    interval; /* of the distance that is being used up; 0 before the thread's first */

static uint32_t next_random(void)
{
    random_state += UINT64_C(0x9e3779b97f4a7c15);
    uint64_t value = (random_state ^ random_state >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)(value >> 32) | 1;
}

/* Distances are exponential, so every byte is as likely to be hit, whatever the program's rhythm. This works
 * the logarithm out bit by bit, to leave the floating-point state alone. */
static int64_t draw_distance(uint32_t mean)
{
    const uint32_t random = next_random();
    const unsigned zeros = __builtin_clz(random);
    uint64_t mantissa = random << zeros;
    uint64_t negated_log = (uint64_t)(zeros + 1) << FRACTION_BITS;
    for (unsigned bit = FRACTION_BITS; bit-- > 0;) {
        mantissa = mantissa * mantissa >> 31;
        negated_log -= mantissa >> 32 << bit;
        mantissa >>= mantissa >> 32;
    }
    return (int64_t)((negated_log * LN_2 >> FRACTION_BITS) * mean >> FRACTION_BITS);
}

static void start_distance(void)
{
    interval = channel_interval();
    bytes_to_sample = !interval ? INT64_MAX : interval == 1 ? -1 : draw_distance(interval);
}

void sample(void *block, size_t size)
{
    if (!interval) {
        random_state = channel_clock() ^ (uint64_t)(uintptr_t)&interval << 16;
        start_distance();
        if ((bytes_to_sample -= (int64_t)size) >= 0)
            return;
    }
    const uintptr_t address = (uintptr_t)block;
    bytes_to_sample = INT64_MAX;
    if (block && sampled_set_add(address) && !channel_send_stack(HEAP_ALLOCATION, address, size, interval))
        sampled_set_remove(address);
    start_distance();
}

void send_free(void *block)
{
    if (sampled_set_remove((uintptr_t)block))
        channel_send(channel_begin((uintptr_t)block, 0), HEAP_FREE);
}

/* A program of an older glibc has these only if it links libdl. Only bionic has the last. */
EXPORTED __attribute__((weak)) any_function dlsym(intptr_t handle, const char *name);
EXPORTED __attribute__((weak)) intptr_t dlopen(const char *name, int flags);
EXPORTED __attribute__((weak)) const char *dlerror(void);
EXPORTED __attribute__((weak)) int dladdr(any_function address, uintptr_t info[4]);
EXPORTED __attribute__((weak)) int android_get_device_api_level(void);

any_function find_next(const char *name)
{
    const intptr_t next = android_get_device_api_level && sizeof next == 4 ? -2 : -1;
    const any_function found = dlsym ? UNSAMPLED(dlsym(next, name)) : NULL;
    if (dlsym && !found)
        UNSAMPLED(dlerror());
    return found;
}

any_function find_in_runtime(const char *name)
{
    static const char names[][20] = {"libstdc++.so.6", "libc++.so.1", "libc++_shared.so", "libc++.so"};
    for (size_t i = 0; dlopen && i < sizeof names / sizeof *names; i++) {
        const intptr_t runtime = dlopen(names[i], ONLY_IF_LOADED);
        if (runtime)
            return dlsym(runtime, name);
    }
    return NULL;
}

/* The second word that dladdr gives is the library's address. */
bool is_part_of_allocator(any_function function)
{
    uintptr_t own[4];
    uintptr_t mallocs[4];
    return dladdr && dladdr(function, own) && dladdr(find_next("malloc"), mallocs) && own[1] == mallocs[1];
}
