/* Any input as a trace: converts a perf.data, cuts a part out of a trace, or stores names found here.
 * Only samples are filtered, since AUX data cannot be decoded without the other events. */
#include "decode/trace/writer.h"
#include "report/export/export.h"

struct converter {
    struct profile profile;
    const struct output *output;
    struct trace_writer *writer;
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

static enum status copy_inputs(struct converter *converter, struct error *error)
{
    const struct profile_needs needs = {.skips_aux = true,
                                        .keeps_groups = true,
                                        .keeps_all_records = true,
                                        .observer = {copy_event, converter}};
    TRY(profile_replay(&converter->profile, &needs, error));
    TRY(start_writing(converter, error));
    /* A copy of a recording that was cut off must not pass for a whole one. */
    VEC_EACH (file, &converter->profile.inputs.files)
        if (!file->summary.finished)
            return trace_writer_flush(converter->writer, error);
    return trace_writer_finish(converter->writer, error);
}

static enum status convert_to_trace(const struct output *output, const struct export_settings *settings,
                                    struct invocation *invocation)
{
    struct converter converter = {.output = output};
    struct profile_settings whole = settings->profile;
    whole.input.keeps_art_frames = true;
    enum status status = profile_open(&converter.profile, &whole, invocation);
    if (status == STATUS_OK)
        status = copy_inputs(&converter, &invocation->error);
    trace_writer_destroy(converter.writer);
    profile_free(&converter.profile);
    return status;
}

const struct export_format eprof_format = {
    .name = "eprof", .suffix = ".eprof", .kind = OUTPUT_TRACE, .convert = convert_to_trace};
