#include "decode/trace/writer.h"

#include "base/clock.h"
#include "base/file.h"
#include "decode/trace/coding.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

/* A chunk is written early once any of these waits. */
enum {
    MAX_WAITING_EVENTS = 32768,
    MAX_WAITING_BYTES = 1 << 20,
    MAX_WAITING_STACKS = 1 << 17
};

enum {
    MAX_BACKLOG = 4 << 20
};

struct trace_writer {
    int fd;
    const char *path;
    struct catalog *catalog;
    uint64_t size;
    uint64_t size_before_flush; /* the last one that wrote anything */
    bool keeps_backlog;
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
    if (writer->fd < 0)
        return STATUS_OK;
    struct buffer *out = &writer->out;
    size_t written = 0;
    while (written < out->size &&
           (!writer->keeps_backlog || poll(&(struct pollfd){writer->fd, POLLOUT, 0}, 1, 0) > 0)) {
        const size_t size = MIN_OF(out->size - written, writer->keeps_backlog ? PIPE_BUF : SIZE_MAX);
        if (!file_write_all(writer->fd, (struct bytes){out->data + written, size})) {
            const bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
            return FAIL(error, STATUS_SYSTEM, "cannot write %s: %s%s", writer->path, strerror(errno),
                        is_full ? "; make room, or choose another place with -o" : "");
        }
        written += size;
    }
    if (written) {
        writer->size_before_flush = writer->size;
        writer->size += written;
        out->size -= written;
        memmove(out->data, out->data + written, out->size);
    }
    if (out->size > MAX_BACKLOG)
        return FAIL(error, STATUS_SYSTEM, "the reader of %s has stalled; name a file with -o", writer->path);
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
    if (fd >= 0)
        trace_put_header(&made->out);
    else
        made->packer.tag = hash_mix(clock_now()) | 1;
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
    if (!writer->packer.tag)
        writer->packer.tag =
            hash_mix(hash_pair(hash, hash_bytes(buffer_bytes(&writer->event_columns[EVENTS_TIMES])))) | 1;
    if (hash != writer->about_hash) {
        writer->about_hash = hash;
        return chunk_pack(&writer->packer, CHUNK_ABOUT, count, 0, &writer->out, error);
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

static enum status pack_events(struct trace_writer *writer, struct buffer *out, struct error *error)
{
    if (!writer->waiting_events)
        return STATUS_OK;
    buffer_uleb(&writer->event_columns[EVENTS_HEAD], writer->catalog->segment);
    swap_event_columns(writer);
    const enum status status =
        chunk_pack(&writer->packer, CHUNK_EVENTS, EVENTS_COLUMN_COUNT, ~(1U << EVENTS_DATA), out, error);
    swap_event_columns(writer);
    event_history_reset(&writer->events.history);
    writer->waiting_events = 0;
    return status;
}

static enum status pack_tables(struct trace_writer *writer, struct error *error)
{
    table_encoder_sync(&writer->tables, writer->catalog);
    const size_t count = tables_encode(&writer->tables, writer->catalog, writer->packer.columns);
    return count
               ? chunk_pack(&writer->packer, CHUNK_TABLES, count, tables_numeric_columns, &writer->out, error)
               : STATUS_OK;
}

static enum status pack_waiting(struct trace_writer *writer, struct error *error)
{
    if (writer->fd >= 0)
        TRY(pack_about_if_changed(writer, error));
    TRY(pack_tables(writer, error));
    return pack_events(writer, &writer->out, error);
}

enum status trace_writer_take(struct trace_writer *writer, struct buffer *tables, struct buffer *events,
                              struct error *error)
{
    TRY(pack_tables(writer, error));
    buffer_put(tables, writer->out.data, writer->out.size);
    writer->out.size = 0;
    TRY(pack_events(writer, events, error));
    return tables->failed || events->failed ? FAIL_NO_MEMORY(error) : write_out(writer, error);
}

enum status trace_writer_frame(struct trace_writer *writer, const struct catalog *about, struct buffer *head,
                               struct buffer *tail, struct error *error)
{
    trace_put_header(head);
    TRY(chunk_pack(&writer->packer, CHUNK_ABOUT, about_encode(about, writer->packer.columns), 0, head,
                   error));
    TRY(chunk_pack(&writer->packer, CHUNK_END, 0, 0, tail, error));
    return head->failed || tail->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

enum status trace_writer_flush(struct trace_writer *writer, struct error *error)
{
    TRY(pack_waiting(writer, error));
    return write_out(writer, error);
}

enum status trace_writer_finish(struct trace_writer *writer, struct error *error)
{
    writer->keeps_backlog = false;
    TRY(pack_waiting(writer, error));
    TRY(chunk_pack(&writer->packer, CHUNK_END, 0, 0, &writer->out, error));
    return write_out(writer, error);
}

void trace_writer_keep_backlog(struct trace_writer *writer)
{
    writer->keeps_backlog = true;
}

/* Writing comes before truncating, so that no other program can take the room in between. */
static bool end_file_with_output(const struct trace_writer *writer, uint64_t offset)
{
    const bool fits =
        pwrite(writer->fd, writer->out.data, writer->out.size, (off_t)offset) == (ssize_t)writer->out.size;
    return ftruncate(writer->fd, (off_t)(offset + (fits ? writer->out.size : 0))) == 0 && fits;
}

void trace_writer_leave_facts(struct trace_writer *writer, bool at_any_cost)
{
    writer->out.size = 0;
    writer->about_hash = 0;
    if (pack_about_if_changed(writer, NULL) != STATUS_OK || writer->out.failed)
        return;
    if (!end_file_with_output(writer, writer->size) && at_any_cost && writer->size_before_flush)
        end_file_with_output(writer, writer->size_before_flush);
}

void trace_writer_hold(struct trace_writer *writer, const struct event *event)
{
    table_encoder_sync(&writer->tables, writer->catalog);
    event_encode(&writer->events, event);
    writer->waiting_events++;
}

static enum status accept_event(void *context, const struct event *event, struct error *error)
{
    struct trace_writer *writer = context;
    trace_writer_hold(writer, event);
    const size_t bulk = writer->event_columns[EVENTS_NUMBERS].size + writer->event_columns[EVENTS_DATA].size;
    if (writer->waiting_events >= MAX_WAITING_EVENTS || bulk >= MAX_WAITING_BYTES ||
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
