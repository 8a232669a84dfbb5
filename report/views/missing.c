/* The files that would add most to a profile if the host had them. */
#include "report/profile/keyed_sums.h"
#include "report/text/table.h"
#include "report/views/info.h"

static bool is_cut_for_want_of_tables(const struct stack *stack)
{
    return stack->depth == 1 && (stack->cut == CUT_NO_FILE || stack->cut == CUT_NO_RULES);
}

/* A copy of the catalog's stacks, each labelled with the image that its frame lacks, or 0. */
static bool label_by_lack(struct call_tree *tree, const struct catalog *catalog)
{
    if (!VEC_EXTEND_TO(tree, catalog->stacks.count))
        return false;
    for (stack_id id = CUT_LIMIT; id < catalog->stacks.count; id++) {
        const struct stack *stack = &catalog->stacks.items[id];
        const struct frame *frame = &catalog->frames.items[stack->frame];
        const bool lacks =
            !catalog->functions.items[frame->function].name || is_cut_for_want_of_tables(stack);
        tree->items[id] = (struct call_node){.parent = stack->parent, .label = lacks ? frame->image : 0};
    }
    return true;
}

/* A row's sums are the samples that were taken in its image, and all that have a frame there. */
static bool count_samples(struct info *info, const struct call_tree *tree, const bool *outermost,
                          uint64_t *samples)
{
    struct keyed_sums images = {0};
    VEC_EACH (weight, &info->profile.weights)
        if (info->profile.unfiltered.items[weight->event_type].samples)
            samples[weight->stack] += weight->amount.samples;
    for (node_id node = 1; node < tree->count; node++)
        KEYED_SUMS_ADD(&images, {tree->items[node].label}, {samples[node]});
    call_tree_sum(tree, samples);
    for (node_id node = 1; node < tree->count; node++)
        if (outermost[node])
            KEYED_SUMS_ADD(&images, {tree->items[node].label}, {0, samples[node]});
    keyed_sums_sort(&images, 1);
    VEC_EACH (row, &images) {
        struct image *image = image_set_get(info->profile.inputs.catalog.images, row->key[0]);
        if (image && row->sums[1])
            images.failed |=
                !VEC_PUSH(&info->missing, (struct missing_file){image, row->sums[1], row->sums[0]});
    }
    keyed_sums_free(&images);
    return !images.failed;
}

bool info_find_missing(struct info *info)
{
    const struct catalog *catalog = &info->profile.inputs.catalog;
    const size_t image_count = (size_t)image_set_count(catalog->images) + 1;
    struct call_tree tree = {0};
    uint64_t *samples = calloc(catalog->stacks.count, sizeof *samples);
    bool *outermost =
        samples && label_by_lack(&tree, catalog) ? call_tree_outermost(&tree, NULL, image_count) : NULL;
    const bool ok = outermost && count_samples(info, &tree, outermost, samples);
    free(outermost);
    free(samples);
    call_tree_free(&tree);
    return ok;
}

const char *missing_file_state(const struct missing_file *missing)
{
    if (missing->image->identity.kind == IMAGE_JIT)
        return "needs a perf map";
    const struct image_files files = image_files(missing->image);
    if (files.has_symbols)
        return "has gaps";
    if (files.refused && !files.debug_file && !files.file)
        return "wrong build found";
    if (missing->image->identity.kind == IMAGE_KERNEL && !files.file)
        return "needs vmlinux";
    return files.file ? "stripped" : "not found";
}

enum status info_print_missing(const struct terminal *terminal, const struct info *info, struct error *error)
{
    if (!info->missing.count) {
        terminal_line(terminal, TINT_NONE, 0, "No file is missing: every frame in a file has a name.");
        return STATUS_OK;
    }
    terminal_line(terminal, TINT_BOLD, 0,
                  "Files that lack names or unwind tables, by their share of samples");
    struct table table = {0};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Total", "Self", "Build ID");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "State", "Path on the device");
    VEC_EACH (missing, &info->missing) {
        const struct image_identity *identity = &missing->image->identity;
        char build_id[BUILD_ID_TEXT_SIZE];
        table_percent(&table, missing->samples, info->profile.quality.samples);
        table_percent(&table, missing->own_samples, info->profile.quality.samples);
        table_text(&table, identity->build_id.size ? build_id_format(&identity->build_id, build_id) : "-");
        table_text(&table, missing_file_state(missing));
        table_text(&table, identity->path);
    }
    /* Build IDs and paths are there to be copied, so they are never shortened. */
    TRY(table_print(&table, &(struct terminal){terminal->out, .has_colour = terminal->has_colour}, NULL,
                    error));
    terminal_line(
        terminal, TINT_NONE, 0,
        "Put their unstripped builds or debug files in a folder, and give it with --debug-dir; or give a "
        "copy of the device's root with --symfs.");
    return STATUS_OK;
}
