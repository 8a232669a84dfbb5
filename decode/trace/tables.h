/* What the files that code the chunk of tables share. docs/trace-format.md explains each column. */
#pragma once

#include "decode/trace/coding.h"

enum table_column {
    TABLES_HEAD,
    TABLES_IMAGES,
    TABLES_TEXT,
    TABLES_THREADS,
    TABLES_FUNCTION_IMAGES,
    TABLES_FUNCTION_NAMES,
    TABLES_WORDS,
    TABLES_FUNCTION_STARTS,
    TABLES_FUNCTION_SIZES,
    TABLES_LOOSE_FRAMES,
    TABLES_FRAME_FLAGS,
    TABLES_RETURN_OFFSETS,
    TABLES_LEAF_OFFSETS,
    TABLES_RUN_PARENTS,
    TABLES_RUN_LENGTHS,
    TABLES_TARGET_PLACES, /* two columns */
    TABLES_NEW_TARGETS = TABLES_TARGET_PLACES + 2,
    TABLES_FRAME_PLACES, /* three columns */
    TABLES_LISTED_FRAMES = TABLES_FRAME_PLACES + 3,
    TABLES_LATE_NAMES,
    TABLES_LINES,
    TABLES_COLUMN_COUNT
};

/* The file's id of a function that the encoder has defined. */
static inline uint32_t table_encoder_function(const struct table_encoder *encoder, function_id id)
{
    return id < encoder->function_ids.count ? encoder->function_ids.items[id] : 0;
}

/* functions.c. Each takes the file's id of the chunk's first function from the encoder, or as `id`. */
void functions_encode(struct table_encoder *encoder, struct catalog *catalog, struct buffer *columns);
void functions_decode(struct chunk *chunk, uint64_t id, struct id_maps *ids);

/* stacks.c: stacks, and with them the frames that they are the first to use. */
void stacks_encode(struct table_encoder *tables, struct catalog *catalog, struct buffer *columns);
void stacks_decode(struct chunk *chunk, uint32_t first_frame, uint64_t first_stack, struct id_maps *ids);

/* tables.c: the parts that both layouts have. */
void tables_decode_images(struct cursor *in, struct id_maps *ids);
void tables_decode_late_names(struct cursor *in, struct id_maps *ids);
