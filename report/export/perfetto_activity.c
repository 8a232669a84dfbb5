/* Spans and the states of waiting threads as slices, each on a track under its thread, and wake-ups as flows.
 */
#include "report/export/perfetto.h"
#include "report/profile/span_groups.h"

struct slice_edge {
    uint64_t track;
    task_key task;
    uint64_t time;
    unsigned type;
    const char *name; /* NULL at an end */
    unsigned flow_field;
    uint64_t flow;
};

static void put_edge(struct perfetto *writer, const struct slice_edge *edge)
{
    const struct inputs *inputs = &writer->profile.inputs;
    const uint64_t origin =
        inputs->files.count > 1 ? inputs->files.items[input_of_task(edge->task)].start : 0;
    perfetto_begin_packet(writer, TRACK_SEQUENCE, SEQUENCE_CONTINUES);
    perfetto_begin_track_event(writer, edge->track, edge->time - MIN_OF(origin, edge->time), edge->type);
    if (edge->name)
        proto_text(&writer->out, SLICE_NAME, edge->name);
    if (edge->flow)
        proto_fixed64(&writer->out, edge->flow_field, edge->flow);
    perfetto_end_packet(writer);
}

static uint64_t track_under(struct perfetto *writer, thread_id thread, enum track_kind kind)
{
    const uint64_t parent = perfetto_define_task(writer, thread, KIND_THREAD);
    const uint64_t uuid = perfetto_uuid(kind, parent);
    if (perfetto_is_new(writer, uuid)) {
        perfetto_begin_track(writer, uuid);
        proto_number(&writer->out, TRACK_PARENT, parent);
        proto_text(&writer->out, TRACK_NAME, kind == KIND_SPANS ? "spans" : "state");
        perfetto_end_packet(writer);
    }
    return uuid;
}

/* Slices on one track must nest, so a span that outlasts the one that it began in goes to another track. */
static void put_spans(struct perfetto *writer)
{
    const struct activity *activity = &writer->profile.activity;
    struct slice_edge ends[MAX_NESTING];
    size_t depth = 0;
    VEC_EACH (span, &activity->spans) {
        const struct episode *episode = &span->episode;
        if (!span_passes_filters(&writer->profile, span) || span->outcome == SPAN_LOST)
            continue;
        while (depth &&
               (ends[depth - 1].task != episode->task || ends[depth - 1].time <= episode->time.start))
            put_edge(writer, &ends[--depth]);
        struct slice_edge edge = {track_under(writer, episode->thread, KIND_SPANS), episode->task,
                                  episode->time.start, SLICE_BEGIN, .name = NULL};
        const bool nests = depth < MAX_NESTING && (!depth || episode->time.end <= ends[depth - 1].time);
        if (!nests) {
            const uint64_t parent = perfetto_define_task(writer, episode->thread, KIND_THREAD);
            edge.track = perfetto_uuid(KIND_SPANS, hash_pair(parent, span - activity->spans.items + 1));
            perfetto_begin_track(writer, edge.track);
            proto_number(&writer->out, TRACK_PARENT, parent);
            proto_text(&writer->out, TRACK_NAME, "spans");
            perfetto_end_packet(writer);
        }
        writer->scratch.size = 0;
        buffer_printf(&writer->scratch, "%s%s", activity->span_names.items[span->name],
                      span->outcome == SPAN_FINISHED ? "" : " (unfinished)");
        edge.name = buffer_string(&writer->scratch);
        put_edge(writer, &edge);
        edge = (struct slice_edge){edge.track, edge.task, episode->time.end, SLICE_END, .name = NULL};
        if (nests)
            ends[depth++] = edge;
        else
            put_edge(writer, &edge);
    }
    while (depth)
        put_edge(writer, &ends[--depth]);
}

/* Gives the flow's id, or 0 if the waker is not known or its wake-up is filtered out. */
static uint64_t put_waking(struct perfetto *writer, const struct wait *wait, struct interval runnable)
{
    const thread_id waker = wait->wakeup.waker;
    if (wait->wakeup.cause != WAKE_BY_THREAD || !profile_task_id(&writer->profile, waker, TASK_THREAD) ||
        runnable.start != wait_part(wait, STATE_RUNNABLE).start)
        return 0;
    const uint64_t flow = wait - writer->profile.activity.waits.items + 1;
    writer->scratch.size = 0;
    buffer_printf(&writer->scratch, "wakes %s", thread_name(writer->catalog, wait->episode.thread));
    put_edge(writer, &(struct slice_edge){perfetto_define_task(writer, waker, KIND_THREAD),
                                          wait->episode.task, runnable.start, SLICE_INSTANT,
                                          buffer_string(&writer->scratch), SLICE_FLOW, flow});
    return flow;
}

static void put_wait(struct perfetto *writer, const struct wait *wait)
{
    for (enum thread_state state = STATE_BLOCKED; state != STATE_RUNNING; state--) {
        const struct interval time = interval_overlap(wait_part(wait, state), wait->selected);
        if (!interval_length(time))
            continue;
        const uint64_t flow = state == STATE_RUNNABLE ? put_waking(writer, wait, time) : 0;
        const uint64_t track = track_under(writer, wait->episode.thread, KIND_STATES);
        put_edge(writer, &(struct slice_edge){track, wait->episode.task, time.start, SLICE_BEGIN,
                                              thread_state_names[state], SLICE_ENDS_FLOW, flow});
        put_edge(writer, &(struct slice_edge){track, wait->episode.task, time.end, SLICE_END, .name = NULL});
    }
}

void perfetto_put_activity(struct perfetto *writer)
{
    struct profile *profile = &writer->profile;
    put_spans(writer);
    VEC_EACH (wait, &profile->activity.waits)
        if (wait->wakeup.cause != WAKE_UNKNOWN &&
            filter_passes_stack(&profile->filter, &profile->tree, &profile->labels, wait->episode.stack))
            put_wait(writer, wait);
}
