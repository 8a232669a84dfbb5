#include "decode/input/input.h"

#include "base/clock.h"
#include "base/compression.h"
#include "base/parse.h"
#include "decode/etm/folder.h"
#include "decode/etm/stage.h"
#include "decode/perf_data/file.h"
#include "decode/trace/chunk.h"
#include "decode/trace/reader.h"

#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each stream of instruction trace repeats a run of zeros, 0x80 and 0x01, which frames may interrupt. */
static bool is_bare_trace(struct bytes content)
{
    static const char sync_end[] = "\0\0\0\0\0\0\x80\x01";
    static const char frame_sync[] = "\xff\xff\xff\x7f\xff\xff\xff\x7f";
    struct cursor cursor = cursor_over(content);
    const size_t size = MIN_OF(content.size, MIB);
    return !text_is(cursor_bytes(&cursor, SELFMAG), ELFMAG) &&
           (memmem(content.data, size, sync_end, sizeof sync_end - 1) ||
            memmem(content.data, size, frame_sync, sizeof frame_sync - 1));
}

/* Puts the expanded content in the place of whatever `source` has piped. */
static enum status expand(struct bytes *content, struct source *source, struct error *error)
{
    struct buffer expanded = {0};
    const enum status status = decompress(*content, compression_of(*content), UINT64_MAX, &expanded);
    buffer_free(&source->piped);
    source->piped = expanded;
    source->meter = NULL;
    *content = buffer_bytes(&source->piped);
    if (status != STATUS_OK && status != STATUS_CORRUPT)
        return FAIL(error, STATUS_NO_MEMORY, "%s does not fit in memory; decompress it to a file first",
                    source->path);
    if (status == STATUS_CORRUPT && !content->size)
        return FAIL(error, status, "%s is compressed, but damaged; copy it again", source->path);
    if (status == STATUS_CORRUPT)
        notify(source->notifier,
               "%s is cut off or damaged after %zu expanded bytes; copy it again for the rest", source->path,
               content->size);
    return STATUS_OK;
}

static enum status read_content(struct bytes content, struct source *source, const struct event_sink *sink,
                                struct error *error)
{
    struct stat info;
    const uint64_t written_at = stat(source->path, &info) == 0 ? clock_nanoseconds(info.st_mtim) : 0;
    if (compression_of(content) != COMPRESSION_NONE)
        TRY(expand(&content, source, error));
    image_set_use_origin(source->catalog->images,
                         (struct recording_origin){written_at, trace_recognise(content)});
    source->summary.size = content.size;
    const bool is_trace = source->offset || trace_recognise(content);
    if (is_trace && source->preview.sink.accept) {
        struct source first_pass = {source->path, source->preview.catalog, .meter = source->meter,
                                    .offset = source->offset};
        TRY(trace_read(content, &first_pass, &source->preview.sink, error));
    }
    if (is_trace)
        return trace_read(content, source, sink, error);
    if (perf_file_recognise(content))
        return perf_file_read(content, source, sink, error);
    if (content.size == 0)
        return FAIL(error, STATUS_CORRUPT, "%s is empty; record or copy it again", source->path);
    if (is_bare_trace(content))
        return FAIL(
            error, STATUS_UNSUPPORTED,
            "%s looks like bare instruction trace, which also takes the trace units' registers and the code "
            "that ran; describe those in an Arm snapshot folder (snapshot.ini) and name that, or record with "
            "`eprof --etm`",
            source->path);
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

static enum status read_file(struct source *source, const struct pipeline *pipeline, struct error *error)
{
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
    /* With --threads or --kcore, perf writes a folder. */
    char inner[PATH_MAX];
    if (snprintf(inner, sizeof inner, "%s/data", source->path) < PATH_MAX && access(inner, F_OK) == 0) {
        const char *folder = source->path;
        source->path = inner;
        const enum status status = read_file(source, pipeline, error);
        source->path = folder;
        return status;
    }
    return read_file(source, pipeline, error);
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
