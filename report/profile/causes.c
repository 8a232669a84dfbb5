#include "report/profile/causes.h"

#include "decode/model/slowness.h"
#include "report/profile/keyed_sums.h"

/* Visits the task's waits that reach into the time. */
#define EACH_WAIT(wait, activity, key, during)                                                          \
    for (const struct wait *(wait) =                                                                    \
             (activity)->waits.items + EPISODE_AFTER(&(activity)->waits, key, (during).start);          \
         (wait) < (activity)->waits.items + (activity)->waits.count && (wait)->episode.task == (key) && \
         (wait)->episode.time.start < (during).end;                                                     \
         (wait)++)

static uint64_t time_in_state(const struct wait *wait, enum thread_state state, struct interval time)
{
    return interval_length(interval_overlap(wait_part(wait, state), time));
}

struct division activity_divide(const struct activity *activity, task_key task, struct interval time)
{
    struct division division = {{interval_length(time)}, STATE_RUNNING};
    if (!activity->waits.count)
        return division;
    EACH_WAIT(wait, activity, task, time)
    for (enum thread_state state = STATE_RUNNABLE; state < STATE_COUNT; state++) {
        const uint64_t part = MIN_OF(time_in_state(wait, state, time), division.times[STATE_RUNNING]);
        division.times[state] += part;
        division.times[STATE_RUNNING] -= part;
    }
    for (enum thread_state state = STATE_RUNNABLE; state < STATE_COUNT; state++)
        division.largest =
            division.times[state] > division.times[division.largest] ? state : division.largest;
    return division;
}

/* Goes down from the root for as long as one callee has a third of the time. `weights` has a row for each
 * node. */
static node_id heaviest_path(struct profile *profile, struct keyed_sums *weights)
{
    const struct call_node *nodes = profile->tree.items;
    struct keyed_sums totals = {0};
    VEC_EACH (row, weights)
        for (node_id node = row->key[0]; node; node = nodes[node].parent)
            KEYED_SUMS_ADD(&totals, .key = {node}, .sums = {row->sums[0]});
    keyed_sums_sort(&totals, 0);
    /* A caller has at least its callee's time and a lower id, so it comes first. */
    node_id best = 0;
    uint64_t time = 0;
    VEC_EACH (row, &totals)
        if (nodes[row->key[0]].parent == best && row->sums[0] >= time / 3) {
            best = row->key[0];
            time = row->sums[0];
        }
    profile->tree.failed |= totals.failed || weights->failed;
    keyed_sums_free(&totals);
    keyed_sums_free(weights);
    return best;
}

static node_id main_stack(struct profile *profile, task_key task, struct interval time,
                          enum thread_state state)
{
    const struct activity *activity = &profile->activity;
    struct keyed_sums weights = {0};
    if (state != STATE_RUNNING) {
        EACH_WAIT(wait, activity, task, time)
        if (time_in_state(wait, state, time))
            KEYED_SUMS_ADD(&weights, .key = {profile_node(profile, wait->episode.stack)},
                           .sums = {time_in_state(wait, state, time)});
    }
    for (size_t i = EPISODE_AFTER(&activity->runs, task, time.start);
         state == STATE_RUNNING && i < activity->runs.count; i++) {
        const struct episode *run = &activity->runs.items[i];
        if (run->task != task || run->time.start > time.end)
            break;
        KEYED_SUMS_ADD(&weights, .key = {profile_node(profile, run->stack)}, .sums = {NS_PER_MS});
    }
    return heaviest_path(profile, &weights);
}

static bool is_within(const struct call_tree *tree, node_id node, node_id ancestor)
{
    while (node > ancestor)
        node = tree->items[node].parent;
    return node == ancestor;
}

/* Someone who wakes a reader of a local socket does so in a soft interrupt of their own making. */
thread_id wait_culprit(const struct profile *profile, const struct wait *wait, enum thread_state state)
{
    const struct wakeup *wakeup = &wait->wakeup;
    if (state == STATE_RUNNABLE)
        return wakeup->displacer;
    const bool is_own_work =
        wakeup->cause == WAKE_BY_THREAD ||
        (wakeup->cause == WAKE_BY_SOFTIRQ &&
         stack_has_function(&profile->inputs.catalog, wakeup->stack, "dev_queue_xmit local_bh_enable_ip") &&
         !stack_has_function(&profile->inputs.catalog, wakeup->stack, "irq_exit*"));
    return is_own_work ? wakeup->waker : 0;
}

/* Among the waits under `stack`, the longest of those that are blamed on the thread with most of the blame.
 */
static const struct wait *main_wait(struct profile *profile, task_key task, struct interval time,
                                    enum thread_state state, node_id stack)
{
    const struct wait *longest = NULL;
    struct keyed_sums blames = {0};
    for (int pass = 0; pass < 2; pass++) {
        EACH_WAIT(wait, &profile->activity, task, time)
        {
            const uint64_t length = time_in_state(wait, state, time);
            if (!length || (state == STATE_BLOCKED &&
                            !is_within(&profile->tree, profile_node(profile, wait->episode.stack), stack)))
                continue;
            const thread_id blamed = wait_culprit(profile, wait, state);
            if (pass == 0)
                KEYED_SUMS_ADD(&blames, .key = {blamed}, .sums = {length});
            else if (blames.count && blames.items[0].key[0] == blamed &&
                     (!longest || length > time_in_state(longest, state, time)))
                longest = wait;
        }
        keyed_sums_sort(&blames, 0);
    }
    profile->tree.failed |= blames.failed;
    keyed_sums_free(&blames);
    return longest;
}

static bool has_episodes(const struct activity *activity, task_key task)
{
    const size_t wait = EPISODE_AFTER(&activity->waits, task, 0);
    const size_t run = EPISODE_AFTER(&activity->runs, task, 0);
    return (wait < activity->waits.count && activity->waits.items[wait].episode.task == task) ||
           (run < activity->runs.count && activity->runs.items[run].task == task);
}

/* A displacer takes many short turns, so it is judged over all of `time`. */
static void add_culprits(struct profile *profile, struct cause *cause, const struct wait *wait,
                         enum thread_state state, struct interval time)
{
    while (wait && cause->culprit_count < MAX_CULPRITS) {
        const thread_id thread = wait_culprit(profile, wait, state);
        if (!thread) {
            cause->last_wake = state == STATE_BLOCKED ? wait->wakeup.cause : WAKE_NEEDLESS;
            return;
        }
        const task_key task = task_key_of(&profile->inputs.catalog, thread);
        struct culprit *culprit = &cause->culprits[cause->culprit_count++];
        *culprit = (struct culprit){thread, state == STATE_RUNNABLE, .stack = 0};
        if (!culprit->has_displaced) {
            culprit->stack = profile_node(profile, wait->wakeup.stack);
            time = interval_overlap(time, wait_part(wait, state));
        }
        if (!has_episodes(&profile->activity, task))
            return;
        culprit->division = activity_divide(&profile->activity, task, time);
        state = culprit->division.largest =
            culprit->has_displaced ? STATE_RUNNING : culprit->division.largest;
        culprit->meanwhile = main_stack(profile, task, time, state);
        culprit->stack = culprit->has_displaced ? culprit->meanwhile : culprit->stack;
        wait = state == STATE_RUNNING ? NULL : main_wait(profile, task, time, state, culprit->meanwhile);
    }
}

struct cause cause_of_stretch(struct profile *profile, task_key task, struct interval time)
{
    struct cause cause = {activity_divide(&profile->activity, task, time), .stack = 0};
    const enum thread_state state = cause.division.largest;
    cause.stack = main_stack(profile, task, time, state);
    if (state != STATE_RUNNING)
        add_culprits(profile, &cause, main_wait(profile, task, time, state, cause.stack), state, time);
    return cause;
}

struct cause cause_of_wait(struct profile *profile, const struct wait *wait, enum thread_state state)
{
    const struct interval time = interval_overlap(wait_part(wait, state), wait->selected);
    struct cause cause = {.division.largest = state, .stack = profile_node(profile, wait->episode.stack)};
    cause.division.times[state] = interval_length(time);
    add_culprits(profile, &cause, wait, state, time);
    return cause;
}

bool wait_is_idle(const struct profile *profile, const struct wait *wait)
{
    const struct activity *activity = &profile->activity;
    const struct episode *episode = &wait->episode;
    const size_t next = EPISODE_AFTER(&activity->in_spans, episode->task, episode->time.start);
    const bool is_in_span = next < activity->in_spans.count &&
                            activity->in_spans.items[next].task == episode->task &&
                            activity->in_spans.items[next].time.start < episode->time.end;
    return !is_in_span && stack_is_idle(&profile->inputs.catalog, episode->stack);
}
