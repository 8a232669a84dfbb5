/* How far a recording can be trusted, and what else it saw beside samples. */
#include "report/profile/keyed_sums.h"
#include "report/profile/profile.h" /* HOT FILE: the build compiles it for speed. */

static bool add_reading(struct quality *quality, uint32_t input, const struct event *event)
{
    if (event->gauge.kind > GAUGE_MILLICELSIUS)
        return true;
    const int64_t value = event->gauge.reading;
    const uint32_t name = string_table_add(&quality->texts, event->gauge.sensor);
    const uint64_t key = (uint64_t)name << 32 | input << 1 | event->gauge.kind;
    uint32_t number = map_get(&quality->gauge_index, key);
    if (quality->texts.failed)
        return false;
    if (!number) {
        const struct gauge gauge = {event->gauge.kind, quality->texts.items[name], input, value, value, 0, 0};
        number = quality->gauges.count + 1;
        if (!VEC_PUSH(&quality->gauges, gauge) || !map_add(&quality->gauge_index, key, number))
            return false;
    }
    struct gauge *gauge = &quality->gauges.items[number - 1];
    gauge->lowest = MIN_OF(gauge->lowest, value);
    gauge->highest = MAX_OF(gauge->highest, value);
    gauge->sum += (double)value;
    gauge->readings++;
    return true;
}

bool quality_note_event(struct quality *quality, const struct inputs *inputs, const struct event *event)
{
    switch (event->kind) {
    case EVENT_LOST:
        quality->lost += event->lost.count;
        return true;
    case EVENT_THROTTLE:
        quality->throttles += event->throttle.is_on;
        return true;
    case EVENT_NOTE:
        string_table_add(&quality->notes, event->note);
        return !quality->notes.failed;
    case EVENT_GAUGE:
        return add_reading(quality, inputs->current, event);
    case EVENT_MARKER: {
        const uint32_t text = string_table_add(&quality->texts, event->marker.text);
        return !quality->texts.failed &&
               VEC_PUSH(&quality->markers,
                        (struct marker){inputs_elapsed(inputs, event->time), quality->texts.items[text]});
    }
    default:
        return true;
    }
}

/* The image of each stack's outermost frame. */
static uint32_t *outermost_images(const struct catalog *catalog)
{
    uint32_t *images = calloc(catalog->stacks.count, sizeof *images);
    for (stack_id id = CUT_LIMIT; images && id < catalog->stacks.count; id++) {
        const struct stack *stack = &catalog->stacks.items[id];
        images[id] = stack->depth == 1 ? catalog->frames.items[stack->frame].image : images[stack->parent];
    }
    return images;
}

bool quality_count_stacks(struct profile *profile)
{
    const struct catalog *catalog = &profile->inputs.catalog;
    struct quality *quality = &profile->quality;
    uint32_t *images = outermost_images(catalog);
    struct keyed_sums cuts = {0};
    bool ok = images != NULL;
    VEC_EACH (weight, &profile->weights) {
        const enum cut_reason reason = catalog->stacks.items[weight->stack].cut;
        const uint64_t samples = weight->amount.samples;
        /* The counters of a group read repeat their leader's stacks. */
        if (!profile->unfiltered.items[weight->event_type].samples &&
            weight->event_type != profile->main_event)
            continue;
        quality->samples += samples;
        if (reason == CUT_NONE)
            quality->complete_stacks += samples;
        else if (samples && ok)
            KEYED_SUMS_ADD(&cuts, {reason, images[weight->stack]}, {samples});
    }
    keyed_sums_sort(&cuts, 0);
    VEC_EACH (cut, &cuts)
        ok = ok && VEC_PUSH(&quality->cuts, (struct cut_count){cut->key[0], cut->key[1], cut->sums[0]});
    keyed_sums_free(&cuts);
    free(images);
    return ok && !cuts.failed;
}

void quality_free(struct quality *quality)
{
    VEC_FREE(&quality->cuts);
    string_table_free(&quality->notes);
    VEC_FREE(&quality->markers);
    VEC_FREE(&quality->gauges);
    map_free(&quality->gauge_index);
    string_table_free(&quality->texts);
}
