/* The A32 and T32 instructions that a trace unit reports, with the loops of Armv8.1-M. */
#include "arch/branches.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

/* An instruction without a target in its encoding. The first match counts, and mask 0 ends a table. */
struct encoding {
    uint32_t mask;
    uint32_t value;
    enum waypoint flow;
};

static const struct encoding a32_unconditional[] = {
    {0xfe500000, 0xf8100000, WAYPOINT_EXCEPTION_RETURN}, /* RFE */
    {0xfff000f0, 0xf5700060, WAYPOINT_BARRIER},          /* ISB */
    {0, 0, WAYPOINT_NONE},
};

static const struct encoding a32_conditional[] = {
    {0x0ff000ff, 0x0120001e, WAYPOINT_RETURN},           /* BX lr */
    {0x0ff000f0, 0x01200010, WAYPOINT_JUMP},             /* BX */
    {0x0ff000f0, 0x01200020, WAYPOINT_JUMP},             /* BXJ */
    {0x0ff000f0, 0x01200030, WAYPOINT_CALL},             /* BLX */
    {0x0ff000f0, 0x01600060, WAYPOINT_EXCEPTION_RETURN}, /* ERET */
    {0x0e508000, 0x08508000, WAYPOINT_EXCEPTION_RETURN}, /* LDM {pc}^ */
    {0x0e108000, 0x08108000, WAYPOINT_RETURN},           /* LDM, POP {pc} */
    {0x0ffff000, 0x049df000, WAYPOINT_RETURN},           /* LDR pc, [sp], #n */
    {0x0e50f000, 0x0410f000, WAYPOINT_JUMP},             /* LDR pc, immediate */
    {0x0e50f010, 0x0610f000, WAYPOINT_JUMP},             /* LDR pc, register */
    {0x0ffffffe, 0x0320f002, WAYPOINT_WAIT},             /* WFE, WFI */
    {0x0fff0fff, 0x0e070f95, WAYPOINT_BARRIER},          /* CP15ISB */
    {0x0d800000, 0x01000000, WAYPOINT_NONE},             /* comparisons, MSR and hints have no Rd */
    {0x0e000010, 0x00000010, WAYPOINT_NONE},             /* multiplies and extra loads cannot write pc */
    {0x0fffffff, 0x01a0f00e, WAYPOINT_RETURN},           /* MOV pc, lr */
    {0x0c10f000, 0x0010f000, WAYPOINT_EXCEPTION_RETURN}, /* SUBS pc, MOVS pc */
    {0x0c10f000, 0x0000f000, WAYPOINT_JUMP},             /* other arithmetic into pc */
    {0, 0, WAYPOINT_NONE},
};

static const struct encoding t32_narrow[] = {
    {0xfff8, 0x4770, WAYPOINT_RETURN}, /* BX lr */
    {0xff80, 0x4700, WAYPOINT_JUMP},   /* BX */
    {0xff80, 0x4780, WAYPOINT_CALL},   /* BLX */
    {0xff00, 0xbd00, WAYPOINT_RETURN}, /* POP {pc} */
    {0xffff, 0x46f7, WAYPOINT_RETURN}, /* MOV pc, lr */
    {0xfd87, 0x4487, WAYPOINT_JUMP},   /* MOV pc, ADD pc */
    {0xffef, 0xbf20, WAYPOINT_WAIT},   /* WFE, WFI */
    {0, 0, WAYPOINT_NONE},
};

static const struct encoding t32_wide[] = {
    {0xffd00000, 0xe8100000, WAYPOINT_EXCEPTION_RETURN}, /* RFEDB */
    {0xffd00000, 0xe9900000, WAYPOINT_EXCEPTION_RETURN}, /* RFEIA */
    {0xfe508000, 0xe8108000, WAYPOINT_RETURN},           /* LDM, POP {pc} */
    {0xfff0ffe0, 0xe8d0f000, WAYPOINT_JUMP},             /* TBB, TBH */
    {0xffffff00, 0xf85dfb00, WAYPOINT_RETURN},           /* LDR pc, [sp], #n */
    {0xff70f000, 0xf850f000, WAYPOINT_JUMP},             /* LDR pc */
    {0xfff0d000, 0xf3c08000, WAYPOINT_JUMP},             /* BXJ */
    {0xfff0d000, 0xf3d08000, WAYPOINT_EXCEPTION_RETURN}, /* SUBS pc, ERET */
    {0xfffffff0, 0xf3bf8f60, WAYPOINT_BARRIER},          /* ISB */
    {0xffff0fff, 0xee070f95, WAYPOINT_BARRIER},          /* CP15ISB */
    {0xfffffffe, 0xf3af8002, WAYPOINT_WAIT},             /* WFE, WFI */
    {0, 0, WAYPOINT_NONE},
};

static struct branch_info look_up(const struct encoding *form, uint32_t word, uint8_t size)
{
    while ((word & form->mask) != form->value)
        form++;
    return (struct branch_info){
        .flow = form->flow, .size = size, .is_indirect = waypoint_is_branch(form->flow)};
}

static struct branch_info direct(enum waypoint flow, uint8_t size, uint32_t target, bool to_thumb)
{
    return (struct branch_info){.flow = flow, .size = size, .target = target, .target_is_thumb = to_thumb};
}

static struct branch_info t32_conditional(uint8_t size, uint32_t target)
{
    struct branch_info branch = direct(WAYPOINT_JUMP, size, target, true);
    branch.is_conditional = true;
    return branch;
}

struct branch_info a32_classify(uint32_t address, uint32_t word)
{
    const unsigned condition = word >> 28;
    const bool is_direct = (word & 0x0e000000) == 0x0a000000;
    const uint32_t target = address + 8 + 4 * sign_extend(word, 24);
    const unsigned link_or_half = bit_field(word, 24, 1);
    if (condition == 0xf)
        return is_direct ? direct(WAYPOINT_CALL, 4, target + 2 * link_or_half, true)
                         : look_up(a32_unconditional, word, 4);
    struct branch_info found = is_direct
                                   ? direct(link_or_half ? WAYPOINT_CALL : WAYPOINT_JUMP, 4, target, false)
                                   : look_up(a32_conditional, word, 4);
    found.is_conditional = condition != 0xe;
    return found;
}

static struct branch_info classify_narrow(uint32_t pc, uint16_t word)
{
    if ((word & 0xf000) == 0xd000 && bit_field(word, 9, 3) != 7) /* B<c> */
        return t32_conditional(2, pc + 2 * sign_extend(word, 8));
    if ((word & 0xf800) == 0xe000) /* B */
        return direct(WAYPOINT_JUMP, 2, pc + 2 * sign_extend(word, 11), true);
    if ((word & 0xf500) == 0xb100) /* CBZ, CBNZ */
        return t32_conditional(2, pc + 64 * bit_field(word, 9, 1) + 2 * bit_field(word, 3, 5));
    return look_up(t32_narrow, word, 2);
}

/* Armv8.1-M puts its loop instructions where BLX would have an odd target. */
static struct branch_info classify_loop(uint32_t pc, uint16_t first, uint16_t second)
{
    const uint32_t distance = 4 * bit_field(second, 1, 10) + 2 * bit_field(second, 11, 1);
    if ((second & 0xf000) != 0xc000 || first > 0xf04f)
        return (struct branch_info){.size = 4};
    const bool is_loop_end = (first & 0xf) == 0xf;
    return t32_conditional(4, is_loop_end ? pc - distance : pc + distance);
}

static struct branch_info classify_wide(uint32_t pc, uint16_t first, uint16_t second)
{
    const uint64_t sign = bit_field(first, 10, 1);
    const uint64_t j1 = bit_field(second, 13, 1);
    const uint64_t j2 = bit_field(second, 11, 1);
    const uint64_t low = bit_field(second, 0, 11);
    const bool links = second & 0x4000;
    const bool stays_thumb = second & 0x1000;
    const bool is_control = (first & 0xf800) == 0xf000 && second & 0x8000;
    if (!is_control || (!links && !stays_thumb && bit_field(first, 7, 3) == 7))
        return look_up(t32_wide, (uint32_t)first << 16 | second, 4);
    if (!links && !stays_thumb) {
        const uint64_t field = sign << 19 | j2 << 18 | j1 << 17 | bit_field(first, 0, 6) << 11 | low;
        return t32_conditional(4, pc + 2 * sign_extend(field, 20));
    }
    if (!stays_thumb && second & 1)
        return classify_loop(pc, first, second);
    const uint64_t high = sign << 2 | (j1 ^ sign ^ 1) << 1 | (j2 ^ sign ^ 1);
    const int64_t distance = 2 * sign_extend(high << 21 | bit_field(first, 0, 10) << 11 | low, 24);
    return direct(links ? WAYPOINT_CALL : WAYPOINT_JUMP, 4, (stays_thumb ? pc : pc & ~3U) + distance,
                  stays_thumb);
}

struct branch_info t32_classify(uint32_t address, uint16_t first, uint16_t second)
{
    const uint32_t pc = address + 4;
    return t32_is_wide(first) ? classify_wide(pc, first, second) : classify_narrow(pc, first);
}
