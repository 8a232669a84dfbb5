/* Traces of random events, and a description of each event that does not depend on its ids. */
#pragma once

#include "base/buffer.h"
#include "decode/model/source.h"

/* Writes `count` events of every kind, with flushes and restarts among them, and appends one line for each
 * to `expected`. The same seed gives the same trace. */
void random_trace_write(uint64_t seed, size_t count, struct buffer *trace, struct buffer *expected);
/* Appends the same line for each event of a trace. */
enum status random_trace_read(struct bytes trace, struct buffer *described, struct source_summary *summary);
