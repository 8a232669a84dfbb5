/* How a recording or a count ends, and what then becomes of the command.
 *
 * A command decides for itself what a signal means, so measuring goes on until it ends. eprof never kills
 * it, and stays for its exit status. The order is:
 *
 *     ending_heed or ending_choose, ending_signal_command, (write the results), ending_await_command
 *
 * A zeroed ending is that of a run which nothing has disturbed. */
#pragma once

#include "record/command_launch.h"
#include "record/session/signals.h"
#include "record/targets.h"

enum ending_cause {
    ENDS_BY_EXIT,
    ENDS_BY_DURATION, /* or by another choice of eprof's, so that the command's fate is not its own */
    ENDS_BY_SIGNAL,
    ENDS_BY_HANG_UP,
    ENDS_BY_FAILURE,
};

struct ending {
    enum ending_cause cause;
    bool was_interrupted;  /* by an end signal, at any step */
    uint64_t signalled_at; /* when the first end signal came, or 0 */
    int signal_to_send;    /* or 0 */
    int last_signal;       /* the one that should end the command; 0 when eprof waits in any case */
};

/* Whether the news ends the measuring. `targets` are the processes that were attached to. */
bool ending_heed(struct ending *ending, const struct signal_news *news,
                 const struct launched_command *command, const struct target_list *targets);
void ending_choose(struct ending *ending, enum ending_cause cause);
/* Sends a running command the signal that the cause calls for, and gives it a moment to end. */
void ending_signal_command(struct ending *ending, struct launched_command *command);
/* Gives the exit status for eprof. Where eprof itself signalled a command that ignores the signal, or that
 * takes very long, the command is left running, and `user` is told. */
int ending_await_command(struct ending *ending, struct launched_command *command,
                         const struct notifier *user);
/* One of the words of FACT_ENDING. */
const char *ending_name(const struct ending *ending);
