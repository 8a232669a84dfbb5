/* The chunk that holds events. */
#include "decode/trace/coding.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/trace/fields.h"

enum {
    KIND_IS_OTHER = 1,
    KIND_HAS_DETAIL = 2,
    KIND_IN_MICROSECONDS = 4,
    SAMPLE_TYPE_SHIFT = 3,
    OTHER_KIND_SHIFT = 1,
    VERSION_1_NUMBERS = 4
};

void event_history_reset(struct event_history *history)
{
    memset(history->lanes, 0, sizeof history->lanes);
    history->last_time = history->highest_stack = history->biases.count = 0;
    map_clear(&history->bias_index);
}

void event_history_free(struct event_history *history)
{
    VEC_FREE(&history->biases);
    map_free(&history->bias_index);
}

/* Samples come at a steady pace, so a lane's last step predicts its next. Other events do not. */
static uint64_t predict_time(const struct event_history *history, const struct event_lane *lane,
                             bool is_sample)
{
    return is_sample && lane->time ? lane->time + lane->time_step : history->last_time;
}

static void remember_time(struct event_history *history, struct event_lane *lane, bool is_sample,
                          uint64_t time)
{
    history->last_time = time;
    if (!is_sample)
        return;
    lane->time_step = lane->time ? time - lane->time : 0;
    lane->time = time;
}

static struct event_lane *lane_of(struct event_history *history, uint32_t cpu, uint64_t kind_code)
{
    const uint64_t type = kind_code & KIND_IS_OTHER ? 0 : kind_code >> SAMPLE_TYPE_SHIFT;
    return &history->lanes[(cpu + 32 * type) % EVENT_LANES];
}

static uint64_t leaf_offset(const struct catalog *catalog, stack_id stack)
{
    return catalog->frames.items[catalog->stacks.items[stack].frame].offset;
}

/* An address is its frame's offset plus one of a few biases: one for each library in each process. */
static void encode_address(struct event_encoder *encoder, const struct sample *sample)
{
    struct event_history *history = &encoder->history;
    const uint64_t bias = sample->address - leaf_offset(encoder->catalog, sample->stack);
    const uint32_t place = map_get(&history->bias_index, bias);
    buffer_uleb(&encoder->columns[EVENTS_BIASES], place);
    if (place)
        return;
    put_signed(&encoder->columns[EVENTS_NUMBERS], bias);
    encoder->catalog->failed |= !map_add(&history->bias_index, bias, history->bias_index.count + 1);
}

static uint64_t decode_address(struct event_decoder *decoder, struct known_stack stack)
{
    struct event_history *history = &decoder->history;
    struct catalog *catalog = decoder->ids->catalog;
    uint64_t place = cursor_uleb(&decoder->columns[EVENTS_BIASES]);
    if (place == 0) {
        catalog->failed |= !VEC_PUSH(&history->biases, get_signed(&decoder->columns[EVENTS_NUMBERS]));
        place = history->biases.count;
    }
    if (place == 0 || place > history->biases.count || stack.id == CUT_DAMAGED_TRACE)
        return 0;
    return history->biases.items[place - 1] + stack.leaf_offset;
}

static void encode_sample(struct event_encoder *encoder, struct event_lane *lane, const struct sample *sample)
{
    /* A new stack is just above the highest so far. An old one goes by its id, which repeats. */
    uint64_t *highest = &encoder->history.highest_stack;
    const uint64_t stack = sample->stack;
    buffer_uleb(&encoder->columns[EVENTS_STACKS],
                stack > *highest ? (stack - *highest) << 1 | 1 : stack << 1);
    *highest = MAX_OF(*highest, stack);
    put_signed(&encoder->columns[EVENTS_PERIODS], sample->period - lane->period);
    lane->period = sample->period;
    encode_address(encoder, sample);
    if (sample->detail)
        detail_encode(encoder, sample->detail);
}

/* With many distinct stacks, waiting for memory would be half the time of reading. */
static void prefetch_stack(struct event_decoder *decoder)
{
    const uint64_t code = cursor_uleb(&decoder->stacks_ahead);
    if (code >> 1 < decoder->ids->stacks.count)
        prefetch(&decoder->ids->stacks.items[code >> 1]);
}

void event_decoder_start(struct event_decoder *decoder, struct chunk *chunk)
{
    enum {
        SAMPLES_AHEAD = 8
    };
    id_maps_enter_segment(decoder->ids, cursor_uleb(&chunk->columns[EVENTS_HEAD]));
    event_history_reset(&decoder->history);
    decoder->columns = chunk->columns;
    decoder->stacks_ahead = chunk->columns[EVENTS_STACKS];
    for (unsigned i = 0; i < SAMPLES_AHEAD; i++)
        prefetch_stack(decoder);
}

static void decode_sample(struct event_decoder *decoder, struct event_lane *lane, uint64_t kind_code,
                          struct sample *sample)
{
    uint64_t *highest = &decoder->history.highest_stack;
    const uint64_t code = cursor_uleb(&decoder->columns[EVENTS_STACKS]);
    if (code & 1)
        *highest += code >> 1;
    sample->event_type = id_maps_event_type(decoder->ids, kind_code >> SAMPLE_TYPE_SHIFT);
    const struct known_stack stack = id_maps_stack(decoder->ids, code & 1 ? *highest : code >> 1);
    sample->stack = stack.id;
    prefetch_stack(decoder);
    lane->period += get_signed(&decoder->columns[EVENTS_PERIODS]);
    sample->period = lane->period;
    sample->address = decode_address(decoder, stack);
    if (kind_code & KIND_HAS_DETAIL) {
        detail_decode(decoder);
        sample->detail = &decoder->detail;
    }
}

static void encode_other(struct event_encoder *encoder, struct event event)
{
    const struct stored_event stored = event_to_stored(&event);
    put_numbers(&encoder->columns[EVENTS_NUMBERS], stored.numbers, stored.count);
    put_string(&encoder->columns[EVENTS_DATA], stored.text);
    put_bytes(&encoder->columns[EVENTS_DATA], stored.data);
    const uint32_t *image = event_image_field(&event);
    if (image)
        table_encoder_need_image(encoder->tables, encoder->catalog, *image);
}

static void decode_other(struct event_decoder *decoder, uint64_t kind, struct event *event)
{
    const bool is_version_1 = decoder->ids->version == 1;
    struct cursor *numbers = &decoder->columns[EVENTS_NUMBERS];
    struct stored_event stored;
    get_numbers(numbers, is_version_1 ? VERSION_1_NUMBERS : cursor_uleb(numbers), stored.numbers,
                MAX_STORED_NUMBERS);
    stored.text = cursor_string(&decoder->columns[EVENTS_DATA]);
    stored.data = get_bytes(&decoder->columns[EVENTS_DATA]);
    event->kind = kind > EVENT_SAMPLE && kind < EVENT_KIND_COUNT ? kind : EVENT_KIND_COUNT;
    event_from_stored(event, &stored);
    uint32_t *image = event_image_field(event);
    if (image)
        *image = map_get(&decoder->ids->images, *image);
    stack_id *stack = event_stack_field(event);
    if (stack)
        *stack = id_maps_stack(decoder->ids, *stack).id;
    if (kind == EVENT_WAKEUP) {
        event->wakeup.waker = map_get(&decoder->ids->threads, event->wakeup.waker);
        event->wakeup.displacer = map_get(&decoder->ids->threads, event->wakeup.displacer);
    }
    if (is_version_1 && kind == EVENT_MARKER)
        event->marker.kind = version_1_marker_kind(stored.text);
}

void event_encode(struct event_encoder *encoder, const struct event *event)
{
    struct buffer *columns = encoder->columns;
    const bool is_sample = event->kind == EVENT_SAMPLE;
    const uint64_t sample_code = (uint64_t)event->sample.event_type << SAMPLE_TYPE_SHIFT |
                                 (event->sample.detail ? KIND_HAS_DETAIL : 0);
    uint64_t kind_code = is_sample ? sample_code : (uint64_t)event->kind << OTHER_KIND_SHIFT | KIND_IS_OTHER;
    struct event_lane *lane = lane_of(&encoder->history, event->cpu, kind_code);
    int64_t surprise = (int64_t)(event->time - predict_time(&encoder->history, lane, is_sample));
    if (is_sample && event->time % NS_PER_US == 0 && surprise % (int64_t)NS_PER_US == 0) {
        kind_code |= KIND_IN_MICROSECONDS;
        surprise /= (int64_t)NS_PER_US;
    }
    buffer_uleb(&columns[EVENTS_KINDS], kind_code);
    buffer_uleb(&columns[EVENTS_CPUS], event->cpu + 1U);
    put_signed(&columns[EVENTS_THREADS], event->thread - lane->thread);
    lane->thread = event->thread;
    put_signed(&columns[EVENTS_TIMES], surprise);
    remember_time(&encoder->history, lane, is_sample, event->time);
    if (is_sample)
        encode_sample(encoder, lane, &event->sample);
    else
        encode_other(encoder, *event);
}

void event_decode(struct event_decoder *decoder, struct event *event)
{
    struct cursor *columns = decoder->columns;
    uint64_t kind_code = cursor_uleb(&columns[EVENTS_KINDS]);
    const bool is_sample = !(kind_code & KIND_IS_OTHER);
    if (is_sample && decoder->ids->version == 1)
        kind_code = kind_code >> 2 << SAMPLE_TYPE_SHIFT | (kind_code & KIND_HAS_DETAIL);
    const uint64_t time_unit = is_sample && kind_code & KIND_IN_MICROSECONDS ? NS_PER_US : 1;
    *event = (struct event){.cpu = cursor_uleb(&columns[EVENTS_CPUS]) - 1};
    struct event_lane *lane = lane_of(&decoder->history, event->cpu, kind_code);
    lane->thread += get_signed(&columns[EVENTS_THREADS]);
    event->thread = map_get(&decoder->ids->threads, lane->thread);
    event->time =
        predict_time(&decoder->history, lane, is_sample) + get_signed(&columns[EVENTS_TIMES]) * time_unit;
    remember_time(&decoder->history, lane, is_sample, event->time);
    if (is_sample)
        decode_sample(decoder, lane, kind_code, &event->sample);
    else
        decode_other(decoder, kind_code >> OTHER_KIND_SHIFT, event);
}

void event_decoder_free(struct event_decoder *decoder)
{
    event_history_free(&decoder->history);
    VEC_FREE(&decoder->branches);
    VEC_FREE(&decoder->counters);
    address_space_free(&decoder->space);
}
