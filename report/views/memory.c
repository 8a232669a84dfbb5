/* Memory samples: where loads and stores were served, how long they took, and by which code and data. */
#include "report/text/sample_text.h"
#include "report/views/views.h"

#include <inttypes.h>

enum {
    SAMPLES,
    LATENCY,
    TIMED, /* the samples that have a latency */
    CACHE_LINE_SIZE = 64
};

static uint64_t field(const struct sample_detail *detail, enum sample_field index)
{
    return detail->field_mask & BIT(index) ? detail->fields[index] : 0;
}

void memory_note_sample(struct details *details, const struct event *event)
{
    const struct catalog *catalog = &details->profile->inputs.catalog;
    const struct sample_detail *detail = event->sample.detail;
    const uint64_t latency = field(detail, FIELD_LATENCY);
    const uint64_t address = field(detail, FIELD_ADDRESS);
    const uint64_t source = field(detail, FIELD_DATA_SOURCE);
    /* Bits 1 to 4 tell the operation. Events that touch no memory are sampled with none of them. */
    if (!address && !latency && !bit_field(source, 1, 4))
        return;
    details->has_accesses = true;
    if (!details->keeps_accesses)
        return;
    struct keyed_row row = {{catalog->stacks.items[event->sample.stack].frame, source},
                            {1, latency, latency != 0}};
    keyed_sums_add(&details->accesses, &row);
    row.key[0] = catalog->threads.items[event->thread].pid;
    row.key[1] = address - address % CACHE_LINE_SIZE;
    if (address)
        keyed_sums_add(&details->cache_lines, &row);
}

struct memory_view {
    const struct terminal *terminal;
    struct details *details;
    struct keyed_row all;
    size_t rows;
    struct buffer text;
};

static void add_columns(struct table *table, const struct memory_view *view)
{
    table_column(table, "Share", COLUMN_NUMBER);
    table_column(table, "Samples", COLUMN_NUMBER);
    if (view->all.sums[TIMED]) {
        table_column(table, "Of latency", COLUMN_NUMBER);
        table_column(table, "Mean cycles", COLUMN_NUMBER);
    }
}

static void add_sums(struct table *table, const struct memory_view *view, const uint64_t *sums)
{
    table_percent(table, sums[SAMPLES], view->all.sums[SAMPLES]);
    table_count(table, sums[SAMPLES]);
    if (view->all.sums[TIMED]) {
        table_percent(table, sums[LATENCY], view->all.sums[LATENCY]);
        table_count(table, sums[TIMED] ? (sums[LATENCY] + sums[TIMED] / 2) / sums[TIMED] : 0);
    }
}

static string_id aspect_text(struct memory_view *view, uint64_t source, enum access_aspect aspect)
{
    view->text.size = 0;
    access_append(&view->text, source, aspect);
    return catalog_string(&view->details->profile->inputs.catalog, buffer_bytes(&view->text));
}

/* Prints nothing when no sample tells about the aspect. */
static enum status print_aspect(struct memory_view *view, enum access_aspect aspect, struct error *error)
{
    struct keyed_sums kinds = {0};
    bool is_told = false;
    VEC_EACH (access, &view->details->accesses) {
        struct keyed_row row = *access;
        row.key[0] = aspect_text(view, access->key[1], aspect);
        row.key[1] = 0;
        is_told |= row.key[0] != 0;
        keyed_sums_add(&kinds, &row);
    }
    keyed_sums_sort(&kinds, LATENCY);
    struct table table = {.failed = kinds.failed};
    if (is_told) {
        fputc('\n', view->terminal->out);
        add_columns(&table, view);
        table_column(&table, access_aspect_name(aspect), COLUMN_TEXT);
    }
    for (size_t i = 0; is_told && i < kinds.count; i++) {
        add_sums(&table, view, kinds.items[i].sums);
        table_text(&table, kinds.items[i].key[0]
                               ? catalog_text(&view->details->profile->inputs.catalog, kinds.items[i].key[0])
                               : "-");
    }
    keyed_sums_free(&kinds);
    return table_print(&table, view->terminal, NULL, error);
}

static enum status print_code(struct memory_view *view, struct error *error)
{
    struct profile *profile = view->details->profile;
    struct keyed_sums places = {0};
    VEC_EACH (access, &view->details->accesses) {
        struct keyed_row row = *access;
        row.key[0] = label_of_frame(&profile->labels, access->key[0]);
        row.key[1] = aspect_text(view, access->key[1], ACCESS_LEVEL);
        keyed_sums_add(&places, &row);
    }
    keyed_sums_sort(&places, LATENCY);
    struct table table = {.failed =
                              places.failed || profile->labels.failed || profile->inputs.catalog.failed};
    add_columns(&table, view);
    table_column(&table, "Level", COLUMN_TEXT);
    table_column(&table, "Library", COLUMN_TEXT);
    table_column(&table, "Function", COLUMN_TEXT);
    for (size_t i = 0; i < MIN_OF(places.count, view->rows); i++) {
        const struct keyed_row *row = &places.items[i];
        add_sums(&table, view, row->sums);
        table_text(&table, catalog_text(&profile->inputs.catalog, row->key[1]));
        table_text(&table, profile->labels.items[row->key[0]].library);
        table_text(&table, profile->labels.items[row->key[0]].text);
    }
    keyed_sums_free(&places);
    return table_print(&table, view->terminal, "By code", error);
}

static enum status print_data(struct memory_view *view, struct error *error)
{
    struct keyed_sums *lines = &view->details->cache_lines;
    struct table table = {.failed = lines->failed};
    keyed_sums_sort(lines, LATENCY);
    add_columns(&table, view);
    table_column(&table, "Process", COLUMN_NUMBER);
    table_column(&table, "Address", COLUMN_NUMBER);
    for (size_t i = 0; i < MIN_OF(lines->count, view->rows); i++) {
        add_sums(&table, view, lines->items[i].sums);
        table_cell(&table, "%" PRIu64, lines->items[i].key[0]);
        table_cell(&table, "0x%" PRIx64, lines->items[i].key[1]);
    }
    return table_print(&table, view->terminal, "By data, in lines of 64 bytes", error);
}

static enum status print_tables(struct memory_view *view, struct error *error)
{
    fputc('\n', view->terminal->out);
    terminal_line(view->terminal, TINT_BOLD, 0, "Memory accesses: %s sample%s",
                  count_text(view->all.sums[SAMPLES]).text, plural(view->all.sums[SAMPLES]));
    for (enum access_aspect aspect = 0; aspect < ACCESS_ASPECT_COUNT; aspect++)
        TRY(print_aspect(view, aspect, error));
    TRY(print_code(view, error));
    return view->details->cache_lines.count ? print_data(view, error) : STATUS_OK;
}

enum status memory_print(const struct terminal *terminal, struct details *details, size_t rows,
                         struct error *error)
{
    if (details->accesses.failed)
        return FAIL_NO_MEMORY(error);
    struct memory_view view = {terminal, details, .rows = rows ? rows : SIZE_MAX};
    VEC_EACH (access, &details->accesses)
        for (size_t i = 0; i < SUMS_PER_ROW; i++)
            view.all.sums[i] += access->sums[i];
    const enum status status = print_tables(&view, error);
    buffer_free(&view.text);
    return status;
}
