/* The list of stages between the files and every view, and the stages that weigh and count. */
#include "decode/etm/stage.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/runtime/java_frames.h"
#include "decode/spe/stage.h"
#include "report/profile/profile.h"
#include "report/profile/running_time.h"

/* Adds up all that was recorded, before any filter. Its settings are the profile. */
static enum status count_event(void *state, const struct event *event, struct error *error)
{
    const struct stage_link *link = state;
    struct profile *profile = link->settings;
    const struct sample *sample = &event->sample;
    if (event->kind == EVENT_SAMPLE) {
        if (!VEC_EXTEND_TO(&profile->unfiltered, (size_t)sample->event_type + 1))
            return FAIL_NO_MEMORY(error);
        amount_add(&profile->unfiltered.items[sample->event_type], (struct amount){1, sample->period});
        if (profile_event(profile, sample->event_type)->kind == TYPE_WAIT)
            profile->off_cpu_event = sample->event_type;
    }
    return sink_accept(&link->next, event, error);
}

static const struct stage census_stage = {sizeof(struct stage_link), .accept = count_event};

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
        reading.sample = (struct sample){counter.event_type, sample->stack, sample->address, counter.value,
                                         .is_counter_reading = true};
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
    TRY(filter_prepare(filter, &profile->inputs.source, error));
    struct symbolize_settings naming = {.names_samples_late =
                                            !needs->observer.accept && !needs->activity && !filter->by_event};
    const struct stage_use stages[] = {
        {needs->skips_aux ? NULL : &etm_stage, NULL},
        {needs->skips_aux ? NULL : &spe_stage, NULL},
        {&symbolize_stage, &naming},
        {profile->inputs.settings.keeps_art_frames ? NULL : &java_frames_stage, NULL},
        {&extent_stage, &profile->inputs},
        {needs->keeps_all_records ? NULL : &heap_stage, profile},
        {&census_stage, profile},
        {&task_table_stage, &profile->tasks},
        {&review_stage, profile},
        {needs->wall_time ? &running_time_stage : NULL, NULL},
        {needs->keeps_groups ? NULL : &counter_stage, NULL},
        {needs->activity ? &activity_stage : NULL, profile},
        {needs->processes ? &process_stage : NULL, profile},
        {filter->by_event || filter->settings.events.count ? &filter_stage : NULL, filter},
        {needs->splits_idle ? &idle_stage : NULL, &profile->tasks},
    };
    return source_read(&profile->inputs.source, stages, COUNT_OF(stages), sink, error);
}
