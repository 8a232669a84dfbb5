/* Reads any input that eprof understands, told apart by content, as one event stream. */
#pragma once

#include "decode/model/source.h"

/* `path` may be "-". Several inputs may be read into one catalog. A sample's frames are named before the
 * sink gets it, except JIT code whose name the recorder learnt only later. The catalog never restarts. */
enum status source_read(const char *path, const struct source_options *options, struct catalog *catalog,
                        const struct event_sink *sink, struct source_summary *summary, struct error *error);
