#include "report/verbs.h"
#include "report/views/info.h"

struct info_settings {
    bool json;
    bool missing;
    struct profile_settings profile;
};

#define FIELD(name) .field = offsetof(struct info_settings, name)
static const struct option_spec info_options[] = {
    {"json", 0, OPTION_FLAG, FIELD(json), .help = "Print one JSON object."},
    {"missing", 0, OPTION_FLAG, FIELD(missing),
     .help = "List the files that would add most names and frames, by build ID and share of samples."},
    {0},
};

static enum status count_event(void *context, const struct event *event, struct error *error)
{
    (void)error;
    struct info *info = context;
    if (event->kind != EVENT_SAMPLE || !event->sample.is_counter_reading)
        info->counts[event->kind]++;
    if (event->kind == EVENT_AUX_INFO)
        info->aux_format = event->aux_info.format;
    if (event->kind == EVENT_AUX)
        info->aux_bytes += event->aux.data.size;
    return STATUS_OK;
}

static void add_summaries(struct info *info)
{
    struct source_summary *sum = &info->summary;
    *sum = info->profile.inputs.files.items[0].summary;
    for (size_t i = 1; i < info->profile.inputs.files.count; i++) {
        const struct source_summary *summary = &info->profile.inputs.files.items[i].summary;
        sum->size += summary->size;
        sum->damaged_bytes += summary->damaged_bytes;
        sum->unknown_records += summary->unknown_records;
        sum->sample_records += summary->sample_records;
        sum->repaired_stacks += summary->repaired_stacks;
    }
}

/* Blocked time may be made from other records, like the counters of a group read; then its stacks do not
 * count. */
static bool count_weights(struct info *info)
{
    const struct profile *profile = &info->profile;
    const struct catalog *catalog = &profile->inputs.catalog;
    const bool all_are_records = info->counts[EVENT_SAMPLE] <= info->summary.sample_records;
    struct map processes = {0};
    struct map threads = {0};
    bool ok = true;
    VEC_EACH (weight, &profile->weights) {
        ok = ok && map_set(&processes, profile_task_id(profile, weight->thread, TASK_PROCESS), 1) &&
             map_set(&threads, profile_task_id(profile, weight->thread, TASK_THREAD), 1);
        if (!catalog->stacks.items[weight->stack].cut &&
            profile->unfiltered.items[weight->event_type].samples &&
            (all_are_records || weight->event_type != profile->off_cpu_event))
            info->complete_stacks += weight->amount.samples;
    }
    const char *mode = catalog_fact(catalog, FACT_CALL_GRAPH);
    const bool has_stacks = !mode || strcmp(mode, "none") != 0;
    info->complete_stacks = has_stacks ? MIN_OF(info->complete_stacks, info->summary.sample_records) : 0;
    info->process_count = processes.count;
    info->thread_count = threads.count;
    map_free(&processes);
    map_free(&threads);
    return ok;
}

static enum status load_and_print(struct info *info, struct invocation *invocation)
{
    const struct info_settings *settings = invocation->settings;
    const struct profile_needs needs = {
        .skips_aux = true, .by_address = true, .observer = {count_event, info}};
    TRY(profile_load(&info->profile, &settings->profile, &needs, invocation));
    add_summaries(info);
    if (!count_weights(info) || (settings->missing && !info_find_missing(info)))
        return FAIL_NO_MEMORY(&invocation->error);
    if (settings->json) {
        info_print_json(stdout, info, settings->missing);
        return STATUS_OK;
    }
    const struct terminal terminal = terminal_of(stdout);
    return (settings->missing ? info_print_missing : info_print)(&terminal, info, &invocation->error);
}

static enum status run_info(struct invocation *invocation)
{
    struct info info = {0};
    const enum status status = load_and_print(&info, invocation);
    VEC_FREE(&info.missing);
    profile_free(&info.profile);
    return status;
}

static const struct option_group groups[] = {
    {"Output", info_options, 0},
    {"Input", input_options, offsetof(struct info_settings, profile.input)},
    {0},
};

const struct verb info_verb = {
    .name = "info",
    .operands = "[FILE...]",
    .summary = "Tell what a recording holds, and how far it can be trusted.",
    .groups = groups,
    .settings_size = sizeof(struct info_settings),
    .run = run_info,
};
