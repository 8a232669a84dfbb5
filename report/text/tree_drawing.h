/* Draws a tree of weighted labels as the rows of a table. */
#pragma once

#include "report/profile/recursion.h"
#include "report/text/table.h"

struct shown_node {
    uint64_t total;
    uint64_t self;
    struct turns turns;
};

struct shown_tree {
    struct call_tree tree;
    VEC(struct shown_node) nodes;
    bool failed;
};

struct tree_style {
    uint64_t whole; /* what 100% is */
    uint64_t least; /* the smallest total to show; at least 1 */
    bool shows_self;
    bool abridges; /* one row stands for the middle of a long chain of calls in which nothing happens */
};

/* Adds each row's cells: total, self if it is shown, and name. With a NULL table, only counts the rows.
 * Gives SIZE_MAX when memory runs out. */
size_t tree_draw(struct table *table, const struct shown_tree *shown, const struct labels *labels,
                 const struct tree_style *style);
