/* What a process's resident memory is made of. */
#pragma once

#include "decode/machine/machine.h"

#define HEAP_RING_NAME "eprof-heap-ring"

/* Gives the machine the gauges of GAUGE_RESIDENT_BYTES, unless the process has gone. */
enum status resident_read(struct machine *machine, uint32_t pid, struct error *error);
