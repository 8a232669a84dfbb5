/* The signals that steer a recording. Their handlers only take note, and wake a descriptor. */
#pragma once

#include <stdbool.h>

struct signal_news {
    int stop_signal;         /* SIGINT, SIGTERM or SIGHUP, which stays set; or 0 */
    bool came_from_terminal; /* so the command got it too */
    bool toggles_pause;      /* SIGUSR1, an odd number of times */
    bool asks_for_snapshot;  /* SIGUSR2 */
};

/* Gives the descriptor, which SIGCHLD wakes too, or -1 with errno set. SIGHUP stays ignored under nohup.
 * A failed write no longer kills eprof. */
int signals_install(void);
/* What has come since the last call. */
struct signal_news signals_take(void);
/* A write to this descriptor that is still blocked some seconds after a stop signal fails with EPIPE. */
void signals_guard_output(int fd);
