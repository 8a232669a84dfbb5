#include "report/text/tree_drawing.h"

enum {
    DEEPEST_INDENT = 24,
    /* A frame may be left out when it has less than this much of its total for itself or for small callees.
     */
    QUIET_PERCENT = 5,
    /* The path that has most of the weight is the answer, so it is shortened only where that saves much. */
    SHORTEST_RUN = 2,
    SHORTEST_MAIN_RUN = 8
};

struct branch_line {
    node_id node;
    node_id parent;
    uint64_t total;
};

static int by_parent_then_total(const void *left, const void *right)
{
    const struct branch_line *a = left;
    const struct branch_line *b = right;
    if (a->parent != b->parent)
        return COMPARE(a->parent, b->parent);
    return a->total != b->total ? COMPARE(b->total, a->total) : COMPARE(a->node, b->node);
}

struct drawing {
    const struct shown_tree *shown;
    const struct labels *labels;
    VEC(struct branch_line) lines; /* siblings side by side */
    struct place {
        uint32_t line;        /* its own index in `lines` */
        uint32_t first_child; /* an index in `lines`, plus 1 */
        uint32_t level;       /* the number of forks above its children */
    } * places;
    bool continues[DEEPEST_INDENT]; /* whether each fork has more branches below */
    struct buffer text;
};

static bool has_sibling(const struct drawing *drawing, size_t line, size_t other)
{
    return other < drawing->lines.count &&
           drawing->lines.items[other].parent == drawing->lines.items[line].parent;
}

/* An only child stands straight under its parent, so that a long chain of calls stays at the margin. */
static const char *draw_name(struct drawing *drawing, size_t line, size_t left_out)
{
    const struct branch_line *branch = &drawing->lines.items[line];
    const bool has_next = has_sibling(drawing, line, line + 1);
    const bool is_fork = has_next || has_sibling(drawing, line, line - 1);
    const uint32_t above = drawing->places[branch->parent].level;
    const struct label *label = &drawing->labels->items[drawing->shown->tree.items[branch->node].label];
    drawing->places[branch->node].level = above + is_fork;
    drawing->text.size = 0;
    for (uint32_t level = 0; level < MIN_OF(above, DEEPEST_INDENT); level++)
        buffer_put(&drawing->text, drawing->continues[level] ? "|  " : "   ", 3);
    if (above > DEEPEST_INDENT)
        buffer_printf(&drawing->text, "(%u) ", above);
    if (is_fork && above < DEEPEST_INDENT)
        drawing->continues[above] = has_next;
    if (left_out) {
        buffer_printf(&drawing->text, "... %zu frames", left_out);
        return buffer_string(&drawing->text);
    }
    buffer_printf(&drawing->text, "%s%s%s%s",
                  !is_fork   ? ""
                  : has_next ? "|- "
                             : "`- ",
                  label->text, label->is_inlined ? " [inlined]" : "",
                  label->frame_kind == FRAME_KERNEL && label->kind == LABEL_NAMED ? " [k]" : "");
    turns_append(&drawing->text, drawing->shown->nodes.items[branch->node].turns);
    return buffer_string(&drawing->text);
}

/* The line to draw after `line`, plus 1; 0 at the end. */
static size_t next_line(const struct drawing *drawing, size_t line)
{
    if (drawing->places[drawing->lines.items[line].node].first_child)
        return drawing->places[drawing->lines.items[line].node].first_child;
    while (!has_sibling(drawing, line, line + 1)) {
        if (!drawing->lines.items[line].parent)
            return 0;
        line = drawing->places[drawing->lines.items[line].parent].line;
    }
    return line + 2;
}

static bool lay_out(struct drawing *drawing, uint64_t least)
{
    const struct shown_tree *shown = drawing->shown;
    drawing->places = calloc(shown->tree.count, sizeof *drawing->places);
    if (!drawing->places)
        return false;
    for (node_id node = 1; node < shown->nodes.count; node++) {
        const struct branch_line line = {node, shown->tree.items[node].parent,
                                         shown->nodes.items[node].total};
        if (line.total >= least && !VEC_PUSH(&drawing->lines, line))
            return false;
    }
    VEC_SORT(&drawing->lines, by_parent_then_total);
    for (size_t line = drawing->lines.count; line-- > 0;) {
        drawing->places[drawing->lines.items[line].node].line = line;
        drawing->places[drawing->lines.items[line].parent].first_child = line + 1;
    }
    return true;
}

/* Whether a line has no siblings, and one child that takes nearly all of its total. */
static bool only_passes_on(const struct drawing *drawing, size_t line)
{
    const struct branch_line *branch = &drawing->lines.items[line];
    const size_t child = drawing->places[branch->node].first_child;
    return child && !has_sibling(drawing, child - 1, child) && !has_sibling(drawing, line, line + 1) &&
           !has_sibling(drawing, line, line - 1) &&
           drawing->shown->nodes.items[branch->node].turns.most < 2 &&
           percent_of(drawing->lines.items[child - 1].total, branch->total) > 100 - QUIET_PERCENT;
}

/* How many lines one row may stand for, from `line` on; they end at `*last`. A chain keeps both its ends. */
static size_t quiet_run(const struct drawing *drawing, uint64_t whole, size_t line, size_t *last)
{
    const node_id parent = drawing->lines.items[line].parent;
    if (!parent || !only_passes_on(drawing, drawing->places[parent].line))
        return 0;
    const bool is_main = drawing->lines.items[line].total > whole / 2;
    size_t count = 0;
    size_t end = line;
    for (; only_passes_on(drawing, line); line = next_line(drawing, line) - 1, count++)
        end = line;
    if (count < (is_main ? SHORTEST_MAIN_RUN : SHORTEST_RUN))
        return 0;
    *last = end;
    return count;
}

static void add_row(struct table *table, struct drawing *drawing, const struct tree_style *style, size_t line,
                    size_t left_out)
{
    const struct shown_node *node = &drawing->shown->nodes.items[drawing->lines.items[line].node];
    table_percent(table, left_out ? 0 : node->total, style->whole);
    if (style->shows_self)
        table_percent(table, left_out ? 0 : node->self, style->whole);
    table_text(table, draw_name(drawing, line, left_out));
}

size_t tree_draw(struct table *table, const struct shown_tree *shown, const struct labels *labels,
                 const struct tree_style *style)
{
    struct drawing drawing = {shown, .labels = labels};
    const bool ok = lay_out(&drawing, style->least);
    size_t rows = 0;
    for (size_t next = ok && drawing.lines.count; next; rows++) {
        const size_t line = next - 1;
        size_t last = line;
        const size_t run = style->abridges ? quiet_run(&drawing, style->whole, line, &last) : 0;
        if (table)
            add_row(table, &drawing, style, line, run);
        drawing.places[drawing.lines.items[last].node].level =
            drawing.places[drawing.lines.items[line].node].level;
        next = next_line(&drawing, last);
    }
    if (!ok || drawing.text.failed)
        rows = SIZE_MAX;
    VEC_FREE(&drawing.lines);
    buffer_free(&drawing.text);
    free(drawing.places);
    return rows;
}
