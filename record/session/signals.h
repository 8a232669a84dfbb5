/* Signals, while eprof stands between the user and a program.
 *
 * The command shares eprof's process group, so what is sent to the group reaches it directly. What is sent
 * to eprof alone is passed on at once, by the handler. The command thus gets each signal once, and no signal
 * that can be caught kills eprof. What is left for the caller to do comes as news. */
#pragma once

#include "base/error.h"

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The signals that eprof keeps for itself, when they are sent to it alone. */
struct own_signals {
    bool pause;    /* SIGUSR1 */
    bool snapshot; /* SIGUSR2 */
};

/* SIGINT, SIGTERM or SIGHUP; without a command, also others that would have killed eprof. */
struct end_request {
    int signal_number; /* 0 when there is no request */
    pid_t sender;      /* 0 for the terminal */
    bool is_for_group;
    bool found_command; /* there was one, so it has the signal too */
    bool is_ignored;    /* eprof's caller had it ignored, as a script does for SIGINT with `&` */
};

struct signal_news {
    struct end_request end;
    bool toggles_pause;     /* an odd number of times */
    bool asks_for_snapshot; /* at least once */
};

/* Call it before any thread is started; later calls do nothing. */
enum status signals_install(struct own_signals own, struct error *error);
/* Forks the command, with the dispositions and the mask that eprof was started with. Gives what fork does. */
pid_t signals_fork_command(void);
/* Call it before the command is reaped, for its pid may then be another's. */
void signals_forget_command(void);

/* Polls until `deadline`, or until there may be news, which SIGCHLD counts as. The first of `polled` is
 * this module's to fill in, and its `revents` tells of news. */
void signals_poll(struct pollfd *polled, size_t count, uint64_t deadline);
/* What has come since the last call. */
struct signal_news signals_take(void);
/* Whether job control has asked eprof to stop, as with Ctrl-Z, and has not continued it since. */
bool signals_ask_to_suspend(void);
/* Stops eprof until SIGCONT, with the signal that asked for that or else with `otherwise`, unless that is 0.
 */
void signals_suspend(int otherwise);
/* Whether a command should be sent SIGHUP for a lost connection: not under nohup, and not twice. */
bool signals_owe_hang_up(void);
bool signals_are_under_nohup(void);
/* After an end signal, a write to this descriptor that stays blocked for some seconds fails with EPIPE. */
void signals_guard_output(int fd);
