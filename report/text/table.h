/* Rows of cells, printed in columns or as CSV. Cells are given raw and escaped here. A zeroed table is
 * empty: add the columns, then the cells, row by row. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "report/text/terminal.h"

enum column_kind {
    COLUMN_NUMBER, /* aligned right, never shortened */
    COLUMN_TEXT,   /* aligned left; the widest give way on a narrow terminal */
};

struct table {
    bool is_csv; /* set before adding anything */
    VEC(struct table_column) columns;
    VEC(struct table_cell) cells;
    struct buffer text;
    bool failed;
};

/* Adds a column for each title. */
#define TABLE_COLUMNS(table, kind, ...) table_columns(table, kind, (const char *const[]){__VA_ARGS__, NULL})
void table_columns(struct table *table, enum column_kind kind, const char *const *titles);

void table_text(struct table *table, const char *text);
void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
void table_count(struct table *table, uint64_t count);
/* The cell is tinted by how hot it is. It is blank, outside CSV, when `part` is 0. */
void table_percent(struct table *table, double part, double whole);
/* Tints the cell that was added last. */
void table_tint(struct table *table, enum tint tint);

/* Prints the title, if there is one, and the table, and then frees it. */
enum status table_print(struct table *table, const struct terminal *terminal, const char *title,
                        struct error *error);
/* Frees one that is not printed. */
void table_free(struct table *table);
