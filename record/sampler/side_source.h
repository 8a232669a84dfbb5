/* A source of timed records beside the kernel's rings. The sampler merges it with them by time, so that each
 * of its records finds the threads and mappings that there were then. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct side_source {
    uint64_t patience; /* how long it may be left alone, in nanoseconds */
    /* Takes in what has been written so far. May be NULL. */
    enum status (*fetch)(struct side_source *source, struct error *error);
    /* Gives the machine the records up to `time`. */
    enum status (*feed)(struct side_source *source, uint64_t time, struct error *error);
    /* Runs when the machine has had every record up to now. May be NULL. */
    enum status (*settle)(struct side_source *source, struct error *error);
    void (*destroy)(struct side_source *source);
};
