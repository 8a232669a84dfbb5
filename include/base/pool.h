/* The static build's allocator, which stands before musl's. musl maps and unmaps a page for nearly every
 * short-lived block, and with many hash tables and vectors a third of the time goes to page faults and
 * munmap. The first 1 MiB of small blocks therefore come from a pool, which never gives memory back. */
#pragma once

#include <stddef.h>

/* Adds `count` huge pages of 2 MiB to the pool, once. Call it before any second thread runs. It does nothing
 * in a build with the host's libc. */
void pool_use_huge_pages(size_t count);
