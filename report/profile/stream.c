#include "report/profile/stream.h"

enum status stream_open(struct stream *stream, const struct profile_settings *settings,
                        struct invocation *invocation)
{
    struct error *error = &invocation->error;
    *stream = (struct stream){0};
    TRY(filter_init(&stream->filter, &settings->filter, &stream->inputs, error));
    TRY(labels_init(&stream->labels, &stream->inputs.catalog, &settings->labels, error));
    TRY(inputs_open(&stream->inputs, &settings->input, invocation));
    return call_tree_init(&stream->tree) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

void stream_close(struct stream *stream)
{
    call_tree_free(&stream->tree);
    labels_free(&stream->labels);
    filter_free(&stream->filter);
    inputs_close(&stream->inputs);
}

static enum status pass_on(void *context, const struct event *event, struct error *error)
{
    struct stream *stream = context;
    if (event->kind == EVENT_SAMPLE &&
        !filter_passes_sample(&stream->filter, &stream->tree, &stream->labels, event))
        return STATUS_OK;
    return sink_accept(stream->sink, event, error);
}

enum status stream_read(struct stream *stream, bool decode_aux, const struct event_sink *sink,
                        struct error *error)
{
    stream->sink = sink;
    TRY(inputs_read(&stream->inputs, decode_aux, &(struct event_sink){pass_on, stream}, error));
    labels_warn_without_sources(&stream->labels);
    return filter_check(&stream->filter, error);
}
