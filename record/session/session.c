/* Setting a recording up, and taking it down. */
#include "record/session/session.h"

#include "base/clock.h"
#include "base/pool.h"
#include "decode/kernel/symbol_lookup.h"
#include "decode/runtime/runtimes.h"
#include "record/exec_watch.h"
#include "record/live_system.h"
#include "record/proc.h"
#include "record/session/traits.h"

#include <errno.h>
#include <sys/utsname.h>

enum {
    DEFAULT_CHAIN_LIMIT = 127
};

static void keep_note(void *context, const char *text)
{
    struct session *session = context;
    notify(session->user, "%s", text);
    buffer_put(&session->notes, text, strlen(text) + 1);
}

static enum status accept_event(void *context, const struct event *event, struct error *error)
{
    struct session *session = context;
    session->has_seen_exit |= event->kind == EVENT_EXIT;
    if (session->accounting.sampler)
        accounting_note_event(&session->accounting, event);
    if (!sample_tally_add_event(&session->tally, &session->catalog, event))
        return FAIL_NO_MEMORY(error);
    TRY(sink_accept(&session->consumer.sink, event, error));
    return heap_recorder_note_event(session->heap, event, error);
}

static enum status refresh_process(void *context, uint32_t pid, struct process_reading *reading,
                                   struct error *error)
{
    const struct session *session = context;
    struct proc_stat stat;
    TRY(proc_load_mappings(session->machine, pid, clock_now(), error));
    if (proc_read_stat(pid, pid, &stat))
        memcpy(reading->name, stat.name, sizeof reading->name - 1);
    reading->time = clock_now();
    return STATUS_OK;
}

static void describe_system(struct catalog *catalog)
{
    struct utsname system;
    cpu_set_t online;
    struct buffer clusters = {0};
    uname(&system);
    cpu_set_online(&online);
    pmu_append_clusters(&clusters);
    catalog_set_fact(catalog, FACT_ARCH, kernel_arch()->name);
    catalog_set_fact(catalog, FACT_HOST, system.nodename);
    catalog_set_fact(catalog, FACT_KERNEL, system.release);
    catalog_set_fact(catalog, FACT_RECORDER, "eprof " EPROF_VERSION);
    catalog_set_number(catalog, FACT_CPUS, CPU_COUNT(&online));
    if (clusters.size)
        catalog_set_fact(catalog, FACT_CLUSTERS, buffer_string(&clusters));
    if (arch_host_pac_mask())
        catalog_set_number(catalog, FACT_PAC_MASK, arch_host_pac_mask());
    buffer_free(&clusters);
}

enum status session_prepare(struct session *session, const struct record_settings *settings,
                            char *const *command, enum command_streams streams, const struct notifier *user,
                            struct error *error)
{
    *session = (struct session){.user = user, .notifier = {keep_note, session}};
    TRY(record_plan_make(&session->plan, settings, command, error));
    const char *lacking = session->plan.mode == UNWIND_FULL ? ptrace_sampler_lacks(&session->plan) : NULL;
    if (lacking)
        return FAIL(error, STATUS_USAGE,
                    "%s samples by ptrace, and so cannot take %s; record with --call-graph auto%s",
                    settings->sampling.wall ? "--wall" : "--call-graph full", lacking,
                    settings->sampling.wall ? " --off-cpu in place of --wall" : "");
    TRY(signals_install(
        (struct own_signals){.pause = true,
                             .snapshot = session->plan.etm == ETM_SNAPSHOTS || session->plan.flight.keep},
        error));
    if (session->plan.heap_interval)
        TRY(heap_recorder_create(&session->heap, session->plan.command[0], session->plan.heap_interval,
                                 error));
    if (session->plan.command)
        TRY(command_hold(&session->command, session->plan.command, streams,
                         heap_recorder_preload(session->heap), error));
    session->connection = connection_find(!session->plan.command);
    /* Each wake-up finds the TLB empty, and one page then covers most of what a sample touches. */
    pool_use_huge_pages(1);
    const struct image_search search = {.live = &live_system_proc,
                                        .describe_kernel = kernel_lookup,
                                        .notifier = &session->notifier,
                                        .runtimes = all_runtimes};
    TRY(catalog_init(&session->catalog, &search, error));
    describe_system(&session->catalog);
    return STATUS_OK;
}

static void close_sampler(struct session *session)
{
    if (session->sampler)
        session->sampler->destroy(session->sampler);
    session->sampler = session->accounting.sampler = NULL;
}

static struct sampler_context context_of(struct session *session)
{
    return (struct sampler_context){&session->plan, &session->command, session->machine, &session->notifier,
                                    session->heap};
}

static enum status open_sampler(struct session *session, struct error *error)
{
    const struct sampler_context context = context_of(session);
    if (session->plan.mode == UNWIND_FULL)
        return ptrace_sampler_open(&context, &session->sampler, error);
    bool is_unavailable = false;
    const enum status status = perf_sampler_open(&context, &session->sampler, &is_unavailable, error);
    if (!is_unavailable || ptrace_sampler_lacks(&session->plan))
        return status;
    close_sampler(session);
    session->plan.mode = UNWIND_FULL;
    /* If ptrace is refused too, the first cause is the one worth mending. */
    if (ptrace_sampler_open(&context, &session->sampler, NULL) != STATUS_OK)
        return status;
    notify(&session->notifier, "sampling by ptrace (--call-graph full), which costs more: %s",
           error->message);
    return STATUS_OK;
}

enum status session_attach(struct session *session, const struct live_consumer *consumer, struct error *error)
{
    session->consumer = *consumer;
    const struct machine_config config = {
        .catalog = &session->catalog,
        .sink = {accept_event, session},
        .hooks = {.refresh_process = refresh_process, .read_command = proc_read_command, .context = session},
        .kernel = kernel_arch(),
        .pac_mask = arch_host_pac_mask(),
        .chain_limit = sysfs_number(DEFAULT_CHAIN_LIMIT, SYSCTL_FOLDER "/perf_event_max_stack"),
        .keep_failed_unwinds = true,
        .rounds_times = !record_plan_keeps_switches(&session->plan) && session->plan.etm == ETM_OFF,
        .follows_all_tasks = session->plan.scope == SCOPE_SYSTEM,
        .ignores_new_threads = session->plan.scope != SCOPE_SYSTEM && !session->plan.inherits,
        .ignores_new_processes = session->plan.scope != SCOPE_SYSTEM &&
                                 (!session->plan.inherits || session->plan.settings->target.threads_only),
    };
    session->machine = machine_create(&config);
    if (!session->machine)
        return FAIL_NO_MEMORY(error);
    TRY(gauges_find(&session->gauges, error));
    TRY(machine_pause(session->machine, 0, error));
    TRY(open_sampler(session, error));
    /* Under ptrace, a process stands still while its files are sought. */
    if (session->plan.mode != UNWIND_FULL)
        exec_watch_start();
    session->accounting =
        (struct accounting){context_of(session), session->sampler, .tally = &session->tally};
    catalog_set_fact(&session->catalog, FACT_CALL_GRAPH, unwind_mode_names[session->plan.mode]);
    record_plan_keep_traits(&session->plan, &session->catalog);
    return STATUS_OK;
}

void session_end_command(struct session *session, bool after_failure)
{
    struct launched_command *command = &session->command;
    close_sampler(session);
    command_abandon(command);
    /* Our failure is no reason to cut the program's work short. */
    if (after_failure && !session->wall_time)
        ending_choose(&session->ending, ENDS_BY_FAILURE);
    ending_signal_command(&session->ending, command);
    if (!session->start_time)
        return;
    catalog_set_fact(&session->catalog, FACT_ENDING, ending_name(&session->ending));
    if (command->has_ended)
        catalog_set_number(&session->catalog, FACT_EXIT_STATUS, command->exit_status);
}

int session_await_command(struct session *session)
{
    return ending_await_command(&session->ending, &session->command, &say_notifier);
}

void session_free(struct session *session)
{
    close_sampler(session);
    command_abandon(&session->command);
    exec_watch_stop();
    heap_recorder_destroy(session->heap);
    machine_destroy(session->machine);
    catalog_free(&session->catalog);
    sample_tally_free(&session->tally);
    record_plan_free(&session->plan);
    buffer_free(&session->notes);
    VEC_FREE(&session->gauges);
}
