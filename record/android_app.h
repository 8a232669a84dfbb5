/* Reaching an Android app's processes. Root attaches to them directly. The shell may not, so it runs a copy
 * of eprof as the app, through run-as, which works only for a debuggable app. The app's user can neither
 * create the trace nor be signalled, so that copy writes to its stdout and stops when its stdin closes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

/* Appends the pids of the package's processes, with commas, once it has any. STATUS_END if `stop_fd`, which
 * may be -1, hangs up first. */
enum status app_wait_for_processes(const char *package, int stop_fd, const struct notifier *notifier,
                                   struct buffer *pids, struct error *error);

/* A zeroed recorder has not started. */
struct app_recorder {
    pid_t pid;
    int stop_fd;
    const char *package;
    char user[16]; /* the current Android user, or "" for the first */
    char copy[32]; /* in the app's own folder */
};

/* Starts `eprof record ARGUMENTS --in-app` as the app. Call app_recorder_finish even when it fails. */
enum status app_recorder_start(struct app_recorder *recorder, const char *package, char *const *arguments,
                               int trace_fd, bool is_silent, struct error *error);
bool app_recorder_has_ended(const struct app_recorder *recorder);
/* Stops the recorder, removes the copy, and gives its exit status. */
int app_recorder_finish(struct app_recorder *recorder);
