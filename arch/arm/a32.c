#include "arch/arm/instructions.h"
#include "base/macros.h"

enum {
    ALWAYS = 14,
    OPERATION_SUB = 2,
    OPERATION_ADD = 4,
    OPERATION_MOV = 13
};

static const uint32_t plt_header_jump = 0xe5bef008; /* ldr pc, [lr, #8]! with the caller's lr pushed */

void arm_transfer(struct instruction *instruction, bool is_load, uint32_t list, struct arm_addressing at)
{
    int32_t offset = at.is_post_indexed ? 0 : at.offset;
    for (uint32_t left = list; left; left &= left - 1, offset += 4)
        instruction_effect(instruction, is_load ? EFFECT_LOAD : EFFECT_STORE, __builtin_ctz(left), at.base,
                           offset);
    if (at.writes_back)
        instruction_effect(instruction, EFFECT_ADD, at.base, at.base, at.offset);
    if (is_load && list & BIT(ARM_PC))
        instruction_leave(instruction, FLOW_RETURN,
                          at.base == ARM_SP || list != BIT(ARM_PC) ? ARM_PC : ARM_LR);
}

struct arm_addressing arm_block(unsigned base, uint32_t list, bool increases, bool writes_back)
{
    const int32_t size = 4 * __builtin_popcount(list);
    return (struct arm_addressing){base, increases ? size : -size, increases, writes_back};
}

void arm_decode_coprocessor(uint32_t word, struct instruction *instruction)
{
    const unsigned base = bit_field(word, 16, 4);
    const int32_t size = 4 * (word & 0xff);
    if ((word & 0x0e200000) == 0x0c200000)
        instruction_effect(instruction, EFFECT_ADD, base, base, word & BIT(23) ? size : -size);
}

enum flow arm_exchange_flow(const struct code *code, uint32_t address, unsigned reg)
{
    bool leaves = reg == ARM_LR || reg == ARM_IP;
    for (unsigned back = 4; back <= 16; back += 2) {
        const uint32_t word = code_read(code, address - back, 4);
        const bool pops_link_in_thumb = (word & 0xe000ffff) == 0x4000e8bd || word == 0xeb04f85d;
        leaves |= pops_link_in_thumb || (word & 0xffffe000) == 0xe8bd4000 || word == 0xe49de004;
    }
    return leaves ? FLOW_RETURN : FLOW_INDIRECT;
}

static void write_other(struct instruction *instruction, unsigned reg, enum flow if_pc)
{
    if (reg == ARM_PC)
        instruction->flow = if_pc;
    else
        instruction_clobber(instruction, reg);
}

static int32_t rotated_immediate(uint32_t word)
{
    const uint32_t value = word & 0xff;
    const unsigned rotation = 2 * bit_field(word, 8, 4);
    return value >> rotation | value << (32 - rotation) % 32;
}

static void decode_data(uint32_t word, struct instruction *instruction)
{
    const unsigned operation = bit_field(word, 21, 4);
    const unsigned rd = bit_field(word, 12, 4);
    const unsigned rn = bit_field(word, 16, 4);
    const bool is_immediate = word & BIT(25);
    const bool is_plain_register = !is_immediate && bit_field(word, 4, 8) == 0;
    const bool is_sum = rd != ARM_PC && (operation == OPERATION_ADD || operation == OPERATION_SUB);
    const int64_t immediate = rotated_immediate(word);
    if ((word & 0x0ff00000) == 0x03000000) /* MOVW */
        instruction_effect(instruction, EFFECT_CONSTANT, rd, 0, rn << 12 | (word & 0xfff));
    else if ((word & 0x0ff00000) == 0x03400000) /* MOVT */
        instruction_clobber(instruction, rd);
    else if (operation >> 2 == 2) /* comparisons, hints and system instructions */
        return;
    else if ((word & 0x0fffffff) == 0x01a0f00e) /* mov pc, lr */
        instruction_leave(instruction, FLOW_RETURN, ARM_LR);
    else if (is_sum && is_immediate)
        instruction_effect(instruction, EFFECT_ADD, rd, rn,
                           operation == OPERATION_ADD ? immediate : -immediate);
    else if (is_sum && is_plain_register)
        instruction_effect(instruction,
                           operation == OPERATION_ADD ? EFFECT_ADD_REGISTER : EFFECT_SUB_REGISTER, rd, rn,
                           word & 15);
    else if (rd != ARM_PC && operation == OPERATION_MOV && is_immediate)
        instruction_effect(instruction, EFFECT_CONSTANT, rd, 0, immediate);
    else if (rd != ARM_PC && operation == OPERATION_MOV && is_plain_register)
        instruction_effect(instruction, EFFECT_ADD, rd, word & 15, 0);
    else
        write_other(instruction, rd, FLOW_SWITCH);
}

static struct arm_addressing addressing_of(uint32_t word, int32_t offset)
{
    const bool is_post_indexed = !(word & BIT(24));
    return (struct arm_addressing){bit_field(word, 16, 4), word & BIT(23) ? offset : -offset, is_post_indexed,
                                   is_post_indexed || word & BIT(21)};
}

static void decode_single(uint32_t word, struct instruction *instruction)
{
    const unsigned rt = bit_field(word, 12, 4);
    const bool is_load = word & BIT(20);
    if (word == plt_header_jump)
        arm_transfer(instruction, true, BIT(ARM_PC), arm_block(ARM_SP, BIT(ARM_PC), true, true));
    else if (!(word & BIT(25)))
        arm_transfer(instruction, is_load, word & BIT(22) ? 0 : BIT(rt), addressing_of(word, word & 0xfff));
    else if ((word & 0x0ff000f0) == 0x07f000f0) /* UDF */
        instruction->flow = FLOW_STOP;
    else if (is_load && !(word & BIT(4)))
        write_other(instruction, rt, FLOW_STOP);
}

/* Multiplies, halfwords and doublewords: only the last hold saved registers. */
static void decode_extra(uint32_t word, struct instruction *instruction)
{
    const unsigned rt = bit_field(word, 12, 4);
    if ((word & 0x005000d0) == 0x004000d0 && rt < ARM_LR)
        arm_transfer(instruction, !(word & BIT(5)), 3U << rt,
                     addressing_of(word, bit_field(word, 8, 4) << 4 | (word & 15)));
}

static void decode_multiple(uint32_t word, struct instruction *instruction)
{
    const bool increases = word & BIT(23);
    const bool steps_first = word & BIT(24);
    const struct arm_addressing at =
        arm_block(bit_field(word, 16, 4), word & 0xffff, increases, word & BIT(21));
    if (increases != steps_first)
        arm_transfer(instruction, word & BIT(20), word & 0xffff, at);
    else if (word & BIT(20) && word & BIT(ARM_PC))
        instruction->flow = FLOW_STOP;
    else
        arm_transfer(instruction, false, 0, at);
}

static void decode_unconditioned(const struct code *code, uint32_t address, uint32_t word,
                                 struct instruction *instruction)
{
    const unsigned group = bit_field(word, 25, 3);
    const uint32_t target = address + 8 + 4 * sign_extend(word, 24);
    if ((word & 0x0ffffff0) == 0x012fff10)
        instruction_leave(instruction, arm_exchange_flow(code, address, word & 15), ARM_LR);
    else if ((word & 0x0ffffff0) == 0x012fff30)
        instruction->flow = FLOW_CALL;
    else if (group == 0 && (word & 0x90) == 0x90)
        decode_extra(word, instruction);
    else if (group <= 1)
        decode_data(word, instruction);
    else if (group <= 3)
        decode_single(word, instruction);
    else if (group == 4)
        decode_multiple(word, instruction);
    else if (group == 5)
        instruction_go(instruction, word & BIT(24) ? FLOW_CALL : FLOW_JUMP, target);
    else if (bit_field(word, 24, 4) == 15)
        instruction->flow = FLOW_SYSCALL;
    else
        arm_decode_coprocessor(word, instruction);
}

void a32_decode(const struct code *code, uint32_t address, struct instruction *instruction)
{
    const uint32_t word = code_read(code, address, 4);
    const unsigned condition = word >> 28;
    instruction_begin(instruction, 4);
    if (word == 0 || address % 4) {
        instruction->flow = FLOW_STOP;
    } else if (word >> 25 == 0x7d) { /* BLX to Thumb */
        const uint32_t target = address + 8 + 4 * sign_extend(word, 24) + 2 * bit_field(word, 24, 1);
        instruction_go(instruction, FLOW_CALL, target | 1);
    } else if (condition <= ALWAYS) {
        decode_unconditioned(code, address, word, instruction);
    }
    if (condition >= ALWAYS || word == 0 || (instruction->flow == FLOW_NEXT && !instruction->effect_count))
        return;
    /* Neighbours with one condition run or are skipped together. */
    instruction->skip = 4;
    while (instruction->flow == FLOW_NEXT && instruction->skip < 32 &&
           code_read(code, address + instruction->skip, 4) >> 28 == condition)
        instruction->skip += 4;
}

unsigned a32_decode_plt_stub(const struct code *code, uint64_t address, uint64_t *slot)
{
    unsigned size = code_read(code, address, 2) == 0x4778 ? 4 : 0; /* bx pc, for Thumb callers */
    uint32_t word = code_read(code, address + size, 4);
    if ((word & 0xfffff000) != 0xe28fc000) /* add ip, pc, #N */
        return 0;
    uint32_t ip = address + size + 8;
    do {
        ip += rotated_immediate(word);
        size += 4;
        word = code_read(code, address + size, 4);
    } while ((word & 0xfffff000) == 0xe28cc000);          /* add ip, ip, #N */
    const bool jumps = (word & 0xfffff000) == 0xe5bcf000; /* ldr pc, [ip, #N]! */
    *slot = jumps ? ip + (word & 0xfff) : 0;
    return jumps ? size + 4 : size;
}
