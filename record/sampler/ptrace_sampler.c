/* Sampling by stopping threads with ptrace, which reads a stack of any depth and needs no perf events. */
#include "base/clock.h"
#include "record/proc.h"
#include "record/sampler/sampler.h"
#include "record/sampler/tracee.h"
#include "record/sampler/tracer.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    SHORTEST_PERIOD = 50000,
    MAPPING_READ_SHARE = 20, /* rereading a process's mappings takes at most one part in this of the time */
};

struct sampled_thread {
    struct tracee tracee;
    uint64_t cpu_time;
    uint64_t sampled_at; /* these two on its CPU time, or with --wall on the clock */
    uint64_t due_at;
    uint64_t mappings_expire_at;
};

struct ptrace_sampler {
    struct sampler sampler;
    struct sampler_context context;
    struct tracer tracer;
    uint32_t event_type;
    uint64_t period;
    bool by_wall_clock;
    bool is_sampling;
};

static struct ptrace_sampler *ptrace_of(struct sampler *sampler)
{
    return (struct ptrace_sampler *)sampler;
}

static struct sampled_thread *thread_of(struct tracee *tracee)
{
    return (struct sampled_thread *)tracee;
}

static uint64_t cpu_time_of(const struct sampled_thread *thread)
{
    const struct tracee *tracee = &thread->tracee;
    uint64_t time;
    struct proc_stat stat;
    if (tracee_cpu_time(tracee->pid, tracee->tid, &time))
        return time;
    return proc_read_stat(tracee->pid, tracee->tid, &stat) ? stat.cpu_time : thread->cpu_time;
}

static void restart_count(const struct ptrace_sampler *ptrace, struct sampled_thread *thread)
{
    thread->cpu_time = cpu_time_of(thread);
    thread->sampled_at = ptrace->by_wall_clock ? clock_now() : thread->cpu_time;
    thread->due_at = thread->sampled_at + ptrace->period / 2;
}

static enum status refresh_mappings(const struct ptrace_sampler *ptrace, struct sampled_thread *thread,
                                    uint64_t now, struct error *error)
{
    if (now < thread->mappings_expire_at)
        return STATUS_OK;
    const uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    TRY(proc_load_mappings(ptrace->context.machine, thread->tracee.pid, now, error));
    thread->mappings_expire_at = now + MAPPING_READ_SHARE * (clock_read(CLOCK_THREAD_CPUTIME_ID) - before);
    return STATUS_OK;
}

/* No record tells of a new name, and only one read during the stop is surely the sample's. */
static enum status refresh_name(const struct ptrace_sampler *ptrace, const struct tracee *tracee,
                                struct error *error)
{
    struct task *task = tasks_get(machine_tasks(ptrace->context.machine), tracee->pid, tracee->tid);
    if (!task)
        return FAIL_NO_MEMORY(error);
    struct proc_stat stat;
    if (proc_read_stat(tracee->pid, tracee->tid, &stat) && strcmp(task->name, stat.name) != 0)
        task_rename(task, bytes_of_string(stat.name));
    return STATUS_OK;
}

static enum status sample_if_due(struct ptrace_sampler *ptrace, struct sampled_thread *thread,
                                 struct error *error)
{
    const uint64_t now = clock_now();
    const uint64_t cpu_time = MAX_OF(cpu_time_of(thread), thread->cpu_time);
    ptrace->sampler.cpu_time += cpu_time - thread->cpu_time;
    thread->cpu_time = cpu_time;
    const uint64_t position = ptrace->by_wall_clock ? now : cpu_time;
    if (position < thread->due_at)
        return STATUS_OK;
    const uint64_t period = position - thread->sampled_at;
    thread->sampled_at = position;
    thread->due_at = MAX_OF(thread->due_at + ptrace->period, position + 1);
    TRY(refresh_name(ptrace, &thread->tracee, error));
    TRY(refresh_mappings(ptrace, thread, now, error));
    return tracee_sample(&thread->tracee, ptrace->context.machine, ptrace->event_type, period, error);
}

static enum status on_added(void *context, struct tracee *tracee, bool is_newborn, struct error *error)
{
    const struct ptrace_sampler *ptrace = context;
    restart_count(ptrace, thread_of(tracee));
    if (!is_newborn)
        return STATUS_OK;
    const uint32_t parent =
        tracee->pid == tracee->tid ? proc_status_number(tracee->tid, "PPid:") : tracee->pid;
    const struct record_origin child = tracee_origin(tracee);
    return machine_fork(ptrace->context.machine, &child, parent, parent, true, error);
}

static enum status on_stopped(void *context, struct tracee *tracee, enum tracee_stop cause,
                              struct error *error)
{
    struct ptrace_sampler *ptrace = context;
    if (cause == STOP_EXEC) {
        thread_of(tracee)->mappings_expire_at = 0;
        restart_count(ptrace, thread_of(tracee));
        struct proc_stat stat = {0};
        proc_read_stat(tracee->pid, tracee->tid, &stat);
        const struct record_origin origin = tracee_origin(tracee);
        TRY(machine_exec(ptrace->context.machine, &origin, bytes_of_string(stat.name), error));
    }
    return tracee->is_interrupted && ptrace->is_sampling ? sample_if_due(ptrace, thread_of(tracee), error)
                                                         : STATUS_OK;
}

static enum status on_removed(void *context, struct tracee *tracee, bool has_exited, struct error *error)
{
    const struct ptrace_sampler *ptrace = context;
    const struct record_origin origin = tracee_origin(tracee);
    return has_exited ? machine_exit(ptrace->context.machine, &origin, error) : STATUS_OK;
}

/* A sleeping thread is left alone, unless the clock is what counts. */
static void interrupt_if_busy(const struct ptrace_sampler *ptrace, struct tracee *tracee)
{
    struct proc_stat stat;
    if (!tracee->is_interrupted &&
        (ptrace->by_wall_clock || (proc_read_stat(tracee->pid, tracee->tid, &stat) && stat.state == 'R')))
        tracer_interrupt(tracee);
}

static enum status collect(struct sampler *sampler, struct error *error)
{
    struct ptrace_sampler *ptrace = ptrace_of(sampler);
    /* Interrupting comes first: a thread that has only just been let go has not moved since its last stop. */
    uint64_t ticks;
    if (read(sampler->fd, &ticks, sizeof ticks) > 0)
        VEC_EACH (tracee, &ptrace->tracer.tracees)
            interrupt_if_busy(ptrace, *tracee);
    return tracer_serve(&ptrace->tracer, error);
}

static void set_paused(struct sampler *sampler, bool paused)
{
    struct ptrace_sampler *ptrace = ptrace_of(sampler);
    const uint64_t period = paused ? 0 : ptrace->period;
    const struct timespec interval = {(time_t)(period / NS_PER_SECOND), (long)(period % NS_PER_SECOND)};
    ptrace->is_sampling = !paused;
    VEC_EACH (tracee, &ptrace->tracer.tracees)
        restart_count(ptrace, thread_of(*tracee));
    timerfd_settime(sampler->fd, 0, &(struct itimerspec){interval, interval}, NULL);
}

static enum status stop(struct sampler *sampler, struct error *error)
{
    (void)error;
    set_paused(sampler, true);
    return STATUS_OK;
}

static void destroy(struct sampler *sampler)
{
    tracer_close(&ptrace_of(sampler)->tracer);
    close(sampler->fd);
    free(sampler);
}

const char *ptrace_sampler_lacks(const struct record_plan *plan)
{
    const struct sampling_settings *sampling = &plan->settings->sampling;
    const struct detail_settings *detail = &plan->settings->detail;
    if (plan->scope == SCOPE_SYSTEM || plan->settings->target.cpus)
        return "-a or -C";
    if (sampling->events.count || sampling->period.given)
        return "-e or -c";
    if (plan->etm != ETM_OFF)
        return "instruction trace";
    if (sampling->off_cpu)
        return "--off-cpu (--wall shows waiting too)";
    const bool has_details = detail->data_addresses || detail->weights || detail->physical_addresses ||
                             detail->any_branch || detail->branch_filter || detail->user_registers ||
                             detail->interrupt_registers || detail->switch_events || detail->namespaces ||
                             detail->cgroups;
    return has_details ? "options that add to what a sample holds" : NULL;
}

enum status ptrace_sampler_open(const struct sampler_context *context, struct sampler **sampler,
                                struct error *error)
{
    const struct record_plan *plan = context->plan;
    struct ptrace_sampler *ptrace = calloc(1, sizeof *ptrace);
    if (!ptrace)
        return FAIL_NO_MEMORY(error);
    ptrace->sampler = (struct sampler){.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                                       .collect = collect,
                                       .set_paused = set_paused,
                                       .stop = stop,
                                       .destroy = destroy};
    ptrace->context = *context;
    ptrace->tracer = (struct tracer){
        .hooks = {sizeof(struct sampled_thread), false, on_added, on_stopped, on_removed, ptrace},
        .command = context->command};
    ptrace->period = MAX_OF(NS_PER_SECOND / plan->frequency, SHORTEST_PERIOD);
    ptrace->by_wall_clock = plan->settings->sampling.wall;
    *sampler = &ptrace->sampler;
    if (ptrace->sampler.fd < 0)
        return FAIL(error, STATUS_SYSTEM, "cannot make a timer: %s; raise `ulimit -n`", strerror(errno));
    const struct event_type type = {ptrace->by_wall_clock ? WALL_CLOCK_EVENT : "cpu-clock", "",
                                    ptrace->by_wall_clock ? TYPE_WALL : TYPE_ON_CPU, UNIT_NANOSECONDS,
                                    .frequency = NS_PER_SECOND / ptrace->period};
    ptrace->event_type = catalog_event_type(machine_config(context->machine)->catalog, &type);
    TRY(tracer_attach(&ptrace->tracer, plan, error));
    if (plan->scope == SCOPE_COMMAND)
        return proc_load_process(context->machine, context->command->pid, 0, error);
    VEC_EACH (target, &plan->targets)
        TRY(proc_load_process(context->machine, target->pid, 0, error));
    return STATUS_OK;
}
