#include "record/sampler/tracer.h"

#include "base/clock.h"
#include "record/events/sysfs.h"
#include "record/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STOPS_A_ROUND = 256, /* so that a storm of signals cannot keep us from our other work */
    DETACH_MS = 1000,
    PEEK = WEXITED | WNOHANG | WNOWAIT | __WALL
};

static struct tracee *find(const struct tracer *tracer, uint32_t tid)
{
    const uint32_t place = map_get(&tracer->by_tid, tid);
    return place && place <= tracer->tracees.count ? tracer->tracees.items[place - 1] : NULL;
}

static enum status add(struct tracer *tracer, const struct target *thread, bool is_newborn,
                       struct error *error)
{
    struct tracee *tracee = calloc(1, tracer->hooks.tracee_size);
    if (!tracee || !VEC_RESERVE(&tracer->tracees, 1) ||
        !map_add(&tracer->by_tid, thread->tid, tracer->tracees.count + 1)) {
        free(tracee);
        return FAIL_NO_MEMORY(error);
    }
    *tracee = (struct tracee){.pid = thread->pid, .tid = thread->tid};
    tracer->tracees.items[tracer->tracees.count++] = tracee;
    return tracer->hooks.added(tracer->hooks.context, tracee, is_newborn, error);
}

static enum status forget(struct tracer *tracer, uint32_t tid, bool has_exited, struct error *error)
{
    struct tracee *tracee = find(tracer, tid);
    if (!tracee || !tracer->tracees.items)
        return STATUS_OK;
    const uint32_t place = map_get(&tracer->by_tid, tid);
    struct tracee *last = tracer->tracees.items[--tracer->tracees.count];
    tracer->tracees.items[place - 1] = last;
    map_set(&tracer->by_tid, last->tid, place); /* replaces, so cannot fail */
    map_remove(&tracer->by_tid, tid);
    const enum status status =
        tracer->hooks.removed(tracer->hooks.context, tracee, has_exited && !tracer->is_detaching, error);
    free(tracee);
    return status;
}

static unsigned long event_message(uint32_t tid, unsigned long otherwise)
{
    ptrace(PTRACE_GETEVENTMSG, tid, 0L, &otherwise);
    return otherwise;
}

static enum tracee_stop cause_of(uint32_t tid, int event, long signal_number)
{
    siginfo_t info;
    if (event == PTRACE_EVENT_EXEC || event == PTRACE_EVENT_EXIT)
        return event == PTRACE_EVENT_EXEC ? STOP_EXEC : STOP_EXIT;
    const bool is_from_descriptor = !event && signal_number == SIGSTOP &&
                                    ptrace(PTRACE_GETSIGINFO, tid, 0L, &info) == 0 && info.si_code == POLL_IN;
    return is_from_descriptor ? STOP_PROBE : STOP_OTHER;
}

static enum status look_at_stop(struct tracer *tracer, uint32_t tid, enum tracee_stop cause,
                                struct error *error)
{
    if (!find(tracer, tid)) {
        const uint32_t pid = proc_status_number(tid, "Tgid:");
        TRY(add(tracer, &(struct target){pid ? pid : tid, tid}, true, error));
    }
    const uint32_t former_tid = cause == STOP_EXEC ? event_message(tid, tid) : tid;
    if (former_tid != tid)
        TRY(forget(tracer, former_tid, true, error));
    struct tracee *tracee = find(tracer, tid);
    tracee->has_taken_over = former_tid != tid;
    return tracer->hooks.stopped(tracer->hooks.context, tracee, cause, error);
}

static enum status serve_stop(struct tracer *tracer, uint32_t tid, int code, struct error *error)
{
    const int event = code >> 8;
    const long signal_number = code & 0xff;
    /* A thread whose exec changed its id obeys no request until its stop is collected. No signal is lost so.
     */
    if (event == PTRACE_EVENT_EXEC)
        waitid(P_PID, tid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
    const enum tracee_stop cause = cause_of(tid, event, signal_number);
    const long delivered = event || cause == STOP_PROBE ? 0 : signal_number;
    if (tracer->is_detaching) {
        ptrace(PTRACE_DETACH, tid, 0L, delivered);
        return forget(tracer, tid, false, error);
    }
    const enum status status = look_at_stop(tracer, tid, cause, error);
    struct tracee *tracee = find(tracer, tid);
    /* Any stop answers an interrupt, whatever its own cause. */
    if (tracee)
        tracee->is_interrupted = false;
    /* Our SIGSTOP must not wait while the user works: it would stop the program for good if eprof died. */
    if (tracee && cause == STOP_PROBE)
        tracer_interrupt(tracee);
    const bool is_job_stop = event == PTRACE_EVENT_STOP && signal_number != SIGTRAP;
    if (tracee && tracee->pid == (uint32_t)tracer->command->pid)
        tracer->command->traced_stop_signal = is_job_stop ? (int)signal_number : 0;
    /* A thread that could not be listed would never be let go, and would hang at its next stop. */
    ptrace(!tracee ? PTRACE_DETACH : is_job_stop ? PTRACE_LISTEN : PTRACE_CONT, tid, 0L, delivered);
    return status;
}

/* Gives STATUS_END when nothing waits. */
static enum status serve_one(struct tracer *tracer, struct error *error)
{
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, PEEK) != 0 && errno == EINVAL)
        return FAIL(error, STATUS_UNSUPPORTED, "--call-graph full and --snapshot need Linux 4.7 or later");
    if (!info.si_pid)
        return STATUS_END;
    if (info.si_code == CLD_TRAPPED)
        return serve_stop(tracer, info.si_pid, info.si_status, error);
    /* /proc still has a zombie's CPU time. */
    const enum status status = forget(tracer, info.si_pid, true, error);
    tracer->command->is_traced &= info.si_pid != tracer->command->pid;
    if (info.si_pid != tracer->command->pid || !command_has_ended(tracer->command))
        waitpid(info.si_pid, NULL, __WALL | WNOHANG);
    return status;
}

enum status tracer_serve(struct tracer *tracer, struct error *error)
{
    for (unsigned served = 0; served < STOPS_A_ROUND; served++) {
        const enum status status = serve_one(tracer, error);
        if (status != STATUS_OK)
            return status == STATUS_END ? STATUS_OK : status;
    }
    raise(SIGCHLD); /* for the stops that still wait */
    return STATUS_OK;
}

void tracer_interrupt(struct tracee *tracee)
{
    tracee->is_interrupted = ptrace(PTRACE_INTERRUPT, tracee->tid, 0L, 0L) == 0;
}

bool tracer_await_stop(const struct tracee *tracee, uint64_t deadline)
{
    siginfo_t info = {0};
    while (waitid(P_PID, tracee->tid, &info, PEEK) == 0 && !info.si_pid && clock_now() < deadline)
        usleep(100);
    return info.si_pid && info.si_code == CLD_TRAPPED;
}

bool tracer_stop_on_input(const struct tracee *tracee, int fd)
{
    const struct f_owner_ex owner = {F_OWNER_TID, (pid_t)tracee->tid};
    return fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_SETSIG, SIGSTOP) == 0 &&
           fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

int tracer_exit_status(const struct tracee *tracee)
{
    return (int)event_message(tracee->tid, 0);
}

/* Includes a thread that was born just now and has yet to stop. __WCLONE leaves out our own children, unless
 * they are traced. */
static bool traces_any(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WCLONE) == 0;
}

static void detach_all(struct tracer *tracer)
{
    VEC_EACH (tracee, &tracer->tracees)
        tracer_interrupt(*tracee);
    const uint64_t deadline = clock_now() + DETACH_MS * NS_PER_MS;
    while (traces_any() && clock_now() < deadline) {
        usleep(1000);
        while (serve_one(tracer, NULL) == STATUS_OK)
            continue;
    }
}

void tracer_close(struct tracer *tracer)
{
    tracer->is_detaching = true;
    tracer->command->is_traced = false;
    tracer->command->traced_stop_signal = 0;
    /* Exiting lets go of every thread without waking it, so detach only if we will wait for a command, or a
     * signal of ours may be on its way. */
    const bool awaits_command = tracer->command->pid && !tracer->command->has_ended;
    if (awaits_command || tracer->hooks.stops_at_exit)
        detach_all(tracer);
    while (tracer->tracees.count)
        forget(tracer, tracer->tracees.items[0]->tid, false, NULL);
    VEC_FREE(&tracer->tracees);
    map_free(&tracer->by_tid);
}

static enum status refuse_seizing(const struct target *thread, int cause, struct error *error)
{
    const uint64_t tracer = proc_status_number(thread->tid, "TracerPid:");
    if (tracer)
        return FAIL(error, STATUS_DENIED,
                    "cannot stop process %u, which process %u is already tracing; end that first",
                    thread->pid, (unsigned)tracer);
    if (sysfs_number(0, SYSCTL_FOLDER "/yama/ptrace_scope") > 0)
        return FAIL(error, STATUS_DENIED,
                    "ptrace may not attach to process %u; run as root, or run `sudo sysctl "
                    "kernel.yama.ptrace_scope=0`",
                    thread->pid);
    return FAIL(error, STATUS_DENIED, "ptrace may not attach to process %u: %s; run as its user, or as root",
                thread->pid, strerror(cause));
}

static enum status seize(struct tracer *tracer, const struct target *thread, long options,
                         struct error *error)
{
    if (ptrace(PTRACE_SEIZE, thread->tid, 0L, options) == 0)
        return add(tracer, thread, false, error);
    const int cause = errno;
    struct proc_stat stat;
    const bool is_gone =
        !proc_read_stat(thread->pid, thread->tid, &stat) || stat.state == 'Z' || stat.state == 'X';
    const bool was_inherited = proc_status_number(thread->tid, "TracerPid:") == (uint64_t)getpid();
    return is_gone || was_inherited ? STATUS_OK : refuse_seizing(thread, cause, error);
}

/* A seized thread's new threads are ours too, so this ends once a pass seizes no more. */
enum status tracer_attach(struct tracer *tracer, const struct record_plan *plan, struct error *error)
{
    long options = PTRACE_O_TRACEEXEC | (tracer->hooks.stops_at_exit ? PTRACE_O_TRACEEXIT : 0);
    if (plan->inherits)
        options |= PTRACE_O_TRACECLONE |
                   (plan->settings->target.threads_only ? 0 : PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK);
    struct target command = {.pid = tracer->command->pid};
    const struct target_list *targets =
        plan->scope == SCOPE_COMMAND ? &(struct target_list){&command, 1, 1} : &plan->targets;
    enum status status = STATUS_OK;
    for (size_t before = SIZE_MAX; status == STATUS_OK && before != tracer->tracees.count;) {
        struct target_list threads = {0};
        before = tracer->tracees.count;
        status = targets_list_threads(targets, &threads) ? STATUS_OK : FAIL_NO_MEMORY(error);
        for (size_t i = 0; status == STATUS_OK && i < threads.count; i++)
            if (!find(tracer, threads.items[i].tid))
                status = seize(tracer, &threads.items[i], options, error);
        VEC_FREE(&threads);
        if (!plan->inherits)
            break;
    }
    tracer->command->is_traced = status == STATUS_OK && plan->scope == SCOPE_COMMAND;
    return status;
}
