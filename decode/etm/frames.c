#include "decode/etm/frames.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

enum {
    NULL_ID = 0,
    FULL_SYNC = 0x7fffffff,
    HALF_SYNC = 0x7fff,
    SYNCS_IN_BARRIER = 4,
    DSTREAM_BLOCK = 512,
    DSTREAM_TRAILER = 8,
    RAW_RUN_SIZE = 65536,
    MAX_RUNS_IN_FRAME = 10, /* a barrier, the source that goes on, and eight changes */
    ID_LOOK_BACK = 256      /* in frames; formatters repeat the ID far more often */
};

#define EVEN_LOW_BITS UINT64_C(0x0001000100010001)

static uint32_t peek_u32(struct cursor cursor)
{
    return cursor_u32(&cursor);
}

/* Claims the next `size` bytes of the batch for a source. */
static void extend_run(struct etm_frames *frames, uint8_t id, size_t size)
{
    struct etm_run *next = &frames->runs[frames->run_count];
    if (frames->run_count && next[-1].id == id) {
        next[-1].bytes.size += size;
    } else {
        *next = (struct etm_run){id, {frames->batch + frames->size, size}};
        frames->run_count++;
    }
    frames->size += size;
}

static bool is_padding(uint8_t id)
{
    return id == NULL_ID || (id >= ETM_FIRST_RESERVED_ID && id < ETM_ID_UNKNOWN);
}

/* Claims the `size` bytes that lie after the batch's end, unless they are padding. */
static void keep_bytes(struct etm_frames *frames, uint8_t id, size_t size)
{
    if (size && !is_padding(id))
        extend_run(frames, id, size);
}

/* An even byte is an ID if its low bit is set. The last byte has a bit for each even byte: the low bit of
 * data, or that the byte after an ID still belongs to the previous source. */
static void unpack(struct etm_frames *frames, const uint8_t frame[ETM_FRAME_SIZE])
{
    uint8_t *run = frames->batch + frames->size;
    size_t size = 0;
    for (unsigned at = 0; at < ETM_FRAME_SIZE; at += 2) {
        const bool flag = frame[ETM_FRAME_SIZE - 1] >> at / 2 & 1;
        const bool has_pair = at + 2 < ETM_FRAME_SIZE;
        const bool is_id = frame[at] & 1;
        if (!is_id)
            run[size++] = frame[at] | flag;
        if (has_pair && (!is_id || flag))
            run[size++] = frame[at + 1];
        if (!is_id)
            continue;
        keep_bytes(frames, frames->id, size);
        frames->id = frame[at] >> 1;
        run = frames->batch + frames->size;
        size = 0;
        if (has_pair && !flag)
            run[size++] = frame[at + 1];
    }
    keep_bytes(frames, frames->id, size);
}

/* Bits 0 to 3 of `flags`, each moved to the low bit of an even byte. */
static uint64_t spread(uint64_t flags)
{
    return (flags & 0xf) * UINT64_C(0x0000200040008001) & EVEN_LOW_BITS;
}

/* Unpacks a series of the common frames: data alone, or the current ID again and then data. */
static bool unpack_plain(struct etm_frames *frames)
{
    const uint64_t own_id = frames->id << 1 | 1U;
    const size_t room = is_padding(frames->id) ? 0 : ETM_FRAMES_BATCH - frames->size;
    uint8_t *const run = frames->batch + frames->size;
    struct cursor input = frames->input;
    size_t size = 0;
    while (cursor_left(&input) >= ETM_FRAME_SIZE && size + ETM_FRAME_SIZE <= room) {
        struct cursor frame = input;
        const uint64_t low = cursor_u64(&frame);
        const uint64_t high = cursor_u64(&frame);
        const unsigned repeats_id = (low & 0xff) == own_id;
        if (((low ^ repeats_id) | high) & EVEN_LOW_BITS)
            break;
        const uint64_t words[] = {(low | spread(high >> 56)) >> 8 * repeats_id, high | spread(high >> 60)};
        memcpy(run + size, &words[0], sizeof *words);
        memcpy(run + size + sizeof *words - repeats_id, &words[1], sizeof *words);
        size += ETM_FRAME_SIZE - 1 - repeats_id;
        input.at = frame.at;
    }
    frames->input.at = input.at;
    keep_bytes(frames, frames->id, size);
    return size;
}

static void skip_trailer(struct etm_frames *frames)
{
    const size_t left = DSTREAM_BLOCK - frames->input.at % DSTREAM_BLOCK;
    if (frames->framing == ETM_DSTREAM_FRAMES && left <= DSTREAM_TRAILER)
        cursor_skip(&frames->input, left);
}

static bool at_barrier(struct cursor cursor)
{
    for (unsigned i = 0; i < SYNCS_IN_BARRIER; i++)
        if (cursor_u32(&cursor) != FULL_SYNC)
            return false;
    return true;
}

/* A port may put syncs between any two halfwords. A full one also starts the frame again. */
static void read_port_frame(struct etm_frames *frames)
{
    uint8_t frame[ETM_FRAME_SIZE];
    for (size_t size = 0; size < ETM_FRAME_SIZE;) {
        skip_trailer(frames);
        const uint16_t pair = cursor_u16(&frames->input);
        if (frames->input.failed)
            return;
        if (pair == (FULL_SYNC & 0xffff)) {
            size = 0;
        } else if (pair != HALF_SYNC) {
            memcpy(frame + size, &pair, sizeof pair);
            size += sizeof pair;
        }
    }
    unpack(frames, frame);
}

static void read_memory_frame(struct etm_frames *frames)
{
    if (at_barrier(frames->input)) {
        cursor_skip(&frames->input, ETM_FRAME_SIZE);
        frames->id = ETM_ID_UNKNOWN;
        extend_run(frames, ETM_ID_BARRIER, 0);
        return;
    }
    const struct bytes frame = cursor_bytes(&frames->input, ETM_FRAME_SIZE);
    if (frame.size)
        unpack(frames, frame.data);
}

static void read_frame(struct etm_frames *frames)
{
    if (frames->framing == ETM_MEMORY_FRAMES) {
        if (!unpack_plain(frames))
            read_memory_frame(frames);
    } else if (frames->is_aligned || peek_u32(frames->input) == FULL_SYNC) {
        frames->is_aligned = true;
        read_port_frame(frames);
    } else {
        frames->batch[frames->size] = cursor_u8(&frames->input);
        extend_run(frames, ETM_ID_UNKNOWN, 1);
    }
}

/* Finds the source that is current at `offset`, from the frames before it. */
static bool id_before(struct bytes data, size_t offset, uint8_t *id)
{
    for (size_t back = 1; back <= ID_LOOK_BACK && back * ETM_FRAME_SIZE <= offset; back++) {
        struct cursor cursor = cursor_at(data, offset - back * ETM_FRAME_SIZE);
        const bool is_barrier = at_barrier(cursor);
        *id = ETM_ID_LIMIT;
        for (unsigned at = 0; at < ETM_FRAME_SIZE; at += 2) {
            const uint8_t even = cursor_u16(&cursor);
            if (even & 1)
                *id = is_barrier ? ETM_ID_UNKNOWN : even >> 1;
        }
        if (*id != ETM_ID_LIMIT)
            return true;
    }
    return false;
}

size_t etm_frames_boundary(enum etm_framing framing, struct bytes data, size_t wanted)
{
    if (framing == ETM_RAW)
        return MIN_OF(wanted, data.size);
    uint8_t id;
    if (framing == ETM_MEMORY_FRAMES)
        for (size_t at = align_up(wanted, ETM_FRAME_SIZE); at < data.size;
             at += ETM_FRAME_SIZE * ID_LOOK_BACK)
            if (id_before(data, at, &id))
                return at;
    return data.size;
}

void etm_frames_init(struct etm_frames *frames, enum etm_framing framing, struct bytes data, size_t start)
{
    frames->input = cursor_at(data, start);
    frames->framing = framing;
    frames->is_aligned = false;
    frames->size = frames->run_count = frames->runs_given = 0;
    if (framing != ETM_MEMORY_FRAMES || !id_before(data, start, &frames->id))
        frames->id = ETM_ID_UNKNOWN;
}

bool etm_frames_next(struct etm_frames *frames, struct etm_run *run)
{
    struct cursor *input = &frames->input;
    if (frames->framing == ETM_RAW) {
        *run = (struct etm_run){ETM_RAW_ID, cursor_bytes(input, MIN_OF(cursor_left(input), RAW_RUN_SIZE))};
        return run->bytes.size;
    }
    if (frames->runs_given == frames->run_count) {
        frames->size = frames->run_count = frames->runs_given = 0;
        while (cursor_left(input) && frames->size + ETM_FRAME_SIZE <= ETM_FRAMES_BATCH &&
               frames->run_count + MAX_RUNS_IN_FRAME <= ETM_FRAMES_MAX_RUNS)
            read_frame(frames);
    }
    if (frames->runs_given == frames->run_count)
        return false;
    *run = frames->runs[frames->runs_given++];
    return true;
}
