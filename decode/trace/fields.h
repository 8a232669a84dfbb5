/* How a trace stores an event that is not a sample: a list of numbers, a string and some bytes. A kind may
 * gain numbers at the end of its list without a new format version. */
#pragma once

#include "decode/model/event.h"

enum {
    MAX_STORED_NUMBERS = 6
};

struct stored_event {
    uint64_t numbers[MAX_STORED_NUMBERS];
    size_t count;
    const char *text;
    struct bytes data;
};

struct stored_event event_to_stored(const struct event *event);
/* Fills the member that `event->kind` selects. */
void event_from_stored(struct event *event, const struct stored_event *stored);
/* The event's field that holds an image's id, or NULL. */
uint32_t *event_image_field(struct event *event);
