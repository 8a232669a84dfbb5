/* A profile's timeline, split by event and thread, for the formats that show each thread apart. */
#pragma once

#include "report/profile/profile.h"

struct track {
    uint32_t event_type;
    thread_id thread;  /* under the last name that it had */
    uint32_t *samples; /* indexes into the timeline, in time order */
    size_t count;
};

/* Tracks are ordered by event, then the busiest first. None is empty. */
struct tracks {
    VEC(struct track);
    uint32_t *all_samples;
};

/* False when memory runs out. Call tracks_free even then. */
bool tracks_build(struct tracks *tracks, const struct profile *profile);
void tracks_free(struct tracks *tracks);

/* The name of the thread's process, or failing that its own. */
const char *process_name(const struct catalog *catalog, thread_id thread);

/* Appends what to call the profile: the recorded command, or else the inputs' names. */
void profile_append_title(struct buffer *out, const struct profile *profile);
