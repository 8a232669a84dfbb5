/* Reads one trace source's bytes as ETMv4 and ETE instruction-trace packets.
 *
 * The bytes may come in pieces of any size. Addresses, contexts and timestamps are compressed against
 * earlier ones, and come out whole. A zeroed reader looks for its first sync packet. */
#pragma once

#include "base/cursor.h"
#include "base/macros.h"
#include "decode/etm/config.h"

enum etm_packet_kind {
    PACKET_BAD,      /* a reserved header, or one that the unit's settings rule out */
    PACKET_UNSYNCED, /* bytes passed over in the search for a sync packet */
    PACKET_SYNC,
    PACKET_TRACE_INFO,
    PACKET_TRACE_ON,
    PACKET_DISCARD,
    PACKET_OVERFLOW,
    PACKET_IGNORE,
    PACKET_ATOMS,
    PACKET_ADDRESS,
    PACKET_SOURCE_ADDRESS,
    PACKET_CONTEXT,
    PACKET_Q,
    PACKET_EXCEPTION,
    PACKET_EXCEPTION_RETURN,
    PACKET_FUNCTION_RETURN,
    PACKET_RESET,
    PACKET_COMMIT,
    PACKET_CANCEL,
    PACKET_MISPREDICT,
    PACKET_TIMESTAMP,
    PACKET_TIMESTAMP_MARKER,
    PACKET_CYCLES,
    PACKET_EVENT,
    PACKET_INSTRUMENTATION,
    PACKET_TRANSACTION_START,
    PACKET_TRANSACTION_COMMIT,
    PACKET_TRANSACTION_FAIL,
    PACKET_CONDITIONAL,
    PACKET_DATA_MARKER,
    PACKET_KIND_COUNT
};

enum etm_security {
    ETM_SECURE,
    ETM_NON_SECURE,
    ETM_ROOT,
    ETM_REALM
};

struct etm_context {
    uint32_t context_id;
    uint32_t vmid;
    uint8_t level;    /* the exception level */
    uint8_t security; /* an enum etm_security */
    bool is_32_bit;
    bool is_known;
};

/* Atoms are bits, the oldest lowest and 1 for E, below a leading 1 that marks their number. */
#define ETM_NO_ATOMS 1U

struct etm_packet {
    enum etm_packet_kind kind;
    uint32_t atoms;
    size_t size;
    uint64_t address;
    /* A timestamp, a Q element's instructions, an exception's type, event bits, an instrumentation value,
     * the speculation depth at a trace info packet, or 0 for unsynced bytes that are only padding. */
    uint64_t value;
    uint32_t cycles;
    uint32_t commits;
    uint32_t cancels;
    struct etm_context context; /* when is_known; of an instrumentation packet, the level alone */
    bool has_address;
    bool is_thumb;
    bool has_cycles;
    bool mispredicts;
    bool at_branch_target; /* the exception came before the first instruction at its address */
};

enum {
    ETM_MAX_PACKET_SIZE = 40,
    ETM_FIRST_ATOM_HEADER = 0xc0,
    ETM_MAX_ATOMS_IN_PACKET = 24,
    ETM_SYNC_ZEROS = 11
};

/* What later packets are compressed against. */
struct etm_compression {
    uint64_t addresses[3]; /* the newest first, with bit 0 set for Thumb */
    uint64_t timestamp;
    uint32_t cycle_threshold;
    struct etm_context context;
};

struct etm_reader {
    struct etm_compression compression;
    bool is_synced;
    bool is_past_padding; /* the search for a sync packet has passed more than zeros */
    uint8_t zeros;        /* how many ended the bytes so far, while not synced */
    uint8_t carry_size;   /* the start of a packet that the last piece cut */
    uint8_t carry[ETM_MAX_PACKET_SIZE];
};

/* Gives false when `input` is used up. After PACKET_BAD it goes on with the next byte, unless the caller
 * clears is_synced. */
bool etm_read_packet(struct etm_reader *reader, const struct etm_config *config, struct cursor *input,
                     struct etm_packet *packet);
bool etm_readers_equal(const struct etm_reader *a, const struct etm_reader *b);

static inline bool etm_contexts_equal(const struct etm_context *a, const struct etm_context *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline unsigned etm_atom_count(uint32_t atoms)
{
    return 31 - __builtin_clz(atoms);
}

/* The rest is inline because the decoder reads nearly all packets without building a struct etm_packet. */

/* The atoms of each packet header, from ETM_FIRST_ATOM_HEADER. */
extern const uint32_t etm_atom_patterns[64];

/* Address packets of every kind tell their format in the low four bits of the header. */
enum etm_address_format {
    ADDRESS_LAST_MATCH = 0x2,
    ADDRESS_SHORT = 0x5,
    ADDRESS_SHORT_THUMB = 0x6,
    ADDRESS_32 = 0xa,
    ADDRESS_32_THUMB = 0xb,
    ADDRESS_64 = 0xd,
    ADDRESS_64_THUMB = 0xe,
    ADDRESS_FORMATS = 0x6c67, /* a bit for each */
    ADDRESS_MAX_SIZE = 8
};

static inline bool etm_is_address_header(uint8_t header)
{
    return header >> 4 == 9 && ADDRESS_FORMATS >> (header & 0xf) & 1;
}

static inline uint64_t etm_read_short_address(uint64_t previous, bool is_thumb, struct cursor *input)
{
    const uint64_t first = cursor_u8(input);
    const unsigned shift = is_thumb ? 1 : 2;
    const bool has_second = first >> 7;
    const uint64_t bits = (first & 0x7f) | (has_second ? cursor_u8(input) : 0U) << 7;
    return (previous & ~(BIT(shift + 7 + 8 * has_second) - 1)) | bits << shift | is_thumb;
}

static inline uint64_t etm_long_address(uint64_t bytes, bool is_thumb)
{
    if (is_thumb)
        return (bytes & ~UINT64_C(0xff)) | (bytes & 0x7f) << 1 | 1;
    return (bytes & ~UINT64_C(0xffff)) | (bytes & 0x7f00) << 1 | (bytes & 0x7f) << 2;
}

/* Reads the payload and pushes the address on the known ones. Gives it with bit 0 set for Thumb. */
static inline uint64_t etm_read_address(struct etm_compression *compression, unsigned format,
                                        struct cursor *input)
{
    uint64_t *known = compression->addresses;
    uint64_t address;
    if (format == ADDRESS_SHORT)
        address = etm_read_short_address(known[0], false, input);
    else if (format <= ADDRESS_LAST_MATCH)
        address = known[format];
    else if (format == ADDRESS_SHORT_THUMB)
        address = etm_read_short_address(known[0], true, input);
    else if (format >= ADDRESS_64)
        address = etm_long_address(cursor_u64(input), format == ADDRESS_64_THUMB);
    else
        address = etm_long_address(cursor_u32(input), format == ADDRESS_32_THUMB) |
                  (compression->context.is_32_bit ? 0 : known[0] >> 32 << 32);
    known[2] = known[1];
    known[1] = known[0];
    known[0] = address;
    return address;
}
