/* What a report on the heap opens with: the peak, what stayed live, what kept growing, and the resident size.
 */
#include "report/views/stalls.h"
#include "report/views/views.h"

#include <math.h>

enum {
    STACKS_SHOWN = 5,
    /* These index the sums of a path. */
    BYTES = 0,
    BLOCKS,
    VARIANCE_IN_KIB,
    BYTES_A_SECOND
};

struct summary {
    const struct terminal *terminal;
    struct profile *profile;
    size_t rows;
    node_id *nodes; /* by site; 0 for one that the filters leave out */
};

struct short_text margin_text(double variance)
{
    struct short_text text = {""};
    if (variance >= 1)
        snprintf(text.text, sizeof text.text, "+-%.20s", bytes_text(2 * sqrt(variance)).text);
    return text;
}

static void add_sites(const struct summary *summary, struct keyed_sums *paths, enum heap_measure measure,
                      bool of_mappings)
{
    const struct heap *heap = &summary->profile->heap;
    for (size_t i = 0; i < heap->sites.count; i++) {
        const struct heap_amount amount = heap->sites.items[i].amounts[measure];
        if (summary->nodes[i] && amount.bytes && heap->sites.items[i].is_mapping == of_mappings)
            KEYED_SUMS_ADD(
                paths, .key = {summary->nodes[i]},
                .sums = {amount.bytes, (uint64_t)(amount.blocks + 0.5), (uint64_t)(amount.variance / KIB)});
    }
    keyed_sums_sort(paths, BYTES);
}

/* Prints and frees the paths. Each shows its allocating function first, since a narrow terminal cuts the end.
 */
static enum status print_paths(const struct summary *summary, struct keyed_sums *paths, const char *title,
                               struct error *error)
{
    const bool has_margins = paths->total.sums[VARIANCE_IN_KIB];
    const bool has_rates = paths->total.sums[BYTES_A_SECOND];
    struct table table = {.failed = paths->failed};
    struct buffer text = {0};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Bytes", has_margins ? "Margin" : "",
                  has_rates ? "A second" : "Blocks");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Function, then its callers");
    for (size_t i = 0; i < MIN_OF(paths->count, summary->rows); i++) {
        const uint64_t *sums = paths->items[i].sums;
        table_text(&table, bytes_text((double)sums[BYTES]).text);
        table_text(&table, margin_text((double)sums[VARIANCE_IN_KIB] * KIB).text);
        table_text(&table,
                   has_rates ? bytes_text((double)sums[BYTES_A_SECOND]).text : count_text(sums[BLOCKS]).text);
        text.size = 0;
        path_append_callers(&text, summary->profile, paths->items[i].key[0]);
        table_text(&table, buffer_string(&text));
    }
    table.failed |= text.failed;
    buffer_free(&text);
    const size_t count = paths->count;
    keyed_sums_free(paths);
    if (!count) {
        table_free(&table);
        return STATUS_OK;
    }
    TRY(table_print(&table, summary->terminal, title, error));
    if (count > summary->rows)
        terminal_more(summary->terminal, count - summary->rows);
    return STATUS_OK;
}

/* One path's live bytes over time. The last twentieth does not count, since a program may free all at its
 * end. */
struct growth {
    uint64_t live;
    uint64_t most;
    uint32_t reached[3]; /* the step, plus 1, at which it first had a tenth, a half and nine tenths of that */
    bool has_shrunk;
};

static void follow_growth(const struct summary *summary, struct growth *paths, uint64_t *of_sites,
                          uint32_t end, bool knows_most)
{
    static const unsigned tenths[] = {1, 5, 9};
    const struct heap *heap = &summary->profile->heap;
    const struct heap_step *steps = heap->steps.items;
    memset(of_sites, 0, heap->sites.count * sizeof *of_sites);
    for (size_t i = 0; i < heap->steps.count && steps[i].number < end; i++) {
        struct growth *path = &paths[summary->nodes[steps[i].site]];
        const uint64_t live = steps[i].has_exited ? 0 : steps[i].live;
        path->live += live - of_sites[steps[i].site];
        of_sites[steps[i].site] = live;
        path->most = knows_most ? path->most : MAX_OF(path->most, path->live);
        for (size_t level = 0; knows_most && level < COUNT_OF(tenths); level++) {
            if (!path->reached[level] && path->live >= path->most / 10 * tenths[level] && path->live)
                path->reached[level] = steps[i].number + 1;
            path->has_shrunk |= path->reached[level] && path->live < path->most / 20 * tenths[level];
        }
    }
}

/* A path keeps growing if it takes a good part of the run to fill, in more than one leap, and never gives
 * half back. */
static bool find_growing(const struct summary *summary, struct keyed_sums *growing)
{
    const struct heap *heap = &summary->profile->heap;
    if (!heap->steps.count)
        return true;
    const uint32_t first = heap->steps.items[0].number;
    const uint32_t length = heap->steps.items[heap->steps.count - 1].number + 1 - first;
    const size_t count = summary->profile->tree.count;
    struct growth *paths = calloc(count, sizeof *paths);
    uint64_t *of_sites = calloc(heap->sites.count, sizeof *of_sites);
    for (int pass = 0; paths && of_sites && pass < 2; pass++) {
        for (size_t node = 0; node < count; node++)
            paths[node].live = 0;
        follow_growth(summary, paths, of_sites, first + length - length / 20 - 1, pass);
    }
    for (node_id node = 1; paths && of_sites && node < count; node++) {
        const struct growth *path = &paths[node];
        const uint32_t spread = path->reached[2] - path->reached[0];
        const uint32_t shorter_half =
            MIN_OF(path->reached[1] - path->reached[0], path->reached[2] - path->reached[1]);
        if (path->reached[2] && !path->has_shrunk && spread > length / 3 && shorter_half > length / 12)
            KEYED_SUMS_ADD(
                growing, .key = {node},
                .sums = {[BYTES] = path->most,
                         [BYTES_A_SECOND] = 1 + (uint64_t)(0.8 * (double)path->most * NS_PER_SECOND / spread /
                                                           (double)heap->step_length)});
    }
    const bool has_memory = paths && of_sites;
    free(paths);
    free(of_sites);
    return has_memory;
}

static enum status print_live(const struct summary *summary, struct keyed_sums *live, struct error *error)
{
    struct keyed_sums growing = {0};
    struct keyed_sums settled = {0};
    growing.failed = !find_growing(summary, &growing);
    VEC_EACH (row, live) {
        struct keyed_row *same = NULL;
        VEC_EACH (other, &growing)
            same = other->key[0] == row->key[0] ? other : same;
        if (!same) {
            keyed_sums_add(&settled, row);
            continue;
        }
        same->sums[BYTES] = MAX_OF(same->sums[BYTES], row->sums[BYTES]);
        same->sums[VARIANCE_IN_KIB] = row->sums[VARIANCE_IN_KIB];
        growing.total.sums[VARIANCE_IN_KIB] += row->sums[VARIANCE_IN_KIB];
    }
    keyed_sums_sort(&growing, BYTES);
    if (!growing.count)
        terminal_line(summary->terminal, TINT_NONE, 2, "No stack kept growing.");
    const enum status status = print_paths(summary, &growing, "Kept growing", error);
    const enum status later = print_paths(summary, &settled, "Filled once, and live at the end", error);
    return status == STATUS_OK ? later : status;
}

static void print_total(const struct summary *summary, const char *what, const struct keyed_sums *paths,
                        const char *remark)
{
    const uint64_t *sums = paths->total.sums;
    const struct short_text margin = margin_text((double)sums[VARIANCE_IN_KIB] * KIB);
    const bool is_exact = summary->profile->heap.interval == 1;
    terminal_line(summary->terminal, TINT_NONE, 4, "  %-17s%s%s%s%s in %s%s block%s%s", what,
                  is_exact ? count_text(sums[BYTES]).text : bytes_text((double)sums[BYTES]).text,
                  is_exact ? " bytes" : "", *margin.text ? " " : "", margin.text, is_exact ? "" : "about ",
                  count_text(sums[BLOCKS]).text, plural(sums[BLOCKS]), remark);
}

/* Leaks of processes that came and went can add up to more than was ever live at once. */
static bool has_earlier_exits(const struct heap *heap)
{
    const struct heap_step *first_exit = NULL;
    VEC_EACH (step, &heap->steps) {
        if (first_exit && !step->has_exited && step->number > first_exit->number)
            return true;
        first_exit = !first_exit && step->has_exited ? step : first_exit;
    }
    return false;
}

static void print_resident(const struct summary *summary)
{
    const struct resident_size *size = &summary->profile->heap.resident;
    const uint64_t whole = size->anonymous + size->stacks + size->files;
    const uint64_t explained = MIN_OF(size->heap, size->anonymous);
    if (!whole)
        return;
    struct buffer process = {0};
    thread_append_text(&process, &summary->profile->inputs.catalog, size->thread);
    fputc('\n', summary->terminal->out);
    terminal_line(summary->terminal, TINT_BOLD, 2, "Resident: %s in %s, at the largest reading (+%.3f s)",
                  bytes_text((double)whole).text, buffer_string(&process),
                  (double)size->time / NS_PER_SECOND);
    buffer_free(&process);
    terminal_line(summary->terminal, TINT_NONE, 13, "  %9s  heap (%.0f%%)%s",
                  bytes_text((double)explained).text, percent_of((double)explained, (double)whole),
                  size->heap > explained ? "; more was allocated, but is not in memory" : "");
    terminal_line(summary->terminal, TINT_NONE, 13,
                  "  %9s  other anonymous memory: mappings, static data, and what the allocator keeps",
                  bytes_text((double)(size->anonymous - explained)).text);
    terminal_line(summary->terminal, TINT_NONE, 13, "  %9s  files and shared memory",
                  bytes_text((double)size->files).text);
    terminal_line(summary->terminal, TINT_NONE, 13, "  %9s  stacks", bytes_text((double)size->stacks).text);
}

static enum status print_summary(const struct summary *summary, struct keyed_sums *paths, struct error *error)
{
    const struct heap *heap = &summary->profile->heap;
    char moment[48];
    snprintf(moment, sizeof moment, ", at +%.3f s", (double)heap->peak_time / NS_PER_SECOND);
    fputc('\n', summary->terminal->out);
    if (heap->interval == 1)
        terminal_line(summary->terminal, TINT_BOLD, 0, "Heap, from every block");
    else
        terminal_line(summary->terminal, TINT_BOLD, 0, "Heap, from a sample in every %s, with 95%% margins",
                      bytes_text((double)heap->interval).text);
    print_total(summary, "Peak", &paths[HEAP_PEAK],
                summary->profile->inputs.files.count > 1 ? ", over all recordings' own peaks" : moment);
    print_total(summary, "Live at the end", &paths[HEAP_LIVE],
                has_earlier_exits(heap) ? ", with what processes had not freed when they exited" : "");
    print_total(summary, "Allocated in all", &paths[HEAP_TOTAL], "");
    if (!heap->has_changes)
        terminal_line(summary->terminal, TINT_YELLOW, 2,
                      "No allocation was sampled, which does not show that there is no leak: the program may "
                      "have an allocator of its own, as "
                      "Go has, or allocate too little for this rate; try --heap=1, or -e page-faults.");
    else
        TRY(print_live(summary, &paths[HEAP_LIVE], error));
    TRY(print_paths(summary, &paths[HEAP_PEAK], "Live at the peak", error));
    TRY(print_paths(summary, &paths[HEAP_TOTAL], "Allocated most", error));
    print_resident(summary);
    return print_paths(summary, &paths[HEAP_MEASURE_COUNT],
                       "Large anonymous mappings, whether or not they are resident or were unmapped", error);
}

enum status heap_summary_print(const struct terminal *terminal, struct profile *profile, size_t rows,
                               struct error *error)
{
    const struct heap *heap = &profile->heap;
    const struct summary summary = {terminal, profile, rows ? rows : STACKS_SHOWN,
                                    calloc(heap->sites.count + 1, sizeof(node_id))};
    if (!summary.nodes)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < heap->sites.count; i++) {
        const node_id node = call_tree_of_stack(&profile->tree, &profile->labels, heap->sites.items[i].stack);
        summary.nodes[i] =
            filter_passes_path(&profile->filter, &profile->tree, &profile->labels, node) ? node : 0;
    }
    struct keyed_sums paths[HEAP_MEASURE_COUNT + 1] = {0};
    for (enum heap_measure measure = 0; measure <= HEAP_MEASURE_COUNT; measure++)
        add_sites(&summary, &paths[measure], MIN_OF(measure, HEAP_TOTAL), measure == HEAP_MEASURE_COUNT);
    const enum status status =
        profile->tree.failed ? FAIL_NO_MEMORY(error) : print_summary(&summary, paths, error);
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        keyed_sums_free(&paths[i]);
    free(summary.nodes);
    return status;
}
