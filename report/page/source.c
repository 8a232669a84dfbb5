/* The text around the sampled lines of the hot functions. */
#include "report/annotate/source_file.h"
#include "report/page/page.h"
#include "report/profile/keyed_sums.h"

enum {
    CONTEXT_LINES = 3,
    HOT_SHARE = 200 /* a function is hot if it is on the stack for one part in this many of some event */
};

/* Marks the functions that are hot in one event. `totals` has room for the nodes, and then the labels. */
static void mark_hot(const struct profile *profile, uint32_t event_type, const bool *is_outermost,
                     uint64_t *totals, bool *is_hot)
{
    const struct call_tree *tree = &profile->tree;
    uint64_t *of_functions = totals + tree->count;
    memset(totals, 0, (tree->count + profile->labels.count) * sizeof *totals);
    VEC_EACH (weight, &profile->weights)
        totals[weight->node] += weight->event_type == event_type ? weight->amount.period : 0;
    call_tree_sum(tree, totals);
    for (node_id node = 1; node < tree->count; node++)
        of_functions[profile->labels.items[tree->items[node].label].function] +=
            is_outermost[node] ? totals[node] : 0;
    for (label_id id = 0; id < profile->labels.count; id++)
        is_hot[id] |= of_functions[id] > totals[0] / HOT_SHARE;
}

/* Each row's key is a file's hash and a line, and its first sum a label that has them. */
static void list_hot_lines(const struct profile *profile, struct keyed_sums *lines)
{
    uint64_t *totals = calloc(profile->tree.count + profile->labels.count, sizeof *totals);
    bool *is_hot = calloc(profile->labels.count, sizeof *is_hot);
    uint32_t *functions = calloc(profile->labels.count, sizeof *functions);
    for (label_id id = 0; functions && id < profile->labels.count; id++)
        functions[id] = profile->labels.items[id].function;
    bool *is_outermost =
        functions ? call_tree_outermost(&profile->tree, functions, profile->labels.count) : NULL;
    lines->failed = !totals || !is_hot || !is_outermost;
    for (uint32_t type = 0; totals && is_hot && is_outermost && type < profile->totals.count; type++)
        mark_hot(profile, type, is_outermost, totals, is_hot);
    free(functions);
    free(is_outermost);
    for (label_id id = 0; is_hot && id < profile->labels.count; id++) {
        const struct label *label = &profile->labels.items[id];
        if (!label->line || !is_hot[label->function])
            continue;
        const size_t row =
            KEYED_SUMS_ADD(lines, .key = {hash_bytes(bytes_of_string(label->file)), label->line});
        if (!lines->failed)
            lines->items[row].sums[0] = id;
    }
    free(totals);
    free(is_hot);
    keyed_sums_sort_by_key(lines);
}

static void put_line(void *context, const struct keyed_row *row, uint64_t number, struct bytes text)
{
    (void)row;
    struct page *page = context;
    struct buffer shown = {0};
    source_append_line(&shown, text);
    json_array(&page->json, NULL);
    json_uint(&page->json, NULL, number);
    json_string(&page->json, NULL, buffer_string(&shown));
    json_end(&page->json);
    page->columns.failed |= shown.failed;
    buffer_free(&shown);
}

/* Gives whether the file was there. */
static bool put_file(struct page *page, const struct keyed_row *rows, const struct keyed_row *end)
{
    const struct label *label = &page->profile->labels.items[rows->sums[0]];
    struct source_file file = source_file_open(page->profile, label);
    json_object(&page->json, NULL);
    json_string(&page->json, "path", label->file);
    json_array(&page->json, "lines");
    const bool is_short = source_file_visit(&file, rows, end, CONTEXT_LINES, put_line, page) < end;
    json_end(&page->json);
    json_string(&page->json, "doubt", source_file_doubt(&file, is_short));
    json_end(&page->json);
    source_file_close(&file);
    return file.is_found;
}

size_t page_put_source(struct page *page)
{
    struct keyed_sums lines = {0};
    list_hot_lines(page->profile, &lines);
    size_t found = 0;
    json_array(&page->json, "sources");
    for (size_t first = 0, end = 0; first < lines.count; first = end) {
        while (end < lines.count && lines.items[end].key[0] == lines.items[first].key[0])
            end++;
        found += put_file(page, lines.items + first, lines.items + end);
    }
    json_end(&page->json);
    page->columns.failed |= lines.failed;
    keyed_sums_free(&lines);
    return found;
}
