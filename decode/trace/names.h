/* Stores the names of a chunk's functions as their shapes and their words. Mangled names repeat a few shapes
 * and the names of a few types, while each word's length, which stands before it, would spoil deflate's
 * matches. */
#pragma once

#include "base/buffer.h"
#include "base/string_table.h"

/* Fill in the two columns, and zero the rest. Free `known` at the end; it tells if memory ran out. */
struct name_encoder {
    struct buffer *shapes;
    struct buffer *words;
    struct string_table known;
};

void name_encode(struct name_encoder *encoder, const char *name);

/* Fill in the two columns, and zero the rest. Damage fails a column, and a lack of memory fails `text`. */
struct name_decoder {
    struct cursor *shapes;
    struct cursor *words;
    VEC(struct bytes) known;
    struct buffer text;
};

/* The name is valid until the next call. */
struct bytes name_decode(struct name_decoder *decoder);
void name_decoder_free(struct name_decoder *decoder);
