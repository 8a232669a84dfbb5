/* What an Arm instruction does to the flow of control: all that following an instruction trace needs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum isa {
    ISA_A64,
    ISA_A32,
    ISA_T32
};

enum flow {
    FLOW_NONE,
    FLOW_BARRIER, /* ISB and TSTART: they go nowhere, but are traced like branches */
    FLOW_WAIT,    /* WFI, WFE and their timed forms, which some trace units trace like branches */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN, /* in A32 and T32: the usual idioms, such as bx lr and pop {pc} */
    FLOW_EXCEPTION_RETURN
};

struct branch_info {
    enum flow flow;
    uint8_t size;
    bool is_indirect;
    bool is_conditional; /* by its own encoding: an IT block can make any T32 instruction so */
    bool target_is_thumb;
    uint64_t target; /* of a direct branch */
};

static inline bool flow_is_branch(enum flow flow)
{
    return flow >= FLOW_JUMP;
}

/* True for every A64 instruction whose flow is not FLOW_NONE, and for few others. */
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
