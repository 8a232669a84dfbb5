/* A stage stands between a source of events and a sink, and may change, drop or add events. An analysis that
 * is a stage runs once, so every view and export agrees on its result. A pipeline is a list of stages. */
#pragma once

#include "decode/model/event.h"
#include "decode/model/source.h"

/* Every stage's state starts with this. The rest of the state starts as zeros. */
struct stage_link {
    const struct stage *stage;
    struct source *source;
    void *settings; /* as the list of stages gave them */
    struct event_sink next;
    struct stage_link *following;
};

/* Each function is given the state. All but `accept` may be NULL. */
struct stage {
    size_t state_size;
    enum status (*start)(void *state, struct error *error);
    enum status (*accept)(void *state, const struct event *event, struct error *error);
    enum status (*finish)(void *state, struct error *error); /* gives what the stage has held back */
    void (*release)(void *state);                            /* runs even if `start` failed */
};

struct stage_use {
    const struct stage *stage; /* NULL leaves this place in the list empty */
    void *settings;
};

struct pipeline {
    struct stage_link *first;
    struct event_sink sink; /* where the source's events go */
};

/* Call pipeline_close even when this fails. */
enum status pipeline_open(struct pipeline *pipeline, struct source *source, const struct stage_use *stages,
                          size_t count, const struct event_sink *sink, struct error *error);
/* Call this after the source's last event. */
enum status pipeline_finish(const struct pipeline *pipeline, struct error *error);
void pipeline_close(struct pipeline *pipeline);
