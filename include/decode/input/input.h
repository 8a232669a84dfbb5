/* Reads any input that eprof understands, told apart by content, as one event stream. */
#pragma once

#include "decode/model/stage.h"

/* Gives one recording's events to the sink through the stages, and fills in the source's summary. Call it
 * again while `source->offset` is not 0. Several recordings may be read into one catalog, which stays in one
 * segment, with catalog_next_input between them. An Arm snapshot needs etm_stage to come first. */
enum status source_read(struct source *source, const struct stage_use *stages, size_t stage_count,
                        const struct event_sink *sink, struct error *error);

struct symbolize_settings {
    bool names_samples_late; /* nothing looks at a sample's names before the end, but for Java's stage */
};

/* Does what the host's files allow: tries failed unwinds again, and names the frames that have no name. Only
 * JIT code whose name the recorder learnt later is still nameless when its sample passes. Its settings may be
 * NULL. */
extern const struct stage symbolize_stage;
