/* What --fail-above lets pass. */
#include "report/diff/diff.h"

enum {
    /* The gate leaves out functions that grew by less of the whole than this. */
    GATED_PERCENT = 1
};

/* A cost that only moved to another label is no regression. */
static bool may_be_renamed(const struct comparison *comparison, const struct change *change)
{
    const struct label *label = &comparison->profile->labels.items[change - comparison->of_labels.items];
    return comparison->names_differ && (label->kind != LABEL_NAMED || change->before <= 0);
}

static const struct change *worst_function(const struct comparison *comparison, double limit)
{
    const struct change *worst = NULL;
    VEC_EACH (change, &comparison->of_labels) {
        const double growth = change->after - change->before;
        if (change->is_significant && change_percent(*change) > limit &&
            !may_be_renamed(comparison, change) &&
            percent_of(growth, comparison->whole.before) >= MIN_OF(limit, GATED_PERCENT) &&
            (!worst || growth > worst->after - worst->before))
            worst = change;
    }
    return worst;
}

static enum outcome judge_growth(const struct comparison *comparison, double limit, struct error *reason)
{
    const struct change *worst = worst_function(comparison, limit);
    const char *name =
        worst ? comparison->profile->labels.items[worst - comparison->of_labels.items].text : "the whole";
    if (!worst && comparison->whole.is_significant && change_percent(comparison->whole) > limit)
        worst = &comparison->whole;
    if (!worst)
        return OUTCOME_PASS;
    if (worst->before <= 0)
        return FAIL(reason, OUTCOME_REGRESSION, "%s is new, and adds %.1f%% to the whole", name,
                    percent_of(worst->after, comparison->whole.before));
    return FAIL(reason, OUTCOME_REGRESSION, "%s got %.1f%% slower, which is above --fail-above %g", name,
                change_percent(*worst), limit);
}

/* What a run lacks would hide a regression on the new side, and feign one on the old. */
static enum outcome judge_gaps(const struct comparison *comparison, double limit, struct error *reason)
{
    VEC_EACH (run, &comparison->runs) {
        const char *path = run->input->path;
        const double lost = percent_of(run->lost, (double)run->lost + run->all_samples);
        if (run->input->summary.damaged_bytes)
            return FAIL(reason, OUTCOME_TROUBLE,
                        "%s is damaged, so the gate cannot judge; copy or record it again", path);
        if (comparison->experiment.shares_only)
            continue;
        if (!run->input->summary.finished)
            return FAIL(reason, OUTCOME_TROUBLE,
                        "%s was cut off, so the gate cannot judge; record it again, or compare shares with "
                        "--normalize",
                        path);
        if (lost > MAX_OF(limit, GATED_PERCENT))
            return FAIL(
                reason, OUTCOME_TROUBLE,
                "%s lost %.0f%% of its samples, so the gate cannot judge; record it again, or compare "
                "shares with --normalize",
                path, lost);
    }
    return OUTCOME_PASS;
}

struct judgement comparison_judge_runs(const struct comparison *comparison, double limit)
{
    struct judgement gate = comparison->endings;
    if (gate.outcome == OUTCOME_PASS)
        gate.outcome = judge_gaps(comparison, limit, &gate.reason);
    return gate;
}

struct judgement comparison_apply_gate(struct comparison *comparison, double limit)
{
    struct judgement gate = comparison_judge_runs(comparison, limit);
    if (gate.outcome == OUTCOME_PASS)
        gate.outcome = judge_growth(comparison, limit, &gate.reason);
    const struct resolution resolution = comparison->resolution;
    const unsigned visible = comparison->experiment.shares_only ? resolution.of_half : resolution.of_whole;
    if (gate.outcome == OUTCOME_PASS && limit > 0 && (visible ? visible > limit + 1 : limit < 100))
        comparison_warn(comparison, "the gate passes, but a change of %g%% could have gone unseen: %s", limit,
                        comparison_describe_resolution(comparison).text);
    return gate;
}
