/* Tells whether any process that a command started is still running. The kernel hangs up an inherited perf
 * event only when the last task that carries it has ended. */
#pragma once

#include "record/sampler/ring.h"

/* A zeroed one watches nothing, as does one that the kernel refused. */
struct descendants {
    struct ring ring;
};

/* Call it before the command runs. */
void descendants_watch(struct descendants *descendants, int pid);
bool descendants_are_running(const struct descendants *descendants);
void descendants_close(struct descendants *descendants);
