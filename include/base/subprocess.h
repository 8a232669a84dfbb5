/* Running another program, found on PATH, without a shell. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

enum {
    STREAM_INHERITED = -1,
    STREAM_NULL = -2
};

enum {
    EXIT_SIGNAL_BASE = 128 /* a shell adds it to the signal that ended a program */
};

struct subprocess_options {
    int streams[3];      /* its stdin, stdout and stderr: a descriptor of ours, or one of the two above */
    bool is_own_session; /* so that Ctrl-C at the terminal does not reach it */
};

/* `arguments` ends with NULL. Gives the pid, or -1 with errno set. */
pid_t subprocess_start(const char *const *arguments, const struct subprocess_options *options);
/* The exit status, as a shell gives it. */
int subprocess_wait(pid_t pid);
/* Runs it with no input, and appends what it writes to either stream. Gives its exit status, or -1 with errno
 * set. */
int subprocess_capture(const char *const *arguments, struct buffer *output);
