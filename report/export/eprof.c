/* Any input as a trace: converts a perf.data, cuts a part out of a trace, or stores names found here.
 * Only samples are filtered, since AUX data cannot be decoded without the other events. */
#include "decode/trace/writer.h"
#include "report/export/export.h"
#include "report/profile/stream.h"

struct converter {
    struct stream stream;
    const struct output *output;
    struct trace_writer *writer;
};

/* Not before the input has proved readable, so that a bad one puts nothing into a pipe. */
static enum status start_writing(struct converter *converter, struct error *error)
{
    if (converter->writer)
        return STATUS_OK;
    return trace_writer_create(&converter->writer, fileno(converter->output->file), converter->output->path,
                               &converter->stream.inputs.catalog, error);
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
    TRY(stream_read(&converter->stream, false, &(struct event_sink){copy_event, converter}, error));
    TRY(start_writing(converter, error));
    /* A copy of a recording that was cut off must not pass for a whole one. */
    VEC_EACH (file, &converter->stream.inputs.files)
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
    enum status status = stream_open(&converter.stream, &whole, invocation);
    if (status == STATUS_OK)
        status = copy_inputs(&converter, &invocation->error);
    if (converter.writer)
        trace_writer_destroy(converter.writer);
    stream_close(&converter.stream);
    return status;
}

const struct export_format eprof_format = {
    .name = "eprof", .suffix = ".eprof", .kind = OUTPUT_TRACE, .convert = convert_to_trace};
