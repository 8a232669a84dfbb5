/* Branch stacks: the hot edges, the mispredicted ones, and the mix of kinds. */
#include "base/parse.h"
#include "report/text/sample_text.h"
#include "report/views/views.h"

enum {
    SEEN,
    MISPREDICTED,
    CYCLES,
    TIMED /* the branches that have cycles */
};

void branches_note_sample(struct details *details, const struct event *event)
{
    const struct sample_detail *detail = event->sample.detail;
    details->has_branches |= detail->branch_count != 0;
    for (size_t i = 0; details->keeps_branches && i < detail->branch_count; i++) {
        const struct branch *branch = &detail->branches[i];
        const uint64_t cycles = branch_cycles(branch->flags);
        /* Hardware pads a short history with zeros. */
        if (branch->from_address || branch->to_address)
            KEYED_SUMS_ADD(&details->edges,
                           {(uint64_t)branch->from << 32 | branch->to, branch->flags & BRANCH_ASPECT_MASK},
                           {1, branch->flags & BRANCH_MISPREDICTED, cycles, cycles != 0});
    }
}

static void add_columns(struct table *table, const struct detail_view *view)
{
    TABLE_COLUMNS(table, COLUMN_NUMBER, "Share", "Count");
    if (view->all.sums[MISPREDICTED])
        TABLE_COLUMNS(table, COLUMN_NUMBER, "Missed", "Rate");
    if (view->all.sums[TIMED])
        TABLE_COLUMNS(table, COLUMN_NUMBER, "Cycles");
}

static void add_sums(struct table *table, const struct detail_view *view, const uint64_t *sums)
{
    table_percent(table, sums[SEEN], view->all.sums[SEEN]);
    table_count(table, sums[SEEN]);
    if (view->all.sums[MISPREDICTED]) {
        table_count(table, sums[MISPREDICTED]);
        table_percent(table, sums[MISPREDICTED], sums[SEEN]);
    }
    if (view->all.sums[TIMED])
        table_count(table, sums[TIMED] ? (sums[CYCLES] + sums[TIMED] / 2) / sums[TIMED] : 0);
}

/* The edges added up by one aspect and, if asked, by their frames. Key 1 is the aspect's text. */
static bool regroup(const struct detail_view *view, enum branch_aspect aspect, bool by_frames,
                    struct keyed_sums *groups)
{
    struct catalog *catalog = &view->details->profile->inputs.catalog;
    bool is_told = false;
    VEC_EACH (edge, &view->details->edges) {
        struct keyed_row row = *edge;
        row.key[0] = by_frames ? edge->key[0] : 0;
        char text[64];
        const bool fell_through = aspect == BRANCH_ASPECT_TYPE && edge->key[1] & BRANCH_NOT_TAKEN;
        snprintf(text, sizeof text, "%s%s", branch_aspect_text(edge->key[1], aspect),
                 fell_through ? " not taken" : "");
        row.key[1] = catalog_string(catalog, text_trim(bytes_of_string(text)));
        is_told |= row.key[1] != 0;
        keyed_sums_add(groups, &row);
    }
    groups->failed |= catalog->failed;
    return is_told;
}

static void add_place(struct table *table, struct labels *labels, frame_id frame)
{
    struct buffer text = {0};
    labels_append_place(labels, &text, frame);
    table_text(table, buffer_string(&text));
    table->failed |= text.failed || labels->failed;
    buffer_free(&text);
}

static enum status print_edges(const struct detail_view *view, size_t by, const char *title,
                               struct error *error)
{
    struct profile *profile = view->details->profile;
    struct keyed_sums edges = {0};
    const bool has_types = regroup(view, BRANCH_ASPECT_TYPE, true, &edges);
    struct table table = {.failed = edges.failed};
    keyed_sums_sort(&edges, by);
    add_columns(&table, view);
    if (has_types)
        TABLE_COLUMNS(&table, COLUMN_TEXT, "Type");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "From", "To");
    for (size_t i = 0; i < MIN_OF(edges.count, view->rows) && edges.items[i].sums[by]; i++) {
        const struct keyed_row *edge = &edges.items[i];
        add_sums(&table, view, edge->sums);
        if (has_types)
            table_text(&table, catalog_text(&profile->inputs.catalog, edge->key[1]));
        add_place(&table, &profile->labels, edge->key[0] >> 32);
        add_place(&table, &profile->labels, edge->key[0] & UINT32_MAX);
    }
    keyed_sums_free(&edges);
    return table_print(&table, view->terminal, title, error);
}

static enum status print_aspect(const struct detail_view *view, enum branch_aspect aspect,
                                struct error *error)
{
    static const char *const titles[BRANCH_ASPECT_COUNT] = {"Type", "Speculation", "Privilege"};
    struct keyed_sums kinds = {0};
    regroup(view, aspect, false, &kinds);
    return details_print_kinds(view, &kinds, SEEN, titles[aspect], error);
}

enum status branches_print(const struct terminal *terminal, struct details *details, size_t rows,
                           struct error *error)
{
    if (details->edges.failed)
        return FAIL_NO_MEMORY(error);
    struct detail_view view = {terminal,    details,  rows ? rows : SIZE_MAX,
                               add_columns, add_sums, details->edges.total};
    fputc('\n', terminal->out);
    terminal_line(terminal, TINT_BOLD, 0, "Branches: %s, of which %s mispredicted (%.2f%%)",
                  count_text(view.all.sums[SEEN]).text, count_text(view.all.sums[MISPREDICTED]).text,
                  percent_of(view.all.sums[MISPREDICTED], view.all.sums[SEEN]));
    for (enum branch_aspect aspect = 0; aspect < BRANCH_ASPECT_COUNT; aspect++)
        TRY(print_aspect(&view, aspect, error));
    TRY(print_edges(&view, SEEN, "Hot edges", error));
    return view.all.sums[MISPREDICTED] ? print_edges(&view, MISPREDICTED, "Mispredicted edges", error)
                                       : STATUS_OK;
}
