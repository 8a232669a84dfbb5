#include "decode/etm/speculation.h"

/* How many of the architecture's P0 elements, the unit of commits and cancels, a packet stands for. */
static uint32_t weight_of(const struct etm_config *config, const struct etm_packet *packet)
{
    switch (packet->kind) {
    case PACKET_ATOMS:
        return etm_atom_count(packet->atoms);
    case PACKET_TRANSACTION_START:
        return config->transaction_start_commits;
    case PACKET_SOURCE_ADDRESS:
    case PACKET_Q:
    case PACKET_EXCEPTION:
    case PACKET_FUNCTION_RETURN:
        return 1;
    default:
        return 0;
    }
}

static bool survives_cancel(const struct etm_packet *packet)
{
    return packet->kind >= PACKET_TIMESTAMP && packet->kind <= PACKET_INSTRUMENTATION;
}

static uint32_t oldest_atoms(uint32_t atoms, unsigned count)
{
    return (atoms & ((1U << count) - 1)) | 1U << count;
}

static void remove_packet(struct etm_speculation *queue, size_t index)
{
    struct etm_packet *packet = &queue->packets.items[index];
    memmove(packet, packet + 1, (--queue->packets.count - index) * sizeof *packet);
}

static enum status push(struct etm_speculation *queue, const struct etm_config *config,
                        const struct etm_packet *packet)
{
    const size_t waiting = queue->packets.count - queue->oldest;
    if (waiting >= ETM_MAX_UNCOMMITTED_PACKETS)
        return STATUS_CORRUPT;
    if (queue->oldest > waiting) {
        memcpy(queue->packets.items, queue->packets.items + queue->oldest, waiting * sizeof *packet);
        queue->packets.count = waiting;
        queue->oldest = 0;
    }
    queue->depth += weight_of(config, packet);
    return VEC_PUSH(&queue->packets, *packet) ? STATUS_OK : STATUS_NO_MEMORY;
}

static enum status commit_oldest(struct etm_speculation *queue, const struct etm_config *config,
                                 uint32_t count, etm_commit_function *commit, void *context)
{
    if (count > queue->depth)
        return STATUS_CORRUPT;
    const uint32_t unseen = MIN_OF(count, queue->unseen);
    queue->depth -= count;
    queue->unseen -= unseen;
    for (count -= unseen; count;) {
        struct etm_packet *waiting = &queue->packets.items[queue->oldest];
        struct etm_packet packet = *waiting;
        const uint32_t weight = weight_of(config, waiting);
        if (weight > count) {
            packet.atoms = oldest_atoms(packet.atoms, count);
            waiting->atoms >>= count;
        } else {
            queue->oldest++;
        }
        count -= MIN_OF(weight, count);
        commit(context, &packet);
    }
    return STATUS_OK;
}

static enum status cancel_newest(struct etm_speculation *queue, const struct etm_config *config,
                                 uint32_t count)
{
    if (count > queue->depth)
        return STATUS_CORRUPT;
    queue->depth -= count;
    for (size_t index = queue->packets.count; count && index-- > queue->oldest;) {
        struct etm_packet *packet = &queue->packets.items[index];
        const uint32_t weight = weight_of(config, packet);
        if (weight > count)
            packet->atoms = oldest_atoms(packet->atoms, weight - count);
        else if (!survives_cancel(packet))
            remove_packet(queue, index);
        count -= MIN_OF(weight, count);
    }
    queue->unseen -= count;
    return STATUS_OK;
}

/* Flips the newest atom. The addresses after it were those of the wrong path. */
static enum status mispredict(struct etm_speculation *queue)
{
    for (size_t index = queue->packets.count; index-- > queue->oldest;) {
        struct etm_packet *packet = &queue->packets.items[index];
        if (packet->kind == PACKET_ATOMS) {
            packet->atoms ^= BIT(etm_atom_count(packet->atoms)) >> 1;
            return STATUS_OK;
        }
        if (packet->kind == PACKET_ADDRESS) {
            packet->kind = PACKET_CONTEXT;
            packet->has_address = false;
        }
    }
    return queue->unseen ? STATUS_OK : STATUS_CORRUPT;
}

enum status etm_speculation_add(struct etm_speculation *queue, const struct etm_config *config,
                                const struct etm_packet *packet, etm_commit_function *commit, void *context)
{
    const bool resolves = packet->kind >= PACKET_COMMIT && packet->kind <= PACKET_MISPREDICT;
    if (!resolves)
        TRY(push(queue, config, packet));
    else if (packet->atoms != ETM_NO_ATOMS)
        TRY(push(queue, config, &(struct etm_packet){.kind = PACKET_ATOMS, .atoms = packet->atoms}));
    const uint32_t excess = queue->depth - MIN_OF(queue->depth, config->max_speculation);
    TRY(commit_oldest(queue, config, MAX_OF(excess, packet->commits), commit, context));
    TRY(cancel_newest(queue, config, packet->cancels));
    return packet->mispredicts ? mispredict(queue) : STATUS_OK;
}

void etm_speculation_reset(struct etm_speculation *queue, uint32_t unseen)
{
    queue->packets.count = queue->oldest = 0;
    queue->depth = queue->unseen = unseen;
}

void etm_speculation_free(struct etm_speculation *queue)
{
    VEC_FREE(&queue->packets);
    etm_speculation_reset(queue, 0);
}
