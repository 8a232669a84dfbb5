#include "base/output.h"
#include "report/diff/diff.h"
#include "report/verbs.h"

#include <errno.h>

enum {
    DEFAULT_ROWS = 10,
    DEFAULT_DRIFT_PERCENT = 6,
    EXIT_REGRESSION = 1, /* as with diff(1) */
    EXIT_TROUBLE = 2
};

struct diff_settings {
    struct text_list runs[SIDE_COUNT];
    const char *fail_above;
    const char *drift;
    bool normalize;
    bool wall;
    bool spans;
    const char *svg;
    const char *page;
    bool csv;
    bool json;
    bool all;
    struct profile_settings profile;
};

#define FIELD(name) .field = offsetof(struct diff_settings, name)
static const struct option_spec diff_options[] = {
    {"old", 0, OPTION_TEXT_LIST, FIELD(runs[SIDE_OLD]), .value_name = "FILE...",
     .help = "Runs of the old build, in place of the operands. With several, the noise between runs is "
             "measured."},
    {"new", 0, OPTION_TEXT_LIST, FIELD(runs[SIDE_NEW]), .value_name = "FILE...",
     .help = "The same for the new build."},
    {"fail-above", 0, OPTION_TEXT, FIELD(fail_above), .value_name = "PERCENT",
     .help =
         "Exit with 1 if the whole, or a function, got slower by more than PERCENT and by more than noise, "
         "or if only the new build failed. Runs that cannot be compared give 2."},
    {"wall", 0, OPTION_FLAG, FIELD(wall),
     .help = "Compare running and blocked time together. Needs recordings made with --off-cpu."},
    {"spans", 0, OPTION_FLAG, FIELD(spans),
     .help = "Compare how long spans and system calls take, in place of functions."},
    {"drift", 0, OPTION_TEXT, FIELD(drift), .value_name = "PERCENT",
     .help = "By how much two runs of one build can differ on this machine. The default is 6."},
    {"normalize", 0, OPTION_FLAG, FIELD(normalize),
     .help = "Compare shares, for recordings that cover different amounts of work."},
    {"svg", 0, OPTION_TEXT, FIELD(svg), .value_name = "FILE",
     .help = "Also write a differential flame graph."},
    {"html", 0, OPTION_TEXT, FIELD(page), .value_name = "FILE",
     .help = "Also write a web page, with the change as a flame graph and a table."},
    {"csv", 0, OPTION_FLAG, FIELD(csv), .help = "Print every function's figures as CSV."},
    {"json", 0, OPTION_FLAG, FIELD(json), .help = "Print the whole comparison as JSON."},
    {"all", 0, OPTION_FLAG, FIELD(all), .help = "List every function, however small its change."},
    {0},
};

struct diff {
    const struct diff_settings *options;
    struct profile_settings settings;
    struct profile profile;
    struct comparison comparison;
    double limit;
    struct judgement gate;
};

static enum status show(struct diff *diff, struct error *error)
{
    const struct diff_settings *options = diff->options;
    const struct comparison *comparison = &diff->comparison;
    const bool svg_is_all = options->svg && strcmp(options->svg, "-") == 0;
    VEC_EACH (warning, &comparison->warnings)
        say("%s", *warning);
    if (svg_is_all || options->csv)
        say("%s", comparison_describe_resolution(comparison).text);
    if (options->svg) {
        struct output output;
        enum status status = output_open(&output, options->svg, OUTPUT_TEXT, error);
        if (status == STATUS_OK)
            status = comparison_write_svg(output.file, comparison, error);
        TRY(output_close(&output, status, error));
    }
    if (options->page) {
        struct output output;
        enum status status = output_open(&output, options->page, OUTPUT_BINARY, error);
        if (status == STATUS_OK)
            status = comparison_write_html(output.file, comparison, &diff->profile, error);
        TRY(output_close(&output, status, error));
    }
    if (svg_is_all)
        return STATUS_OK;
    if (options->json)
        return comparison_print_json(stdout, comparison, options->fail_above ? &diff->gate : NULL, error);
    if (options->csv)
        return comparison_print_csv(stdout, comparison, error);
    const struct terminal terminal = terminal_of(stdout);
    return comparison_print(&terminal, comparison, options->all ? 0 : DEFAULT_ROWS, error);
}

/* The item that is the word, or its end after "--old="; else NULL. */
static const char *value_in(const struct text_list *list, const char *word)
{
    VEC_EACH (item, list)
        if (strchr(*item, 0) == strchr(word, 0))
            return *item;
    return NULL;
}

/* Appends each value of an option, with the operands that were typed right after it. */
static bool add_side(struct text_list *files, const struct text_list *values,
                     const struct invocation *invocation)
{
    bool follows_value = false;
    for (char *const *word = invocation->arguments; *word; word++) {
        const char *path = value_in(values, *word);
        for (size_t i = 0; follows_value && i < invocation->operand_count; i++)
            path = invocation->operands[i] == *word ? *word : path;
        follows_value = path;
        if (path && !VEC_PUSH(files, path))
            return false;
    }
    return true;
}

/* Lists the old files, then the new. */
static enum status list_files(struct diff *diff, const struct invocation *invocation, struct error *error)
{
    const struct text_list *runs = diff->options->runs;
    const struct text_list *inputs = &diff->options->profile.input.files;
    struct input_settings *input = &diff->settings.input;
    const size_t given =
        inputs->count + invocation->operand_count + runs[SIDE_OLD].count + runs[SIDE_NEW].count;
    const bool has_sides = runs[SIDE_OLD].count || runs[SIDE_NEW].count;
    bool ok = add_side(&input->files, &runs[SIDE_OLD], invocation);
    input->second_side_start = has_sides ? input->files.count : 1;
    ok = ok && add_side(&input->files, &runs[SIDE_NEW], invocation);
    for (size_t i = 0; !has_sides && i < given; i++)
        ok = ok && VEC_PUSH(&input->files,
                            i < inputs->count ? inputs->items[i] : invocation->operands[i - inputs->count]);
    if (!ok)
        return FAIL_NO_MEMORY(error);
    if (has_sides ? !runs[SIDE_OLD].count || !runs[SIDE_NEW].count || input->files.count != given
                  : given != 2)
        return FAIL(error, STATUS_USAGE,
                    "diff takes two files, OLD and NEW; or several runs of each, after --old and --new");
    return STATUS_OK;
}

static enum status read_options(struct diff *diff, const struct invocation *invocation, struct error *error)
{
    const struct diff_settings *options = diff->options;
    double drift = DEFAULT_DRIFT_PERCENT;
    if (options->csv + options->json + (options->svg && strcmp(options->svg, "-") == 0) > 1)
        return FAIL(error, STATUS_USAGE, "--csv, --json and `--svg -` each take standard output; give one");
    if (options->page && (strcmp(options->page, "-") == 0 || options->svg))
        return FAIL(error, STATUS_USAGE,
                    "--html needs a file's name, and its page has the graph of --svg; give one");
    if (options->spans &&
        (options->csv || options->svg || options->page || options->wall || options->normalize))
        return FAIL(error, STATUS_USAGE,
                    "--spans prints text or --json; for the functions inside a span, use --in-span NAME");
    if (options->fail_above)
        TRY(parse_percent("--fail-above", options->fail_above, &diff->limit, error));
    if (options->drift)
        TRY(parse_percent("--drift", options->drift, &drift, error));
    diff->comparison.experiment =
        (struct experiment){.drift = drift / 100, .shares_only = options->normalize};
    diff->settings.input.output = options->svg ? options->svg : options->page;
    diff->settings.labels.across_builds = true;
    return list_files(diff, invocation, error);
}

static enum status count_losses(void *context, const struct event *event, struct error *error)
{
    struct diff *diff = context;
    const size_t input = diff->profile.inputs.current;
    if (event->kind != EVENT_LOST)
        return STATUS_OK;
    if (!VEC_EXTEND_TO(&diff->comparison.runs, input + 1))
        return FAIL_NO_MEMORY(error);
    diff->comparison.runs.items[input].lost += event->lost.count;
    return STATUS_OK;
}

static enum status load(struct diff *diff, struct invocation *invocation)
{
    const struct profile_needs needs = {.wall_time = diff->options->wall,
                                        .activity = diff->options->spans,
                                        .by_input = true,
                                        .observer = {count_losses, diff},
                                        .before_labels = match_libraries};
    TRY(read_options(diff, invocation, &invocation->error));
    invocation->operand_count = 0; /* they are among the files now */
    TRY(profile_load(&diff->profile, &diff->settings, &needs, invocation));
    return comparison_list_runs(&diff->comparison, &diff->profile) ? STATUS_OK
                                                                   : FAIL_NO_MEMORY(&invocation->error);
}

static enum status compare_functions(struct diff *diff, struct error *error)
{
    struct comparison *comparison = &diff->comparison;
    enum status status = profile_require_samples(&diff->profile, error);
    if (status == STATUS_OK)
        status = compare_runs(comparison, diff->options->wall, error);
    /* A run that failed at once has no samples, and its failure is the news. */
    if (status == STATUS_NOT_FOUND && comparison->endings.outcome != OUTCOME_PASS) {
        diff->gate = comparison->endings;
        *error = comparison->endings.reason;
    }
    TRY(status);
    comparison_check_conditions(comparison);
    if (diff->options->fail_above)
        diff->gate = comparison_apply_gate(comparison, diff->limit);
    else if (comparison->endings.outcome != OUTCOME_PASS)
        comparison_warn(comparison, "%s", comparison->endings.reason.message);
    return comparison->warnings.failed ? FAIL_NO_MEMORY(error) : show(diff, error);
}

static enum status compare(struct diff *diff, struct error *error)
{
    const struct span_diff_options options = {diff->options->json, diff->options->fail_above != NULL,
                                              diff->limit};
    comparison_judge_endings(&diff->comparison);
    TRY(diff->options->spans ? compare_spans(&diff->comparison, &options, &diff->gate, error)
                             : compare_functions(diff, error));
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
        return FAIL(error, STATUS_SYSTEM, "cannot write the output: %s", strerror(errno));
    return diff->gate.outcome == OUTCOME_PASS ? STATUS_OK
                                              : FAIL(error, STATUS_LIMIT, "%s", diff->gate.reason.message);
}

static enum status run_diff(struct invocation *invocation)
{
    const struct diff_settings *options = invocation->settings;
    struct diff diff = {options, .settings = options->profile};
    diff.settings.input.files = (struct text_list){0};
    enum status status = load(&diff, invocation);
    if (status == STATUS_OK)
        status = compare(&diff, &invocation->error);
    if (status != STATUS_OK)
        invocation->exit_status =
            options->fail_above && diff.gate.outcome == OUTCOME_REGRESSION ? EXIT_REGRESSION : EXIT_TROUBLE;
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
        "  eprof diff --html change.html before.eprof after.eprof\n"
        "  eprof diff --fail-above 5 --old old*.eprof --new new*.eprof\n",
    PROFILE_VERB_OPTIONS(struct diff_settings, "Comparison", diff_options),
    .run = run_diff,
};
