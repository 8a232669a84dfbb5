/* Between any two Java methods, Android's runtime has frames of its own: the interpreter, bridges and
 * trampolines. They triple a stack's depth and tell an app's author nothing, so views leave them out, as
 * simpleperf's do. */
#pragma once

#include "decode/model/stage.h"

/* Removes the runtime's frames next to Java ones, and the interpreted frame that only hands over to the same
 * method's compiled code. The frames must be named by then. */
extern const struct stage java_frames_stage;

/* A zeroed one has seen no image. */
struct java_watch {
    uint32_t images_seen;
    bool has_seen_runtime;
};

/* Whether the catalog has an image of Android's runtime, without which the stage does nothing. */
bool java_runtime_is_present(struct java_watch *watch, const struct catalog *catalog);
