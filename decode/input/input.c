#include "decode/input/input.h"

#include "base/file.h"
#include "decode/etm/snapshot.h"
#include "decode/etm/stage.h"
#include "decode/machine/naming.h"
#include "decode/machine/stack_builder.h"
#include "decode/perf_data/file.h"
#include "decode/spe/stage.h"
#include "decode/trace/chunk.h"
#include "decode/trace/reader.h"

#include <unistd.h>

/* The last stage of every input: it does what the host's files allow. */
struct host_stage {
    const struct source_options *options;
    struct catalog *catalog;
    const struct event_sink *next;
    struct source_summary *summary;
    struct unwinder *unwinder;
    struct stack_builder builder;
    VEC(frame_id) kernel_frames;
};

/* Gives the sample's stack, or a better one. */
static stack_id unwind_again(struct host_stage *stage, const struct sample *sample)
{
    struct catalog *catalog = stage->catalog;
    const struct failed_unwind *failed = sample->detail->failed_unwind;
    if (!stage->unwinder)
        stage->unwinder = unwinder_create();
    catalog->failed |= !stage->unwinder;
    if (catalog->failed)
        return sample->stack;
    const struct unwind_result result = unwind(stage->unwinder, &failed->input);
    if (result.count < failed->user_frames || (result.count == failed->user_frames && result.cut != CUT_NONE))
        return sample->stack;

    stage->kernel_frames.count = 0;
    for (const struct stack *node = &catalog->stacks.items[sample->stack]; node->depth > failed->user_frames;
         node = &catalog->stacks.items[node->parent])
        catalog->failed |= !VEC_PUSH(&stage->kernel_frames, node->frame);
    stack_id stack = stack_builder_start_unwound(&stage->builder, catalog, &result);
    while (stage->kernel_frames.count)
        stack = catalog_stack(catalog, stack, stage->kernel_frames.items[--stage->kernel_frames.count]);
    stage->summary->repaired_stacks += result.cut == CUT_NONE;
    return stack;
}

static enum status accept_on_host(void *context, const struct event *event, struct error *error)
{
    struct host_stage *stage = context;
    struct event repaired;
    if (event->kind == EVENT_SAMPLE && event->sample.detail && event->sample.detail->failed_unwind) {
        repaired = *event;
        repaired.sample.stack = unwind_again(stage, &event->sample);
        event = &repaired;
    }
    if (stage->catalog->named_frames < stage->catalog->frames.count)
        catalog_name_frames(stage->catalog);
    return stage->catalog->failed ? FAIL_NO_MEMORY(error) : sink_accept(stage->next, event, error);
}

static enum status read_content(struct bytes content, struct file_meter *meter, const char *path,
                                struct host_stage *stage, const struct event_sink *sink, struct error *error)
{
    struct source_options options = *stage->options;
    options.meter = meter;
    stage->summary->size = content.size;
    if (trace_recognise(content))
        return trace_read(content, path, &options, stage->catalog, sink, stage->summary, error);
    if (perf_file_recognise(content))
        return perf_file_read(content, path, &options, stage->catalog, sink, stage->summary, error);
    if (content.size == 0)
        return FAIL(error, STATUS_CORRUPT, "%s is empty; record or copy it again", path);
    return FAIL(error, STATUS_CORRUPT,
                "%s is neither an eprof trace nor a perf.data; record one with `eprof -- COMMAND`", path);
}

/* Hardware trace is large and read once, so its pages are given back as it passes. */
struct mapped_input {
    struct file_meter *meter;
    const struct event_sink *next;
};

static enum status accept_mapped(void *context, const struct event *event, struct error *error)
{
    const struct mapped_input *input = context;
    if (event->kind == EVENT_AUX)
        file_meter_pass(input->meter, event->data.size);
    return sink_accept(input->next, event, error);
}

static enum status read_path(const char *path, struct host_stage *stage, const struct event_sink *sink,
                             struct error *error)
{
    if (etm_is_snapshot(path))
        return FAIL(error, STATUS_UNSUPPORTED,
                    "%s is an Arm snapshot; read it with `eprof etm` or `eprof report`", path);
    if (strcmp(path, "-") == 0) {
        if (isatty(STDIN_FILENO))
            return FAIL(error, STATUS_USAGE, "standard input is a terminal; pipe a trace in, or name a file");
        struct buffer piped = {0};
        enum status status = file_read_fd(STDIN_FILENO, "standard input", SIZE_MAX / 4, &piped, error);
        if (status == STATUS_OK)
            status = read_content(buffer_bytes(&piped), NULL, "standard input", stage, sink, error);
        buffer_free(&piped);
        return status;
    }
    struct file_meter meter = {0};
    enum status status = file_map(path, &meter.content, error);
    if (status == STATUS_NOT_FOUND)
        return FAIL(error, status, "%s; name a trace, or record one with `eprof -- COMMAND`", error->message);
    TRY(status);
    struct mapped_input input = {&meter, sink};
    status =
        read_content(meter.content, &meter, path, stage, &(struct event_sink){accept_mapped, &input}, error);
    file_unmap(meter.content);
    return status;
}

static enum status read_traced(const char *path, struct host_stage *stage, const struct event_sink *sink,
                               struct error *error)
{
    const struct etm_options options = {
        .notifier = stage->options->notifier, .path = path, .kcore = stage->options->kcore};
    struct etm_stage *etm;
    TRY(etm_stage_create(&etm, stage->catalog, &options, sink, error));
    const struct event_sink etm_sink = etm_stage_sink(etm);
    const bool is_snapshot = etm_is_snapshot(path);
    if (is_snapshot)
        *stage->summary = (struct source_summary){.format = "snapshot", .finished = true};
    enum status status =
        is_snapshot ? etm_stage_read_snapshot(etm, path, error) : read_path(path, stage, &etm_sink, error);
    if (status == STATUS_OK)
        status = etm_stage_finish(etm, error);
    etm_stage_destroy(etm);
    return status;
}

/* Puts the decoders of AUX data in front of `sink`. */
static enum status read_decoded(const char *path, struct host_stage *stage, const struct event_sink *sink,
                                struct error *error)
{
    struct spe_stage *spe = spe_stage_create(stage->catalog, sink, stage->options->notifier);
    if (!spe)
        return FAIL_NO_MEMORY(error);
    const struct event_sink spe_sink = spe_stage_sink(spe);
    const enum status status = read_traced(path, stage, &spe_sink, error);
    if (status == STATUS_OK)
        spe_stage_finish(spe);
    spe_stage_destroy(spe);
    return status;
}

enum status source_read(const char *path, const struct source_options *options, struct catalog *catalog,
                        const struct event_sink *sink, struct source_summary *summary, struct error *error)
{
    *summary = (struct source_summary){0};
    struct host_stage stage = {.options = options, .catalog = catalog, .next = sink, .summary = summary};
    const struct event_sink on_host = {accept_on_host, &stage};
    const struct event_sink *last = options->find_names ? &on_host : sink;
    const enum status status = (options->decode_aux ? read_decoded : read_path)(path, &stage, last, error);
    if (stage.unwinder)
        unwinder_destroy(stage.unwinder);
    stack_builder_free(&stage.builder);
    VEC_FREE(&stage.kernel_frames);
    return status == STATUS_END ? STATUS_OK : status;
}
