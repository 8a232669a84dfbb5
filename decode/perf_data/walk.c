#include "decode/perf_data/walk.h" /* HOT FILE: the build compiles it for speed. */

#include "base/file.h"

#define BLOCK_SIZE MIB
/* simpleperf puts all of /proc/kallsyms in one record. */
#define MAX_RECORD_SIZE (128 * MIB)
/* 64 KB copies of an unchanging stack shrink about 3,000 times. */
#define MAX_EXPANSION 8192
#define FREE_EXPANSION (16 * MIB)

enum {
    RECORDS_TO_RESUME = 4,
    RECORDS_AHEAD = 6,
    FAULT_AROUND_BYTES = 64 << 10
};

static bool is_simpleperf_type(uint32_t type)
{
    return type >= RECORD_KALLSYMS && type < RECORD_SIMPLEPERF_END;
}

/* Gives the size of the whole record. simpleperf keeps the upper half of it in `misc`. */
static uint64_t read_header(struct cursor *cursor, struct perf_record *record)
{
    record->type = cursor_u32(cursor);
    record->misc = cursor_u16(cursor);
    return cursor_u16(cursor) | (is_simpleperf_type(record->type) ? (uint64_t)record->misc << 16 : 0);
}

static bool read_record(struct cursor *cursor, struct perf_record *record)
{
    const uint64_t size = read_header(cursor, record);
    record->body = cursor_bytes(cursor, size - RECORD_HEADER_SIZE);
    return !cursor->failed;
}

void walk_release(struct block *block)
{
    if (!block || --block->references)
        return;
    struct walk *walk = block->walk;
    walk->block_bytes -= block->capacity;
    if (block->capacity > BLOCK_SIZE) {
        free(block);
        return;
    }
    block->next_spare = walk->spare_blocks;
    walk->spare_blocks = block;
}

static struct cursor unread_output(const struct walk *walk)
{
    const struct block *block = walk->block;
    return block ? cursor_at((struct bytes){block->data, block->size}, walk->block_at) : (struct cursor){0};
}

/* Starts another block with the part of a record that ends this one. */
static enum status change_block(struct walk *walk, uint64_t record_size, struct error *error)
{
    const size_t capacity = MAX_OF(record_size, BLOCK_SIZE);
    struct block *block = walk->spare_blocks;
    if (block && capacity == BLOCK_SIZE)
        walk->spare_blocks = block->next_spare;
    else
        block = malloc(sizeof *block + capacity);
    if (!block)
        return FAIL_NO_MEMORY(error);
    struct cursor rest = unread_output(walk);
    *block = (struct block){.references = 1, .capacity = capacity, .size = cursor_left(&rest)};
    cursor_copy(&rest, block->data, block->size);
    walk_release(walk->block);
    block->walk = walk;
    walk->block = block;
    walk->block_at = 0;
    walk->block_bytes += capacity;
    return STATUS_OK;
}

/* Each part of the stream depends on those before it, so all the rest is lost. */
static void break_stream(struct walk *walk)
{
    walk->damaged_bytes += MAX_OF(walk->input.size - walk->input.pos, 1);
    walk->input.pos = walk->input.size;
    walk->block_at = walk->block->size;
    walk->may_hold_output = false;
    walk->stream_is_broken = true;
}

static enum status expand(struct walk *walk, uint64_t record_size, struct error *error)
{
    if (!walk->block || walk->block->size == walk->block->capacity)
        TRY(change_block(walk, record_size, error));
    struct block *block = walk->block;
    ZSTD_outBuffer output = {block->data, block->capacity, block->size};
    if (ZSTD_isError(ZSTD_decompressStream(walk->stream, &output, &walk->input))) {
        break_stream(walk);
        return STATUS_OK;
    }
    walk->expanded_bytes += output.pos - block->size;
    walk->may_hold_output = output.pos == output.size;
    block->size = output.pos;
    if (walk->expanded_bytes > FREE_EXPANSION + (uint64_t)walk->file.at * MAX_EXPANSION)
        return FAIL(
            error, STATUS_LIMIT,
            "its compressed data expands more than %d times, as no recording does; record again without -z",
            MAX_EXPANSION);
    return STATUS_OK;
}

/* STATUS_END when the compressed data so far holds no more whole records. */
static enum status next_expanded(struct walk *walk, struct file_record *next, struct error *error)
{
    for (;;) {
        struct cursor cursor = unread_output(walk);
        const uint64_t size = read_header(&cursor, &next->record);
        if (!cursor.failed && (size < RECORD_HEADER_SIZE || size > MAX_RECORD_SIZE)) {
            break_stream(walk);
            return STATUS_END;
        }
        next->record.body = cursor_bytes(&cursor, size - RECORD_HEADER_SIZE);
        if (!cursor.failed) {
            walk->block_at = cursor.at;
            next->block = walk->block;
            return STATUS_OK;
        }
        if (walk->input.pos == walk->input.size && !walk->may_hold_output)
            return STATUS_END;
        TRY(expand(walk, size, error));
    }
}

static enum status take_compressed(struct walk *walk, const struct perf_record *record, struct error *error)
{
    struct cursor body = cursor_over(record->body);
    const struct bytes data =
        record->type == RECORD_COMPRESSED2 ? cursor_bytes(&body, cursor_u64(&body)) : record->body;
    walk->stream_is_broken |= body.failed;
    if (walk->stream_is_broken) {
        walk->damaged_bytes += record->body.size;
        return STATUS_OK;
    }
    if (!walk->stream)
        walk->stream = ZSTD_createDStream();
    walk->input = (ZSTD_inBuffer){data.data, data.size, 0};
    return walk->stream ? STATUS_OK : FAIL_NO_MEMORY(error);
}

bool record_type_is_known(uint32_t type)
{
    return (type >= RECORD_MMAP && type < RECORD_KERNEL_END) ||
           (type >= RECORD_ATTR && type < RECORD_PERF_END) || is_simpleperf_type(type);
}

static bool records_resume(struct cursor cursor)
{
    struct perf_record record;
    for (unsigned i = 0; i < RECORDS_TO_RESUME && cursor_left(&cursor); i++)
        if (!read_record(&cursor, &record) || !record_type_is_known(record.type))
            return false;
    return true;
}

/* Moves on from bytes that are no record to the next run of records, or to the end. */
static void skip_damage(struct walk *walk)
{
    static const char perf_message[] = "[ perf record:";
    struct cursor line = walk->file;
    /* `perf record -o - 2>&1` is a common way to end up with these in a pipe. */
    if (bytes_equal(cursor_bytes(&line, strlen(perf_message)), bytes_of_string(perf_message))) {
        cursor_until(&walk->file, '\n');
        return;
    }
    do {
        cursor_skip(&walk->file, 1);
        walk->damaged_bytes++;
    } while (!records_resume(walk->file));
    walk->ends_in_a_record = !cursor_left(&walk->file);
}

static void take_payload(struct walk *walk, struct file_record *next)
{
    struct cursor body = cursor_over(next->record.body);
    uint64_t size = 0;
    if (next->record.type == RECORD_AUXTRACE)
        size = cursor_u64(&body);
    else if (next->record.type == RECORD_TRACING_DATA && walk->is_pipe)
        size = cursor_u32(&body);
    walk->ends_in_a_record = size > cursor_left(&walk->file);
    next->payload = cursor_bytes(&walk->file, MIN_OF(size, cursor_left(&walk->file)));
    file_meter_pass(walk->meter, next->payload.size);
}

/* Each record would wait for memory to tell where the next is, but most samples are as long as the last. */
static void look_ahead(struct walk *walk, const struct perf_record *record)
{
    if (record->type != RECORD_SAMPLE)
        return;
    const size_t distance = RECORDS_AHEAD * (RECORD_HEADER_SIZE + record->body.size) - 1;
    const uintptr_t part = ((uintptr_t)walk->file.data + walk->file.at + distance) / FAULT_AROUND_BYTES;
    if (part != walk->last_touched && distance < cursor_left(&walk->file)) {
        /* The CPU drops a prefetch from a page that is not mapped yet. */
        walk->last_touched = part;
        (void)*(const volatile uint8_t *)&walk->file.data[walk->file.at + distance];
    }
    cursor_prefetch(&walk->file, distance, SAMPLE_HEAD_BYTES);
}

static enum status next_in_file(struct walk *walk, struct file_record *next)
{
    while (cursor_left(&walk->file)) {
        struct cursor cursor = walk->file;
        const bool is_whole = read_record(&cursor, &next->record);
        if (is_whole && next->record.type && next->record.type <= UINT16_MAX) {
            walk->file = cursor;
            look_ahead(walk, &next->record);
            take_payload(walk, next);
            return STATUS_OK;
        }
        skip_damage(walk);
    }
    const struct cursor rest = unread_output(walk);
    walk->ends_in_a_record |= cursor_left(&rest) > 0;
    return STATUS_END;
}

static enum status next_piece(struct walk *walk, struct file_record *next, struct error *error)
{
    for (;;) {
        *next = (struct file_record){0};
        const enum status status = walk->stream ? next_expanded(walk, next, error) : STATUS_END;
        if (status != STATUS_END)
            return status;
        TRY(next_in_file(walk, next));
        if (next->record.type != RECORD_COMPRESSED && next->record.type != RECORD_COMPRESSED2)
            return STATUS_OK;
        if (!walk->skips_compressed)
            TRY(take_compressed(walk, &next->record, error));
    }
}

enum status walk_next(struct walk *walk, struct file_record *next, struct error *error)
{
    for (walk->joined.size = 0;;) {
        TRY(next_piece(walk, next, error));
        const struct bytes body = next->record.body;
        if (next->record.type == RECORD_SPLIT_END) {
            struct cursor joined = cursor_over(buffer_bytes(&walk->joined));
            read_header(&joined, &next->record);
            /* Old releases split a record under perf's own type, whose header cannot hold the size. */
            next->record.body = cursor_bytes(&joined, cursor_left(&joined));
            if (next->record.type >= RECORD_ATTR)
                return STATUS_OK;
            walk->damaged_bytes += walk->joined.size;
            walk->joined.size = 0;
        } else if (next->record.type != RECORD_SPLIT) {
            return STATUS_OK;
        } else if (walk->joined.size < MAX_RECORD_SIZE) {
            buffer_put(&walk->joined, body.data, body.size);
        }
        if (walk->joined.failed)
            return FAIL_NO_MEMORY(error);
    }
}

void walk_free(struct walk *walk)
{
    walk_release(walk->block);
    while (walk->spare_blocks) {
        struct block *block = walk->spare_blocks;
        walk->spare_blocks = block->next_spare;
        free(block);
    }
    ZSTD_freeDStream(walk->stream);
    buffer_free(&walk->joined);
}
