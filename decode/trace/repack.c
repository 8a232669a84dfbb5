#include "decode/trace/repack.h"

#include "decode/trace/coding.h"

enum {
    /* Damage to the one chunk costs every name, so it must save a good deal. */
    LEAST_TABLE_BYTES = 32 << 10,
    MOST_TABLE_BYTES = 512 << 10,
    MOST_TRACE_BYTES = 2 << 20
};

struct parts {
    struct chunk_packer packer; /* with the images */
    struct bytes about;         /* the last */
    struct buffer rest;         /* the events, and the end */
    size_t table_chunks;
    size_t table_bytes;
};

static bool take_apart(struct bytes trace, struct parts *parts)
{
    struct chunk_scanner scanner;
    struct chunk chunk;
    enum status status = chunk_scanner_init(&scanner, trace, 0, "", NULL);
    while (status == STATUS_OK && (status = chunk_next(&scanner, &chunk, NULL)) == STATUS_OK) {
        struct cursor place = cursor_at(trace, chunk.offset);
        const struct bytes stored = cursor_bytes(&place, chunk.size);
        if (chunk.type == CHUNK_ABOUT) {
            parts->about = stored;
        } else if (chunk.type == CHUNK_TABLES) {
            tables_copy_images(&chunk, parts->packer.columns);
            parts->table_chunks++;
            parts->table_bytes += stored.size;
        } else {
            buffer_put(&parts->rest, stored.data, stored.size);
        }
    }
    parts->packer.tag = scanner.tag;
    chunk_scanner_free(&scanner);
    return status == STATUS_END && scanner.has_ended && !scanner.damaged_bytes && !scanner.tail_bytes &&
           !scanner.next_trace && !parts->rest.failed;
}

static bool put_together(struct parts *parts, struct catalog *catalog, struct buffer *out)
{
    struct table_encoder tables = {.has_all_images = true};
    table_encoder_sync(&tables, catalog);
    const size_t count = tables_encode(&tables, catalog, parts->packer.columns);
    table_encoder_free(&tables);
    trace_put_header(out);
    buffer_put(out, parts->about.data, parts->about.size);
    const enum status status =
        chunk_pack(&parts->packer, CHUNK_TABLES, count, tables_numeric_columns, out, NULL);
    buffer_put(out, parts->rest.data, parts->rest.size);
    return status == STATUS_OK && !out->failed && !catalog->failed;
}

bool trace_repack(struct bytes trace, struct catalog *catalog, struct buffer *out)
{
    struct parts parts = {0};
    const bool is_done = !catalog->segment && trace.size >= LEAST_TABLE_BYTES &&
                         trace.size <= MOST_TRACE_BYTES && take_apart(trace, &parts) &&
                         parts.table_chunks > 1 && parts.table_bytes >= LEAST_TABLE_BYTES &&
                         parts.table_bytes <= MOST_TABLE_BYTES && put_together(&parts, catalog, out);
    chunk_packer_free(&parts.packer);
    buffer_free(&parts.rest);
    return is_done;
}
