/* Any input as a trace: converts a perf.data, cuts a part out of a trace, or stores names found here.
 * Only samples, spans and heap changes are filtered, since AUX data cannot be decoded without the other
 * events. Several recordings become as many traces in one file, so each keeps its own facts, events, threads
 * and clock. */
#include "decode/trace/writer.h"
#include "report/export/export.h"

#include <inttypes.h>

struct converter {
    struct profile profile;
    const struct output *output;
    const char *output_name; /* as it was given */
    struct trace_writer *writer;
    bool filter_fits; /* some recording has the events and clusters that the filters name */
    struct error misfit;
};

/* Not before the input has proved readable, so that a bad one puts nothing into a pipe. */
static enum status start_writing(struct converter *converter, struct error *error)
{
    if (converter->writer)
        return STATUS_OK;
    return trace_writer_create(&converter->writer, fileno(converter->output->file), converter->output->path,
                               &converter->profile.inputs.catalog, error);
}

static enum status copy_event(void *context, const struct event *event, struct error *error)
{
    struct converter *converter = context;
    TRY(start_writing(converter, error));
    const struct event_sink sink = trace_writer_sink(converter->writer);
    return sink_accept(&sink, event, error);
}

/* Whether the copy of the recording that was just read holds all that it did. */
static bool is_lossless(const struct profile *profile)
{
    const struct source_summary *summary = &profile->inputs.source.summary;
    return !filter_is_active(&profile->filter) && strcmp(summary->format, "eprof") == 0 &&
           !summary->damaged_bytes && !summary->unknown_records;
}

/* A copy of a recording that was damaged or cut off must not pass for a whole one. */
static enum status end_copy(struct converter *converter, struct error *error)
{
    struct inputs *inputs = &converter->profile.inputs;
    const struct source_summary *summary = &inputs->source.summary;
    if (summary->damaged_bytes) {
        char note[96];
        snprintf(note, sizeof note, "this is a copy of a recording that had %" PRIu64 " damaged bytes",
                 summary->damaged_bytes);
        TRY(copy_event(converter, &(struct event){EVENT_NOTE, .cpu = NO_CPU, .note = note}, error));
    }
    TRY(start_writing(converter, error));
    return (summary->finished ? trace_writer_finish : trace_writer_flush)(converter->writer, error);
}

static enum status copy_input(void *context, struct error *error)
{
    struct converter *converter = context;
    struct profile *profile = &converter->profile;
    const struct profile_needs needs = {.skips_aux = true,
                                        .keeps_groups = true,
                                        .keeps_all_records = true,
                                        .observer = {copy_event, converter}};
    trace_writer_destroy(converter->writer);
    converter->writer = NULL;
    TRY(profile_forget(profile, error));
    TRY(profile_replay_input(profile, &needs, error));
    const enum status fit = filter_check(&profile->filter, &converter->misfit);
    if (fit == STATUS_NO_MEMORY)
        return FAIL_NO_MEMORY(error);
    converter->filter_fits |= fit == STATUS_OK;
    const struct inputs *inputs = &profile->inputs;
    const char *path = inputs->paths.items[inputs->files.items[inputs->current].file];
    if (!is_lossless(profile))
        TRY(output_check_spares(converter->output_name, path, error));
    if (!quality_conclude(profile))
        return FAIL_NO_MEMORY(error);
    quality_warn(profile);
    if (catalog_fact(&inputs->catalog, FACT_HEAP_INTERVAL) &&
        (filter_time_range(&profile->filter).start > inputs->files.items[inputs->current].start ||
         profile->filter.spans.conditions.count))
        say("the copy has the heap from the recording's start, since what is live depends on that; give the "
            "same --time or --in-span when you read its peak or total");
    return end_copy(converter, error);
}

static enum status convert_to_trace(const struct output *output, const struct export_settings *settings,
                                    struct invocation *invocation)
{
    struct converter converter = {.output = output, .output_name = settings->output};
    struct profile_settings whole = settings->profile;
    whole.input.keeps_art_frames = true;
    whole.input.output = NULL;
    if (whole.labels.lines || whole.labels.inlines)
        say("a trace keeps addresses, not lines or inlined calls; give --lines and --inline to the verb that "
            "reads it, or export another format, such as html or pprof");
    enum status status = profile_open(&converter.profile, &whole, invocation);
    if (status == STATUS_OK)
        status = inputs_each(&converter.profile.inputs, copy_input, &converter, &invocation->error);
    if (status == STATUS_OK && !converter.filter_fits)
        status = FAIL(&invocation->error, STATUS_NOT_FOUND, "%s", converter.misfit.message);
    trace_writer_destroy(converter.writer);
    profile_free(&converter.profile);
    return status;
}

const struct export_format eprof_format = {
    .name = "eprof", .suffix = ".eprof", .kind = OUTPUT_TRACE, .convert = convert_to_trace};
