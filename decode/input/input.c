#include "decode/input/input.h"

#include "base/clock.h"
#include "decode/etm/folder.h"
#include "decode/etm/stage.h"
#include "decode/perf_data/file.h"
#include "decode/trace/chunk.h"
#include "decode/trace/reader.h"

#include <sys/stat.h>
#include <unistd.h>

static enum status read_content(struct bytes content, struct source *source, const struct event_sink *sink,
                                struct error *error)
{
    struct stat info;
    image_set_use_origin(source->catalog->images,
                         (struct recording_origin){source->meter && stat(source->path, &info) == 0
                                                       ? clock_nanoseconds(info.st_mtim)
                                                       : 0,
                                                   trace_recognise(content)});
    source->summary.size = content.size;
    if (source->offset || trace_recognise(content))
        return trace_read(content, source, sink, error);
    if (perf_file_recognise(content))
        return perf_file_read(content, source, sink, error);
    if (content.size == 0)
        return FAIL(error, STATUS_CORRUPT, "%s is empty; record or copy it again", source->path);
    return FAIL(error, STATUS_CORRUPT,
                "%s is neither an eprof trace nor a perf.data; record one with `eprof -- COMMAND`",
                source->path);
}

static enum status read_standard_input(struct source *source, const struct event_sink *sink,
                                       struct error *error)
{
    if (!source->offset) {
        if (isatty(STDIN_FILENO))
            return FAIL(error, STATUS_USAGE, "standard input is a terminal; pipe a trace in, or name a file");
        source->path = "standard input";
        TRY(file_read_fd(STDIN_FILENO, source->path, SIZE_MAX / 4, &source->piped, error));
    }
    return read_content(buffer_bytes(&source->piped), source, sink, error);
}

static enum status read_path(struct source *source, const struct pipeline *pipeline, struct error *error)
{
    if (source->piped.size || strcmp(source->path, "-") == 0)
        return read_standard_input(source, &pipeline->sink, error);
    if (etm_is_folder(source->path)) {
        source->summary = (struct source_summary){.format = "snapshot", .finished = true};
        if (pipeline->first && pipeline->first->stage == &etm_stage)
            return etm_stage_read_folder(pipeline->first, error);
        return FAIL(error, STATUS_UNSUPPORTED,
                    "%s is an Arm snapshot; read it with `eprof etm` or `eprof report`", source->path);
    }
    struct file_meter meter = {0};
    enum status status = file_map(source->path, &meter.content, error);
    if (status == STATUS_NOT_FOUND)
        return FAIL(error, status, "%s; name a trace, or record one with `eprof -- COMMAND`", error->message);
    TRY(status);
    source->meter = &meter;
    status = read_content(meter.content, source, &pipeline->sink, error);
    source->meter = NULL;
    file_unmap(meter.content);
    return status;
}

enum status source_read(struct source *source, const struct stage_use *stages, size_t stage_count,
                        const struct event_sink *sink, struct error *error)
{
    struct pipeline pipeline;
    source->summary = (struct source_summary){0};
    enum status status = pipeline_open(&pipeline, source, stages, stage_count, sink, error);
    if (status == STATUS_OK)
        status = read_path(source, &pipeline, error);
    if (status == STATUS_OK)
        status = pipeline_finish(&pipeline, error);
    pipeline_close(&pipeline);
    if (status != STATUS_OK)
        source->offset = 0;
    if (!source->offset)
        buffer_free(&source->piped);
    return status == STATUS_END ? STATUS_OK : status;
}
