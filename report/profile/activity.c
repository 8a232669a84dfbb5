#include "report/profile/activity.h" /* HOT FILE: the build compiles it for speed. */

#include "report/profile/profile.h"

const char *const thread_state_names[STATE_COUNT] = {"running", "runnable", "blocked"};

struct collector {
    struct stage_link link;
    struct event wakeup; /* the latest */
    VEC(struct interval) losses;
    VEC(struct interval) pauses;
    bool has_run_type;
    uint32_t run_type;
};

static bool add_sample(struct collector *collector, struct activity *activity, struct episode episode,
                       const struct event *event)
{
    const struct catalog *catalog = collector->link.source->catalog;
    const enum event_type_kind kind = catalog->event_types.items[event->sample.event_type].kind;
    episode.stack = event->sample.stack;
    if (kind == TYPE_WAIT) {
        const struct event *last = &collector->wakeup;
        const bool is_explained = last->thread == event->thread && last->time == event->time;
        episode.time.end += MIN_OF(event->sample.period, UINT64_MAX - event->time);
        return VEC_PUSH(&activity->waits,
                        (struct wait){episode, is_explained ? last->wakeup : (struct wakeup){0}, {0, 0}});
    }
    if (kind != TYPE_ON_CPU || (collector->has_run_type && collector->run_type != event->sample.event_type))
        return true;
    collector->has_run_type = true;
    collector->run_type = event->sample.event_type;
    return VEC_PUSH(&activity->runs, episode);
}

static bool add_event(struct collector *collector, const struct event *event)
{
    struct activity *activity = &((struct profile *)collector->link.settings)->activity;
    const struct catalog *catalog = collector->link.source->catalog;
    struct episode episode = {
        task_key_of(catalog, event->thread), {event->time, event->time}, event->thread, 0};
    const struct span *span = &event->span;
    switch (event->kind) {
    case EVENT_SAMPLE:
        return add_sample(collector, activity, episode, event);
    case EVENT_WAKEUP:
        collector->wakeup = *event;
        return true;
    case EVENT_LOST:
        return event->lost.are_only_samples || !event->lost.span ||
               VEC_PUSH(&collector->losses,
                        (struct interval){event->time - MIN_OF(event->lost.span, event->time), event->time});
    case EVENT_MARKER:
        if (event->marker.kind == MARKER_RESUME && collector->pauses.count)
            collector->pauses.items[collector->pauses.count - 1].end = event->time;
        return event->marker.kind != MARKER_PAUSE ||
               VEC_PUSH(&collector->pauses, (struct interval){event->time, UINT64_MAX});
    case EVENT_SPAN:
        episode.time.end += MIN_OF(span->duration, UINT64_MAX - event->time);
        episode.stack = span->stack;
        return VEC_PUSH(&activity->spans,
                        (struct timed_span){episode, string_table_add(&activity->span_names, span->name),
                                            span->error, span->kind, MIN_OF(span->outcome, SPAN_LOST),
                                            false}) &&
               !activity->span_names.failed;
    default:
        return true;
    }
}

static enum status accept_event(void *state, const struct event *event, struct error *error)
{
    struct collector *collector = state;
    if (collector->link.source->catalog->input_has_waits && !add_event(collector, event))
        return FAIL_NO_MEMORY(error);
    return sink_accept(&collector->link.next, event, error);
}

/* Of two that start together, the longer holds the other. */
static int by_task_and_time(const void *left, const void *right)
{
    const struct episode *a = left;
    const struct episode *b = right;
    if (a->task != b->task)
        return COMPARE(a->task, b->task);
    return a->time.start != b->time.start ? COMPARE(a->time.start, b->time.start)
                                          : COMPARE(b->time.end, a->time.end);
}

static int by_end(const void *left, const void *right)
{
    return COMPARE(((const struct interval *)left)->end, ((const struct interval *)right)->end);
}

/* The kernel tells of a loss late, so the recorder may have paired an entry with another call's exit. */
static void doubt_spans(struct collector *collector, struct activity *activity, uint32_t input)
{
    struct interval *losses = collector->losses.items;
    const size_t count = collector->losses.count;
    VEC_SORT(&collector->losses, by_end);
    for (size_t i = count; i-- > 1;)
        losses[i - 1].start = MIN_OF(losses[i - 1].start, losses[i].start);
    VEC_EACH (span, &activity->spans) {
        const size_t next = UPPER_BOUND(i, count, losses[i].end > span->episode.time.start);
        if (input_of_task(span->episode.task) == input && next < count &&
            losses[next].start < span->episode.time.end)
            span->outcome = SPAN_LOST;
    }
}

static bool merge_spans(struct activity *activity)
{
    activity->in_spans.count = 0;
    VEC_EACH (span, &activity->spans) {
        struct episode *last =
            activity->in_spans.count ? &activity->in_spans.items[activity->in_spans.count - 1] : NULL;
        if (span->kind == SPAN_SYSCALL || span->outcome == SPAN_LOST)
            continue;
        if (last && last->task == span->episode.task && span->episode.time.start <= last->time.end)
            last->time.end = MAX_OF(last->time.end, span->episode.time.end);
        else if (!VEC_PUSH(&activity->in_spans, span->episode))
            return false;
    }
    return true;
}

/* Leaves out the pauses and the losses, in which a thread may have waited unseen. Both are sorted by their
 * ends. */
static bool add_running(struct collector *collector, struct episode stretch)
{
    struct profile *profile = collector->link.settings;
    const struct interval *pauses = collector->pauses.items;
    const struct interval *losses = collector->losses.items;
    while (stretch.time.start < stretch.time.end) {
        const size_t pause = UPPER_BOUND(i, collector->pauses.count, pauses[i].end > stretch.time.start);
        const size_t loss = UPPER_BOUND(i, collector->losses.count, losses[i].end > stretch.time.start);
        struct interval blind =
            pause < collector->pauses.count ? pauses[pause] : (struct interval){UINT64_MAX, UINT64_MAX};
        if (loss < collector->losses.count && losses[loss].start < blind.start)
            blind = losses[loss];
        struct episode part = stretch;
        part.time.end = MIN_OF(part.time.end, blind.start);
        if (part.time.start < part.time.end &&
            filter_narrow(&profile->filter, part.thread, &part.time.start, &part.time.end) &&
            !VEC_PUSH(&profile->activity.running, part))
            return false;
        stretch.time.start = blind.end;
    }
    return true;
}

/* Merges the waits and the samples of each task of this recording: it ran between any two of them. */
static bool find_running(struct collector *collector, const struct activity *activity, uint32_t input)
{
    size_t wait = EPISODE_AFTER(&activity->waits, (task_key)input << 32, 0);
    size_t run = EPISODE_AFTER(&activity->runs, (task_key)input << 32, 0);
    struct episode stretch = {.task = UINT64_MAX};
    while (wait < activity->waits.count || run < activity->runs.count) {
        const bool is_wait = run == activity->runs.count ||
                             (wait < activity->waits.count &&
                              by_task_and_time(&activity->waits.items[wait], &activity->runs.items[run]) < 0);
        const struct episode *next =
            is_wait ? &activity->waits.items[wait++].episode : &activity->runs.items[run++];
        const bool is_same_task = next->task == stretch.task;
        if (is_same_task)
            stretch.time.end = MAX_OF(stretch.time.end, next->time.start);
        if (is_same_task && !is_wait)
            continue;
        if (!add_running(collector, stretch))
            return false;
        stretch = (struct episode){next->task, {next->time.end, next->time.end}, next->thread, 0};
    }
    return add_running(collector, stretch);
}

static enum status finish(void *state, struct error *error)
{
    struct collector *collector = state;
    struct profile *profile = collector->link.settings;
    struct activity *activity = &profile->activity;
    const uint32_t input = collector->link.source->catalog->input;
    VEC_SORT(&activity->waits, by_task_and_time);
    VEC_SORT(&activity->runs, by_task_and_time);
    VEC_SORT(&activity->spans, by_task_and_time);
    doubt_spans(collector, activity, input);
    VEC_EACH (wait, &activity->waits) {
        struct interval part = wait->episode.time;
        if (input_of_task(wait->episode.task) == input &&
            filter_narrow(&profile->filter, wait->episode.thread, &part.start, &part.end))
            wait->selected = part;
    }
    VEC_EACH (span, &activity->spans) {
        struct interval part = span->episode.time;
        if (input_of_task(span->episode.task) == input)
            span->is_selected = filter_narrow(&profile->filter, span->episode.thread, &part.start, &part.end);
    }
    return merge_spans(activity) && find_running(collector, activity, input) ? STATUS_OK
                                                                             : FAIL_NO_MEMORY(error);
}

static void release(void *state)
{
    struct collector *collector = state;
    VEC_FREE(&collector->losses);
    VEC_FREE(&collector->pauses);
}

const struct stage activity_stage = {sizeof(struct collector), .accept = accept_event, .finish = finish,
                                     .release = release};

void activity_free(struct activity *activity)
{
    VEC_FREE(&activity->waits);
    VEC_FREE(&activity->runs);
    VEC_FREE(&activity->running);
    VEC_FREE(&activity->spans);
    VEC_FREE(&activity->in_spans);
    string_table_free(&activity->span_names);
}

static bool ends_after(const void *item, task_key task, uint64_t time)
{
    const struct episode *episode = item;
    return episode->task != task ? episode->task > task : episode->time.end > time;
}

size_t episode_after(const void *items, size_t count, size_t item_size, task_key task, uint64_t time)
{
    return UPPER_BOUND(i, count, ends_after((const uint8_t *)items + i * item_size, task, time));
}
