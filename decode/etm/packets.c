#include "decode/etm/packets.h" /* HOT FILE: the build compiles it for speed. */

enum {
    SYNC_END = 0x80,
    MAX_FIELD_SIZE = 5,
    MAX_CYCLES_SIZE = 3,
    EXCEPTION_RESET = 0x00,
    EXCEPTION_TRANSACTION_FAIL = 0x18
};

#define ATOMS(count, bits) (1U << (count) | (bits))
/* Format 6: three or more E atoms, and then one of either kind. */
#define RUN(extra, last) ATOMS((extra) + 4, ((1U << ((extra) + 3)) - 1) | (last) << ((extra) + 3))
#define RUNS_7(first, last)                                                                   \
    RUN(first, last), RUN((first) + 1, last), RUN((first) + 2, last), RUN((first) + 3, last), \
        RUN((first) + 4, last), RUN((first) + 5, last), RUN((first) + 6, last)
#define RUNS(last) RUNS_7(0, last), RUNS_7(7, last), RUNS_7(14, last)

/* clang-format off */
const uint32_t etm_atom_patterns[64] = {
    RUNS(1U),
    ATOMS(5, 0x00), ATOMS(5, 0x0a), ATOMS(5, 0x15),
    ATOMS(2, 0), ATOMS(2, 1), ATOMS(2, 2), ATOMS(2, 3),
    ATOMS(4, 0xe), ATOMS(4, 0x0), ATOMS(4, 0xa), ATOMS(4, 0x5),
    RUNS(0U),
    ATOMS(5, 0x1e),
    ATOMS(1, 0), ATOMS(1, 1),
    ATOMS(3, 0), ATOMS(3, 1), ATOMS(3, 2), ATOMS(3, 3), ATOMS(3, 4), ATOMS(3, 5), ATOMS(3, 6), ATOMS(3, 7),
};
/* clang-format on */

/* One packet being parsed. `compression` is a copy, which counts only if the packet is whole. */
struct parse {
    const struct etm_config *config;
    struct etm_compression compression;
    struct cursor input;
    struct etm_packet *packet;
    uint8_t header;
};

/* Seven bits a byte, while the top bit is set. */
static uint32_t read_field(struct cursor *input, unsigned max_size)
{
    uint32_t value = 0;
    for (unsigned i = 0; i < max_size; i++) {
        const uint32_t byte = cursor_u8(input);
        value |= (byte & 0x7f) << 7 * i;
        if (!(byte & 0x80))
            break;
    }
    return value;
}

static enum etm_packet_kind only_if(bool is_possible, enum etm_packet_kind kind)
{
    return is_possible ? kind : PACKET_BAD;
}

static enum etm_packet_kind parse_extension(struct parse *parse)
{
    const uint8_t type = cursor_u8(&parse->input);
    if (type)
        return type == 3 ? PACKET_DISCARD : only_if(type == 5, PACKET_OVERFLOW);
    /* A sync packet, or padding: the search for a sync packet tells them apart. */
    return PACKET_UNSYNCED;
}

static enum etm_packet_kind parse_trace_info(struct parse *parse)
{
    enum {
        INFO,
        KEY,
        SPECULATION,
        CYCLE_THRESHOLD,
        COMMIT_WINDOW,
        SECTION_COUNT
    };
    const uint32_t present = read_field(&parse->input, MAX_FIELD_SIZE);
    uint32_t sections[SECTION_COUNT] = {0};
    for (unsigned i = 0; i < SECTION_COUNT; i++)
        if (present >> i & 1)
            sections[i] = read_field(&parse->input, MAX_FIELD_SIZE);
    parse->packet->value = sections[SPECULATION];
    parse->compression = (struct etm_compression){.cycle_threshold = sections[CYCLE_THRESHOLD],
                                                  .context = parse->compression.context};
    return PACKET_TRACE_INFO;
}

static enum etm_packet_kind parse_timestamp(struct parse *parse)
{
    uint64_t *timestamp = &parse->compression.timestamp;
    for (unsigned shift = 0; shift < 64 - 1; shift += 7) {
        const uint64_t byte = cursor_u8(&parse->input);
        const uint64_t mask = shift == 56 ? 0xff : 0x7f;
        *timestamp = (*timestamp & ~(mask << shift)) | (byte & mask) << shift;
        if (!(byte & 0x80))
            break;
    }
    parse->packet->value = *timestamp;
    parse->packet->has_cycles = parse->header & 1;
    if (parse->packet->has_cycles)
        parse->packet->cycles =
            bit_field(read_field(&parse->input, MAX_CYCLES_SIZE), 0, parse->config->cycle_bits);
    return PACKET_TIMESTAMP;
}

static enum etm_packet_kind parse_exception(struct parse *parse)
{
    const uint8_t info = cursor_u8(&parse->input);
    const unsigned type = bit_field(info, 1, 5);
    if (parse->config->version >= ETM_VERSION_ETE &&
        (type == EXCEPTION_RESET || type == EXCEPTION_TRANSACTION_FAIL)) {
        /* These end with a byte that stands for an unknown address. */
        const uint8_t zeros[ADDRESS_MAX_SIZE] = {0};
        struct cursor unknown = cursor_over((struct bytes){zeros, sizeof zeros});
        cursor_skip(&parse->input, 1);
        etm_read_address(&parse->compression, ADDRESS_64, &unknown);
        return type == EXCEPTION_RESET ? PACKET_RESET : PACKET_TRANSACTION_FAIL;
    }
    parse->packet->value = type | (info & 0x80 ? bit_field(cursor_u8(&parse->input), 0, 5) << 5 : 0);
    parse->packet->at_branch_target = (info & 0x41) == 0x40;
    return PACKET_EXCEPTION;
}

static enum etm_packet_kind parse_instrumentation(struct parse *parse)
{
    if (parse->config->version < ETM_VERSION_ETE + 3)
        return PACKET_BAD;
    parse->packet->context.level = cursor_u8(&parse->input) & 3;
    parse->packet->value = cursor_u64(&parse->input);
    return PACKET_INSTRUMENTATION;
}

static enum etm_packet_kind parse_cycles(struct parse *parse)
{
    struct etm_packet *packet = parse->packet;
    const bool flag = parse->header & 1;
    uint32_t cycles = 0;
    packet->has_cycles = true;
    if (parse->header >= 0x10) {
        packet->commits = bit_field(parse->header, 2, 2) + 1;
        cycles = parse->header & 3;
    } else if (parse->header < 0x0e) {
        const uint8_t payload = cursor_u8(&parse->input);
        packet->commits = (payload >> 4) + (flag ? parse->config->max_speculation - 15 : 1);
        cycles = payload & 0xf;
    } else {
        if (parse->config->cycle_counts_commit)
            packet->commits = read_field(&parse->input, MAX_FIELD_SIZE);
        packet->has_cycles = !flag;
        if (packet->has_cycles)
            cycles = read_field(&parse->input, MAX_CYCLES_SIZE);
    }
    if (!parse->config->cycle_counts_commit)
        packet->commits = 0;
    packet->cycles = packet->has_cycles ? parse->compression.cycle_threshold + cycles : 0;
    return PACKET_CYCLES;
}

/* Headers 0x00 to 0x0b. */
static enum etm_packet_kind parse_control(struct parse *parse)
{
    const bool is_ete = parse->config->version >= ETM_VERSION_ETE;
    switch (parse->header) {
    case 0x00:
        return parse_extension(parse);
    case 0x01:
        return parse_trace_info(parse);
    case 0x02:
    case 0x03:
        return parse_timestamp(parse);
    case 0x04:
        return PACKET_TRACE_ON;
    case 0x05: /* only M-profile cores, which have no context IDs, send it */
        return only_if(!is_ete && !parse->config->context_id_size, PACKET_FUNCTION_RETURN);
    case 0x06:
        return parse_exception(parse);
    case 0x07:
        return only_if(!is_ete, PACKET_EXCEPTION_RETURN);
    case 0x09:
        return parse_instrumentation(parse);
    case 0x0a:
        return only_if(is_ete, PACKET_TRANSACTION_START);
    default:
        return only_if(is_ete && parse->header == 0x0b, PACKET_TRANSACTION_COMMIT);
    }
}

/* Headers 0x2d to 0x3f. */
static enum etm_packet_kind parse_resolution(struct parse *parse)
{
    static const uint32_t leading_atoms[] = {ETM_NO_ATOMS, ATOMS(1, 1), ATOMS(2, 3), ATOMS(1, 0)};
    struct etm_packet *packet = parse->packet;
    const uint8_t header = parse->header;
    if (header == 0x2d) {
        packet->commits = read_field(&parse->input, MAX_FIELD_SIZE);
        return PACKET_COMMIT;
    }
    packet->mispredicts = header != 0x2e;
    if (header < 0x30) {
        packet->cancels = read_field(&parse->input, MAX_FIELD_SIZE);
        return PACKET_CANCEL;
    }
    packet->atoms = leading_atoms[header & (header < 0x38 ? 3 : 1)];
    packet->cancels = header < 0x38 ? bit_field(header, 2, 1) : bit_field(header, 1, 2) + 2;
    return packet->cancels ? PACKET_CANCEL : PACKET_MISPREDICT;
}

/* Headers 0x40 to 0x6f. They say nothing of the flow, so only their sizes matter. */
static enum etm_packet_kind parse_conditional(struct parse *parse)
{
    const uint8_t header = parse->header;
    if (!parse->config->has_conditionals || header == 0x47 || header == 0x4b || header == 0x4f ||
        (header >= 0x60 && header < 0x68))
        return PACKET_BAD;
    if (header >> 4 == 5 || header == 0x6d)
        cursor_skip(&parse->input, 1);
    else if (header >= 0x68)
        for (unsigned fields = header < 0x6c ? 2 : 1; fields; fields--)
            for (unsigned i = 0; i <= MAX_FIELD_SIZE && cursor_u8(&parse->input) & 0x80; i++)
                continue;
    return PACKET_CONDITIONAL;
}

static void read_address(struct parse *parse, unsigned format)
{
    const uint64_t address = etm_read_address(&parse->compression, format, &parse->input);
    parse->packet->has_address = true;
    parse->packet->address = address & ~BIT(0);
    parse->packet->is_thumb = address & 1;
}

static void read_context(struct parse *parse)
{
    struct etm_context *context = &parse->compression.context;
    const uint8_t info = cursor_u8(&parse->input);
    context->is_known = true;
    context->level = info & 3;
    context->security = bit_field(info, 3, 1) << 1 | bit_field(info, 5, 1);
    context->is_32_bit = !(info & 0x10);
    if (info & 0x40)
        context->vmid = cursor_uint(&parse->input, parse->config->vmid_size);
    if (info & 0x80)
        context->context_id = cursor_uint(&parse->input, parse->config->context_id_size);
    parse->packet->context = *context;
}

/* Headers 0x80 to 0x8f. */
static enum etm_packet_kind parse_context(struct parse *parse)
{
    static const uint8_t formats[16] = {
        [2] = ADDRESS_32, [3] = ADDRESS_32_THUMB, [5] = ADDRESS_64, [6] = ADDRESS_64_THUMB};
    const unsigned low = parse->header & 0xf;
    if (low == 1)
        read_context(parse);
    if (low <= 1)
        return PACKET_CONTEXT;
    if (!formats[low])
        return only_if(low == 8 && parse->config->version >= 0x46, PACKET_TIMESTAMP_MARKER);
    read_address(parse, formats[low]);
    read_context(parse);
    if (parse->compression.context.is_32_bit && formats[low] < ADDRESS_64) {
        parse->packet->address &= UINT32_MAX;
        parse->compression.addresses[0] &= UINT32_MAX;
    }
    return PACKET_ADDRESS;
}

static enum etm_packet_kind parse_q(struct parse *parse)
{
    enum {
        COUNT_ALONE = 0xc,
        NOTHING = 0xf
    };
    const unsigned format = parse->header & 0xf;
    const bool has_address = format < COUNT_ALONE && ADDRESS_FORMATS >> format & 1;
    if (!parse->config->has_q_elements || !(has_address || format == COUNT_ALONE || format == NOTHING))
        return PACKET_BAD;
    if (has_address)
        read_address(parse, format);
    if (format != NOTHING)
        parse->packet->value = read_field(&parse->input, MAX_FIELD_SIZE);
    return PACKET_Q;
}

static enum etm_packet_kind parse_source_address(struct parse *parse)
{
    static const uint8_t formats[] = {0,
                                      1,
                                      2,
                                      0,
                                      ADDRESS_SHORT,
                                      ADDRESS_SHORT_THUMB,
                                      ADDRESS_32,
                                      ADDRESS_32_THUMB,
                                      ADDRESS_64,
                                      ADDRESS_64_THUMB};
    const unsigned low = parse->header & 0xf;
    if (parse->config->version < ETM_VERSION_ETE || low == 3 || low >= COUNT_OF(formats))
        return PACKET_BAD;
    read_address(parse, formats[low]);
    return PACKET_SOURCE_ADDRESS;
}

static enum etm_packet_kind parse_payload(struct parse *parse)
{
    const uint8_t header = parse->header;
    if (header >= ETM_FIRST_ATOM_HEADER) {
        parse->packet->atoms = etm_atom_patterns[header - ETM_FIRST_ATOM_HEADER];
        return PACKET_ATOMS;
    }
    if (etm_is_address_header(header)) {
        read_address(parse, header & 0xf);
        return PACKET_ADDRESS;
    }
    if (header < 0x20)
        return header < 0x0c ? parse_control(parse) : parse_cycles(parse);
    if (header < 0x40)
        return header < 0x2d ? only_if(parse->config->has_data, PACKET_DATA_MARKER) : parse_resolution(parse);
    if (header < 0x70)
        return parse_conditional(parse);
    if (header < 0x80) {
        parse->packet->value = header & 0xf;
        return header == 0x70 ? only_if(parse->config->version >= 0x43, PACKET_IGNORE) : PACKET_EVENT;
    }
    if (header < 0xa0)
        return header < 0x90 ? parse_context(parse) : PACKET_BAD;
    return header < 0xb0 ? parse_q(parse) : parse_source_address(parse);
}

/* Gives false, and leaves the compression alone, if the bytes end within the packet. */
static bool parse_packet(struct etm_reader *reader, const struct etm_config *config, struct bytes bytes,
                         struct etm_packet *packet)
{
    struct parse parse = {config, reader->compression, cursor_over(bytes), packet, 0};
    parse.header = cursor_u8(&parse.input);
    packet->kind = parse_payload(&parse);
    packet->size = parse.input.at;
    if (parse.input.failed)
        return false;
    reader->compression = parse.compression;
    return true;
}

/* Holds back the last zeros, which may turn out to start a sync packet. Zeros before any other byte are
 * padding, and get a packet of their own, so that it does not matter where the pieces of input end. */
static bool find_sync(struct etm_reader *reader, struct cursor *input, struct etm_packet *packet)
{
    size_t passed = reader->zeros;
    while (cursor_left(input)) {
        const bool ends_sync = cursor_peek(input) == SYNC_END && reader->zeros == ETM_SYNC_ZEROS;
        const bool ends_padding = cursor_peek(input) && !reader->is_past_padding;
        if ((ends_sync || ends_padding) && passed > reader->zeros)
            break;
        const uint8_t byte = cursor_u8(input);
        if (ends_sync) {
            reader->is_synced = true;
            reader->is_past_padding = false;
            reader->zeros = 0;
            packet->kind = PACKET_SYNC;
            packet->size = ETM_SYNC_ZEROS + 1;
            return true;
        }
        reader->zeros = byte ? 0 : MIN_OF(reader->zeros + 1, ETM_SYNC_ZEROS);
        reader->is_past_padding |= byte != 0;
        passed++;
    }
    packet->kind = PACKET_UNSYNCED;
    packet->value = reader->is_past_padding;
    packet->size = passed - reader->zeros;
    return packet->size;
}

bool etm_read_packet(struct etm_reader *reader, const struct etm_config *config, struct cursor *input,
                     struct etm_packet *packet)
{
    *packet = (struct etm_packet){.atoms = ETM_NO_ATOMS};
    if (!reader->is_synced)
        return find_sync(reader, input, packet);
    const size_t carried = reader->carry_size;
    struct cursor ahead = *input;
    struct bytes bytes = cursor_bytes(&ahead, MIN_OF(cursor_left(input), ETM_MAX_PACKET_SIZE - carried));
    if (!bytes.size)
        return false;
    if (carried) {
        memcpy(reader->carry + carried, bytes.data, bytes.size);
        bytes = (struct bytes){reader->carry, carried + bytes.size};
    }
    if (!parse_packet(reader, config, bytes, packet)) {
        memmove(reader->carry, bytes.data, bytes.size);
        reader->carry_size = bytes.size;
        *input = ahead;
        return false;
    }
    reader->carry_size = 0;
    cursor_skip(input, packet->size - carried);
    if (packet->kind != PACKET_UNSYNCED)
        return true;
    reader->is_synced = false;
    reader->zeros = packet->size;
    return find_sync(reader, input, packet);
}

bool etm_readers_equal(const struct etm_reader *a, const struct etm_reader *b)
{
    return memcmp(&a->compression, &b->compression, sizeof a->compression) == 0 &&
           a->is_synced == b->is_synced && a->is_past_padding == b->is_past_padding && a->zeros == b->zeros &&
           bytes_equal((struct bytes){a->carry, a->carry_size}, (struct bytes){b->carry, b->carry_size});
}
