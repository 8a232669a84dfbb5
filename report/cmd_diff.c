#include "base/output.h"
#include "report/diff/diff.h"
#include "report/verbs.h"

#include <math.h>

enum {
    DEFAULT_ROWS = 10,
    DEFAULT_DRIFT_PERCENT = 6,
    /* The gate leaves out functions that grew by less of the whole than this. */
    GATED_PERCENT = 1,
    FREQUENCY_TOLERANCE_PERCENT = 3
};

struct diff_settings {
    struct text_list runs[SIDE_COUNT];
    const char *fail_above;
    const char *drift;
    bool normalize;
    const char *svg;
    bool csv;
    bool all;
    struct profile_settings profile;
};

#define FIELD(name) .field = offsetof(struct diff_settings, name)
static const struct option_spec diff_options[] = {
    {"old", 0, OPTION_TEXT_LIST, FIELD(runs[SIDE_OLD]), .value_name = "FILE",
     .help = "A run of the old build. Repeat it, in place of the operands, to have the noise between runs "
             "measured."},
    {"new", 0, OPTION_TEXT_LIST, FIELD(runs[SIDE_NEW]), .value_name = "FILE",
     .help = "The same for the new build."},
    {"fail-above", 0, OPTION_TEXT, FIELD(fail_above), .value_name = "PERCENT",
     .help =
         "Exit with 1 if the whole, or a function, got slower by more than PERCENT and by more than noise."},
    {"drift", 0, OPTION_TEXT, FIELD(drift), .value_name = "PERCENT",
     .help = "By how much two runs of one build can differ on this machine. The default is 6."},
    {"normalize", 0, OPTION_FLAG, FIELD(normalize),
     .help = "Compare shares, for recordings that cover different amounts of work."},
    {"svg", 0, OPTION_TEXT, FIELD(svg), .value_name = "FILE",
     .help = "Also write a differential flame graph."},
    {"csv", 0, OPTION_FLAG, FIELD(csv), .help = "Print every function's figures as CSV."},
    {"all", 0, OPTION_FLAG, FIELD(all), .help = "List every function, however small its change."},
    {0},
};

static double mean_frequency(const struct quality *quality, size_t old_runs, enum side side)
{
    double sum = 0;
    double readings = 0;
    VEC_EACH (gauge, &quality->gauges) {
        if (gauge->kind == GAUGE_CPU_KHZ && (gauge->input < old_runs) == (side == SIDE_OLD)) {
            sum += gauge->sum / gauge->readings;
            readings++;
        }
    }
    return readings ? sum / readings : 0;
}

static void warn_of_conditions(const struct quality *quality, size_t old_runs)
{
    const double before = mean_frequency(quality, old_runs, SIDE_OLD);
    const double after = mean_frequency(quality, old_runs, SIDE_NEW);
    if (before > 0 && after > 0 && percent_of(fabs(after - before), before) > FREQUENCY_TOLERANCE_PERCENT)
        say("the CPU frequencies differed (%.0f MHz, then %.0f MHz), which changes the figures by itself; "
            "fix the "
            "frequency with the performance governor, and let the board cool",
            before / 1e3, after / 1e3);
    if (percent_of(quality->lost, quality->samples) >= 1 || quality->throttles)
        say("samples were lost or throttled, so some figures are too low; record with a lower -F or a larger "
            "-m");
    if (!quality->finished)
        say("a recording was cut off, so its figures may be too low");
}

static enum status apply_gate(const struct comparison *comparison, double limit, struct error *error)
{
    const struct change *worst = NULL;
    VEC_EACH (change, &comparison->of_labels) {
        const double growth = change->after - change->before;
        if (change->is_significant && change_percent(*change) > limit &&
            percent_of(growth, comparison->whole.before) >= MIN_OF(limit, GATED_PERCENT) &&
            (!worst || growth > worst->after - worst->before))
            worst = change;
    }
    const char *name =
        worst ? comparison->profile->labels.items[worst - comparison->of_labels.items].text : "the whole";
    if (!worst && comparison->whole.is_significant && change_percent(comparison->whole) > limit)
        worst = &comparison->whole;
    if (!worst)
        return STATUS_OK;
    if (worst->before <= 0)
        return FAIL(error, STATUS_LIMIT, "%s is new, and adds %.1f%% to the whole", name,
                    percent_of(worst->after, comparison->whole.before));
    return FAIL(error, STATUS_LIMIT, "%s got %.1f%% slower, which is above --fail-above %g", name,
                change_percent(*worst), limit);
}

static enum status show(const struct comparison *comparison, const struct diff_settings *settings,
                        struct error *error)
{
    const struct terminal terminal = terminal_of(stdout);
    if (settings->svg) {
        struct output output;
        enum status status = output_open(&output, settings->svg, OUTPUT_TEXT, error);
        if (status == STATUS_OK)
            status = comparison_write_svg(output.file, comparison, error);
        TRY(output_close(&output, status, error));
        if (strcmp(settings->svg, "-") == 0)
            return STATUS_OK;
    }
    if (settings->csv)
        return comparison_print_csv(stdout, comparison, error);
    return comparison_print(&terminal, comparison, settings->all ? 0 : DEFAULT_ROWS, error);
}

/* Puts the old runs, then the new, into `files`; two operands are already in that order. */
static enum status plan_runs(const struct invocation *invocation, struct experiment *plan,
                             struct text_list *files, struct error *error)
{
    const struct diff_settings *settings = invocation->settings;
    const size_t operands = invocation->operand_count + settings->profile.input.files.count;
    const size_t old_count = settings->runs[SIDE_OLD].count;
    const size_t new_count = settings->runs[SIDE_NEW].count;
    if (operands ? operands != 2 || old_count || new_count : !old_count || !new_count)
        return FAIL(error, STATUS_USAGE,
                    "diff takes two files, OLD and NEW; or several runs of each, with --old and --new");
    double drift = DEFAULT_DRIFT_PERCENT;
    if (settings->drift)
        TRY(parse_percent("--drift", settings->drift, &drift, error));
    *plan = (struct experiment){{MAX_OF(old_count, 1), MAX_OF(new_count, 1)},
                                .drift = drift / 100,
                                .shares_only = settings->normalize};
    const struct text_list *lists[] = {&settings->profile.input.files, &settings->runs[SIDE_OLD],
                                       &settings->runs[SIDE_NEW]};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (path, lists[i])
            if (!VEC_PUSH(files, *path))
                return FAIL_NO_MEMORY(error);
    return STATUS_OK;
}

struct diff {
    struct profile_settings settings;
    struct profile profile;
    struct comparison comparison;
};

static enum status load_and_compare(struct diff *diff, struct invocation *invocation)
{
    const struct diff_settings *settings = invocation->settings;
    struct error *error = &invocation->error;
    struct experiment plan;
    double limit = 0;
    if (settings->fail_above)
        TRY(parse_percent("--fail-above", settings->fail_above, &limit, error));
    TRY(plan_runs(invocation, &plan, &diff->settings.input.files, error));
    TRY(profile_load(&diff->profile, &diff->settings, &(struct profile_needs){.by_input = true}, invocation));
    TRY(profile_require_samples(&diff->profile, error));
    TRY(compare_runs(&diff->comparison, &diff->profile, &plan, error));
    warn_of_conditions(&diff->profile.quality, plan.runs[SIDE_OLD]);
    TRY(show(&diff->comparison, settings, error));
    fflush(stdout);
    return settings->fail_above ? apply_gate(&diff->comparison, limit, error) : STATUS_OK;
}

static enum status run_diff(struct invocation *invocation)
{
    const struct diff_settings *settings = invocation->settings;
    struct diff diff = {.settings = settings->profile};
    diff.settings.input.files = (struct text_list){0};
    diff.settings.labels.across_builds = true;
    const enum status status = load_and_compare(&diff, invocation);
    comparison_free(&diff.comparison);
    profile_free(&diff.profile);
    VEC_FREE(&diff.settings.input.files);
    return status;
}

const struct verb diff_verb = {
    .name = "diff",
    .operands = "OLD NEW",
    .summary = "Show what got slower or faster between two recordings, and what is only noise.",
    .details =
        "Both should cover the same work. Functions are matched by name, so the binaries may be rebuilt.\n\n"
        "  eprof diff --svg change.svg before.eprof after.eprof\n"
        "  eprof diff --fail-above 5 --old=old{1,2,3}.eprof --new=new{1,2,3}.eprof\n",
    PROFILE_VERB_OPTIONS(struct diff_settings, "Comparison", diff_options),
    .run = run_diff,
};
