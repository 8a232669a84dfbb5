#include "record/stat/count_run.h"

#include "base/clock.h"
#include "record/stat/descendants.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#define TARGET_CHECK_PERIOD (100 * NS_PER_MS)
#define HOTPLUG_CHECK_PERIOD (500 * NS_PER_MS)

struct run {
    const struct count_plan *plan;
    struct tally *tally;
    struct launched_command command;
    struct ending ending;
    struct counter_set counters;
    struct reading *shown; /* the totals at `shown_at`; as many again follow, as room to work in */
    uint64_t start;
    uint64_t shown_at;
};

static bool counts_command(const struct count_plan *plan)
{
    return !plan->targets.count && !plan->counts_whole_cpus;
}

static const cpu_set_t *chosen_cpus(const struct count_plan *plan)
{
    return plan->cpus ? plan->cpus : &plan->events->pmus.possible_cpus;
}

static enum status fit_events(struct run *run, int pid, struct error *error)
{
    const struct count_plan *plan = run->plan;
    TRY(counters_prepare(plan->events, pid, counts_command(plan), plan->inherits, plan->notifier, error));
    if (!tally_init(run->tally, plan->events))
        return FAIL_NO_MEMORY(error);
    VEC_EACH (row, &run->tally->rows)
        if (tally_state(row) != ROW_NOT_SUPPORTED)
            return STATUS_OK;
    return FAIL(error, STATUS_UNSUPPORTED, "%s", plan->events->specs.items[0].remark);
}

static enum status open_counters(struct run *run, struct target_list *threads, struct error *error)
{
    const struct count_plan *plan = run->plan;
    const struct target own = {run->command.pid, run->command.pid};
    if (!(counts_command(plan) ? VEC_PUSH(threads, own) : targets_list_threads(&plan->targets, threads)))
        return FAIL_NO_MEMORY(error);
    if (plan->targets.count && !threads->count)
        return FAIL(error, STATUS_NOT_FOUND, "the process has ended; there is nothing to count");
    if (!run->tally->events)
        TRY(fit_events(run, threads->count ? (int)threads->items[0].tid : -1, error));
    VEC_EACH (thread, threads)
        TRY(counters_open_thread(&run->counters, thread->tid, plan->cpus, error));
    TRY(counters_open_cpus(&run->counters, chosen_cpus(plan), threads->count == 0, error));
    if (run->counters.counters.count == 0)
        return FAIL(error, STATUS_NOT_FOUND,
                    "there is nothing to count: the chosen CPUs are offline or lack these events, or the "
                    "process has ended");
    run->shown = calloc(2 * plan->events->specs.count, sizeof *run->shown);
    return run->shown ? STATUS_OK : FAIL_NO_MEMORY(error);
}

/* Adds what was counted since the last call. */
static enum status take_reading(struct run *run, uint64_t time, struct error *error)
{
    const struct count_plan *plan = run->plan;
    const size_t count = plan->events->specs.count;
    struct reading *news = run->shown + count;
    counters_read(&run->counters, news);
    for (size_t i = 0; i < count; i++) {
        const struct reading before = run->shown[i];
        if (news[i].running < before.running || news[i].enabled < before.enabled)
            news[i] = before;
        run->shown[i] = news[i];
        news[i] = (struct reading){news[i].value - before.value, news[i].enabled - before.enabled,
                                   news[i].running - before.running};
    }
    if (plan->interval)
        tally_reset(run->tally);
    tally_add(run->tally, news, (double)(time - run->shown_at) / NS_PER_SECOND);
    run->shown_at = time;
    if (!plan->interval)
        return STATUS_OK;
    return plan->show_interval(plan->context, run->tally, (double)(time - run->start) / NS_PER_SECOND, error);
}

static bool has_ended(struct run *run)
{
    const struct target_list *targets = &run->plan->targets;
    const bool has_command_ended = command_has_ended(&run->command);
    const struct signal_news news = signals_take();
    if (ending_heed(&run->ending, &news, &run->command, targets) || has_command_ended)
        return true;
    if (run->plan->ends_with_input && poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) > 0) {
        run->ending.was_interrupted = true;
        return true;
    }
    if (!targets->count || targets_any_alive(targets))
        return false;
    ending_choose(&run->ending, ENDS_BY_DURATION);
    return true;
}

static enum status wait_for_end(struct run *run, struct error *error)
{
    const struct count_plan *plan = run->plan;
    const uint64_t end = plan->duration ? run->start + plan->duration : UINT64_MAX;
    uint64_t tick = plan->interval ? run->start + plan->interval : UINT64_MAX;
    uint64_t check = plan->counts_whole_cpus ? run->start + HOTPLUG_CHECK_PERIOD : UINT64_MAX;
    while (!has_ended(run)) {
        command_share_suspension(&run->command);
        const uint64_t time = clock_now();
        if (time >= end) {
            ending_choose(&run->ending, ENDS_BY_DURATION);
            break;
        }
        if (plan->interval && time >= tick) {
            TRY(take_reading(run, time, error));
            tick += ((time - tick) / plan->interval + 1) * plan->interval;
        }
        if (time >= check) {
            TRY(counters_follow_hotplug(&run->counters, chosen_cpus(plan), error));
            check = time + HOTPLUG_CHECK_PERIOD;
        }
        const uint64_t next = MIN_OF(end, MIN_OF(tick, check));
        signals_poll(&(struct pollfd){0}, 1,
                     plan->targets.count ? MIN_OF(next, time + TARGET_CHECK_PERIOD) : next);
    }
    return STATUS_OK;
}

static enum status measure(struct run *run, struct error *error)
{
    run->start = run->shown_at = clock_now();
    counters_start(&run->counters);
    enum status status = run->command.pid ? command_release(&run->command, error) : STATUS_OK;
    if (status == STATUS_OK)
        status = wait_for_end(run, error);
    counters_stop(&run->counters);
    if (status == STATUS_OK)
        status = take_reading(run, clock_now(), error);
    if (status != STATUS_OK && run->ending.cause == ENDS_BY_EXIT)
        ending_choose(&run->ending, ENDS_BY_FAILURE);
    ending_signal_command(&run->ending, &run->command);
    return status;
}

static double seconds_between(struct timeval before, struct timeval after)
{
    return (double)(after.tv_sec - before.tv_sec) + (double)(after.tv_usec - before.tv_usec) / 1e6;
}

/* The scheduler's account of the command includes what the kernel lets no counter follow. */
static void add_cpu_time(const struct run *run, const struct rusage *before, struct coverage *coverage)
{
    struct tally *tally = run->tally;
    struct rusage after = {0};
    getrusage(RUSAGE_CHILDREN, &after);
    const double user = seconds_between(before->ru_utime, after.ru_utime);
    const double system = seconds_between(before->ru_stime, after.ru_stime);
    tally->has_cpu_time = true;
    average_add(&tally->user_seconds, tally->runs, user);
    average_add(&tally->system_seconds, tally->runs, system);

    uint64_t counted = 0;
    /* Each cluster's spec holds only the time on its own CPUs. */
    for (size_t i = 0; i < tally->rows.count; i++) {
        uint64_t of_row = 0;
        for (size_t spec = 0; spec < tally->row_of_spec.count; spec++)
            of_row += tally->row_of_spec.items[spec] == i ? run->shown[spec].enabled : 0;
        counted = MAX_OF(counted, of_row);
    }
    coverage->cpu_time = (uint64_t)((user + system) * NS_PER_SECOND);
    if (run->plan->inherits && coverage->cpu_time > counted)
        coverage->missing[SHORTFALL_BETWEEN_TASKS] = coverage->cpu_time - counted;
}

enum status count_run(const struct count_plan *plan, struct tally *tally, struct count_outcome *outcome,
                      struct error *error)
{
    struct run run = {.plan = plan, .tally = tally, .counters = {.events = plan->events}};
    *outcome = (struct count_outcome){0};
    TRY(signals_install((struct own_signals){0}, error));
    if (plan->command)
        TRY(command_hold(&run.command, plan->command, COMMAND_SHARES_STREAMS, NULL, error));
    /* The next run's command must inherit what this one did. */
    struct rlimit descriptors = {0};
    struct rusage usage = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    getrusage(RUSAGE_CHILDREN, &usage);

    struct target_list threads = {0};
    enum status status = open_counters(&run, &threads, error);
    struct descendants descendants = {0};
    if (status == STATUS_OK && counts_command(plan) && plan->inherits)
        descendants_watch(&descendants, run.command.pid);
    if (status == STATUS_OK)
        status = measure(&run, error);
    struct coverage coverage = {0};
    if (status == STATUS_OK && counts_command(plan) && run.command.has_ended) {
        add_cpu_time(&run, &usage, &coverage);
        coverage.left_running = descendants_are_running(&descendants);
    }
    descendants_close(&descendants);

    command_abandon(&run.command);
    counters_close(&run.counters);
    VEC_FREE(&threads);
    free(run.shown);
    setrlimit(RLIMIT_NOFILE, &descriptors);
    *outcome = (struct count_outcome){run.command, run.ending, coverage};
    return status;
}
