/* Folded stacks, as flamegraph.pl and its kin read them: THREAD;root;...;leaf COUNT. */
#include "base/escape.h"
#include "report/export/export.h" /* HOT FILE: the build compiles it for speed. */
#include "report/profile/keyed_sums.h"

enum {
    WRITE_SIZE = 32 << 10
};

/* Functions of one name in two libraries read the same here, so lines are merged by their text. The first
 * label with a text stands for all that have it, and likewise one node of the profile's tree for a path. */
struct folding {
    const struct call_tree *tree;
    struct string_table words;
    uint32_t *word_of_label;
    VEC(label_id) label_of_word;
    node_id *nodes; /* by node: the one that stands for it */
    /* The nodes that the tree has under another parent or label, by the two that stand for those. */
    struct map moved_nodes;
    struct keyed_sums lines; /* by the thread's word and the node */
    struct buffer text;
    bool failed;
};

static uint32_t add_word(struct folding *folding, const char *text, const char *suffix)
{
    folding->text.size = 0;
    escape_append(&folding->text, text, ESCAPE_FOLDED);
    buffer_text(&folding->text, suffix);
    return string_table_add_bytes(&folding->words, buffer_bytes(&folding->text));
}

/* Nearly every node stands for itself, which takes no search. */
static node_id merge_node(struct folding *folding, node_id id)
{
    const struct call_node *node = &folding->tree->items[id];
    const node_id parent = folding->nodes[node->parent];
    const label_id label = folding->label_of_word.items[folding->word_of_label[node->label]];
    if (parent == node->parent && label == node->label)
        return id;
    const uint64_t key = (uint64_t)parent << 32 | label;
    node_id same = call_tree_find(folding->tree, parent, label);
    if (!same)
        same = map_get(&folding->moved_nodes, key);
    folding->failed |= !same && !map_add(&folding->moved_nodes, key, id);
    return same ? same : id;
}

static void fold(struct folding *folding, const struct profile *profile, bool by_period)
{
    for (label_id id = 1; id < profile->labels.count; id++) {
        const struct label *label = &profile->labels.items[id];
        folding->word_of_label[id] = add_word(folding, label->text,
                                              label->frame_kind == FRAME_KERNEL ? "_[k]"
                                              : label->is_inlined               ? "_[i]"
                                                                                : "");
        folding->failed |= folding->word_of_label[id] == folding->label_of_word.count &&
                           !VEC_PUSH(&folding->label_of_word, id);
    }
    for (node_id id = 1; id < profile->tree.count && !folding->failed; id++)
        folding->nodes[id] = merge_node(folding, id);
    const char *name = NULL;
    uint32_t thread = 0; /* the word for that name */
    VEC_EACH (weight, &profile->weights) {
        if (weight->event_type != profile->main_event)
            continue;
        if (name != thread_name(&profile->inputs.catalog, weight->thread)) {
            name = thread_name(&profile->inputs.catalog, weight->thread);
            thread = add_word(folding, name, "");
        }
        const uint64_t count = by_period ? weight->amount.period : weight->amount.samples;
        KEYED_SUMS_ADD(&folding->lines, {thread, folding->nodes[weight->node]}, {count});
    }
    folding->failed |= folding->words.failed || folding->lines.failed || folding->text.failed;
}

/* What the last line had at one depth, and where its text ended. */
struct level {
    uint32_t id; /* the thread's word at depth 0, and otherwise a node */
    size_t end;
};

static void append_level(struct folding *folding, struct level *level, uint32_t word)
{
    buffer_put(&folding->text, folding->words.items[word], folding->words.sizes.items[word]);
    buffer_u8(&folding->text, ';');
    level->end = folding->text.size;
}

/* A line shares most of its start with the one before it, and keeps that text. */
static bool print_lines(FILE *out, struct folding *folding)
{
    const struct call_node *nodes = folding->tree->items;
    struct level *levels = calloc((size_t)call_tree_depth(folding->tree) + 1, sizeof *levels);
    struct buffer *text = &folding->text;
    struct buffer lines = {0};
    uint32_t valid = 0; /* how many levels the text has */
    for (size_t i = 0; levels && i < folding->lines.count && !ferror(out) && !text->failed; i++) {
        const struct keyed_row *line = &folding->lines.items[i];
        node_id node = line->key[1];
        const uint32_t depth = nodes[node].depth;
        if (!valid || levels[0].id != line->key[0]) {
            text->size = 0;
            levels[0].id = line->key[0];
            append_level(folding, &levels[0], line->key[0]);
            valid = 1;
        }
        uint32_t shared = depth;
        for (; shared && (shared >= valid || levels[shared].id != node); node = nodes[node].parent)
            levels[shared--].id = node;
        text->size = levels[shared].end;
        while (shared++ < depth)
            append_level(folding, &levels[shared], folding->word_of_label[nodes[levels[shared].id].label]);
        valid = depth + 1;
        buffer_put(&lines, text->data, text->size - !text->failed);
        buffer_u8(&lines, ' ');
        buffer_digits(&lines, line->sums[0], 10);
        buffer_u8(&lines, '\n');
        if (!lines.failed && (lines.size >= WRITE_SIZE || i + 1 == folding->lines.count)) {
            fwrite(lines.data, 1, lines.size, out);
            lines.size = 0;
        }
    }
    const bool ok = levels && !text->failed && !lines.failed;
    buffer_free(&lines);
    free(levels);
    return ok;
}

static bool write_folded(FILE *out, const struct profile *profile, const struct export_settings *settings)
{
    struct folding folding = {.tree = &profile->tree,
                              .word_of_label = calloc(profile->labels.count, sizeof *folding.word_of_label),
                              .nodes = calloc(profile->tree.count, sizeof *folding.nodes)};
    bool ok = folding.word_of_label && folding.nodes;
    if (ok)
        fold(&folding, profile, weighs_by_period(profile, profile->main_event, settings));
    ok = ok && !folding.failed && print_lines(out, &folding);
    free(folding.word_of_label);
    free(folding.nodes);
    VEC_FREE(&folding.label_of_word);
    buffer_free(&folding.text);
    string_table_free(&folding.words);
    keyed_sums_free(&folding.lines);
    map_free(&folding.moved_nodes);
    return ok;
}

const struct export_format folded_format = {.name = "folded", .suffix = ".folded", .write = write_folded};
