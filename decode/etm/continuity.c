#include "decode/etm/continuity.h"

enum {
    MAX_CPUS = 8192,
    MAX_WAITING_STINTS = 1 << 16,
    DIGESTED_SIZE = 256,
    /* Between two threads of one process the kernel leaves the trace unit running, and says nothing. */
    LONGEST_HANDOVER_NS = 5000000,
    /* Two CPUs that stop this close together may each leave the copy of the sink to the other. */
    RACE_WINDOW_NS = 1000000
};

static struct etm_cpu_state *state_of(struct etm_continuity *continuity, uint32_t cpu)
{
    if (cpu >= MAX_CPUS)
        return NULL;
    continuity->failed |= !VEC_EXTEND_TO(&continuity->cpus, cpu + 1);
    return continuity->failed ? NULL : &continuity->cpus.items[cpu];
}

static void end_stint(struct etm_continuity *continuity, struct etm_cpu_state *state, uint64_t time)
{
    struct etm_stint stint = state->open;
    state->open.begin = 0;
    stint.end = time;
    if (!stint.begin || time <= stint.begin || continuity->is_paused)
        return;
    /* Without buffers, as under a filter that nothing passes, the stints would pile up. */
    if (continuity->ended.count < MAX_WAITING_STINTS) {
        continuity->failed |= !VEC_PUSH(&continuity->ended, stint);
        return;
    }
    continuity->running_time += stint.end - stint.begin;
    continuity->untraced_time += stint.was_started ? 0 : stint.end - stint.begin;
}

void etm_continuity_note(struct etm_continuity *continuity, const struct catalog *catalog,
                         const struct event *event)
{
    if (event->kind == EVENT_MARKER && event->marker.kind == MARKER_RESUME)
        continuity->is_paused = false;
    if (event->kind == EVENT_MARKER && event->marker.kind == MARKER_PAUSE)
        continuity->is_paused = true;
    if (event->kind != EVENT_SWITCH && event->kind != EVENT_AUX_START && event->kind != EVENT_EXIT)
        return;
    continuity->has_switches |= event->kind == EVENT_SWITCH;
    continuity->has_begun |= event->kind == EVENT_AUX_START;
    struct etm_cpu_state *state = continuity->has_begun ? state_of(continuity, event->cpu) : NULL;
    if (!state)
        return;
    continuity->last_time = MAX_OF(continuity->last_time, event->time);
    const uint32_t tid = catalog->threads.items[event->thread].tid;
    const bool is_idle = !tid;
    if (event->kind == EVENT_AUX_START) {
        /* A start without a stop before it shows that the last start came to nothing. An exiting thread has
         * no events any more, so it hands over its trace, and then gives way to another without a record. */
        const bool was_exiting = state->open.follows_copy && continuity->has_switches && tid != state->tid;
        state->open.was_started &= was_exiting;
        state->tid = tid;
        end_stint(continuity, state, event->time);
        state->is_tracing = true;
        state->left_at = event->time;
        state->open = (struct etm_stint){event->cpu, tid, is_idle ? 0 : event->time, .was_started = true};
    } else if (event->kind == EVENT_EXIT || event->context_switch.kind != SWITCH_IN) {
        end_stint(continuity, state, event->time);
        state->left_at = event->time;
    } else if (!state->open.begin && !is_idle) {
        state->is_tracing &= event->time - state->left_at < LONGEST_HANDOVER_NS;
        state->tid = tid;
        state->open = (struct etm_stint){event->cpu, tid, event->time, .was_started = state->is_tracing};
    }
}

void etm_continuity_note_failed_start(struct etm_continuity *continuity, uint32_t cpu)
{
    struct etm_cpu_state *state = state_of(continuity, cpu);
    if (state)
        state->is_tracing = state->open.was_started = false;
}

/* What one buffer says of the stints before it. */
struct evidence {
    const struct etm_units *units;
    const struct etm_buffer *buffer; /* NULL after the last */
    uint64_t covered_from;           /* 0 when only the records can tell */
    bool has_lost_start;             /* what ran before `covered_from` is gone, whatever it was */
};

static bool feeds_sink(const struct evidence *evidence, uint32_t cpu)
{
    for (size_t id = 0; evidence->buffer && id < ETM_FIRST_RESERVED_ID; id++) {
        const unsigned route = evidence->buffer->routes.units[id];
        if (route && evidence->units->all.items[route - 1].cpu == cpu)
            return true;
    }
    return !evidence->buffer;
}

/* A stint without trace may have stayed in the kernel. Only two that end together can have lost theirs, and a
 * thread that moves has stopped on one CPU before it starts on the next. */
static bool may_have_raced(const struct etm_continuity *continuity, const struct evidence *evidence)
{
    const struct etm_stint *last = NULL;
    VEC_EACH (stint, &continuity->ended) {
        if (!stint->was_started || stint->end >= evidence->covered_from || !feeds_sink(evidence, stint->cpu))
            continue;
        if (last && last->cpu != stint->cpu && last->tid != stint->tid &&
            stint->begin <= last->end + RACE_WINDOW_NS)
            return true;
        last = stint;
    }
    return false;
}

static uint64_t untraced_part(const struct etm_stint *stint, const struct evidence *evidence, bool has_raced)
{
    if (!evidence->covered_from)
        return stint->was_started ? 0 : stint->end - stint->begin;
    const uint64_t uncovered =
        MAX_OF(MIN_OF(stint->end, evidence->covered_from), stint->begin) - stint->begin;
    const bool is_lost =
        !stint->was_started || evidence->has_lost_start || (has_raced && stint->end < evidence->covered_from);
    return is_lost ? uncovered : 0;
}

static void judge_stints(struct etm_continuity *continuity, const struct evidence *evidence)
{
    const bool has_raced = continuity->is_unfiltered && may_have_raced(continuity, evidence);
    uint64_t untraced = 0;
    size_t kept = 0;
    VEC_EACH (stint, &continuity->ended) {
        if (!feeds_sink(evidence, stint->cpu)) {
            continuity->ended.items[kept++] = *stint;
            continue;
        }
        continuity->running_time += stint->end - stint->begin;
        untraced += untraced_part(stint, evidence, has_raced);
    }
    continuity->ended.count = kept;
    continuity->untraced_time += untraced;
    continuity->gaps += untraced || evidence->has_lost_start;
}

static uint64_t digest_of(struct bytes data)
{
    const size_t size = MIN_OF(data.size, DIGESTED_SIZE);
    return hash_pair(hash_bytes((struct bytes){data.data, size}) + data.size,
                     hash_bytes((struct bytes){data.data + data.size - size, size}));
}

/* Timestamps never repeat. Without them the same code leaves the same trace, so it also takes the race. */
static bool is_repeat(struct etm_continuity *continuity, const struct etm_units *units,
                      const struct etm_buffer *buffer)
{
    const uint64_t digest = buffer->framing == ETM_MEMORY_FRAMES ? digest_of(buffer->data) : 0;
    const bool is_same = digest && digest == continuity->last_digest;
    continuity->last_digest = digest;
    return is_same && (continuity->was_shared || etm_stamps_of(units, buffer).first_ticks);
}

/* The sink was copied, so every CPU that feeds it has stopped tracing, even if its thread runs on. */
static void stop_tracing(struct etm_continuity *continuity, const struct evidence *evidence, uint32_t copier)
{
    continuity->was_shared = false;
    VEC_EACH (state, &continuity->cpus) {
        const uint32_t cpu = state - continuity->cpus.items;
        if (!state->open.begin) {
            state->is_tracing &= !feeds_sink(evidence, cpu);
        } else if (feeds_sink(evidence, cpu)) {
            continuity->was_shared |= cpu != copier;
            end_stint(continuity, state, evidence->buffer->end);
            /* Unless the trace was cut, the thread is only just starting, or exiting, in the kernel. */
            state->is_tracing = state->open.was_started && !evidence->buffer->is_truncated;
            state->open = (struct etm_stint){cpu, state->tid, evidence->buffer->end,
                                             .was_started = state->is_tracing, .follows_copy = true};
        }
    }
}

bool etm_continuity_add(struct etm_continuity *continuity, const struct etm_units *units,
                        const struct etm_buffer *buffer, uint32_t cpu)
{
    const bool repeats = is_repeat(continuity, units, buffer);
    continuity->repeats += repeats;
    if (!continuity->has_begun || buffer->has_wrapped)
        return !repeats;
    const struct etm_stamps stamps = repeats ? (struct etm_stamps){0} : etm_stamps_of(units, buffer);
    struct evidence evidence = {units, buffer, .has_lost_start = repeats || stamps.starts_with_barrier};
    if (!evidence.has_lost_start)
        etm_clock_anchor_start(&continuity->clock, (struct etm_anchor){stamps.first_ticks, buffer->begin});
    etm_clock_anchor(&continuity->clock, (struct etm_anchor){stamps.last_ticks, buffer->end});
    if (stamps.first_ticks && etm_clock_timing(&continuity->clock) == TIMING_TIMESTAMPS)
        evidence.covered_from = MIN_OF(etm_clock_time(&continuity->clock, stamps.first_ticks), buffer->end);
    else if (evidence.has_lost_start)
        evidence.covered_from = buffer->end;
    continuity->last_time = MAX_OF(continuity->last_time, buffer->end);
    stop_tracing(continuity, &evidence, cpu);
    judge_stints(continuity, &evidence);
    return !repeats;
}

void etm_continuity_finish(struct etm_continuity *continuity)
{
    /* The events stop one after the other, so a thread may be seen to run for a moment after its last trace.
     */
    VEC_EACH (state, &continuity->cpus)
        end_stint(continuity, state, continuity->last_time);
    VEC_EACH (stint, &continuity->ended)
        if (!stint->was_started && stint->begin + RACE_WINDOW_NS > continuity->last_time)
            stint->end = stint->begin;
    judge_stints(continuity, &(struct evidence){.covered_from = UINT64_MAX});
}

void etm_continuity_store(const struct etm_continuity *continuity, struct catalog *catalog)
{
    if (!continuity->has_begun || !(continuity->has_switches || continuity->gaps))
        return;
    catalog_set_number(catalog, FACT_RUNNING_TIME, continuity->running_time);
    catalog_set_number(catalog, FACT_UNTRACED_TIME, continuity->untraced_time);
    catalog_set_number(catalog, FACT_TRACE_GAPS, continuity->gaps);
}

void etm_continuity_free(struct etm_continuity *continuity)
{
    VEC_FREE(&continuity->cpus);
    VEC_FREE(&continuity->ended);
}
