/* How full the trace memory controllers (ETR, ETF and ETB) are, by their registers in sysfs. Such a sink
 * gives up its trace only when every CPU that shares it has stopped tracing, and until then overwrites it. */
#pragma once

#include "base/vec.h"

#include <stdint.h>

/* A zeroed one has no sinks. */
struct tmc_set {
    VEC(struct tmc);
};

enum {
    TMC_LEVEL_UNKNOWN = -1
};

void tmc_set_open(struct tmc_set *sinks);
void tmc_set_close(struct tmc_set *sinks);
/* The percentage of the fullest sink that holds trace, of at most `limit` bytes. TMC_LEVEL_UNKNOWN for one
 * that writes to scattered pages and has not wrapped yet, and when there is no sink. */
int tmc_set_level(const struct tmc_set *sinks, uint64_t limit);
