#include "arch/arm64/instructions.h"

#include "arch/branches.h"
#include "base/macros.h"

enum {
    ZERO_REGISTER = 31,
    LOOK_BACK = 24 /* instructions: the longest prologue or epilogue */
};

static const uint32_t plt_header_push = 0xa9bf7bf0;  /* stp x16, x30, [sp, #-16]! */
static const uint32_t shadow_stack_pop = 0xf85f8e5e; /* ldr x30, [x18, #-8]! */

static unsigned rd_of(uint32_t word)
{
    return bit_field(word, 0, 5);
}

static unsigned rn_of(uint32_t word)
{
    return bit_field(word, 5, 5);
}

static unsigned rm_of(uint32_t word)
{
    return bit_field(word, 16, 5);
}

static void clobber_unless_zero(struct instruction *instruction, unsigned reg)
{
    if (reg != ZERO_REGISTER)
        instruction_clobber(instruction, reg);
}

/* B, BL, B.cond, CBZ, TBZ, the branches to a register, and their authenticating forms. */
static bool is_branch(uint32_t word)
{
    return a64_may_branch(word) && (word & 0xfe000000) != 0xd4000000;
}

static void decode_add_immediate(uint32_t word, struct instruction *instruction)
{
    const int64_t amount = bit_field(word, 10, 12) << (word & BIT(22) ? 12 : 0);
    if (word & BIT(29) && rd_of(word) == ZERO_REGISTER)
        return;
    if (word & BIT(31))
        instruction_effect(instruction, EFFECT_ADD, rd_of(word), rn_of(word),
                           word & BIT(30) ? -amount : amount);
    else
        instruction_clobber(instruction, rd_of(word));
}

static void decode_move_wide(uint32_t word, struct instruction *instruction)
{
    const uint64_t value = bit_field(word, 5, 16) << 16 * bit_field(word, 21, 2);
    const unsigned operation = bit_field(word, 29, 2);
    const unsigned rd = rd_of(word);
    if (rd == ZERO_REGISTER)
        return;
    if (operation == 2)
        instruction_effect(instruction, EFFECT_CONSTANT, rd, 0, value);
    else if (operation == 0 && word & BIT(31))
        instruction_effect(instruction, EFFECT_CONSTANT, rd, 0, ~value);
    else if (operation == 3) /* MOVK: in a frame's size it follows a MOVZ, and so fills zeros */
        instruction_effect(instruction, EFFECT_ADD, rd, rd, value);
    else
        instruction_clobber(instruction, rd);
}

static void decode_data_immediate(uint32_t word, struct instruction *instruction)
{
    const unsigned group = bit_field(word, 23, 3);
    if (group == 2)
        decode_add_immediate(word, instruction);
    else if (group == 5)
        decode_move_wide(word, instruction);
    else if (group == 3 || (group == 4 && bit_field(word, 29, 2) != 3)) /* ADDG and AND may write sp */
        instruction_clobber(instruction, rd_of(word));
    else
        clobber_unless_zero(instruction, rd_of(word));
}

static void decode_data_register(uint32_t word, struct instruction *instruction)
{
    const unsigned rd = rd_of(word);
    const bool may_write_sp = (word & 0x3fe00000) == 0x0b200000;
    const bool is_conditional_compare = (word & 0x1fe00000) == 0x1a400000;
    if ((word & 0xbfe0fc00) == 0x8b206000 && rm_of(word) != ZERO_REGISTER) /* ADD or SUB that may name sp */
        instruction_effect(instruction, word & BIT(30) ? EFFECT_SUB_REGISTER : EFFECT_ADD_REGISTER, rd,
                           rn_of(word), rm_of(word));
    else if ((rd == ZERO_REGISTER && !may_write_sp) || is_conditional_compare)
        return;
    else if ((word & 0xffe0ffe0) == 0xaa0003e0) /* MOV */
        instruction_effect(instruction, rm_of(word) == ZERO_REGISTER ? EFFECT_CONSTANT : EFFECT_ADD, rd,
                           rm_of(word), 0);
    else if ((word & 0xffff0000) != 0xdac10000) /* PACIA, AUTIA and XPAC keep the address */
        instruction_clobber(instruction, rd);
}

struct transfer {
    bool is_load;
    bool is_general; /* of general registers */
    bool is_whole;   /* of all their 64 bits */
    bool writes_back;
    bool is_post_indexed;
    int64_t offset;
    unsigned count;
    unsigned registers[2];
};

static void add_transfer(const struct transfer *transfer, unsigned base, struct instruction *instruction)
{
    const int64_t first = transfer->is_post_indexed ? 0 : transfer->offset;
    for (unsigned i = 0; transfer->is_general && i < transfer->count; i++) {
        const unsigned reg = transfer->registers[i];
        if (reg != ZERO_REGISTER && transfer->is_whole)
            instruction_effect(instruction, transfer->is_load ? EFFECT_LOAD : EFFECT_STORE, reg, base,
                               first + 8 * i);
        else if (transfer->is_load)
            clobber_unless_zero(instruction, reg);
    }
    if (transfer->writes_back)
        instruction_effect(instruction, EFFECT_ADD, base, base, transfer->offset);
}

static void decode_pair(uint32_t word, struct instruction *instruction)
{
    const unsigned size = bit_field(word, 30, 2);
    const unsigned mode = bit_field(word, 23, 2);
    const bool is_vector = word & BIT(26);
    const bool is_load = word & BIT(22);
    const bool stores_tag = !is_vector && !is_load && size == 1;
    const int scale = is_vector ? 4 << size : stores_tag ? 16 : 4 << size / 2;
    const struct transfer transfer = {.is_load = is_load,
                                      .is_general = !is_vector,
                                      .is_whole = size == 2,
                                      .writes_back = mode & 1,
                                      .is_post_indexed = mode == 1,
                                      .offset = sign_extend(word >> 15, 7) * scale,
                                      .count = 2,
                                      .registers = {rd_of(word), bit_field(word, 10, 5)}};
    add_transfer(&transfer, rn_of(word), instruction);
}

static void decode_single(uint32_t word, struct instruction *instruction)
{
    const unsigned size = bit_field(word, 30, 2);
    const unsigned operation = bit_field(word, 22, 2);
    const bool is_scaled = word & BIT(24);
    const bool is_indexed = !is_scaled && word & BIT(21);
    const bool is_prefetch = size == 3 && operation == 2;
    const unsigned mode = is_scaled || is_indexed ? 0 : bit_field(word, 10, 2);
    const struct transfer transfer = {.is_load = operation != 0,
                                      .is_general = !(word & BIT(26)) && !is_prefetch,
                                      .is_whole = size == 3 && !is_indexed,
                                      .writes_back = mode & 1,
                                      .is_post_indexed = mode == 1,
                                      .offset = is_scaled ? (int64_t)bit_field(word, 10, 12) << size
                                                          : sign_extend(word >> 12, 9),
                                      .count = 1,
                                      .registers = {rd_of(word)}};
    add_transfer(&transfer, rn_of(word), instruction);
}

static void decode_memory(uint32_t word, struct instruction *instruction)
{
    const bool stores_tags_and_moves = (word & 0xff200400) == 0xd9200400;
    const bool is_vector_post_indexed = (word & 0xbe800000) == 0x0c800000;
    if ((word & 0x38000000) == 0x28000000)
        decode_pair(word, instruction);
    else if ((word & 0x38000000) == 0x38000000)
        decode_single(word, instruction);
    else if (stores_tags_and_moves)
        instruction_effect(instruction, EFFECT_ADD, rn_of(word), rn_of(word),
                           sign_extend(word >> 12, 9) * 16);
    else if (is_vector_post_indexed)
        instruction_clobber(instruction, rn_of(word));
}

/* Whatever is neither a branch nor a system instruction. */
static void decode_plain(uint32_t word, struct instruction *instruction)
{
    if ((word & 0x1c000000) == 0x10000000)
        decode_data_immediate(word, instruction);
    else if ((word & 0x0e000000) == 0x0a000000)
        decode_data_register(word, instruction);
    else if ((word & 0x0a000000) == 0x08000000)
        decode_memory(word, instruction);
    else if ((word & 0xffa0f000) == 0x04205000) /* ADDVL and its kin */
        instruction_clobber(instruction, rd_of(word));
    else if (word >> 16 == 0) /* UDF, and padding */
        instruction->flow = FLOW_STOP;
}

static bool has_effect(uint32_t word, bool (*wanted)(const struct effect *effect))
{
    struct instruction instruction;
    instruction_begin(&instruction, 4);
    decode_plain(word, &instruction);
    for (unsigned i = 0; i < instruction.effect_count; i++)
        if (wanted(&instruction.effects[i]))
            return true;
    return false;
}

/* Whether the straight run of code that leads to `address` has such an effect. */
static bool run_has_effect(const struct code *code, uint64_t address,
                           bool (*wanted)(const struct effect *effect))
{
    for (unsigned back = 1; back <= LOOK_BACK; back++) {
        const uint32_t word = code_read(code, address - 4 * back, 4);
        if (is_branch(word))
            return false;
        if (has_effect(word, wanted))
            return true;
    }
    return false;
}

static bool pops_stack(const struct effect *effect)
{
    return effect->kind == EFFECT_ADD && effect->reg == A64_SP && effect->base == A64_SP &&
           effect->offset > 0;
}

static bool loads_link(const struct effect *effect)
{
    return effect->kind == EFFECT_LOAD && effect->reg == A64_LR && effect->base == A64_SP;
}

static bool saves_link(const struct effect *effect)
{
    return effect->kind == EFFECT_STORE && effect->reg == A64_LR && effect->base == A64_SP;
}

/* BR serves for jump tables and for tail calls. The instructions before it tell which. */
static void decode_indirect_jump(const struct code *code, uint64_t address, unsigned reg,
                                 struct instruction *instruction)
{
    const uint32_t before = code_read(code, address - 4, 4);
    const bool adds_table_entry = (before & 0xff000000) == 0x8b000000 && rd_of(before) == reg;
    if (adds_table_entry) {
        instruction->flow = FLOW_SWITCH;
        return;
    }
    if (reg == 17 && code_read(code, address - 16, 4) == plt_header_push)
        instruction_effect(instruction, EFFECT_ADD, A64_SP, A64_SP, 16);
    const bool leaves = reg == 16 || reg == 17 || reg == A64_LR || run_has_effect(code, address, pops_stack);
    instruction_leave(instruction, leaves ? FLOW_RETURN : FLOW_INDIRECT, A64_LR);
}

static void decode_branch(const struct code *code, uint64_t address, uint32_t word,
                          struct instruction *instruction)
{
    const struct branch_info branch = a64_classify(address, word);
    if (branch.flow == WAYPOINT_RETURN)
        instruction->return_form = word == 0xd65f03c0 ? RETURN_PLAIN : RETURN_SPECIAL;
    /* After `cmp sp, xN` a condition closes a loop that probes the stack an unknown number of times. */
    if (branch.is_conditional && (code_read(code, address - 4, 4) & 0xffe003ff) == 0xeb2003ff)
        instruction_clobber(instruction, A64_SP);
    if (branch.is_conditional)
        instruction_branch(instruction, branch.target);
    else if (branch.flow == WAYPOINT_CALL)
        instruction_go(instruction, FLOW_CALL, branch.target);
    else if (branch.flow == WAYPOINT_RETURN) /* only a plain RET names its register */
        instruction_leave(instruction, FLOW_RETURN, (word & 0xfffffc1f) == 0xd65f0000 ? rn_of(word) : A64_LR);
    else if (branch.flow == WAYPOINT_JUMP && branch.is_indirect)
        decode_indirect_jump(code, address, rn_of(word), instruction);
    else
        instruction_go(instruction, branch.flow == WAYPOINT_JUMP ? FLOW_JUMP : FLOW_STOP, branch.target);
}

/* A large frame's size is moved into a register a few instructions before sp changes by it. */
static void fold_frame_size(const struct code *code, uint64_t address, struct effect *effect)
{
    for (unsigned back = 1; back <= LOOK_BACK; back++) {
        const uint32_t word = code_read(code, address - 4 * back, 4);
        if (is_branch(word))
            return;
        if ((int32_t)rd_of(word) != effect->offset)
            continue;
        if ((word & 0xffe00000) == 0xd2800000) { /* MOVZ */
            const int32_t size = bit_field(word, 5, 16);
            *effect = (struct effect){EFFECT_ADD, A64_SP, A64_SP,
                                      effect->kind == EFFECT_ADD_REGISTER ? size : -size};
        }
        return;
    }
}

void a64_decode(const struct code *code, uint64_t address, struct instruction *instruction)
{
    const uint32_t word = code_read(code, address, 4);
    instruction_begin(instruction, 4);
    if (is_branch(word))
        decode_branch(code, address, word, instruction);
    else if ((word & 0xff000000) == 0xd4000000)
        instruction->flow = (word & 0xffe0001f) == 0xd4000001 ? FLOW_SYSCALL : FLOW_STOP;
    else if (word != shadow_stack_pop ||
             !run_has_effect(code, address, loads_link)) /* else: the same value */
        decode_plain(word, instruction);
    if ((word & 0xbfe0ffff) == 0x8b2063ff && rm_of(word) != ZERO_REGISTER) /* ADD or SUB sp, sp, xN */
        fold_frame_size(code, address, &instruction->effects[0]);
}

bool a64_follows_call(const struct code *code, uint64_t address, uint64_t *target)
{
    const uint32_t word = code_read(code, address - 4, 4);
    const bool is_direct = (word & 0xfc000000) == 0x94000000;
    *target = is_direct ? address - 4 + 4 * sign_extend(word, 26) : 0;
    return address % 4 == 0 && (is_direct || (word & 0xfefff000) == 0xd63f0000);
}

bool a64_find_prologue(const struct code *code, uint64_t address, uint64_t floor, uint64_t *start)
{
    do {
        if (address < floor || address - floor < 4)
            return false;
        address -= 4;
    } while (!has_effect(code_read(code, address, 4), saves_link));
    for (unsigned back = 0; back < LOOK_BACK && address - floor >= 4; back++, address -= 4) {
        const uint32_t word = code_read(code, address - 4, 4);
        if (is_branch(word) || word >> 16 == 0 || word >> 24 == 0xd4)
            break;
    }
    *start = address;
    return true;
}

bool a64_builds_record(const struct code *code, uint64_t start, uint64_t end)
{
    int64_t pair = -1; /* from sp */
    for (uint64_t address = start; address < end; address += 4) {
        const uint32_t word = code_read(code, address, 4);
        if ((word & 0xff407fff) == 0xa9007bfd) /* stp x29, x30, [sp, #N], which may write back */
            pair = word & BIT(23) ? 0 : sign_extend(word >> 15, 7) * 8;
        else if ((word & 0xffc003ff) == 0x910003fd && pair >= 0) /* add x29, sp, #N */
            return (int64_t)bit_field(word, 10, 12) == pair;
    }
    return false;
}
