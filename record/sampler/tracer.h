/* Follows a recording's threads with ptrace.
 *
 * Threads are seized, so that job control works as usual. A stop is only peeked at, except at an exec: the
 * kernel then still holds the thread's signal, and delivers it if eprof dies. SIGCHLD tells when
 * tracer_serve has work. */
#pragma once

#include "base/map.h"
#include "record/command_launch.h"
#include "record/session/settings.h"

/* The first member of the user's own structure for a thread. It does not move. */
struct tracee {
    uint32_t pid;
    uint32_t tid;
    bool is_interrupted;
    bool has_taken_over; /* at STOP_EXEC: it was another thread of the process until now */
};

enum tracee_stop {
    STOP_OTHER,
    STOP_EXEC,
    STOP_EXIT, /* only with `stops_at_exit` */
    STOP_PROBE /* a descriptor given to tracer_stop_on_input has fired; the program never learns of it */
};

struct tracer_hooks {
    size_t tracee_size;
    bool stops_at_exit;
    enum status (*added)(void *context, struct tracee *tracee, bool is_newborn, struct error *error);
    /* The thread runs again afterwards. STATUS_END ends the round of tracer_serve. */
    enum status (*stopped)(void *context, struct tracee *tracee, enum tracee_stop cause, struct error *error);
    enum status (*removed)(void *context, struct tracee *tracee, bool has_exited, struct error *error);
    void *context;
};

/* The caller fills in the first two members, and zeroes the rest. */
struct tracer {
    struct tracer_hooks hooks;
    struct launched_command *command;
    VEC(struct tracee *) tracees;
    struct map by_tid; /* to an index, plus 1 */
    bool is_detaching;
};

/* Seizes the plan's command or targets. Fails with STATUS_DENIED where ptrace is not allowed. */
enum status tracer_attach(struct tracer *tracer, const struct record_plan *plan, struct error *error);
/* Handles the stops and exits that wait, up to a bound. */
enum status tracer_serve(struct tracer *tracer, struct error *error);
/* Leaves the threads running as if nothing had happened. */
void tracer_close(struct tracer *tracer);

void tracer_interrupt(struct tracee *tracee);
/* Whether the thread has stopped by `deadline`. It stays so until the next tracer_serve. */
bool tracer_await_stop(const struct tracee *tracee, uint64_t deadline);
/* Makes the thread stop whenever `fd` signals input, even if it blocks every signal. False with errno. */
bool tracer_stop_on_input(const struct tracee *tracee, int fd);
/* The wait status that a thread at STOP_EXIT will end with. */
int tracer_exit_status(const struct tracee *tracee);
