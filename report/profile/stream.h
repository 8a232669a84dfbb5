/* The inputs event by event, filtered, for the verbs that add nothing up. */
#pragma once

#include "report/profile/profile.h"

/* Must not move once it is open. */
struct stream {
    struct inputs inputs;
    struct filter filter;
    struct labels labels;
    struct call_tree tree;
    const struct event_sink *sink;
};

/* Call stream_close even when it fails. */
enum status stream_open(struct stream *stream, const struct profile_settings *settings,
                        struct invocation *invocation);
void stream_close(struct stream *stream);

/* Gives the sink the samples that pass the filters, and all other events. */
enum status stream_read(struct stream *stream, bool decode_aux, const struct event_sink *sink,
                        struct error *error);
