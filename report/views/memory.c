/* Memory samples: where loads and stores were served, how long they took, and by which code and data. */
#include "report/text/sample_text.h"
#include "report/views/views.h"

#include <inttypes.h>

enum {
    SAMPLES,
    LATENCY,
    TIMED /* the samples that have a latency */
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

static void add_columns(struct table *table, const struct detail_view *view)
{
    TABLE_COLUMNS(table, COLUMN_NUMBER, "Share", "Samples");
    if (view->all.sums[TIMED])
        TABLE_COLUMNS(table, COLUMN_NUMBER, "Of latency", "Mean cycles");
}

static void add_sums(struct table *table, const struct detail_view *view, const uint64_t *sums)
{
    table_percent(table, sums[SAMPLES], view->all.sums[SAMPLES]);
    table_count(table, sums[SAMPLES]);
    if (view->all.sums[TIMED]) {
        table_percent(table, sums[LATENCY], view->all.sums[LATENCY]);
        table_count(table, sums[TIMED] ? (sums[LATENCY] + sums[TIMED] / 2) / sums[TIMED] : 0);
    }
}

static string_id aspect_text(const struct detail_view *view, uint64_t source, enum access_aspect aspect)
{
    struct buffer text = {0};
    access_append(&text, source, aspect);
    const string_id id = catalog_string(&view->details->profile->inputs.catalog, buffer_bytes(&text));
    buffer_free(&text);
    return id;
}

enum status details_print_kinds(const struct detail_view *view, struct keyed_sums *kinds, size_t by,
                                const char *title, struct error *error)
{
    const struct catalog *catalog = &view->details->profile->inputs.catalog;
    const bool is_told = kinds->count > 1 || (kinds->count && kinds->items[0].key[1]);
    struct table table = {.failed = kinds->failed};
    keyed_sums_sort(kinds, by);
    if (is_told) {
        fputc('\n', view->terminal->out);
        view->add_columns(&table, view);
        TABLE_COLUMNS(&table, COLUMN_TEXT, title);
        VEC_EACH (kind, kinds) {
            view->add_sums(&table, view, kind->sums);
            table_text(&table, kind->key[1] ? catalog_text(catalog, kind->key[1]) : "-");
        }
    }
    keyed_sums_free(kinds);
    return table_print(&table, view->terminal, NULL, error);
}

/* The accesses added up by the text of one aspect and, if asked, by their function's label. */
static struct keyed_sums regroup(const struct detail_view *view, enum access_aspect aspect, bool by_label)
{
    struct keyed_sums groups = {0};
    VEC_EACH (access, &view->details->accesses) {
        struct keyed_row row = *access;
        row.key[0] = by_label ? label_of_frame(&view->details->profile->labels, access->key[0]) : 0;
        row.key[1] = aspect_text(view, access->key[1], aspect);
        keyed_sums_add(&groups, &row);
    }
    return groups;
}

static enum status print_code(const struct detail_view *view, struct error *error)
{
    struct profile *profile = view->details->profile;
    struct keyed_sums places = regroup(view, ACCESS_LEVEL, true);
    keyed_sums_sort(&places, LATENCY);
    struct table table = {.failed =
                              places.failed || profile->labels.failed || profile->inputs.catalog.failed};
    add_columns(&table, view);
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Level", "Library", "Function");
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

static enum status print_data(const struct detail_view *view, struct error *error)
{
    struct keyed_sums *lines = &view->details->cache_lines;
    struct table table = {.failed = lines->failed};
    keyed_sums_sort(lines, LATENCY);
    add_columns(&table, view);
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Process", "Address");
    for (size_t i = 0; i < MIN_OF(lines->count, view->rows); i++) {
        add_sums(&table, view, lines->items[i].sums);
        table_cell(&table, "%" PRIu64, lines->items[i].key[0]);
        table_cell(&table, "0x%" PRIx64, lines->items[i].key[1]);
    }
    return table_print(&table, view->terminal, "By data, in lines of 64 bytes", error);
}

enum status memory_print(const struct terminal *terminal, struct details *details, size_t rows,
                         struct error *error)
{
    if (details->accesses.failed)
        return FAIL_NO_MEMORY(error);
    const struct detail_view view = {terminal,    details,  rows ? rows : SIZE_MAX,
                                     add_columns, add_sums, details->accesses.total};
    fputc('\n', terminal->out);
    terminal_line(terminal, TINT_BOLD, 0, "Memory accesses: %s sample%s",
                  count_text(view.all.sums[SAMPLES]).text, plural(view.all.sums[SAMPLES]));
    for (enum access_aspect aspect = 0; aspect < ACCESS_ASPECT_COUNT; aspect++) {
        struct keyed_sums kinds = regroup(&view, aspect, false);
        TRY(details_print_kinds(&view, &kinds, LATENCY, access_aspect_name(aspect), error));
    }
    TRY(print_code(&view, error));
    return details->cache_lines.count ? print_data(&view, error) : STATUS_OK;
}
