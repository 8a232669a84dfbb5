/* A stream is one trace ID's share of a buffer, up to a barrier. This joins its decoder to the recording and
 * to an observer. */
#pragma once

#include "base/buffer.h"
#include "decode/etm/decoder.h"
#include "decode/etm/recording.h"

/* Tells of a long decode every few seconds. */
struct etm_progress {
    const struct notifier *notifier;
    uint64_t done;
    uint64_t expected; /* 0 when unknown */
    uint64_t next_check;
    uint64_t last_told;
};

void etm_progress_add(struct etm_progress *progress, uint64_t bytes);

/* What the streams that one thread decodes have in common. */
struct etm_shared {
    struct etm_recording *recording;
    const struct etm_observer *observer;
    struct etm_engine *engine;
    struct etm_totals *totals;
    struct etm_progress *progress;
};

/* A stream must not move while it is open. etm_decoder_finish on its decoder closes it. */
struct etm_stream {
    struct etm_shared shared;
    const struct etm_buffer *buffer;
    const struct etm_unit *unit;
    struct etm_origin origin;
    bool has_exact_time;
    uint64_t offset;
    struct etm_decoder decoder;
};

void etm_stream_open(struct etm_stream *stream, const struct etm_shared *shared,
                     const struct etm_buffer *buffer, uint8_t id, bool follows_loss);
/* From now on, steps move the origin's time on at its pace. */
void etm_stream_set_timing(struct etm_stream *stream, enum etm_timing timing, bool is_exact);
enum status etm_stream_feed(struct etm_stream *stream, struct bytes bytes);

/* The open streams of one buffer, by trace ID. A zeroed set is empty. */
struct etm_stream_set {
    struct etm_stream *streams[ETM_FIRST_RESERVED_ID];
    bool follows_barrier;
};

/* Opens the stream if need be. NULL when memory runs out. */
struct etm_stream *etm_streams_get(struct etm_stream_set *set, const struct etm_shared *shared,
                                   const struct etm_buffer *buffer, uint8_t id);
/* Closes every stream. Call it at a barrier, and at the end of the buffer. */
enum status etm_streams_close(struct etm_stream_set *set, bool is_truncated);

/* Decodes a whole buffer in the order of its bytes, in constant memory. */
enum status etm_decode_buffer(const struct etm_shared *shared, const struct etm_buffer *buffer);

/* One stream's bytes, gathered from the frames. A lane without bytes is a barrier. */
struct etm_lane {
    uint8_t id;
    struct buffer bytes;
    size_t start; /* about where in the buffer they lie */
    size_t end;
};

typedef VEC(struct etm_lane) etm_lane_list;

/* Appends the lanes of the buffer's data between two frame boundaries. They take over the memory of those in
 * `spare`, which may be NULL. False when memory runs out. */
bool etm_split_lanes(const struct etm_shared *shared, const struct etm_buffer *buffer, size_t start,
                     size_t end, etm_lane_list *lanes, etm_lane_list *spare);
void etm_lanes_free(etm_lane_list *lanes);
/* Lets the system take back the pages of a mapped buffer that lie before `end`. */
void etm_release_pages(const struct etm_buffer *buffer, size_t start, size_t end);
