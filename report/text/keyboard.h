/* Single keys from the terminal on standard input. */
#pragma once

#include <stdbool.h>

/* False when standard input is not a terminal, or eprof is in its background. Until keyboard_close, the
 * terminal is also restored by each signal that would end the process unhandled. */
bool keyboard_open(void);
void keyboard_close(void);

/* The next key that waits, or -1. */
int keyboard_read(void);
