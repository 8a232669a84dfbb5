#include "preload/stack_extent.h"

#include "arch/preload.h"

#include <stdbool.h>

enum {
    SMALLEST_PAGE = 4096,
    LARGEST_STACK = 64 << 20,
    LARGEST_ENVIRONMENT = 8 << 20,
    BAD_ADDRESS = -14,
    SIGNAL_SET_SIZE = 8
};

extern char **environ __attribute__((weak, visibility("default")));

/* The lowest address from which the thread's own stack is known to be readable. Every libc puts a thread's
 * variables at the top of its stack, unless it is the main thread. */
static _Thread_local uintptr_t known_bottom;
static const uintptr_t *main_thread;
static uintptr_t main_top;

/* The kernel reads the set of signals before it refuses the request, and no seccomp filter forbids this call.
 */
static bool is_readable(uintptr_t address)
{
    return RAW_CALL(CALL_SIGPROCMASK, -1, (long)address, 0, SIGNAL_SET_SIZE) != BAD_ADDRESS;
}

static uintptr_t readable_end(uintptr_t start, uintptr_t limit)
{
    uintptr_t end = (start | (SMALLEST_PAGE - 1)) + 1;
    while (end < limit && end > start && is_readable(end))
        end += SMALLEST_PAGE;
    return end < limit && end > start ? end : limit;
}

static uintptr_t above(uintptr_t address, size_t distance)
{
    return address + distance > address ? address + distance : UINTPTR_MAX;
}

void stack_extent_start(void)
{
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    main_thread = &known_bottom;
    main_top = readable_end(here, above(here, LARGEST_ENVIRONMENT));
}

/* A coroutine's stack is not below the thread's top without a gap, and is tried page by page each time. */
size_t stack_extent(uintptr_t sp, size_t most)
{
    uintptr_t top = main_thread == &known_bottom ? main_top : (uintptr_t)&known_bottom;
    if (main_thread == &known_bottom && &environ && (uintptr_t)environ > sp && (uintptr_t)environ < top)
        top = (uintptr_t)environ;
    const uintptr_t known = known_bottom ? known_bottom : top;
    const bool is_below_top = sp < top && top - sp < LARGEST_STACK;
    const uintptr_t end =
        is_below_top && sp >= known ? known : readable_end(sp, is_below_top ? known : above(sp, most));
    if (is_below_top && end == known && sp < known)
        known_bottom = sp;
    const size_t size = (is_below_top && end == known ? top : end) - sp;
    return size < most ? size : most;
}
