/* The flight recorder: a session's consumer that holds the latest events in memory, and saves them when
 * something happens. A save that fails is reported, and the recording goes on. */
#pragma once

#include "record/flight/window.h"
#include "record/session/session.h"

/* A zeroed one can be freed. It does not move. */
struct flight {
    struct session *session;
    struct window window;
    struct saved_files files;
    struct string_table notes; /* they hold for every file */
    char cause[320];           /* of the save that is due; "" for none */
    uint64_t caused_at;
    uint64_t quiet_until;   /* a storm of triggers gives one file a second */
    uint64_t intervals;     /* how many of every:TIME have passed */
    uint64_t last_runnable; /* of the wait whose sample comes next */
    unsigned saves;
    bool is_saving;
    bool has_failed;
};

/* Call it after session_prepare. `path` is that of -o, or NULL. */
enum status flight_open(struct flight *flight, struct session *session, const char *path,
                        struct live_consumer *consumer, struct error *error);
/* Call it after session_end_command. It makes the last save, if one is due. */
enum status flight_finish(struct flight *flight, struct error *error);
void flight_free(struct flight *flight);
