#include "decode/etm/stamps.h"

#include "decode/etm/packets.h"

enum {
    END_SIZE = 32 << 10 /* holds several sync points, each of which brings a timestamp */
};

static void scan(const struct etm_units *units, const struct etm_buffer *buffer, size_t start, size_t end,
                 struct etm_stamps *stamps)
{
    struct etm_reader readers[ETM_FIRST_RESERVED_ID] = {0};
    struct etm_frames frames;
    etm_frames_init(&frames, buffer->framing, (struct bytes){buffer->data.data, end}, start);
    for (struct etm_run run; etm_frames_next(&frames, &run);) {
        stamps->starts_with_barrier |= run.id == ETM_ID_BARRIER && !start && !stamps->first_ticks;
        const unsigned route = run.id < ETM_FIRST_RESERVED_ID ? buffer->routes.units[run.id] : 0;
        struct etm_packet packet;
        for (struct cursor input = cursor_over(run.bytes);
             route &&
             etm_read_packet(&readers[run.id], &units->all.items[route - 1].config, &input, &packet);) {
            readers[run.id].is_synced &= packet.kind != PACKET_BAD;
            if (packet.kind != PACKET_TIMESTAMP || !packet.value)
                continue;
            stamps->first_ticks =
                stamps->first_ticks ? MIN_OF(stamps->first_ticks, packet.value) : packet.value;
            stamps->last_ticks = MAX_OF(stamps->last_ticks, packet.value);
        }
    }
}

struct etm_stamps etm_stamps_of(const struct etm_units *units, const struct etm_buffer *buffer)
{
    struct etm_stamps stamps = {0};
    const size_t size = buffer->data.size;
    scan(units, buffer, 0, size > 2 * END_SIZE ? END_SIZE : size, &stamps);
    if (size > 2 * END_SIZE)
        scan(units, buffer, etm_frames_boundary(buffer->framing, buffer->data, size - END_SIZE), size,
             &stamps);
    return stamps;
}
