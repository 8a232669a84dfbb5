/* How far a recording can be trusted, and what else it saw beside samples. */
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
    case EVENT_SPAN:
        quality->tally.spans++;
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
    bool ok = images != NULL;
    VEC_EACH (weight, &profile->weights) {
        const struct stack *stack = &catalog->stacks.items[weight->stack];
        /* The counters of a group read, and running time, repeat the stacks of other samples. */
        const bool is_repeat = !profile->unfiltered.items[weight->event_type].samples &&
                               weight->event_type != profile->main_event;
        if (ok && weight->amount.samples && !is_repeat)
            ok = sample_tally_add_stack(&quality->tally, weight->event_type, stack,
                                        stack->cut ? library_name(catalog, images[weight->stack]) : "",
                                        weight->amount);
    }
    free(images);
    quality->samples = quality->tally.samples;
    /* The heap's samples are sums. */
    for (uint32_t type = 0; type < quality->tally.events.count; type++)
        if (profile_event(profile, type)->kind == TYPE_ALLOCATION)
            quality->samples -= quality->tally.events.items[type].all.samples;
    quality->tally.lost = quality->lost - quality->trace_gaps;
    quality->tally.throttles = quality->throttles;
    return ok && quality_conclude(profile);
}

bool quality_conclude(struct profile *profile)
{
    struct quality *quality = &profile->quality;
    if (!sample_tally_sort_cuts(&quality->tally))
        return false;
    findings_add_samples(&quality->findings, &profile->inputs.catalog, &quality->tally);
    return !quality->findings.failed;
}

void quality_warn(const struct profile *profile)
{
    VEC_EACH (finding, &profile->quality.findings)
        if (finding_is_warning(finding))
            say("%s", finding->text);
}

struct review {
    struct stage_link link;
    struct pauses pauses;
};

static enum status follow_pauses(void *state, const struct event *event, struct error *error)
{
    struct review *review = state;
    if (event->kind == EVENT_MARKER)
        pauses_note_marker(&review->pauses, review->link.source->catalog, event);
    return sink_accept(&review->link.next, event, error);
}

static enum status review_file(void *state, struct error *error)
{
    const struct review *review = state;
    const struct source *source = review->link.source;
    struct profile *profile = review->link.settings;
    const struct inputs *inputs = &profile->inputs;
    const bool is_one_of_several = inputs->paths.count > 1 || inputs->current || source->offset;
    const struct coverage coverage = coverage_read(source->catalog);
    coverage_add(&profile->quality.coverage, &coverage);
    const uint64_t gaps = catalog_number(source->catalog, FACT_TRACE_GAPS);
    profile->quality.trace_gaps += gaps;
    profile->quality.lost += gaps;
    findings_add_run(&profile->quality.findings, source->catalog, &review->pauses,
                     is_one_of_several ? inputs->files.items[inputs->current].path : NULL);
    return profile->quality.findings.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

const struct stage review_stage = {sizeof(struct review), .accept = follow_pauses, .finish = review_file};

void quality_free(struct quality *quality)
{
    sample_tally_free(&quality->tally);
    VEC_FREE(&quality->findings);
    string_table_free(&quality->notes);
    VEC_FREE(&quality->markers);
    VEC_FREE(&quality->gauges);
    map_free(&quality->gauge_index);
    string_table_free(&quality->texts);
}
