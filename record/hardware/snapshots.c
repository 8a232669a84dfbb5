#include "record/hardware/snapshots.h"

#include "base/clock.h"
#include "base/parse.h"
#include "record/program.h"
#include "record/sampler/tracee.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STOP_MS = 250 /* a thread in an uninterruptible wait is not worth more */
};

struct watched_thread {
    struct tracee tracee;
    int probe_fd; /* or -1 */
};

struct snapshots {
    struct sampler_context context;
    struct snapshot_source source;
    struct tracer tracer;
    uint32_t event_type;
    struct event_list trigger; /* empty without one */
    uint64_t triggers_left;
    bool is_triggered;
    bool was_triggered;
    uint32_t crashed_pid;
};

static struct watched_thread *thread_of(struct tracee *tracee)
{
    return (struct watched_thread *)tracee;
}

static void close_probe(struct tracee *tracee)
{
    if (thread_of(tracee)->probe_fd >= 0)
        close(thread_of(tracee)->probe_fd);
    thread_of(tracee)->probe_fd = -1;
}

static void close_probes(struct snapshots *snapshots)
{
    VEC_EACH (tracee, &snapshots->tracer.tracees)
        close_probe(*tracee);
}

enum status snapshots_take(struct snapshots *snapshots, const char *cause, struct error *error)
{
    const struct snapshot_source *source = &snapshots->source;
    VEC_EACH (tracee, &snapshots->tracer.tracees)
        if (!tracer_await_stop(*tracee, 0))
            tracer_interrupt(*tracee);
    const uint64_t deadline = clock_now() + STOP_MS * NS_PER_MS;
    VEC_EACH (tracee, &snapshots->tracer.tracees)
        tracer_await_stop(*tracee, deadline);
    open_events_set_tracing(source->events, false);
    TRY(source->feeder.catch_up(source->feeder.context, error));
    VEC_EACH (tracee, &snapshots->tracer.tracees)
        TRY(tracee_sample(*tracee, snapshots->context.machine, snapshots->event_type, 1, error));
    return source->save(source->context, cause, error);
}

/* A probe cannot be inherited, so each thread gets its own before it first runs. */
static enum status on_added(void *context, struct tracee *tracee, bool is_newborn, struct error *error)
{
    (void)is_newborn;
    const struct snapshots *snapshots = context;
    int *fd = &thread_of(tracee)->probe_fd;
    *fd = -1;
    if (!snapshots->triggers_left)
        return STATUS_OK;
    const enum status status =
        event_open(snapshots->trigger.specs.items, (int)tracee->tid, -1, -1, fd, error);
    if (status == STATUS_OK && !tracer_stop_on_input(tracee, *fd) && errno != ESRCH)
        return FAIL(error, STATUS_SYSTEM, "cannot arm the trigger: %s; send SIGUSR2 to eprof instead",
                    strerror(errno));
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

static bool is_crash(int wait_status)
{
    return WIFSIGNALED(wait_status) &&
           (signal_is_crash(WTERMSIG(wait_status)) || WTERMSIG(wait_status) == SIGQUIT);
}

static enum status on_stopped(void *context, struct tracee *tracee, enum tracee_stop cause,
                              struct error *error)
{
    struct snapshots *snapshots = context;
    if (cause == STOP_PROBE && snapshots->triggers_left) {
        snapshots->is_triggered = true;
        return STATUS_END;
    }
    if (cause != STOP_EXIT || tracee->pid == snapshots->crashed_pid)
        return STATUS_OK;
    if (is_crash(tracer_exit_status(tracee))) {
        snapshots->crashed_pid = tracee->pid;
        return snapshots_take(snapshots, "a crash", error);
    }
    /* Its trace may still be there at the next snapshot, but its stack will not. */
    TRY(snapshots->source.feeder.catch_up(snapshots->source.feeder.context, error));
    return tracee_sample(tracee, snapshots->context.machine, snapshots->event_type, 1, error);
}

static enum status on_removed(void *context, struct tracee *tracee, bool has_exited, struct error *error)
{
    (void)context, (void)has_exited, (void)error;
    close_probe(tracee);
    return STATUS_OK;
}

enum status snapshots_serve(struct snapshots *snapshots, struct error *error)
{
    TRY(tracer_serve(&snapshots->tracer, error));
    if (!snapshots->is_triggered)
        return STATUS_OK;
    snapshots->is_triggered = false;
    snapshots->was_triggered = true;
    TRY(snapshots_take(snapshots, "the trigger", error));
    if (--snapshots->triggers_left == 0)
        close_probes(snapshots);
    raise(SIGCHLD); /* for the threads that are stopped */
    return STATUS_OK;
}

enum status snapshots_finish(struct snapshots *snapshots, struct error *error)
{
    if (snapshots->was_triggered)
        return STATUS_OK;
    if (snapshots->triggers_left)
        notify(snapshots->context.notifier, "%s was never called",
               snapshots->context.plan->settings->etm.trigger);
    return snapshots_take(snapshots, "the end", error);
}

static enum status plan_trigger(struct snapshots *snapshots, struct error *error)
{
    const struct etm_record_settings *etm = &snapshots->context.plan->settings->etm;
    char space[32];
    const char *at = strchr(etm->trigger, '@');
    const char *file = at ? at + 1 : record_plan_program(snapshots->context.plan, space);
    struct buffer function = {0};
    buffer_put(&function, etm->trigger, strcspn(etm->trigger, "@"));
    const enum status status =
        event_list_add_uprobe(&snapshots->trigger, file, buffer_string(&function), error);
    buffer_free(&function);
    snapshots->triggers_left = etm->trigger_limit.given ? etm->trigger_limit.value : 1;
    return status;
}

enum status snapshots_create(struct snapshots **made, const struct sampler_context *context,
                             const struct snapshot_source *source, struct error *error)
{
    struct snapshots *snapshots = *made = calloc(1, sizeof *snapshots);
    if (!snapshots)
        return FAIL_NO_MEMORY(error);
    *snapshots = (struct snapshots){*context, *source,
                                    .tracer = {.hooks = {sizeof(struct watched_thread), true, on_added,
                                                         on_stopped, on_removed, snapshots},
                                               .command = context->command}};
    if (context->plan->scope == SCOPE_SYSTEM)
        return STATUS_OK;
    snapshots->event_type = catalog_event_type(machine_config(context->machine)->catalog,
                                               &(struct event_type){.name = "snapshot", .period = 1});
    if (context->plan->settings->etm.trigger)
        TRY(plan_trigger(snapshots, error));
    const enum status status = tracer_attach(&snapshots->tracer, context->plan, error);
    if (status != STATUS_DENIED || snapshots->triggers_left)
        return status;
    notify(context->notifier, "snapshots will lack their callers: %s", error->message);
    return STATUS_OK;
}

void snapshots_destroy(struct snapshots *snapshots)
{
    if (!snapshots)
        return;
    /* First, so that a hit in the last moment has turned into a stop that detaching discards. */
    close_probes(snapshots);
    tracer_close(&snapshots->tracer);
    event_list_free(&snapshots->trigger);
    free(snapshots);
}
