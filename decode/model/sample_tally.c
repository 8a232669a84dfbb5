#include "decode/model/sample_tally.h" /* HOT FILE: the build compiles it for speed. */

#include <math.h>

static uint64_t key_of(const struct cut_tally *cut)
{
    return hash_pair(hash_bytes(bytes_of_string(cut->file)), (uint64_t)cut->event_type << 32 | cut->reason);
}

static bool add_cut(struct sample_tally *tally, struct cut_tally cut)
{
    const uint64_t key = key_of(&cut);
    const uint32_t place = map_get(&tally->cut_index, key);
    if (!place) {
        cut.file = arena_copy(&tally->names, bytes_of_string(cut.file));
        return cut.file && VEC_PUSH(&tally->cuts, cut) && map_add(&tally->cut_index, key, tally->cuts.count);
    }
    struct cut_tally *known = &tally->cuts.items[place - 1];
    amount_add(&known->amount, cut.amount);
    known->depth = MAX_OF(known->depth, cut.depth);
    return true;
}

bool sample_tally_add_stack(struct sample_tally *tally, uint32_t event_type, const struct stack *stack,
                            const char *file, struct amount amount)
{
    if (!VEC_EXTEND_TO(&tally->events, (size_t)event_type + 1))
        return false;
    struct event_tally *sums = &tally->events.items[event_type];
    tally->samples += amount.samples;
    amount_add(&sums->all, amount);
    sums->has_callers |= stack->depth > 1;
    if (stack->cut == CUT_NONE)
        return true;
    amount_add(&sums->cut, amount);
    return add_cut(tally, (struct cut_tally){event_type, stack->cut, file, stack->depth, amount, 0});
}

static const char *outermost_file(const struct catalog *catalog, const struct stack *stack)
{
    while (stack->depth > 1)
        stack = &catalog->stacks.items[stack->parent];
    return library_name(catalog, catalog->frames.items[stack->frame].image);
}

void pauses_note_marker(struct pauses *pauses, const struct catalog *catalog, const struct event *marker)
{
    if (marker->marker.kind != MARKER_PAUSE && marker->marker.kind != MARKER_RESUME)
        return;
    /* A recording that starts paused may have no marker for that. */
    const uint64_t since = pauses->has_markers ? pauses->since : catalog_number(catalog, FACT_START);
    pauses->has_markers = true;
    pauses->is_paused = marker->marker.kind == MARKER_PAUSE;
    if (!pauses->is_paused && since && marker->time > since)
        pauses->time += marker->time - since;
    pauses->since = marker->time;
}

bool sample_tally_add_event(struct sample_tally *tally, const struct catalog *catalog,
                            const struct event *event)
{
    tally->lost += event->kind == EVENT_LOST ? event->lost.count : 0;
    tally->throttles += event->kind == EVENT_THROTTLE && event->throttle.is_on;
    tally->blocks += event->kind == EVENT_HEAP && event->heap.action == HEAP_ALLOCATES;
    tally->spans += event->kind == EVENT_SPAN;
    if (event->kind == EVENT_MARKER)
        pauses_note_marker(&tally->pauses, catalog, event);
    if (event->kind != EVENT_SAMPLE)
        return true;
    const struct stack *stack = &catalog->stacks.items[event->sample.stack];
    return sample_tally_add_stack(tally, event->sample.event_type, stack,
                                  stack->cut == CUT_NONE ? "" : outermost_file(catalog, stack),
                                  (struct amount){1, event->sample.period});
}

static int largest_first(const void *left, const void *right)
{
    const struct cut_tally *a = left;
    const struct cut_tally *b = right;
    const int order = COMPARE(b->percent, a->percent);
    return order ? order : COMPARE(key_of(a), key_of(b));
}

bool sample_tally_sort_cuts(struct sample_tally *tally)
{
    VEC_EACH (cut, &tally->cuts) {
        const struct amount all = tally->events.items[cut->event_type].all;
        cut->percent = all.period ? 100 * (double)cut->amount.period / (double)all.period
                                  : 100 * (double)cut->amount.samples / (double)all.samples;
    }
    VEC_SORT(&tally->cuts, largest_first);
    map_clear(&tally->cut_index);
    for (size_t i = 0; i < tally->cuts.count; i++)
        if (!map_add(&tally->cut_index, key_of(&tally->cuts.items[i]), i + 1))
            return false;
    return true;
}

void sample_tally_free(struct sample_tally *tally)
{
    VEC_FREE(&tally->events);
    VEC_FREE(&tally->cuts);
    map_free(&tally->cut_index);
    arena_free(&tally->names);
}

uint32_t sample_tally_main_event(const struct sample_tally *tally, const struct catalog *catalog)
{
    uint32_t waits = NO_EVENT;
    for (uint32_t type = 0; type < tally->events.count; type++) {
        if (!tally->events.items[type].all.samples)
            continue;
        if (catalog->event_types.items[type].kind != TYPE_WAIT)
            return type;
        waits = MIN_OF(waits, type);
    }
    return waits;
}

static struct event_tally sums_of(const struct sample_tally *tally, uint32_t event_type)
{
    return event_type < tally->events.count ? tally->events.items[event_type] : (struct event_tally){0};
}

double sample_tally_complete_percent(const struct sample_tally *tally, const struct catalog *catalog,
                                     const struct weighing *weighing)
{
    const struct event_tally own = sums_of(tally, weighing->event_type);
    const struct event_tally waits =
        sums_of(tally, weighing->wait_type == weighing->event_type ? NO_EVENT : weighing->wait_type);
    const char *mode = catalog_fact(catalog, FACT_CALL_GRAPH);
    const bool has_cuts = own.cut.samples || waits.cut.samples;
    if (!own.has_callers && !waits.has_callers && (!has_cuts || (mode && strcmp(mode, "none") == 0)))
        return -1;
    if (!has_cuts)
        return 100;
    const double scale = waits.all.samples ? weighing->scale : 1;
    double all = scale * (double)own.all.period + (double)waits.all.period;
    double cut = scale * (double)own.cut.period + (double)waits.cut.period;
    if (weighing->counts_samples || all <= 0) {
        all = (double)(own.all.samples + waits.all.samples);
        cut = (double)(own.cut.samples + waits.cut.samples);
    }
    return fmin(floor(1000 * (all - cut) / all), 999) / 10;
}
