#include "decode/etm/streams.h"

#include "base/clock.h"
#include "base/file.h"

#include <inttypes.h>

#define PROGRESS_INTERVAL (3 * NS_PER_SECOND)
#define RELEASE_STEP (2 * MIB) /* a multiple of every page size */

void etm_progress_add(struct etm_progress *progress, uint64_t bytes)
{
    progress->done += bytes;
    if (progress->done < progress->next_check)
        return;
    progress->next_check = progress->done + 256 * KIB;
    const uint64_t now = clock_now();
    if (!progress->last_told)
        progress->last_told = now;
    if (now - progress->last_told < PROGRESS_INTERVAL)
        return;
    progress->last_told = now;
    if (progress->expected >= progress->done)
        notify(progress->notifier, "decoding: %" PRIu64 " of about %" PRIu64 " MiB", progress->done / MIB,
               progress->expected / MIB);
    else
        notify(progress->notifier, "decoding: %" PRIu64 " MiB so far", progress->done / MIB);
}

/* Whether a trace ID's bytes can be decoded. If not, they are counted as skipped. */
static bool accepts(const struct etm_shared *shared, const struct etm_buffer *buffer,
                    const struct etm_run *run)
{
    const unsigned route = run->id < ETM_FIRST_RESERVED_ID ? buffer->routes.units[run->id] : 0;
    struct etm_unit *unit = route ? &shared->recording->units.all.items[route - 1] : NULL;
    if (unit && !unit->other_protocol[0])
        return true;
    if (unit) {
        pthread_mutex_lock(&shared->recording->lock);
        unit->was_met = true;
        pthread_mutex_unlock(&shared->recording->lock);
    }
    const enum etm_byte_class unclaimed = run->id == ETM_ID_UNKNOWN ? BYTES_BEFORE_SYNC : BYTES_NO_UNIT;
    shared->totals->bytes[unit ? BYTES_UNSUPPORTED : unclaimed] += run->bytes.size;
    return false;
}

static uint32_t select_space(void *context, const struct etm_context *pe, uint64_t address)
{
    struct etm_stream *stream = context;
    const struct etm_buffer *buffer = stream->buffer;
    const struct etm_origin *origin = &stream->origin;
    const struct etm_moment moment = {.earliest = buffer->has_wrapped ? buffer->end : buffer->begin,
                                      .estimate = origin->timing == TIMING_NONE ? buffer->end : origin->time,
                                      .latest = buffer->end,
                                      .has_timestamps = origin->timing == TIMING_TIMESTAMPS,
                                      .is_exact = stream->has_exact_time};
    const struct etm_query query = {buffer,  stream->unit, pe,
                                    address, moment,       stream->shared.observer->is_ordered};
    return etm_recording_select(stream->shared.recording, &query, &stream->origin);
}

static struct etm_region find_region(void *context, uint32_t space, uint64_t address)
{
    const struct etm_stream *stream = context;
    return etm_recording_find(stream->shared.recording, space, address);
}

static enum status pass_steps(void *context, const struct etm_step *steps, size_t count)
{
    struct etm_stream *stream = context;
    const struct etm_observer *observer = stream->shared.observer;
    if (observer->steps)
        TRY(observer->steps(observer->context, &stream->origin, steps, count));
    stream->origin.time = etm_step_time(&stream->origin, count);
    return STATUS_OK;
}

static enum status pass_element(void *context, const struct etm_element *element)
{
    struct etm_stream *stream = context;
    const struct etm_observer *observer = stream->shared.observer;
    return observer->element(observer->context, &stream->origin, element);
}

void etm_stream_open(struct etm_stream *stream, const struct etm_shared *shared,
                     const struct etm_buffer *buffer, uint8_t id, bool follows_loss)
{
    const struct etm_unit *unit = &shared->recording->units.all.items[buffer->routes.units[id] - 1];
    *stream = (struct etm_stream){
        .shared = *shared,
        .buffer = buffer,
        .unit = unit,
        .origin = {.cpu = unit->cpu, .trace_id = id == ETM_RAW_ID ? unit->trace_id : id},
    };
    const struct etm_output output = {shared->observer->steps ? pass_steps : NULL,
                                      shared->observer->element ? pass_element : NULL, stream};
    etm_decoder_init(&stream->decoder, &unit->config, shared->engine,
                     (struct etm_memory){select_space, find_region, stream}, output, shared->totals);
    stream->decoder.follower.position.was_lost = follows_loss;
}

void etm_stream_set_timing(struct etm_stream *stream, enum etm_timing timing, bool is_exact)
{
    stream->origin.timing = timing;
    stream->has_exact_time = is_exact;
    stream->decoder.follower.output.steps = pass_steps;
}

static enum status list_packets(struct etm_stream *stream, struct bytes bytes)
{
    const struct etm_observer *observer = stream->shared.observer;
    struct cursor input = cursor_over(bytes);
    struct etm_packet packet;
    while (etm_read_packet(&stream->decoder.reader, &stream->unit->config, &input, &packet)) {
        enum etm_byte_class class = packet.kind == PACKET_BAD ? BYTES_DAMAGED : BYTES_DECODED;
        if (packet.kind == PACKET_UNSYNCED)
            class = packet.value ? stream->decoder.class : BYTES_FRAMING;
        else
            stream->decoder.class = BYTES_DAMAGED;
        stream->shared.totals->bytes[class] += packet.size;
        TRY(observer->packet(observer->context, &stream->origin, stream->offset, &packet));
        stream->offset += packet.size;
    }
    return STATUS_OK;
}

enum status etm_stream_feed(struct etm_stream *stream, struct bytes bytes)
{
    return stream->shared.observer->packet ? list_packets(stream, bytes)
                                           : etm_decoder_feed(&stream->decoder, bytes);
}

struct etm_stream *etm_streams_get(struct etm_stream_set *set, const struct etm_shared *shared,
                                   const struct etm_buffer *buffer, uint8_t id)
{
    if (!set->streams[id] && (set->streams[id] = malloc(sizeof *set->streams[id])))
        etm_stream_open(set->streams[id], shared, buffer, id, buffer->follows_loss || set->follows_barrier);
    return set->streams[id];
}

enum status etm_streams_close(struct etm_stream_set *set, bool is_truncated)
{
    enum status status = STATUS_OK;
    for (size_t id = 0; id < COUNT_OF(set->streams); id++) {
        const enum status closed =
            set->streams[id] ? etm_decoder_finish(&set->streams[id]->decoder, is_truncated) : STATUS_OK;
        status = status == STATUS_OK ? closed : status;
        free(set->streams[id]);
    }
    *set = (struct etm_stream_set){.follows_barrier = true};
    return status;
}

void etm_release_pages(const struct etm_buffer *buffer, size_t start, size_t end)
{
    const size_t first = start / RELEASE_STEP * RELEASE_STEP;
    const size_t last = end / RELEASE_STEP * RELEASE_STEP;
    if (buffer->is_mapped && first < last)
        file_release_pages((struct bytes){buffer->data.data + first, last - first});
}

static enum status decode_runs(const struct etm_shared *shared, const struct etm_buffer *buffer,
                               struct etm_stream_set *set)
{
    struct etm_frames frames;
    etm_frames_init(&frames, buffer->framing, buffer->data, 0);
    size_t framing = buffer->data.size;
    size_t done = 0;
    for (struct etm_run run; etm_frames_next(&frames, &run); done = frames.input.at) {
        framing -= run.bytes.size;
        if (run.id == ETM_ID_BARRIER) {
            TRY(etm_streams_close(set, true));
        } else if (accepts(shared, buffer, &run)) {
            struct etm_stream *stream = etm_streams_get(set, shared, buffer, run.id);
            TRY(stream ? etm_stream_feed(stream, run.bytes) : STATUS_NO_MEMORY);
        }
        etm_progress_add(shared->progress, frames.input.at - done);
        etm_release_pages(buffer, done, frames.input.at);
    }
    shared->totals->bytes[BYTES_FRAMING] += framing;
    return STATUS_OK;
}

enum status etm_decode_buffer(const struct etm_shared *shared, const struct etm_buffer *buffer)
{
    struct etm_stream_set set = {0};
    const enum status status = decode_runs(shared, buffer, &set);
    const enum status closed = etm_streams_close(&set, buffer->is_truncated);
    return status == STATUS_OK ? closed : status;
}

static bool add_lane(etm_lane_list *lanes, etm_lane_list *spare, uint8_t id, size_t at)
{
    if (!VEC_PUSH(lanes, (struct etm_lane){.id = id, .start = at, .end = at}))
        return false;
    if (spare && spare->count) {
        lanes->items[lanes->count - 1].bytes = spare->items[--spare->count].bytes;
        lanes->items[lanes->count - 1].bytes.size = 0;
    }
    return true;
}

bool etm_split_lanes(const struct etm_shared *shared, const struct etm_buffer *buffer, size_t start,
                     size_t end, etm_lane_list *lanes, etm_lane_list *spare)
{
    struct etm_frames frames;
    etm_frames_init(&frames, buffer->framing, (struct bytes){buffer->data.data, end}, start);
    size_t open[ETM_FIRST_RESERVED_ID] = {0}; /* an index into the lanes, plus 1 */
    size_t framing = end - start;
    size_t at = start;
    for (struct etm_run run; etm_frames_next(&frames, &run); at += run.bytes.size) {
        framing -= run.bytes.size;
        if (run.id == ETM_ID_BARRIER) {
            memset(open, 0, sizeof open);
            if (!add_lane(lanes, NULL, run.id, at))
                return false;
        } else if (accepts(shared, buffer, &run)) {
            if (!open[run.id] && !add_lane(lanes, spare, run.id, at))
                return false;
            open[run.id] = open[run.id] ? open[run.id] : lanes->count;
            struct etm_lane *lane = &lanes->items[open[run.id] - 1];
            buffer_put(&lane->bytes, run.bytes.data, run.bytes.size);
            lane->end = at + run.bytes.size;
            if (lane->bytes.failed)
                return false;
        }
    }
    shared->totals->bytes[BYTES_FRAMING] += framing;
    return true;
}

void etm_lanes_free(etm_lane_list *lanes)
{
    VEC_EACH (lane, lanes)
        buffer_free(&lane->bytes);
    VEC_FREE(lanes);
}
