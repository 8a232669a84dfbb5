/* The A64 instructions that a trace unit reports. */
#include "arch/branches.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"

struct encoding {
    uint32_t mask;
    uint32_t value;
    enum waypoint flow;
    bool is_conditional;
    uint8_t offset_low; /* the field that holds a direct branch's distance, in instructions */
    uint8_t offset_width;
};

/* The most frequent come first. */
static const struct encoding encodings[] = {
    {0xff000000, 0x54000000, WAYPOINT_JUMP, true, 5, 19},             /* B.cond, BC.cond */
    {0x7e000000, 0x34000000, WAYPOINT_JUMP, true, 5, 19},             /* CBZ, CBNZ */
    {0xfc000000, 0x94000000, WAYPOINT_CALL, false, 0, 26},            /* BL */
    {0xfc000000, 0x14000000, WAYPOINT_JUMP, false, 0, 26},            /* B */
    {0xfffffc1f, 0xd65f0000, WAYPOINT_RETURN, false, 0, 0},           /* RET */
    {0x7e000000, 0x36000000, WAYPOINT_JUMP, true, 5, 14},             /* TBZ, TBNZ */
    {0xfffffc1f, 0xd61f0000, WAYPOINT_JUMP, false, 0, 0},             /* BR */
    {0xfffffc1f, 0xd63f0000, WAYPOINT_CALL, false, 0, 0},             /* BLR */
    {0xfffffbe0, 0xd65f0be0, WAYPOINT_RETURN, false, 0, 0},           /* RETAA, RETAB, RETA*SPPCR */
    {0xffc0001f, 0x5500001f, WAYPOINT_RETURN, false, 0, 0},           /* RETAASPPC, RETABSPPC */
    {0xfffff800, 0xd71f0800, WAYPOINT_JUMP, false, 0, 0},             /* BRAA, BRAB */
    {0xfffff81f, 0xd61f081f, WAYPOINT_JUMP, false, 0, 0},             /* BRAAZ, BRABZ */
    {0xfffff800, 0xd73f0800, WAYPOINT_CALL, false, 0, 0},             /* BLRAA, BLRAB */
    {0xfffff81f, 0xd63f081f, WAYPOINT_CALL, false, 0, 0},             /* BLRAAZ, BLRABZ */
    {0xffffffff, 0xd69f03e0, WAYPOINT_EXCEPTION_RETURN, false, 0, 0}, /* ERET */
    {0xfffffbff, 0xd69f0bff, WAYPOINT_EXCEPTION_RETURN, false, 0, 0}, /* ERETAA, ERETAB */
    {0xfffffbff, 0xd6ff03e0, WAYPOINT_EXCEPTION_RETURN, false, 0, 0}, /* TEXIT */
    {0x7e004000, 0x74000000, WAYPOINT_JUMP, true, 5, 9},              /* CB<cc>, CBB<cc> */
    {0xff00c000, 0x7400c000, WAYPOINT_JUMP, true, 5, 9},              /* CBH<cc> */
    {0xfffff0ff, 0xd50330df, WAYPOINT_BARRIER, false, 0, 0},          /* ISB */
    {0xffffffe0, 0xd5233060, WAYPOINT_BARRIER, false, 0, 0},          /* TSTART */
    {0xffffffdf, 0xd503205f, WAYPOINT_WAIT, false, 0, 0},             /* WFE, WFI */
    {0xffffffc0, 0xd5031000, WAYPOINT_WAIT, false, 0, 0},             /* WFET, WFIT */
};

struct branch_info a64_classify(uint64_t address, uint32_t word)
{
    for (const struct encoding *form = encodings; form < encodings + COUNT_OF(encodings); form++) {
        if ((word & form->mask) != form->value)
            continue;
        struct branch_info found = {.flow = form->flow, .size = 4, .is_conditional = form->is_conditional};
        if (form->offset_width)
            found.target = address + 4 * sign_extend(word >> form->offset_low, form->offset_width);
        else
            found.is_indirect = waypoint_is_branch(form->flow);
        return found;
    }
    return (struct branch_info){.size = 4};
}
