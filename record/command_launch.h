/* Starts a command in two steps, so that events can be attached to it before it runs. Call command_hold
 * after signals_install, and before changing limits, which the command would inherit. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum command_streams {
    COMMAND_SHARES_STREAMS,
    COMMAND_OUTPUT_TO_STDERR, /* eprof needs stdout for itself */
    COMMAND_NO_STREAMS,       /* all three are /dev/null */
};

/* A zeroed one stands for no command. */
struct launched_command {
    pid_t pid;
    const char *name;
    int channel; /* open until the command is released */
    bool has_ended;
    bool never_ran;         /* its exec failed */
    bool is_traced;         /* the tracer must see its end before it is reaped */
    int traced_stop_signal; /* which only the tracer learns of */
    int exit_status;        /* as a shell gives it: 128 + a signal, 126 or 127 */
};

/* Forks a child that waits. It exits without running anything if eprof does. `preload` is its LD_PRELOAD,
 * or NULL to leave that alone. */
enum status command_hold(struct launched_command *command, char *const *arguments,
                         enum command_streams streams, const char *preload, struct error *error);
/* Lets it exec. On failure the child has ended, with exit_status 126 or 127. */
enum status command_release(struct launched_command *command, struct error *error);
/* Ends a child that was never released; otherwise does nothing. */
void command_abandon(struct launched_command *command);
/* Reaps the command if it has ended. It leaves ptrace stops for the tracer. */
bool command_has_ended(struct launched_command *command);
/* The signal that has stopped the command, or 0 while it runs. */
int command_stop_signal(const struct launched_command *command);
/* Suspends eprof when its job is to stop: once the command has, for that may tidy up first or refuse. Gives
 * the time until eprof was continued. */
uint64_t command_share_suspension(const struct launched_command *command);
