/* Whatever takes the events of a recording while it runs: a trace file for `record`, a screen for `top`. */
#pragma once

#include "decode/model/event.h"

struct live_consumer {
    struct event_sink sink;
    /* The recorder calls this often enough that no event waits for a second, and at the end of each segment.
     * STATUS_END ends the recording. */
    enum status (*flush)(void *context, struct error *error);
    /* The recorder calls this, unless it is NULL, at least four times a second and when `input_fd` is
     * readable. STATUS_END ends the recording. */
    enum status (*tick)(void *context, struct error *error);
    void (*close)(void *context); /* may be NULL */
    int input_fd;                 /* or -1 */
    void *context;
    uint64_t segment_time; /* if this is not 0, no segment lasts longer */
};

/* Fills in a consumer, which borrows the catalog. */
typedef enum status live_consumer_opener(struct live_consumer *consumer, struct catalog *catalog,
                                         struct error *error);
