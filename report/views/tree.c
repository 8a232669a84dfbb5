/* Call trees: top down or bottom up, of all stacks or around one function. */
#include "report/text/tree_drawing.h"
#include "report/views/views.h"

struct tree_source {
    struct folded_tree folded;
    uint64_t *self;
    uint64_t *total;
    bool *is_root; /* the outermost frames of the chosen function; NULL when none was chosen */
};

static bool *find_roots(const struct call_tree *tree, const struct labels *labels, const char *function)
{
    uint32_t *matches = calloc(labels->count, sizeof *matches);
    for (label_id id = 1; matches && id < labels->count; id++)
        matches[id] = label_matches(&labels->items[id], bytes_of_string(function));
    bool *is_root = matches ? call_tree_outermost(tree, matches, 2) : NULL;
    for (node_id node = 0; is_root && node < tree->count; node++)
        is_root[node] &= matches[tree->items[node].label];
    free(matches);
    return is_root;
}

static bool prepare_source(struct tree_source *source, const struct measure *measure,
                           const struct tree_options *options)
{
    const struct profile *profile = measure->profile;
    uint64_t *periods = measure_nodes(measure);
    bool ok = periods && fold_recursion(&source->folded, &profile->tree, periods,
                                        options->keeps_recursion ? 0 : LONGEST_CYCLE);
    const struct call_tree *tree = &source->folded.tree;
    ok = ok && (source->self = calloc(tree->count, sizeof *source->self)) != NULL;
    ok = ok && (source->total = calloc(tree->count, sizeof *source->total)) != NULL;
    for (node_id node = 0; ok && node < profile->tree.count; node++)
        source->self[source->folded.of_nodes[node]] += periods[node];
    free(periods);
    if (!ok)
        return false;
    memcpy(source->total, source->self, tree->count * sizeof *source->total);
    call_tree_sum(tree, source->total);
    if (options->function)
        source->is_root = find_roots(tree, &profile->labels, options->function);
    return !options->function || source->is_root;
}

static node_id show(struct shown_tree *shown, node_id parent, const struct tree_source *source, node_id node,
                    uint64_t total, uint64_t self)
{
    const node_id id = call_tree_child(&shown->tree, parent, source->folded.tree.items[node].label);
    shown->failed |= shown->tree.failed || !VEC_EXTEND_TO(&shown->nodes, shown->tree.count);
    if (shown->failed)
        return 0;
    shown->nodes.items[id].total += total;
    shown->nodes.items[id].self += self;
    turns_merge(&shown->nodes.items[id].turns, source->folded.turns.items[node]);
    return id;
}

static void build_top_down(struct shown_tree *shown, const struct tree_source *source, uint64_t least)
{
    const struct call_tree *tree = &source->folded.tree;
    node_id *copies = calloc(tree->count, sizeof *copies);
    shown->failed |= !copies;
    /* Small subtrees of one function may add up, but those of the whole tree stay apart. */
    if (source->is_root)
        least = 1;
    for (node_id node = 1; copies && node < tree->count; node++) {
        const node_id parent = tree->items[node].parent;
        const bool is_root = source->is_root ? source->is_root[node] : parent == 0;
        if (source->total[node] >= least && (is_root || copies[parent]))
            copies[node] = show(shown, copies[parent], source, node, source->total[node], source->self[node]);
    }
    free(copies);
}

struct climber {
    node_id at; /* in the source */
    node_id shown;
    uint64_t value;
};

/* All stacks climb one frame at a time, and stop once their branch is too small to be shown. */
static void build_bottom_up(struct shown_tree *shown, const struct tree_source *source, uint64_t least)
{
    const struct call_tree *tree = &source->folded.tree;
    VEC(struct climber) climbers = {0};
    for (node_id node = 1; node < tree->count; node++) {
        const uint64_t value = !source->is_root        ? source->self[node]
                               : source->is_root[node] ? source->total[node]
                                                       : 0;
        shown->failed |= value && !VEC_PUSH(&climbers, (struct climber){node, 0, value});
    }
    while (climbers.count && !shown->failed) {
        VEC_EACH (climber, &climbers)
            climber->shown = show(shown, climber->shown, source, climber->at, climber->value, 0);
        size_t kept = 0;
        VEC_EACH (climber, &climbers) {
            climber->at = tree->items[climber->at].parent;
            if (climber->at && !shown->failed && shown->nodes.items[climber->shown].total >= least)
                climbers.items[kept++] = *climber;
        }
        climbers.count = kept;
    }
    VEC_FREE(&climbers);
}

static enum status print_shown(const struct terminal *terminal, const struct labels *labels,
                               const struct tree_options *options, const struct shown_tree *shown,
                               const struct tree_style *style, struct error *error)
{
    static const char *const titles[2][2] = {{"Hot call paths", "Calls from "},
                                             {"Hot functions and their callers", "Callers of "}};
    struct table table = {0};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Total");
    if (style->shows_self)
        TABLE_COLUMNS(&table, COLUMN_NUMBER, "Self");
    TABLE_COLUMNS(&table, COLUMN_TEXT,
                  options->is_bottom_up ? "Function, then its callers" : "Function, then what it calls");
    if (tree_draw(&table, shown, labels, style) == SIZE_MAX)
        table.failed = true;
    char limit[64] = "";
    if (style->least > 1)
        snprintf(limit, sizeof limit, " (down to %.2g%%%s)", percent_of(style->least, style->whole),
                 style->abridges ? "; --tree shows more" : "");
    char title[256];
    snprintf(title, sizeof title, "%s%.150s%s", titles[options->is_bottom_up][options->function != NULL],
             options->function ? options->function : "", limit);
    return table_print(&table, terminal, title, error);
}

static uint64_t part_of(uint64_t whole, double percent)
{
    return MAX_OF(MIN_OF(whole * percent / 100, 0x1p63), 1);
}

/* Gives up detail step by step until the tree fits, but never a path with a fifth of the weight.
 * False when memory runs out. */
static bool fit_to_rows(struct tree_style *style, const struct shown_tree *shown, uint64_t size, size_t rows)
{
    static const uint8_t percents[] = {0, 1, 2, 3, 5, 10, 20};
    for (size_t step = 0; step < COUNT_OF(percents); step++) {
        style->least = MAX_OF(style->least, part_of(size, percents[step]));
        for (int abridges = 0; abridges <= 1; abridges++) {
            style->abridges = abridges;
            const size_t needed = tree_draw(NULL, shown, NULL, style);
            if (needed <= rows || needed == SIZE_MAX)
                return needed != SIZE_MAX;
        }
    }
    return true;
}

/* What the limits are shares of: the chosen function's total, so that a small function has a tree too. */
static uint64_t size_of_view(const struct tree_source *source)
{
    uint64_t sum = source->is_root ? 0 : source->total[0];
    for (node_id node = 1; source->is_root && node < source->folded.tree.count; node++)
        sum += source->is_root[node] ? source->total[node] : 0;
    return sum;
}

static enum status build_and_print(const struct terminal *terminal, const struct measure *measure,
                                   const struct tree_options *options, const struct tree_source *source,
                                   struct shown_tree *shown, struct error *error)
{
    const uint64_t whole = size_of_view(source);
    if (!whole && options->function)
        return FAIL(error, STATUS_NOT_FOUND,
                    "no stack holds '%s'; `eprof report --all` lists the functions, and * is a wildcard",
                    options->function);
    struct tree_style style = {measure->total.period, part_of(whole, options->limits.percent),
                               !options->is_bottom_up, false};
    (options->is_bottom_up ? build_bottom_up : build_top_down)(shown, source, style.least);
    if (shown->failed)
        return FAIL_NO_MEMORY(error);
    if (options->limits.rows && !fit_to_rows(&style, shown, whole, options->limits.rows))
        return FAIL_NO_MEMORY(error);
    return print_shown(terminal, &measure->profile->labels, options, shown, &style, error);
}

enum status tree_print(const struct terminal *terminal, const struct measure *measure,
                       const struct tree_options *options, struct error *error)
{
    struct tree_source source = {0};
    struct shown_tree shown = {0};
    const enum status status = prepare_source(&source, measure, options) && call_tree_init(&shown.tree)
                                   ? build_and_print(terminal, measure, options, &source, &shown, error)
                                   : FAIL_NO_MEMORY(error);
    call_tree_free(&shown.tree);
    VEC_FREE(&shown.nodes);
    folded_tree_free(&source.folded);
    free(source.self);
    free(source.total);
    free(source.is_root);
    return status;
}
