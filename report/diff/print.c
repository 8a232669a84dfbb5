#include "report/diff/diff.h"

#include <ctype.h>

enum {
    PATH_FRAMES = 12
};

static struct short_text value_text(const struct comparison *comparison, double value)
{
    return amount_text(comparison->measure.unit, value);
}

static enum tint tint_of(struct change change)
{
    return !change.is_significant ? TINT_DIM : change.after > change.before ? TINT_RED : TINT_GREEN;
}

static void add_columns(struct table *table, const char *subject)
{
    TABLE_COLUMNS(table, COLUMN_NUMBER, "Verdict", "Change", "Of whole", "Old", "New");
    TABLE_COLUMNS(table, COLUMN_TEXT, subject);
}

static void add_change(struct table *table, const struct comparison *comparison, struct change change)
{
    table_text(table, change_verdict(change));
    table_tint(table, tint_of(change));
    if (change.before > 0 && change.after > 0)
        table_cell(table, "%+.1f%%", change_percent(change));
    else
        table_text(table, change.after > 0 ? "new" : "gone");
    table_tint(table, tint_of(change));
    table_cell(table, "%+.2f%%", percent_of(change.after - change.before, comparison->whole.before));
    table_text(table, value_text(comparison, change.before).text);
    table_text(table, value_text(comparison, change.after).text);
}

static enum status print_functions(const struct terminal *terminal, const struct comparison *comparison,
                                   size_t rows, struct error *error)
{
    struct keyed_sums ranking = {0};
    comparison_rank_functions(comparison, &ranking);
    struct table table = {.failed = ranking.failed};
    add_columns(&table, "Function");
    for (size_t i = 0; i < ranking.count && (i < rows || ranking.items[i].sums[1]); i++) {
        add_change(&table, comparison, comparison->of_labels.items[ranking.items[i].key[0]]);
        table_text(&table, comparison->profile->labels.items[ranking.items[i].key[0]].text);
    }
    keyed_sums_free(&ranking);
    return table_print(&table, terminal, "By function, without callees", error);
}

/* The innermost frame first, since the end of a line is what a narrow terminal loses. */
static void add_path(struct table *table, const struct comparison *comparison, node_id node)
{
    const struct call_tree *tree = &comparison->folded.tree;
    struct buffer text = {0};
    for (unsigned shown = 0; node && shown < PATH_FRAMES; node = tree->items[node].parent, shown++) {
        buffer_printf(&text, "%s%s", shown ? " < " : "",
                      comparison->profile->labels.items[tree->items[node].label].text);
        turns_append(&text, comparison->folded.turns.items[node]);
    }
    if (node)
        buffer_printf(&text, " < ...");
    table_text(table, buffer_string(&text));
    table->failed |= text.failed;
    buffer_free(&text);
}

static enum status print_paths(const struct terminal *terminal, const struct comparison *comparison,
                               size_t rows, size_t *count, struct error *error)
{
    struct keyed_sums ranking = {0};
    comparison_rank_paths(comparison, &ranking);
    struct table table = {.failed = ranking.failed};
    *count = ranking.count;
    if (*count)
        add_columns(&table, "Function < its callers");
    for (size_t i = 0; i < MIN_OF(ranking.count, rows); i++) {
        add_change(&table, comparison, comparison->of_paths.items[ranking.items[i].key[0]]);
        add_path(&table, comparison, ranking.items[i].key[0]);
    }
    keyed_sums_free(&ranking);
    return table_print(&table, terminal, *count ? "By call path, with callees" : NULL, error);
}

static void print_side(const struct terminal *terminal, const struct comparison *comparison, enum side side)
{
    const struct experiment *experiment = &comparison->experiment;
    const size_t first = side == SIDE_OLD ? 0 : experiment->runs[SIDE_OLD];
    uint64_t samples = 0;
    VEC_EACH (run, &comparison->runs)
        samples += run->side == side ? run->total.samples : 0;
    char more[48] = "";
    if (experiment->runs[side] > 1)
        snprintf(more, sizeof more, " and %zu more, on average", experiment->runs[side] - 1);
    terminal_line(terminal, TINT_NONE, 5, "%s: %s%s: %s of %s (%s samples)", side == SIDE_OLD ? "Old" : "New",
                  comparison->profile->inputs.files.items[first].path, more,
                  value_text(comparison, experiment->totals[side].sum / experiment->runs[side]).text,
                  comparison_subject(comparison), count_text(samples).text);
}

struct resolution_text comparison_describe_resolution(const struct comparison *comparison)
{
    const struct resolution resolution = comparison->resolution;
    char of_half[32] = "not even if it doubled";
    char of_whole[64] = "";
    if (resolution.of_half)
        snprintf(of_half, sizeof of_half, "from about %u%%", resolution.of_half);
    if (resolution.of_whole)
        snprintf(of_whole, sizeof of_whole, ", and the whole from about %u%%", resolution.of_whole);
    struct resolution_text result = {
        "not even a doubling would stand out; give more samples, or steadier runs"};
    if (resolution.of_half || resolution.of_whole)
        snprintf(result.text, sizeof result.text,
                 "a function with half of the profile would stand out %s%s; more samples or runs resolve "
                 "smaller changes",
                 of_half, of_whole);
    return result;
}

static void print_conclusion(const struct terminal *terminal, const struct comparison *comparison,
                             size_t paths)
{
    size_t slower = 0;
    size_t faster = 0;
    VEC_EACH (change, &comparison->of_labels) {
        slower += change->is_significant && change->after > change->before;
        faster += change->is_significant && change->after < change->before;
    }
    fputc('\n', terminal->out);
    if (comparison->endings.outcome != OUTCOME_PASS)
        terminal_line(terminal, TINT_BOLD, 0,
                      "The runs ended differently, so these figures say nothing of speed.");
    else if (slower || faster)
        terminal_line(terminal, TINT_BOLD, 0, "Beyond noise, %zu function%s got slower and %zu got faster.",
                      slower, plural(slower), faster);
    else if (comparison->whole.is_significant)
        terminal_line(
            terminal, TINT_BOLD, 0,
            "The whole changed, but no function stands out. If the machine is noisy, give several runs with "
            "--old and --new; if the recordings cover different amounts of work, use --normalize.");
    else
        terminal_line(terminal, TINT_BOLD, 0,
                      paths ? "Beyond noise, only call paths changed." : "No change beyond noise.");
    struct resolution_text resolution = comparison_describe_resolution(comparison);
    resolution.text[0] = (char)toupper(resolution.text[0]);
    terminal_line(terminal, TINT_NONE, 0, "%s.", resolution.text);
}

enum status comparison_print(const struct terminal *terminal, const struct comparison *comparison,
                             size_t rows, struct error *error)
{
    print_side(terminal, comparison, SIDE_OLD);
    print_side(terminal, comparison, SIDE_NEW);
    if (comparison->endings.outcome != OUTCOME_PASS)
        terminal_line(terminal, TINT_RED, 2, "Not comparable: %s", comparison->endings.reason.message);
    else if (comparison->experiment.shares_only)
        terminal_line(terminal, TINT_NONE, 0, "The new figures below are scaled to the old total.");
    else
        terminal_line(terminal, comparison->whole.is_significant ? tint_of(comparison->whole) : TINT_NONE, 0,
                      "Whole: %+.1f%%, %s", change_percent(comparison->whole),
                      comparison->whole.is_significant ? change_verdict(comparison->whole) : "within noise");
    size_t paths = 0;
    TRY(print_functions(terminal, comparison, rows ? rows : SIZE_MAX, error));
    TRY(print_paths(terminal, comparison, rows ? rows : SIZE_MAX, &paths, error));
    print_conclusion(terminal, comparison, paths);
    return STATUS_OK;
}

enum status comparison_print_csv(FILE *out, const struct comparison *comparison, struct error *error)
{
    struct keyed_sums ranking = {0};
    comparison_rank_functions(comparison, &ranking);
    struct table table = {.is_csv = true, .failed = ranking.failed};
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Verdict");
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Old", "New");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Library", "Function");
    VEC_EACH (row, &ranking) {
        const struct change change = comparison->of_labels.items[row->key[0]];
        table_text(&table, change_verdict(change));
        table_cell(&table, "%.0f", change.before);
        table_cell(&table, "%.0f", change.after);
        table_text(&table, comparison->profile->labels.items[row->key[0]].library);
        table_text(&table, comparison->profile->labels.items[row->key[0]].text);
    }
    keyed_sums_free(&ranking);
    return table_print(&table, &(struct terminal){.out = out}, NULL, error);
}
