/* Shortens paths by keeping one turn of each cycle that repeats at once: a;b;b;b;c becomes a;b;c, and
 * a;b;a;b;c becomes a;b;c. The number of turns is kept, so that a view can show it. */
#pragma once

#include "report/profile/call_tree.h"

enum {
    LONGEST_CYCLE = 16
};

/* How often the cycle that ends at a node repeats, over all the stacks through it. */
struct turns {
    uint32_t fewest; /* 0 when no stack passes */
    uint32_t most;
    uint32_t cycle_length;
    float mean;
    float weight;
};

struct folded_tree {
    struct call_tree tree;
    VEC(struct turns) turns; /* by node */
    node_id *of_nodes;       /* where each node of the source went */
};

/* `own_weights` has the weight of the stacks that end at each node of `source`. With a `longest_cycle` of 0
 * this is a plain copy. False when memory runs out; call folded_tree_free even then. */
bool fold_recursion(struct folded_tree *folded, const struct call_tree *source, const uint64_t *own_weights,
                    unsigned longest_cycle);
void folded_tree_free(struct folded_tree *folded);

void turns_merge(struct turns *into, struct turns more);
/* Appends " [recursion x40]" or the like; nothing for a single turn. */
void turns_append(struct buffer *out, struct turns turns);
