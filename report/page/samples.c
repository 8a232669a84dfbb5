/* The samples in time order, and the events that they are of. */
#include "decode/model/event_words.h"
#include "report/page/page.h"
#include "report/views/views.h"

enum {
    /* Past this many samples, those of one stack and thread in one slot of time become one entry. */
    MAX_SEPARATE_SAMPLES = 2000000,
    TIME_SLOTS = 4096
};

struct entry {
    struct timed_sample sample;
    uint64_t count;
};

struct entries {
    VEC(struct entry);
};

static bool gather_entries(struct entries *entries, const struct profile *profile)
{
    const bool merges = profile->timeline.count > MAX_SEPARATE_SAMPLES;
    const uint64_t slot = profile->duration / TIME_SLOTS + 1;
    size_t *latest = calloc(profile->weights.count + 1, sizeof *latest); /* each weight's entry, plus 1 */
    bool ok = latest != NULL;
    for (size_t i = 0; ok && i < profile->timeline.count; i++) {
        const struct timed_sample *sample = &profile->timeline.items[i];
        struct entry *known =
            merges && latest[sample->weight] ? &entries->items[latest[sample->weight] - 1] : NULL;
        /* A range may cut through a wait, so each keeps its own start. */
        if (known && known->sample.time / slot == sample->time / slot && known->sample.cpu == sample->cpu &&
            profile->weights.items[sample->weight].event_type != profile->off_cpu_event) {
            known->sample.period += sample->period;
            known->count++;
        } else {
            ok = VEC_PUSH(entries, (struct entry){*sample, 1});
            latest[sample->weight] = entries->count;
        }
    }
    free(latest);
    return ok;
}

static void put_event(struct page *page, uint32_t id)
{
    static const char *const kinds[] = {
        [TYPE_COUNT] = "count", [TYPE_ON_CPU] = "cpu",      [TYPE_WAIT] = "wait",
        [TYPE_WALL] = "wall",   [TYPE_RUNNING] = "running", [TYPE_ALLOCATION] = "heap"};
    const struct catalog *catalog = &page->profile->inputs.catalog;
    const struct event_type *type = profile_event(page->profile, id);
    const struct weighing weighing = weighing_of_event(id);
    struct findings doubts = {0};
    findings_add_count(&doubts, catalog, id, page->profile->totals.items[id], UINT64_MAX);
    struct json *json = &page->json;
    json_object(json, NULL);
    json_string(json, "name", type->name);
    json_string(json, "kind", kinds[type->kind]);
    json_string(json, "unit", unit_name(type->unit));
    json_uint(json, "frequency", type->frequency);
    json_bool(json, "isEstimate", doubts.count);
    page->columns.failed |= doubts.failed;
    json_bool(json, "hasCallers",
              sample_tally_complete_percent(&page->profile->quality.tally, catalog, &weighing) >= 0);
    json_end(json);
    VEC_FREE(&doubts);
}

void page_put_samples(struct page *page)
{
    const struct profile *profile = page->profile;
    json_uint(&page->json, "mainEvent", profile->main_event);
    json_array(&page->json, "events");
    for (uint32_t id = 0; id < profile->inputs.catalog.event_types.count; id++)
        put_event(page, id);
    json_end(&page->json);

    struct entries timeline = {0};
    page->columns.failed |= !gather_entries(&timeline, profile);
    const struct weight *weights = profile->weights.items;
    const struct entry *entries = timeline.items;
    PAGE_COLUMN(page, "weight.event", profile->weights.count, weights[row].event_type);
    PAGE_COLUMN(page, "weight.thread", profile->weights.count, weights[row].thread);
    PAGE_COLUMN(page, "weight.node", profile->weights.count, weights[row].node);
    PAGE_COLUMN(page, "weight.charged", profile->weights.count,
                weights[row].node - node_to_charge(profile, &weights[row]));
    PAGE_COLUMN(page, "sample.step", timeline.count,
                entries[row].sample.time - (row ? entries[row - 1].sample.time : 0));
    PAGE_COLUMN(page, "sample.weight", timeline.count, entries[row].sample.weight);
    PAGE_COLUMN(page, "sample.period", timeline.count, entries[row].sample.period);
    PAGE_COLUMN(page, "sample.count", timeline.count, entries[row].count);
    PAGE_COLUMN(page, "sample.cpu", timeline.count, (uint32_t)(entries[row].sample.cpu + 1));
    VEC_FREE(&timeline);
}
