/* What the codecs of the three kinds of chunk share. Each codec keeps its encoder beside its decoder.
 * An encoder's failures show in the columns or the catalog, and a decoder's in the cursors or the catalog. */
#pragma once

#include "decode/model/event.h"
#include "decode/trace/chunk.h"

/* Small differences, of either sign, have small codes. */
static inline uint64_t signed_code(uint64_t difference)
{
    return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t signed_value(uint64_t code)
{
    return code >> 1 ^ (0 - (code & 1));
}

static inline void put_signed(struct buffer *out, uint64_t difference)
{
    buffer_uleb(out, signed_code(difference));
}

static inline uint64_t get_signed(struct cursor *in)
{
    return signed_value(cursor_uleb(in));
}

static inline void put_bytes(struct buffer *out, struct bytes bytes)
{
    buffer_uleb(out, bytes.size);
    buffer_put(out, bytes.data, bytes.size);
}

static inline struct bytes get_bytes(struct cursor *in)
{
    return cursor_bytes(in, cursor_uleb(in));
}

static inline void put_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
    buffer_uleb(out, count);
    for (size_t i = 0; i < count; i++)
        buffer_uleb(out, numbers[i]);
}

/* Reads `count` numbers into `room` places. Those that a later release added are skipped, and those that an
 * earlier one lacked are 0. */
static inline void get_numbers(struct cursor *in, uint64_t count, uint64_t *numbers, size_t room)
{
    for (size_t i = 0; i < room; i++)
        numbers[i] = i < count ? cursor_uleb(in) : 0;
    for (; count > room && !in->failed; count--)
        cursor_uleb(in);
}

static inline void put_string(struct buffer *out, const char *text)
{
    buffer_put(out, text ? text : "", text ? strlen(text) + 1 : 1);
}

struct known_stack {
    stack_id id; /* 0 when it is missing */
    uint64_t leaf_offset;
};

/* From a file's ids to the catalog's. An id is missing, and gives 0, when its definition was damaged. */
struct id_maps {
    struct catalog *catalog;
    uint32_t version; /* of the format */
    uint64_t segment;
    uint32_t first_variant; /* keeps images without build IDs apart from those of earlier inputs */
    struct map event_types; /* to the catalog's index plus 1 */
    struct map images;
    struct map strings, functions, frames, threads; /* these, and the stacks, last for a segment */
    VEC(struct known_stack) stacks;                 /* an array, since every sample looks one up */
    uint64_t missing_stacks;
    bool functions_are_symbols;
};

void id_maps_enter_segment(struct id_maps *ids, uint64_t segment);
void id_maps_free(struct id_maps *ids);
uint32_t id_maps_event_type(struct id_maps *ids, uint64_t file_id);
uint32_t id_maps_image(struct id_maps *ids, uint64_t file_id);
void id_maps_define(struct id_maps *ids, struct map *map, uint64_t file_id, uint32_t id);
/* The function has the catalog's ids. The frame has the file's, with image 0 for its function's, and an
 * offset from that function's start. */
void id_maps_define_function(struct id_maps *ids, uint64_t file_id, const struct function *function);
void id_maps_define_frame(struct id_maps *ids, uint64_t file_id, struct frame stored);
void id_maps_define_stack(struct id_maps *ids, uint64_t file_id, uint64_t file_parent, uint64_t file_frame);

static inline struct known_stack id_maps_stack(const struct id_maps *ids, uint64_t file_id)
{
    if (file_id < CUT_LIMIT)
        return (struct known_stack){.id = file_id};
    const bool is_known = file_id < ids->stacks.count && ids->stacks.items[file_id].id;
    return is_known ? ids->stacks.items[file_id] : (struct known_stack){.id = CUT_DAMAGED_TRACE};
}

/* version_1.c. The first reads what follows an event type's two strings. */
struct event_type version_1_event_type(const char *name, const char *format, struct cursor *in);
enum marker_kind version_1_marker_kind(const char *text);

/* about.c: facts and event types. Each encoder gives its number of columns. */
size_t about_encode(const struct catalog *catalog, struct buffer *columns);
void about_decode(struct chunk *chunk, struct id_maps *ids);

/* tables.c: what the catalog has gained since the last chunk. A zeroed encoder is ready. */
struct table_encoder {
    uint32_t segment;
    size_t lines;
    size_t functions, frames, stacks, threads; /* the next id to define */
    VEC(uint32_t) function_ids;                /* from the catalog's to the file's */
    struct map known_images;
    VEC(uint32_t) new_images;
    bool has_all_images; /* see tables_copy_images */
    VEC(frame_id) nameless_frames;
};

/* Follows the catalog into its present segment. */
void table_encoder_sync(struct table_encoder *encoder, const struct catalog *catalog);
void table_encoder_need_image(struct table_encoder *encoder, struct catalog *catalog, uint32_t image);
/* Gives 0 when there is nothing new. */
size_t tables_encode(struct table_encoder *encoder, struct catalog *catalog, struct buffer *columns);
/* Appends the images that a chunk defines, for an encoder that is to define none of its own. */
void tables_copy_images(const struct chunk *chunk, struct buffer *columns);
extern const uint32_t tables_numeric_columns;
void table_encoder_free(struct table_encoder *encoder);
void tables_decode(struct chunk *chunk, struct id_maps *ids);
/* listed_tables.c */
void listed_tables_decode(struct chunk *chunk, struct id_maps *ids);

/* events.c. Each event is predicted from the last on its CPU, within the chunk. */
enum event_column {
    EVENTS_HEAD,
    EVENTS_KINDS,
    EVENTS_CPUS,
    EVENTS_THREADS,
    EVENTS_TIMES,
    EVENTS_STACKS,
    EVENTS_PERIODS,
    EVENTS_BIASES,
    EVENTS_NUMBERS,
    EVENTS_DATA,
    EVENTS_COLUMN_COUNT
};

enum {
    EVENT_LANES = 256
};

struct event_lane {
    uint64_t thread;
    uint64_t time;
    uint64_t time_step;
    uint64_t period;
};

struct event_history {
    struct event_lane lanes[EVENT_LANES];
    uint64_t last_time;
    uint64_t highest_stack;
    VEC(uint64_t) biases;
    struct map bias_index; /* the encoder's: to a place in `biases`, plus 1 */
};

void event_history_reset(struct event_history *history);
void event_history_free(struct event_history *history);

struct event_encoder {
    struct catalog *catalog;
    struct table_encoder *tables;
    struct buffer *columns;
    struct event_history history;
};

void event_encode(struct event_encoder *encoder, const struct event *event);

struct event_decoder {
    struct id_maps *ids;
    struct cursor *columns;
    struct event_history history;
    struct cursor stacks_ahead;
    struct sample_detail detail;
    VEC(struct branch) branches;
    VEC(struct counter_value) counters;
    struct failed_unwind failed_unwind;
    struct address_space space;
};

void event_decoder_start(struct event_decoder *decoder, struct chunk *chunk);
/* The event points into the chunk and the decoder. */
void event_decode(struct event_decoder *decoder, struct event *event);
void event_decoder_free(struct event_decoder *decoder);

/* details.c: the optional parts of a sample. */
void detail_encode(struct event_encoder *encoder, const struct sample_detail *detail);
void detail_decode(struct event_decoder *decoder);
