/* Notices that the user's connection has gone, for adb and ssh do not always signal that.
 *
 * It has gone when all that can hang up of standard output and error has done so. One broken pipe, as after
 * `| head`, is only the program's business, and the kernel itself signals a terminal's hang-up. */
#pragma once

#include <poll.h>
#include <stdbool.h>

/* A zeroed one is not ready; call connection_find. */
struct connection {
    int fds[2]; /* those that are still up, or -1 */
};

/* With `is_any_pipe`, for when no program writes there, standard output decides alone. Under nohup, nothing
 * is watched. */
struct connection connection_find(bool is_any_pipe);
/* What to poll. */
struct pollfd connection_pollfd(const struct connection *connection);
/* Call it when that has an event. True once, when the connection has gone. */
bool connection_note_hang_up(struct connection *connection);
