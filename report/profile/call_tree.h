/* Stacks as paths of labels: a prefix tree in which a parent's id is below its children's. So one pass
 * down the ids visits callers first, and one pass up sums subtrees, with no recursion. Node 0 is the root.
 *
 * When memory runs out, node 0 is given and `failed` is set. A zeroed tree needs call_tree_init. */
#pragma once

#include "report/profile/labels.h"

typedef uint32_t node_id;

struct call_node {
    node_id parent;
    label_id label;
    uint32_t depth; /* the number of labels on its path; 0 for the root */
};

struct call_tree {
    VEC(struct call_node);
    bool failed;

    struct map index;
    VEC(node_id) of_stacks;
    VEC(uint32_t) path;
};

bool call_tree_init(struct call_tree *tree);
void call_tree_free(struct call_tree *tree);

/* Gives 0 when there is no such child. */
node_id call_tree_find(const struct call_tree *tree, node_id parent, label_id label);
node_id call_tree_child(struct call_tree *tree, node_id parent, label_id label);
/* A cut stack starts with [truncated], and an empty one is [unknown]. Costs only what is new in it. */
node_id call_tree_of_stack(struct call_tree *tree, struct labels *labels, stack_id stack);

/* Writes the node's `depth` labels, the outermost first. */
void call_tree_path(const struct call_tree *tree, node_id node, label_id *path);
/* The greatest depth of any node. */
uint32_t call_tree_depth(const struct call_tree *tree);
/* Turns what each node has by itself into the total of its subtree. */
void call_tree_sum(const struct call_tree *tree, uint64_t *weights);

/* For each node, whether no caller on its path has the same key, where a node's key is keys[label], or
 * its label if `keys` is NULL. Adding up the totals of only these nodes counts recursion once. Keys are
 * below `key_count`. The caller frees the result; NULL when memory runs out. */
bool *call_tree_outermost(const struct call_tree *tree, const uint32_t *keys, size_t key_count);
