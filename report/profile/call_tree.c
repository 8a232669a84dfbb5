#include "report/profile/call_tree.h" /* HOT FILE: the build compiles it for speed. */

bool call_tree_init(struct call_tree *tree)
{
    *tree = (struct call_tree){0};
    return VEC_EXTEND_TO(tree, 1);
}

void call_tree_free(struct call_tree *tree)
{
    VEC_FREE(tree);
    VEC_FREE(&tree->of_stacks);
    VEC_FREE(&tree->path);
    map_free(&tree->index);
}

static uint64_t key_of(node_id parent, label_id label)
{
    return (uint64_t)parent << 32 | label;
}

/* As in the catalog's stacks, a child that was made straight after its parent is not in the index. */
node_id call_tree_find(const struct call_tree *tree, node_id parent, label_id label)
{
    const node_id next = parent + 1;
    if (next == tree->count)
        return 0;
    const bool is_next = tree->items[next].parent == parent && tree->items[next].label == label;
    return is_next ? next : map_get(&tree->index, key_of(parent, label));
}

node_id call_tree_child(struct call_tree *tree, node_id parent, label_id label)
{
    const node_id known = call_tree_find(tree, parent, label);
    if (known)
        return known;
    const node_id id = tree->count;
    const struct call_node node = {parent, label, tree->items[parent].depth + 1};
    if (id < UINT32_MAX && VEC_PUSH(tree, node) &&
        (id == parent + 1 || map_add(&tree->index, key_of(parent, label), id)))
        return id;
    tree->failed = true;
    return 0;
}

static node_id descend(struct call_tree *tree, struct labels *labels, node_id node, frame_id frame)
{
    const struct label_run run = labels_of_frame(labels, frame);
    /* Without the kernel's names, its frames would only be a column of one word. */
    const struct label *label = &labels->items[run.ids[0]];
    if (label->kind == LABEL_UNKNOWN && label->frame_kind == FRAME_KERNEL &&
        tree->items[node].label == run.ids[0])
        return node;
    for (size_t i = 0; i < run.count; i++)
        node = call_tree_child(tree, node, run.ids[i]);
    return node;
}

node_id call_tree_of_stack(struct call_tree *tree, struct labels *labels, stack_id stack)
{
    const struct stack *stacks = labels->catalog->stacks.items;
    if (stack == 0)
        return descend(tree, labels, 0, 0);
    tree->path.count = 0;
    if (!VEC_EXTEND_TO(&tree->of_stacks, (size_t)stack + 1) ||
        !VEC_RESERVE(&tree->path, stacks[stack].depth)) {
        tree->failed = true;
        return 0;
    }
    node_id *known = tree->of_stacks.items;
    for (; stack >= CUT_LIMIT && !known[stack]; stack = stacks[stack].parent)
        tree->path.items[tree->path.count++] = stack;
    node_id node = stack && stack < CUT_LIMIT ? call_tree_child(tree, 0, TRUNCATED_LABEL) : known[stack];
    while (tree->path.count) {
        stack = tree->path.items[--tree->path.count];
        node = known[stack] = descend(tree, labels, node, stacks[stack].frame);
    }
    return node;
}

void call_tree_path(const struct call_tree *tree, node_id node, label_id *path)
{
    for (; node; node = tree->items[node].parent)
        path[tree->items[node].depth - 1] = tree->items[node].label;
}

uint32_t call_tree_depth(const struct call_tree *tree)
{
    uint32_t depth = 0;
    VEC_EACH (node, tree)
        depth = MAX_OF(depth, node->depth);
    return depth;
}

void call_tree_sum(const struct call_tree *tree, uint64_t *weights)
{
    for (size_t node = tree->count - 1; node > 0; node--)
        weights[tree->items[node].parent] += weights[node];
}

struct links {
    node_id child;
    node_id sibling;
};

/* Walks the tree depth first, counting how often each key is on the current path. */
static void mark_outermost(const struct call_tree *tree, const uint32_t *keys, struct links *links,
                           uint32_t *on_path, bool *outermost)
{
    for (node_id node = 1; node < tree->count; node++) {
        links[node].sibling = links[tree->items[node].parent].child;
        links[tree->items[node].parent].child = node;
    }
    bool entering = true;
    for (node_id node = links[0].child; node;) {
        const label_id label = tree->items[node].label;
        uint32_t *count = &on_path[keys ? keys[label] : label];
        if (entering)
            outermost[node] = (*count)++ == 0;
        if (entering && links[node].child) {
            node = links[node].child;
            continue;
        }
        --*count;
        entering = links[node].sibling != 0;
        node = entering ? links[node].sibling : tree->items[node].parent;
    }
}

bool *call_tree_outermost(const struct call_tree *tree, const uint32_t *keys, size_t key_count)
{
    struct links *links = calloc(tree->count, sizeof *links);
    uint32_t *on_path = calloc(key_count, sizeof *on_path);
    bool *outermost = links && on_path ? calloc(tree->count, sizeof *outermost) : NULL;
    if (outermost)
        mark_outermost(tree, keys, links, on_path, outermost);
    free(links);
    free(on_path);
    return outermost;
}
