/* The list of stages between the files and every view, and the stages that weigh and count. */
#include "decode/etm/stage.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/runtime/java_frames.h"
#include "decode/spe/stage.h"
#include "report/profile/profile.h"

struct lifetime {
    uint64_t first;
    uint64_t last;
};

/* Adds up all that was recorded, before any filter. Its settings are the profile. */
struct census {
    struct stage_link link;
    VEC(struct lifetime) lives; /* by thread */
};

static enum status count_event(void *state, const struct event *event, struct error *error)
{
    struct census *census = state;
    struct profile *profile = census->link.settings;
    const struct sample *sample = event->kind == EVENT_SAMPLE ? &event->sample : NULL;
    if (!VEC_EXTEND_TO(&census->lives, (size_t)event->thread + 1) ||
        (sample && !VEC_EXTEND_TO(&profile->unfiltered, (size_t)sample->event_type + 1)))
        return FAIL_NO_MEMORY(error);
    uint64_t waited = 0;
    if (sample) {
        amount_add(&profile->unfiltered.items[sample->event_type], (struct amount){1, sample->period});
        if (profile_event(profile, sample->event_type)->kind == TYPE_WAIT) {
            profile->off_cpu_event = sample->event_type;
            waited = sample->period;
        }
    }
    if (event->thread && event->time) {
        struct lifetime *life = &census->lives.items[event->thread];
        life->first = life->first ? MIN_OF(life->first, event->time) : event->time;
        life->last = MAX_OF(life->last, event->time + waited);
        profile->thread_time.off_cpu += waited;
    }
    return sink_accept(&census->link.next, event, error);
}

static void end_census(void *state)
{
    struct census *census = state;
    struct profile *profile = census->link.settings;
    VEC_EACH (life, &census->lives)
        profile->thread_time.alive += life->last - life->first;
    VEC_FREE(&census->lives);
}

static const struct stage census_stage = {sizeof(struct census), .accept = count_event,
                                          .release = end_census};

/* Each counter that was read with a sample becomes a sample of its own, whose period is its increase. */
static enum status weigh_counters(void *state, const struct event *event, struct error *error)
{
    const struct event_sink *next = &((const struct stage_link *)state)->next;
    const struct sample *sample = &event->sample;
    if (event->kind != EVENT_SAMPLE || !sample->detail)
        return sink_accept(next, event, error);
    TRY(sink_accept(next, event, error));
    for (size_t i = 0; i < sample->detail->counter_count; i++) {
        const struct counter_value counter = sample->detail->counters[i];
        struct event reading = *event;
        reading.sample =
            (struct sample){counter.event_type, sample->stack, sample->address, counter.value, NULL, true};
        if (counter.event_type != sample->event_type && counter.value)
            TRY(sink_accept(next, &reading, error));
    }
    return STATUS_OK;
}

static const struct stage counter_stage = {sizeof(struct stage_link), .accept = weigh_counters};

enum status profile_read(struct profile *profile, const struct profile_needs *needs,
                         const struct event_sink *sink, struct error *error)
{
    struct filter *filter = &profile->filter;
    filter->keeps_records = needs->keeps_all_records;
    filter->of_cpus.count = 0; /* each recording has clusters of its own */
    const struct stage_use stages[] = {
        {needs->skips_aux ? NULL : &etm_stage, NULL},
        {needs->skips_aux ? NULL : &spe_stage, NULL},
        {&symbolize_stage, NULL},
        {profile->inputs.settings.keeps_art_frames ? NULL : &java_frames_stage, NULL},
        {&extent_stage, &profile->inputs},
        {&census_stage, profile},
        {&task_table_stage, &profile->tasks},
        {&review_stage, profile},
        {needs->keeps_groups ? NULL : &counter_stage, NULL},
        {filter->by_event || filter->settings.events.count ? &filter_stage : NULL, filter},
    };
    return source_read(&profile->inputs.source, stages, COUNT_OF(stages), sink, error);
}
