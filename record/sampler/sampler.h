/* A source of samples for a machine: the kernel's perf events, or ptrace. Once opened it is attached to its
 * targets. It samples a held command from its exec, and other targets from the first set_paused(false). */
#pragma once

#include "decode/machine/machine.h"
#include "decode/model/sample_tally.h"
#include "record/command_launch.h"
#include "record/heap/heap_recorder.h"
#include "record/session/settings.h"

struct sampler_context {
    const struct record_plan *plan;
    struct launched_command *command;
    struct machine *machine;
    const struct notifier *notifier;
    struct heap_recorder *heap; /* or NULL */
};

/* The first event that samples time on a CPU. */
struct on_cpu_event {
    uint32_t event_type; /* NO_EVENT if there is none */
    bool omits_kernel;
    bool omits_user;
    bool is_on_whole_cpus;
};

struct sampler_count {
    uint64_t cpu_time;    /* of the tasks that are followed, pauses included; 0 for whole CPUs */
    uint64_t event_total; /* what the on-CPU event has counted, in its own unit */
    uint64_t event_time;  /* how long it had a counter */
};

struct sampler {
    int fd;            /* readable when `collect` has work; SIGCHLD may mean so too */
    uint64_t deadline; /* when `collect` has work in any case; or 0 */
    struct on_cpu_event on_cpu;
    bool collects_all; /* `collect` leaves no record waiting in the kernel */
    enum status (*collect)(struct sampler *sampler, struct error *error);
    /* Call it before each sleep, since it may change `fd` and `deadline`. It may be NULL. */
    void (*await)(struct sampler *sampler);
    void (*set_paused)(struct sampler *sampler, bool paused);
    /* Reads the kernel's counts, and then gives the machine every record so far. It works after `stop` too.
     */
    enum status (*count)(struct sampler *sampler, struct sampler_count *count, struct error *error);
    /* Samples whole CPUs for the tasks' sake, if that is allowed. NULL where it can never be. */
    enum status (*use_whole_cpus)(struct sampler *sampler, struct error *error);
    /* This saves a snapshot of instruction trace, and may be NULL when there is none. */
    enum status (*save_snapshot)(struct sampler *sampler, struct error *error);
    /* Stops, and gives the machine all that is left. */
    enum status (*stop)(struct sampler *sampler, struct error *error);
    /* Leaves the targets running as if nothing had happened. */
    void (*destroy)(struct sampler *sampler);
};

/* Both set `*sampler` as soon as there is something to destroy, even if they then fail. `*is_unavailable`
 * tells that the kernel has no perf events for this user at all; the machine is then untouched. */
enum status perf_sampler_open(const struct sampler_context *context, struct sampler **sampler,
                              bool *is_unavailable, struct error *error);
enum status ptrace_sampler_open(const struct sampler_context *context, struct sampler **sampler,
                                struct error *error);
/* The first option that ptrace cannot serve, or NULL. */
const char *ptrace_sampler_lacks(const struct record_plan *plan);
