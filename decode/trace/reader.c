#include "decode/trace/reader.h" /* HOT FILE: the build compiles it for speed. */

#include "decode/trace/coding.h"

#include <inttypes.h>

struct reader {
    struct chunk_scanner scanner;
    struct chunk chunk;
    struct id_maps ids;
    struct event_decoder decoder;
    const struct event_sink *sink;
    struct source_summary *summary;
    struct file_meter *meter;
};

static bool events_failed(const struct cursor *columns)
{
    bool failed = false;
    for (size_t i = 0; i < EVENTS_COLUMN_COUNT; i++)
        failed |= columns[i].failed;
    return failed;
}

static enum status read_events(struct reader *reader, struct chunk *chunk, struct error *error)
{
    event_decoder_start(&reader->decoder, chunk);
    while (cursor_left(&chunk->columns[EVENTS_KINDS])) {
        struct event event;
        event_decode(&reader->decoder, &event);
        if (events_failed(chunk->columns) || reader->ids.catalog->failed)
            break;
        reader->summary->sample_records += event.kind == EVENT_SAMPLE;
        if (event.kind == EVENT_KIND_COUNT)
            reader->summary->unknown_records++;
        else
            TRY(sink_accept(reader->sink, &event, error));
    }
    return STATUS_OK;
}

static enum status read_chunk(struct reader *reader, struct chunk *chunk, struct error *error)
{
    switch (chunk->type) {
    case CHUNK_ABOUT:
        about_decode(chunk, &reader->ids);
        break;
    case CHUNK_TABLES:
        tables_decode(chunk, &reader->ids);
        break;
    case CHUNK_EVENTS:
        TRY(read_events(reader, chunk, error));
        break;
    case CHUNK_END:
        reader->summary->finished = true;
        break;
    default:
        reader->summary->unknown_records++;
        return STATUS_OK;
    }
    if (chunk_failed(chunk))
        reader->summary->damaged_bytes += chunk->size;
    return reader->ids.catalog->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static enum status read_chunks(struct reader *reader, struct error *error)
{
    /* What follows the end is not ours: `adb exec-out`, for one, appends the recorder's summary. */
    while (!reader->summary->finished) {
        const enum status status = chunk_next(&reader->scanner, &reader->chunk, error);
        if (status != STATUS_OK)
            return status == STATUS_END ? STATUS_OK : status;
        TRY(read_chunk(reader, &reader->chunk, error));
        file_meter_pass(reader->meter, reader->chunk.size);
    }
    return STATUS_OK;
}

static void tell_of_damage(const struct reader *reader, const char *path, const struct notifier *notifier)
{
    const uint64_t inner_damage = reader->summary->damaged_bytes - reader->scanner.tail_bytes;
    if (inner_damage)
        notify(notifier, "%s has %" PRIu64 " damaged bytes, which were skipped; copy it again if you can",
               path, inner_damage);
    if (!reader->summary->finished)
        notify(notifier, "%s was cut off, or is still being recorded; this is all that it holds so far",
               path);
}

enum status trace_read(struct bytes content, struct source *source, const struct event_sink *sink,
                       struct error *error)
{
    struct source_summary *summary = &source->summary;
    struct reader reader = {
        .ids.catalog = source->catalog, .sink = sink, .summary = summary, .meter = source->meter};
    reader.decoder.ids = &reader.ids;
    reader.ids.first_variant = image_set_count(source->catalog->images) << 12;
    enum status status = chunk_scanner_init(&reader.scanner, content, source->path, error);
    summary->format = "eprof";
    summary->version = reader.ids.version = reader.scanner.version;
    if (status == STATUS_OK)
        status = read_chunks(&reader, error);
    summary->damaged_bytes += reader.scanner.damaged_bytes + reader.scanner.tail_bytes;
    if (status == STATUS_OK)
        tell_of_damage(&reader, source->path, source->notifier);
    event_decoder_free(&reader.decoder);
    id_maps_free(&reader.ids);
    chunk_scanner_free(&reader.scanner);
    return status;
}
