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
    bool has_about;
    bool has_looked_ahead;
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
        reader->has_about = true;
        break;
    case CHUNK_LISTED_TABLES:
        listed_tables_decode(chunk, &reader->ids);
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

/* Each about chunk repeats all that earlier ones said, so the later ones make up for one that was damaged. */
static enum status read_later_abouts(struct reader *reader, struct error *error)
{
    struct chunk_scanner ahead = chunk_scanner_fork(&reader->scanner);
    struct chunk chunk;
    enum status status;
    reader->has_looked_ahead = true;
    while ((status = chunk_next(&ahead, &chunk, error)) == STATUS_OK) {
        if (chunk.type == CHUNK_ABOUT)
            about_decode(&chunk, &reader->ids);
        file_meter_pass(reader->meter, chunk.size);
    }
    chunk_scanner_free(&ahead);
    return status == STATUS_END ? STATUS_OK : status;
}

static enum status read_chunks(struct reader *reader, struct error *error)
{
    enum status status;
    while ((status = chunk_next(&reader->scanner, &reader->chunk, error)) == STATUS_OK) {
        const bool may_lack_about = reader->scanner.damaged_bytes || !reader->has_about;
        if (may_lack_about && reader->chunk.type != CHUNK_ABOUT && !reader->has_looked_ahead)
            TRY(read_later_abouts(reader, error));
        TRY(read_chunk(reader, &reader->chunk, error));
        file_meter_pass(reader->meter, reader->chunk.size);
    }
    return status == STATUS_END ? STATUS_OK : status;
}

static void tell_of_damage(const struct reader *reader, const char *path, const struct notifier *notifier)
{
    if (reader->summary->damaged_bytes)
        notify(notifier, "%s has %" PRIu64 " damaged bytes, which were skipped; copy it again if you can",
               path, reader->summary->damaged_bytes);
    /* Text after the end is no loss: `adb exec-out`, for one, appends the recorder's summary. */
    struct cursor rest = reader->scanner.file;
    const struct bytes tail = cursor_bytes(&rest, reader->scanner.tail_bytes);
    if (!reader->summary->finished)
        notify(notifier, "%s was cut off, or is still being recorded; this is all that it holds so far",
               path);
    else if (tail.size && memchr(tail.data, 0, tail.size))
        notify(notifier, "%s has %zu bytes after its end that are no trace, and were skipped", path,
               tail.size);
}

enum status trace_read(struct bytes content, struct source *source, const struct event_sink *sink,
                       struct error *error)
{
    struct source_summary *summary = &source->summary;
    struct reader reader = {
        .ids.catalog = source->catalog, .sink = sink, .summary = summary, .meter = source->meter};
    reader.decoder.ids = &reader.ids;
    reader.ids.first_variant = image_set_count(source->catalog->images) << 12;
    enum status status = chunk_scanner_init(&reader.scanner, content, source->offset, source->path, error);
    reader.ids.version = reader.scanner.version;
    if (status == STATUS_OK)
        status = read_chunks(&reader, error);
    summary->format = "eprof";
    summary->version = reader.ids.version;
    summary->size = (reader.scanner.next_trace ? reader.scanner.next_trace : content.size) - source->offset;
    summary->damaged_bytes += reader.scanner.damaged_bytes;
    if (status == STATUS_OK)
        tell_of_damage(&reader, source->path, source->notifier);
    summary->damaged_bytes += summary->finished ? 0 : reader.scanner.tail_bytes;
    source->offset = reader.scanner.next_trace;
    event_decoder_free(&reader.decoder);
    id_maps_free(&reader.ids);
    chunk_scanner_free(&reader.scanner);
    return status;
}
