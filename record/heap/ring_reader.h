/* eprof's side of the heap's ring. The program can write anywhere in it, so nothing there is trusted. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "preload/ring.h"

struct ring_reader {
    struct heap_header *header;
    uint8_t *data;
    uint32_t size;
    uint32_t nonce;
    uint32_t tail;
    uint32_t seen_lost_frees;
};

struct heap_message {
    enum heap_record_kind kind;
    uint32_t pid;
    uint32_t tid;
    uint32_t interval;
    uint32_t word_size;
    uint64_t time;
    uint64_t address;
    uint64_t bytes;
    struct bytes registers;
    struct bytes stack;
    uint32_t record_size;
};

enum ring_news {
    RING_EMPTY,
    RING_MESSAGE,
    RING_AGAIN, /* an unfinished record was skipped */
    RING_LOSS   /* a free may have been lost at this place */
};

/* Waits for a record that is being written, since those behind it must not be passed over; but only while its
 * process lives, and for a second at most. A message lasts until it is consumed. */
enum ring_news ring_reader_peek(struct ring_reader *reader, struct heap_message *message);
void ring_reader_consume(struct ring_reader *reader, const struct heap_message *message);
