#include "base/parse.h"
#include "decode/model/advice.h"
#include "report/profile/span_groups.h"
#include "report/verbs.h"
#include "report/views/stalls.h"
#include "report/views/views.h"

enum {
    SUMMARY_THREAD_ROWS = 5,
    SUMMARY_ROWS = 20,
    SUMMARY_TREE_ROWS = 45
};
#define DEFAULT_TREE_PERCENT 0.5

struct report_settings {
    const char *sort;
    bool children, no_children, group, csv;
    bool tree, bottom_up, expand;
    const char *callers;
    const char *callees;
    bool wall, memory, branches;
    bool spans, waits, processes, json;
    const char *longer_than;
    const char *percent_limit;
    struct number_option rows;
    bool all;
    bool ignored;
    struct profile_settings profile;
};

#define FIELD(name) .field = offsetof(struct report_settings, name)
static const struct option_spec view_options[] = {
    {"sort", 's', OPTION_TEXT, FIELD(sort), .value_name = "KEY,...",
     .help = "A table with a row for each comm, pid, tid, cpu, cluster, input, dso, symbol, srcfile or "
             "srcline, or each combination of them. The default is dso,symbol."},
    {"children", 0, OPTION_FLAG, FIELD(children),
     .help = "Order the table by total, which includes callees."},
    {"no-children", 0, OPTION_FLAG, FIELD(no_children), .help = "Leave totals out of the table."},
    {"group", 0, OPTION_FLAG, FIELD(group), .help = "Put all events side by side in one table."},
    {"csv", 0, OPTION_FLAG, FIELD(csv), .help = "Print only the table, whole, as CSV."},
    {"tree", 'g', OPTION_FLAG, FIELD(tree), .help = "The call tree, from the outermost frames down."},
    {"bottom-up", 0, OPTION_FLAG, FIELD(bottom_up), .help = "The call tree, from the sampled functions up."},
    {"callers", 0, OPTION_TEXT, FIELD(callers), .value_name = "FUNCTION",
     .help = "The tree of those who call FUNCTION."},
    {"callees", 0, OPTION_TEXT, FIELD(callees), .value_name = "FUNCTION",
     .help = "The tree of what FUNCTION calls."},
    {"expand", 0, OPTION_FLAG, FIELD(expand), .help = "Show every turn of a recursion in trees."},
    {"wall", 0, OPTION_FLAG, FIELD(wall),
     .help = "Add running and blocked time together. Needs a recording made with --off-cpu or --wall."},
    {"spans", 0, OPTION_FLAG, FIELD(spans),
     .help = "How long spans and system calls took, and why the slowest did."},
    {"waits", 0, OPTION_FLAG, FIELD(waits), .help = "The longest waits, and who each waited for."},
    {"longer-than", 0, OPTION_TEXT, FIELD(longer_than), .value_name = "TIME",
     .help = "With --waits, only those longer than this, such as 50ms."},
    {"processes", 0, OPTION_FLAG, FIELD(processes),
     .help = "The tree of commands, with how often and how long each ran."},
    {"json", 0, OPTION_FLAG, FIELD(json), .help = "Print --spans, --waits or --processes as JSON."},
    {"mem", 0, OPTION_FLAG, FIELD(memory), .help = "Memory accesses by level, snoop, TLB, code and data."},
    {"branches", 'b', OPTION_FLAG, FIELD(branches), .help = "Hot and mispredicted branches."},
    {"percent-limit", 0, OPTION_TEXT, FIELD(percent_limit), .value_name = "PERCENT",
     .help = "Leave out what is smaller. The default is 0.5 in trees."},
    {"rows", 0, OPTION_NUMBER, FIELD(rows), .value_name = "N", .min = 1, .max = UINT32_MAX,
     .help = "Keep each table and tree to about N rows."},
    {"all", 0, OPTION_FLAG, FIELD(all), .help = "Leave nothing out."},
    {"stdio", 'n', OPTION_FLAG, FIELD(ignored),
     .help = "Accepted for perf's sake: reports are always text, with sample counts."},
    {0},
};

struct report {
    const struct report_settings *settings;
    struct terminal terminal;
    struct flat_options flat;
    struct view_limits tree_limits;
    bool is_default;
    bool shows_table;
    bool shows_paths;
    bool shows_heap;
    bool shows_profile; /* some view of samples */
    struct stall_view stalls;
    struct details details;
    struct profile profile;
};

static enum status choose_limits(struct report *report, bool is_summary, struct error *error)
{
    const struct report_settings *settings = report->settings;
    const bool is_short = is_summary && !settings->all && !settings->percent_limit;
    struct view_limits *table = &report->flat.limits;
    *table = (struct view_limits){0, is_short ? SUMMARY_ROWS : 0};
    report->tree_limits =
        (struct view_limits){settings->all ? 0 : DEFAULT_TREE_PERCENT, is_short ? SUMMARY_TREE_ROWS : 0};
    if (settings->rows.given)
        table->rows = report->tree_limits.rows = settings->rows.value;
    if (settings->percent_limit)
        TRY(parse_percent("--percent-limit", settings->percent_limit, &table->percent, error));
    if (settings->percent_limit)
        report->tree_limits.percent = table->percent;
    return STATUS_OK;
}

static enum status plan_stalls(struct report *report, bool wants_profile, struct error *error)
{
    const struct report_settings *settings = report->settings;
    const int views = settings->spans + settings->waits + settings->processes;
    report->shows_profile = wants_profile || !views;
    report->stalls = (struct stall_view){&report->profile, &report->terminal, settings->json,
                                         .rows = settings->all ? SIZE_MAX : settings->rows.value};
    if (settings->json && (views != 1 || wants_profile))
        return FAIL(error, STATUS_USAGE,
                    "--json prints one of --spans, --waits and --processes; for functions, use --csv");
    if (settings->csv && views)
        return FAIL(error, STATUS_USAGE, "--csv prints only the table of --sort; use --json");
    if (settings->longer_than && !settings->waits)
        return FAIL(error, STATUS_USAGE,
                    "--longer-than is for --waits; for spans, use --in-span 'NAME>TIME'");
    if (!settings->longer_than)
        return STATUS_OK;
    const struct bytes time = bytes_of_string(settings->longer_than);
    return parse_time_with_unit(time, &report->stalls.longer_than)
               ? STATUS_OK
               : parse_time_option("--longer-than", time, &report->stalls.longer_than, error);
}

static enum status plan(struct report *report, struct error *error)
{
    const struct report_settings *settings = report->settings;
    const bool wants_details = settings->memory || settings->branches;
    const bool wants_tree = settings->tree || settings->bottom_up || settings->callers || settings->callees;
    const bool wants_table =
        settings->sort || settings->children || settings->no_children || settings->group || settings->csv;
    if (settings->csv && (wants_tree || wants_details))
        return FAIL(error, STATUS_USAGE,
                    "--csv prints only the table of --sort; for stacks, use `eprof export --format folded`");
    TRY(plan_stalls(report, wants_tree || wants_table || wants_details || settings->wall, error));
    const bool is_default = report->shows_profile && !wants_tree && !wants_table && !wants_details;
    report->is_default = is_default;
    report->shows_table = wants_table || is_default;
    report->shows_paths = settings->tree || is_default;
    report->flat = (struct flat_options){.by_total = settings->children,
                                         .hides_total = settings->no_children,
                                         .shows_all_events = settings->group,
                                         .is_csv = settings->csv};
    TRY(flat_parse_keys(&report->flat, settings->sort ? settings->sort : "dso,symbol", error));
    return choose_limits(report, !wants_tree && !settings->sort && !settings->csv, error);
}

static enum status observe(void *context, const struct event *event, struct error *error)
{
    (void)error;
    struct details *details = context;
    struct profile *profile = details->profile;
    if (event->kind == EVENT_SAMPLE && event->sample.detail &&
        filter_passes_stack(&profile->filter, &profile->tree, &profile->labels, event->sample.stack)) {
        memory_note_sample(details, event);
        branches_note_sample(details, event);
    }
    return STATUS_OK;
}

static enum status load(struct report *report, struct invocation *invocation)
{
    const struct flat_options *flat = &report->flat;
    struct profile_settings settings = report->settings->profile;
    settings.labels.lines |= flat_has_key(flat, SORT_SRCFILE) || flat_has_key(flat, SORT_SRCLINE);
    report->details = (struct details){.profile = &report->profile,
                                       .keeps_accesses = report->settings->memory,
                                       .keeps_branches = report->settings->branches};
    const struct profile_needs needs = {
        .wall_time = true,
        .activity = report->settings->spans || report->settings->waits || report->is_default,
        .processes = report->settings->processes,
        .by_cpu = flat_has_key(flat, SORT_CPU) || flat_has_key(flat, SORT_CLUSTER),
        .by_input = flat_has_key(flat, SORT_INPUT),
        .observer = {observe, &report->details}};
    TRY(profile_load(&report->profile, &settings, &needs, invocation));
    report->shows_heap = report->is_default && report->profile.heap.interval && !report->settings->wall &&
                         !settings.filter.events.count && !settings.filter.spans.count;
    if (report->shows_profile && !report->shows_heap)
        TRY(profile_require_samples(&report->profile, &invocation->error));
    const struct catalog *catalog = &report->profile.inputs.catalog;
    if (report->settings->memory && !report->details.has_accesses)
        return FAIL(&invocation->error, STATUS_NOT_FOUND,
                    "the samples tell nothing about memory; on a CPU with precise events or Arm SPE, %s",
                    advice_on_adding(catalog, "-d -W").text);
    if (report->settings->branches && !report->details.has_branches)
        return FAIL(&invocation->error, STATUS_NOT_FOUND,
                    "the samples hold no branch stacks; on a CPU that keeps them, %s",
                    advice_on_adding(catalog, "-b").text);
    return STATUS_OK;
}

static void print_heading(const struct report *report, const struct measure *measure)
{
    const struct profile *profile = &report->profile;
    const struct quality *quality = &profile->quality;
    const size_t others = profile->inputs.files.count - 1;
    char more[48] = "";
    if (others)
        snprintf(more, sizeof more, " and %zu more", others);
    char stacks[48] = "no call graphs";
    if (measure_complete_percent(measure) >= 0)
        snprintf(stacks, sizeof stacks, "%.1f%% complete stacks", measure_complete_percent(measure));
    terminal_line(&report->terminal, TINT_BOLD, 2, "%s%s: %s sample%s over %s, %s lost, %s",
                  profile->inputs.files.items[0].path, more, count_text(quality->samples).text,
                  plural(quality->samples), duration_text(profile->duration).text,
                  count_text(quality->lost).text, stacks);
    struct measure wall;
    if (!measure_of_wall_time(profile, &wall) || wall.event == wall.off_cpu_event ||
        wall.off_cpu_event == NO_EVENT)
        return;
    const uint64_t off = profile->totals.items[wall.off_cpu_event].period;
    terminal_line(&report->terminal, TINT_NONE, 2,
                  "Wall time of all threads: %s = %s on CPU (%.1f%%) + %s off CPU (%.1f%%)%s",
                  duration_text(wall.total.period).text, duration_text(wall.total.period - off).text,
                  percent_of(wall.total.period - off, wall.total.period), duration_text(off).text,
                  percent_of(off, wall.total.period),
                  report->settings->wall ? "" : "; --wall shows both together");
}

static enum status print_tree(const struct report *report, const struct measure *measure, bool is_bottom_up,
                              const char *function, struct error *error)
{
    const struct tree_options options = {is_bottom_up, function, report->settings->expand,
                                         report->tree_limits};
    return tree_print(&report->terminal, measure, &options, error);
}

/* Prints nothing when all threads have one name. */
static enum status print_threads(const struct report *report, const struct measure *measure,
                                 struct error *error)
{
    const struct profile *profile = &report->profile;
    const struct thread *threads = profile->inputs.catalog.threads.items;
    struct flat_options options = {{SORT_COMM}, 1, BIT(SORT_COMM), .limits = report->flat.limits};
    options.limits.rows = MIN_OF(options.limits.rows, SUMMARY_THREAD_ROWS);
    VEC_EACH (weight, &profile->weights)
        if (threads[weight->thread].name != threads[profile->weights.items[0].thread].name)
            return flat_print(&report->terminal, measure, &options, "Threads, by name", error);
    return STATUS_OK;
}

/* The shares stay those of all CPU time, as in every export. */
static struct measure set_idle_apart(const struct report *report, struct measure measure)
{
    struct measure busy = measure;
    busy.omits_idle = true;
    struct amount work = {0};
    VEC_EACH (weight, &report->profile.weights)
        amount_add(&work, measure_weight(&busy, weight));
    if (work.period == measure.total.period || !work.period || report->settings->csv ||
        report->settings->sort)
        return measure;
    terminal_line(&report->terminal, TINT_NONE, 2,
                  "Idle: %.1f%%, which is left out below; --pid 0 shows the idle task",
                  percent_of(measure.total.period - work.period, measure.total.period));
    return busy;
}

static enum status print_measure(const struct report *report, const struct measure *measure,
                                 struct error *error)
{
    const struct report_settings *settings = report->settings;
    const char *event = profile_event(&report->profile, measure->event)->name;
    /* The heading has the first measure's share. */
    char stacks[48] = "";
    if (measure->event != report->profile.main_event && measure_complete_percent(measure) >= 0)
        snprintf(stacks, sizeof stacks, ", %.1f%% complete stacks", measure_complete_percent(measure));
    if (!settings->csv && measure->unit == UNIT_BYTES)
        terminal_line(&report->terminal, TINT_NONE, 2, "%s: %s%s", event,
                      bytes_text((double)measure->total.period).text, stacks);
    else if (!settings->csv)
        terminal_line(&report->terminal, TINT_NONE, 2, "%s: %s in %s sample%s%s",
                      measure->off_cpu_event == NO_EVENT ? event : "Wall time",
                      measure->unit == UNIT_EVENTS ? count_text(measure->total.period).text
                                                   : duration_text((double)measure->total.period).text,
                      count_text(measure->total.samples).text, plural(measure->total.samples), stacks);
    const struct measure busy = set_idle_apart(report, *measure);
    measure = &busy;
    if (report->is_default)
        TRY(print_threads(report, measure, error));
    if (report->shows_table)
        TRY(flat_print(&report->terminal, measure, &report->flat,
                       settings->sort ? "Hot spots" : "Hot functions", error));
    /* Without call graphs, the tree would only repeat the table. */
    if (report->shows_paths && (settings->tree || call_tree_depth(&report->profile.tree) > 1))
        TRY(print_tree(report, measure, false, NULL, error));
    if (settings->bottom_up)
        TRY(print_tree(report, measure, true, NULL, error));
    if (settings->callers)
        TRY(print_tree(report, measure, true, settings->callers, error));
    return settings->callees ? print_tree(report, measure, false, settings->callees, error) : STATUS_OK;
}

static enum status print_other_events(const struct report *report, struct error *error)
{
    const struct profile *profile = &report->profile;
    for (uint32_t event = 0; event < profile->totals.count; event++) {
        if (event == profile->main_event || !profile_shows_event(profile, event) ||
            (report->shows_heap && profile_event(profile, event)->kind == TYPE_ALLOCATION))
            continue;
        const struct measure measure = measure_of_event(profile, event);
        putchar('\n');
        TRY(print_measure(report, &measure, error));
    }
    return STATUS_OK;
}

static bool has_selected_spans(struct profile *profile)
{
    VEC_EACH (span, &profile->activity.spans)
        if (span_passes_filters(profile, span))
            return true;
    return false;
}

static void warn_of_unused_filters(const struct profile *profile, bool shows_spans)
{
    const struct filter *filter = &profile->filter;
    if (filter->settings.cpus.count || filter->settings.clusters.count)
        say("spans, waits and processes belong to no one CPU, so --cpu and --cluster leave them as they are");
    VEC_EACH (span, &profile->activity.spans)
        if (shows_spans && filter->by_stack && span->is_selected && span_lacks_stack(span)) {
            say("some spans have no stack, so the filters by function and library leave them as they are");
            return;
        }
}

/* Whoever records spans wants to hear of those first. */
static enum status print_stalls(struct report *report, struct error *error)
{
    const struct report_settings *settings = report->settings;
    const bool shows_spans = settings->spans || (report->is_default && has_selected_spans(&report->profile));
    if (shows_spans || settings->waits || settings->processes)
        warn_of_unused_filters(&report->profile, shows_spans);
    if (shows_spans)
        TRY(spans_print(&report->stalls, error));
    if (settings->waits)
        TRY(waits_print(&report->stalls, error));
    if (settings->processes)
        TRY(processes_print(&report->stalls, error));
    if (report->shows_profile && (shows_spans || settings->waits || settings->processes))
        putchar('\n');
    return STATUS_OK;
}

static enum status print_without_profile(struct report *report, struct error *error)
{
    if (report->settings->json)
        hints_warn(&report->profile);
    TRY(print_stalls(report, error));
    if (!report->settings->json)
        hints_print_doubts(&report->terminal, &report->profile);
    return STATUS_OK;
}

static enum status print_report(struct report *report, struct error *error)
{
    const struct report_settings *settings = report->settings;
    struct measure measure = measure_of_event(&report->profile, report->profile.main_event);
    const struct catalog *catalog = &report->profile.inputs.catalog;
    const bool has_waits = recording_has_waits(catalog);
    if (settings->wall && !measure_of_wall_time(&report->profile, &measure))
        return FAIL(error, STATUS_NOT_FOUND, "--wall needs samples of waits, and there are none%s%s",
                    has_waits ? "" : "; ", has_waits ? "" : advice_on_waits(catalog).text);
    if (settings->csv) {
        quality_warn(&report->profile);
        return print_measure(report, &measure, error);
    }
    print_heading(report, &measure);
    if (report->shows_heap)
        TRY(heap_summary_print(&report->terminal, &report->profile, report->stalls.rows, error));
    TRY(print_stalls(report, error));
    if (!report->shows_heap ||
        (profile_shows_event(&report->profile, measure.event) && measure.unit != UNIT_BYTES))
        TRY(print_measure(report, &measure, error));
    if ((report->shows_table || report->shows_paths || settings->bottom_up) && !settings->wall &&
        !settings->group && !settings->callers && !settings->callees)
        TRY(print_other_events(report, error));
    if (settings->memory)
        TRY(memory_print(&report->terminal, &report->details, report->flat.limits.rows, error));
    if (settings->branches)
        TRY(branches_print(&report->terminal, &report->details, report->flat.limits.rows, error));
    return hints_print(&report->terminal, &measure, &report->details, error);
}

static enum status run_report(struct invocation *invocation)
{
    struct report report = {.settings = invocation->settings, .terminal = terminal_of(stdout)};
    TRY(plan(&report, &invocation->error));
    enum status status = load(&report, invocation);
    if (status == STATUS_OK)
        status = (report.shows_profile ? print_report : print_without_profile)(&report, &invocation->error);
    keyed_sums_free(&report.details.accesses);
    keyed_sums_free(&report.details.cache_lines);
    keyed_sums_free(&report.details.edges);
    profile_free(&report.profile);
    return status;
}

const struct verb report_verb = {
    .name = "report",
    .operands = "[FILE...]",
    .summary = "Show the hot functions and the hot call paths.",
    .details = "Self is the share that was sampled in a function itself; total includes what it calls.\n"
               "Several inputs are merged.\n\n"
               "  eprof report --callers memcpy\n"
               "  eprof report --in-span 'serve>50ms' --wall\n"
               "  eprof report --sort comm,dso --time +2,+3\n"
               "  eprof report --lines --inline --debug-dir build/\n",
    PROFILE_VERB_OPTIONS(struct report_settings, "Views", view_options),
    .run = run_report,
};
