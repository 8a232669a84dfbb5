#include "record/session/accounting.h"

#include "decode/model/coverage.h"

#include <math.h>
#include <sys/resource.h>

enum {
    /* A task misses half a period on average, so this many samples for each exit make a loss of 2%. */
    SAMPLES_FOR_AN_EXIT = 25,
    FEWEST_SHORT_TASKS = 4,
    PROC_TICK_MS = 10,
    STANDARD_ERRORS = 3
};

static uint64_t excess(uint64_t value, uint64_t limit)
{
    return value > limit ? value - limit : 0;
}

static uint64_t part_of(uint64_t value, uint64_t part, uint64_t whole)
{
    return part < whole ? (uint64_t)((double)value * (double)part / (double)whole) : value;
}

static uint64_t nanoseconds_of(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * UINT64_C(1000);
}

static struct rusage usage_of_reaped_children(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return usage;
}

static struct cpu_times times_of_reaped_children(void)
{
    const struct rusage usage = usage_of_reaped_children();
    return (struct cpu_times){nanoseconds_of(usage.ru_utime), nanoseconds_of(usage.ru_stime)};
}

static void add_process(struct cpu_times *times, uint32_t pid)
{
    struct proc_stat stat = {0};
    proc_read_stat(pid, 0, &stat);
    times->user += stat.times.user + stat.children_times.user;
    times->kernel += stat.times.kernel + stat.children_times.kernel;
}

static struct cpu_times read_scheduled(const struct accounting *accounting)
{
    const struct sampler_context *context = &accounting->context;
    const struct on_cpu_event *event = &accounting->sampler->on_cpu;
    const struct record_plan *plan = context->plan;
    if (plan->scope == SCOPE_SYSTEM)
        return proc_busy_times(&plan->cpus);
    /* For attached tasks, these times serve only to tell the share of a mode that is not sampled. */
    if (plan->scope == SCOPE_TARGETS && !event->omits_kernel && !event->omits_user)
        return (struct cpu_times){0};
    struct cpu_times times =
        plan->scope == SCOPE_COMMAND ? times_of_reaped_children() : (struct cpu_times){0};
    if (plan->scope == SCOPE_COMMAND && !context->command->has_ended)
        add_process(&times, context->command->pid);
    VEC_EACH (target, &plan->targets)
        add_process(&times, target->pid);
    return times;
}

void accounting_start(struct accounting *accounting, bool is_paused)
{
    accounting->at_start = read_scheduled(accounting);
    accounting->is_paused = is_paused;
    accounting->tasks = machine_tasks(accounting->context.machine)->tasks.count;
}

void accounting_note_event(struct accounting *accounting, const struct event *event)
{
    const struct catalog *catalog = machine_config(accounting->context.machine)->catalog;
    accounting->tasks += event->kind == EVENT_FORK;
    accounting->exits += event->kind == EVENT_EXIT && !accounting->is_paused;
    if (event->kind == EVENT_SAMPLE && !catalog->threads.items[event->thread].tid &&
        event->sample.event_type == accounting->sampler->on_cpu.event_type)
        amount_add(&accounting->idle, (struct amount){1, event->sample.period});
}

/* One update's figures. Times are in nanoseconds. */
struct balance {
    const struct accounting *accounting;
    const struct on_cpu_event *event;
    const struct event_type *type;
    struct sampler_count count;
    struct amount samples; /* with those of the idle task */
    uint64_t paused;
    uint64_t active;
    uint64_t unfollowed; /* that only the scheduler counted */
    struct coverage coverage;
    uint64_t unexplained;
};

static uint64_t time_in_omitted_mode(const struct balance *balance, uint64_t time)
{
    const struct cpu_times times = balance->accounting->scheduled;
    const uint64_t omitted =
        (balance->event->omits_kernel ? times.kernel : 0) + (balance->event->omits_user ? times.user : 0);
    return omitted ? part_of(time, omitted, times.user + times.kernel) : 0;
}

static uint64_t time_without_counter(const struct balance *balance)
{
    const bool can_lack = balance->type->unit != UNIT_NANOSECONDS && !balance->event->is_on_whole_cpus;
    return can_lack ? excess(balance->active, balance->count.event_time) : 0;
}

/* The kernel does not tell which events lost records, so each is taken to have lost its share. */
static uint64_t lost_samples(const struct balance *balance)
{
    const struct sample_tally *tally = balance->accounting->tally;
    return part_of(tally->lost, balance->samples.samples, tally->samples);
}

/* Cycles are no time, so their samples stand for the share of the time that they hold of the count. */
static uint64_t sampled_time(const struct balance *balance)
{
    const struct accounting *accounting = balance->accounting;
    if (balance->type->unit == UNIT_NANOSECONDS)
        return excess(balance->samples.period, accounting->idle.period);
    /* The count of whole CPUs includes other programs, so only known losses can be told. */
    if (balance->event->is_on_whole_cpus && accounting->context.plan->scope != SCOPE_SYSTEM) {
        const uint64_t time =
            excess(balance->active, accounting->before_whole_cpus.active_time) + balance->unfollowed;
        const uint64_t samples = balance->samples.samples;
        return accounting->before_whole_cpus.sampled_time +
               part_of(time - time_in_omitted_mode(balance, time), samples, samples + lost_samples(balance));
    }
    const uint64_t time = balance->active - time_without_counter(balance);
    return part_of(time - time_in_omitted_mode(balance, time), balance->samples.period,
                   balance->count.event_total);
}

static uint64_t time_between_samples(const struct balance *balance)
{
    const struct event_type *type = balance->type;
    if (type->frequency || type->unit == UNIT_NANOSECONDS)
        return type->frequency ? NS_PER_SECOND / type->frequency : type->period;
    return balance->active / MAX_OF(balance->samples.samples, 1);
}

/* Puts the gap down to `cause`, as far as `most` nanoseconds. */
static void explain(struct balance *balance, enum shortfall cause, double most)
{
    const uint64_t time = most < (double)balance->unexplained ? (uint64_t)most : balance->unexplained;
    balance->coverage.missing[cause] += time;
    balance->unexplained -= time;
}

/* The causes whose size is known come first. */
static void explain_gap(struct balance *balance)
{
    const struct accounting *accounting = balance->accounting;
    const struct record_plan *plan = accounting->context.plan;
    const struct on_cpu_event *event = balance->event;
    const enum shortfall omitted = event->omits_user ? SHORTFALL_USER : SHORTFALL_KERNEL;
    const double period = (double)time_between_samples(balance);
    const double cpus = CPU_COUNT(&plan->cpus);
    explain(balance, SHORTFALL_PAUSED, (double)balance->paused);
    if (balance->coverage.setuid_execs || !event->is_on_whole_cpus)
        explain(balance, balance->coverage.setuid_execs ? SHORTFALL_SETUID : SHORTFALL_BETWEEN_TASKS,
                (double)balance->unfollowed);
    explain(balance, SHORTFALL_NO_COUNTER, (double)time_without_counter(balance));
    explain(balance, omitted, (double)time_in_omitted_mode(balance, balance->active));
    explain(balance, SHORTFALL_LOST, (double)lost_samples(balance) * period);
    /* Each task has a timer of its own on each CPU, and may leave most of a period in each. */
    explain(balance, SHORTFALL_SHORT_TASKS,
            event->is_on_whole_cpus ? (double)accounting->before_whole_cpus.short_time
                                    : (double)accounting->tasks * cpus * period);
    if (!event->is_on_whole_cpus && plan->scope == SCOPE_COMMAND) {
        const struct rusage usage = usage_of_reaped_children();
        explain(balance, SHORTFALL_BETWEEN_TASKS,
                (double)(usage.ru_nvcsw + usage.ru_nivcsw) * LONGEST_SWITCH_NS);
    }
    if (event->is_on_whole_cpus) {
        /* A CPU's timer hits a task by chance, and /proc counts a CPU's time in ticks. */
        const double noise = STANDARD_ERRORS * sqrt((double)balance->active * period) +
                             (plan->scope == SCOPE_SYSTEM ? 2 * cpus * PROC_TICK_MS * NS_PER_MS : 0);
        balance->unexplained = excess(balance->unexplained, (uint64_t)noise);
    }
    const bool omits_mode = event->omits_kernel || event->omits_user;
    explain(balance,
            accounting->tally->throttles ? SHORTFALL_THROTTLED
            : omits_mode                 ? omitted
                                         : SHORTFALL_UNKNOWN,
            INFINITY);
}

static uint64_t count_left_running(const struct sampler_context *context)
{
    uint64_t count = 0;
    if (context->plan->scope != SCOPE_COMMAND || !context->command->has_ended)
        return 0;
    VEC_EACH (task, &machine_tasks(context->machine)->tasks) {
        struct target process = {.pid = (*task)->process->pid};
        if ((*task)->tid == process.pid && !(*task)->has_exited && !(*task)->is_ignored)
            count += targets_any_alive(&(struct target_list){&process, 1, 1});
    }
    return count;
}

static enum status read_counts(struct accounting *accounting, struct balance *balance, struct error *error)
{
    const struct record_plan *plan = accounting->context.plan;
    /* The counts are read before the samples are fetched, so that no sample is merely late. */
    const struct cpu_times now = read_scheduled(accounting);
    TRY(accounting->sampler->count(accounting->sampler, &balance->count, error));
    /* A target that has gone reads as 0. */
    struct cpu_times *scheduled = &accounting->scheduled;
    scheduled->user = MAX_OF(scheduled->user, excess(now.user, accounting->at_start.user));
    scheduled->kernel = MAX_OF(scheduled->kernel, excess(now.kernel, accounting->at_start.kernel));
    if (plan->scope == SCOPE_SYSTEM)
        balance->count.cpu_time = scheduled->user + scheduled->kernel;
    if (plan->scope == SCOPE_COMMAND && plan->inherits && !plan->settings->target.threads_only)
        balance->unfollowed = excess(scheduled->user + scheduled->kernel, balance->count.cpu_time);
    balance->paused =
        accounting->paused_time +
        (accounting->is_paused ? excess(balance->count.cpu_time, accounting->pause_began_at) : 0);
    balance->active = excess(balance->count.cpu_time, balance->paused);
    accounting->cpu_time = balance->count.cpu_time + balance->unfollowed;
    return STATUS_OK;
}

static enum status update(struct accounting *accounting, struct balance *balance, struct error *error)
{
    struct machine *machine = accounting->context.machine;
    struct catalog *catalog = machine_config(machine)->catalog;
    *balance = (struct balance){accounting, .event = &accounting->sampler->on_cpu};
    TRY(read_counts(accounting, balance, error));
    balance->coverage.left_running = count_left_running(&accounting->context);
    if (accounting->context.plan->scope != SCOPE_SYSTEM)
        balance->coverage.setuid_execs = machine_counts(machine)->setuid_execs;
    const uint32_t type = balance->event->event_type;
    if (type != NO_EVENT) {
        balance->type = &catalog->event_types.items[type];
        if (type < accounting->tally->events.count)
            balance->samples = accounting->tally->events.items[type].all;
        balance->coverage.cpu_time = accounting->cpu_time;
        balance->coverage.sampled_time = sampled_time(balance);
        balance->unexplained = excess(accounting->cpu_time, balance->coverage.sampled_time);
        explain_gap(balance);
    }
    coverage_store(&balance->coverage, catalog);
    return STATUS_OK;
}

enum status accounting_update(struct accounting *accounting, struct error *error)
{
    struct balance balance;
    return update(accounting, &balance, error);
}

enum status accounting_set_paused(struct accounting *accounting, bool is_paused, struct error *error)
{
    struct balance balance = {0};
    TRY(read_counts(accounting, &balance, error));
    accounting->paused_time = balance.paused;
    accounting->pause_began_at = balance.count.cpu_time;
    accounting->is_paused = is_paused;
    return STATUS_OK;
}

enum status accounting_catch_short_tasks(struct accounting *accounting, struct error *error)
{
    struct sampler *sampler = accounting->sampler;
    const uint32_t type = sampler->on_cpu.event_type;
    const struct sample_tally *tally = accounting->tally;
    const uint64_t samples = type < tally->events.count ? tally->events.items[type].all.samples : 0;
    if (!sampler->use_whole_cpus || accounting->has_tried_whole_cpus ||
        accounting->exits < FEWEST_SHORT_TASKS || accounting->exits * SAMPLES_FOR_AN_EXIT < samples)
        return STATUS_OK;
    accounting->has_tried_whole_cpus = true;
    struct balance balance;
    TRY(update(accounting, &balance, error));
    accounting->before_whole_cpus.active_time = balance.active + balance.unfollowed;
    accounting->before_whole_cpus.sampled_time = balance.coverage.sampled_time;
    accounting->before_whole_cpus.short_time = excess(balance.active, balance.coverage.sampled_time);
    return sampler->use_whole_cpus(sampler, error);
}
