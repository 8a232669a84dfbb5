#include "decode/trace/writer.h"

#include "base/file.h"
#include "decode/trace/coding.h"

#include <errno.h>

/* A chunk is written early once any of these waits. */
enum {
    MAX_WAITING_EVENTS = 32768,
    MAX_WAITING_BYTES = 1 << 20,
    MAX_WAITING_STACKS = 1 << 17
};

struct trace_writer {
    int fd;
    const char *path;
    struct catalog *catalog;
    uint64_t size;
    uint64_t about_hash; /* of the last description that was written */
    struct chunk_packer packer;
    struct buffer event_columns[EVENTS_COLUMN_COUNT];
    size_t waiting_events;
    struct table_encoder tables;
    struct event_encoder events;
    struct buffer out;
};

static enum status write_out(struct trace_writer *writer, struct error *error)
{
    if (writer->out.failed || writer->catalog->failed)
        return FAIL_NO_MEMORY(error);
    if (!file_write_all(writer->fd, buffer_bytes(&writer->out))) {
        const bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
        return FAIL(error, STATUS_SYSTEM, "cannot write %s: %s%s", writer->path, strerror(errno),
                    is_full ? "; make room, or choose another place with -o" : "");
    }
    writer->size += writer->out.size;
    writer->out.size = 0;
    return STATUS_OK;
}

enum status trace_writer_create(struct trace_writer **writer, int fd, const char *path,
                                struct catalog *catalog, struct error *error)
{
    struct trace_writer *made = calloc(1, sizeof *made);
    *writer = NULL;
    if (!made)
        return FAIL_NO_MEMORY(error);
    made->fd = fd;
    made->path = path;
    made->catalog = made->events.catalog = catalog;
    made->events.tables = &made->tables;
    made->events.columns = made->event_columns;
    trace_put_header(&made->out);
    const enum status status = write_out(made, error);
    if (status == STATUS_OK)
        *writer = made;
    else
        trace_writer_destroy(made);
    return status;
}

void trace_writer_destroy(struct trace_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < EVENTS_COLUMN_COUNT; i++)
        buffer_free(&writer->event_columns[i]);
    chunk_packer_free(&writer->packer);
    table_encoder_free(&writer->tables);
    event_history_free(&writer->events.history);
    buffer_free(&writer->out);
    free(writer);
}

static enum status pack_about_if_changed(struct trace_writer *writer, struct error *error)
{
    struct buffer *columns = writer->packer.columns;
    const size_t count = about_encode(writer->catalog, columns);
    uint64_t hash = 1;
    for (size_t i = 0; i < count; i++)
        hash = hash_pair(hash, hash_bytes(buffer_bytes(&columns[i])));
    if (hash != writer->about_hash) {
        writer->about_hash = hash;
        return chunk_pack(&writer->packer, CHUNK_ABOUT, count, &writer->out, error);
    }
    for (size_t i = 0; i < count; i++)
        columns[i].size = 0;
    return STATUS_OK;
}

static void swap_event_columns(struct trace_writer *writer)
{
    for (size_t i = 0; i < EVENTS_COLUMN_COUNT; i++) {
        const struct buffer held = writer->packer.columns[i];
        writer->packer.columns[i] = writer->event_columns[i];
        writer->event_columns[i] = held;
    }
}

static enum status pack_events(struct trace_writer *writer, struct error *error)
{
    buffer_uleb(&writer->event_columns[EVENTS_HEAD], writer->catalog->segment);
    swap_event_columns(writer);
    const enum status status =
        chunk_pack(&writer->packer, CHUNK_EVENTS, EVENTS_COLUMN_COUNT, &writer->out, error);
    swap_event_columns(writer);
    event_history_reset(&writer->events.history);
    writer->waiting_events = 0;
    return status;
}

static enum status pack_waiting(struct trace_writer *writer, struct error *error)
{
    table_encoder_sync(&writer->tables, writer->catalog);
    TRY(pack_about_if_changed(writer, error));
    const size_t count = tables_encode(&writer->tables, writer->catalog, writer->packer.columns);
    if (count)
        TRY(chunk_pack(&writer->packer, CHUNK_TABLES, count, &writer->out, error));
    return writer->waiting_events ? pack_events(writer, error) : STATUS_OK;
}

enum status trace_writer_flush(struct trace_writer *writer, struct error *error)
{
    TRY(pack_waiting(writer, error));
    return write_out(writer, error);
}

enum status trace_writer_finish(struct trace_writer *writer, struct error *error)
{
    TRY(pack_waiting(writer, error));
    TRY(chunk_pack(&writer->packer, CHUNK_END, 0, &writer->out, error));
    return write_out(writer, error);
}

static enum status accept_event(void *context, const struct event *event, struct error *error)
{
    struct trace_writer *writer = context;
    table_encoder_sync(&writer->tables, writer->catalog);
    event_encode(&writer->events, event);
    const size_t bulk = writer->event_columns[EVENTS_NUMBERS].size + writer->event_columns[EVENTS_DATA].size;
    if (++writer->waiting_events >= MAX_WAITING_EVENTS || bulk >= MAX_WAITING_BYTES ||
        writer->catalog->stacks.count - writer->tables.stacks >= MAX_WAITING_STACKS)
        return trace_writer_flush(writer, error);
    return STATUS_OK;
}

struct event_sink trace_writer_sink(struct trace_writer *writer)
{
    return (struct event_sink){accept_event, writer};
}

uint64_t trace_writer_size(const struct trace_writer *writer)
{
    return writer->size;
}
