#include "base/macros.h"
#include "decode/spe/record.h"

enum {
    HEADER_PADDING = 0x00,
    HEADER_END = 0x01,
    HEADER_EXTENSION = 0x20,
    HEADER_TIMESTAMP = 0x71,
    FIRST_SIZED_HEADER = 0x40,
    LAST_SIZED_HEADER = 0xbf,
    ADDRESS_BITS = 56,
};

enum packet_effect {
    RECORD_GOES_ON,
    RECORD_ENDS,
    RECORD_BREAKS,
};

static void take_address(struct spe_record *record, unsigned index, uint64_t payload)
{
    if (index >= SPE_ADDRESS_COUNT)
        return;
    record->has_address[index] = true;
    record->addresses[index] = index == SPE_PHYSICAL_ADDRESS ? bit_field(payload, 0, ADDRESS_BITS)
                                                             : (uint64_t)sign_extend(payload, ADDRESS_BITS);
}

/* `index` has the bits that an extended header adds. */
static void take_payload(struct spe_record *record, uint8_t header, unsigned index, uint64_t payload)
{
    if ((header & 0xf8) == 0xb0) {
        take_address(record, index, payload);
    } else if ((header & 0xf8) == 0x98 && index < SPE_LATENCY_COUNT) {
        record->latencies[index] = payload;
    } else if ((header & 0xcf) == 0x42) {
        record->events = payload;
    } else if ((header & 0xcf) == 0x43) {
        record->has_source = true;
        record->source = payload;
    } else if ((header & 0xfc) == 0x64) {
        /* A host at EL2 may also show a guest's context, which comes first. */
        record->has_context = true;
        record->context = payload;
    } else if ((header & 0xfc) == 0x48) {
        record->class = header & 3;
        record->subclass = payload;
    } else if (header == HEADER_TIMESTAMP) {
        record->timestamp = payload;
    }
}

static enum packet_effect read_packet(struct cursor *trace, struct spe_record *record)
{
    uint8_t header = cursor_u8(trace);
    unsigned high_index = 0;
    if ((header & 0xfc) == HEADER_EXTENSION) {
        high_index = (header & 3) << 3;
        header = cursor_u8(trace);
    }
    if (header == HEADER_PADDING || header == HEADER_END)
        return header == HEADER_END ? RECORD_ENDS : RECORD_GOES_ON;
    if (header < FIRST_SIZED_HEADER || header > LAST_SIZED_HEADER)
        return RECORD_BREAKS;
    const uint64_t payload = cursor_uint(trace, 1U << bit_field(header, 4, 2));
    if (trace->failed)
        return RECORD_BREAKS;
    take_payload(record, header, high_index | (header & 7), payload);
    return header == HEADER_TIMESTAMP ? RECORD_ENDS : RECORD_GOES_ON;
}

bool spe_next_record(struct cursor *trace, struct spe_record *record, uint64_t *skipped)
{
    const uint8_t pc_header = 0xb0;
    for (;;) {
        while (cursor_left(trace) && cursor_peek(trace) == HEADER_PADDING)
            cursor_skip(trace, 1);
        if (!cursor_left(trace))
            return false;
        const size_t start = trace->at;
        *record = (struct spe_record){0};
        enum packet_effect effect = RECORD_GOES_ON;
        /* A second PC means that the first record lost its end. */
        while (effect == RECORD_GOES_ON && cursor_left(trace) &&
               !(record->has_address[SPE_PC] && cursor_peek(trace) == pc_header))
            effect = read_packet(trace, record);
        if (effect == RECORD_ENDS && record->has_address[SPE_PC])
            return true;
        *skipped += trace->at - start;
    }
}
