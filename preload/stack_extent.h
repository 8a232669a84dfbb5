/* How much of the calling thread's stack can be read, found out without the libc's help. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Call it once, in the main thread. */
void stack_extent_start(void);
/* The number of bytes from `sp` up, and at most `most`, that are safe to read. */
size_t stack_extent(uintptr_t sp, size_t most);
