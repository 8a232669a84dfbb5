/* Folded stacks, as flamegraph.pl and its kin read them: THREAD;root;...;leaf COUNT. */
#include "base/escape.h"
#include "report/export/export.h" /* HOT FILE: the build compiles it for speed. */

#include <inttypes.h>

/* Functions of one name in two libraries read the same here, so lines are merged by their text. The first
 * label with a text stands for all that have it, and likewise one node of the profile's tree for a path. */
struct folder {
    struct buffer text;
    VEC(size_t) word_ends; /* word N is text[word_ends[N - 1]..word_ends[N]] */
    struct map word_index;
    const struct call_tree *tree;
    uint32_t *words;           /* by label */
    VEC(label_id) word_labels; /* by word */
    node_id *nodes;            /* by node: the one that stands for it */
    struct map moved_nodes; /* those that the tree has under another parent or label, by the ones that stand
                               for them */
    VEC(struct line) lines;
    struct map line_index;
    bool failed;
};

struct line {
    uint32_t thread_word;
    node_id node;
    uint64_t count;
};

static struct bytes word_text(const struct folder *folder, uint32_t word)
{
    const size_t start = folder->word_ends.items[word - 1];
    return (struct bytes){folder->text.data + start, folder->word_ends.items[word] - start};
}

static uint32_t add_word(struct folder *folder, const char *text, const char *suffix)
{
    const size_t start = folder->text.size;
    escape_append(&folder->text, text, ESCAPE_FOLDED);
    buffer_put(&folder->text, suffix, strlen(suffix));
    folder->failed |= folder->text.failed;
    if (folder->failed)
        return 0;
    const struct bytes added = {folder->text.data + start, folder->text.size - start};
    struct map_probe probe = map_probe(&folder->word_index, hash_bytes(added));
    for (uint32_t word; (word = map_next(&folder->word_index, &probe));) {
        if (bytes_equal(word_text(folder, word), added)) {
            folder->text.size = start;
            return word;
        }
    }
    const uint32_t word = folder->word_ends.count;
    folder->failed |=
        !VEC_PUSH(&folder->word_ends, folder->text.size) || !map_add(&folder->word_index, probe.key, word);
    return word;
}

static void add_line(struct folder *folder, struct line line)
{
    const uint64_t key = (uint64_t)line.thread_word << 32 | line.node;
    const uint32_t number = map_get(&folder->line_index, key);
    if (number)
        folder->lines.items[number - 1].count += line.count;
    else if (!VEC_PUSH(&folder->lines, line) || !map_add(&folder->line_index, key, folder->lines.count))
        folder->failed = true;
}

/* Nearly every node stands for itself, which takes no search. */
static node_id merge_node(struct folder *folder, node_id id)
{
    const struct call_node *node = &folder->tree->items[id];
    const node_id parent = folder->nodes[node->parent];
    const label_id label = folder->word_labels.items[folder->words[node->label]];
    if (parent == node->parent && label == node->label)
        return id;
    const uint64_t key = (uint64_t)parent << 32 | label;
    node_id same = call_tree_find(folder->tree, parent, label);
    if (!same)
        same = map_get(&folder->moved_nodes, key);
    folder->failed |= !same && !map_add(&folder->moved_nodes, key, id);
    return same ? same : id;
}

static void fold(struct folder *folder, const struct profile *profile, bool by_period)
{
    for (label_id id = 1; id < profile->labels.count; id++) {
        const struct label *label = &profile->labels.items[id];
        folder->words[id] = add_word(folder, label->text,
                                     label->frame_kind == FRAME_KERNEL ? "_[k]"
                                     : label->is_inlined               ? "_[i]"
                                                                       : "");
        folder->failed |=
            folder->words[id] == folder->word_labels.count && !VEC_PUSH(&folder->word_labels, id);
    }
    for (node_id id = 1; id < profile->tree.count && !folder->failed; id++)
        folder->nodes[id] = merge_node(folder, id);
    VEC_EACH (weight, &profile->weights)
        if (weight->event_type == profile->main_event)
            add_line(folder, (struct line){
                                 add_word(folder, thread_name(&profile->inputs.catalog, weight->thread), ""),
                                 folder->nodes[weight->node],
                                 by_period ? weight->amount.period : weight->amount.samples});
}

static bool print_lines(FILE *out, const struct folder *folder)
{
    uint32_t *path = calloc((size_t)call_tree_depth(folder->tree) + 1, sizeof *path);
    struct buffer text = {0};
    for (size_t i = 0; path && i < folder->lines.count && !ferror(out); i++) {
        const struct line *line = &folder->lines.items[i];
        const uint32_t depth = folder->tree->items[line->node].depth;
        call_tree_path(folder->tree, line->node, path + 1);
        text.size = 0;
        for (uint32_t level = 0; level <= depth; level++) {
            const struct bytes word =
                word_text(folder, level ? folder->words[path[level]] : line->thread_word);
            buffer_put(&text, word.data, word.size);
            buffer_u8(&text, level < depth ? ';' : ' ');
        }
        buffer_printf(&text, "%" PRIu64 "\n", line->count);
        fwrite(text.data, 1, text.size, out);
    }
    const bool ok = path && !text.failed;
    buffer_free(&text);
    free(path);
    return ok;
}

static enum status write_folded(FILE *out, const struct profile *profile,
                                const struct export_settings *settings, struct error *error)
{
    struct folder folder = {.tree = &profile->tree,
                            .words = calloc(profile->labels.count, sizeof *folder.words),
                            .nodes = calloc(profile->tree.count, sizeof *folder.nodes)};
    bool ok = folder.words && folder.nodes && VEC_EXTEND_TO(&folder.word_ends, 1) &&
              VEC_EXTEND_TO(&folder.word_labels, 1);
    if (ok)
        fold(&folder, profile, settings->period);
    ok = ok && !folder.failed && print_lines(out, &folder);
    free(folder.words);
    free(folder.nodes);
    VEC_FREE(&folder.word_labels);
    buffer_free(&folder.text);
    VEC_FREE(&folder.word_ends);
    VEC_FREE(&folder.lines);
    map_free(&folder.word_index);
    map_free(&folder.line_index);
    map_free(&folder.moved_nodes);
    return ok ? STATUS_OK : FAIL_NO_MEMORY(error);
}

const struct export_format folded_format = {.name = "folded", .suffix = ".folded", .write = write_folded};
