/* The files that would add most to a profile if the host had them. */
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

static int most_samples_first(const void *left, const void *right)
{
    const struct missing_file *a = left;
    const struct missing_file *b = right;
    if (a->samples != b->samples)
        return COMPARE(b->samples, a->samples);
    return a->own_samples != b->own_samples ? COMPARE(b->own_samples, a->own_samples)
                                            : COMPARE(a->image->id, b->image->id);
}

static void count_samples(struct info *info, const struct call_tree *tree, const bool *outermost,
                          uint64_t *samples)
{
    struct missing_file *files = info->missing.items;
    VEC_EACH (weight, &info->profile.weights) {
        if (!info->profile.unfiltered.items[weight->event_type].samples)
            continue;
        samples[weight->stack] += weight->amount.samples;
        files[tree->items[weight->stack].label].own_samples += weight->amount.samples;
    }
    call_tree_sum(tree, samples);
    for (node_id node = 1; node < tree->count; node++)
        files[tree->items[node].label].samples += outermost[node] ? samples[node] : 0;
    size_t kept = 0;
    for (uint32_t id = 1; id < info->missing.count; id++) {
        files[id].image = image_set_get(info->profile.inputs.catalog.images, id);
        if (files[id].samples)
            files[kept++] = files[id];
    }
    info->missing.count = kept;
    VEC_SORT(&info->missing, most_samples_first);
}

bool info_find_missing(struct info *info)
{
    const struct catalog *catalog = &info->profile.inputs.catalog;
    const size_t image_count = (size_t)image_set_count(catalog->images) + 1;
    struct call_tree tree = {0};
    uint64_t *samples = calloc(catalog->stacks.count, sizeof *samples);
    bool *outermost =
        samples && label_by_lack(&tree, catalog) ? call_tree_outermost(&tree, NULL, image_count) : NULL;
    const bool ok = outermost && VEC_EXTEND_TO(&info->missing, image_count);
    if (ok)
        count_samples(info, &tree, outermost, samples);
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
    table_column(&table, "Total", COLUMN_NUMBER);
    table_column(&table, "Self", COLUMN_NUMBER);
    table_column(&table, "Build ID", COLUMN_NUMBER);
    table_column(&table, "State", COLUMN_TEXT);
    table_column(&table, "Path on the device", COLUMN_TEXT);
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
