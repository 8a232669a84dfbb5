/* Runs an FDE's instructions up to an address. */
#include "base/macros.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/unwind/cfi.h"

#include <dwarf.h>

/* We strip every return address, so whether and how it is signed does not matter. */
enum {
    CFA_SET_RA_STATE = 0x2b,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_NEGATE_RA_STATE = 0x2d
};

struct program {
    const struct cfi_table *table;
    const struct cfi_entry *entry;
    struct cursor code;
    uint64_t location;
    struct row *row;
    const struct row *initial; /* NULL while the CIE's instructions run */
    size_t depth;
    struct row remembered[CFI_MAX_REMEMBERED_STATES];
};

static int32_t narrowed(struct program *program, int64_t value)
{
    if (value != (int32_t)value)
        cursor_fail(&program->code);
    return value;
}

static inline int32_t read_factored(struct program *program, bool is_signed)
{
    const int32_t factor =
        narrowed(program, is_signed ? cursor_sleb(&program->code) : (int64_t)cursor_uleb(&program->code));
    return narrowed(program, (int64_t)factor * narrowed(program, program->entry->common.data_alignment));
}

static unsigned read_register(struct program *program)
{
    return register_from_dwarf(program->table->abi, cursor_uleb(&program->code));
}

static int32_t skip_expression(struct program *program)
{
    const int32_t place = narrowed(program, program->code.at);
    cursor_skip(&program->code, cursor_uleb(&program->code));
    return place;
}

static void set_recovery(struct program *program, unsigned reg, struct recovery recovery)
{
    if (reg != NO_REGISTER)
        program->row->registers[reg] = recovery;
}

static void restore(struct program *program, unsigned reg)
{
    if (reg != NO_REGISTER)
        program->row->registers[reg] =
            program->initial ? program->initial->registers[reg] : (struct recovery){RECOVER_SAME, 0};
}

static enum status run_register_instruction(struct program *program, uint8_t opcode)
{
    const unsigned reg = read_register(program);
    struct recovery recovery = {RECOVER_SAME, 0};
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        recovery =
            (struct recovery){RECOVER_AT_OFFSET, read_factored(program, opcode != DW_CFA_offset_extended)};
        break;
    case DW_CFA_GNU_negative_offset_extended:
        recovery =
            (struct recovery){RECOVER_AT_OFFSET, narrowed(program, -(int64_t)read_factored(program, false))};
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        recovery = (struct recovery){RECOVER_IS_OFFSET, read_factored(program, opcode != DW_CFA_val_offset)};
        break;
    case DW_CFA_register:
        recovery = (struct recovery){RECOVER_REGISTER, read_register(program)};
        break;
    case DW_CFA_expression:
        recovery = (struct recovery){RECOVER_AT_EXPRESSION, skip_expression(program)};
        break;
    case DW_CFA_val_expression:
        recovery = (struct recovery){RECOVER_IS_EXPRESSION, skip_expression(program)};
        break;
    case DW_CFA_undefined:
        recovery.kind = RECOVER_UNDEFINED;
        break;
    case DW_CFA_same_value:
        break;
    case DW_CFA_restore_extended:
        restore(program, reg);
        return STATUS_OK;
    default:
        return STATUS_UNSUPPORTED;
    }
    set_recovery(program, reg, recovery);
    return STATUS_OK;
}

static inline void define_cfa(struct program *program, uint8_t opcode)
{
    struct row *row = program->row;
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_register) {
        row->cfa_register = read_register(program);
        row->cfa_is_expression = false;
    }
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        row->cfa_offset = narrowed(program, cursor_uleb(&program->code));
    else if (opcode != DW_CFA_def_cfa_register)
        row->cfa_offset = read_factored(program, true);
}

static enum status run_extended_instruction(struct program *program, uint8_t opcode)
{
    const struct cfi_table *table = program->table;
    switch (opcode) {
    case DW_CFA_nop:
    case CFA_NEGATE_RA_STATE:
    case CFA_NEGATE_RA_STATE_WITH_PC:
        return STATUS_OK;
    case CFA_SET_RA_STATE:
        cursor_uleb(&program->code);
        cursor_sleb(&program->code);
        return STATUS_OK;
    case DW_CFA_GNU_args_size:
        cursor_uleb(&program->code);
        return STATUS_OK;
    case DW_CFA_set_loc:
        program->location = cfi_read_pointer(&program->code, &table->frames,
                                             program->entry->common.pointer_encoding, table->abi->word_size);
        return STATUS_OK;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        program->location += cursor_uint(&program->code, BIT(opcode - DW_CFA_advance_loc1)) *
                             program->entry->common.code_alignment;
        return STATUS_OK;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        define_cfa(program, opcode);
        return STATUS_OK;
    case DW_CFA_def_cfa_expression:
        program->row->cfa_is_expression = true;
        program->row->cfa_expression = skip_expression(program);
        return STATUS_OK;
    case DW_CFA_remember_state:
        if (program->depth == CFI_MAX_REMEMBERED_STATES)
            return STATUS_LIMIT;
        program->remembered[program->depth++] = *program->row;
        return STATUS_OK;
    case DW_CFA_restore_state:
        if (program->depth == 0)
            return STATUS_CORRUPT;
        *program->row = program->remembered[--program->depth];
        return STATUS_OK;
    default:
        return run_register_instruction(program, opcode);
    }
}

/* Runs what most of a table is: for each push and pop, a short advance and the frame's new size, and where a
 * push saves a register. */
static void run_stack_moves(struct program *program, uint64_t address)
{
    enum {
        MOVE_SIZE = 3,
        MOVE_MASK = 0x80ffc0,
        MOVE = DW_CFA_def_cfa_offset << 8 | DW_CFA_advance_loc,
        SAVE_SIZE = 2,
        SAVE_MASK = 0x80c0
    };
    const struct cfi_common *common = &program->entry->common;
    struct cursor code = program->code;
    uint64_t location = program->location;
    while (cursor_left(&code) >= sizeof(uint32_t)) {
        struct cursor ahead = code;
        const uint32_t bytes = cursor_u32(&ahead);
        const uint64_t next = location + bit_field(bytes, 0, 6) * common->code_alignment;
        if ((bytes & MOVE_MASK) == MOVE && next <= address) {
            location = next;
            program->row->cfa_offset = (int32_t)bit_field(bytes, 16, 7);
            cursor_skip(&code, MOVE_SIZE);
        } else if ((bytes & SAVE_MASK) == DW_CFA_offset &&
                   common->data_alignment == (int8_t)common->data_alignment) {
            const int32_t offset = (int32_t)bit_field(bytes, 8, 7) * (int8_t)common->data_alignment;
            set_recovery(program, register_from_dwarf(program->table->abi, bit_field(bytes, 0, 6)),
                         (struct recovery){RECOVER_AT_OFFSET, offset});
            cursor_skip(&code, SAVE_SIZE);
        } else {
            break;
        }
    }
    program->code.at = code.at;
    program->location = location;
}

static enum status run(struct program *program, struct cursor code, uint64_t address)
{
    const struct frame_abi *abi = program->table->abi;
    program->code = code;
    program->location = program->entry->extent.start;
    while (cursor_left(&program->code) && program->location <= address) {
        run_stack_moves(program, address);
        const uint8_t opcode = cursor_u8(&program->code);
        const unsigned operand = opcode & 0x3f;
        if (opcode - operand == DW_CFA_advance_loc)
            program->location += operand * program->entry->common.code_alignment;
        else if (opcode - operand == DW_CFA_offset)
            set_recovery(program, register_from_dwarf(abi, operand),
                         (struct recovery){RECOVER_AT_OFFSET, read_factored(program, false)});
        else if (opcode - operand == DW_CFA_restore)
            restore(program, register_from_dwarf(abi, operand));
        else
            TRY(run_extended_instruction(program, opcode));
    }
    return program->code.failed ? STATUS_CORRUPT : STATUS_OK;
}

enum status cfi_row(const struct cfi_table *table, const struct cfi_entry *entry, uint64_t address,
                    struct row *row)
{
    *row = row_at_entry(table->abi);
    row->return_register = register_from_dwarf(table->abi, entry->common.return_register);
    row->is_signal_frame = entry->common.is_signal_frame;
    row->table = table->frames.bytes;
    if (row->return_register == NO_REGISTER)
        return STATUS_UNSUPPORTED;

    struct program program; /* not zeroed: the remembered rows are large, and rarely used */
    program.table = table;
    program.entry = entry;
    program.row = row;
    program.initial = NULL;
    program.depth = 0;
    TRY(run(&program, entry->common.initial_instructions, UINT64_MAX));
    const struct row initial = *row;
    program.initial = &initial;
    return run(&program, entry->instructions, address);
}
