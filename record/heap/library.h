/* The file of the library that the command preloads. It is removed at the end, unless some process still
 * names it in its environment: a loader that misses it complains, and Android's gives up. A later eprof
 * removes it then. */
#pragma once

#include "base/error.h"
#include "preload/ring.h"

#include <limits.h>

/* A zeroed one has no file. */
struct heap_library {
    char path[PATH_MAX];
    int lock; /* on the file, while it is in use */
};

/* Fails, with the fix, for a program that would not load it. */
enum status heap_library_write(struct heap_library *library, const char *command,
                               const struct heap_setup *setup, struct error *error);
void heap_library_remove(struct heap_library *library);
