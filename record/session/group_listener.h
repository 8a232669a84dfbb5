/* Tells a signal that was sent to eprof's whole process group from one that was sent to eprof alone. The
 * kernel does not say which it was, so a small process stands in the group and only listens. Without that
 * process, as at the limit on processes, every signal seems to be for eprof alone. */
#pragma once

#include <stdbool.h>

/* Call it with every signal blocked, and before any thread is started. The listener ends with eprof. */
void group_listener_start(void);
/* Whether the listener has got this signal too, or gets it within `wait_ms`. Each signal that it got
 * answers one call. A signal handler may call this, if it blocks all others. */
bool group_listener_got(int signal_number, int wait_ms);
