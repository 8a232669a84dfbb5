/* The container of an .eprof trace: a file header, then chunks that each hold columns of bytes, deflated
 * and checksummed. docs/trace-format.md is the specification. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum {
    TRACE_VERSION = 2,
    TRACE_HEADER_SIZE = 12,
    CHUNK_MAX_COLUMNS = 24,
    CHUNK_PLANES = 4,
    CHUNK_MAX_BODY = 256 << 20
};

enum chunk_type {
    CHUNK_ABOUT = 1,
    CHUNK_LISTED_TABLES, /* it is only read */
    CHUNK_EVENTS,
    CHUNK_END,
    CHUNK_TABLES
};

/* A zeroed one is ready. It keeps its memory from chunk to chunk. */
struct chunk_packer {
    struct buffer columns[CHUNK_MAX_COLUMNS];
    struct buffer planes[CHUNK_MAX_COLUMNS * CHUNK_PLANES];
    struct z_stream_s *deflater;
    uint32_t tag; /* of the trace, for every chunk; 0 for none */
};

void trace_put_header(struct buffer *out);
/* Appends the first `column_count` columns to `out` as one chunk, and empties them. `numeric` has a bit for
 * each column that holds only numbers. */
enum status chunk_pack(struct chunk_packer *packer, enum chunk_type type, size_t column_count,
                       uint32_t numeric, struct buffer *out, struct error *error);
void chunk_packer_free(struct chunk_packer *packer);

struct chunk {
    uint32_t type;
    size_t offset;
    size_t size;
    uint32_t tag; /* tells joined traces apart even where damage took the header between them */
    struct cursor columns[CHUNK_MAX_COLUMNS]; /* those that it lacks are empty */
};

struct chunk_scanner {
    struct cursor file;
    uint32_t version;
    uint64_t damaged_bytes; /* skipped before an intact chunk */
    uint64_t tail_bytes;    /* left over after the last one */
    size_t next_trace;      /* where another trace starts, once the scanner has stopped there; else 0 */
    uint32_t tag;
    bool has_ended;
    uint64_t wasted_work;
    struct buffer body;
    struct buffer joined; /* the columns of a chunk in planes */
};

/* Whether `content` starts as a trace does, even if it stops inside the header. */
bool trace_recognise(struct bytes content);
/* `start` is 0, or an earlier scanner's `next_trace`. Fails with STATUS_UNSUPPORTED for a later major
 * version. Free the scanner either way. */
enum status chunk_scanner_init(struct chunk_scanner *scanner, struct bytes content, size_t start,
                               const char *path, struct error *error);
/* The trace's next intact chunk, valid until the next call; STATUS_END when there is none. */
enum status chunk_next(struct chunk_scanner *scanner, struct chunk *chunk, struct error *error);
/* A second scanner at the same place, which leaves the first one's chunk valid. Free both. */
struct chunk_scanner chunk_scanner_fork(const struct chunk_scanner *scanner);
void chunk_scanner_free(struct chunk_scanner *scanner);
/* Whether any column was read past its end. */
bool chunk_failed(const struct chunk *chunk);
