/* Each frame is an <svg> of its own, which clips its text, placed in percent of the picture's width. */
#include "report/export/flame_svg.h"

#include "base/embed.h"
#include "base/escape.h"
#include "decode/model/event_words.h"
#include "report/export/encoding.h"
#include "report/export/export.h"
#include "report/export/tracks.h"

#include <inttypes.h>

/* The build looks for the word incbin, to rebuild this file when the script changes. */
EMBED_FILE(flame_script, "report/export/flame_svg.js");

enum {
    WIDTH = 1200,
    ROW_HEIGHT = 17,
    TOP_MARGIN = 56,
    BOTTOM_MARGIN = 30,
    NARROWEST_PART = 10000, /* a frame with less than this part of the whole is left out */
};

struct box {
    node_id node;
    node_id parent;
    const char *text;
};

static int by_parent_and_text(const void *left, const void *right)
{
    const struct box *a = left;
    const struct box *b = right;
    if (a->parent != b->parent)
        return COMPARE(a->parent, b->parent);
    const int order = strcmp(a->text, b->text);
    return order ? order : COMPARE(a->node, b->node);
}

static double percent_of_all(const struct flame_graph *graph, uint64_t amount)
{
    return graph->totals[0] ? 100 * (double)amount / (double)graph->totals[0] : 100;
}

static void print_amount(FILE *out, const struct flame_graph *graph, uint64_t amount)
{
    if (!strcmp(graph->unit, "ns")) {
        fprintf(out, "%.3f ms", (double)amount / NS_PER_MS);
        return;
    }
    fprintf(out, "%" PRIu64 " ", amount);
    escape_print(out, graph->unit, ESCAPE_XML);
}

static bool is_significant(const struct flame_graph *graph, node_id node)
{
    return graph->totals[node] != graph->old_totals[node] && graph->significant[node];
}

static void print_change(FILE *out, const struct flame_graph *graph, node_id node)
{
    const uint64_t old = graph->old_totals[node];
    if (old) {
        fputs("; was ", out);
        print_amount(out, graph, old);
        fprintf(out, ", %+.1f%%", 100 * ((double)graph->totals[node] / (double)old - 1));
    } else {
        fputs("; new", out);
    }
    if (!is_significant(graph, node))
        fputs(", within noise", out);
}

static uint32_t rgb(uint32_t red, uint32_t green, uint32_t blue)
{
    return red << 16 | green << 8 | blue;
}

/* Full colour once the amount has doubled or halved. */
static uint32_t color_of_change(const struct flame_graph *graph, node_id node)
{
    if (!is_significant(graph, node))
        return rgb(221, 221, 221);
    const uint64_t now = graph->totals[node];
    const uint64_t old = graph->old_totals[node];
    const double change = 1 - (double)MIN_OF(now, old) / (double)MAX_OF(now, old);
    const uint32_t pale = 195 - (uint32_t)(200 * MIN_OF(change, 0.5));
    return now > old ? rgb(255, pale, pale) : rgb(pale, pale + 30, 255);
}

/* By name, so a function looks the same in every graph. */
static uint32_t color_of_label(const struct label *label)
{
    const uint64_t hash = hash_bytes(bytes_of_string(label->name));
    const uint32_t shade = hash % 64;
    if (label->kind != LABEL_NAMED && label->kind != LABEL_NAMELESS)
        return rgb(208, 208, 208);
    if (label->frame_kind == FRAME_KERNEL)
        return rgb(110 + shade, 175 + shade / 2, 235);
    if (label->is_inlined)
        return rgb(120 + shade, 205 + shade / 4, 150);
    return rgb(240 + (hash >> 8) % 16, 130 + shade * 4 / 3, 70 + (hash >> 16) % 40);
}

static void print_frame(FILE *out, const struct flame_graph *graph, node_id node, uint64_t start,
                        uint32_t rows)
{
    const struct call_node *frame = &graph->tree->items[node];
    const struct label *label = &graph->labels->items[frame->label];
    const double width = percent_of_all(graph, graph->totals[node]);
    fprintf(out, "<svg x=\"%.5f%%\" y=\"%u\" width=\"%.5f%%\" height=\"%u\"><title>",
            start ? percent_of_all(graph, start) : 0, TOP_MARGIN + (rows - 1 - frame->depth) * ROW_HEIGHT,
            width, ROW_HEIGHT - 1);
    escape_print(out, label->text, ESCAPE_XML);
    fputs(" (", out);
    print_amount(out, graph, graph->totals[node]);
    fprintf(out, ", %.2f%%", width);
    if (graph->old_totals)
        print_change(out, graph, node);
    fprintf(out, ")</title><rect width=\"100%%\" height=\"100%%\" fill=\"#%06x\"/><text x=\"3\" y=\"12\">",
            graph->old_totals ? color_of_change(graph, node) : color_of_label(label));
    escape_print(out, label->text, ESCAPE_XML);
    fputs("</text></svg>\n", out);
}

static void print_head(FILE *out, const struct flame_graph *graph, uint32_t rows)
{
    const uint32_t height = TOP_MARGIN + rows * ROW_HEIGHT + BOTTOM_MARGIN;
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\" font-size=\"12\" "
            "font-family=\"sans-serif\">\n"
            "<style>#frames rect{stroke:#fff;stroke-width:.5}#frames,#search{cursor:pointer}"
            ".match rect{fill:#e879f9}.caller{opacity:.5}</style>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
            "<text x=\"50%%\" y=\"22\" font-size=\"16\" text-anchor=\"middle\">",
            WIDTH, height);
    escape_print(out, graph->title, ESCAPE_XML);
    fprintf(out,
            "</text>\n<text x=\"6\" y=\"44\" fill=\"#555\">%s</text>\n"
            "<text id=\"search\" x=\"99.5%%\" y=\"44\" text-anchor=\"end\" fill=\"#15c\"/>\n"
            "<text id=\"status\" x=\"6\" y=\"%u\"/>\n<g id=\"frames\">\n",
            graph->old_totals ? "Widths are the new profile's. Red grew, blue shrank, grey is within noise."
                              : "Blue is the kernel, green is inlined.",
            height - BOTTOM_MARGIN / 3);
}

/* Parents come before their children, so each frame starts where its parent has been filled up to. */
static void print_frames(FILE *out, const struct flame_graph *graph, struct box *boxes, uint64_t *filled)
{
    size_t count = 0;
    uint32_t rows = 1;
    for (node_id id = 1; id < graph->tree->count; id++) {
        const struct call_node *node = &graph->tree->items[id];
        if (graph->totals[id] > graph->totals[0] / NARROWEST_PART) {
            boxes[count++] = (struct box){id, node->parent, graph->labels->items[node->label].text};
            rows = MAX_OF(rows, node->depth + 1);
        }
    }
    qsort(boxes, count, sizeof *boxes, by_parent_and_text);
    print_head(out, graph, rows);
    print_frame(out, graph, 0, 0, rows);
    for (const struct box *box = boxes; box < boxes + count; box++) {
        filled[box->node] = filled[box->parent];
        filled[box->parent] += graph->totals[box->node];
        print_frame(out, graph, box->node, filled[box->node], rows);
    }
    fputs("</g>\n<script><![CDATA[\n", out);
    fwrite(flame_script, 1, flame_script_size, out);
    fputs("]]></script>\n</svg>\n", out);
}

bool flame_svg_write(FILE *out, const struct flame_graph *graph)
{
    struct box *boxes = calloc(graph->tree->count, sizeof *boxes);
    uint64_t *filled = calloc(graph->tree->count, sizeof *filled);
    const bool ok = boxes && filled;
    if (ok)
        print_frames(out, graph, boxes, filled);
    free(boxes);
    free(filled);
    return ok;
}

static bool write_svg(FILE *out, const struct profile *profile, const struct export_settings *settings)
{
    (void)settings;
    uint64_t *totals = calloc(profile->tree.count, sizeof *totals);
    if (!totals)
        return false;
    const bool has_periods = profile->totals.items[profile->main_event].period;
    VEC_EACH (weight, &profile->weights)
        if (weight->event_type == profile->main_event)
            totals[weight->node] += has_periods ? weight->amount.period : weight->amount.samples;
    call_tree_sum(&profile->tree, totals);
    struct flame_graph graph = {
        .unit = "samples", .tree = &profile->tree, .labels = &profile->labels, .totals = totals};
    struct buffer title = {0};
    profile_append_title(&title, profile);
    if (profile->weights.count) {
        const struct event_type *event = profile_event(profile, profile->main_event);
        if (has_periods)
            graph.unit = event->unit != UNIT_EVENTS ? unit_name(event->unit) : event->name;
        buffer_printf(&title, ": %" PRIu64 " samples of %s",
                      profile->totals.items[profile->main_event].samples, event->name);
    }
    graph.title = buffer_string(&title);
    const bool ok = !title.failed && flame_svg_write(out, &graph);
    buffer_free(&title);
    free(totals);
    return ok;
}

const struct export_format svg_format = {.name = "svg", .suffix = ".svg", .write = write_svg};
