/* Reads an .eprof trace as the event stream. It gives all that is intact, counts the rest in the summary and
 * tells the notifier. A stack whose definition was damaged comes out cut, never wrong. */
#pragma once

#include "decode/model/source.h"

/* Reads the trace at `source->offset`, and moves that on. Fails only for a bad header, a later version, no
 * memory, or as the sink does. */
enum status trace_read(struct bytes content, struct source *source, const struct event_sink *sink,
                       struct error *error);
