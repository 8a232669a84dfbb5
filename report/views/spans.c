/* `report --spans`. */
#include "decode/model/advice.h"
#include "decode/model/event_words.h"
#include "report/profile/keyed_sums.h"
#include "report/profile/span_groups.h"
#include "report/views/stalls.h"

enum {
    TABLE_ROWS = 20,
    NAMES_EXPLAINED = 3,
    CAUSES_SHOWN = 6,
    SPANS_EXPLAINED = 100,
    SYSCALLS_EXPLAINED = 10,
    TOTAL = 0, /* these three index the sums of a system call's stack */
    CALLS,
    ERRORS
};

static size_t rows_or(const struct stall_view *view, size_t usual)
{
    return view->rows ? view->rows : usual;
}

static uint64_t unfinished_in(const struct span_group *group)
{
    return group->outcomes[SPAN_ABANDONED] + group->outcomes[SPAN_CUT];
}

static struct cause cause_of_span(struct profile *profile, const struct timed_span *span)
{
    struct cause cause = cause_of_stretch(profile, span->episode.task, span->episode.time);
    if (!cause.stack && span->episode.stack)
        cause.stack = call_tree_of_stack(&profile->tree, &profile->labels, span->episode.stack);
    return cause;
}

/* Each row's key is a path and the group's index. */
static void add_by_stack(struct keyed_sums *sums, struct profile *profile, const struct span_group *group,
                         size_t index)
{
    for (size_t i = 0; group->kind == SPAN_SYSCALL && i < group->count; i++) {
        const struct timed_span *span = group->longest[i];
        KEYED_SUMS_ADD(sums,
                       {call_tree_of_stack(&profile->tree, &profile->labels, span->episode.stack), index},
                       {[TOTAL] = i < group->timed_count ? interval_length(span->episode.time) : 0,
                        [CALLS] = 1,
                        [ERRORS] = span->error != 0});
    }
    profile->tree.failed |= sums->failed;
}

static void put_syscall_json(struct json *json, struct profile *profile, const struct span_group *group)
{
    struct keyed_sums stacks = {0};
    add_by_stack(&stacks, profile, group, 0);
    keyed_sums_sort(&stacks, TOTAL);
    json_uint(json, "errors", group->errors);
    json_uint(json, "total_ns", group->total);
    json_array(json, "stacks");
    VEC_EACH (row, &stacks) {
        json_object(json, NULL);
        json_uint(json, "count", row->sums[CALLS]);
        json_uint(json, "errors", row->sums[ERRORS]);
        json_uint(json, "total_ns", row->sums[TOTAL]);
        path_put_json(json, "stack", profile, row->key[0]);
        json_end(json);
    }
    json_end(json);
    keyed_sums_free(&stacks);
}

static void put_quantile(struct json *json, const char *key, const struct span_group *group, double share)
{
    if (group->outcomes[SPAN_FINISHED])
        json_uint(json, key, span_group_quantile(group, share));
    else
        json_string(json, key, NULL);
}

static void put_group_json(struct json *json, const struct stall_view *view, const struct span_group *group)
{
    struct profile *profile = view->profile;
    json_object(json, NULL);
    json_string(json, "name", group->name);
    json_string(json, "kind", span_kind_name(group->kind));
    json_uint(json, "count", group->count);
    json_uint(json, "unfinished", unfinished_in(group));
    json_uint(json, "lost", group->outcomes[SPAN_LOST]);
    put_quantile(json, "p50_ns", group, 0.5);
    put_quantile(json, "p99_ns", group, 0.99);
    json_uint(json, "max_ns", span_group_longest(group));
    if (group->kind == SPAN_SYSCALL)
        put_syscall_json(json, profile, group);
    json_array(json, "slowest");
    const size_t most = rows_or(view, group->kind == SPAN_SYSCALL ? SYSCALLS_EXPLAINED : SPANS_EXPLAINED);
    for (size_t i = 0; i < MIN_OF(group->timed_count, most); i++) {
        const struct timed_span *span = group->longest[i];
        const struct cause cause = cause_of_span(profile, span);
        json_object(json, NULL);
        stretch_put_json(json, &profile->inputs.catalog, span->episode.thread, span->episode.time);
        json_bool(json, "unfinished", span->outcome != SPAN_FINISHED);
        division_put_json(json, &cause.division);
        cause_put_json(json, profile, &cause);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

static void add_group_cells(struct table *table, const struct span_group *group)
{
    const bool has_times = group->outcomes[SPAN_FINISHED];
    table_count(table, group->count);
    if (group->kind == SPAN_SYSCALL) {
        table_text(table, group->errors ? count_text(group->errors).text : "");
        table_text(table, duration_text((double)group->total).text);
    }
    table_text(table, has_times ? duration_text((double)span_group_quantile(group, 0.5)).text : "");
    table_text(table, has_times ? duration_text((double)span_group_quantile(group, 0.99)).text : "");
    table_text(table, duration_text((double)span_group_longest(group)).text);
    char remarks[96] = "";
    const int length = unfinished_in(group) ? snprintf(remarks, sizeof remarks, "  (%s unfinished)",
                                                       count_text(unfinished_in(group)).text)
                                            : 0;
    if (group->outcomes[SPAN_LOST])
        snprintf(remarks + length, sizeof remarks - length, "  (%s lost records, and are not timed)",
                 count_text(group->outcomes[SPAN_LOST]).text);
    table_cell(table, "%s%s", group->name, remarks);
}

static enum status print_table(const struct stall_view *view, const struct span_group *groups, size_t count,
                               struct error *error)
{
    const bool is_syscalls = groups->kind == SPAN_SYSCALL;
    const size_t shown = MIN_OF(count, rows_or(view, TABLE_ROWS));
    struct table table = {0};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, is_syscalls ? "Calls" : "Count");
    if (is_syscalls)
        TABLE_COLUMNS(&table, COLUMN_NUMBER, "Errors", "Total");
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Median", "99%", "Max");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Name");
    for (size_t i = 0; i < shown; i++)
        add_group_cells(&table, &groups[i]);
    TRY(table_print(&table, view->terminal, is_syscalls ? "System calls" : "Spans", error));
    terminal_more(view->terminal, count - shown);
    return STATUS_OK;
}

static enum status print_stacks(const struct stall_view *view, const struct span_group *groups, size_t count,
                                struct error *error)
{
    struct keyed_sums stacks = {0};
    struct table table = {0};
    struct buffer path = {0};
    for (size_t i = 0; i < count; i++)
        add_by_stack(&stacks, view->profile, &groups[i], i);
    keyed_sums_sort(&stacks, TOTAL);
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Calls", "Errors", "Total");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Name", "Stack");
    for (size_t i = 0; i < MIN_OF(stacks.count, rows_or(view, TABLE_ROWS / 2)); i++) {
        const struct keyed_row *row = &stacks.items[i];
        table_count(&table, row->sums[CALLS]);
        table_text(&table, row->sums[ERRORS] ? count_text(row->sums[ERRORS]).text : "");
        table_text(&table, duration_text((double)row->sums[TOTAL]).text);
        table_text(&table, groups[row->key[1]].name);
        path.size = 0;
        path_append_text(&path, view->profile, row->key[0], false);
        table_text(&table, buffer_string(&path));
    }
    table.failed |= path.failed;
    buffer_free(&path);
    keyed_sums_free(&stacks);
    return table_print(&table, view->terminal, "System calls, by stack", error);
}

static void print_span(const struct stall_view *view, const char *name, const struct timed_span *span,
                       uint64_t others)
{
    static const char *const endings[SPAN_OUTCOME_COUNT] = {"", ", and was left unfinished",
                                                            ", and went on outside the recording", ""};
    const struct cause cause = cause_of_span(view->profile, span);
    const uint64_t *times = cause.division.times;
    struct buffer thread = {0};
    thread_append_text(&thread, &view->profile->inputs.catalog, span->episode.thread);
    terminal_line(view->terminal, TINT_BOLD, 4, "  %s took %s at +%.3f s in %s%s", name,
                  duration_text((double)interval_length(span->episode.time)).text,
                  seconds_into_recording(view->profile, span->episode.task, span->episode.time.start),
                  buffer_string(&thread), endings[span->outcome]);
    terminal_line(view->terminal, TINT_NONE, 8, "      %s running, %s runnable, %s blocked",
                  duration_text((double)times[STATE_RUNNING]).text,
                  duration_text((double)times[STATE_RUNNABLE]).text,
                  duration_text((double)times[STATE_BLOCKED]).text);
    cause_print(view, &cause);
    if (others)
        terminal_line(view->terminal, TINT_DIM, 8, "      %s more of the slowest had the same cause",
                      count_text(others).text);
    buffer_free(&thread);
}

/* Shows the longest span of each cause, so that a frequent stall does not hide a rare one. */
static void print_slowest(const struct stall_view *view, const struct span_group *group, size_t most)
{
    const uint64_t usual = group->outcomes[SPAN_FINISHED] ? span_group_quantile(group, 0.5) : 0;
    const uint64_t shortest =
        MAX_OF(MIN_OF(2 * usual, span_group_longest(group) / 2), span_group_longest(group) / 20);
    struct keyed_sums causes = {0}; /* the sums are the count, and the index of the longest */
    for (size_t i = 0; i < MIN_OF(group->timed_count, SPANS_EXPLAINED) &&
                       interval_length(group->longest[i]->episode.time) >= shortest;
         i++) {
        const struct cause cause = cause_of_span(view->profile, group->longest[i]);
        const size_t known = causes.count;
        const size_t row = KEYED_SUMS_ADD(&causes, .key = {cause_key(view->profile, &cause)}, .sums = {1});
        if (causes.count > known)
            causes.items[row].sums[1] = i;
    }
    for (size_t i = 0; i < MIN_OF(causes.count, most); i++)
        print_span(view, group->name, group->longest[causes.items[i].sums[1]], causes.items[i].sums[0] - 1);
    view->profile->tree.failed |= causes.failed;
    keyed_sums_free(&causes);
}

static int by_longest(const void *left, const void *right)
{
    return COMPARE(span_group_longest(right), span_group_longest(left));
}

static enum status print_kind(const struct stall_view *view, struct span_group *groups, size_t count,
                              struct error *error)
{
    if (!count)
        return STATUS_OK;
    const bool is_syscalls = groups->kind == SPAN_SYSCALL;
    TRY(print_table(view, groups, count, error));
    if (is_syscalls)
        TRY(print_stacks(view, groups, count, error));
    qsort(groups, count, sizeof *groups, by_longest);
    fputc('\n', view->terminal->out);
    terminal_line(view->terminal, TINT_BOLD, 0,
                  is_syscalls ? "The slowest system calls" : "The slowest spans, one for each cause");
    for (size_t i = 0; i < MIN_OF(count, rows_or(view, NAMES_EXPLAINED)); i++)
        print_slowest(view, &groups[i], rows_or(view, is_syscalls ? 1 : CAUSES_SHOWN));
    return STATUS_OK;
}

static enum status print_groups(const struct stall_view *view, struct span_groups *groups,
                                struct error *error)
{
    if (view->is_json) {
        struct json json = {view->terminal->out, .line_depth = 4, .is_spaced = true};
        json_object(&json, NULL);
        json_array(&json, "spans");
        VEC_EACH (group, groups)
            put_group_json(&json, view, group);
        json_end(&json);
        json_end(&json);
        return STATUS_OK;
    }
    if (!groups->count)
        return FAIL(error, STATUS_NOT_FOUND,
                    "no span passes the filters; `eprof report --spans` shows what there is");
    const size_t named = UPPER_BOUND(i, groups->count, groups->items[i].kind == SPAN_SYSCALL);
    TRY(print_kind(view, groups->items, named, error));
    return print_kind(view, groups->items + named, groups->count - named, error);
}

enum status spans_print(const struct stall_view *view, struct error *error)
{
    struct profile *profile = view->profile;
    const struct catalog *catalog = &profile->inputs.catalog;
    if (!profile->activity.spans.count && !recording_has_trait(catalog, TRAIT_SPANS))
        return FAIL(error, STATUS_NOT_FOUND,
                    "the recording has no spans; record with --span FUNCTION, --marks or --syscalls");
    if (!profile->activity.spans.count && !view->is_json)
        return FAIL(error, STATUS_NOT_FOUND, "%s", advice_on_no_spans);
    struct span_groups groups;
    const enum status status = span_groups_build(&groups, profile, 0, SIZE_MAX)
                                   ? print_groups(view, &groups, error)
                                   : FAIL_NO_MEMORY(error);
    span_groups_free(&groups);
    return profile->tree.failed || profile->labels.failed ? FAIL_NO_MEMORY(error) : status;
}
