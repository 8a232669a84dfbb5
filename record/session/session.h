/* One recording, from holding the command to its last event. The caller supplies where the events go: a trace
 * for `record`, a screen for `top`.
 *
 *     session_prepare, session_attach, session_start, session_run, session_end_command,
 *     session_await_command, session_free
 *
 * Call session_free whichever of these fails. A session does not move. */
#pragma once

#include "decode/model/live.h"
#include "decode/model/sample_tally.h"
#include "record/sampler/sampler.h"
#include "record/session/accounting.h"
#include "record/session/connection.h"
#include "record/session/ending.h"
#include "record/session/gauges.h"

struct session {
    struct record_plan plan;
    struct launched_command command;
    struct catalog catalog;
    struct sample_tally tally;
    uint64_t start_time;
    uint64_t wall_time; /* session_run sets this and the next two fields */
    uint64_t cpu_time;
    struct ending ending;

    struct live_consumer consumer;
    const struct notifier *user;
    struct notifier notifier; /* tells the user, and keeps the note for the trace */
    struct buffer notes;      /* the notes that are not yet events, each ended by a NUL */
    struct machine *machine;
    struct sampler *sampler;
    struct heap_recorder *heap; /* or NULL */
    struct accounting accounting;
    struct gauges gauges;
    struct connection connection;
    bool is_paused;
    bool has_seen_exit;
    bool is_asked_to_save; /* by SIGUSR2; the consumer clears it */
};

/* Makes the plan, holds the command, and makes the catalog. */
enum status session_prepare(struct session *session, const struct record_settings *settings,
                            char *const *command, enum command_streams streams, const struct notifier *user,
                            struct error *error);
/* Opens the sampler, falling back to ptrace where there are no perf events. Events may follow at once. */
enum status session_attach(struct session *session, const struct live_consumer *consumer,
                           struct error *error);
/* Starts sampling, and lets the command run. */
enum status session_start(struct session *session, struct error *error);
/* Records until the command or the targets end, the time is up, the user insists, or the connection is lost.
 * The consumer has every event by then, but has not been asked to flush the last ones. */
enum status session_run(struct session *session, struct error *error);
/* Gives the consumer every event so far, and brings the facts on CPU time up to date. */
enum status session_catch_up(struct session *session, struct error *error);
/* Lets go of the program, signals the command if the recording ended first, and puts the ending among the
 * facts. */
void session_end_command(struct session *session, bool after_failure);
/* Gives the exit status for eprof, once the command has ended or is left running. */
int session_await_command(struct session *session);
void session_free(struct session *session);
