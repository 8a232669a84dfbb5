/* What an Arm instruction does to the flow of control: all that following an instruction trace needs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum isa {
    ISA_A64,
    ISA_A32,
    ISA_T32
};

enum waypoint {
    WAYPOINT_NONE,
    WAYPOINT_BARRIER, /* ISB and TSTART: they go nowhere, but are traced like branches */
    WAYPOINT_WAIT,    /* WFI, WFE and their timed forms, which some trace units trace like branches */
    WAYPOINT_JUMP,
    WAYPOINT_CALL,
    WAYPOINT_RETURN, /* in A32 and T32: the usual idioms, such as bx lr and pop {pc} */
    WAYPOINT_EXCEPTION_RETURN
};

struct branch_info {
    enum waypoint flow;
    uint8_t size;
    bool is_indirect;
    bool is_conditional; /* by its own encoding: an IT block can make any T32 instruction so */
    bool target_is_thumb;
    uint64_t target; /* of a direct branch */
};

static inline bool waypoint_is_branch(enum waypoint flow)
{
    return flow >= WAYPOINT_JUMP;
}

/* True for every A64 instruction whose flow is not WAYPOINT_NONE, and for few others. */
static inline bool a64_may_branch(uint32_t word)
{
    return (word & 0x1c000000) == 0x14000000;
}

static inline bool t32_is_wide(uint16_t first_halfword)
{
    return first_halfword >= 0xe800;
}

struct branch_info a64_classify(uint64_t address, uint32_t word);
struct branch_info a32_classify(uint32_t address, uint32_t word);
/* `second` is ignored unless `first` starts a wide instruction. */
struct branch_info t32_classify(uint32_t address, uint16_t first, uint16_t second);
