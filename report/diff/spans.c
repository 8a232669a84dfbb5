/* `diff --spans`. A quantile has changed when its confidence intervals lie further apart than drift explains.
 */
#include "base/json.h"
#include "report/diff/diff.h"
#include "report/profile/causes.h"
#include "report/profile/span_groups.h"

#include <math.h>

enum {
    QUANTILE_COUNT = 2,
    FEWEST_SPANS = 5
};
static const double shares[QUANTILE_COUNT] = {0.5, 0.99};

struct span_change {
    const char *name;
    const struct span_group *sides[SIDE_COUNT]; /* either may be NULL */
    struct change quantiles[QUANTILE_COUNT];
    double means[SIDE_COUNT][STATE_COUNT];
};

struct span_diff {
    const struct comparison *comparison;
    struct span_groups groups[SIDE_COUNT];
    VEC(struct span_change) changes;
};

/* Among N spans, the number below a quantile is binomial. This goes two of its standard deviations up or
 * down. */
static double bound_of(const struct span_group *group, double share, int direction)
{
    const double count = (double)group->outcomes[SPAN_FINISHED];
    return (double)span_group_quantile(group, share + direction * 2 * sqrt(share * (1 - share) / count));
}

static struct change compare_quantile(const struct span_change *change, double share, double drift)
{
    const struct span_group *old = change->sides[SIDE_OLD];
    const struct span_group *new = change->sides[SIDE_NEW];
    const uint64_t old_count = old ? old->outcomes[SPAN_FINISHED] : 0;
    const uint64_t new_count = new ? new->outcomes[SPAN_FINISHED] : 0;
    struct change result = {old_count ? (double)span_group_quantile(old, share) : 0,
                            new_count ? (double)span_group_quantile(new, share) : 0, false};
    if (MIN_OF(old_count, new_count) >= FEWEST_SPANS)
        result.is_significant = bound_of(new, share, -1) > bound_of(old, share, 1) * (1 + drift) ||
                                bound_of(old, share, -1) > bound_of(new, share, 1) * (1 + drift);
    return result;
}

static bool pair_groups(struct span_diff *diff)
{
    const struct activity *activity = &diff->comparison->profile->activity;
    struct map places = {0};
    bool has_memory = true;
    for (enum side side = SIDE_OLD; side < SIDE_COUNT; side++)
        VEC_EACH (group, &diff->groups[side]) {
            const uint64_t key = (uint64_t)group->kind << 32 | group->longest[0]->name;
            has_memory =
                has_memory && (map_get(&places, key) ||
                               (VEC_PUSH(&diff->changes, (struct span_change){.name = group->name}) &&
                                map_add(&places, key, diff->changes.count)));
            if (!has_memory)
                break;
            struct span_change *change = &diff->changes.items[map_get(&places, key) - 1];
            change->sides[side] = group;
            for (size_t i = 0; i < group->timed_count; i++) {
                const struct episode *span = &group->longest[i]->episode;
                const struct division division = activity_divide(activity, span->task, span->time);
                for (enum thread_state state = 0; state < STATE_COUNT; state++)
                    change->means[side][state] += (double)division.times[state] / (double)group->timed_count;
            }
        }
    map_free(&places);
    VEC_EACH (change, &diff->changes)
        for (size_t i = 0; i < QUANTILE_COUNT; i++)
            change->quantiles[i] = compare_quantile(change, shares[i], diff->comparison->experiment.drift);
    return has_memory;
}

static uint64_t count_on(const struct span_change *change, enum side side)
{
    return change->sides[side] ? change->sides[side]->count : 0;
}

static uint64_t longest_on(const struct span_change *change, enum side side)
{
    return change->sides[side] ? span_group_longest(change->sides[side]) : 0;
}

static void print_json(const struct span_diff *diff, const struct judgement *gate)
{
    static const char *const side_keys[SIDE_COUNT] = {"old", "new"};
    struct json json = {stdout, .line_depth = 2, .is_spaced = true};
    json_object(&json, NULL);
    json_string(&json, "gate", !gate ? NULL : outcome_names[gate->outcome]);
    json_array(&json, "spans");
    VEC_EACH (change, &diff->changes) {
        json_object(&json, NULL);
        json_string(&json, "name", change->name);
        json_string(&json, "p50_verdict", change_verdict(change->quantiles[0]));
        json_string(&json, "p99_verdict", change_verdict(change->quantiles[1]));
        for (enum side side = SIDE_OLD; side < SIDE_COUNT; side++) {
            json_object(&json, side_keys[side]);
            json_uint(&json, "count", count_on(change, side));
            for (size_t i = 0; i < QUANTILE_COUNT; i++)
                json_printf(&json, i ? "p99_ns" : "p50_ns", "%.0f",
                            side == SIDE_OLD ? change->quantiles[i].before : change->quantiles[i].after);
            json_uint(&json, "max_ns", longest_on(change, side));
            for (enum thread_state state = 0; state < STATE_COUNT; state++) {
                char key[32];
                snprintf(key, sizeof key, "mean_%s_ns", thread_state_names[state]);
                json_printf(&json, key, "%.0f", change->means[side][state]);
            }
            json_end(&json);
        }
        json_end(&json);
    }
    json_end(&json);
    json_end(&json);
}

static void add_times(struct table *table, double before, double after)
{
    table_cell(table, "%s -> %s", before > 0 ? duration_text(before).text : "none",
               after > 0 ? duration_text(after).text : "none");
}

static void add_row(struct table *table, const struct span_change *change)
{
    table_cell(table, "%s -> %s", count_text(count_on(change, SIDE_OLD)).text,
               count_text(count_on(change, SIDE_NEW)).text);
    for (size_t i = 0; i < QUANTILE_COUNT; i++) {
        const struct change quantile = change->quantiles[i];
        add_times(table, quantile.before, quantile.after);
        if (quantile.is_significant) {
            table_cell(table, "%+.0f%% %s", change_percent(quantile), change_verdict(quantile));
            table_tint(table, quantile.after > quantile.before ? TINT_RED : TINT_GREEN);
        } else {
            table_text(table, change->sides[SIDE_OLD] && change->sides[SIDE_NEW] ? "noise" : "");
        }
    }
    add_times(table, (double)longest_on(change, SIDE_OLD), (double)longest_on(change, SIDE_NEW));
    table_text(table, change->name);
}

static void print_reason(const struct terminal *terminal, const struct span_change *change)
{
    const double *old = change->means[SIDE_OLD];
    const double *new = change->means[SIDE_NEW];
    enum thread_state most = STATE_RUNNING;
    for (enum thread_state state = STATE_RUNNABLE; state < STATE_COUNT; state++)
        most = fabs(new[state] - old[state]) > fabs(new[most] - old[most]) ? state : most;
    terminal_line(terminal, TINT_NONE, 4,
                  "  %s changed most in the time that it is %s: from %s to %s on average.", change->name,
                  thread_state_names[most], duration_text(old[most]).text, duration_text(new[most]).text);
}

static enum status print_text(const struct span_diff *diff, struct error *error)
{
    const struct terminal terminal = terminal_of(stdout);
    struct table table = {0};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Count", "Median", "Change", "99%", "Change", "Max");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Name");
    VEC_EACH (change, &diff->changes)
        add_row(&table, change);
    TRY(table_print(&table, &terminal, "Spans, old -> new", error));
    putchar('\n');
    VEC_EACH (change, &diff->changes)
        if (change->quantiles[0].is_significant || change->quantiles[1].is_significant)
            print_reason(&terminal, change);
    terminal_line(&terminal, TINT_DIM, 4, "  For the functions, run `eprof diff --wall --in-span NAME`.");
    return STATUS_OK;
}

static struct judgement judge(const struct span_diff *diff, double limit)
{
    struct judgement gate = comparison_judge_runs(diff->comparison, limit);
    VEC_EACH (change, &diff->changes)
        for (size_t i = 0; i < QUANTILE_COUNT && gate.outcome == OUTCOME_PASS; i++)
            if (change->quantiles[i].is_significant && change_percent(change->quantiles[i]) > limit) {
                gate.outcome = OUTCOME_REGRESSION;
                error_format(&gate.reason, "the %s of %s is %.0f%% slower", i ? "99th percentile" : "median",
                             change->name, change_percent(change->quantiles[i]));
            }
    return gate;
}

static enum status compare(struct span_diff *diff, const struct span_diff_options *options,
                           struct judgement *gate, struct error *error)
{
    struct profile *profile = diff->comparison->profile;
    const struct inputs *inputs = &profile->inputs;
    const size_t first_new =
        UPPER_BOUND(i, inputs->files.count, input_is_on_second_side(inputs, &inputs->files.items[i]));
    if (!span_groups_build(&diff->groups[SIDE_OLD], profile, 0, first_new) ||
        !span_groups_build(&diff->groups[SIDE_NEW], profile, first_new, SIZE_MAX) || !pair_groups(diff))
        return FAIL_NO_MEMORY(error);
    if (!diff->groups[SIDE_OLD].count || !diff->groups[SIDE_NEW].count)
        return FAIL(error, STATUS_NOT_FOUND,
                    "the %s recording has no spans; record both with the same --span, --marks or --syscalls",
                    diff->groups[SIDE_OLD].count ? "new" : "old");
    if (options->has_limit)
        *gate = judge(diff, options->limit);
    quality_warn(profile);
    if (!options->is_json)
        return print_text(diff, error);
    print_json(diff, options->has_limit ? gate : NULL);
    return STATUS_OK;
}

enum status compare_spans(const struct comparison *comparison, const struct span_diff_options *options,
                          struct judgement *gate, struct error *error)
{
    struct span_diff diff = {.comparison = comparison};
    const enum status status = compare(&diff, options, gate, error);
    span_groups_free(&diff.groups[SIDE_OLD]);
    span_groups_free(&diff.groups[SIDE_NEW]);
    VEC_FREE(&diff.changes);
    return status;
}
