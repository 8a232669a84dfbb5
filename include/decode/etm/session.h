/* Decodes one recording's instruction trace, from the event stream or from a trace folder, for an
 * observer. This is the module to use from outside; the other headers here are its layers. */
#pragma once

#include "decode/etm/recording.h"

#define ETM_START_FAILURE_CAUSES                                                                           \
    "another session holds the sink, or the trace unit lacks the counter, the comparators or the context " \
    "ID that the event asks for"

struct etm_options {
    const struct notifier *notifier; /* hears of progress, gaps and what was skipped; may be NULL */
    const char *path;  /* of the input, or NULL: perf keeps a kcore copy in a perf.data folder */
    const char *kcore; /* a copy of /proc/kcore, or NULL */
    struct etm_code_source code_source; /* only with one thread */
    unsigned threads;                   /* used only if the observer has no functions */
    bool has_buffer;                    /* decode only one AUX queue, or one of a trace folder's buffers */
    uint64_t buffer;
    bool is_recording;  /* the session is the recorder's own */
    bool is_unfiltered; /* it is known that all of the threads' own code was to be traced */
};

struct etm_session;

/* Copies the options and the observer; what they point to, and the catalog, must outlive the session.
 * Call etm_session_destroy even when this fails. */
enum status etm_session_create(struct etm_session **created, struct catalog *catalog,
                               const struct etm_options *options, const struct etm_observer *observer,
                               struct error *error);
void etm_session_destroy(struct etm_session *session);

/* Takes every event of the recording. Trace may be held back, in bounded memory, until the finish. */
enum status etm_session_accept(struct etm_session *session, const struct event *event, struct error *error);
enum status etm_session_read_folder(struct etm_session *session, const char *path, struct error *error);
/* Decodes what is held back. More events may follow. */
enum status etm_session_drain(struct etm_session *session, struct error *error);
/* Drains, and tells the notifier what became of the trace, if there was any. */
enum status etm_session_finish(struct etm_session *session, struct error *error);

/* Keeps among the facts how much of the threads' running time has trace, so far. The finish does it too. */
void etm_session_store_coverage(const struct etm_session *session);
/* Whether the driver reported a failed start, and gave no trace at all. */
bool etm_session_never_started(const struct etm_session *session);
/* Whether the recording was one of CoreSight trace, even if it holds none. */
bool etm_session_has_units(const struct etm_session *session);
const struct etm_totals *etm_session_totals(const struct etm_session *session);
const struct etm_recording *etm_session_recording(const struct etm_session *session);
