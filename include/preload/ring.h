/* The memory that eprof shares with the heap's library in every process of the program. Any number of threads
 * write records into its ring, and eprof alone reads them. The layout is the same in 32 and 64 bits.
 *
 * A writer states its claim, moves `head` past its record, fills that in, and sets its stamp last. Positions
 * count bytes from the start, and wrap at 2^32. No record runs over the ring's end. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    HEAP_HEADER_SIZE = 64 << 10, /* a whole page on any kernel */
    HEAP_RECORD_ALIGNMENT = 64,
    HEAP_CLAIMS = 512,
    HEAP_MAX_STACK = 128 << 10,
    HEAP_LARGE_MAPPING = 1 << 20
};

/* eprof finds this in the library by its marker, and fills it in. */
#define HEAP_SETUP_MARKER "eprof heap setup"
struct heap_setup {
    char marker[16];
    char path[48]; /* of the shared memory, under /proc */
    uint32_t nonce;
    uint32_t ring_size; /* a power of two */
    uint32_t interval;  /* the mean distance between samples, in bytes; 1 keeps every block */
};

/* The part of the ring that a process last tried to take. It tells whether an unfinished record's writer is
 * still alive. Threads pick a place by a hash, so a claim may be overwritten. */
struct heap_claim {
    _Alignas(64) atomic_uint pid;
    atomic_uint start;
    atomic_uint size;
};

struct heap_header {
    uint32_t nonce;
    atomic_uint is_closed;
    atomic_uint doorbell;   /* a futex, which is 1 from a writer's call until eprof has answered it */
    atomic_uint heartbeat;  /* it goes up while eprof answers */
    atomic_uint stalled_at; /* its value when a writer last gave up waiting for room */
    atomic_uint lost_allocations;
    atomic_uint lost_frees;
    atomic_uint last_loss; /* where `head` was when a free was last lost */
    _Alignas(64) atomic_uint head;
    _Alignas(64) atomic_uint tail;
    struct heap_claim claims[HEAP_CLAIMS];
};
_Static_assert(sizeof(struct heap_header) <= HEAP_HEADER_SIZE, "the ring follows the header");

enum heap_record_kind {
    HEAP_NOTHING, /* of these, only the first three members are valid */
    HEAP_HELLO,   /* a new program has loaded the library */
    HEAP_ALLOCATION,
    HEAP_FREE,
    HEAP_MAPPING,
    HEAP_UNMAPPING
};

/* An allocation's or a mapping's is followed by `register_count` registers, by their DWARF numbers, and then
 * by the stack from its stack pointer up. */
struct heap_record {
    atomic_uint stamp; /* see heap_stamp */
    uint32_t size;     /* of the whole record */
    uint32_t kind;
    uint32_t pid;
    uint32_t tid;
    uint32_t interval; /* with which this sample's distance was drawn */
    uint64_t time;     /* on CLOCK_MONOTONIC */
    uint64_t address;
    uint64_t bytes;
    uint32_t stack_size;
    uint16_t register_count;
    uint16_t word_size;
};

/* It is never 0, which the reader leaves in a record that it has used. */
static inline uint32_t heap_stamp(uint32_t nonce, uint32_t position)
{
    return (nonce ^ position) | 1;
}
