/* Decodes one trace unit's stream, by joining the packet, speculation and follower layers. Trace that makes
 * no sense is skipped up to the next sync point, and counted in the totals. */
#pragma once

#include "decode/etm/follower.h"
#include "decode/etm/speculation.h"

struct etm_decoder {
    struct etm_reader reader;
    struct etm_speculation speculation;
    struct etm_follower follower;
    struct etm_packet unfinished; /* an exception or Q packet whose address is still to come */
    enum etm_byte_class class;    /* of the bytes that come now; BYTES_DECODED from a trace info packet on */
    uint32_t sync_size;           /* of the sync packet, and what followed it, until its class is known */
};

/* Everything must outlive the decoder. Decoders that share an engine must share one consumer of steps. */
void etm_decoder_init(struct etm_decoder *decoder, const struct etm_config *config, struct etm_engine *engine,
                      struct etm_memory memory, struct etm_output output, struct etm_totals *totals);
/* Takes the next bytes of the stream, in pieces of any size. Fails only if memory runs out, or the output
 * does. */
enum status etm_decoder_feed(struct etm_decoder *decoder, struct bytes bytes);
/* Ends the stream and frees the decoder's memory. */
enum status etm_decoder_finish(struct etm_decoder *decoder, bool is_truncated);

/* Whether the decoder has seen enough to be in the state that reading from an earlier point would give. */
bool etm_decoder_is_warmed_up(const struct etm_decoder *decoder);
/* Whether both decoders will decode any further bytes alike. */
bool etm_decoders_agree(const struct etm_decoder *a, const struct etm_decoder *b);
/* Goes on from where `other`, which read later bytes of the same stream, has stopped; and empties it. */
void etm_decoder_take_over(struct etm_decoder *decoder, struct etm_decoder *other);
