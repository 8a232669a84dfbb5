/* A flame graph as one SVG file. It reads as a still picture, and in a browser it zooms and searches. */
#pragma once

#include "report/profile/call_tree.h"

#include <stdio.h>

/* The arrays have an item for each node of the tree; totals are those of whole subtrees. */
struct flame_graph {
    const char *title;
    const char *unit; /* of the totals: "samples", "cycles", or "ns", which is shown as time */
    const struct call_tree *tree;
    const struct labels *labels;
    const uint64_t *totals; /* the widths */

    /* With these the graph is differential: red for what grew, blue for what shrank, and grey for a change
     * that is not significant. */
    const uint64_t *old_totals;
    const bool *significant;
};

/* False when memory runs out; the caller checks the file. */
bool flame_svg_write(FILE *out, const struct flame_graph *graph);
