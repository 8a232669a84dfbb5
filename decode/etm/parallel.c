#include "decode/etm/parallel.h"

#include <stdatomic.h>

enum {
    PIECE_SIZE = 512 * 1024,
    PIECES_PER_THREAD = 16, /* in a round, so that the threads finish it at about the same time */
    MAX_PIECES = 2048,
    WARM_UP_STEP = 32,
    WORKER_STACK_SIZE = 1024 * 1024
};

/* A worker's decoding of one lane, from `handover` on. The lane keeps only the bytes before that. */
struct attempt {
    size_t handover;
    struct etm_decoder entry;
    struct etm_stream stream;
    struct etm_totals totals;
};

/* A buffer that has pieces waiting, with its data after it if that was copied. */
struct held_buffer {
    struct etm_buffer buffer;
    uint8_t copy[];
};

struct piece {
    struct held_buffer *held;
    size_t start;
    size_t end;
    etm_lane_list lanes;
    VEC(struct attempt *) attempts; /* by lane; NULL, or missing, where none was made */
    struct etm_totals totals;       /* of the bytes outside the lanes */
    enum status status;
};

struct worker {
    struct etm_parallel *parallel;
    struct etm_engine *engine;
    etm_lane_list spare; /* fresh memory for every piece would cost a tenth of the time */
    pthread_t thread;
    bool is_running;
};

struct etm_parallel {
    struct etm_shared shared;
    VEC(struct piece) pieces;
    size_t waiting_bytes;
    atomic_size_t next_piece;
    struct held_buffer *open; /* the buffer that `streams` are in */
    struct etm_stream_set streams;
    unsigned worker_count;
    struct worker workers[ETM_MAX_THREADS];
};

struct etm_parallel *etm_parallel_create(const struct etm_shared *shared, unsigned threads)
{
    struct etm_parallel *parallel = calloc(1, sizeof *parallel);
    if (!parallel)
        return NULL;
    parallel->shared = *shared;
    parallel->worker_count = MIN_OF(threads, ETM_MAX_THREADS);
    for (unsigned i = 0; i < parallel->worker_count; i++)
        parallel->workers[i].parallel = parallel;
    parallel->workers[0].engine = shared->engine;
    return parallel;
}

static struct bytes lane_part(const struct etm_lane *lane, size_t start, size_t end)
{
    return (struct bytes){lane->bytes.data + start, end - start};
}

/* A lane that opens its stream needs no warm-up. */
static enum status attempt_lane(struct attempt *attempt, const struct etm_lane *lane, bool opens_stream)
{
    struct etm_stream *stream = &attempt->stream;
    const size_t size = lane->bytes.size;
    while (!opens_stream && attempt->handover < size && !etm_decoder_is_warmed_up(&stream->decoder)) {
        const size_t end = MIN_OF(attempt->handover + WARM_UP_STEP, size);
        TRY(etm_stream_feed(stream, lane_part(lane, attempt->handover, end)));
        attempt->handover = end;
    }
    attempt->entry = stream->decoder;
    attempt->totals = (struct etm_totals){0};
    return etm_stream_feed(stream, lane_part(lane, attempt->handover, size));
}

static enum status shorten(struct worker *worker, struct etm_lane *lane, size_t size)
{
    if (!lane->bytes.size)
        return STATUS_OK;
    const struct bytes kept = lane_part(lane, 0, size);
    if (!VEC_PUSH(&worker->spare, *lane))
        return STATUS_NO_MEMORY;
    lane->bytes = (struct buffer){0};
    buffer_put(&lane->bytes, kept.data, kept.size);
    return lane->bytes.failed ? STATUS_NO_MEMORY : STATUS_OK;
}

static enum status attempt_piece(struct worker *worker, struct piece *piece)
{
    const struct etm_buffer *buffer = &piece->held->buffer;
    struct etm_shared shared = worker->parallel->shared;
    shared.engine = worker->engine;
    shared.totals = &piece->totals;
    if (!etm_split_lanes(&shared, buffer, piece->start, piece->end, &piece->lanes, &worker->spare) ||
        !VEC_EXTEND_TO(&piece->attempts, piece->lanes.count))
        return STATUS_NO_MEMORY;
    bool follows_barrier = false;
    for (size_t i = 0; i < piece->lanes.count; i++) {
        struct etm_lane *lane = &piece->lanes.items[i];
        follows_barrier |= lane->id == ETM_ID_BARRIER;
        if (lane->bytes.size < sizeof(struct attempt)) {
            TRY(shorten(worker, lane, lane->bytes.size));
            continue;
        }
        struct attempt *attempt = piece->attempts.items[i] = calloc(1, sizeof *attempt);
        if (!attempt)
            return STATUS_NO_MEMORY;
        shared.totals = &attempt->totals;
        etm_stream_open(&attempt->stream, &shared, buffer, lane->id, buffer->follows_loss || follows_barrier);
        TRY(attempt_lane(attempt, lane, !piece->start || follows_barrier));
        TRY(shorten(worker, lane, attempt->handover));
    }
    return STATUS_OK;
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct etm_parallel *parallel = worker->parallel;
    for (size_t i; (i = atomic_fetch_add(&parallel->next_piece, 1)) < parallel->pieces.count;)
        parallel->pieces.items[i].status = attempt_piece(worker, &parallel->pieces.items[i]);
    return NULL;
}

/* The calling thread works too, so a thread that cannot be started costs only time. */
static void run_workers(struct etm_parallel *parallel)
{
    const size_t count = MIN_OF(parallel->worker_count, 1 + parallel->waiting_bytes / (2 * PIECE_SIZE + 1));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
    parallel->next_piece = 0;
    for (struct worker *worker = parallel->workers + 1; worker < parallel->workers + count; worker++) {
        if (!worker->engine)
            worker->engine = calloc(1, sizeof *worker->engine);
        worker->is_running =
            worker->engine && pthread_create(&worker->thread, &attributes, work, worker) == 0;
    }
    work(parallel->workers);
    for (struct worker *worker = parallel->workers + 1; worker < parallel->workers + count; worker++)
        if (worker->is_running)
            pthread_join(worker->thread, NULL);
    pthread_attr_destroy(&attributes);
}

/* `whole` is the piece's lanes, split again when the first attempt proves useless. */
static enum status redo_lane(const struct etm_parallel *parallel, const struct piece *piece, size_t index,
                             struct etm_stream *stream, etm_lane_list *whole)
{
    struct etm_totals counted_before = {0};
    struct etm_shared shared = parallel->shared;
    shared.totals = &counted_before;
    if (!whole->count &&
        !etm_split_lanes(&shared, &piece->held->buffer, piece->start, piece->end, whole, NULL))
        return STATUS_NO_MEMORY;
    /* The file may have changed in the meantime. */
    const size_t handover = piece->attempts.items[index]->handover;
    if (index >= whole->count || handover >= whole->items[index].bytes.size)
        return STATUS_OK;
    return etm_stream_feed(stream, lane_part(&whole->items[index], handover, whole->items[index].bytes.size));
}

static enum status join_lane(struct etm_parallel *parallel, const struct piece *piece, size_t index,
                             etm_lane_list *whole)
{
    const struct etm_lane *lane = &piece->lanes.items[index];
    struct attempt *attempt = piece->attempts.items[index];
    if (lane->id == ETM_ID_BARRIER)
        return etm_streams_close(&parallel->streams, true);
    struct etm_stream *stream =
        etm_streams_get(&parallel->streams, &parallel->shared, &parallel->open->buffer, lane->id);
    if (!stream)
        return STATUS_NO_MEMORY;
    TRY(etm_stream_feed(stream, buffer_bytes(&lane->bytes)));
    if (!attempt)
        return STATUS_OK;
    if (!etm_decoders_agree(&stream->decoder, &attempt->entry))
        return redo_lane(parallel, piece, index, stream, whole);
    etm_decoder_take_over(&stream->decoder, &attempt->stream.decoder);
    etm_totals_add(parallel->shared.totals, &attempt->totals);
    return STATUS_OK;
}

static enum status close_buffer(struct etm_parallel *parallel)
{
    const enum status status = etm_streams_close(&parallel->streams, false);
    parallel->streams.follows_barrier = false;
    free(parallel->open);
    parallel->open = NULL;
    return status;
}

static enum status join_piece(struct etm_parallel *parallel, const struct piece *piece)
{
    TRY(piece->status);
    etm_totals_add(parallel->shared.totals, &piece->totals);
    etm_lane_list whole = {0};
    enum status status = STATUS_OK;
    for (size_t i = 0; i < piece->lanes.count && status == STATUS_OK; i++)
        status = join_lane(parallel, piece, i, &whole);
    etm_lanes_free(&whole);
    etm_release_pages(&piece->held->buffer, piece->start, piece->end);
    etm_progress_add(parallel->shared.progress, piece->end - piece->start);
    return status;
}

/* Frees the pieces, and joins them as long as `status` and they allow. */
static enum status end_round(struct etm_parallel *parallel, enum status status)
{
    VEC_EACH (piece, &parallel->pieces) {
        parallel->open = piece->held;
        if (status == STATUS_OK)
            status = join_piece(parallel, piece);
        VEC_EACH (attempt, &piece->attempts) {
            if (*attempt)
                etm_speculation_free(&(*attempt)->stream.decoder.speculation);
            free(*attempt);
        }
        VEC_FREE(&piece->attempts);
        etm_lanes_free(&piece->lanes);
        const enum status closed =
            piece->end == piece->held->buffer.data.size ? close_buffer(parallel) : STATUS_OK;
        status = status == STATUS_OK ? closed : status;
    }
    parallel->pieces.count = parallel->waiting_bytes = 0;
    return status;
}

enum status etm_parallel_drain(struct etm_parallel *parallel)
{
    run_workers(parallel);
    return end_round(parallel, STATUS_OK);
}

enum status etm_parallel_add(struct etm_parallel *parallel, const struct etm_buffer *buffer)
{
    const size_t size = buffer->data.size;
    /* A port's frames cannot be entered in the middle. */
    if (buffer->framing >= ETM_PORT_FRAMES || !size)
        return etm_decode_buffer(&parallel->shared, buffer);
    struct held_buffer *held = malloc(sizeof *held + (buffer->is_mapped ? 0 : size));
    if (!held || !VEC_RESERVE(&parallel->pieces, size / PIECE_SIZE + 1)) {
        free(held);
        return STATUS_NO_MEMORY;
    }
    held->buffer = *buffer;
    if (!buffer->is_mapped)
        held->buffer.data.data = memcpy(held->copy, buffer->data.data, size);
    size_t start = 0;
    do {
        const size_t end = etm_frames_boundary(buffer->framing, buffer->data, start + PIECE_SIZE);
        parallel->pieces.items[parallel->pieces.count++] =
            (struct piece){.held = held, .start = start, .end = end};
        parallel->waiting_bytes += end - start;
        if (parallel->waiting_bytes >= (size_t)parallel->worker_count * PIECES_PER_THREAD * PIECE_SIZE ||
            parallel->pieces.count >= MAX_PIECES)
            TRY(etm_parallel_drain(parallel));
        start = end;
    } while (start < size);
    return STATUS_OK;
}

bool etm_parallel_is_idle(const struct etm_parallel *parallel)
{
    return !parallel->pieces.count;
}

void etm_parallel_destroy(struct etm_parallel *parallel)
{
    end_round(parallel, STATUS_END);
    close_buffer(parallel);
    for (unsigned i = 0; i < parallel->worker_count; i++)
        etm_lanes_free(&parallel->workers[i].spare);
    for (unsigned i = 1; i < parallel->worker_count; i++) {
        if (parallel->workers[i].engine)
            etm_blocks_free(&parallel->workers[i].engine->blocks);
        free(parallel->workers[i].engine);
    }
    VEC_FREE(&parallel->pieces);
    free(parallel);
}
