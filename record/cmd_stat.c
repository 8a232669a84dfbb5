#include "base/output.h"
#include "base/parse.h"
#include "record/android_app.h"
#include "record/android_settings.h"
#include "record/stat/count_run.h"
#include "record/stat/topdown.h"
#include "record/verbs.h"

#include <errno.h>

#define MIN_INTERVAL NS_PER_MS
#define MAX_TIME (UINT64_C(1) << 62)

struct stat_settings {
    struct text_list events;
    bool detailed;
    bool topdown;
    struct text_list processes;
    struct text_list threads;
    bool all_cpus;
    const char *cpus;
    bool no_inherit;
    struct app_settings app;
    struct number_option duration;
    const char *interval;
    struct number_option repeat;
    const char *separator;
    bool json;
    const char *output;
};

struct stat_session {
    const struct stat_settings *settings;
    struct event_list events;
    struct count_plan plan;
    cpu_set_t cpus;
    struct tally tally;
    struct topdown topdown;
    struct buffer subject;
    struct output output; /* closed when the counts go to standard error */
    bool has_written;
};

static enum status choose_events(struct stat_session *session, struct error *error)
{
    const struct stat_settings *settings = session->settings;
    struct event_list *events = &session->events;
    VEC_EACH (text, &settings->events)
        TRY(event_list_parse(events, *text, error));
    if (settings->topdown)
        TRY(topdown_add_events(&session->topdown, events, error));
    if (!events->specs.count) {
        TRY(event_list_parse(events, session->plan.counts_whole_cpus ? "cpu-clock" : "task-clock", error));
        TRY(event_list_parse(
            events, "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses",
            error));
    }
    if (!settings->detailed)
        return STATUS_OK;
    return event_list_parse(events, "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses", error);
}

static enum status add_app(struct stat_session *session, struct error *error)
{
    const struct stat_settings *settings = session->settings;
    struct buffer pids = {0};
    enum status status =
        app_wait_for_processes(&settings->app, settings->duration.value, &say_notifier, &pids, error);
    if (status == STATUS_OK)
        status = targets_add_processes(&session->plan.targets, buffer_string(&pids), error);
    buffer_free(&pids);
    return status;
}

static enum status choose_targets(struct stat_session *session, struct error *error)
{
    const struct stat_settings *settings = session->settings;
    struct count_plan *plan = &session->plan;
    const bool has_targets = settings->processes.count || settings->threads.count || settings->app.package;
    if (has_targets && settings->all_cpus)
        return FAIL(error, STATUS_USAGE, "-a counts every process; drop it, or drop -p and -t");
    plan->counts_whole_cpus = !has_targets && (settings->all_cpus || settings->cpus);
    if (!has_targets && !plan->counts_whole_cpus && !plan->command)
        return FAIL(error, STATUS_USAGE, "say what to count: `eprof stat -- COMMAND`, -p PID or -a");
    VEC_EACH (text, &settings->processes)
        TRY(targets_add_processes(&plan->targets, *text, error));
    VEC_EACH (text, &settings->threads)
        TRY(targets_add_threads(&plan->targets, *text, error));
    TRY(settings->app.package ? add_app(session, error) : STATUS_OK);
    plan->cpus = settings->cpus ? &session->cpus : NULL;
    return cpu_set_choose(settings->cpus, &session->cpus, error);
}

/* As in perf, a bare number is milliseconds. */
static enum status choose_interval(const char *text, uint64_t *interval, struct error *error)
{
    const bool is_time = parse_duration(bytes_of_string(text), interval);
    if (is_time && !text[strspn(text, "0123456789. ")])
        *interval /= 1000;
    if (!is_time || *interval < MIN_INTERVAL || *interval > MAX_TIME)
        return FAIL(error, STATUS_USAGE, "-I takes milliseconds, or a time such as 2s, from 1ms up; not '%s'",
                    text);
    return STATUS_OK;
}

static enum status check_options(struct stat_session *session, struct error *error)
{
    const struct stat_settings *settings = session->settings;
    if (settings->app.user.given && !settings->app.package)
        return FAIL(error, STATUS_USAGE, "--user says whose app to count; add --app PACKAGE");
    if (settings->app.package &&
        (session->plan.command || settings->processes.count || settings->threads.count || settings->all_cpus))
        return FAIL(error, STATUS_USAGE,
                    "--app says what to count, so give no command, -p, -t or -a; --duration sets how long");
    if (settings->json && settings->separator)
        return FAIL(error, STATUS_USAGE, "choose one of -x and --json");
    if (settings->separator && !*settings->separator)
        return FAIL(error, STATUS_USAGE, "-x needs a separator, as in -x,");
    if (settings->repeat.value > 1 && settings->interval)
        return FAIL(error, STATUS_USAGE, "choose one of -r and -I");
    if (settings->repeat.value > 1 && !session->plan.command && !settings->duration.given)
        return FAIL(error, STATUS_USAGE, "-r needs runs that end: give a command or --duration");
    return settings->interval ? choose_interval(settings->interval, &session->plan.interval, error)
                              : STATUS_OK;
}

static void describe_subject(struct stat_session *session)
{
    const struct count_plan *plan = &session->plan;
    struct buffer *out = &session->subject;
    VEC_EACH (target, &plan->targets)
        buffer_printf(out, "%s%s %u", out->size ? ", " : "", target->tid ? "thread" : "process",
                      target->tid ? target->tid : target->pid);
    if (plan->counts_whole_cpus)
        buffer_printf(out, "the whole system");
    for (size_t i = 0; !plan->targets.count && !plan->counts_whole_cpus && plan->command[i]; i++)
        buffer_printf(out, "%s%s", i ? " " : "", plan->command[i]);
    if (plan->cpus) {
        buffer_printf(out, " on CPUs ");
        cpu_set_append(out, plan->cpus);
    }
}

static void explain_missing(const struct stat_session *session)
{
    VEC_EACH (row, &session->tally.rows)
        if (session->settings->events.count && tally_state(row) == ROW_NOT_SUPPORTED)
            say("%s", row->spec->remark);
}

static enum status put_out(struct stat_session *session, FILE *out, struct error *error)
{
    if (fflush(out) != 0 || ferror(out))
        return FAIL(error, STATUS_SYSTEM, "cannot write the counts: %s", strerror(errno));
    /* An earlier file keeps its content until there is something to replace it with. */
    return output_commit(&session->output, error);
}

static enum status show(void *context, const struct tally *tally, double time, struct error *error)
{
    struct stat_session *session = context;
    const struct stat_settings *settings = session->settings;
    struct tally_view view = {
        .style = settings->json ? TALLY_JSON : TALLY_TABLE,
        .subject = buffer_string(&session->subject),
        .is_interval = settings->interval != NULL,
        .time = time,
        .topdown = settings->topdown ? &session->topdown : NULL,
    };
    if (settings->separator) {
        view.style = TALLY_CSV;
        view.separator = strcmp(settings->separator, "\\t") == 0 ? "\t" : settings->separator;
    }
    if (!session->has_written)
        explain_missing(session);
    session->has_written = true;
    FILE *out = session->output.file ? session->output.file : stderr;
    if (!tally_print(out, tally, &view))
        return FAIL_NO_MEMORY(error);
    return put_out(session, out, error);
}

/* Where stderr holds JSON or CSV, the usual cost of ending a process is not worth a line that is neither. */
static void warn_of_gaps(const struct stat_settings *settings, const struct coverage *coverage)
{
    const bool is_parsed = (settings->json || settings->separator) && !settings->output;
    if (coverage_falls_short(coverage) && (!is_parsed || coverage_missing(coverage) > coverage->cpu_time / 3))
        say("the counts miss %.1f%% of the command's CPU time: the kernel stops counting in a setuid or "
            "otherwise "
            "privileged program, and while it switches or ends tasks; only -a counts those",
            100 * (double)coverage_missing(coverage) / (double)coverage->cpu_time);
    if (coverage->left_running)
        say("a child process outlived the command, and its later work is not in the counts");
}

static enum status count_all_runs(struct stat_session *session, struct invocation *invocation)
{
    struct error *error = &invocation->error;
    TRY(choose_targets(session, error));
    TRY(choose_events(session, error));
    const char *output = session->settings->app.is_in_app ? "-" : session->settings->output;
    if (output)
        TRY(output_open(&session->output, output, OUTPUT_TEXT, error));
    describe_subject(session);
    for (bool is_last = false; !is_last;) {
        struct count_outcome outcome;
        enum status status = count_run(&session->plan, &session->tally, &outcome, error);
        is_last = session->tally.runs >= session->settings->repeat.value || outcome.ending.was_interrupted;
        if (is_last)
            warn_of_gaps(session->settings, &outcome.coverage);
        if (status == STATUS_OK && is_last && !session->plan.interval)
            status = show(session, &session->tally, 0, error);
        const int exit_status = ending_await_command(&outcome.ending, &outcome.command, &say_notifier);
        if (exit_status)
            invocation->exit_status = exit_status;
        TRY(status);
        /* The next run would have to share the machine with a command that was left running. */
        if (!is_last &&
            (outcome.ending.was_interrupted || (outcome.command.pid && !outcome.command.has_ended)))
            return show(session, &session->tally, 0, error);
    }
    return STATUS_OK;
}

static enum status relay_counts(struct stat_session *session, struct app_copy *copy,
                                struct invocation *invocation)
{
    struct error *error = &invocation->error;
    if (session->settings->output)
        TRY(output_open(&session->output, session->settings->output, OUTPUT_TEXT, error));
    TRY(signals_install((struct own_signals){0}, error));
    TRY(app_copy_start(copy, &session->settings->app, invocation, false, error));
    FILE *out = session->output.file ? session->output.file : stderr;
    struct buffer text = {0};
    enum status status = STATUS_OK;
    while (status == STATUS_OK && (status = app_copy_read(copy, &text, error)) == STATUS_OK) {
        fwrite(text.data, 1, text.size, out);
        text.size = 0;
        status = put_out(session, out, error);
    }
    buffer_free(&text);
    return status == STATUS_END ? STATUS_OK : status;
}

static enum status count_as_app(struct stat_session *session, struct invocation *invocation)
{
    struct app_copy copy = {0};
    const enum status status = relay_counts(session, &copy, invocation);
    const int copy_status = app_copy_finish(&copy);
    invocation->exit_status = status == STATUS_OK ? copy_status : 0;
    return status;
}

static enum status run_stat(struct invocation *invocation)
{
    const struct stat_settings *settings = invocation->settings;
    struct stat_session session = {.settings = settings};
    session.plan = (struct count_plan){
        .events = &session.events,
        .command = invocation->operand_count ? invocation->operands : NULL,
        .inherits = !settings->no_inherit,
        .ends_with_input = settings->app.is_in_app,
        .duration = settings->duration.value,
        .notifier = &say_notifier,
        .show_interval = show,
        .context = &session,
    };
    struct android_settings android = {0};
    enum status status = check_options(&session, &invocation->error);
    if (settings->app.is_in_app)
        app_remove_own_file();
    else if (status == STATUS_OK)
        android_settings_relax(&android, false, &say_notifier);
    if (status == STATUS_OK)
        status = (app_needs_copy(&settings->app) ? count_as_app : count_all_runs)(&session, invocation);
    android_settings_restore(&android, &say_notifier);
    output_abandon(&session.output);
    tally_free(&session.tally);
    VEC_FREE(&session.topdown.clusters);
    buffer_free(&session.subject);
    VEC_FREE(&session.plan.targets);
    event_list_free(&session.events);
    return status;
}

#define FIELD(name) .field = offsetof(struct stat_settings, name)

static const struct option_spec what_options[] = {
    {"event", 'e', OPTION_TEXT_LIST, FIELD(events), .value_name = "EVENT,...",
     .help = "Count these events, which `eprof list` shows. The default is time, switches, faults, cycles, "
             "instructions and branches."},
    {"detailed", 'd', OPTION_FLAG, FIELD(detailed), .help = "Add the data caches' loads and misses."},
    {"topdown", 0, OPTION_FLAG, FIELD(topdown),
     .help = "Show what bounds each Arm cluster: the front end, the back end, bad speculation or retiring."},
    {"pid", 'p', OPTION_TEXT_LIST, FIELD(processes), .value_name = "PID,...",
     .help = "Count running processes, by number or name."},
    {"tid", 't', OPTION_TEXT_LIST, FIELD(threads), .value_name = "TID,...", .help = "Count running threads."},
    {"all-cpus", 'a', OPTION_FLAG, FIELD(all_cpus), .help = "Count the whole system."},
    {"cpu", 'C', OPTION_TEXT, FIELD(cpus), .value_name = "CPUS",
     .help = "Count all that runs on these CPUs; with -p or -t, only those tasks."},
    {"no-inherit", 'i', OPTION_FLAG, FIELD(no_inherit), .help = "Leave out new threads and processes."},
    {"duration", 0, OPTION_DURATION, FIELD(duration), .value_name = "SECONDS",
     .help = "Stop after this long, and end the command.", .min = 1, .max = MAX_TIME},
    {"repeat", 'r', OPTION_NUMBER, FIELD(repeat), .value_name = "N",
     .help = "Run N times, and show means with their standard errors.", .min = 1, .max = 1000000},
    {0},
};

static const struct option_spec output_options[] = {
    {"interval-print", 'I', OPTION_TEXT, FIELD(interval), .value_name = "MS",
     .help = "Print the counts of each interval of this many milliseconds."},
    {"field-separator", 'x', OPTION_TEXT, FIELD(separator), .value_name = "SEPARATOR",
     .help = "Print perf's CSV columns."},
    {"json", 'j', OPTION_FLAG, FIELD(json), .help = "Print a JSON object; with -I, one on each line."},
    {"output", 'o', OPTION_TEXT, FIELD(output), .value_name = "FILE",
     .help = "Write there, or for - to standard output, instead of to standard error."},
    {0},
};

const struct verb stat_verb = {
    .name = "stat",
    .operands = "[-- COMMAND...]",
    .summary = "Count events for a command, a process or the whole system.",
    .details = "  eprof stat -- ./app\n"
               "  eprof stat -r 5 -e '{l1d_cache,l1d_cache_refill}' -- ./app\n"
               "  eprof stat --topdown -- ./app\n"
               "  eprof stat -a -I 1000 --duration 10\n",
    .groups = (const struct option_group[]){{"What to count", what_options, 0},
                                            {"On Android", app_options, offsetof(struct stat_settings, app)},
                                            {"Output", output_options, 0},
                                            {0}},
    .settings_size = sizeof(struct stat_settings),
    .takes_command = true,
    .run = run_stat,
};
