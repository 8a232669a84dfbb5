/* What the exporters' formats are made of. Each function appends to a buffer, whose `failed` tells of any
 * failure. */
#pragma once

#include "base/buffer.h"

enum {
    GZIP_WINDOW_BITS = 16 + 15 /* how zlib is told to use gzip's wrapping */
};
void gzip_append(struct buffer *out, struct bytes content);

/* The same for content that comes in parts. A zeroed stream is ready, and the last part frees it. */
struct gzip_stream {
    struct z_stream_s *deflater;
};
void gzip_append_part(struct gzip_stream *stream, struct buffer *out, struct bytes part, bool is_last);

/* A protocol buffer message that is being built. A zeroed one is empty. */
struct proto {
    struct buffer encoded;
    size_t starts[8]; /* of the open fields' content */
    unsigned depth;
};

void proto_number(struct proto *out, unsigned field, uint64_t value);
void proto_fixed64(struct proto *out, unsigned field, uint64_t value);
void proto_bytes(struct proto *out, unsigned field, struct bytes value);
/* The text is escaped as for a terminal: it must be valid UTF-8, and other tools print it as it is. */
void proto_text(struct proto *out, unsigned field, const char *text);
/* What is appended between these two is the field's content: a message, or packed numbers. */
void proto_begin(struct proto *out, unsigned field);
void proto_end(struct proto *proto);
