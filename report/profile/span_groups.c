#include "report/profile/span_groups.h"

#include <math.h>

static int by_group_and_length(const void *left, const void *right)
{
    const struct timed_span *a = *(const struct timed_span *const *)left;
    const struct timed_span *b = *(const struct timed_span *const *)right;
    if (a->name != b->name || a->kind != b->kind)
        return a->name != b->name ? COMPARE(a->name, b->name) : COMPARE(a->kind, b->kind);
    if ((a->outcome == SPAN_LOST) != (b->outcome == SPAN_LOST))
        return a->outcome == SPAN_LOST ? 1 : -1;
    const int order = COMPARE(interval_length(b->episode.time), interval_length(a->episode.time));
    return order ? order : COMPARE(a, b);
}

static int by_total(const void *left, const void *right)
{
    const struct span_group *a = left;
    const struct span_group *b = right;
    if ((a->kind == SPAN_SYSCALL) != (b->kind == SPAN_SYSCALL))
        return a->kind == SPAN_SYSCALL ? 1 : -1;
    return a->total != b->total ? COMPARE(b->total, a->total) : strcmp(a->name, b->name);
}

bool span_passes_filters(struct profile *profile, const struct timed_span *span)
{
    return span->is_selected &&
           (span_lacks_stack(span) ||
            filter_passes_stack(&profile->filter, &profile->tree, &profile->labels, span->episode.stack));
}

bool span_groups_build(struct span_groups *groups, struct profile *profile, size_t first_input,
                       size_t end_input)
{
    const struct activity *activity = &profile->activity;
    *groups =
        (struct span_groups){.all = calloc(activity->spans.count + 1, sizeof(const struct timed_span *))};
    if (!groups->all)
        return false;
    size_t count = 0;
    VEC_EACH (span, &activity->spans)
        if (input_of_task(span->episode.task) >= first_input &&
            input_of_task(span->episode.task) < end_input && span_passes_filters(profile, span))
            groups->all[count++] = span;
    qsort(groups->all, count, sizeof(const struct timed_span *), by_group_and_length);
    for (size_t i = 0; i < count; i++) {
        const struct timed_span *span = groups->all[i];
        const bool starts_group =
            !i || span->name != groups->all[i - 1]->name || span->kind != groups->all[i - 1]->kind;
        if (starts_group && !VEC_PUSH(groups, (struct span_group){activity->span_names.items[span->name],
                                                                  span->kind, .longest = &groups->all[i]}))
            return false;
        struct span_group *group = &groups->items[groups->count - 1];
        group->count++;
        group->outcomes[span->outcome]++;
        group->errors += span->error != 0;
        group->timed_count += span->outcome != SPAN_LOST;
        group->total += span->outcome != SPAN_LOST ? interval_length(span->episode.time) : 0;
    }
    VEC_SORT(groups, by_total);
    return true;
}

void span_groups_free(struct span_groups *groups)
{
    VEC_FREE(groups);
    free(groups->all);
}

uint64_t span_group_quantile(const struct span_group *group, double share)
{
    const uint64_t finished = group->outcomes[SPAN_FINISHED];
    uint64_t rank = (uint64_t)fmin(fmax(ceil(share * (double)finished - 1e-9), 1), (double)finished);
    for (size_t i = group->timed_count; i-- > 0;)
        if (group->longest[i]->outcome == SPAN_FINISHED && --rank == 0)
            return interval_length(group->longest[i]->episode.time);
    return 0;
}
