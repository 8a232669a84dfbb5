#include "report/annotate/annotate.h"

static uint64_t name_hash(const struct label *label)
{
    return hash_pair(hash_bytes(bytes_of_string(label->name)), hash_bytes(bytes_of_string(label->library)));
}

/* A function may have been inlined in one place and called in another. */
static bool is_chosen(const struct annotation *annotation, const struct label *label)
{
    return !strcmp(label->name, annotation->function->name) &&
           !strcmp(label->library, annotation->function->library);
}

static node_id enclosing_call(const struct profile *profile, node_id node)
{
    while (profile->labels.items[profile->tree.items[node].label].is_inlined)
        node = profile->tree.items[node].parent;
    return node;
}

/* Rows are the functions that match, by their hashes. */
static void rank_functions(const struct annotation *annotation, const char *pattern, const uint64_t *totals,
                           struct keyed_sums *ranking)
{
    const struct profile *profile = annotation->profile;
    struct keyed_row *of_labels = calloc(profile->labels.count, sizeof *of_labels);
    ranking->failed = !of_labels;
    if (!of_labels)
        return;
    for (node_id node = 1; node < profile->tree.count; node++)
        of_labels[profile->tree.items[node].label].sums[ANNOTATED_TOTAL] += totals[node];
    VEC_EACH (weight, &profile->weights)
        of_labels[profile->tree.items[enclosing_call(profile, weight->node)].label].sums[ANNOTATED_SELF] +=
            measure_weight(&annotation->measure, weight).period;
    for (label_id id = TRUNCATED_LABEL + 1; id < profile->labels.count; id++) {
        const struct label *label = &profile->labels.items[id];
        if (!of_labels[id].sums[ANNOTATED_TOTAL] ||
            (pattern ? !label_matches(label, bytes_of_string(pattern)) : label->kind == LABEL_UNKNOWN))
            continue;
        of_labels[id].key[0] = name_hash(label);
        const size_t row = keyed_sums_add(ranking, &of_labels[id]);
        if (row < ranking->count)
            ranking->items[row].sums[ANNOTATED_LABEL] = id;
    }
    free(of_labels);
    keyed_sums_sort(ranking, ANNOTATED_SELF);
}

/* The hottest function that has the pattern as its name within a scope, or else anywhere in its name. */
static const struct label *suggest_function(const struct annotation *annotation, const char *pattern,
                                            const uint64_t *totals)
{
    static const char *const surroundings[][2] = {{"*::", ""}, {"*.", ""}, {"*", "*"}};
    const struct label *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(surroundings); i++) {
        struct buffer wider = {0};
        struct keyed_sums ranking = {0};
        buffer_printf(&wider, "%s%s%s", surroundings[i][0], pattern, surroundings[i][1]);
        rank_functions(annotation, buffer_string(&wider), totals, &ranking);
        if (ranking.count)
            found = &annotation->profile->labels.items[ranking.items[0].sums[ANNOTATED_LABEL]];
        keyed_sums_free(&ranking);
        buffer_free(&wider);
    }
    return found;
}

static enum status choose_function(struct annotation *annotation, const char *pattern, const uint64_t *totals,
                                   struct error *error)
{
    const struct label *labels = annotation->profile->labels.items;
    struct keyed_sums ranking = {0};
    rank_functions(annotation, pattern, totals, &ranking);
    if (ranking.count > 0)
        annotation->function = &labels[ranking.items[0].sums[ANNOTATED_LABEL]];
    if (ranking.count > 1 && pattern)
        annotation->rival = labels[ranking.items[1].sums[ANNOTATED_LABEL]].name;
    const bool failed = ranking.failed;
    keyed_sums_free(&ranking);
    if (failed)
        return FAIL_NO_MEMORY(error);
    if (!annotation->function && !pattern)
        return FAIL(error, STATUS_NOT_FOUND, "no sample is in a known function; see `eprof info --missing`");
    if (annotation->function)
        return STATUS_OK;
    const struct label *suggestion = suggest_function(annotation, pattern, totals);
    if (suggestion)
        return FAIL(error, STATUS_NOT_FOUND, "no stack holds '%s'; did you mean '%s'?", pattern,
                    suggestion->name);
    return FAIL(error, STATUS_NOT_FOUND,
                "no stack holds '%s'; `eprof report --all` lists the functions, and * is a wildcard",
                pattern);
}

/* For each label of the function, its row of `lines` plus 1. */
static uint32_t *number_lines(struct annotation *annotation)
{
    const struct labels *labels = &annotation->profile->labels;
    uint32_t *rows = calloc(labels->count, sizeof *rows);
    for (label_id id = 1; rows && id < labels->count; id++) {
        const struct label *label = &labels->items[id];
        if (!is_chosen(annotation, label))
            continue;
        rows[id] = KEYED_SUMS_ADD(&annotation->lines,
                                  .key = {hash_bytes(bytes_of_string(label->file)), label->line}) +
                   1;
        if (!annotation->lines.failed)
            annotation->lines.items[rows[id] - 1].sums[ANNOTATED_LABEL] = id;
    }
    return rows;
}

static void add_own_samples(struct annotation *annotation, const uint32_t *rows)
{
    const struct profile *profile = annotation->profile;
    const struct call_node *nodes = profile->tree.items;
    VEC_EACH (weight, &profile->weights) {
        const uint64_t value = measure_weight(&annotation->measure, weight).period;
        node_id node = weight->node;
        while (!rows[nodes[node].label] && profile->labels.items[nodes[node].label].is_inlined)
            node = nodes[node].parent;
        if (!value || !rows[nodes[node].label])
            continue;
        annotation->self += value;
        annotation->lines.items[rows[nodes[node].label] - 1].sums[ANNOTATED_SELF] += value;
        KEYED_SUMS_ADD(&annotation->frames, {profile->inputs.catalog.stacks.items[weight->stack].frame},
                       {value});
        if (node != weight->node)
            KEYED_SUMS_ADD(&annotation->inlined, {nodes[weight->node].label}, {value});
    }
}

/* Recursion counts once for each line, and once for the function. */
static bool add_totals(struct annotation *annotation, uint32_t *rows, const uint64_t *totals)
{
    const struct call_tree *tree = &annotation->profile->tree;
    bool *outermost = call_tree_outermost(tree, rows, annotation->lines.count + 1);
    for (node_id node = 1; outermost && node < tree->count; node++)
        if (outermost[node] && rows[tree->items[node].label])
            annotation->lines.items[rows[tree->items[node].label] - 1].sums[ANNOTATED_TOTAL] += totals[node];
    const bool ok = outermost != NULL;
    free(outermost);
    for (label_id id = 0; id < annotation->profile->labels.count; id++)
        rows[id] = rows[id] != 0;
    outermost = ok ? call_tree_outermost(tree, rows, 2) : NULL;
    if (!outermost)
        return false;
    for (node_id node = 1; node < tree->count; node++)
        annotation->total += outermost[node] && rows[tree->items[node].label] ? totals[node] : 0;
    free(outermost);
    return true;
}

static bool add_samples(struct annotation *annotation, const uint64_t *totals)
{
    uint32_t *rows = number_lines(annotation);
    bool ok = rows && !annotation->lines.failed;
    if (ok)
        add_own_samples(annotation, rows);
    ok = ok && add_totals(annotation, rows, totals);
    free(rows);
    return ok && !annotation->frames.failed && !annotation->inlined.failed;
}

enum status annotation_gather(struct annotation *annotation, const struct profile *profile,
                              const char *pattern, struct error *error)
{
    *annotation = (struct annotation){profile, .measure = measure_of_event(profile, profile->main_event)};
    uint64_t *totals = measure_nodes(&annotation->measure);
    if (!totals)
        return FAIL_NO_MEMORY(error);
    call_tree_sum(&profile->tree, totals);
    enum status status = choose_function(annotation, pattern, totals, error);
    if (status == STATUS_OK && !add_samples(annotation, totals))
        status = FAIL_NO_MEMORY(error);
    free(totals);
    return status;
}

void annotation_free(struct annotation *annotation)
{
    keyed_sums_free(&annotation->lines);
    keyed_sums_free(&annotation->inlined);
    keyed_sums_free(&annotation->frames);
}
