#include "report/annotate/annotate.h"
#include "report/annotate/source_file.h"

#include <inttypes.h>

enum {
    INLINED_ROWS = 10
};

void table_code(struct table *table, struct bytes line)
{
    struct buffer text = {0};
    source_append_line(&text, line);
    table_text(table, buffer_string(&text));
    table->failed |= text.failed;
    buffer_free(&text);
}

static const struct label *label_of_row(const struct annotation *annotation, const struct keyed_row *row)
{
    return &annotation->profile->labels.items[row->sums[ANNOTATED_LABEL]];
}

/* One file's table, as it is filled. */
struct listing {
    struct table table;
    uint64_t total;
    uint64_t last_number;
};

static void add_line(struct listing *listing, const struct keyed_row *row, uint64_t number, struct bytes text)
{
    struct table *table = &listing->table;
    table_percent(table, row ? row->sums[ANNOTATED_SELF] : 0, listing->total);
    table_percent(table, row ? row->sums[ANNOTATED_TOTAL] : 0, listing->total);
    if (number)
        table_cell(table, "%" PRIu64, number);
    else
        table_text(table, row ? "?" : "...");
    table_tint(table, TINT_DIM);
    table_code(table, text);
}

static void add_found_line(void *state, const struct keyed_row *row, uint64_t number, struct bytes text)
{
    struct listing *listing = state;
    if (listing->last_number && listing->last_number + 1 < number)
        add_line(listing, NULL, 0, (struct bytes){0});
    add_line(listing, row, number, text);
    listing->last_number = number;
}

static enum status print_file(const struct terminal *terminal, const struct annotation *annotation,
                              const struct keyed_row *rows, const struct keyed_row *end, size_t context,
                              struct error *error)
{
    const char *path = label_of_row(annotation, rows)->file;
    struct source_file file = source_file_open(annotation->profile, label_of_row(annotation, rows));
    struct listing listing = {.total = annotation->total};
    TABLE_COLUMNS(&listing.table, COLUMN_NUMBER, "Self", "Total", "Line");
    TABLE_COLUMNS(&listing.table, COLUMN_TEXT, "");
    rows = source_file_visit(&file, rows, end, context, add_found_line, &listing);
    const bool is_short = rows < end;
    for (; rows < end; rows++)
        add_line(&listing, rows, rows->key[1], (struct bytes){0});
    source_file_close(&file);
    TRY(table_print(&listing.table, terminal, *path ? path : "Code without a source line", error));
    const char *doubt = source_file_doubt(&file, is_short);
    if (*path && *doubt)
        terminal_line(terminal, is_short ? TINT_NONE : TINT_BOLD, 2, "  %s", doubt);
    return STATUS_OK;
}

static enum status print_inlined(const struct terminal *terminal, struct annotation *annotation,
                                 struct error *error)
{
    struct table table = {0};
    keyed_sums_sort(&annotation->inlined, 0);
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Self");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Function");
    for (size_t i = 0; i < MIN_OF(annotation->inlined.count, INLINED_ROWS); i++) {
        table_percent(&table, annotation->inlined.items[i].sums[0], annotation->total);
        table_text(&table, annotation->profile->labels.items[annotation->inlined.items[i].key[0]].text);
    }
    return table_print(&table, terminal, "Of which in inlined code", error);
}

enum status annotation_print_source(const struct terminal *terminal, struct annotation *annotation,
                                    size_t context, struct error *error)
{
    struct keyed_sums *lines = &annotation->lines;
    size_t kept = 0;
    bool has_lines = false;
    VEC_EACH (row, lines) {
        has_lines |= row->key[1] && row->sums[ANNOTATED_TOTAL];
        if (row->sums[ANNOTATED_TOTAL])
            lines->items[kept++] = *row;
    }
    lines->count = kept;
    if (!has_lines) {
        terminal_line(
            terminal, TINT_NONE, 0,
            "It has no source lines here: build with -g, and give the unstripped file with --debug-dir.");
        return STATUS_OK;
    }
    keyed_sums_sort_by_key(lines);
    for (size_t first = 0, end = 0; first < kept; first = end) {
        while (end < kept && lines->items[end].key[0] == lines->items[first].key[0])
            end++;
        TRY(print_file(terminal, annotation, lines->items + first, lines->items + end, context, error));
    }
    return annotation->inlined.count ? print_inlined(terminal, annotation, error) : STATUS_OK;
}
