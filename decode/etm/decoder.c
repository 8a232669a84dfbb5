#include "decode/etm/decoder.h" /* HOT FILE: the build compiles it for speed. */

void etm_decoder_init(struct etm_decoder *decoder, const struct etm_config *config, struct etm_engine *engine,
                      struct etm_memory memory, struct etm_output output, struct etm_totals *totals)
{
    *decoder = (struct etm_decoder){
        .follower = {.config = config,
                     .engine = engine,
                     .memory = memory,
                     .output = output,
                     .totals = totals,
                     .position.was_broken = true},
        .class = BYTES_BEFORE_SYNC,
    };
}

static void count_bytes(struct etm_decoder *decoder, enum etm_byte_class class, size_t size)
{
    decoder->follower.totals->bytes[class] += size;
}

static void lose_track(struct etm_decoder *decoder, enum etm_byte_class class)
{
    count_bytes(decoder, decoder->class, decoder->sync_size);
    decoder->sync_size = 0;
    decoder->class = class;
    decoder->unfinished.kind = PACKET_BAD;
    etm_speculation_reset(&decoder->speculation, 0);
    etm_follow_loss(&decoder->follower);
}

static void skip_damage(struct etm_decoder *decoder, size_t size)
{
    lose_track(decoder, decoder->class == BYTES_DECODED ? BYTES_DAMAGED : decoder->class);
    count_bytes(decoder, decoder->class, size);
    decoder->reader.is_synced = false;
}

static void follow_committed(void *follower, const struct etm_packet *packet)
{
    etm_follow_packet(follower, packet);
}

/* Gives false if the packet makes no sense here. */
static bool resolve(struct etm_decoder *decoder, const struct etm_packet *packet)
{
    struct etm_follower *follower = &decoder->follower;
    if (!follower->config->max_speculation) {
        etm_follow_packet(follower, packet);
        return packet->kind != PACKET_CANCEL && packet->kind != PACKET_MISPREDICT;
    }
    const enum status status =
        etm_speculation_add(&decoder->speculation, follower->config, packet, follow_committed, follower);
    if (status == STATUS_NO_MEMORY)
        follower->status = status;
    return status == STATUS_OK;
}

/* Joins exceptions and Q elements with the address packet that belongs to them. */
static bool assemble(struct etm_decoder *decoder, struct etm_packet *packet)
{
    struct etm_packet *unfinished = &decoder->unfinished;
    const bool needs_address =
        packet->kind == PACKET_EXCEPTION || (packet->kind == PACKET_Q && !packet->has_address);
    if (unfinished->kind != PACKET_BAD) {
        if (packet->kind != PACKET_ADDRESS)
            return !needs_address && !packet->has_address && packet->atoms == ETM_NO_ATOMS &&
                   resolve(decoder, packet);
        packet->kind = unfinished->kind;
        packet->value = unfinished->value;
        packet->at_branch_target = unfinished->at_branch_target;
        unfinished->kind = PACKET_BAD;
    } else if (needs_address) {
        *unfinished = *packet;
        return true;
    }
    return resolve(decoder, packet);
}

/* Decoding starts at a trace info packet, and the sync packet before it then counts as decoded. */
static void await_trace_info(struct etm_decoder *decoder, const struct etm_packet *packet)
{
    if (packet->kind == PACKET_TRACE_INFO) {
        decoder->class = BYTES_DECODED;
        count_bytes(decoder, BYTES_DECODED, decoder->sync_size + packet->size);
        decoder->sync_size = 0;
        etm_speculation_reset(&decoder->speculation,
                              MIN_OF(packet->value, decoder->follower.config->max_speculation));
        resolve(decoder, packet);
    } else if (packet->kind == PACKET_SYNC) {
        count_bytes(decoder, decoder->class, decoder->sync_size);
        decoder->sync_size = packet->size;
    } else if (packet->kind == PACKET_EVENT || packet->kind == PACKET_IGNORE) {
        count_bytes(decoder, BYTES_DECODED, packet->size);
        etm_follow_packet(&decoder->follower, packet);
    } else {
        lose_track(decoder, decoder->class);
        count_bytes(decoder, decoder->class, packet->size);
    }
}

/* Gives false if the packet makes no sense. */
static bool take_packet(struct etm_decoder *decoder, struct etm_packet *packet)
{
    if (packet->kind == PACKET_UNSYNCED && !packet->value) {
        count_bytes(decoder, BYTES_FRAMING, packet->size);
        return true;
    }
    if (packet->kind == PACKET_BAD || packet->kind == PACKET_UNSYNCED)
        return false;
    if (decoder->class != BYTES_DECODED) {
        await_trace_info(decoder, packet);
        return true;
    }
    decoder->follower.totals->overflows += packet->kind == PACKET_OVERFLOW;
    if (packet->kind == PACKET_OVERFLOW || packet->kind == PACKET_DISCARD)
        lose_track(decoder, BYTES_OVERFLOW);
    else if (!assemble(decoder, packet))
        return false;
    count_bytes(decoder, BYTES_DECODED, packet->size);
    return true;
}

/* Whether an atom or address packet would go straight to the follower. */
static bool is_direct(const struct etm_decoder *decoder)
{
    return decoder->class == BYTES_DECODED && decoder->reader.is_synced && !decoder->reader.carry_size &&
           decoder->unfinished.kind == PACKET_BAD && !decoder->follower.config->max_speculation;
}

enum status etm_decoder_feed(struct etm_decoder *decoder, struct bytes bytes)
{
    struct etm_follower *follower = &decoder->follower;
    struct etm_blocks *blocks = &follower->engine->blocks;
    struct cursor input = cursor_over(bytes);
    struct etm_packet packet;
    while (follower->status == STATUS_OK) {
        if (is_direct(decoder)) {
            const size_t start = input.at;
            etm_follow_bytes(follower, &decoder->reader.compression, &input);
            count_bytes(decoder, BYTES_DECODED, input.at - start);
        }
        if (!etm_read_packet(&decoder->reader, follower->config, &input, &packet))
            break;
        if (!take_packet(decoder, &packet))
            skip_damage(decoder, packet.size);
    }
    etm_follow_flush(follower);
    blocks->last_region = (struct etm_region){0};
    if (blocks->failed)
        follower->status = STATUS_NO_MEMORY;
    if (blocks->count > ETM_MAX_BLOCKS)
        etm_blocks_free(blocks);
    return follower->status;
}

enum status etm_decoder_finish(struct etm_decoder *decoder, bool is_truncated)
{
    const struct etm_reader *reader = &decoder->reader;
    const bool is_cut = reader->carry_size && reader->carry[0];
    count_bytes(decoder, is_cut ? BYTES_CUT : BYTES_FRAMING, reader->carry_size + reader->zeros);
    count_bytes(decoder, decoder->class, decoder->sync_size);
    if (is_truncated || is_cut)
        etm_follow_loss(&decoder->follower);
    etm_follow_end(&decoder->follower);
    etm_speculation_free(&decoder->speculation);
    return decoder->follower.status;
}

bool etm_decoder_is_warmed_up(const struct etm_decoder *decoder)
{
    const struct etm_position *position = &decoder->follower.position;
    return decoder->class == BYTES_DECODED && position->context.is_known && !position->was_lost &&
           decoder->unfinished.kind == PACKET_BAD && etm_speculation_is_empty(&decoder->speculation);
}

bool etm_decoders_agree(const struct etm_decoder *a, const struct etm_decoder *b)
{
    return a->class == b->class && a->sync_size == b->sync_size && a->unfinished.kind == PACKET_BAD &&
           b->unfinished.kind == PACKET_BAD && etm_speculation_is_empty(&a->speculation) &&
           etm_speculation_is_empty(&b->speculation) && etm_readers_equal(&a->reader, &b->reader) &&
           etm_positions_equal(&a->follower.position, &b->follower.position);
}

void etm_decoder_take_over(struct etm_decoder *decoder, struct etm_decoder *other)
{
    struct etm_follower follower = decoder->follower;
    follower.position = other->follower.position;
    follower.view = other->follower.view;
    follower.salt = other->follower.salt;
    etm_speculation_free(&decoder->speculation);
    *decoder = *other;
    decoder->follower = follower;
    other->speculation = (struct etm_speculation){0};
}
