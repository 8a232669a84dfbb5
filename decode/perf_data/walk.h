/* Walks the records of a perf.data's data section, through compression, splitting and damage. */
#pragma once

#include "base/buffer.h"
#include "decode/kernel/record.h"

#include <zstd.h>

/* The records that the tools add to the kernel's. */
enum tool_record_type {
    RECORD_ATTR = 64,
    RECORD_EVENT_TYPE,
    RECORD_TRACING_DATA,
    RECORD_BUILD_ID,
    RECORD_FINISHED_ROUND,
    RECORD_ID_INDEX,
    RECORD_AUXTRACE_INFO,
    RECORD_AUXTRACE,
    RECORD_EVENT_UPDATE = 78,
    RECORD_TIME_CONV,
    RECORD_FEATURE,
    RECORD_COMPRESSED,
    RECORD_COMPRESSED2 = 83,
    RECORD_PERF_END = 87,

    RECORD_KALLSYMS = 32769,
    RECORD_DSO,
    RECORD_SYMBOL,
    RECORD_SPLIT,
    RECORD_SPLIT_END,
    RECORD_EVENT_ID,
    RECORD_CALLCHAIN,
    RECORD_UNWINDING_RESULT,
    RECORD_SIMPLEPERF_TRACING_DATA,
    RECORD_SIMPLEPERF_DEBUG,
    RECORD_SIMPLEPERF_END,
};

/* Decompressed records. Whoever keeps one past the walk's next step takes a reference. */
struct block {
    struct walk *walk;
    struct block *next_spare;
    size_t references;
    size_t capacity;
    size_t size;
    uint8_t data[];
};

struct file_record {
    struct perf_record record;
    struct bytes payload; /* what follows an AUXTRACE record, or a pipe's TRACING_DATA */
    struct block *block;  /* NULL when the record lies in the file itself */
};

/* The caller sets the first four fields, and zeroes the rest. */
struct walk {
    struct cursor file;
    bool is_pipe;
    bool skips_compressed;
    struct file_meter *meter; /* is told of payloads, since reading a header may map the pages around it */

    uint64_t damaged_bytes;
    bool ends_in_a_record;
    size_t block_bytes;     /* of the blocks in use */
    uintptr_t last_touched; /* the part of the file that was last faulted in ahead of its use */

    ZSTD_DStream *stream;
    ZSTD_inBuffer input;
    bool may_hold_output;
    bool stream_is_broken;
    uint64_t expanded_bytes;
    struct block *block;
    size_t block_at;
    struct block *spare_blocks;
    struct buffer joined;
};

bool record_type_is_known(uint32_t type);
/* STATUS_END after the last record; STATUS_LIMIT when the data expands past all reason. */
enum status walk_next(struct walk *walk, struct file_record *next, struct error *error);
/* Drops a reference to `block`, which may be NULL. */
void walk_release(struct block *block);
void walk_free(struct walk *walk);
