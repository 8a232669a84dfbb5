#include "report/text/table.h"

#include "base/escape.h"
#include "base/macros.h"

#include <inttypes.h>
#include <stdarg.h>

enum {
    GAP = 2,
    NARROWEST_TEXT = 8,
    /* In a pipe, a longer cell pushes the rest of its own row aside instead of widening every row. */
    WIDEST_PADDING = 60,
    HOT_PERCENT = 10,
    WARM_PERCENT = 2
};

struct table_column {
    enum column_kind kind;
    size_t width;
};

struct table_cell {
    size_t start; /* in the table's text */
    enum tint tint;
};

static void add_cell(struct table *table, const char *text, struct table_column *column, bool is_title)
{
    const size_t start = table->text.size;
    const bool quoted = table->is_csv && (is_title || column->kind == COLUMN_TEXT);
    escape_append(&table->text, text, quoted ? ESCAPE_CSV : ESCAPE_TERMINAL);
    buffer_u8(&table->text, 0);
    table->failed |= table->text.failed || !VEC_PUSH(&table->cells, (struct table_cell){start, TINT_NONE});
    if (table->failed)
        return;
    const size_t width = text_columns((const char *)table->text.data + start);
    column->width = MAX_OF(column->width, width);
}

void table_columns(struct table *table, enum column_kind kind, const char *const *titles)
{
    for (; *titles && VEC_PUSH(&table->columns, (struct table_column){kind, 0}); titles++) {
        add_cell(table, *titles, &table->columns.items[table->columns.count - 1], true);
        table_tint(table, TINT_DIM);
    }
    table->failed |= *titles != NULL;
}

void table_text(struct table *table, const char *text)
{
    if (!table->failed)
        add_cell(table, text, &table->columns.items[table->cells.count % table->columns.count], false);
}

void table_cell(struct table *table, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const bool made = vasprintf(&text, format, arguments) >= 0;
    va_end(arguments);
    table->failed |= !made;
    if (made) {
        table_text(table, text);
        free(text);
    }
}

void table_count(struct table *table, uint64_t count)
{
    if (table->is_csv)
        table_cell(table, "%" PRIu64, count);
    else
        table_text(table, count ? count_text(count).text : "");
}

void table_percent(struct table *table, double part, double whole)
{
    const double percent = percent_of(part, whole);
    if (table->is_csv)
        table_cell(table, "%.4f", percent);
    else if (part > 0)
        table_cell(table, "%.2f%%", percent);
    else
        table_text(table, "");
    table_tint(table, percent >= HOT_PERCENT ? TINT_RED : percent >= WARM_PERCENT ? TINT_YELLOW : TINT_NONE);
}

void table_tint(struct table *table, enum tint tint)
{
    if (!table->failed)
        table->cells.items[table->cells.count - 1].tint = tint;
}

/* The last text column names the row, so it counts as half as wide when one must give way. */
static struct table_column *widest_text(const struct table *table)
{
    struct table_column *widest = NULL;
    size_t most = 0;
    VEC_EACH (column, &table->columns) {
        const bool is_last = column == &table->columns.items[table->columns.count - 1];
        const size_t width = is_last ? column->width : 2 * column->width;
        if (column->kind == COLUMN_TEXT && column->width > NARROWEST_TEXT && width > most) {
            widest = column;
            most = width;
        }
    }
    return widest;
}

static void fit_columns(struct table *table, size_t limit)
{
    size_t total = 0;
    VEC_EACH (column, &table->columns) {
        column->width = MIN_OF(column->width, limit ? limit : WIDEST_PADDING);
        total += column->width + GAP;
    }
    for (struct table_column *widest; limit && total > limit && (widest = widest_text(table)); total--)
        widest->width--;
}

/* Spaces are owed rather than printed, so that no line ends in any. */
static void print_row(const struct table *table, const struct terminal *terminal,
                      const struct table_cell *cell)
{
    size_t owed = GAP;
    size_t left = terminal->width ? terminal->width : SIZE_MAX;
    VEC_EACH (column, &table->columns) {
        const char *text = (const char *)table->text.data + cell->start;
        const size_t padding = column->width - MIN_OF(text_columns(text), column->width);
        owed += column->kind == COLUMN_NUMBER ? padding : 0;
        if (*text && owed < left) {
            fprintf(terminal->out, "%*s", (int)owed, "");
            left -= owed;
            owed = 0;
            if (cell->tint)
                terminal_tint(terminal, cell->tint);
            left -= terminal_put(terminal, text, terminal->width ? MIN_OF(column->width, left) : left);
            if (cell->tint)
                terminal_tint(terminal, TINT_NONE);
        }
        owed += GAP + (column->kind == COLUMN_TEXT ? padding : 0);
        cell++;
    }
    fputc('\n', terminal->out);
}

static void print_csv_row(const struct table *table, FILE *out, const struct table_cell *cells)
{
    for (size_t i = 0; i < table->columns.count; i++)
        fprintf(out, "%s%c", (const char *)table->text.data + cells[i].start,
                i + 1 < table->columns.count ? ',' : '\n');
}

enum status table_print(struct table *table, const struct terminal *terminal, const char *title,
                        struct error *error)
{
    const bool failed = table->failed;
    if (title && !table->is_csv && !failed) {
        fputc('\n', terminal->out);
        terminal_line(terminal, TINT_BOLD, 0, "%s", title);
    }
    fit_columns(table, terminal->width);
    for (size_t at = 0; !failed && at < table->cells.count && !ferror(terminal->out);
         at += table->columns.count) {
        if (table->is_csv)
            print_csv_row(table, terminal->out, &table->cells.items[at]);
        else
            print_row(table, terminal, &table->cells.items[at]);
    }
    table_free(table);
    return failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

void table_free(struct table *table)
{
    VEC_FREE(&table->columns);
    VEC_FREE(&table->cells);
    buffer_free(&table->text);
    *table = (struct table){0};
}
