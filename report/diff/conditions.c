/* All that may set two recordings apart, other than their builds: how they ended, and how they were made. */
#include "base/parse.h"
#include "report/diff/diff.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

enum {
    FREQUENCY_TOLERANCE_PERCENT = 3,
    NAMELESS_TOLERANCE_PERCENT = 10
};

void comparison_warn(struct comparison *comparison, const char *format, ...)
{
    char text[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    string_table_add(&comparison->warnings, text);
}

enum ending_kind {
    ENDED_UNKNOWN, /* a perf.data does not tell, nor does a trace of version 1 */
    ENDED_BY_ITSELF,
    ENDED_BY_DURATION,
    ENDED_BY_REQUEST,
    ENDED_BY_FAILURE
};

struct ending {
    enum ending_kind kind;
    uint64_t exit_status; /* 0 unless the command ended by itself */
    char text[64];
};

static struct ending ending_of(const struct run *run)
{
    const char *word = input_fact(run->input, FACT_ENDING);
    const char *status = input_fact(run->input, FACT_EXIT_STATUS);
    if (word && !strcmp(word, ENDING_DURATION))
        return (struct ending){ENDED_BY_DURATION, .text = "was stopped by --duration"};
    if (word && !strcmp(word, ENDING_FAILURE))
        return (struct ending){ENDED_BY_FAILURE, .text = "ended when its recorder failed"};
    if (word && strcmp(word, ENDING_EXIT) != 0)
        return (struct ending){ENDED_BY_REQUEST, .text = "was interrupted"};
    struct ending ending = {word || status ? ENDED_BY_ITSELF : ENDED_UNKNOWN, .text = "ran to its end"};
    if (status && parse_number(bytes_of_string(status), &ending.exit_status))
        snprintf(ending.text, sizeof ending.text, "ended with exit status %" PRIu64, ending.exit_status);
    return ending;
}

static bool ended_alike(const struct comparison *comparison, const struct ending *a, const struct ending *b)
{
    /* Shares do not depend on when the recording was stopped. */
    return a->exit_status == b->exit_status &&
           (a->kind == b->kind || !a->kind || !b->kind || comparison->experiment.shares_only);
}

void comparison_judge_endings(struct comparison *comparison)
{
    struct judgement *judgement = &comparison->endings;
    const struct run *model = comparison->runs.items;
    VEC_EACH (run, &comparison->runs) {
        const struct ending expected = ending_of(model);
        const struct ending ending = ending_of(run);
        if (ending.kind == ENDED_BY_FAILURE && !comparison->experiment.shares_only) {
            judgement->outcome = FAIL(&judgement->reason, OUTCOME_TROUBLE, "%s %s; record it again",
                                      run->input->path, ending.text);
            return;
        }
        if (!ended_alike(comparison, &expected, &ending)) {
            const bool is_new_failure = run->side == SIDE_NEW && model->side == SIDE_OLD &&
                                        ending.exit_status && !expected.exit_status;
            judgement->outcome =
                FAIL(&judgement->reason, is_new_failure ? OUTCOME_REGRESSION : OUTCOME_TROUBLE,
                     "%s %s, but %s %s, so they did not do the same work", run->input->path, ending.text,
                     model->input->path, expected.kind ? expected.text : "tells of no failure");
            return;
        }
        model = expected.kind || !ending.kind ? model : run;
    }
}

static void check_common_ending(struct comparison *comparison)
{
    const struct ending ending = ending_of(comparison->runs.items);
    if (comparison->endings.outcome != OUTCOME_PASS)
        return;
    if (ending.exit_status)
        comparison_warn(comparison, "every run %s, so their work may be incomplete", ending.text);
    else if (ending.kind > ENDED_BY_ITSELF && !comparison->experiment.shares_only)
        comparison_warn(comparison,
                        "every run %s, so a slower build may just have done less work; compare "
                        "shares with --normalize, or record a fixed amount of work",
                        ending.text);
}

static void warn_of_kinds(struct comparison *comparison, const struct run *run, const char *aspect,
                          const char *first, const char *other)
{
    if (first && other && strcmp(first, other) != 0)
        comparison_warn(comparison,
                        "%s and %s were recorded differently (%s: %s, then %s), which changes the "
                        "figures by itself; record both in the same way",
                        comparison->runs.items[0].input->path, run->input->path, aspect, first, other);
}

static const char *sampler_of(const struct input *input)
{
    const char *recorder = input_fact(input, FACT_RECORDER);
    const char *call_graph = input_fact(input, FACT_CALL_GRAPH);
    if (!recorder)
        return NULL;
    if (!text_starts_with(recorder, "eprof"))
        return text_starts_with(recorder, "simpleperf") ? "simpleperf" : "perf";
    return call_graph && !strcmp(call_graph, "full") ? "ptrace, which sees no kernel code"
                                                     : "eprof's perf events";
}

/* Warns of the first run that differs in kind from the first of all. */
static void check_kinds(struct comparison *comparison)
{
    static const struct {
        const char *key;
        const char *aspect;
    } facts[] = {{FACT_CALL_GRAPH, "call graph"},
                 {FACT_ARCH, "architecture"},
                 {FACT_CPU_ID, "CPU model"},
                 {FACT_CLUSTERS, "clusters"},
                 {FACT_CPUS, "CPUs"},
                 {FACT_KERNEL, "kernel"},
                 {FACT_INSTRUCTION_TRACE, "instruction trace"}};
    const struct input *first = comparison->runs.items[0].input;
    const size_t earlier_warnings = comparison->warnings.count;
    VEC_EACH (run, &comparison->runs) {
        const struct input *input = run->input;
        warn_of_kinds(comparison, run, "sampler", sampler_of(first), sampler_of(input));
        warn_of_kinds(comparison, run, "--off-cpu", first->has_waits ? "yes" : "no",
                      input->has_waits ? "yes" : "no");
        for (size_t i = 0; i < COUNT_OF(facts); i++)
            warn_of_kinds(comparison, run, facts[i].aspect, input_fact(first, facts[i].key),
                          input_fact(input, facts[i].key));
        if (comparison->warnings.count > earlier_warnings)
            return;
    }
}

static double mean_frequency(const struct comparison *comparison, enum side side)
{
    double sum = 0;
    double readings = 0;
    VEC_EACH (gauge, &comparison->profile->quality.gauges) {
        if (gauge->kind == GAUGE_CPU_KHZ && comparison->runs.items[gauge->input].side == side) {
            sum += gauge->sum / gauge->readings;
            readings++;
        }
    }
    return readings ? sum / readings : 0;
}

static void check_frequencies(struct comparison *comparison)
{
    const double before = mean_frequency(comparison, SIDE_OLD);
    const double after = mean_frequency(comparison, SIDE_NEW);
    if (before > 0 && after > 0 && percent_of(fabs(after - before), before) > FREQUENCY_TOLERANCE_PERCENT)
        comparison_warn(
            comparison,
            "the CPU frequencies differed (%.0f MHz, then %.0f MHz), which changes the figures by "
            "itself; fix the frequency with the performance governor, and let the board cool",
            before / 1e3, after / 1e3);
}

static void check_waits(struct comparison *comparison)
{
    const struct measure *measure = &comparison->measure;
    double waits[SIDE_COUNT] = {0};
    VEC_EACH (run, &comparison->runs) {
        if (!run->input->has_waits)
            return;
        waits[run->side] += (double)run->off_cpu_time / comparison->experiment.runs[run->side];
    }
    if (measure->off_cpu_event == NO_EVENT && measure->event != comparison->profile->off_cpu_event &&
        waits[SIDE_OLD] + waits[SIDE_NEW] > 0)
        comparison_warn(comparison, "time off the CPU is left out (%s, then %s); --wall compares it too",
                        duration_text(waits[SIDE_OLD]).text, duration_text(waits[SIDE_NEW]).text);
}

/* When a build is stripped, its cost moves to nameless code, and the whole does not follow. */
static void check_names(struct comparison *comparison)
{
    const struct change whole = comparison->whole;
    struct change nameless = {0};
    VEC_EACH (change, &comparison->of_labels) {
        if (comparison->profile->labels.items[change - comparison->of_labels.items].kind != LABEL_NAMED) {
            nameless.before += change->before;
            nameless.after += change->after;
        }
    }
    const double before = percent_of(nameless.before, whole.before);
    const double after = percent_of(nameless.after, whole.after);
    comparison->names_differ = !comparison->experiment.shares_only &&
                               fabs(after - before) > NAMELESS_TOLERANCE_PERCENT &&
                               fabs(whole.after - whole.before) < fabs(nameless.after - nameless.before) / 2;
    if (comparison->names_differ)
        comparison_warn(comparison,
                        "code without names has %.0f%% of the old cost but %.0f%% of the new, so a function "
                        "may only seem new or gone; give the unstripped files with --debug-dir",
                        before, after);
}

void comparison_check_conditions(struct comparison *comparison)
{
    const struct quality *quality = &comparison->profile->quality;
    check_common_ending(comparison);
    check_kinds(comparison);
    check_frequencies(comparison);
    check_names(comparison);
    check_waits(comparison);
    if (percent_of(quality->lost, quality->samples) >= 1 || quality->throttles)
        comparison_warn(
            comparison,
            "samples were lost or throttled, so some figures are too low; `eprof info` tells more");
    if (!quality->finished)
        comparison_warn(comparison, "a recording was cut off, so its figures may be too low");
}
