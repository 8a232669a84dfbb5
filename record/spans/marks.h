/* Reads what programs write to ftrace's trace_marker, as ATrace does. No perf event sees those writes, so
 * this borrows ftrace's own buffer, and puts its settings back at the end. */
#pragma once

#include "decode/machine/machine.h"
#include "record/sampler/side_source.h"

/* Sets `*source` as soon as there is something to destroy. */
enum status marks_open(struct side_source **source, struct machine *machine, struct error *error);
