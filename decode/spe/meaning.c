/* An SPE record in the kernel's terms. */
#include "base/macros.h"
#include "decode/spe/record.h"

/* The parts of perf_mem_data_src, in place. */
#define OP_LOAD BIT(1)
#define OP_STORE BIT(2)
#define LEVEL_UNKNOWN (BIT(5) | NUMBERED(15))
#define HIT BIT(6)
#define MISS BIT(7)
#define NUMBERED(level) (UINT64_C(level) << 33)
#define LEVEL_L1 (BIT(8) | NUMBERED(1))
#define LEVEL_L2 (BIT(10) | NUMBERED(2))
#define LEVEL_L3 (BIT(11) | NUMBERED(3))
#define LEVEL_RAM (BIT(12) | NUMBERED(13))
#define LEVEL_REMOTE_CACHE (BIT(15) | NUMBERED(11))
#define SNOOP_UNKNOWN BIT(19)
#define SNOOP_NONE BIT(20)
#define SNOOP_HIT BIT(21)
#define SNOOP_PEER BIT(39)
#define LOCK_UNKNOWN BIT(24)
#define LOCKED BIT(25)
#define TLB_UNKNOWN BIT(26)
#define TLB_HIT (BIT(27) | BIT(29) | BIT(30)) /* in the first level or the second */
#define TLB_WALK (BIT(28) | BIT(31))
#define REMOTE BIT(37)

#define FROM_L1 (LEVEL_L1 | HIT | SNOOP_NONE)
#define FROM_L2 (LEVEL_L2 | HIT | SNOOP_NONE)
#define FROM_PEER_CORE (LEVEL_L2 | HIT | SNOOP_PEER)
#define FROM_CLUSTER (LEVEL_L3 | HIT | SNOOP_PEER)
#define FROM_SYSTEM_CACHE (LEVEL_L3 | HIT | SNOOP_HIT)
#define FROM_OTHER_SOCKET (LEVEL_REMOTE_CACHE | HIT | REMOTE | SNOOP_PEER)
#define FROM_RAM (LEVEL_RAM | HIT | SNOOP_NONE)

enum {
    MAKER_ARM = 0x41,
    MAKER_AMPERE = 0xc0,
    SOURCE_COUNT = 16
};

/* Where a load found its data, by the CPU's own word, or 0. */
static uint64_t level_by_source(uint64_t source, uint64_t midr)
{
    static const uint64_t arm[SOURCE_COUNT] = {
        [0x0] = FROM_L1,           [0x8] = FROM_L2,      [0x9] = FROM_PEER_CORE,    [0xa] = FROM_CLUSTER,
        [0xb] = FROM_SYSTEM_CACHE, [0xc] = FROM_CLUSTER, [0xd] = FROM_OTHER_SOCKET, [0xe] = FROM_RAM};
    static const uint64_t ampere[SOURCE_COUNT] = {
        [0x0] = FROM_PEER_CORE, [0x3] = FROM_SYSTEM_CACHE, [0x5] = FROM_OTHER_SOCKET,
        [0x7] = FROM_RAM,       [0x8] = FROM_L1,           [0x9] = FROM_L2};
    const uint64_t maker = bit_field(midr, 24, 8);
    if (source >= SOURCE_COUNT || (maker != MAKER_ARM && maker != MAKER_AMPERE))
        return 0;
    return maker == MAKER_ARM ? arm[source] : ampere[source];
}

/* The farthest cache that the events, which every CPU shares, tell of. */
static uint64_t level_by_events(uint64_t events)
{
    if (events & (SPE_LAST_CACHE_ACCESS | SPE_LAST_CACHE_MISS))
        return LEVEL_L3 | (events & SPE_LAST_CACHE_MISS ? MISS : HIT);
    if (events & (SPE_L2_ACCESS | SPE_L2_MISS))
        return LEVEL_L2 | (events & SPE_L2_MISS ? MISS : HIT);
    if (events & (SPE_L1_ACCESS | SPE_L1_REFILL))
        return LEVEL_L1 | (events & SPE_L1_REFILL ? MISS : HIT);
    return LEVEL_UNKNOWN;
}

static uint64_t tlb_by_events(uint64_t events)
{
    if (events & SPE_TLB_WALK)
        return TLB_WALK;
    return events & SPE_TLB_ACCESS ? TLB_HIT : TLB_UNKNOWN;
}

uint64_t spe_data_source(const struct spe_record *record, uint64_t midr)
{
    const bool is_store = record->subclass & 1;
    const bool is_atomic_or_exclusive = (record->subclass & 0xe2) == 0x02 && record->subclass & 0x0c;
    uint64_t level = record->has_source && !is_store ? level_by_source(record->source, midr) : 0;
    if (!level)
        level = level_by_events(record->events) | SNOOP_UNKNOWN |
                (record->events & SPE_REMOTE_ACCESS ? REMOTE : 0);
    return (is_store ? OP_STORE : OP_LOAD) | level | tlb_by_events(record->events) |
           (is_atomic_or_exclusive ? LOCKED : LOCK_UNKNOWN);
}

enum branch_type {
    TYPE_CONDITIONAL = 1,
    TYPE_UNCONDITIONAL,
    TYPE_INDIRECT,
    TYPE_CALL,
    TYPE_INDIRECT_CALL,
    TYPE_RETURN,
};

static enum branch_type branch_type_of(uint8_t subclass)
{
    /* Only from Armv9.4 does a record tell calls and returns. */
    const bool is_call = bit_field(subclass, 3, 2) == 1;
    const bool is_indirect = bit_field(subclass, 1, 1);
    if (bit_field(subclass, 3, 2) == 2)
        return TYPE_RETURN;
    if (is_indirect)
        return is_call ? TYPE_INDIRECT_CALL : TYPE_INDIRECT;
    if (is_call)
        return TYPE_CALL;
    return subclass & 1 ? TYPE_CONDITIONAL : TYPE_UNCONDITIONAL;
}

uint64_t spe_branch_flags(const struct spe_record *record)
{
    const uint64_t mispredicted = BIT(0);
    const uint64_t predicted = BIT(1);
    const uint64_t not_taken = BIT(33);
    const uint64_t type = branch_type_of(record->subclass);
    return (record->events & SPE_MISPREDICTED ? mispredicted : predicted) | type << 20 |
           (record->events & SPE_NOT_TAKEN ? not_taken : 0);
}
