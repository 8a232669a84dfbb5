/* A32 (Arm) and T32 (Thumb) code, as far as it bears on call frames. */
#pragma once

#include "arch/instruction.h"

enum {
    ARM_FP = 11,
    ARM_IP = 12,
    ARM_SP = 13,
    ARM_LR = 14,
    ARM_PC = 15
};

/* The address has no Thumb bit; targets in Thumb code have it. */
void a32_decode(const struct code *code, uint32_t address, struct instruction *instruction);
void t32_decode(const struct code *code, uint32_t address, struct instruction *instruction);
unsigned a32_decode_plt_stub(const struct code *code, uint64_t address, uint64_t *slot);

/* What the two sets share. A load into pc from the stack returns. */
struct arm_addressing {
    unsigned base;
    int32_t offset;
    bool is_post_indexed;
    bool writes_back;
};

/* Loads or stores the registers of `list` in consecutive words. The list is empty for narrower data. */
void arm_transfer(struct instruction *instruction, bool is_load, uint32_t list, struct arm_addressing at);
/* LDM and STM, increasing after or decreasing before. */
struct arm_addressing arm_block(unsigned base, uint32_t list, bool increases, bool writes_back);
/* What BX does with a register: return, make a tail call, or perhaps jump within its function. */
enum flow arm_exchange_flow(const struct code *code, uint32_t address, unsigned reg);
/* VPUSH and VPOP, which are encoded alike in both sets. */
void arm_decode_coprocessor(uint32_t word, struct instruction *instruction);
