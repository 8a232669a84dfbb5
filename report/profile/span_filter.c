#include "report/profile/span_filter.h"

enum {
    NAMES_SHOWN = 12
};

enum status span_filter_init(struct span_filter *filter, const struct text_list *texts, struct error *error)
{
    VEC_EACH (text, texts) {
        struct span_condition condition;
        TRY(span_condition_parse(&condition, "--in-span", bytes_of_string(*text), error));
        if (!VEC_PUSH(&filter->conditions, condition))
            return FAIL_NO_MEMORY(error);
    }
    return STATUS_OK;
}

void span_filter_free(struct span_filter *filter)
{
    VEC_FREE(&filter->conditions);
    VEC_FREE(&filter->stretches);
    string_table_free(&filter->names);
    catalog_free(&filter->catalog);
}

static enum status note_span(void *context, const struct event *event, struct error *error)
{
    struct span_filter *filter = context;
    if (event->kind != EVENT_SPAN)
        return STATUS_OK;
    if (filter->names.count < NAMES_SHOWN)
        string_table_add(&filter->names, event->span.name);
    const struct stretch stretch = {filter->catalog.threads.items[event->thread].tid, event->time,
                                    event->time + event->span.duration};
    VEC_EACH (condition, &filter->conditions) {
        filter->has_seen_name |= span_condition_names(condition, event->span.name);
        if (span_condition_holds(condition, &event->span))
            return VEC_PUSH(&filter->stretches, stretch) ? STATUS_OK : FAIL_NO_MEMORY(error);
    }
    return STATUS_OK;
}

enum status span_filter_prepare(struct span_filter *filter, struct source *source, struct error *error)
{
    static const struct image_search no_files = {0};
    if (!filter->conditions.count)
        return STATUS_OK;
    filter->stretches.count = 0;
    filter->is_sorted = false;
    source->preview.sink = (struct event_sink){note_span, filter};
    source->preview.catalog = &filter->catalog;
    catalog_free(&filter->catalog);
    return catalog_init(&filter->catalog, &no_files, error);
}

static int by_thread_and_time(const void *left, const void *right)
{
    const struct stretch *a = left;
    const struct stretch *b = right;
    return a->tid != b->tid ? COMPARE(a->tid, b->tid) : COMPARE(a->start, b->start);
}

static void sort_and_merge(struct span_filter *filter)
{
    size_t kept = 0;
    VEC_SORT(&filter->stretches, by_thread_and_time);
    VEC_EACH (stretch, &filter->stretches) {
        struct stretch *last = kept ? &filter->stretches.items[kept - 1] : NULL;
        if (last && last->tid == stretch->tid && stretch->start <= last->end)
            last->end = MAX_OF(last->end, stretch->end);
        else
            filter->stretches.items[kept++] = *stretch;
    }
    filter->stretches.count = kept;
    filter->is_sorted = true;
}

const struct stretch *span_filter_next(struct span_filter *filter, uint32_t tid, uint64_t time)
{
    if (!filter->is_sorted)
        sort_and_merge(filter);
    const struct stretch *all = filter->stretches.items;
    const size_t next =
        UPPER_BOUND(i, filter->stretches.count, all[i].tid != tid ? all[i].tid > tid : all[i].end > time);
    return next < filter->stretches.count && all[next].tid == tid ? &all[next] : NULL;
}

enum status span_filter_check(const struct span_filter *filter, struct error *error)
{
    if (!filter->conditions.count || filter->has_seen_name)
        return STATUS_OK;
    error_format(error, "no span '%s' was recorded; %s", filter->conditions.items[0].name,
                 filter->names.count ? "`eprof report --spans` lists them all, such as:"
                                     : "record with --span, --marks or --syscalls");
    VEC_EACH (name, &filter->names)
        error_format(error, "%s %s", error->message, *name);
    return STATUS_NOT_FOUND;
}
