/* A recorder writes its new definitions every second, and they compress much better all together. */
#pragma once

#include "base/buffer.h"
#include "decode/model/catalog.h"

/* Writes a finished trace again, with the same events and one chunk of tables. `catalog` is the one that it
 * was written from. Gives false, and `out` is of no use, if the trace is damaged, has several segments, or is
 * too small to gain much or too large to hold in memory. */
bool trace_repack(struct bytes trace, struct catalog *catalog, struct buffer *out);
