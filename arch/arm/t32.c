#include "arch/arm/instructions.h"
#include "base/macros.h"

static bool is_wide(uint32_t first_half)
{
    return first_half >= 0xe800;
}

static uint32_t thumb_target(uint32_t address, int64_t offset)
{
    return (uint32_t)(address + 4 + offset) | 1;
}

/* ADD, CMP, MOV, BX and BLX on any of the sixteen registers. */
static void decode_high_register(const struct code *code, uint32_t address, uint32_t half,
                                 struct instruction *instruction)
{
    const unsigned operation = bit_field(half, 8, 2);
    const unsigned rd = (half & 7) | bit_field(half, 7, 1) << 3;
    const unsigned rm = bit_field(half, 3, 4);
    const bool follows_sum = rm < 8 && (code_read(code, address - 2, 2) & 0xff87) == (0x4400 | rm);
    if (operation == 1)
        return;
    if (operation == 3 && half & BIT(7))
        instruction->flow = FLOW_CALL;
    else if (operation == 3 && rm == ARM_PC) /* on into Arm code, as in a PLT entry */
        instruction_go(instruction, FLOW_JUMP, (address + 4) & ~3U);
    else if (operation == 3)
        instruction_leave(instruction, follows_sum ? FLOW_STOP : arm_exchange_flow(code, address, rm),
                          ARM_LR);
    else if (rd == ARM_PC)
        instruction_leave(instruction, operation == 2 && rm == ARM_LR ? FLOW_RETURN : FLOW_SWITCH, ARM_LR);
    else if (operation == 2)
        instruction_effect(instruction, EFFECT_ADD, rd, rm, 0);
    else
        instruction_effect(instruction, EFFECT_ADD_REGISTER, rd, rd, rm);
}

/* The instructions of an IT block are taken to run together or not at all. */
static void decode_if_then(const struct code *code, uint32_t address, unsigned mask,
                           struct instruction *instruction)
{
    instruction->skip = 2;
    for (int left = 4 - __builtin_ctz(mask); left > 0; left--)
        instruction->skip += is_wide(code_read(code, address + instruction->skip, 2)) ? 4 : 2;
}

static void decode_miscellaneous(const struct code *code, uint32_t address, uint32_t half,
                                 struct instruction *instruction)
{
    if ((half & 0xff00) == 0xb000) {
        const int32_t size = 4 * (half & 0x7f);
        instruction_effect(instruction, EFFECT_ADD, ARM_SP, ARM_SP, half & BIT(7) ? -size : size);
    } else if ((half & 0xf600) == 0xb400) {
        const bool pops = half & BIT(11);
        const uint32_t list = (half & 0xff) | bit_field(half, 8, 1) << (pops ? ARM_PC : ARM_LR);
        arm_transfer(instruction, pops, list, arm_block(ARM_SP, list, pops, true));
    } else if ((half & 0xf500) == 0xb100) {
        instruction_branch(instruction,
                           thumb_target(address, bit_field(half, 9, 1) << 6 | bit_field(half, 3, 5) << 1));
    } else if ((half & 0xff00) == 0xbf00 && half & 15) {
        decode_if_then(code, address, half & 15, instruction);
    } else if ((half & 0xff00) == 0xbe00) {
        instruction->flow = FLOW_STOP;
    }
}

static void decode_narrow_data(uint32_t half, struct instruction *instruction)
{
    const unsigned high_rd = bit_field(half, 8, 3);
    const int32_t byte = half & 0xff;
    const int32_t small = bit_field(half, 6, 3);
    const bool is_compare = half >> 11 == 5 || ((half & 0xff00) == 0x4200 && bit_field(half, 6, 2) != 1);
    if ((half & 0xfc00) == 0x1c00)
        instruction_effect(instruction, EFFECT_ADD, half & 7, bit_field(half, 3, 3),
                           half & BIT(9) ? -small : small);
    else if (half >> 11 == 4)
        instruction_effect(instruction, EFFECT_CONSTANT, high_rd, 0, byte);
    else if (half >> 12 == 3)
        instruction_effect(instruction, EFFECT_ADD, high_rd, high_rd, half & BIT(11) ? -byte : byte);
    else if (!is_compare)
        instruction_clobber(instruction, half & 7);
}

static void decode_narrow(const struct code *code, uint32_t address, uint32_t half,
                          struct instruction *instruction)
{
    const unsigned high_rd = bit_field(half, 8, 3);
    if (half == 0 || half >> 8 == 0xde)
        instruction->flow = FLOW_STOP;
    else if (half < 0x4400)
        decode_narrow_data(half, instruction);
    else if (half < 0x4800)
        decode_high_register(code, address, half, instruction);
    else if (half < 0x5000)
        instruction_clobber(instruction, high_rd);
    else if (half >> 12 == 9)
        instruction_effect(instruction, half & BIT(11) ? EFFECT_LOAD : EFFECT_STORE, high_rd, ARM_SP,
                           4 * (half & 0xff));
    else if (half >> 11 == 0x15)
        instruction_effect(instruction, EFFECT_ADD, high_rd, ARM_SP, 4 * (half & 0xff));
    else if (half >> 12 == 0xb)
        decode_miscellaneous(code, address, half, instruction);
    else if (half >> 8 == 0xdf)
        instruction->flow = FLOW_SYSCALL;
    else if (half >> 12 == 0xd)
        instruction_branch(instruction, thumb_target(address, 2 * sign_extend(half, 8)));
    else if (half >> 12 == 0xe)
        instruction_go(instruction, FLOW_JUMP, thumb_target(address, 2 * sign_extend(half, 11)));
}

static void decode_wide_branch(uint32_t address, uint32_t word, struct instruction *instruction)
{
    const uint32_t sign = bit_field(word, 26, 1);
    const uint32_t j1 = bit_field(word, 13, 1);
    const uint32_t j2 = bit_field(word, 11, 1);
    const uint32_t low = bit_field(word, 0, 11) << 1;
    const int64_t far = sign_extend(
        sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | bit_field(word, 16, 10) << 12 | low, 25);
    const int64_t near =
        sign_extend(sign << 20 | j2 << 19 | j1 << 18 | bit_field(word, 16, 6) << 12 | low, 21);
    if (word & BIT(12))
        instruction_go(instruction, word & BIT(14) ? FLOW_CALL : FLOW_JUMP, thumb_target(address, far));
    else if (word & BIT(14))
        instruction_go(instruction, FLOW_CALL, thumb_target(address, far) & ~3U);
    else if (bit_field(word, 23, 3) != 7)
        instruction_branch(instruction, thumb_target(address, near));
    else if (word >> 20 == 0xf7f) /* UDF */
        instruction->flow = FLOW_STOP;
}

static int32_t expanded_immediate(uint32_t field)
{
    static const uint32_t repeats[] = {1, 0x00010001, 0x01000100, 0x01010101};
    if (field < 0x400)
        return (field & 0xff) * repeats[field >> 8];
    const uint32_t value = 0x80 | (field & 0x7f);
    return value << (32 - (field >> 7));
}

static void decode_wide_immediate(uint32_t word, struct instruction *instruction)
{
    const unsigned rd = bit_field(word, 8, 4);
    const unsigned rn = bit_field(word, 16, 4);
    const uint32_t field = bit_field(word, 26, 1) << 11 | bit_field(word, 12, 3) << 8 | (word & 0xff);
    const int64_t value = word & BIT(25) ? (int32_t)field : expanded_immediate(field);
    const unsigned operation = bit_field(word, 21, 5);
    if (rd == ARM_PC)
        return;
    if (operation == 0x08 || operation == 0x10)
        instruction_effect(instruction, EFFECT_ADD, rd, rn, value);
    else if (operation == 0x0d || operation == 0x15)
        instruction_effect(instruction, EFFECT_ADD, rd, rn, -value);
    else if (operation == 0x02 && rn == ARM_PC)
        instruction_effect(instruction, EFFECT_CONSTANT, rd, 0, value);
    else if (operation == 0x12)
        instruction_effect(instruction, EFFECT_CONSTANT, rd, 0, rn << 12 | field);
    else
        instruction_clobber(instruction, rd);
}

static void decode_wide_register(uint32_t word, struct instruction *instruction)
{
    const unsigned rd = bit_field(word, 8, 4);
    const unsigned rn = bit_field(word, 16, 4);
    const unsigned operation = bit_field(word, 21, 4);
    const bool is_shifted = word & 0x70f0;
    if (rd == ARM_PC)
        return;
    if (!is_shifted && operation == 0x2 && rn == ARM_PC)
        instruction_effect(instruction, EFFECT_ADD, rd, word & 15, 0);
    else if (!is_shifted && (operation == 0x8 || operation == 0xd))
        instruction_effect(instruction, operation == 0x8 ? EFFECT_ADD_REGISTER : EFFECT_SUB_REGISTER, rd, rn,
                           word & 15);
    else
        instruction_clobber(instruction, rd);
}

static void decode_wide_single(uint32_t word, struct instruction *instruction)
{
    const unsigned rt = bit_field(word, 12, 4);
    const unsigned rn = bit_field(word, 16, 4);
    const bool is_load = word & BIT(20);
    const uint32_t list = bit_field(word, 21, 2) == 2 ? BIT(rt) : 0;
    const int32_t byte = word & 0xff;
    if (word & BIT(23) || rn == ARM_PC)
        arm_transfer(instruction, is_load, list, (struct arm_addressing){.base = rn, .offset = word & 0xfff});
    else if (word & BIT(11))
        arm_transfer(
            instruction, is_load, list,
            (struct arm_addressing){rn, word & BIT(9) ? byte : -byte, !(word & BIT(10)), word & BIT(8)});
    else if (is_load && list == BIT(ARM_PC))
        instruction->flow = FLOW_STOP;
}

static void decode_wide_dual(uint32_t word, struct instruction *instruction)
{
    const int32_t size = 4 * (word & 0xff);
    const unsigned rn = bit_field(word, 16, 4);
    const int32_t offset = word & BIT(23) ? size : -size;
    const int32_t first = word & BIT(24) ? offset : 0;
    const enum effect_kind kind = word & BIT(20) ? EFFECT_LOAD : EFFECT_STORE;
    instruction_effect(instruction, kind, bit_field(word, 12, 4), rn, first);
    instruction_effect(instruction, kind, bit_field(word, 8, 4), rn, first + 4);
    if (word & BIT(21))
        instruction_effect(instruction, EFFECT_ADD, rn, rn, offset);
}

static void decode_wide(const struct code *code, uint32_t address, uint32_t word,
                        struct instruction *instruction)
{
    if ((word & 0xfe400000) == 0xe8000000)
        arm_transfer(instruction, word & BIT(20), word & 0xffff,
                     arm_block(bit_field(word, 16, 4), word & 0xffff, word & BIT(23), word & BIT(21)));
    else if ((word & 0xffffffe0) == 0xe8dff000) /* TBB and TBH: take the table's first case */
        instruction_go(instruction, FLOW_JUMP,
                       thumb_target(address, 2 * code_read(code, address + 4, word & BIT(4) ? 2 : 1)));
    else if (word >> 25 == 0x74 && word & (BIT(24) | BIT(21)))
        decode_wide_dual(word, instruction);
    else if (word >> 25 == 0x75)
        decode_wide_register(word, instruction);
    else if (word >> 25 == 0x76)
        arm_decode_coprocessor(word, instruction);
    else if (word >> 27 == 0x1e && word & BIT(15))
        decode_wide_branch(address, word, instruction);
    else if (word >> 27 == 0x1e)
        decode_wide_immediate(word, instruction);
    else if (word >> 24 == 0xf8)
        decode_wide_single(word, instruction);
}

void t32_decode(const struct code *code, uint32_t address, struct instruction *instruction)
{
    const uint32_t half = code_read(code, address, 2);
    instruction_begin(instruction, is_wide(half) ? 4 : 2);
    if (is_wide(half))
        decode_wide(code, address, half << 16 | code_read(code, address + 2, 2), instruction);
    else
        decode_narrow(code, address, half, instruction);
}
