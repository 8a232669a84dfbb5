/* Between any two Java methods, Android's runtime has frames of its own: the interpreter, bridges and
 * trampolines. They triple a stack's depth and tell an app's author nothing, so views leave them out, as
 * simpleperf's do. A zeroed filter is ready, and serves one catalog. */
#pragma once

#include "decode/model/catalog.h"

struct java_filter {
    VEC(uint8_t) image_roles; /* by image id */
    bool has_seen_runtime;
    struct map results; /* by stack id */
    VEC(frame_id) frames;
};

/* The stack, whose frames must be named, without the runtime's frames next to Java ones, and without the
 * interpreted frame that only hands over to the same method's compiled code. Other stacks come back as they
 * are. Sets `catalog->failed` when memory runs out. */
stack_id java_filter_apply(struct java_filter *filter, struct catalog *catalog, stack_id stack);
void java_filter_free(struct java_filter *filter);
