#include "report/export/tracks.h"

#include "base/file.h"
#include "report/profile/keyed_sums.h"

/* Adds the weight's samples to its track's count, and gives that track's index. */
static size_t count_weight(struct keyed_sums *counts, const struct profile *profile,
                           const struct weight *weight)
{
    const uint64_t task = (uint64_t)profile_task_id(profile, weight->thread, TASK_PROCESS) << 32 |
                          profile_task_id(profile, weight->thread, TASK_THREAD);
    return KEYED_SUMS_ADD(counts, {weight->event_type, task}, {weight->amount.samples});
}

static void deal_samples(struct tracks *tracks, const struct profile *profile,
                         const struct keyed_sums *counts, const uint32_t *of_weights)
{
    uint32_t *room = tracks->all_samples;
    for (size_t i = 0; i < counts->count; room += counts->items[i++].sums[0])
        tracks->items[i] = (struct track){.event_type = counts->items[i].key[0], .samples = room};
    for (size_t i = 0; tracks->items && i < profile->timeline.count; i++) {
        const uint32_t weight = profile->timeline.items[i].weight;
        struct track *track = &tracks->items[of_weights[weight]];
        track->thread = profile->weights.items[weight].thread;
        track->samples[track->count++] = i;
    }
}

static int in_order(const void *left, const void *right)
{
    const struct track *a = left;
    const struct track *b = right;
    if (a->event_type != b->event_type)
        return COMPARE(a->event_type, b->event_type);
    return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->thread, b->thread);
}

bool tracks_build(struct tracks *tracks, const struct profile *profile)
{
    *tracks = (struct tracks){.all_samples = calloc(profile->timeline.count + 1, sizeof(uint32_t))};
    uint32_t *of_weights = calloc(profile->weights.count + 1, sizeof *of_weights);
    struct keyed_sums counts = {0};
    for (size_t i = 0; of_weights && i < profile->weights.count; i++)
        of_weights[i] = count_weight(&counts, profile, &profile->weights.items[i]);
    const bool ok =
        tracks->all_samples && of_weights && !counts.failed && VEC_EXTEND_TO(tracks, counts.count);
    if (ok) {
        deal_samples(tracks, profile, &counts, of_weights);
        VEC_SORT(tracks, in_order);
    }
    keyed_sums_free(&counts);
    free(of_weights);
    return ok;
}

void tracks_free(struct tracks *tracks)
{
    VEC_FREE(tracks);
    free(tracks->all_samples);
}

const char *process_name(const struct catalog *catalog, thread_id thread)
{
    const string_id name = catalog->threads.items[thread].process_name;
    return name ? catalog_text(catalog, name) : thread_name(catalog, thread);
}

void profile_append_title(struct buffer *out, const struct profile *profile)
{
    const size_t others = profile->inputs.files.count - 1;
    const char *recorder = catalog_fact(&profile->inputs.catalog, FACT_COMMAND);
    const char *dashes = recorder && !others ? strstr(recorder, " -- ") : NULL;
    buffer_printf(out, "%s",
                  dashes ? dashes + strlen(" -- ") : file_base_name(profile->inputs.files.items[0].path));
    if (others)
        buffer_printf(out, " and %zu more", others);
}
