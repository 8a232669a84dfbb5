/* The table of functions, or of whatever --sort names. A row is a *context* (the keys about a sample's
 * thread, CPU and input) with a *place* (the keys about a frame). */
#include "base/file.h"
#include "base/parse.h"
#include "report/views/views.h"

static const struct {
    const char *name;
    const char *alias;
    const char *title;
} key_names[SORT_KEY_COUNT] = {
    {"comm", "thread", "Thread"},  {"pid", "process", "Process"},     {"tid", "tid", "TID"},
    {"cpu", "cpu", "CPU"},         {"cluster", "cluster", "Cluster"}, {"input", "input", "Input"},
    {"dso", "library", "Library"}, {"symbol", "sym", "Function"},     {"srcfile", "srcfile", "File"},
    {"srcline", "line", "Line"},
};

bool flat_has_key(const struct flat_options *options, enum sort_key key)
{
    return options->key_mask & BIT(key);
}

enum status flat_parse_keys(struct flat_options *options, const char *text, struct error *error)
{
    struct cursor cursor = cursor_over(bytes_of_string(text));
    do {
        const struct bytes name = text_trim(cursor_until(&cursor, ','));
        enum sort_key key = 0;
        while (key < SORT_KEY_COUNT && !text_is(name, key_names[key].name) &&
               !text_is(name, key_names[key].alias))
            key++;
        if (key == SORT_KEY_COUNT)
            return FAIL(
                error, STATUS_USAGE,
                "--sort cannot be '%s'; list any of comm, pid, tid, cpu, cluster, input, dso, symbol, "
                "srcfile and srcline",
                text);
        if (!flat_has_key(options, key))
            options->keys[options->key_count++] = key;
        options->key_mask |= BIT(key);
    } while (cursor_left(&cursor));
    return STATUS_OK;
}

enum {
    TOTAL,
    SELF,
    SAMPLES,
    VARIANCE_IN_KIB /* of the heap's self, over 1024 */
};

/* Numbers each distinct text from 0, and remembers what first had it. */
struct numbering {
    struct string_table texts;
    VEC(uint32_t) firsts;
};

struct flat {
    const struct profile *profile;
    const struct measure *measure;
    const struct flat_options *options;
    struct numbering contexts; /* of weights */
    struct numbering places;   /* of labels */
    uint32_t *context_of_weight;
    uint32_t *place_of_label;
    struct keyed_sums rows;   /* by context and place */
    struct keyed_sums others; /* by context and place together, and event */
    struct buffer text;
    bool failed;
};

/* A task goes by its last name, so that an exec does not split it. */
static void append_task(struct buffer *out, const struct flat *flat, thread_id id, enum task_level level)
{
    const struct profile *profile = flat->profile;
    const struct catalog *catalog = &profile->inputs.catalog;
    const struct task_entry *task = task_table_find(&profile->tasks, id, level);
    const struct thread *thread = &catalog->threads.items[task->latest];
    if (!id)
        buffer_printf(out, "[unknown]");
    else if (level == TASK_PROCESS)
        buffer_printf(out, "%u:%s", thread->pid, catalog_text(catalog, thread->process_name));
    else
        buffer_printf(out, "%u:%s", thread->tid, thread_name(catalog, task->latest));
    if (task->is_in_other_input && !flat_has_key(flat->options, SORT_INPUT))
        buffer_printf(out, " in %s", profile->inputs.files.items[thread->input].path);
}

static void append_context(struct buffer *out, const struct flat *flat, const struct weight *weight,
                           enum sort_key key)
{
    const struct inputs *inputs = &flat->profile->inputs;
    const struct input *input = &inputs->files.items[inputs->catalog.threads.items[weight->thread].input];
    const struct bytes cluster = key == SORT_CLUSTER
                                     ? cluster_of_cpu(input_fact(input, FACT_CLUSTERS), weight->cpu)
                                     : (struct bytes){0};
    if (key == SORT_COMM)
        buffer_text(out, thread_name(&inputs->catalog, weight->thread));
    else if (key == SORT_PID || key == SORT_TID)
        append_task(out, flat, weight->thread, key == SORT_PID ? TASK_PROCESS : TASK_THREAD);
    else if (key == SORT_INPUT)
        buffer_text(out, inputs->files.items[weight->input].path);
    else if (key == SORT_CPU && weight->cpu != NO_CPU)
        buffer_printf(out, "%u", weight->cpu);
    else if (cluster.size)
        buffer_put(out, cluster.data, cluster.size);
    else
        buffer_printf(out, "[unknown]");
}

static void append_place(struct buffer *out, const struct flat *flat, const struct label *label,
                         enum sort_key key)
{
    const bool has_source_column =
        flat_has_key(flat->options, SORT_SRCLINE) || flat_has_key(flat->options, SORT_SRCFILE);
    if (key == SORT_DSO)
        buffer_printf(out, "%s",
                      *label->library || flat_has_key(flat->options, SORT_SYMBOL) ? label->library
                                                                                  : label->name);
    else if (key == SORT_SYMBOL)
        buffer_printf(out, "%s%s", has_source_column ? label->name : label->text,
                      label->is_inlined ? " [inlined]" : "");
    else if (!label->line)
        buffer_printf(out, "[unknown]");
    else if (key == SORT_SRCFILE)
        buffer_text(out, label->file);
    else
        buffer_printf(out, "%s:%u", file_base_name(label->file), label->line);
}

static uint32_t number_text(struct flat *flat, struct numbering *numbering, uint32_t first)
{
    const uint32_t number = string_table_add_bytes(&numbering->texts, buffer_bytes(&flat->text));
    flat->failed |= numbering->texts.failed || flat->text.failed ||
                    (number == numbering->firsts.count && !VEC_PUSH(&numbering->firsts, first));
    flat->text.size = 0;
    return number;
}

static void number_places(struct flat *flat)
{
    const struct labels *labels = &flat->profile->labels;
    for (label_id id = 0; id < labels->count; id++) {
        for (size_t i = 0; i < flat->options->key_count; i++) {
            if (flat->options->keys[i] >= SORT_DSO)
                append_place(&flat->text, flat, &labels->items[id], flat->options->keys[i]);
            buffer_u8(&flat->text, 0);
        }
        flat->place_of_label[id] = number_text(flat, &flat->places, id);
    }
}

static void number_contexts(struct flat *flat)
{
    struct keyed_sums seen = {0}; /* sums[0] is the context */
    for (uint32_t index = 0; index < flat->profile->weights.count && !flat->failed; index++) {
        const struct weight *weight = &flat->profile->weights.items[index];
        const size_t known = seen.count;
        const size_t at =
            KEYED_SUMS_ADD(&seen, .key = {weight->thread, (uint64_t)weight->input << 32 | weight->cpu});
        flat->failed |= seen.failed;
        for (size_t i = 0; at == known && i < flat->options->key_count; i++) {
            if (flat->options->keys[i] < SORT_DSO)
                append_context(&flat->text, flat, weight, flat->options->keys[i]);
            buffer_u8(&flat->text, 0);
        }
        if (at == known && !flat->failed)
            seen.items[at].sums[0] = number_text(flat, &flat->contexts, index);
        flat->context_of_weight[index] = flat->failed ? 0 : seen.items[at].sums[0];
    }
    keyed_sums_free(&seen);
}

/* Each context's own copy of the paths that it has, labelled with rows. */
struct forest {
    struct call_tree tree;
    VEC(uint64_t) periods;
    node_id *copy_of_node;
    node_id first_of_context; /* older copies belong to other contexts */
};

static node_id copy_path(struct flat *flat, struct forest *forest, node_id node, uint32_t context)
{
    const struct call_node *nodes = flat->profile->tree.items;
    node_id above = node;
    uint32_t missing = 0;
    for (; above && forest->copy_of_node[above] < forest->first_of_context; above = nodes[above].parent)
        missing++;
    const size_t first = forest->tree.count;
    if (first + missing >= UINT32_MAX || !VEC_EXTEND_TO(&forest->tree, first + missing) ||
        !VEC_EXTEND_TO(&forest->periods, first + missing)) {
        flat->failed = true;
        return 0;
    }
    for (node_id at = node; missing--; at = nodes[at].parent) {
        const node_id copy = forest->copy_of_node[at] = first + missing;
        const struct keyed_row row = {.key = {context, flat->place_of_label[nodes[at].label]}};
        forest->tree.items[copy] =
            (struct call_node){.parent = missing ? copy - 1 : forest->copy_of_node[above],
                               .label = keyed_sums_add(&flat->rows, &row)};
    }
    flat->failed |= flat->rows.failed;
    return forest->copy_of_node[node];
}

static void add_weight(struct flat *flat, struct forest *forest, uint32_t index)
{
    const struct weight *weight = &flat->profile->weights.items[index];
    const struct amount amount = measure_weight(flat->measure, weight);
    const uint32_t context = flat->context_of_weight[index];
    const node_id node = node_to_charge(flat->profile, weight);
    const uint32_t place = flat->place_of_label[flat->profile->tree.items[node].label];
    if (flat->options->shows_all_events) {
        KEYED_SUMS_ADD(&flat->rows, .key = {context, place});
        KEYED_SUMS_ADD(&flat->others, {(uint64_t)context << 32 | place, weight->event_type},
                       {weight->amount.period});
    }
    const node_id copy = amount.samples || amount.period ? copy_path(flat, forest, node, context) : 0;
    if (!copy || flat->failed)
        return;
    struct keyed_row *row = &flat->rows.items[forest->tree.items[copy].label];
    row->sums[SELF] += amount.period;
    row->sums[SAMPLES] += amount.samples;
    row->sums[VARIANCE_IN_KIB] += (uint64_t)(weight_heap_amount(flat->profile, weight).variance / KIB);
    forest->periods.items[copy] += amount.period;
}

/* Adds the forest's paths to their rows' totals, and empties it. */
static void add_totals(struct flat *flat, struct forest *forest)
{
    bool *outermost = flat->failed ? NULL : call_tree_outermost(&forest->tree, NULL, flat->rows.count + 1);
    flat->failed |= !outermost || flat->rows.failed || flat->others.failed;
    if (!flat->failed)
        call_tree_sum(&forest->tree, forest->periods.items);
    for (node_id node = 1; !flat->failed && node < forest->tree.count; node++)
        if (outermost[node])
            flat->rows.items[forest->tree.items[node].label].sums[TOTAL] += forest->periods.items[node];
    free(outermost);
    forest->tree.count = forest->periods.count = 1;
    memset(forest->copy_of_node, 0, flat->profile->tree.count * sizeof *forest->copy_of_node);
}

/* Goes through the weights context by context, along a list for each. */
static void add_weights(struct flat *flat, struct forest *forest)
{
    const size_t count = flat->profile->weights.count;
    uint32_t *heads = calloc(flat->contexts.firsts.count + 1, sizeof *heads);
    uint32_t *next = calloc(count + 1, sizeof *next);
    flat->failed |= !heads || !next;
    for (size_t number = count; !flat->failed && number > 0; number--) {
        next[number] = heads[flat->context_of_weight[number - 1]];
        heads[flat->context_of_weight[number - 1]] = number;
    }
    for (size_t context = 0; heads && next && context < flat->contexts.firsts.count; context++) {
        /* Many threads in one deep recursion would otherwise each keep a copy of it. */
        if (forest->tree.count > flat->profile->tree.count + 2 * flat->rows.count)
            add_totals(flat, forest);
        forest->first_of_context = forest->tree.count;
        for (uint32_t number = heads[context]; number && !flat->failed; number = next[number])
            add_weight(flat, forest, number - 1);
    }
    add_totals(flat, forest);
    free(heads);
    free(next);
}

static void add_rows(struct flat *flat)
{
    struct forest forest = {.copy_of_node = calloc(flat->profile->tree.count, sizeof *forest.copy_of_node)};
    flat->failed |=
        !forest.copy_of_node || !VEC_EXTEND_TO(&forest.tree, 1) || !VEC_EXTEND_TO(&forest.periods, 1);
    if (!flat->failed)
        add_weights(flat, &forest);
    free(forest.copy_of_node);
    VEC_FREE(&forest.periods);
    call_tree_free(&forest.tree);
}

static bool shows_total(const struct flat_options *options)
{
    return options->key_mask >= BIT(SORT_DSO) && !options->hides_total;
}

static bool shows_event(const struct flat *flat, uint32_t event)
{
    return flat->options->shows_all_events && event != flat->measure->event &&
           profile_shows_event(flat->profile, event);
}

static bool shows_margin(const struct table *table, const struct flat *flat)
{
    return !table->is_csv && flat->measure->unit == UNIT_BYTES && flat->profile->heap.interval > 1;
}

static void add_columns(struct table *table, const struct flat *flat)
{
    const struct catalog *catalog = &flat->profile->inputs.catalog;
    TABLE_COLUMNS(table, COLUMN_NUMBER, "Self");
    if (shows_total(flat->options))
        TABLE_COLUMNS(table, COLUMN_NUMBER, "Total");
    const enum period_unit unit = flat->measure->unit;
    if (table->is_csv || unit != UNIT_BYTES)
        TABLE_COLUMNS(table, COLUMN_NUMBER, "Samples");
    if (table->is_csv || unit != UNIT_EVENTS)
        TABLE_COLUMNS(table, COLUMN_NUMBER, table->is_csv ? "Period" : unit == UNIT_BYTES ? "Bytes" : "Time");
    if (shows_margin(table, flat))
        TABLE_COLUMNS(table, COLUMN_NUMBER, "Margin");
    for (uint32_t event = 0; event < catalog->event_types.count; event++)
        if (shows_event(flat, event))
            TABLE_COLUMNS(table, COLUMN_NUMBER, catalog->event_types.items[event].name);
    for (size_t i = 0; i < flat->options->key_count; i++)
        TABLE_COLUMNS(table, COLUMN_TEXT, key_names[flat->options->keys[i]].title);
}

static void add_key_cells(struct table *table, struct flat *flat, const struct keyed_row *row)
{
    const struct profile *profile = flat->profile;
    const struct label *label = &profile->labels.items[flat->places.firsts.items[row->key[1]]];
    for (size_t i = 0; i < flat->options->key_count; i++) {
        const enum sort_key key = flat->options->keys[i];
        flat->text.size = 0;
        if (key < SORT_DSO)
            append_context(&flat->text, flat,
                           &profile->weights.items[flat->contexts.firsts.items[row->key[0]]], key);
        else
            append_place(&flat->text, flat, label, key);
        table_text(table, buffer_string(&flat->text));
    }
}

static void add_cells(struct table *table, struct flat *flat, const struct keyed_row *row)
{
    const uint64_t whole = flat->measure->total.period;
    table_percent(table, row->sums[SELF], whole);
    if (shows_total(flat->options))
        table_percent(table, row->sums[TOTAL], whole);
    if (table->is_csv || flat->measure->unit != UNIT_BYTES)
        table_count(table, row->sums[SAMPLES]);
    if (table->is_csv)
        table_count(table, row->sums[SELF]);
    else if (flat->measure->unit != UNIT_EVENTS)
        table_text(table, row->sums[SELF] ? amount_text(flat->measure->unit, row->sums[SELF]).text : "");
    if (shows_margin(table, flat))
        table_text(table, margin_text(row->sums[VARIANCE_IN_KIB] * (double)KIB).text);
    for (uint32_t event = 0; event < flat->profile->inputs.catalog.event_types.count; event++) {
        if (!shows_event(flat, event))
            continue;
        const size_t at = KEYED_SUMS_ADD(&flat->others, .key = {row->key[0] << 32 | row->key[1], event});
        table->failed |= flat->others.failed;
        table_percent(table, table->failed ? 0 : flat->others.items[at].sums[0],
                      flat->profile->totals.items[event].period);
    }
    add_key_cells(table, flat, row);
}

/* A short list keeps to rows that have samples of their own; callers have their place in the tree. */
static enum status print_rows(const struct terminal *terminal, struct flat *flat, const char *title,
                              struct error *error)
{
    const struct flat_options *options = flat->options;
    const size_t by = options->by_total ? TOTAL : SELF;
    const bool only_own =
        !options->by_total && !options->shows_all_events && (options->limits.rows || !shows_total(options));
    struct table table = {.is_csv = options->is_csv, .failed = flat->failed};
    size_t shown = 0;
    size_t hidden = 0;
    keyed_sums_sort(&flat->rows, by);
    add_columns(&table, flat);
    for (size_t i = 0; i < flat->rows.count && !table.failed; i++) {
        const struct keyed_row *row = &flat->rows.items[i];
        if (only_own && !row->sums[SAMPLES] && !row->sums[SELF])
            continue;
        if ((options->limits.rows && shown == options->limits.rows) ||
            percent_of(row->sums[by], flat->measure->total.period) < options->limits.percent) {
            hidden++;
            continue;
        }
        add_cells(&table, flat, row);
        shown++;
    }
    TRY(table_print(&table, terminal, title, error));
    if (!options->is_csv)
        terminal_more(terminal, hidden);
    return STATUS_OK;
}

enum status flat_print(const struct terminal *terminal, const struct measure *measure,
                       const struct flat_options *options, const char *title, struct error *error)
{
    const struct profile *profile = measure->profile;
    struct flat flat = {.profile = profile,
                        .measure = measure,
                        .options = options,
                        .context_of_weight =
                            calloc(profile->weights.count + 1, sizeof *flat.context_of_weight),
                        .place_of_label = calloc(profile->labels.count, sizeof *flat.place_of_label)};
    flat.failed = !flat.context_of_weight || !flat.place_of_label;
    if (!flat.failed) {
        number_places(&flat);
        number_contexts(&flat);
        add_rows(&flat);
    }
    const enum status status = print_rows(terminal, &flat, title, error);
    string_table_free(&flat.contexts.texts);
    string_table_free(&flat.places.texts);
    VEC_FREE(&flat.contexts.firsts);
    VEC_FREE(&flat.places.firsts);
    keyed_sums_free(&flat.rows);
    keyed_sums_free(&flat.others);
    buffer_free(&flat.text);
    free(flat.context_of_weight);
    free(flat.place_of_label);
    return status;
}
