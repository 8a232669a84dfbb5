/* Loading adds up samples by the catalog's stack, which costs one look-up a sample. Names, the filters on
 * them and the merging by path come afterwards, once for each distinct stack. */
#include "report/profile/profile.h" /* HOT FILE: the build compiles it for speed. */

#include "decode/model/advice.h"

#define NO_WEIGHT UINT32_MAX

/* With many distinct stacks nearly every look-up misses the cache. In a batch, the misses overlap. */
enum {
    BATCH_CAPACITY = 64
};

struct waiting_sample {
    struct weight weight;
    uint64_t key;
    uint64_t time;
    uint32_t cpu;
    uint32_t index; /* of its weight; NO_WEIGHT until that is found */
};

struct loader {
    struct profile *profile;
    const struct profile_needs *needs;
    struct map index;     /* from a weight's hash to its index plus 1 */
    VEC(uint32_t) latest; /* by stack: the same for its latest weight, which is usually its only one */
    struct waiting_sample batch[BATCH_CAPACITY];
    size_t batch_size;
    bool out_of_order;
};

static bool is_same(const struct weight *a, const struct weight *b, bool by_stack)
{
    return (by_stack ? a->stack == b->stack : a->node == b->node) && a->thread == b->thread &&
           a->event_type == b->event_type && a->cpu == b->cpu && a->input == b->input;
}

static uint64_t key_of(const struct weight *weight, bool by_stack)
{
    const uint64_t rest = (uint64_t)weight->event_type << 40 ^ (uint64_t)weight->input << 20 ^ weight->cpu;
    return hash_pair(rest, (uint64_t)weight->thread << 32 | (by_stack ? weight->stack : weight->node));
}

/* Adds to an equal weight or appends it. Gives its index, or NO_WEIGHT when memory runs out. */
static uint32_t add_weight(struct loader *loader, const struct weight *weight, uint64_t key, bool by_stack)
{
    struct profile *profile = loader->profile;
    struct map_probe probe = map_probe(&loader->index, key);
    for (uint32_t number; (number = map_next(&loader->index, &probe));) {
        struct weight *known = &profile->weights.items[number - 1];
        if (is_same(known, weight, by_stack)) {
            amount_add(&known->amount, weight->amount);
            return number - 1;
        }
    }
    if (VEC_PUSH(&profile->weights, *weight) && map_add(&loader->index, key, profile->weights.count))
        return profile->weights.count - 1;
    return NO_WEIGHT;
}

static bool add_to_timeline(struct loader *loader, const struct waiting_sample *waiting)
{
    struct profile *profile = loader->profile;
    const size_t count = profile->timeline.count;
    loader->out_of_order |= count && waiting->time < profile->timeline.items[count - 1].time;
    return VEC_PUSH(&profile->timeline, (struct timed_sample){waiting->time, waiting->weight.amount.period,
                                                              waiting->index, waiting->cpu});
}

/* Adds the sample to its stack's latest weight if that fits, and otherwise prepares the search. */
static void try_latest(struct loader *loader, struct waiting_sample *waiting)
{
    struct weight *weights = loader->profile->weights.items;
    if (waiting->index != NO_WEIGHT && is_same(&weights[waiting->index], &waiting->weight, true)) {
        amount_add(&weights[waiting->index].amount, waiting->weight.amount);
        return;
    }
    waiting->index = NO_WEIGHT;
    waiting->key = key_of(&waiting->weight, true);
    map_prefetch(&loader->index, waiting->key);
}

static bool add_batch(struct loader *loader)
{
    struct waiting_sample *const end = loader->batch + loader->batch_size;
    loader->batch_size = 0;
    if (!VEC_EXTEND_TO(&loader->latest, loader->profile->inputs.catalog.stacks.count))
        return false;
    for (struct waiting_sample *waiting = loader->batch; waiting < end; waiting++) {
        const uint32_t number = loader->latest.items[waiting->weight.stack];
        waiting->index = number ? number - 1 : NO_WEIGHT;
        if (!number)
            continue;
        /* Both ends, which may lie in two cache lines. */
        const struct weight *weight = &loader->profile->weights.items[number - 1];
        prefetch(weight);
        prefetch((const char *)(weight + 1) - 1);
    }
    for (struct waiting_sample *waiting = loader->batch; waiting < end; waiting++)
        try_latest(loader, waiting);
    for (struct waiting_sample *waiting = loader->batch; waiting < end; waiting++) {
        if (waiting->index == NO_WEIGHT) {
            waiting->index = add_weight(loader, &waiting->weight, waiting->key, true);
            loader->latest.items[waiting->weight.stack] = waiting->index + 1;
        }
        if (waiting->index == NO_WEIGHT || (loader->needs->timeline && !add_to_timeline(loader, waiting)))
            return false;
    }
    return true;
}

static bool add_sample(struct loader *loader, const struct event *event)
{
    struct profile *profile = loader->profile;
    struct waiting_sample *waiting = &loader->batch[loader->batch_size++];
    waiting->weight = (struct weight){.event_type = event->sample.event_type,
                                      .thread = event->thread,
                                      .cpu = loader->needs->by_cpu ? event->cpu : NO_CPU,
                                      .input = loader->needs->by_input ? profile->inputs.current : 0,
                                      .stack = event->sample.stack,
                                      .amount = {1, event->sample.period}};
    waiting->time = inputs_elapsed(&profile->inputs, event->time);
    waiting->cpu = event->cpu;
    if (event->sample.stack < loader->latest.count)
        prefetch(&loader->latest.items[event->sample.stack]);
    return loader->batch_size < BATCH_CAPACITY || add_batch(loader);
}

static enum status accept_event(void *context, const struct event *event, struct error *error)
{
    struct loader *loader = context;
    struct profile *profile = loader->profile;
    if (event->kind == EVENT_SAMPLE ? !add_sample(loader, event)
                                    : !quality_note_event(&profile->quality, &profile->inputs, event))
        return FAIL_NO_MEMORY(error);
    return loader->needs->observer.accept ? sink_accept(&loader->needs->observer, event, error) : STATUS_OK;
}

/* Gives each weight its path, and empties those that the filters refuse. */
static void label_weights(struct profile *profile)
{
    VEC_EACH (weight, &profile->weights) {
        weight->node = call_tree_of_stack(&profile->tree, &profile->labels, weight->stack);
        if (!filter_passes_path(&profile->filter, &profile->tree, &profile->labels, weight->node))
            weight->amount = (struct amount){0};
    }
}

static int earliest_first(const void *left, const void *right)
{
    const struct timed_sample *a = left;
    const struct timed_sample *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->weight, b->weight);
}

static void renumber_timeline(struct loader *loader, const uint32_t *new_indexes)
{
    struct profile *profile = loader->profile;
    size_t kept = 0;
    VEC_EACH (sample, &profile->timeline) {
        sample->weight = new_indexes[sample->weight];
        if (sample->weight != NO_WEIGHT)
            profile->timeline.items[kept++] = *sample;
    }
    profile->timeline.count = kept;
    if (loader->out_of_order)
        VEC_SORT(&profile->timeline, earliest_first);
}

/* Adds the weights again, in place, this time by path. */
static bool merge_weights(struct loader *loader)
{
    struct profile *profile = loader->profile;
    const size_t count = profile->weights.count;
    uint32_t *new_indexes = calloc(count + 1, sizeof *new_indexes);
    const bool by_stack = loader->needs->by_address;
    bool ok = new_indexes != NULL;
    map_clear(&loader->index);
    profile->weights.count = 0;
    for (size_t i = 0; ok && i < count; i++) {
        const struct weight weight = profile->weights.items[i];
        new_indexes[i] = weight.amount.samples
                             ? add_weight(loader, &weight, key_of(&weight, by_stack), by_stack)
                             : NO_WEIGHT;
        ok = new_indexes[i] != NO_WEIGHT || !weight.amount.samples;
    }
    if (ok)
        renumber_timeline(loader, new_indexes);
    free(new_indexes);
    return ok;
}

static void choose_main_event(struct profile *profile)
{
    unsigned best = 0;
    for (uint32_t type = 0; type < profile->totals.count; type++) {
        const bool on_cpu = profile->unfiltered.items[type].samples && type != profile->off_cpu_event;
        const unsigned rank = profile_shows_event(profile, type)
                                  ? 1 + on_cpu + (profile_event(profile, type)->kind == TYPE_ALLOCATION)
                                  : 0;
        if (rank > best) {
            best = rank;
            profile->main_event = type;
        }
    }
}

static bool add_up(struct loader *loader)
{
    struct profile *profile = loader->profile;
    const size_t type_count = MAX_OF(profile->inputs.catalog.event_types.count, 1);
    if (!VEC_EXTEND_TO(&profile->totals, type_count) || !VEC_EXTEND_TO(&profile->unfiltered, type_count))
        return false;
    VEC_EACH (weight, &profile->weights)
        amount_add(&profile->totals.items[weight->event_type], weight->amount);
    choose_main_event(profile);
    profile->quality.finished = true;
    VEC_EACH (file, &profile->inputs.files) {
        profile->duration = MAX_OF(profile->duration, file->end - file->start);
        profile->quality.finished &= file->summary.finished;
    }
    return true;
}

static enum status load_input(void *context, struct error *error)
{
    struct loader *loader = context;
    return profile_read(loader->profile, loader->needs, &(struct event_sink){accept_event, loader}, error);
}

static enum status load(struct loader *loader, struct error *error)
{
    struct profile *profile = loader->profile;
    TRY(inputs_each(&profile->inputs, load_input, loader, error));
    if (!add_batch(loader) || (loader->needs->before_labels && !loader->needs->before_labels(profile)))
        return FAIL_NO_MEMORY(error);
    label_weights(profile);
    if (profile->labels.failed || profile->tree.failed || !add_up(loader) || !quality_count_stacks(profile) ||
        !merge_weights(loader))
        return FAIL_NO_MEMORY(error);
    labels_warn_without_sources(&profile->labels);
    return filter_check(&profile->filter, error);
}

static enum status start_tables(struct profile *profile, const struct profile_settings *settings,
                                struct error *error)
{
    TRY(filter_init(&profile->filter, &settings->filter, &profile->inputs, error));
    TRY(labels_init(&profile->labels, &profile->inputs.catalog, &settings->labels, error));
    return call_tree_init(&profile->tree) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

enum status profile_open(struct profile *profile, const struct profile_settings *settings,
                         struct invocation *invocation)
{
    *profile = (struct profile){.off_cpu_event = NO_EVENT};
    TRY(start_tables(profile, settings, &invocation->error));
    return inputs_open(&profile->inputs, &settings->input, invocation);
}

enum status profile_load(struct profile *profile, const struct profile_settings *settings,
                         const struct profile_needs *needs, struct invocation *invocation)
{
    TRY(profile_open(profile, settings, invocation));
    struct loader loader = {.profile = profile, .needs = needs};
    const enum status status = load(&loader, &invocation->error);
    map_free(&loader.index);
    VEC_FREE(&loader.latest);
    return status;
}

static enum status replay_event(void *context, const struct event *event, struct error *error)
{
    const struct loader *loader = context;
    struct profile *profile = loader->profile;
    if (event->kind == EVENT_SAMPLE &&
        !filter_passes_stack(&profile->filter, &profile->tree, &profile->labels, event->sample.stack))
        return STATUS_OK;
    if (!sample_tally_add_event(&profile->quality.tally, &profile->inputs.catalog, event))
        return FAIL_NO_MEMORY(error);
    return sink_accept(&loader->needs->observer, event, error);
}

static enum status replay_input(void *context, struct error *error)
{
    struct loader *loader = context;
    return profile_read(loader->profile, loader->needs, &(struct event_sink){replay_event, loader}, error);
}

enum status profile_replay_input(struct profile *profile, const struct profile_needs *needs,
                                 struct error *error)
{
    return replay_input(&(struct loader){.profile = profile, .needs = needs}, error);
}

enum status profile_replay(struct profile *profile, const struct profile_needs *needs, struct error *error)
{
    TRY(inputs_each(&profile->inputs, replay_input, &(struct loader){.profile = profile, .needs = needs},
                    error));
    if (!quality_conclude(profile))
        return FAIL_NO_MEMORY(error);
    labels_warn_without_sources(&profile->labels);
    return filter_check(&profile->filter, error);
}

static void free_all_but_inputs(struct profile *profile)
{
    quality_free(&profile->quality);
    VEC_FREE(&profile->totals);
    VEC_FREE(&profile->unfiltered);
    VEC_FREE(&profile->timeline);
    VEC_FREE(&profile->weights);
    activity_free(&profile->activity);
    heap_free(&profile->heap);
    process_list_free(&profile->processes);
    task_table_free(&profile->tasks);
    call_tree_free(&profile->tree);
    labels_free(&profile->labels);
    filter_free(&profile->filter);
}

enum status profile_forget(struct profile *profile, struct error *error)
{
    const struct profile_settings settings = {.filter = profile->filter.settings,
                                              .labels = profile->labels.settings};
    free_all_but_inputs(profile);
    catalog_free(&profile->inputs.catalog);
    *profile = (struct profile){.inputs = profile->inputs, .off_cpu_event = NO_EVENT};
    TRY(catalog_init(&profile->inputs.catalog, &profile->inputs.search, error));
    return start_tables(profile, &settings, error);
}

void profile_free(struct profile *profile)
{
    free_all_but_inputs(profile);
    inputs_close(&profile->inputs);
}

enum status profile_require_samples(const struct profile *profile, struct error *error)
{
    if (profile_shows_event(profile, profile->main_event))
        return STATUS_OK;
    if (filter_is_active(&profile->filter))
        return FAIL(error, STATUS_NOT_FOUND,
                    "no sample passes the filters; `eprof report --sort pid,tid,dso` shows what there is");
    /* A pause or a failed command is a likelier cause than the rate. */
    const struct findings *findings = &profile->quality.findings;
    return FAIL(error, STATUS_NOT_FOUND, "%s holds no samples; %s", profile->inputs.paths.items[0],
                findings->count ? findings->items[0].text
                                : advice_on_few_samples(&profile->inputs.catalog, NULL).text);
}

const char *thread_name(const struct catalog *catalog, thread_id thread)
{
    const string_id name = catalog->threads.items[thread].name;
    return name ? catalog_text(catalog, name) : "[unknown]";
}
