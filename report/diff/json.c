/* `diff --json`. docs/diff.md lists the keys. */
#include "base/json.h"
#include "base/parse.h"
#include "decode/model/event_words.h"
#include "report/diff/diff.h"

const char *const outcome_names[] = {"pass", "regression", "trouble"};

static void put_change(struct json *json, struct change change)
{
    json_string(json, "verdict", change_verdict(change));
    json_printf(json, "old", "%.0f", change.before);
    json_printf(json, "new", "%.0f", change.after);
    if (change.before > 0)
        json_printf(json, "percent", "%.2f", change_percent(change));
    else
        json_string(json, "percent", NULL);
}

static void put_if(struct json *json, const char *key, bool is_known, uint64_t number)
{
    if (is_known)
        json_uint(json, key, number);
    else
        json_string(json, key, NULL);
}

static void put_runs(struct json *json, const char *key, const struct comparison *comparison, enum side side)
{
    json_array(json, key);
    VEC_EACH (run, &comparison->runs) {
        if (run->side != side)
            continue;
        const char *text = input_fact(run->input, FACT_EXIT_STATUS);
        uint64_t exit_status = 0;
        const bool has_exit_status = text && parse_number(bytes_of_string(text), &exit_status);
        json_object(json, NULL);
        json_string(json, "path", run->input->path);
        json_uint(json, "total", run->total.period);
        json_uint(json, "samples", run->total.samples);
        json_uint(json, "lost", run->lost);
        json_bool(json, "finished", run->input->summary.finished);
        json_string(json, "ending", input_fact(run->input, FACT_ENDING));
        put_if(json, "exit_status", has_exit_status, exit_status);
        json_end(json);
    }
    json_end(json);
}

static bool put_functions(struct json *json, const struct comparison *comparison)
{
    struct keyed_sums ranking = {0};
    comparison_rank_functions(comparison, &ranking);
    json_array(json, "functions");
    VEC_EACH (row, &ranking) {
        const struct label *label = &comparison->profile->labels.items[row->key[0]];
        json_object(json, NULL);
        json_string(json, "name", label->text);
        json_string(json, "library", label->library);
        put_change(json, comparison->of_labels.items[row->key[0]]);
        json_end(json);
    }
    json_end(json);
    const bool ok = !ranking.failed;
    keyed_sums_free(&ranking);
    return ok;
}

static bool put_paths(struct json *json, const struct comparison *comparison)
{
    const struct call_tree *tree = &comparison->folded.tree;
    label_id *path = calloc((size_t)call_tree_depth(tree) + 1, sizeof *path);
    struct keyed_sums ranking = {0};
    comparison_rank_paths(comparison, &ranking);
    json_array(json, "paths");
    for (size_t i = 0; path && i < ranking.count; i++) {
        const node_id node = ranking.items[i].key[0];
        call_tree_path(tree, node, path);
        json_object(json, NULL);
        json_array(json, "stack");
        for (uint32_t level = 0; level < tree->items[node].depth; level++)
            json_string(json, NULL, comparison->profile->labels.items[path[level]].text);
        json_end(json);
        put_change(json, comparison->of_paths.items[node]);
        json_end(json);
    }
    json_end(json);
    const bool ok = path && !ranking.failed;
    keyed_sums_free(&ranking);
    free(path);
    return ok;
}

enum status comparison_print_json(FILE *out, const struct comparison *comparison,
                                  const struct judgement *gate, struct error *error)
{
    const struct resolution resolution = comparison->resolution;
    struct json json = {out, .line_depth = 2, .is_spaced = true};
    json_object(&json, NULL);
    json_string(&json, "gate", gate ? outcome_names[gate->outcome] : NULL);
    json_string(&json, "reason", gate && gate->outcome != OUTCOME_PASS ? gate->reason.message : NULL);
    json_bool(&json, "ended_alike", comparison->endings.outcome == OUTCOME_PASS);
    json_string(&json, "event", comparison_subject(comparison));
    json_string(&json, "unit", unit_name(comparison->measure.unit));
    json_bool(&json, "normalized", comparison->experiment.shares_only);
    put_runs(&json, "old", comparison, SIDE_OLD);
    put_runs(&json, "new", comparison, SIDE_NEW);
    json_object(&json, "whole");
    put_change(&json, comparison->whole);
    json_end(&json);
    json_object(&json, "least_visible_percent");
    put_if(&json, "whole", resolution.of_whole, resolution.of_whole);
    put_if(&json, "half", resolution.of_half, resolution.of_half);
    json_end(&json);
    json_array(&json, "warnings");
    VEC_EACH (warning, &comparison->warnings)
        json_string(&json, NULL, *warning);
    json_end(&json);
    if (!put_functions(&json, comparison) || !put_paths(&json, comparison))
        return FAIL_NO_MEMORY(error);
    json_end(&json);
    return STATUS_OK;
}
