#include "arch/x86_64/instructions.h"

#include "base/macros.h"

enum {
    WORD = 8,
    DIRECT_CALL_SIZE = 5,
    LONGEST_CALL = 7,  /* without prefixes */
    PROLOGUE_DELAY = 6 /* instructions that may come before a function's first push */
};

static unsigned dwarf_number(unsigned encoded)
{
    static const uint8_t low[] = {X64_RAX, X64_RCX, X64_RDX, X64_RBX, X64_RSP, X64_RBP, X64_RSI, X64_RDI};
    return encoded < COUNT_OF(low) ? low[encoded] : encoded;
}

static void move_stack(struct instruction *instruction, int64_t bytes)
{
    instruction_effect(instruction, EFFECT_ADD, X64_RSP, X64_RSP, bytes);
}

static void pop(struct instruction *instruction, unsigned reg)
{
    instruction_effect(instruction, EFFECT_LOAD, reg, X64_RSP, 0);
    move_stack(instruction, WORD);
}

static void leave_by(struct instruction *instruction, enum flow flow)
{
    pop(instruction, X64_RIP);
    instruction_leave(instruction, flow, X64_RIP);
}

/* MOV between a register and a register or memory, and LEA. */
static void decode_move(const struct x64_fields *fields, struct instruction *instruction)
{
    const unsigned reg = dwarf_number(fields->reg);
    const unsigned rm = dwarf_number(fields->rm);
    /* A narrow copy is taken for a whole one, which is true of the small constants that we follow. */
    const bool is_plain = !fields->is_memory || (fields->is_wide && fields->has_base && !fields->has_index);
    const bool reads_rm = fields->opcode != 0x89;
    const bool copies = !fields->is_memory || fields->opcode == 0x8d;
    if (is_plain && reads_rm)
        instruction_effect(instruction, copies ? EFFECT_ADD : EFFECT_LOAD, reg, rm, fields->displacement);
    else if (is_plain && copies)
        instruction_effect(instruction, EFFECT_ADD, rm, reg, 0);
    else if (is_plain)
        instruction_effect(instruction, EFFECT_STORE, reg, rm, fields->displacement);
    else if (reads_rm || copies)
        instruction_clobber(instruction, reads_rm ? reg : rm);
}

/* ADD, OR, ADC, SBB, AND, SUB, XOR and CMP, in that order. */
static void decode_arithmetic(const struct x64_fields *fields, struct instruction *instruction)
{
    const bool is_immediate = fields->opcode >= 0x80;
    const unsigned operation = (is_immediate ? fields->reg : fields->opcode >> 3) & 7;
    const bool writes_reg = !is_immediate && fields->opcode & 2;
    const unsigned destination = dwarf_number(writes_reg ? fields->reg : fields->rm);
    if (operation == 7 || (fields->is_memory && !writes_reg))
        return;
    if (operation == 6 && !is_immediate && !fields->is_memory && fields->reg == fields->rm)
        instruction_effect(instruction, EFFECT_CONSTANT, destination, 0, 0);
    else if (is_immediate && fields->is_wide && (operation == 0 || operation == 5))
        instruction_effect(instruction, EFFECT_ADD, destination, destination,
                           operation ? -fields->immediate : fields->immediate);
    else
        instruction_clobber(instruction, destination);
}

/* Jump tables, PLT entries and tail calls share this instruction. What comes before it tells which. */
static void decode_indirect_jump(const struct code *code, uint64_t address, const struct x64_fields *fields,
                                 struct instruction *instruction)
{
    const uint32_t last_four = code_read(code, address - 4, 4);
    const bool adds_table_entry = (last_four & 0xc0fffa00) == 0xc0014800;
    const bool ends_epilogue =
        last_four >> 24 == 0x5b || last_four >> 26 == 0x17 || last_four << 8 == 0xc4834800;
    const bool through_got = fields->is_memory && !fields->has_base;
    if (fields->has_index || (!fields->is_memory && adds_table_entry)) {
        instruction->flow = FLOW_SWITCH;
        return;
    }
    if (through_got && code_read(code, address - 6, 2) == 0x35ff) /* the PLT's header: two words are pushed */
        move_stack(instruction, 2 * WORD);
    leave_by(instruction, through_got || ends_epilogue ? FLOW_RETURN : FLOW_INDIRECT);
}

static void decode_group_5(const struct code *code, uint64_t address, const struct x64_fields *fields,
                           struct instruction *instruction)
{
    const unsigned operation = fields->reg & 7;
    if (operation == 2)
        instruction->flow = FLOW_CALL;
    else if (operation == 4)
        decode_indirect_jump(code, address, fields, instruction);
    else if (operation == 6)
        move_stack(instruction, -WORD);
    else if (operation > 1)
        instruction->flow = FLOW_STOP;
}

static void decode_single_opcode(const struct code *code, uint64_t address, const struct x64_fields *fields,
                                 struct instruction *instruction)
{
    const uint64_t target = address + fields->size + fields->immediate;
    switch (fields->opcode) {
    case 0x68:
    case 0x6a:
    case 0x9c:
        move_stack(instruction, -WORD);
        break;
    case 0x8f:
    case 0x9d:
        move_stack(instruction, WORD);
        break;
    case 0x89:
    case 0x8b:
    case 0x8d:
        decode_move(fields, instruction);
        break;
    case 0xb0: /* mov al, which musl's system calls use after clearing eax */
        instruction_effect(instruction, EFFECT_CONSTANT, dwarf_number(fields->rm), 0,
                           fields->immediate & 0xff);
        break;
    case 0xc2:
    case 0xc3:
        leave_by(instruction, FLOW_RETURN);
        instruction->return_form = RETURN_PLAIN;
        move_stack(instruction, fields->immediate);
        break;
    case 0xc9:
        instruction_effect(instruction, EFFECT_ADD, X64_RSP, X64_RBP, 0);
        pop(instruction, X64_RBP);
        break;
    case 0xe8:
        instruction_go(instruction, FLOW_CALL, target);
        break;
    case 0xe9:
    case 0xeb:
        instruction_go(instruction, FLOW_JUMP, target);
        break;
    case 0xff:
        decode_group_5(code, address, fields, instruction);
        break;
    case 0xc8:
    case 0xca:
    case 0xcb:
    case 0xcc:
    case 0xcf:
    case 0xf4:
        instruction->flow = FLOW_STOP;
        break;
    default:
        break;
    }
}

static void decode_one_byte(const struct code *code, uint64_t address, const struct x64_fields *fields,
                            struct instruction *instruction)
{
    const uint8_t opcode = fields->opcode;
    if (opcode == 0 && fields->size == 2 && code_read(code, address, 2) == 0) {
        instruction->flow = FLOW_STOP;
    } else if ((opcode < 0x40 && (opcode & 5) == 1) || opcode == 0x81 || opcode == 0x83) {
        decode_arithmetic(fields, instruction);
    } else if (opcode >> 3 == 0x50 >> 3) {
        instruction_effect(instruction, EFFECT_STORE, dwarf_number(fields->rm), X64_RSP, -WORD);
        move_stack(instruction, -WORD);
    } else if (opcode >> 3 == 0x58 >> 3) {
        pop(instruction, dwarf_number(fields->rm));
    } else if (opcode >> 4 == 7 || opcode >> 2 == 0xe0 >> 2) {
        instruction_branch(instruction, address + fields->size + fields->immediate);
    } else if (opcode >> 3 == 0xb8 >> 3) {
        instruction_effect(instruction, EFFECT_CONSTANT, dwarf_number(fields->rm), 0, fields->immediate);
    } else {
        decode_single_opcode(code, address, fields, instruction);
    }
}

void x64_decode(const struct code *code, uint64_t address, struct instruction *instruction)
{
    struct x64_fields fields;
    const bool is_valid = x64_split(code_at(code, address), &fields);
    const bool is_two_byte = fields.map == 1 && !fields.is_vector;
    instruction_begin(instruction, fields.size);
    if (!is_valid || (is_two_byte && (fields.opcode == 0x0b || fields.opcode == 0xb9)))
        instruction->flow = FLOW_STOP;
    else if (fields.map == 0 && !fields.is_vector)
        decode_one_byte(code, address, &fields, instruction);
    else if (is_two_byte && fields.opcode == 0x05)
        instruction->flow = FLOW_SYSCALL;
    else if (is_two_byte && fields.opcode >> 4 == 8)
        instruction_branch(instruction, address + fields.size + fields.immediate);
}

bool x64_follows_call(const struct code *code, uint64_t address, uint64_t *target)
{
    const size_t longest = MIN_OF(address - code->address, LONGEST_CALL);
    struct cursor before = code_at(code, address - longest);
    const uint64_t bytes = cursor_uint(&before, longest);
    *target = 0;
    for (unsigned size = 2; size <= longest; size++) {
        const uint64_t call = bytes >> 8 * (longest - size);
        const uint8_t opcode = bit_field(call, 0, 8);
        if (opcode == 0xe8 && size == DIRECT_CALL_SIZE) {
            *target = address + sign_extend(call >> 8, 32);
            return true;
        }
        if (opcode != 0xff || bit_field(call, 8 + 3, 3) != 2)
            continue;
        struct instruction instruction;
        x64_decode(code, address - size, &instruction);
        if (instruction.flow == FLOW_CALL && instruction.size == size)
            return true;
    }
    return false;
}

/* Whether the bytes before `address` may be a function's last instruction, or padding. */
static bool follows_function(const struct code *code, uint64_t address)
{
    static const struct {
        uint8_t size;
        uint32_t mask;
        uint32_t first_bytes;
    } endings[] = {
        {1, 0xff, 0x90},         {1, 0xff, 0xcc},     {1, 0xff, 0xf4},         {2, 0xff, 0xeb},
        {2, 0xf8ff, 0xe0ff},     {2, 0xffff, 0x0b0f}, {3, 0xffffff, 0x001f0f}, {4, 0xffffff, 0x401f0f},
        {5, 0xffffff, 0x441f0f}, {5, 0xfe, 0xe8},     {7, 0xffffff, 0x801f0f}, {8, 0xffffff, 0x841f0f},
    };
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if ((code_read(code, address - endings[i].size, 4) & endings[i].mask) == endings[i].first_bytes)
            return true;
    const uint32_t last_two = code_read(code, address - 2, 2);
    return last_two >> 8 == 0xc3 && last_two != 0xc389; /* RET, and not a move to rbx */
}

static bool soon_grows_stack(const struct code *code, uint64_t address)
{
    struct instruction instruction;
    for (unsigned count = 0; count < PROLOGUE_DELAY; count++, address += instruction.size) {
        x64_decode(code, address, &instruction);
        if (instruction.flow != FLOW_NEXT && !instruction.skip)
            return false;
        for (unsigned i = 0; i < instruction.effect_count; i++)
            if (instruction.effects[i].reg == X64_RSP)
                return instruction.effects[i].kind == EFFECT_ADD && instruction.effects[i].offset < 0;
    }
    return false;
}

bool x64_find_prologue(const struct code *code, uint64_t address, uint64_t floor, uint64_t *start)
{
    while (address-- > floor) {
        *start = address;
        if (follows_function(code, address) && soon_grows_stack(code, address))
            return true;
    }
    return false;
}
