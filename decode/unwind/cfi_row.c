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

/* Runs what most of a table is: advances, the frame's new size, and where a register is saved, all with
 * operands of one byte. It calls nothing, so that its state can stay in registers. */
static void run_short_instructions(struct program *program, uint64_t address)
{
    enum {
        CLASS_MASK = 0xc0,
        LONG_OPERAND = 0x80 << 8, /* set when the LEB128 number after the opcode goes on */
        MOVE_MASK = LONG_OPERAND << 8 | 0xff << 8 | CLASS_MASK,
        MOVE = DW_CFA_def_cfa_offset << 8 | DW_CFA_advance_loc /* what a push or a pop gives */
    };
    const struct frame_abi *abi = program->table->abi;
    const uint64_t code_alignment = program->entry->common.code_alignment;
    const int64_t data_alignment = program->entry->common.data_alignment;
    struct row *row = program->row;
    struct cursor code = program->code;
    uint64_t location = program->location;
    while (cursor_left(&code) >= sizeof(uint32_t) && location <= address) {
        struct cursor ahead = code;
        const uint32_t bytes = cursor_u32(&ahead);
        const unsigned opcode = bit_field(bytes, 0, 8);
        const unsigned operand = bit_field(bytes, 0, 6);
        if ((bytes & MOVE_MASK) == MOVE) {
            location += operand * code_alignment;
            if (location <= address)
                row->cfa_offset = (int32_t)bit_field(bytes, 16, 7);
            cursor_skip(&code, 3);
        } else if ((bytes & (LONG_OPERAND | CLASS_MASK)) == DW_CFA_offset &&
                   data_alignment == (int8_t)data_alignment) {
            const int32_t offset = (int32_t)bit_field(bytes, 8, 7) * (int8_t)data_alignment;
            set_recovery(program, register_from_dwarf(abi, operand),
                         (struct recovery){RECOVER_AT_OFFSET, offset});
            cursor_skip(&code, 2);
        } else if ((opcode & CLASS_MASK) == DW_CFA_advance_loc) {
            location += operand * code_alignment;
            cursor_skip(&code, 1);
        } else if ((bytes & (LONG_OPERAND | 0xff)) == DW_CFA_def_cfa_offset) {
            row->cfa_offset = (int32_t)bit_field(bytes, 8, 7);
            cursor_skip(&code, 2);
        } else if (opcode == DW_CFA_advance_loc1 || opcode == DW_CFA_advance_loc2) {
            const unsigned size = opcode - DW_CFA_advance_loc1 + 1;
            location += bit_field(bytes, 8, 8 * size) * code_alignment;
            cursor_skip(&code, 1 + size);
        } else if ((opcode & CLASS_MASK) == DW_CFA_restore) {
            restore(program, register_from_dwarf(abi, operand));
            cursor_skip(&code, 1);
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
    for (;;) {
        run_short_instructions(program, address);
        if (!cursor_left(&program->code) || program->location > address)
            return program->code.failed ? STATUS_CORRUPT : STATUS_OK;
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
}

/* Gives the program its initial row, and starts its own row from that. */
static enum status run_common_part(struct program *program, struct cfi_table *table)
{
    const struct cfi_common *common = &program->entry->common;
    struct row *row = program->row;
    struct cfi_initial_row *initial = &table->initial_rows[table->initial_rows[0].place != common->place];
    if (initial->place == common->place) {
        *row = initial->row;
    } else {
        *row = row_at_entry(table->abi);
        row->return_register = register_from_dwarf(table->abi, common->return_register);
        row->is_signal_frame = common->is_signal_frame;
        row->table = table->frames.bytes;
        if (row->return_register == NO_REGISTER)
            return STATUS_UNSUPPORTED;
        TRY(run(program, common->initial_instructions, UINT64_MAX));
        initial = &table->initial_rows[table->initial_row_count++ % COUNT_OF(table->initial_rows)];
        /* A CIE that leaves a state remembered must be run for each FDE. */
        initial->place = program->depth ? 0 : common->place;
        initial->row = *row;
    }
    program->initial = &initial->row;
    return STATUS_OK;
}

enum status cfi_row(struct cfi_table *table, const struct cfi_entry *entry, uint64_t address, struct row *row)
{
    struct program program; /* not zeroed: the remembered rows are large, and rarely used */
    program.table = table;
    program.entry = entry;
    program.row = row;
    program.initial = NULL;
    program.depth = 0;
    TRY(run_common_part(&program, table));
    return run(&program, entry->instructions, address);
}
