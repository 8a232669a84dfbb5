/* Messages to the user. The command layer calls say(), and hands say_notifier to the layers below. They call
 * say() only for what -q must not hide. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Prints one line on stderr, after "eprof: ", escaped for a terminal. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
extern const struct notifier say_notifier;
/* While it is on, both are silent: for a verb that runs another, whose notes would be out of place. */
void say_nothing(bool is_on);
