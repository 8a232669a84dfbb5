/* `eprof etm calls`: a table of each function's calls, or every call in order. */
#include "report/etm/etm.h"

#include "base/escape.h"
#include "base/json.h"
#include "decode/etm/calls.h"
#include "report/profile/labels.h"

#include <inttypes.h>

enum {
    MAX_INDENT = 100
};

enum measure {
    INSTRUCTIONS,
    TIME,
    CYCLES,
    MEASURE_COUNT
};

/* Each includes the callees. */
struct figures {
    uint64_t total; /* while the function was on the stack, however often */
    uint64_t sum;   /* these three: of the calls that were traced from start to end */
    uint64_t min;
    uint64_t max;
};

struct row {
    function_id function;
    uint32_t image;
    uint64_t calls;
    uint64_t whole_calls;
    uint64_t self;
    struct figures figures[MEASURE_COUNT];
    uint64_t rank;
    size_t first_met; /* its place before sorting */
};

/* A function in one thread. A call's note is the index of one. */
struct activity {
    uint32_t row;
    uint32_t depth;
};

struct call_table {
    FILE *out;
    struct etm_calls calls;
    VEC(struct row) rows;
    VEC(struct activity) activities;
    struct map row_index;
    struct map activity_index;
    struct buffer name;
};

static uint64_t spent(const struct etm_thread *thread, const struct etm_call *call, enum measure measure)
{
    if (measure == INSTRUCTIONS)
        return thread->now.instructions - call->start.instructions;
    return measure == TIME ? thread->now.time - call->start.time : thread->now.cycles - call->start.cycles;
}

/* Gives an index plus 1, or 0 when memory runs out. */
static uint32_t row_of(struct call_table *table, const struct etm_call *call)
{
    const uint64_t key = (uint64_t)call->image << 32 | call->function;
    if (!map_get(&table->row_index, key) &&
        VEC_PUSH(&table->rows, (struct row){.function = call->function, .image = call->image}))
        map_set(&table->row_index, key, table->rows.count);
    return map_get(&table->row_index, key);
}

static enum status count_entry(void *context, const struct etm_thread *thread, struct etm_call *call)
{
    struct call_table *table = context;
    const uint32_t row = row_of(table, call);
    const uint64_t key = (uint64_t)thread->number << 32 | row;
    uint32_t id = map_get(&table->activity_index, key);
    if (!id) {
        id = table->activities.count + 1;
        if (!row || !VEC_PUSH(&table->activities, (struct activity){row - 1, 0}) ||
            !map_set(&table->activity_index, key, id))
            return STATUS_NO_MEMORY;
    }
    call->note = id - 1;
    table->activities.items[call->note].depth++;
    table->rows.items[row - 1].calls += call->was_entered;
    return STATUS_OK;
}

static enum status count_exit(void *context, const struct etm_thread *thread, const struct etm_call *call,
                              bool has_ended)
{
    struct call_table *table = context;
    struct activity *activity = &table->activities.items[call->note];
    struct row *row = &table->rows.items[activity->row];
    const bool is_whole = has_ended && call->was_entered;
    activity->depth--;
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        struct figures *figures = &row->figures[measure];
        const uint64_t amount = spent(thread, call, measure);
        figures->total += activity->depth ? 0 : amount;
        if (!is_whole)
            continue;
        figures->sum += amount;
        figures->min = row->whole_calls ? MIN_OF(figures->min, amount) : amount;
        figures->max = MAX_OF(figures->max, amount);
    }
    row->whole_calls += is_whole;
    return STATUS_OK;
}

static enum status count_block(void *context, const struct etm_thread *thread, const struct etm_call *call,
                               const struct etm_block *block, struct etm_site *site)
{
    (void)thread, (void)site;
    struct call_table *table = context;
    table->rows.items[table->activities.items[call->note].row].self += block->instructions;
    return STATUS_OK;
}

static const char *name_of(struct call_table *table, uint32_t image, function_id function)
{
    table->name.size = 0;
    etm_append_function(&table->name, table->calls.catalog, image, function);
    return buffer_string(&table->name);
}

static bool has_measure(const struct etm_calls *calls, enum measure measure)
{
    return measure == INSTRUCTIONS || (measure == TIME ? calls->timing >= TIMING_TICKS : calls->has_cycles);
}

static const char *unit_of(const struct etm_calls *calls, enum measure measure)
{
    static const char *const units[] = {"instructions", "ns", "cycles"};
    return measure == TIME && calls->timing == TIMING_TICKS ? "ticks" : units[measure];
}

static void start_line(const struct call_table *table, const struct etm_thread *thread)
{
    const int indent = 2 * (int)MIN_OF(thread->stack.count - 1, MAX_INDENT);
    const bool has_time = has_measure(&table->calls, TIME);
    fprintf(table->out, "%16" PRIu64 " %7" PRIu32 "  %*s",
            has_time ? thread->now.time : thread->now.instructions,
            table->calls.catalog->threads.items[thread->thread].tid, indent, "");
}

static enum status list_entry(void *context, const struct etm_thread *thread, struct etm_call *call)
{
    static const char *const kinds[] = {
        [CALL_PLAIN] = "", [CALL_SIGNAL] = " [signal]", [CALL_EXCEPTION] = " [exception]"};
    struct call_table *table = context;
    start_line(table, thread);
    escape_print(table->out, name_of(table, call->image, call->function), ESCAPE_TERMINAL);
    fprintf(table->out, " {%s%s\n", kinds[call->kind], call->was_entered ? "" : " [already running]");
    return ferror(table->out) ? STATUS_END : STATUS_OK;
}

static enum status list_exit(void *context, const struct etm_thread *thread, const struct etm_call *call,
                             bool has_ended)
{
    struct call_table *table = context;
    start_line(table, thread);
    fputs("} ", table->out);
    escape_print(table->out, name_of(table, call->image, call->function), ESCAPE_TERMINAL);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
        if (has_measure(&table->calls, measure))
            fprintf(table->out, "%s %" PRIu64 " %s", measure ? "," : ":", spent(thread, call, measure),
                    unit_of(&table->calls, measure));
    fputs(has_ended ? "\n" : " [still running]\n", table->out);
    return STATUS_OK;
}

static int compare_rows(const void *first, const void *second)
{
    const struct row *a = first, *b = second;
    if (a->rank != b->rank)
        return COMPARE(b->rank, a->rank);
    return a->image != b->image ? COMPARE(a->image, b->image) : COMPARE(a->first_met, b->first_met);
}

static void sort_rows(struct call_table *table, enum etm_call_order order)
{
    VEC_EACH (row, &table->rows) {
        const uint64_t ranks[] = {[BY_TOTAL] = row->figures[INSTRUCTIONS].total,
                                  [BY_SELF] = row->self,
                                  [BY_CALLS] = row->calls,
                                  [BY_TIME] = row->figures[TIME].total};
        row->rank = ranks[order];
        row->first_met = row - table->rows.items;
    }
    VEC_SORT(&table->rows, compare_rows);
}

static void print_row(struct call_table *table, const struct row *row)
{
    FILE *out = table->out;
    fprintf(out, "%10" PRIu64 " %12" PRIu64, row->calls, row->self);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        const struct figures *figures = &row->figures[measure];
        if (!has_measure(&table->calls, measure))
            continue;
        fprintf(out, " %12" PRIu64, figures->total);
        if (row->whole_calls)
            fprintf(out, " %10" PRIu64 " %10" PRIu64,
                    (figures->sum + row->whole_calls / 2) / row->whole_calls, figures->max);
        else
            fprintf(out, " %10s %10s", "-", "-");
    }
    fputs("  ", out);
    escape_print(out, name_of(table, row->image, row->function), ESCAPE_TERMINAL);
    if (table->calls.catalog->functions.items[row->function].name) {
        fputs("  ", out);
        escape_print(out, library_name(table->calls.catalog, row->image), ESCAPE_TERMINAL);
    }
    fputc('\n', out);
}

static void print_table(struct call_table *table)
{
    char label[32];
    fprintf(table->out, "%10s %12s", "calls", "self");
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        snprintf(label, sizeof label, "total-%s", unit_of(&table->calls, measure));
        if (has_measure(&table->calls, measure))
            fprintf(table->out, " %12s %10s %10s", measure == INSTRUCTIONS ? "total" : label, "mean", "max");
    }
    fputs("  function\n", table->out);
    VEC_EACH (row, &table->rows)
        print_row(table, row);
}

static void print_json_row(struct call_table *table, struct json *json, const struct row *row)
{
    json_object(json, NULL);
    json_string(json, "function", name_of(table, row->image, row->function));
    json_string(json, "library", library_name(table->calls.catalog, row->image));
    json_uint(json, "calls", row->calls);
    json_uint(json, "whole_calls", row->whole_calls);
    json_uint(json, "self", row->self);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        if (!has_measure(&table->calls, measure))
            continue;
        json_object(json, unit_of(&table->calls, measure));
        json_uint(json, "total", row->figures[measure].total);
        json_uint(json, "sum", row->figures[measure].sum);
        json_uint(json, "min", row->figures[measure].min);
        json_uint(json, "max", row->figures[measure].max);
        json_end(json);
    }
    json_end(json);
}

static void print_json(struct call_table *table)
{
    struct json json = {table->out, .line_depth = 2, .is_spaced = true};
    json_object(&json, NULL);
    json_array(&json, "functions");
    VEC_EACH (row, &table->rows)
        print_json_row(table, &json, row);
    json_end(&json);
    json_end(&json);
}

enum status etm_show_calls(FILE *out, struct etm_reading *reading, const struct etm_settings *settings,
                           struct error *error)
{
    struct call_table table = {.out = out, .calls.catalog = &reading->inputs->catalog};
    table.calls.listener = settings->list
                               ? (struct etm_call_listener){list_entry, list_exit, NULL, &table}
                               : (struct etm_call_listener){count_entry, count_exit, count_block, &table};
    reading->observer = etm_calls_observer(&table.calls);
    const enum status status = etm_read(reading, error);
    sort_rows(&table, settings->sort.value);
    if (status == STATUS_OK && !settings->list)
        (settings->json ? print_json : print_table)(&table);
    etm_calls_free(&table.calls);
    VEC_FREE(&table.rows);
    VEC_FREE(&table.activities);
    map_free(&table.row_index);
    map_free(&table.activity_index);
    buffer_free(&table.name);
    return status;
}
