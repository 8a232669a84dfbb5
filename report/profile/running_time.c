#include "report/profile/running_time.h"

#include "decode/model/advice.h"

enum {
    /* The kernel keeps adjusting the period of cycles, so the time between their samples varies this much. */
    CYCLES_SPREAD = 4,
    LONGEST_CYCLE_NS = 10
};

struct thread_clock {
    thread_id thread;
    uint32_t cpu;
    uint64_t known_until; /* 0 while the thread's time is not followed */
    uint64_t unclaimed;   /* how long it has run that no sample has stood for yet */
};

struct running_time {
    struct stage_link link;
    VEC(struct thread_clock) clocks;
    struct map by_tid; /* to an index, plus 1 */
    bool has_started;
    bool is_paused;
    bool has_sampled_type;
    uint32_t sampled_type; /* the on-CPU event whose samples give the stacks */
    uint64_t longest_gap;  /* between two of them */
};

static uint64_t longest_claim(const struct event_type *type, uint64_t period)
{
    if (type->unit == UNIT_NANOSECONDS)
        return period;
    return type->frequency ? CYCLES_SPREAD * NS_PER_SECOND / type->frequency
                           : MIN_OF(period, UINT32_MAX) * LONGEST_CYCLE_NS;
}

static void expect_samples_of(struct running_time *time, const struct event_type *type)
{
    const uint64_t period = type->frequency ? NS_PER_SECOND / type->frequency : type->period;
    time->longest_gap = 2 * longest_claim(type, MIN_OF(period, UINT32_MAX));
}

static void start(struct running_time *time, const struct catalog *catalog)
{
    time->has_started = true;
    time->is_paused = recording_has_trait(catalog, TRAIT_STARTS_PAUSED);
    for (size_t i = catalog->event_types.count; i-- > 0;)
        if (catalog->event_types.items[i].kind == TYPE_ON_CPU)
            expect_samples_of(time, &catalog->event_types.items[i]);
}

static enum status claim(struct running_time *time, struct thread_clock *clock, stack_id stack,
                         uint64_t length, struct error *error)
{
    static const struct event_type type = {
        "running", "", TYPE_RUNNING, UNIT_NANOSECONDS, ORIGIN_SAMPLER, 0, 0, false, false};
    if (!length)
        return STATUS_OK;
    struct catalog *catalog = time->link.source->catalog;
    const struct event event = {EVENT_SAMPLE, clock->thread, clock->cpu,
                                clock->known_until - clock->unclaimed,
                                .sample = {catalog_event_type(catalog, &type), stack, .period = length}};
    clock->unclaimed -= length;
    return catalog->failed ? FAIL_NO_MEMORY(error) : sink_accept(&time->link.next, &event, error);
}

/* Gives all but `kept` of the unclaimed time to [unsampled]. */
static enum status give_up(struct running_time *time, struct thread_clock *clock, uint64_t kept,
                           struct error *error)
{
    if (clock->unclaimed <= kept)
        return STATUS_OK;
    struct catalog *catalog = time->link.source->catalog;
    const stack_id stack = catalog_stack(catalog, 0, catalog_synthetic_frame(catalog, "[unsampled]"));
    return claim(time, clock, stack, clock->unclaimed - kept, error);
}

/* A wait is told when it ends, so `now` may lie before what is known. */
static void run_until(struct thread_clock *clock, uint64_t now)
{
    if (clock->known_until && now >= clock->known_until)
        clock->unclaimed += now - clock->known_until;
    else if (clock->known_until)
        clock->unclaimed -= MIN_OF(clock->unclaimed, clock->known_until - now);
    clock->known_until = now;
}

static enum status stop_clock(struct running_time *time, struct thread_clock *clock, struct error *error)
{
    TRY(give_up(time, clock, 0, error));
    clock->known_until = 0;
    return STATUS_OK;
}

static enum status stop_all_clocks(void *state, struct error *error)
{
    struct running_time *time = state;
    VEC_EACH (clock, &time->clocks)
        TRY(stop_clock(time, clock, error));
    return STATUS_OK;
}

/* NULL when memory runs out. */
static struct thread_clock *clock_of(struct running_time *time, uint32_t tid)
{
    const uint32_t place = map_get(&time->by_tid, tid);
    if (place)
        return &time->clocks.items[place - 1];
    if (!VEC_PUSH(&time->clocks, (struct thread_clock){0}) ||
        !map_add(&time->by_tid, tid, time->clocks.count))
        return NULL;
    return &time->clocks.items[time->clocks.count - 1];
}

static enum status follow_sample(struct running_time *time, struct thread_clock *clock,
                                 const struct sample *sample, struct error *error)
{
    const struct event_type type = time->link.source->catalog->event_types.items[sample->event_type];
    if (type.kind == TYPE_ON_CPU && !time->has_sampled_type) {
        time->has_sampled_type = true;
        time->sampled_type = sample->event_type;
        expect_samples_of(time, &type);
    }
    if (time->has_sampled_type && sample->event_type == time->sampled_type)
        TRY(claim(time, clock, sample->stack, MIN_OF(clock->unclaimed, longest_claim(&type, sample->period)),
                  error));
    TRY(give_up(time, clock, time->longest_gap, error));
    if (type.kind == TYPE_WAIT)
        clock->known_until += sample->period;
    return STATUS_OK;
}

/* A thread that first shows itself by an on-CPU sample has run for the time that the sample stands for. */
static uint64_t start_of_run(const struct running_time *time, const struct event *event)
{
    const struct event_type *type = &time->link.source->catalog->event_types.items[event->sample.event_type];
    const uint64_t ran = type->unit == UNIT_NANOSECONDS ? event->sample.period
                         : type->frequency              ? NS_PER_SECOND / type->frequency
                                                        : 0;
    return type->kind == TYPE_ON_CPU && ran < event->time ? event->time - ran : event->time;
}

static enum status follow_thread(struct running_time *time, const struct event *event, struct error *error)
{
    const uint32_t tid = time->link.source->catalog->threads.items[event->thread].tid;
    if (!tid || !event->time)
        return STATUS_OK;
    struct thread_clock *clock = clock_of(time, tid);
    if (!clock)
        return FAIL_NO_MEMORY(error);
    if (event->kind == EVENT_FORK)
        TRY(stop_clock(time, clock, error));
    clock->thread = event->thread;
    clock->cpu = event->cpu;
    if (!clock->known_until && event->kind == EVENT_SAMPLE)
        clock->known_until = start_of_run(time, event);
    run_until(clock, event->time);
    if (event->kind == EVENT_SAMPLE)
        return follow_sample(time, clock, &event->sample, error);
    return event->kind == EVENT_EXIT ? stop_clock(time, clock, error) : STATUS_OK;
}

static enum status accept(void *state, const struct event *event, struct error *error)
{
    struct running_time *time = state;
    const struct catalog *catalog = time->link.source->catalog;
    TRY(sink_accept(&time->link.next, event, error));
    if (!catalog->input_has_waits)
        return STATUS_OK;
    if (!time->has_started)
        start(time, catalog);
    if (event->kind == EVENT_MARKER &&
        (event->marker.kind == MARKER_PAUSE || event->marker.kind == MARKER_RESUME)) {
        time->is_paused = event->marker.kind == MARKER_PAUSE;
        return stop_all_clocks(time, error);
    }
    const bool shows_life = event->kind == EVENT_SAMPLE || event->kind == EVENT_FORK ||
                            event->kind == EVENT_EXEC || event->kind == EVENT_EXIT;
    return shows_life && !time->is_paused ? follow_thread(time, event, error) : STATUS_OK;
}

static void release(void *state)
{
    struct running_time *time = state;
    VEC_FREE(&time->clocks);
    map_free(&time->by_tid);
}

const struct stage running_time_stage = {sizeof(struct running_time), .accept = accept,
                                         .finish = stop_all_clocks, .release = release};
