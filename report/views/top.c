/* The view of `eprof top`. Each new segment of the catalog starts it afresh. */
#include "decode/machine/naming.h"
#include "decode/model/findings.h"
#include "report/profile/keyed_sums.h"
#include "report/profile/labels.h"
#include "report/text/keyboard.h"
#include "report/text/table.h"
#include "report/verbs.h"

#include <math.h>
#include <unistd.h>

enum {
    PLAIN_ROWS = 20,
    OTHER_LINES = 4, /* the heading, the keys, the column titles and the cursor's */
    FINDINGS_SHOWN = 2,
    SELF = 0,
    TOTAL = 1
};
/* What is left of the past after each redraw. */
#define DECAY 0.7

struct heat {
    double periods[2];
    uint64_t last_stack; /* the last that added to its total, so that recursion adds once */
};

struct top {
    struct catalog *catalog;
    uint32_t segment;
    uint32_t event_type;
    struct keyed_sums fresh; /* since the last redraw, by stack */
    struct labels labels;
    VEC(struct heat) heat; /* by label; label 0 has the sum */
    uint64_t stacks_seen;
    uint64_t samples;
    struct sample_tally tally;
    size_t order; /* SELF or TOTAL */
    bool has_keyboard;
    bool is_frozen;
};

static enum status start_afresh(struct top *top, struct error *error)
{
    top->segment = top->catalog->segment;
    top->heat.count = 0;
    keyed_sums_free(&top->fresh);
    labels_free(&top->labels);
    return labels_init(&top->labels, top->catalog, &(struct label_settings){0}, error);
}

static void close_view(void *context)
{
    struct top *top = context;
    if (top->has_keyboard)
        keyboard_close();
    keyed_sums_free(&top->fresh);
    labels_free(&top->labels);
    VEC_FREE(&top->heat);
    sample_tally_free(&top->tally);
    free(top);
}

static enum status count_event(void *context, const struct event *event, struct error *error)
{
    struct top *top = context;
    if (!sample_tally_add_event(&top->tally, top->catalog, event))
        return FAIL_NO_MEMORY(error);
    if (event->kind != EVENT_SAMPLE || event->sample.event_type > top->event_type)
        return STATUS_OK;
    /* The view is of the first event, which need not be the first to give a sample. */
    if (top->segment != top->catalog->segment || event->sample.event_type < top->event_type)
        TRY(start_afresh(top, error));
    top->event_type = event->sample.event_type;
    top->samples++;
    KEYED_SUMS_ADD(&top->fresh, {event->sample.stack}, {MAX_OF(event->sample.period, 1)});
    return top->fresh.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static bool add_stack(struct top *top, stack_id leaf, double value)
{
    const struct stack *stacks = top->catalog->stacks.items;
    top->stacks_seen++;
    for (stack_id id = leaf; id == leaf || id >= CUT_LIMIT; id = stacks[id].parent) {
        const label_id label = label_of_frame(&top->labels, stacks[id].frame);
        if (top->labels.failed || !VEC_EXTEND_TO(&top->heat, top->labels.count))
            return false;
        struct heat *heat = &top->heat.items[label];
        heat->periods[SELF] += id == leaf ? value : 0;
        heat->periods[TOTAL] += heat->last_stack == top->stacks_seen ? 0 : value;
        heat->last_stack = top->stacks_seen;
        if (id < CUT_LIMIT)
            break;
    }
    top->heat.items[0].periods[TOTAL] += value;
    return true;
}

static enum status take_fresh_samples(struct top *top, struct error *error)
{
    if (top->segment != top->catalog->segment)
        TRY(start_afresh(top, error));
    VEC_EACH (heat, &top->heat) {
        heat->periods[SELF] *= DECAY;
        heat->periods[TOTAL] *= DECAY;
    }
    VEC_EACH (row, &top->fresh)
        if (!add_stack(top, row->key[0], row->sums[0]))
            return FAIL_NO_MEMORY(error);
    top->fresh.count = 0;
    map_clear(&top->fresh.index);
    return STATUS_OK;
}

static enum status print_table(const struct top *top, const struct terminal *terminal, size_t rows,
                               struct error *error)
{
    enum {
        WHOLE = 1000000,
        LEAST_SHOWN = 50
    };
    struct keyed_sums shares = {0};
    for (label_id id = 1; id < top->heat.count && top->heat.items[0].periods[TOTAL] >= 1; id++) {
        const double *periods = top->heat.items[id].periods;
        const double scale = WHOLE / top->heat.items[0].periods[TOTAL];
        if (periods[top->order] * scale >= LEAST_SHOWN)
            KEYED_SUMS_ADD(&shares, {id}, {lround(periods[SELF] * scale), lround(periods[TOTAL] * scale)});
    }
    keyed_sums_sort(&shares, top->order);
    struct table table = {.failed = shares.failed};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Self", "Total");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Library", "Function");
    for (size_t i = 0; i < MIN_OF(shares.count, rows); i++) {
        const struct label *label = &top->labels.items[shares.items[i].key[0]];
        table_percent(&table, shares.items[i].sums[SELF], WHOLE);
        table_percent(&table, shares.items[i].sums[TOTAL], WHOLE);
        table_text(&table, label->library);
        table_text(&table, label->text);
    }
    keyed_sums_free(&shares);
    return table_print(&table, terminal, NULL, error);
}

/* Gives the number of lines that they took, at most. */
static size_t print_findings(const struct top *top, const struct terminal *terminal)
{
    struct findings findings = {0};
    findings_add_run(&findings, top->catalog, &top->tally.pauses, NULL);
    findings_add_samples(&findings, top->catalog, &top->tally);
    size_t lines = 0;
    for (size_t i = 0; i < MIN_OF(findings.count, FINDINGS_SHOWN); i++) {
        terminal_line(terminal, TINT_YELLOW, 0, "%s", findings.items[i].text);
        /* Lines break between words, and so are not full. */
        lines += 1 + (terminal->width ? strlen(findings.items[i].text) * 5 / 4 / terminal->width : 0);
    }
    VEC_FREE(&findings);
    return lines;
}

static enum status print_view(const struct top *top, const struct terminal *terminal, struct error *error)
{
    const struct weighing weighing = weighing_of_event(top->event_type);
    const double complete = sample_tally_complete_percent(&top->tally, top->catalog, &weighing);
    char stacks[32] = "";
    if (complete >= 0)
        snprintf(stacks, sizeof stacks, ", %.1f%% complete", complete);
    terminal_line(terminal, TINT_BOLD, 0, "eprof top: %s sample%s%s%s, %s lost%s",
                  count_text(top->samples).text, plural(top->samples), top->samples ? " of " : "",
                  top->samples ? top->catalog->event_types.items[top->event_type].name : "",
                  count_text(top->tally.lost).text, stacks);
    const size_t other_lines = OTHER_LINES + print_findings(top, terminal);
    const size_t rows =
        terminal->height ? MAX_OF(terminal->height, other_lines + 1) - other_lines : PLAIN_ROWS;
    if (top->has_keyboard)
        terminal_line(terminal, TINT_DIM, 0, "q quit, s sort by %s, z zero, space %s",
                      top->order == SELF ? "total" : "self", top->is_frozen ? "go on" : "freeze");
    return print_table(top, terminal, rows, error);
}

/* Overwrites the screen line by line, since clearing it first would flicker on a serial console. */
static void paint(const char *view)
{
    fputs("\033[H", stdout);
    for (const char *end; (end = strchr(view, '\n')); view = end + 1)
        printf("\033[K%.*s\n", (int)(end - view), view);
    fputs("\033[J", stdout);
}

static enum status draw(const struct top *top, struct error *error)
{
    char *view = NULL;
    size_t size = 0;
    struct terminal terminal = terminal_of(stdout);
    terminal.out = open_memstream(&view, &size);
    if (!terminal.out)
        return FAIL_NO_MEMORY(error);
    enum status status = print_view(top, &terminal, error);
    if (fclose(terminal.out) != 0)
        status = FAIL_NO_MEMORY(error);
    if (status == STATUS_OK && terminal.height)
        paint(view);
    else if (status == STATUS_OK)
        puts(view);
    free(view);
    return status == STATUS_OK && (fflush(stdout) != 0 || ferror(stdout)) ? STATUS_END : status;
}

static enum status redraw(void *context, struct error *error)
{
    struct top *top = context;
    catalog_name_frames(top->catalog);
    TRY(take_fresh_samples(top, error));
    if (!sample_tally_sort_cuts(&top->tally))
        return FAIL_NO_MEMORY(error);
    return top->is_frozen ? STATUS_OK : draw(top, error);
}

static enum status read_keys(void *context, struct error *error)
{
    struct top *top = context;
    for (int key; top->has_keyboard && (key = keyboard_read()) >= 0;) {
        if (key == 'q' || key == 'Q')
            return STATUS_END;
        if (key == 's')
            top->order = top->order == SELF ? TOTAL : SELF;
        else if (key == 'z')
            top->heat.count = 0;
        else if (key == ' ')
            top->is_frozen = !top->is_frozen;
        else
            continue;
        TRY(draw(top, error));
    }
    return STATUS_OK;
}

enum status top_open(struct live_consumer *consumer, struct catalog *catalog, struct error *error)
{
    struct top *top = malloc(sizeof *top);
    if (!top)
        return FAIL_NO_MEMORY(error);
    *top = (struct top){.catalog = catalog, .event_type = UINT32_MAX};
    top->has_keyboard = isatty(STDOUT_FILENO) && keyboard_open();
    *consumer = (struct live_consumer){
        {count_event, top}, redraw, read_keys, close_view, top->has_keyboard ? STDIN_FILENO : -1, top, 0};
    return start_afresh(top, error);
}
