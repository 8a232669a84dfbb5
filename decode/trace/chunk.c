#include "decode/trace/chunk.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    CHUNK_HEADER_SIZE = 20,
    CHECKED_FROM = 8, /* the checksum covers what follows the marker and itself */
    DEFLATE_MAX_RATIO = 1032,
    OWN_BLOCK_FROM = 128, /* the size from which a column repays Huffman tables of its own */
    LONG_SEARCH_FROM = 4 << 10,
    SHORT_SEARCH_LEVEL = 4,
    FAST_DEFLATE_FROM = 256 << 10,
    PLANES_FROM = 1024, /* the size from which a column of numbers repays being split */
    TYPE_IN_PLANES = 256,
};

/* The line ending shows up a copy that was made in text mode. */
static const uint8_t magic[8] = {0x89, 'E', 'P', 'R', 'O', 'F', '\r', '\n'};
static const uint8_t marker[4] = {0xec, 'C', 'H', 'K'};

void trace_put_header(struct buffer *out)
{
    buffer_put(out, magic, sizeof magic);
    buffer_uint(out, TRACE_VERSION, 4);
}

static bool start_deflating(struct chunk_packer *packer)
{
    if (packer->deflater)
        return deflateReset(packer->deflater) == Z_OK;
    z_stream *stream = calloc(1, sizeof *stream);
    if (!stream ||
        deflateInit2(stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
        free(stream);
        return false;
    }
    packer->deflater = stream;
    return true;
}

static void deflate_into(z_stream *stream, struct bytes input, int flush, struct buffer *out)
{
    stream->next_in = input.data;
    stream->avail_in = input.size;
    for (stream->avail_out = 0; stream->avail_out == 0 && buffer_reserve(out, 4096);) {
        stream->next_out = out->data + out->size;
        stream->avail_out = MIN_OF(out->capacity - out->size, CHUNK_MAX_BODY);
        deflate(stream, flush);
        out->size = stream->next_out - out->data;
    }
}

/* The first, second and later bytes of numbers are each distributed in their own way. A number ends at a byte
 * below 128. */
static unsigned next_plane(unsigned plane, uint8_t byte)
{
    return byte < 0x80 ? 0 : MIN_OF(plane + 1, CHUNK_PLANES - 1);
}

/* Gives a bit for each column that it has split. If there are any, `planes` has all the columns. */
static uint32_t split_into_planes(struct chunk_packer *packer, size_t count, uint32_t numeric)
{
    uint32_t split = 0;
    for (size_t i = 0; i < count; i++)
        split |= packer->columns[i].size >= PLANES_FROM ? numeric & 1U << i : 0;
    for (size_t i = 0; split && i < count; i++) {
        struct buffer *column = &packer->columns[i];
        struct buffer *planes = &packer->planes[i * CHUNK_PLANES];
        if (!(split >> i & 1))
            buffer_put(planes, column->data, column->size);
        for (size_t at = 0, plane = 0; split >> i & 1 && at < column->size; at++) {
            buffer_u8(&planes[plane], column->data[at]);
            plane = next_plane(plane, column->data[at]);
        }
        planes->failed |= column->failed;
        column->size = 0;
    }
    return split;
}

/* Bulk data, such as instruction trace, must keep up with its source. In numbers, a short match is only
 * chance, and among few of them a long search finds no better one. */
static void begin_block(z_stream *stream, size_t size, bool is_numeric, struct buffer *out)
{
    const int level = size >= FAST_DEFLATE_FROM               ? Z_BEST_SPEED
                      : is_numeric && size < LONG_SEARCH_FROM ? SHORT_SEARCH_LEVEL
                                                              : Z_DEFAULT_COMPRESSION;
    deflate_into(stream, (struct bytes){0}, Z_BLOCK, out);
    deflateParams(stream, level, is_numeric ? Z_FILTERED : Z_DEFAULT_STRATEGY);
}

static void deflate_columns(struct chunk_packer *packer, struct buffer *columns, size_t count,
                            uint32_t numeric, struct bytes directory, struct buffer *out)
{
    const size_t planes = columns == packer->planes ? CHUNK_PLANES : 1;
    deflate_into(packer->deflater, directory, Z_NO_FLUSH, out);
    for (size_t i = 0; i < count; i++) {
        const struct bytes column = buffer_bytes(&columns[i]);
        if (column.size >= OWN_BLOCK_FROM)
            begin_block(packer->deflater, column.size, numeric >> i / planes & 1, out);
        deflate_into(packer->deflater, column, column.size >= OWN_BLOCK_FROM ? Z_BLOCK : Z_NO_FLUSH, out);
        columns[i].size = 0;
    }
    const struct bytes tag = {(const uint8_t *)&packer->tag, packer->tag ? sizeof packer->tag : 0};
    deflate_into(packer->deflater, tag, Z_FINISH, out);
}

enum status chunk_pack(struct chunk_packer *packer, enum chunk_type type, size_t column_count,
                       uint32_t numeric, struct buffer *out, struct error *error)
{
    const uint32_t split = split_into_planes(packer, column_count, numeric);
    struct buffer *columns = split ? packer->planes : packer->columns;
    column_count *= split ? CHUNK_PLANES : 1;
    uint8_t directory_space[1 + 10 * COUNT_OF(packer->planes)];
    struct buffer directory = {.data = directory_space, .capacity = sizeof directory_space};
    uint64_t body_size = packer->tag ? sizeof packer->tag : 0;
    buffer_uleb(&directory, column_count);
    for (size_t i = 0; i < column_count; i++) {
        buffer_uleb(&directory, columns[i].size);
        body_size += columns[i].size;
        out->failed |= columns[i].failed;
    }
    body_size += directory.size;
    if (body_size > CHUNK_MAX_BODY)
        return FAIL(error, STATUS_LIMIT,
                    "one event is larger than the trace's limit of %d MiB; use a smaller buffer",
                    CHUNK_MAX_BODY >> 20);
    if (!start_deflating(packer) || !buffer_reserve(out, CHUNK_HEADER_SIZE))
        return FAIL_NO_MEMORY(error);
    const size_t start = out->size;
    out->size += CHUNK_HEADER_SIZE;
    deflate_columns(packer, columns, column_count, numeric, buffer_bytes(&directory), out);
    if (out->failed)
        return FAIL_NO_MEMORY(error);

    uint8_t *chunk = out->data + start;
    const uint32_t fields[] = {type | (split ? TYPE_IN_PLANES : 0), out->size - start - CHUNK_HEADER_SIZE,
                               body_size};
    memcpy(chunk, marker, sizeof marker);
    memcpy(chunk + CHECKED_FROM, fields, sizeof fields);
    const uint32_t checksum = crc32(0, chunk + CHECKED_FROM, out->size - start - CHECKED_FROM);
    memcpy(chunk + sizeof marker, &checksum, sizeof checksum);
    return STATUS_OK;
}

void chunk_packer_free(struct chunk_packer *packer)
{
    for (size_t i = 0; i < CHUNK_MAX_COLUMNS; i++)
        buffer_free(&packer->columns[i]);
    for (size_t i = 0; i < COUNT_OF(packer->planes); i++)
        buffer_free(&packer->planes[i]);
    if (packer->deflater)
        deflateEnd(packer->deflater);
    free(packer->deflater);
    packer->deflater = NULL;
}

bool trace_recognise(struct bytes content)
{
    enum {
        BEFORE_LINE_ENDING = 6
    };
    return content.size && memcmp(content.data, magic, MIN_OF(content.size, BEFORE_LINE_ENDING)) == 0;
}

enum status chunk_scanner_init(struct chunk_scanner *scanner, struct bytes content, size_t start,
                               const char *path, struct error *error)
{
    *scanner = (struct chunk_scanner){.file = cursor_at(content, start), .version = TRACE_VERSION};
    if (start && cursor_peek(&scanner->file) != magic[0]) {
        scanner->damaged_bytes = TRACE_HEADER_SIZE;
        return STATUS_OK;
    }
    const struct bytes signature = cursor_bytes(&scanner->file, sizeof magic);
    scanner->version = cursor_u32(&scanner->file);
    if (scanner->file.failed)
        return FAIL(error, STATUS_CORRUPT, "%s stops inside its header; copy it again", path);
    if (!bytes_equal(signature, (struct bytes){magic, sizeof magic}))
        return FAIL(
            error, STATUS_CORRUPT,
            "%s had its line endings changed, as a terminal does; copy it again with `adb pull` or scp",
            path);
    if (scanner->version > TRACE_VERSION)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "%s has format version %u, but this eprof reads up to %d; upgrade it", path,
                    scanner->version, TRACE_VERSION);
    return STATUS_OK;
}

static enum status inflate_body(struct bytes stored, uint32_t size, struct buffer *body)
{
    z_stream stream = {.next_in = stored.data, .avail_in = stored.size};
    body->size = 0;
    if (!buffer_reserve(body, size + 1) || inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return STATUS_NO_MEMORY;
    stream.next_out = body->data;
    stream.avail_out = size;
    const int result = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    body->size = size;
    if (result == Z_MEM_ERROR)
        return STATUS_NO_MEMORY;
    return result == Z_STREAM_END && stream.avail_out == 0 ? STATUS_OK : STATUS_CORRUPT;
}

/* `joined` has room for the planes. */
static struct cursor join_planes(struct cursor planes[CHUNK_PLANES], struct buffer *joined)
{
    if (!planes[1].size)
        return planes[0];
    uint8_t *const start = joined->data + joined->size;
    size_t size = 0;
    for (unsigned plane = 0; cursor_left(&planes[plane]); plane = next_plane(plane, start[size++]))
        start[size] = cursor_u8(&planes[plane]);
    joined->size += size;
    return cursor_over((struct bytes){start, size});
}

/* `joined` is NULL unless the chunk is in planes. */
static bool split_columns(struct bytes body, struct buffer *joined, struct chunk *chunk)
{
    struct cursor directory = cursor_over(body);
    uint64_t left = cursor_uleb(&directory);
    struct cursor data = directory;
    for (uint64_t i = 0; i < left && !data.failed; i++)
        cursor_uleb(&data);
    for (size_t i = 0; i < CHUNK_MAX_COLUMNS; i++) {
        struct cursor planes[CHUNK_PLANES] = {0};
        for (size_t plane = 0; left && plane < (joined ? CHUNK_PLANES : 1); plane++, left--)
            planes[plane] = cursor_split(&data, cursor_uleb(&directory));
        chunk->columns[i] = joined ? join_planes(planes, joined) : planes[0];
    }
    for (; left && !data.failed; left--)
        cursor_skip(&data, cursor_uleb(&directory));
    chunk->tag = cursor_left(&data) >= sizeof chunk->tag ? cursor_u32(&data) : 0;
    return !data.failed;
}

/* Reads the chunk whose marker `file` stands at. */
static enum status read_chunk(struct chunk_scanner *scanner, struct cursor *file, struct chunk *chunk)
{
    chunk->offset = file->at;
    cursor_skip(file, sizeof marker);
    const uint32_t checksum = cursor_u32(file);
    struct cursor checked = *file;
    const uint32_t type = cursor_u32(file);
    chunk->type = type & ~(uint32_t)TYPE_IN_PLANES;
    const uint32_t stored_size = cursor_u32(file);
    const uint32_t body_size = cursor_u32(file);
    const struct bytes stored = cursor_bytes(file, stored_size);
    if (file->failed || body_size > CHUNK_MAX_BODY || body_size / DEFLATE_MAX_RATIO > stored_size)
        return STATUS_CORRUPT;
    chunk->size = file->at - chunk->offset;
    const struct bytes covered = cursor_bytes(&checked, chunk->size - CHECKED_FROM);
    if (crc32(0, covered.data, covered.size) != checksum) {
        scanner->wasted_work += covered.size;
        return STATUS_CORRUPT;
    }
    chunk->tag = 0;
    if (chunk->type < CHUNK_ABOUT || chunk->type > CHUNK_TABLES)
        return STATUS_OK;
    TRY(inflate_body(stored, body_size, &scanner->body));
    struct buffer *joined = type & TYPE_IN_PLANES ? &scanner->joined : NULL;
    scanner->joined.size = 0;
    if (joined && !buffer_reserve(joined, body_size))
        return STATUS_NO_MEMORY;
    return split_columns(buffer_bytes(&scanner->body), joined, chunk) ? STATUS_OK : STATUS_CORRUPT;
}

/* Stops the scanner if another trace's header lies among the bytes from its place up to `end`. */
static bool stop_at_header(struct chunk_scanner *scanner, size_t end)
{
    struct cursor rest = scanner->file;
    const struct bytes skipped = cursor_bytes(&rest, end - rest.at);
    const uint8_t *header =
        skipped.size < TRACE_HEADER_SIZE
            ? NULL
            : memmem(skipped.data, skipped.size - sizeof scanner->version, magic, sizeof magic);
    if (header) {
        scanner->next_trace = header - scanner->file.data;
        scanner->tail_bytes = header - skipped.data;
    }
    return header;
}

/* Moves the scanner past the chunk, unless that belongs to another trace. */
static enum status take_chunk(struct chunk_scanner *scanner, const struct chunk *chunk)
{
    if (stop_at_header(scanner, chunk->offset))
        return STATUS_END;
    const size_t skipped = chunk->offset - scanner->file.at;
    if (scanner->has_ended || (scanner->tag && chunk->tag && chunk->tag != scanner->tag)) {
        scanner->next_trace = chunk->offset;
        scanner->tail_bytes = skipped;
        return STATUS_END;
    }
    scanner->tag = chunk->tag ? chunk->tag : scanner->tag;
    scanner->has_ended = chunk->type == CHUNK_END;
    scanner->damaged_bytes += skipped;
    cursor_seek(&scanner->file, chunk->offset + chunk->size);
    return STATUS_OK;
}

enum status chunk_next(struct chunk_scanner *scanner, struct chunk *chunk, struct error *error)
{
    /* False markers, each claiming the rest of the file, would make the search quadratic. */
    const uint64_t work_limit = 8 * (uint64_t)scanner->file.size + 16 * MIB;
    struct cursor search = scanner->file;
    while (cursor_left(&search) && scanner->wasted_work <= work_limit) {
        const uint8_t *found = memmem(search.data + search.at, cursor_left(&search), marker, sizeof marker);
        if (!found)
            break;
        cursor_seek(&search, found - search.data);
        struct cursor after = search;
        const enum status status = read_chunk(scanner, &after, chunk);
        if (status == STATUS_NO_MEMORY)
            return FAIL_NO_MEMORY(error);
        if (status == STATUS_OK)
            return take_chunk(scanner, chunk);
        cursor_skip(&search, 1);
    }
    if (!stop_at_header(scanner, scanner->file.size))
        scanner->tail_bytes = cursor_left(&scanner->file);
    return STATUS_END;
}

struct chunk_scanner chunk_scanner_fork(const struct chunk_scanner *scanner)
{
    struct chunk_scanner copy = *scanner;
    copy.body = copy.joined = (struct buffer){0};
    return copy;
}

void chunk_scanner_free(struct chunk_scanner *scanner)
{
    buffer_free(&scanner->body);
    buffer_free(&scanner->joined);
}

bool chunk_failed(const struct chunk *chunk)
{
    for (size_t i = 0; i < CHUNK_MAX_COLUMNS; i++)
        if (chunk->columns[i].failed)
            return true;
    return false;
}
