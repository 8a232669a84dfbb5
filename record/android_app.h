/* Reaching an Android app's processes. Root attaches to them directly. The shell may not, so it runs a copy
 * of eprof as the app, through run-as, which works only for a debuggable app. The app's user can neither
 * create the output nor be signalled, so that copy writes to a pipe and stops when its stdin closes. */
#pragma once

#include "base/buffer.h"
#include "base/command.h"

#include <sys/types.h>

struct app_settings {
    const char *package; /* NULL without --app */
    struct number_option user;
    bool is_in_app; /* this is the copy that run-as started */
};

extern const struct option_spec app_options[];

/* Whether this eprof must leave the work to a copy. */
bool app_needs_copy(const struct app_settings *app);
/* For the copy: removes its own file at once, so that none stays behind even if the outer eprof is killed. */
void app_remove_own_file(void);

/* Appends the pids of the app's processes, with commas, once it has any. It waits for about `duration`
 * nanoseconds, or with 0 for two minutes. STATUS_END if the user, or the outer eprof, goes away first. */
enum status app_wait_for_processes(const struct app_settings *app, uint64_t duration,
                                   const struct notifier *notifier, struct buffer *pids, struct error *error);

/* A zeroed copy has not started. */
struct app_copy {
    pid_t pid;
    int stop_fd;
    int output_fd;
    const char *package;
    char user[16]; /* the Android user, or "" for the first */
    char file[32]; /* in the app's own folder */
};

/* Starts `eprof VERB --in-app ARGUMENTS` as the app. Call app_copy_finish even when it fails. */
enum status app_copy_start(struct app_copy *copy, const struct app_settings *app,
                           const struct invocation *invocation, bool is_silent, struct error *error);
/* Waits for the copy's next output, and appends it. A signal, or a lost connection, tells the copy to stop.
 * STATUS_END after the last. signals_install must have been called. */
enum status app_copy_read(struct app_copy *copy, struct buffer *output, struct error *error);
/* Stops the copy, removes its file, and gives its exit status. */
int app_copy_finish(struct app_copy *copy);
