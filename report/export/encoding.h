/* What the exporters' formats are made of. Each function appends to a buffer, and sets its `failed`. */
#pragma once

#include "base/buffer.h"

enum {
    GZIP_WINDOW_BITS = 16 + 15 /* how zlib is told to use gzip's wrapping */
};
void gzip_append(struct buffer *out, struct bytes content);

/* Protocol buffer fields. */
void proto_number(struct buffer *out, unsigned field, uint64_t value);
void proto_bytes(struct buffer *out, unsigned field, struct bytes value);
/* Escaped as for a terminal: a string field must be valid UTF-8, and other tools print it as it is. */
void proto_text(struct buffer *out, unsigned field, const char *text);
/* What is appended between these two is the field's content: a message, or packed numbers. */
size_t proto_begin(struct buffer *out, unsigned field);
void proto_end(struct buffer *out, size_t start);

/* Defines `name` as a file's bytes, and name_size as their number. */
#define EMBED_FILE(name, path)                                                                        \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n" #name "_end: .balign 4\n" #name \
            "_size: .4byte " #name "_end - " #name "\n.popsection\n");                                \
    extern const uint8_t name[]                                                                       \
        __attribute__((visibility("hidden"))); /* NOLINT(bugprone-macro-parentheses) */               \
    extern const uint32_t name##_size __attribute__((visibility("hidden")))
