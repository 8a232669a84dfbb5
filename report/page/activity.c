/* When each thread ran and waited, its spans, and the causes of the longest of those. */
#include "report/page/page.h"
#include "report/profile/span_groups.h"
#include "report/views/stalls.h"

enum {
    WAITS_EXPLAINED = 300,
    SPANS_EXPLAINED = 30 /* of each name */
};

enum episode_kind {
    EPISODE_RUNNING,
    EPISODE_RUNNABLE,
    EPISODE_BLOCKED,
    EPISODE_IDLE,
    EPISODE_SPAN,
    EPISODE_SYSCALL
};

/* The page keeps all kinds in one table, which report/viewer/episodes.js reads. */
struct row {
    enum episode_kind kind;
    const struct episode *episode;
    struct interval time; /* the part that passes the filters */
    thread_id culprit;
    stack_id culprit_stack;
};

struct rows {
    VEC(struct row);
};

/* An episode is the first member of a wait and of a span. */
static const struct wait *wait_of(const struct row *row)
{
    return (const struct wait *)row->episode;
}

static const struct timed_span *span_of(const struct row *row)
{
    return row->kind >= EPISODE_SPAN ? (const struct timed_span *)row->episode : NULL;
}

static enum thread_state state_of(const struct row *row)
{
    return row->kind == EPISODE_RUNNABLE ? STATE_RUNNABLE : STATE_BLOCKED;
}

static void add_row(struct page *page, struct rows *rows, struct row row)
{
    if (interval_length(row.time) || span_of(&row))
        page->columns.failed |= !VEC_PUSH(rows, row);
}

static void list_rows(struct page *page, struct rows *rows)
{
    const struct profile *profile = page->profile;
    const struct activity *activity = &profile->activity;
    VEC_EACH (stretch, &activity->running)
        add_row(page, rows, (struct row){EPISODE_RUNNING, stretch, stretch->time, 0, 0});
    VEC_EACH (wait, &activity->waits) {
        if (!interval_length(wait->selected) || !page_shows_stack(page, wait->episode.stack))
            continue;
        const thread_id waker = wait_culprit(profile, wait, STATE_BLOCKED);
        add_row(page, rows,
                (struct row){wait_is_idle(profile, wait) ? EPISODE_IDLE : EPISODE_BLOCKED, &wait->episode,
                             interval_overlap(wait_part(wait, STATE_BLOCKED), wait->selected), waker,
                             waker ? wait->wakeup.stack : 0});
        add_row(page, rows,
                (struct row){EPISODE_RUNNABLE, &wait->episode,
                             interval_overlap(wait_part(wait, STATE_RUNNABLE), wait->selected),
                             wait_culprit(profile, wait, STATE_RUNNABLE), 0});
    }
    VEC_EACH (span, &activity->spans)
        if (span_passes_filters(page->profile, span))
            add_row(page, rows,
                    (struct row){span->kind == SPAN_SYSCALL ? EPISODE_SYSCALL : EPISODE_SPAN, &span->episode,
                                 span->episode.time, 0, 0});
}

static void put_line(void *context, const char *line)
{
    json_string(context, NULL, line);
}

static void put_cause(struct page *page, const struct rows *rows, const struct row *row)
{
    const struct cause cause = span_of(row) ? cause_of_stretch(page->profile, row->episode->task, row->time)
                                            : cause_of_wait(page->profile, wait_of(row), state_of(row));
    json_array(&page->json, NULL);
    json_uint(&page->json, NULL, row - rows->items);
    cause_tell(page->profile, &cause, put_line, &page->json);
    json_end(&page->json);
}

static int longest_first(const void *left, const void *right)
{
    return COMPARE(interval_length(((const struct row *)right)->time),
                   interval_length(((const struct row *)left)->time));
}

static void put_causes(struct page *page, const struct rows *rows)
{
    size_t waits = 0;
    uint32_t *spans = calloc(page->profile->activity.span_names.count + 1, sizeof *spans);
    page->columns.failed |= !spans;
    json_array(&page->json, "causes");
    for (size_t i = 0; spans && i < rows->count; i++) {
        const struct row *row = &rows->items[i];
        const struct timed_span *span = span_of(row);
        if (span ? span->outcome != SPAN_LOST && spans[span->name]++ < SPANS_EXPLAINED
                 : (row->kind == EPISODE_RUNNABLE || row->kind == EPISODE_BLOCKED) &&
                       waits++ < WAITS_EXPLAINED)
            put_cause(page, rows, row);
    }
    json_end(&page->json);
    free(spans);
}

static uint64_t start_of(const struct profile *profile, const struct row *row)
{
    return row->time.start -
           MIN_OF(row->time.start, profile->inputs.files.items[input_of_task(row->episode->task)].start);
}

static uint64_t part_of_span(const struct profile *profile, const struct row *row, enum thread_state state)
{
    return span_of(row) ? activity_divide(&profile->activity, row->episode->task, row->time).times[state] : 0;
}

void page_put_activity(struct page *page)
{
    const struct profile *profile = page->profile;
    struct rows list = {0};
    list_rows(page, &list);
    VEC_SORT(&list, longest_first);
    put_causes(page, &list);
    json_array(&page->json, "spanNames");
    VEC_EACH (name, &profile->activity.span_names)
        json_string(&page->json, NULL, *name);
    json_end(&page->json);
    const struct row *rows = list.items;
    PAGE_COLUMN(page, "episode.kind", list.count, rows[row].kind);
    PAGE_COLUMN(page, "episode.thread", list.count, rows[row].episode->thread);
    PAGE_COLUMN(page, "episode.start", list.count, start_of(profile, &rows[row]));
    PAGE_COLUMN(page, "episode.length", list.count, interval_length(rows[row].time));
    PAGE_COLUMN(page, "episode.node", list.count, profile_node(page->profile, rows[row].episode->stack));
    PAGE_COLUMN(page, "episode.culprit", list.count, rows[row].culprit);
    PAGE_COLUMN(page, "episode.culpritNode", list.count,
                profile_node(page->profile, rows[row].culprit_stack));
    PAGE_COLUMN(page, "episode.name", list.count, span_of(&rows[row]) ? span_of(&rows[row])->name : 0);
    PAGE_COLUMN(page, "episode.outcome", list.count, span_of(&rows[row]) ? span_of(&rows[row])->outcome : 0);
    PAGE_COLUMN(page, "episode.runnable", list.count, part_of_span(profile, &rows[row], STATE_RUNNABLE));
    PAGE_COLUMN(page, "episode.blocked", list.count, part_of_span(profile, &rows[row], STATE_BLOCKED));
    VEC_FREE(&list);
}
