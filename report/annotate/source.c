#include "base/file.h"
#include "decode/elf/lines.h"
#include "report/annotate/annotate.h"

#include <inttypes.h>

enum {
    TAB_WIDTH = 4,
    LONGEST_LINE = 400,
    INLINED_ROWS = 10
};

void table_code(struct table *table, struct bytes line)
{
    struct buffer text = {0};
    for (size_t i = 0; i < MIN_OF(line.size, LONGEST_LINE); i++) {
        const bool is_tab = line.data[i] == '\t';
        do
            buffer_u8(&text, is_tab || !line.data[i] ? ' ' : line.data[i]);
        while (is_tab && text.size % TAB_WIDTH && !text.failed);
    }
    while (text.size && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\r'))
        text.size--;
    table_text(table, buffer_string(&text));
    table->failed |= text.failed;
    buffer_free(&text);
}

static const struct label *label_of_row(const struct annotation *annotation, const struct keyed_row *row)
{
    return &annotation->profile->labels.items[row->sums[ANNOTATED_LABEL]];
}

struct source_file {
    struct bytes content;
    bool is_found;
    bool is_newer; /* than the program */
};

static struct source_file map_source_at(const struct image *image, const char *path)
{
    struct source_file source = {0};
    source.is_found = file_map(path, &source.content, NULL) == STATUS_OK;
    source.is_newer = source.is_found && image && image_source_is_newer(image, path);
    return source;
}

static struct source_file map_source(const struct annotation *annotation, const struct label *line)
{
    const struct catalog *catalog = &annotation->profile->inputs.catalog;
    const struct image *image = image_set_get(catalog->images, catalog->frames.items[line->frame].image);
    const char *symfs = annotation->profile->inputs.search.symfs;
    struct source_file source = map_source_at(image, line->file);
    if (source.is_found || !symfs)
        return source;
    struct buffer other = {0};
    buffer_printf(&other, "%s/%s", symfs, line->file);
    source = map_source_at(image, buffer_string(&other));
    buffer_free(&other);
    return source;
}

static void add_line(struct table *table, const struct annotation *annotation, const struct keyed_row *row,
                     uint64_t number, struct bytes text)
{
    table_percent(table, row ? row->sums[ANNOTATED_SELF] : 0, annotation->total);
    table_percent(table, row ? row->sums[ANNOTATED_TOTAL] : 0, annotation->total);
    if (number)
        table_cell(table, "%" PRIu64, number);
    else
        table_text(table, row ? "?" : "...");
    table_tint(table, TINT_DIM);
    table_code(table, text);
}

/* `rows` are one file's, in order. Gives the first that is past the end of the file. */
static const struct keyed_row *add_source(struct table *table, const struct annotation *annotation,
                                          struct bytes content, const struct keyed_row *rows,
                                          const struct keyed_row *end, uint64_t context)
{
    static const uint8_t byte_order_mark[] = {0xef, 0xbb, 0xbf};
    struct cursor cursor = cursor_over(content);
    if (content.size >= sizeof byte_order_mark &&
        !memcmp(content.data, byte_order_mark, sizeof byte_order_mark))
        cursor_skip(&cursor, sizeof byte_order_mark);
    uint64_t shown = 0;
    uint64_t show_until = 0;
    for (uint64_t number = 1; cursor_left(&cursor) && (rows < end || number <= show_until); number++) {
        const struct bytes text = cursor_until(&cursor, '\n');
        if (number > show_until && (rows == end || number + context < rows->key[1]))
            continue;
        if (shown && shown + 1 < number)
            add_line(table, annotation, NULL, 0, (struct bytes){0});
        const bool is_hot = rows < end && rows->key[1] == number;
        add_line(table, annotation, is_hot ? rows++ : NULL, number, text);
        show_until = is_hot ? number + context : show_until;
        shown = number;
    }
    return rows;
}

static enum status print_file(const struct terminal *terminal, const struct annotation *annotation,
                              const struct keyed_row *rows, const struct keyed_row *end, size_t context,
                              struct error *error)
{
    const char *path = label_of_row(annotation, rows)->file;
    const struct source_file source = map_source(annotation, label_of_row(annotation, rows));
    struct table table = {0};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Self", "Total", "Line");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "");
    rows = add_source(&table, annotation, source.content, rows, end, context);
    const bool is_short = rows < end;
    for (; rows < end; rows++)
        add_line(&table, annotation, rows, rows->key[1], (struct bytes){0});
    if (source.is_found)
        file_unmap(source.content);
    TRY(table_print(&table, terminal, *path ? path : "Code without a source line", error));
    if (*path && is_short)
        terminal_line(terminal, TINT_NONE, 2,
                      source.is_found
                          ? "  This file is shorter than the one that was compiled; has it changed?"
                          : "  The source is not there; say where it is with --source-map OLD=NEW.");
    else if (source.is_newer)
        terminal_line(
            terminal, TINT_BOLD, 2,
            "  This file is newer than the program: if it was edited, these are the wrong lines. Give "
            "the one that was compiled with --source-map OLD=NEW.");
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

static int in_source_order(const void *left, const void *right)
{
    const struct keyed_row *a = left;
    const struct keyed_row *b = right;
    return a->key[0] != b->key[0] ? COMPARE(a->key[0], b->key[0]) : COMPARE(a->key[1], b->key[1]);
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
    VEC_SORT(lines, in_source_order);
    for (size_t first = 0, end = 0; first < kept; first = end) {
        while (end < kept && lines->items[end].key[0] == lines->items[first].key[0])
            end++;
        TRY(print_file(terminal, annotation, lines->items + first, lines->items + end, context, error));
    }
    return annotation->inlined.count ? print_inlined(terminal, annotation, error) : STATUS_OK;
}
