#include "report/diff/diff.h"

#include <math.h>

struct costs {
    struct cost *of_labels;
    struct cost *of_paths;
    uint64_t *label_periods; /* of one run */
    uint64_t *path_periods;
};

static void add_to_costs(struct cost *costs, const uint64_t *periods, size_t count, enum side side,
                         uint64_t total)
{
    for (size_t i = 0; i < count; i++) {
        costs[i].periods[side] += periods[i];
        moments_add(&costs[i].shares[side], (double)periods[i] / total);
    }
}

/* Waits are timed, not sampled, and one long wait says as much as many short ones. So the noise model takes
 * them for the samples that a clock would have given. */
static double worth_in_samples(const struct profile *profile, const struct weight *weight,
                               struct amount amount)
{
    const enum event_type_kind kind = profile_event(profile, weight->event_type)->kind;
    if (kind == TYPE_ALLOCATION)
        return (double)amount.period / (double)MAX_OF(profile->heap.interval, 1);
    return kind == TYPE_WAIT || !amount.samples ? (double)amount.period / NS_PER_MS : (double)amount.samples;
}

static enum status add_run(struct comparison *comparison, struct costs *costs, uint32_t input,
                           struct error *error)
{
    const struct profile *profile = comparison->profile;
    const struct call_tree *paths = &comparison->folded.tree;
    struct run *run = &comparison->runs.items[input];
    const enum side side = run->side;
    struct amount total = {0};
    memset(costs->label_periods, 0, profile->labels.count * sizeof *costs->label_periods);
    memset(costs->path_periods, 0, paths->count * sizeof *costs->path_periods);
    VEC_EACH (weight, &profile->weights) {
        if (weight->input != input)
            continue;
        const struct amount amount = measure_weight(&comparison->measure, weight);
        costs->label_periods[profile->tree.items[node_to_charge(profile, weight)].label] += amount.period;
        costs->path_periods[comparison->folded.of_nodes[weight->node]] += amount.period;
        amount_add(&total, amount);
        comparison->experiment.samples[side] += worth_in_samples(profile, weight, amount);
        run->off_cpu_time += weight->event_type == profile->off_cpu_event ? weight->amount.period : 0;
    }
    /* A run that has freed everything is the very result that one hopes for. It counts as one byte. */
    if (!total.period && comparison->measure.unit == UNIT_BYTES &&
        input_fact(run->input, FACT_HEAP_INTERVAL)) {
        total.period = 1;
        comparison->experiment.samples[side] += 1 / (double)profile->heap.interval;
    }
    if (!total.period)
        return FAIL(
            error, STATUS_NOT_FOUND,
            "%s has no samples of %s to compare; record both with the same -e, or choose with --event",
            run->input->path, profile_event(profile, comparison->measure.event)->name);
    run->total = total;
    call_tree_sum(paths, costs->path_periods);
    add_to_costs(costs->of_labels, costs->label_periods, profile->labels.count, side, total.period);
    add_to_costs(costs->of_paths, costs->path_periods, paths->count, side, total.period);
    moments_add(&comparison->experiment.totals[side], total.period);
    return STATUS_OK;
}

static bool has_all_of(const struct cost *part, const struct cost *whole)
{
    return part->periods[SIDE_OLD] == whole->periods[SIDE_OLD] &&
           part->periods[SIDE_NEW] == whole->periods[SIDE_NEW];
}

static void judge(struct comparison *comparison, const struct costs *costs)
{
    const struct experiment *experiment = &comparison->experiment;
    const struct call_tree *paths = &comparison->folded.tree;
    comparison->whole = comparison->of_paths.items[0] = change_of_whole(experiment);
    comparison->resolution = resolution_of(experiment);
    for (size_t label = 0; label < comparison->of_labels.count; label++)
        comparison->of_labels.items[label] = change_of_cost(experiment, &costs->of_labels[label], 1);
    /* A path that has all of its parent's cost is the same test again. */
    double family = 0;
    for (node_id node = 1; node < paths->count; node++)
        if (!has_all_of(&costs->of_paths[node], &costs->of_paths[paths->items[node].parent]))
            family += cost_share(experiment, &costs->of_paths[node]);
    for (node_id node = 1; node < paths->count; node++) {
        const node_id parent = paths->items[node].parent;
        comparison->of_paths.items[node] = has_all_of(&costs->of_paths[node], &costs->of_paths[parent])
                                               ? comparison->of_paths.items[parent]
                                               : change_of_cost(experiment, &costs->of_paths[node], family);
    }
}

static enum status compare_costs(struct comparison *comparison, struct costs *costs, struct error *error)
{
    const size_t labels = comparison->profile->labels.count;
    const size_t paths = comparison->folded.tree.count;
    *costs = (struct costs){calloc(labels, sizeof *costs->of_labels), calloc(paths, sizeof *costs->of_paths),
                            calloc(labels, sizeof *costs->label_periods),
                            calloc(paths, sizeof *costs->path_periods)};
    if (!costs->of_labels || !costs->of_paths || !costs->label_periods || !costs->path_periods ||
        !VEC_EXTEND_TO(&comparison->of_labels, labels) || !VEC_EXTEND_TO(&comparison->of_paths, paths))
        return FAIL_NO_MEMORY(error);
    for (uint32_t input = 0; input < comparison->profile->inputs.files.count; input++)
        TRY(add_run(comparison, costs, input, error));
    judge(comparison, costs);
    return STATUS_OK;
}

bool comparison_list_runs(struct comparison *comparison, struct profile *profile)
{
    comparison->profile = profile;
    if (!VEC_EXTEND_TO(&comparison->runs, profile->inputs.files.count))
        return false;
    VEC_EACH (run, &comparison->runs) {
        run->input = &profile->inputs.files.items[run - comparison->runs.items];
        run->side = input_is_on_second_side(&profile->inputs, run->input) ? SIDE_NEW : SIDE_OLD;
        comparison->experiment.runs[run->side]++;
    }
    VEC_EACH (weight, &profile->weights)
        if (profile_shows_event(profile, weight->event_type))
            comparison->runs.items[weight->input].all_samples += weight->amount.samples;
    VEC_EACH (span, &profile->activity.spans)
        comparison->runs.items[input_of_task(span->episode.task)].all_samples += span->outcome != SPAN_LOST;
    return true;
}

static enum status choose_measure(struct comparison *comparison, bool wall, struct error *error)
{
    const struct profile *profile = comparison->profile;
    comparison->measure = measure_of_event(profile, profile->main_event);
    if (!wall || profile_event(profile, profile->main_event)->kind == TYPE_WALL)
        return STATUS_OK;
    VEC_EACH (run, &comparison->runs)
        if (!run->input->has_waits)
            return FAIL(error, STATUS_NOT_FOUND, "--wall needs waits, which %s lacks; record with --off-cpu",
                        run->input->path);
    measure_of_wall_time(profile, &comparison->measure);
    return STATUS_OK;
}

enum status compare_runs(struct comparison *comparison, bool wall, struct error *error)
{
    const struct profile *profile = comparison->profile;
    TRY(choose_measure(comparison, wall, error));
    uint64_t *periods = measure_nodes(&comparison->measure);
    const bool ok = periods && fold_recursion(&comparison->folded, &profile->tree, periods, LONGEST_CYCLE);
    free(periods);
    if (!ok)
        return FAIL_NO_MEMORY(error);
    struct costs costs;
    const enum status status = compare_costs(comparison, &costs, error);
    free(costs.of_labels);
    free(costs.of_paths);
    free(costs.label_periods);
    free(costs.path_periods);
    return status;
}

void comparison_free(struct comparison *comparison)
{
    folded_tree_free(&comparison->folded);
    VEC_FREE(&comparison->runs);
    string_table_free(&comparison->warnings);
    VEC_FREE(&comparison->of_labels);
    VEC_FREE(&comparison->of_paths);
}

double change_percent(struct change change)
{
    return change.before > 0 ? 100 * (change.after - change.before) / change.before : INFINITY;
}

const char *change_verdict(struct change change)
{
    return !change.is_significant ? "noise" : change.after > change.before ? "slower" : "faster";
}

const char *comparison_subject(const struct comparison *comparison)
{
    const struct measure *measure = &comparison->measure;
    return measure->off_cpu_event == NO_EVENT || measure->off_cpu_event == measure->event
               ? profile_event(comparison->profile, measure->event)->name
               : "wall time";
}
