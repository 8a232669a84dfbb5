/* What each thread did when: its waits, its samples on a CPU and its spans. A culprit may be outside the
 * filters, so everything is kept, and what passes them is marked. Times are on the recording's clock. */
#pragma once

#include "decode/model/stage.h"

/* One thread, under all of its names. Each list is sorted by this, and then by time. */
typedef uint64_t task_key;

static inline task_key task_key_of(const struct catalog *catalog, thread_id thread)
{
    return (uint64_t)catalog->threads.items[thread].input << 32 | catalog->threads.items[thread].tid;
}

static inline uint32_t input_of_task(uint64_t task)
{
    return task >> 32;
}

struct interval {
    uint64_t start;
    uint64_t end;
};

/* Each list's items start with this. */
struct episode {
    task_key task;
    struct interval time;
    thread_id thread;
    stack_id stack;
};

struct wait {
    struct episode episode;
    struct wakeup wakeup;
    struct interval selected; /* the part that passes the filters; empty if none does */
};

struct timed_span {
    struct episode episode;
    uint32_t name; /* in `span_names` */
    uint32_t error;
    enum span_kind kind;
    enum span_outcome outcome;
    bool is_selected;
};

/* A zeroed one is empty. */
struct activity {
    VEC(struct wait) waits;
    VEC(struct episode) runs;    /* each is a moment */
    VEC(struct episode) running; /* the time between waits, as far as it is certain and passes the filters */
    VEC(struct timed_span) spans;
    VEC(struct episode)
    in_spans; /* the stretches that spans other than system calls cover; they are disjoint */
    struct string_table span_names;
};

/* Fills the activity of the profile that is its settings. */
extern const struct stage activity_stage;
void activity_free(struct activity *activity);

/* In a list of disjoint episodes, the index of the task's first that ends after `time`. */
#define EPISODE_AFTER(list, key, time) \
    episode_after((list)->items, (list)->count, sizeof *(list)->items, key, time)
size_t episode_after(const void *items, size_t count, size_t item_size, task_key task, uint64_t time);

static inline struct interval interval_overlap(struct interval a, struct interval b)
{
    const uint64_t start = MAX_OF(a.start, b.start);
    return (struct interval){start, MAX_OF(MIN_OF(a.end, b.end), start)};
}

static inline uint64_t interval_length(struct interval interval)
{
    return interval.end - interval.start;
}

enum thread_state {
    STATE_RUNNING,
    STATE_RUNNABLE,
    STATE_BLOCKED,
    STATE_COUNT
};
extern const char *const thread_state_names[STATE_COUNT];

/* The part of a wait that is blocked, or runnable. */
static inline struct interval wait_part(const struct wait *wait, enum thread_state state)
{
    const struct interval whole = wait->episode.time;
    const uint64_t woken_at = whole.end - MIN_OF(wait->wakeup.runnable, interval_length(whole));
    return state == STATE_BLOCKED ? (struct interval){whole.start, woken_at}
                                  : (struct interval){woken_at, whole.end};
}
