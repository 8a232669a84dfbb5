/* A core that speculates traces instructions before it knows that they count. This holds
 * such packets until they are committed, and corrects or drops them when the trace says so.
 *
 * An exception or a Q packet must already carry the address that follows it. A zeroed queue is empty. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "decode/etm/packets.h"

enum {
    ETM_MAX_UNCOMMITTED_PACKETS = 4096
};

struct etm_speculation {
    VEC(struct etm_packet) packets;
    size_t oldest;
    uint32_t depth;  /* the elements that wait for a commit */
    uint32_t unseen; /* of those, the ones from before the sync point where decoding started */
};

typedef void etm_commit_function(void *context, const struct etm_packet *packet);

/* Takes any packet, and passes on those that it commits. STATUS_CORRUPT if the packet refers to elements
 * that do not exist, or too many are waiting. */
enum status etm_speculation_add(struct etm_speculation *queue, const struct etm_config *config,
                                const struct etm_packet *packet, etm_commit_function *commit, void *context);
/* Drops all that waits, and starts with `unseen` elements. */
void etm_speculation_reset(struct etm_speculation *queue, uint32_t unseen);
void etm_speculation_free(struct etm_speculation *queue);

static inline bool etm_speculation_is_empty(const struct etm_speculation *queue)
{
    return !queue->depth && queue->oldest == queue->packets.count;
}
