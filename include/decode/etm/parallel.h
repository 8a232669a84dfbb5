/* Counts trace on several threads, with exactly the result that one would give.
 *
 * Buffers are cut into pieces. A worker decodes each stream of a piece from its first sync point, and notes
 * the state in which it began to count. The pieces are then joined in order: the stream's own decoder reads
 * up to that point, and if it arrives in the same state, takes over the worker's totals and final state.
 * Otherwise it reads the rest itself. */
#pragma once

#include "decode/etm/streams.h"

enum {
    ETM_MAX_THREADS = 64
};

struct etm_parallel;

/* The observer must have no functions. NULL when memory runs out. */
struct etm_parallel *etm_parallel_create(const struct etm_shared *shared, unsigned threads);
void etm_parallel_destroy(struct etm_parallel *parallel);
/* Copies the data unless it is mapped. The work may wait until etm_parallel_drain. */
enum status etm_parallel_add(struct etm_parallel *parallel, const struct etm_buffer *buffer);
enum status etm_parallel_drain(struct etm_parallel *parallel);
bool etm_parallel_is_idle(const struct etm_parallel *parallel);
