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
    SAMPLING_SHARE = 3 /* ticks are spaced so that sampling takes at most one part in this of the time */
};

struct sampled_thread {
    struct tracee tracee;
    uint64_t cpu_time;
    uint64_t unsampled; /* the CPU time, or with --wall the time, that its next sample stands for */
    bool is_due;
};

struct ptrace_sampler {
    struct sampler sampler;
    struct sampler_context context;
    struct tracer tracer;
    uint32_t event_type;
    uint64_t period;
    bool by_wall_clock;
    bool is_sampling;
    uint64_t cpu_time;

    uint64_t last_tick;
    uint64_t next_tick;
    uint64_t tick_cost; /* our own CPU time for the last tick's samples, so far */
    uint64_t cost_mark; /* up to which our own CPU time has been looked at */
    uint64_t woke_at;   /* for the present round of stops */
    uint64_t ticks;
    uint64_t time_in_ticks;
    uint64_t held_time;
};

static struct ptrace_sampler *ptrace_of(struct sampler *sampler)
{
    return (struct ptrace_sampler *)sampler;
}

static struct sampled_thread *thread_of(struct tracee *tracee)
{
    return (struct sampled_thread *)tracee;
}

/* Gives the CPU time that the thread has used since the last call. */
static uint64_t read_cpu_time(struct sampled_thread *thread)
{
    const struct tracee *tracee = &thread->tracee;
    const uint64_t before = thread->cpu_time;
    uint64_t time = 0;
    struct proc_stat stat;
    if (!tracee_cpu_time(tracee->pid, tracee->tid, &time) && proc_read_stat(tracee->pid, tracee->tid, &stat))
        time = stat.times.user + stat.times.kernel;
    thread->cpu_time = MAX_OF(time, before);
    return thread->cpu_time - before;
}

static uint64_t count_cpu_time(struct ptrace_sampler *ptrace, struct sampled_thread *thread)
{
    const uint64_t used = read_cpu_time(thread);
    ptrace->cpu_time += used;
    thread->unsampled += ptrace->by_wall_clock ? 0 : used;
    return used;
}

/* No record tells of new mappings. But new code cannot run without a page fault, and a reading from after the
 * tick holds for every thread that the tick stopped. */
static enum status refresh_mappings(const struct ptrace_sampler *ptrace, const struct tracee *tracee,
                                    struct error *error)
{
    struct process *process = tasks_find(machine_tasks(ptrace->context.machine), tracee->tid)->process;
    struct proc_stat stat = {0};
    if (process->refreshed_at >= ptrace->last_tick && process->space.mappings.count)
        return STATUS_OK;
    process->refreshed_at = clock_now();
    proc_read_stat(tracee->pid, 0, &stat);
    if (stat.page_faults && stat.page_faults == process->page_faults && process->space.mappings.count)
        return STATUS_OK;
    process->page_faults = stat.page_faults;
    return proc_load_mappings(ptrace->context.machine, tracee->pid, process->refreshed_at, error);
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

static enum status sample(struct ptrace_sampler *ptrace, struct sampled_thread *thread, struct error *error)
{
    const uint64_t used = count_cpu_time(ptrace, thread);
    const uint64_t period = thread->unsampled;
    /* A thread that only waited for a CPU has used just what the stop cost it. */
    if (period < (ptrace->by_wall_clock ? 1 : ptrace->period / 8))
        return STATUS_OK;
    thread->unsampled = 0;
    TRY(refresh_name(ptrace, &thread->tracee, error));
    TRY(refresh_mappings(ptrace, &thread->tracee, error));
    TRY(tracee_sample(&thread->tracee, ptrace->context.machine, ptrace->event_type, period, error));
    if (used > period / 2)
        ptrace->held_time += clock_now() - ptrace->woke_at;
    return STATUS_OK;
}

static enum status on_added(void *context, struct tracee *tracee, bool is_newborn, struct error *error)
{
    const struct ptrace_sampler *ptrace = context;
    if (!is_newborn) {
        read_cpu_time(thread_of(tracee));
        return STATUS_OK;
    }
    const uint32_t parent =
        tracee->pid == tracee->tid ? proc_status_number(tracee->tid, "PPid:") : tracee->pid;
    const struct record_origin child = tracee_origin(tracee);
    return machine_fork(ptrace->context.machine, &child, parent, parent, true, error);
}

static enum status follow_exec(struct ptrace_sampler *ptrace, struct sampled_thread *thread,
                               struct error *error)
{
    const struct tracee *tracee = &thread->tracee;
    struct proc_stat stat = {0};
    proc_read_stat(tracee->pid, tracee->tid, &stat);
    /* Another thread that calls exec takes the main thread's id, and brings its own CPU time. */
    if (tracee->has_taken_over) {
        thread->cpu_time = 0;
        read_cpu_time(thread);
    }
    count_cpu_time(ptrace, thread);
    if (!ptrace->by_wall_clock)
        thread->unsampled = 0;
    const struct record_origin origin = tracee_origin(tracee);
    return machine_exec(ptrace->context.machine, &origin, bytes_of_string(stat.name), error);
}

static enum status on_stopped(void *context, struct tracee *tracee, enum tracee_stop cause,
                              struct error *error)
{
    struct ptrace_sampler *ptrace = context;
    const bool is_for_sample = tracee->is_interrupted && ptrace->is_sampling;
    if (cause == STOP_EXEC)
        TRY(follow_exec(ptrace, thread_of(tracee), error));
    if (is_for_sample)
        TRY(sample(ptrace, thread_of(tracee), error));
    const uint64_t own_time = clock_read(CLOCK_THREAD_CPUTIME_ID);
    /* Many threads that start or end together wait for each other, but would not all have run meanwhile. */
    *(is_for_sample ? &ptrace->tick_cost : &ptrace->held_time) += own_time - ptrace->cost_mark;
    ptrace->cost_mark = own_time;
    return STATUS_OK;
}

static enum status on_removed(void *context, struct tracee *tracee, bool has_exited, struct error *error)
{
    struct ptrace_sampler *ptrace = context;
    if (!has_exited)
        return STATUS_OK;
    count_cpu_time(ptrace, thread_of(tracee));
    const struct record_origin origin = tracee_origin(tracee);
    return machine_exit(ptrace->context.machine, &origin, error);
}

/* A time of 0 stops the timer. */
static void set_timer(struct ptrace_sampler *ptrace, uint64_t time)
{
    const struct itimerspec once = {
        .it_value = {(time_t)(time / NS_PER_SECOND), (long)(time % NS_PER_SECOND)}};
    ptrace->next_tick = time;
    timerfd_settime(ptrace->sampler.fd, TFD_TIMER_ABSTIME, &once, NULL);
}

/* At even distances, the ticks could fall into step with a loop of the program's. */
static void plan_next_tick(struct ptrace_sampler *ptrace, uint64_t after)
{
    const uint64_t chance = hash_pair(ptrace->ticks, ptrace->last_tick) >> 16;
    set_timer(ptrace, after + ptrace->period / 2 + chance % ptrace->period);
}

static void tick(struct ptrace_sampler *ptrace)
{
    /* A sleeping thread is left alone, unless the clock is what counts. All are looked at before any is
     * stopped. */
    VEC_EACH (tracee, &ptrace->tracer.tracees) {
        struct proc_stat stat;
        thread_of(*tracee)->is_due =
            !(*tracee)->is_interrupted &&
            (ptrace->by_wall_clock ||
             (proc_read_stat((*tracee)->pid, (*tracee)->tid, &stat) && stat.state == 'R'));
    }
    const uint64_t now = clock_now();
    VEC_EACH (tracee, &ptrace->tracer.tracees) {
        thread_of(*tracee)->unsampled += ptrace->by_wall_clock ? now - ptrace->last_tick : 0;
        if (thread_of(*tracee)->is_due)
            tracer_interrupt(*tracee);
    }
    ptrace->ticks++;
    ptrace->time_in_ticks += now - ptrace->last_tick;
    ptrace->woke_at = ptrace->last_tick = now;
    const uint64_t own_time = clock_read(CLOCK_THREAD_CPUTIME_ID);
    ptrace->tick_cost = own_time - ptrace->cost_mark;
    ptrace->cost_mark = own_time;
    /* Waking up takes a moment, which must not lower the rate. */
    plan_next_tick(ptrace, MAX_OF(ptrace->next_tick, now - ptrace->period / 4));
}

static enum status collect(struct sampler *sampler, struct error *error)
{
    struct ptrace_sampler *ptrace = ptrace_of(sampler);
    ptrace->woke_at = clock_now();
    ptrace->cost_mark = clock_read(CLOCK_THREAD_CPUTIME_ID);
    /* Interrupting comes first: a thread that has only just been let go has not moved since its last stop. */
    if (ptrace->is_sampling && ptrace->woke_at >= ptrace->next_tick)
        tick(ptrace);
    TRY(tracer_serve(&ptrace->tracer, error));
    const uint64_t earliest = ptrace->last_tick + SAMPLING_SHARE * ptrace->tick_cost;
    if (ptrace->is_sampling && ptrace->next_tick < earliest)
        plan_next_tick(ptrace, earliest - ptrace->period / 2);
    return STATUS_OK;
}

static void set_paused(struct sampler *sampler, bool paused)
{
    struct ptrace_sampler *ptrace = ptrace_of(sampler);
    ptrace->is_sampling = !paused;
    VEC_EACH (tracee, &ptrace->tracer.tracees) {
        count_cpu_time(ptrace, thread_of(*tracee));
        thread_of(*tracee)->unsampled = 0;
    }
    ptrace->last_tick = clock_now();
    if (paused)
        set_timer(ptrace, 0);
    else
        plan_next_tick(ptrace, ptrace->last_tick - ptrace->period / 2);
}

static enum status count(struct sampler *sampler, struct sampler_count *count, struct error *error)
{
    (void)error;
    struct ptrace_sampler *ptrace = ptrace_of(sampler);
    uint64_t still_to_sample = 0;
    VEC_EACH (tracee, &ptrace->tracer.tracees) {
        count_cpu_time(ptrace, thread_of(*tracee));
        still_to_sample += ptrace->is_sampling && !ptrace->by_wall_clock ? thread_of(*tracee)->unsampled : 0;
    }
    *count = (struct sampler_count){.cpu_time = ptrace->cpu_time - still_to_sample};
    return STATUS_OK;
}

static enum status stop(struct sampler *sampler, struct error *error)
{
    (void)error;
    struct ptrace_sampler *ptrace = ptrace_of(sampler);
    set_paused(sampler, true);
    catalog_set_number(machine_config(ptrace->context.machine)->catalog, FACT_HELD_TIME, ptrace->held_time);
    if (ptrace->ticks >= SAMPLING_SHARE && ptrace->time_in_ticks / ptrace->ticks > 2 * ptrace->period &&
        ptrace->time_in_ticks > NS_PER_SECOND / 4)
        notify(ptrace->context.notifier,
               "ptrace sampled only %.0f times a second, so as not to starve the program; each sample stands "
               "for more time",
               (double)ptrace->ticks * NS_PER_SECOND / (double)ptrace->time_in_ticks);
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
    if (plan->heap_interval)
        return "--heap";
    if (plan->has_spans || plan->flight.calls.count)
        return "spans or probes";
    if (plan->follows_waits)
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
                                       .count = count,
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
    ptrace->sampler.on_cpu.event_type = ptrace->by_wall_clock ? NO_EVENT : ptrace->event_type;
    TRY(tracer_attach(&ptrace->tracer, plan, error));
    if (plan->scope == SCOPE_COMMAND)
        return proc_load_process(context->machine, context->command->pid, 0, error);
    VEC_EACH (target, &plan->targets)
        TRY(proc_load_process(context->machine, target->pid, 0, error));
    return STATUS_OK;
}
