#include "decode/etm/merge.h"

enum {
    MAX_SLICE_SIZE = 16384 /* so that streams without timestamps take turns too */
};

/* A point in a stream. Its weight is the number of ranges that the packets before it end. */
struct mark {
    size_t offset;
    uint64_t weight;
    uint64_t ticks; /* 0 unless it follows a timestamp */
};

struct scanner {
    struct etm_reader reader;
    struct mark at;
    bool has_used_next_stamp; /* at its marker */
};

/* One stream, with the slice that comes next. */
struct etm_track {
    struct etm_buffer buffer; /* without data */
    uint8_t id;
    uint64_t order;
    struct buffer bytes;
    uint64_t begin; /* its share of the buffer's time, for want of timestamps */
    uint64_t end;
    struct mark first_stamp;
    struct mark last;
    uint64_t last_ticks;

    struct scanner scanner;
    struct mark from;
    struct mark to;
    uint64_t from_time;
    uint64_t to_time;
    bool is_open;
    struct etm_stream stream;
};

static const struct etm_config *config_of(const struct etm_merge *merge, const struct etm_track *track)
{
    return &merge->shared.recording->units.all.items[track->buffer.routes.units[track->id] - 1].config;
}

/* A timestamp tells the time at its marker, which may stand well before it. Gives 0 if none follows. */
static uint64_t ticks_of_marker(struct etm_reader reader, const struct etm_config *config,
                                struct cursor input)
{
    struct etm_packet packet;
    while (etm_read_packet(&reader, config, &input, &packet) && packet.kind != PACKET_TIMESTAMP_MARKER &&
           packet.kind != PACKET_BAD)
        if (packet.kind == PACKET_TIMESTAMP)
            return packet.value;
    return 0;
}

/* Moves to just after the next timestamp or its marker, or about `max_size` bytes on. */
static void scan(struct scanner *scanner, const struct etm_config *config, struct bytes bytes,
                 size_t max_size)
{
    struct cursor input = cursor_at(bytes, scanner->at.offset);
    struct etm_packet packet;
    scanner->at.ticks = 0;
    while (!scanner->at.ticks && input.at - scanner->at.offset < max_size &&
           etm_read_packet(&scanner->reader, config, &input, &packet)) {
        scanner->at.weight += etm_atom_count(packet.atoms) + (packet.kind == PACKET_EXCEPTION) +
                              (packet.kind == PACKET_SOURCE_ADDRESS);
        if (packet.kind == PACKET_TIMESTAMP_MARKER)
            scanner->at.ticks = ticks_of_marker(scanner->reader, config, input);
        else if (packet.kind == PACKET_TIMESTAMP && !scanner->has_used_next_stamp)
            scanner->at.ticks = packet.value;
        if (packet.kind == PACKET_TIMESTAMP_MARKER || packet.kind == PACKET_TIMESTAMP)
            scanner->has_used_next_stamp = packet.kind == PACKET_TIMESTAMP_MARKER && scanner->at.ticks;
        if (packet.kind == PACKET_BAD)
            scanner->reader.is_synced = false;
    }
    scanner->at.offset = input.at;
}

static void survey(struct etm_merge *merge, struct etm_track *track)
{
    struct scanner scanner = {0};
    while (scanner.at.offset < track->bytes.size) {
        scan(&scanner, config_of(merge, track), buffer_bytes(&track->bytes), SIZE_MAX);
        if (!track->first_stamp.ticks)
            track->first_stamp = scanner.at;
        if (scanner.at.ticks)
            track->last_ticks = scanner.at.ticks;
    }
    track->last = scanner.at;
}

static uint64_t between(uint64_t begin, uint64_t end, uint64_t part, uint64_t whole)
{
    if (end <= begin || part >= whole)
        return MAX_OF(begin, end);
    return begin + (uint64_t)((double)((end - begin) >> 1) * 2 * ((double)part / (double)whole));
}

static enum etm_timing timing_of(const struct etm_merge *merge, const struct etm_track *track)
{
    if (track->last_ticks)
        return etm_clock_timing(&merge->clock);
    return track->begin < track->end ? TIMING_RECORDS : TIMING_NONE;
}

static void next_slice(const struct etm_merge *merge, struct etm_track *track)
{
    track->from = track->to;
    track->from_time = track->to_time;
    scan(&track->scanner, config_of(merge, track), buffer_bytes(&track->bytes),
         track->last_ticks ? SIZE_MAX : MAX_SLICE_SIZE);
    track->to = track->scanner.at;
    if (!track->last_ticks)
        track->to_time = between(track->begin, track->end, track->to.weight, track->last.weight);
    else if (track->to.ticks)
        track->to_time = MAX_OF(track->from_time, etm_clock_time(&merge->clock, track->to.ticks));
}

static void open_track(const struct etm_merge *merge, struct etm_track *track)
{
    etm_stream_open(&track->stream, &merge->shared, &track->buffer, track->id, track->buffer.follows_loss);
    etm_stream_set_timing(&track->stream, timing_of(merge, track),
                          track->last_ticks && merge->clock.exact.multiplier);
    track->is_open = true;
    track->scanner = (struct scanner){0};
    track->to = (struct mark){0};
    track->to_time =
        track->last_ticks ? etm_clock_time(&merge->clock, track->first_stamp.ticks) : track->begin;
    next_slice(merge, track);
}

static enum status decode_slice(struct etm_merge *merge, struct etm_track *track)
{
    struct etm_origin *origin = &track->stream.origin;
    const size_t size = track->to.offset - track->from.offset;
    origin->time = track->from_time;
    origin->time_limit = track->to_time;
    origin->pace = (double)(track->to_time - track->from_time) /
                   (double)MAX_OF(track->to.weight - track->from.weight, 1);
    for (size_t done = 0; done < size; done += MAX_SLICE_SIZE) {
        const struct bytes part = {track->bytes.data + track->from.offset + done,
                                   MIN_OF(size - done, MAX_SLICE_SIZE)};
        TRY(etm_stream_feed(&track->stream, part));
        etm_progress_add(merge->shared.progress, part.size);
    }
    return STATUS_OK;
}

static bool comes_before(const struct etm_track *a, const struct etm_track *b)
{
    return a->to_time != b->to_time ? a->to_time < b->to_time : a->order < b->order;
}

static void sift_down(struct etm_track **heap, size_t count, size_t index)
{
    for (size_t child; (child = 2 * index + 1) < count; index = child) {
        child += child + 1 < count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], heap[index]))
            return;
        struct etm_track *parent = heap[index];
        heap[index] = heap[child];
        heap[child] = parent;
    }
}

static void free_track(struct etm_track *track)
{
    if (track->is_open)
        etm_speculation_free(&track->stream.decoder.speculation);
    buffer_free(&track->bytes);
    free(track);
}

/* Decodes until no more than `kept` of the tracks, and `kept_bytes`, are unfinished. The finished ones end
 * up after them. */
static enum status decode_tracks(struct etm_merge *merge, size_t kept, size_t kept_bytes, size_t *unfinished)
{
    struct etm_track **heap = merge->tracks.items;
    size_t bytes = merge->held_bytes;
    *unfinished = merge->tracks.count;
    VEC_EACH (track, &merge->tracks)
        if (!(*track)->is_open)
            open_track(merge, *track);
    for (size_t i = *unfinished / 2; i-- > 0;)
        sift_down(heap, *unfinished, i);
    while (*unfinished > kept || bytes > kept_bytes) {
        struct etm_track *track = heap[0];
        TRY(decode_slice(merge, track));
        if (track->to.offset < track->bytes.size) {
            next_slice(merge, track);
        } else {
            track->is_open = false;
            heap[0] = heap[--*unfinished];
            heap[*unfinished] = track;
            bytes -= track->bytes.size;
            TRY(etm_decoder_finish(&track->stream.decoder, track->buffer.is_truncated));
        }
        sift_down(heap, *unfinished, 0);
    }
    return STATUS_OK;
}

static void keep_tracks(struct etm_merge *merge, size_t count)
{
    while (merge->tracks.count > count) {
        struct etm_track *track = merge->tracks.items[--merge->tracks.count];
        merge->held_bytes -= track->bytes.size;
        free_track(track);
    }
}

static enum status decode_down_to(struct etm_merge *merge, size_t kept, size_t kept_bytes)
{
    size_t unfinished;
    const enum status status = decode_tracks(merge, kept, kept_bytes, &unfinished);
    keep_tracks(merge, unfinished);
    return status;
}

enum status etm_merge_drain(struct etm_merge *merge)
{
    return decode_down_to(merge, 0, 0);
}

bool etm_merge_is_full(const struct etm_merge *merge)
{
    return merge->held_bytes > ETM_MAX_HELD_BYTES || merge->tracks.count > ETM_MAX_HELD_STREAMS;
}

enum status etm_merge_trim(struct etm_merge *merge)
{
    return decode_down_to(merge, ETM_MAX_HELD_STREAMS / 2, ETM_MAX_HELD_BYTES / 2);
}

enum status etm_merge_dry_run(struct etm_merge *merge)
{
    const struct etm_totals totals = *merge->shared.totals;
    const uint64_t done = merge->shared.progress->done;
    size_t unfinished;
    TRY(decode_tracks(merge, 0, 0, &unfinished));
    *merge->shared.totals = totals;
    merge->shared.progress->done = done;
    return STATUS_OK;
}

/* Takes the lane's bytes. */
static struct etm_track *add_track(struct etm_merge *merge, const struct etm_buffer *buffer,
                                   struct etm_lane *lane, size_t buffer_size)
{
    struct etm_track *track = malloc(sizeof *track);
    if (!track || !VEC_PUSH(&merge->tracks, track)) {
        free(track);
        return NULL;
    }
    const uint64_t begin = buffer->begin && !buffer->has_wrapped ? buffer->begin : buffer->end;
    *track = (struct etm_track){.buffer = *buffer,
                                .id = lane->id,
                                .order = merge->tracks_made++,
                                .bytes = lane->bytes,
                                .begin = between(begin, buffer->end, lane->start, buffer_size),
                                .end = between(begin, buffer->end, lane->end, buffer_size)};
    track->buffer.data = (struct bytes){0};
    lane->bytes = (struct buffer){0};
    merge->held_bytes += track->bytes.size;
    survey(merge, track);
    return track;
}

static bool add_tracks(struct etm_merge *merge, const struct etm_buffer *buffer, etm_lane_list *lanes)
{
    size_t size = 0;
    const struct etm_lane *last_barrier = NULL;
    VEC_EACH (lane, lanes) {
        size = MAX_OF(size, lane->end);
        last_barrier = lane->id == ETM_ID_BARRIER ? lane : last_barrier;
    }
    struct etm_buffer part = *buffer;
    uint64_t first_ticks = UINT64_MAX, last_ticks = 0;
    VEC_EACH (lane, lanes) {
        part.follows_loss |= lane->id == ETM_ID_BARRIER;
        part.is_truncated = buffer->is_truncated || (last_barrier && lane < last_barrier);
        if (lane->id == ETM_ID_BARRIER)
            continue;
        const struct etm_track *track = add_track(merge, &part, lane, size);
        if (!track)
            return false;
        first_ticks = track->last_ticks ? MIN_OF(first_ticks, track->first_stamp.ticks) : first_ticks;
        last_ticks = MAX_OF(last_ticks, track->last_ticks);
    }
    if (last_ticks && !buffer->has_wrapped && !last_barrier)
        etm_clock_anchor_start(&merge->clock, (struct etm_anchor){first_ticks, buffer->begin});
    etm_clock_anchor(&merge->clock, (struct etm_anchor){last_ticks, buffer->end});
    return true;
}

enum status etm_merge_add(struct etm_merge *merge, const struct etm_buffer *buffer)
{
    etm_lane_list lanes = {0};
    const bool is_added = etm_split_lanes(&merge->shared, buffer, 0, buffer->data.size, &lanes, NULL) &&
                          add_tracks(merge, buffer, &lanes);
    etm_lanes_free(&lanes);
    etm_release_pages(buffer, 0, buffer->data.size);
    return is_added ? STATUS_OK : STATUS_NO_MEMORY;
}

void etm_merge_free(struct etm_merge *merge)
{
    keep_tracks(merge, 0);
    VEC_FREE(&merge->tracks);
}
