/* The DWARF stack machine, without the operations that CFI may not use. */
#include "base/macros.h"
#include "decode/unwind/cfi.h"

#include <dwarf.h>

struct evaluation {
    const struct cfi_machine *machine;
    struct cursor code; /* failed by a stack that overflows or runs empty, too */
    unsigned bits;
    size_t depth;
    uint64_t stack[CFI_MAX_EXPRESSION_DEPTH];
};

static void push(struct evaluation *evaluation, uint64_t value)
{
    if (evaluation->depth == CFI_MAX_EXPRESSION_DEPTH)
        cursor_fail(&evaluation->code);
    else
        evaluation->stack[evaluation->depth++] = bit_field(value, 0, evaluation->bits);
}

static uint64_t pick(struct evaluation *evaluation, size_t index)
{
    if (index < evaluation->depth)
        return evaluation->stack[evaluation->depth - 1 - index];
    cursor_fail(&evaluation->code);
    return 0;
}

static uint64_t pop(struct evaluation *evaluation)
{
    const uint64_t value = pick(evaluation, 0);
    evaluation->depth -= evaluation->depth > 0;
    return value;
}

static enum status push_register(struct evaluation *evaluation, uint64_t number, bool has_offset)
{
    const struct cfi_machine *machine = evaluation->machine;
    const unsigned reg = register_from_dwarf(machine->abi, number);
    if (reg == NO_REGISTER || !(machine->known & BIT(reg)))
        return STATUS_UNSUPPORTED;
    push(evaluation, machine->registers[reg] + (has_offset ? cursor_sleb(&evaluation->code) : 0));
    return STATUS_OK;
}

static enum status dereference(struct evaluation *evaluation, unsigned size)
{
    const struct cfi_machine *machine = evaluation->machine;
    const uint64_t address = pop(evaluation);
    uint64_t value;
    if (size == 0 || size > machine->abi->word_size || evaluation->code.failed)
        return STATUS_CORRUPT;
    if (!machine->read_word(machine->context, address, &value))
        return STATUS_NOT_FOUND;
    push(evaluation, bit_field(value, 0, 8 * size));
    return STATUS_OK;
}

static void jump(struct evaluation *evaluation, bool is_taken)
{
    const int64_t distance = sign_extend(cursor_u16(&evaluation->code), 16);
    if (is_taken)
        cursor_seek(&evaluation->code, evaluation->code.at + distance);
}

/* Moves the top of the stack below the next `count` entries. */
static void sink(struct evaluation *evaluation, size_t count)
{
    const uint64_t top = pick(evaluation, 0);
    pick(evaluation, count);
    if (evaluation->code.failed)
        return;
    uint64_t *lowest = &evaluation->stack[evaluation->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof *lowest);
    *lowest = top;
}

static bool compare(uint8_t opcode, int64_t a, int64_t b)
{
    return (a < b && (opcode == DW_OP_lt || opcode == DW_OP_le || opcode == DW_OP_ne)) ||
           (a > b && (opcode == DW_OP_gt || opcode == DW_OP_ge || opcode == DW_OP_ne)) ||
           (a == b && (opcode == DW_OP_eq || opcode == DW_OP_le || opcode == DW_OP_ge));
}

static uint64_t combine(uint8_t opcode, uint64_t a, uint64_t b, unsigned bits)
{
    const int64_t signed_a = sign_extend(a, bits);
    const int64_t signed_b = sign_extend(b, bits);
    switch (opcode) {
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_xor:
        return a ^ b;
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_div:
        return signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
    case DW_OP_mod:
        return a % b;
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_shra:
        return signed_a >> MIN_OF(b, 63);
    default:
        return compare(opcode, signed_a, signed_b);
    }
}

static enum status run_arithmetic(struct evaluation *evaluation, uint8_t opcode)
{
    const uint64_t top = pop(evaluation);
    uint64_t result;
    if (opcode == DW_OP_abs)
        result = sign_extend(top, evaluation->bits) < 0 ? -top : top;
    else if (opcode == DW_OP_neg)
        result = -top;
    else if (opcode == DW_OP_not)
        result = ~top;
    else if (opcode == DW_OP_plus_uconst)
        result = top + cursor_uleb(&evaluation->code);
    else if (top == 0 && (opcode == DW_OP_div || opcode == DW_OP_mod))
        return STATUS_CORRUPT;
    else if (opcode >= DW_OP_and && opcode <= DW_OP_ne)
        result = combine(opcode, pop(evaluation), top, evaluation->bits);
    else
        return STATUS_UNSUPPORTED;
    push(evaluation, result);
    return STATUS_OK;
}

static enum status run_named(struct evaluation *evaluation, uint8_t opcode)
{
    struct cursor *code = &evaluation->code;
    switch (opcode) {
    case DW_OP_nop:
        break;
    case DW_OP_constu:
    case DW_OP_consts:
        push(evaluation, cursor_leb128(code, opcode == DW_OP_consts));
        break;
    case DW_OP_dup:
    case DW_OP_over:
        push(evaluation, pick(evaluation, opcode == DW_OP_over));
        break;
    case DW_OP_pick:
        push(evaluation, pick(evaluation, cursor_u8(code)));
        break;
    case DW_OP_drop:
        pop(evaluation);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        sink(evaluation, opcode == DW_OP_rot ? 2 : 1);
        break;
    case DW_OP_skip:
    case DW_OP_bra:
        jump(evaluation, opcode == DW_OP_skip || pop(evaluation));
        break;
    case DW_OP_regx:
    case DW_OP_bregx:
        return push_register(evaluation, cursor_uleb(code), opcode == DW_OP_bregx);
    case DW_OP_deref:
        return dereference(evaluation, evaluation->bits / 8);
    case DW_OP_deref_size:
        return dereference(evaluation, cursor_u8(code));
    default:
        return run_arithmetic(evaluation, opcode);
    }
    return STATUS_OK;
}

static enum status run_operation(struct evaluation *evaluation, uint8_t opcode)
{
    if (opcode >= DW_OP_reg0 && opcode <= DW_OP_breg31)
        return push_register(evaluation, (opcode - DW_OP_reg0) % 32, opcode >= DW_OP_breg0);
    if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31) {
        push(evaluation, opcode - DW_OP_lit0);
    } else if (opcode >= DW_OP_const1u && opcode <= DW_OP_const8s) { /* unsigned and signed, by size */
        const unsigned size = opcode <= DW_OP_const1s   ? 1
                              : opcode <= DW_OP_const2s ? 2
                              : opcode <= DW_OP_const4s ? 4
                                                        : 8;
        const uint64_t value = cursor_uint(&evaluation->code, size);
        push(evaluation, (opcode - DW_OP_const1u) % 2 ? (uint64_t)sign_extend(value, 8 * size) : value);
    } else {
        return run_named(evaluation, opcode);
    }
    return STATUS_OK;
}

enum status cfi_evaluate(const struct cfi_machine *machine, struct bytes table, uint64_t offset,
                         const uint64_t *initial, uint64_t *result)
{
    struct cursor block = cursor_at(table, offset);
    struct evaluation evaluation = {.machine = machine, .bits = 8 * machine->abi->word_size};
    evaluation.code = cursor_split(&block, cursor_uleb(&block));
    if (initial)
        push(&evaluation, *initial);
    for (unsigned steps = 0; cursor_left(&evaluation.code); steps++) {
        if (steps == CFI_MAX_EXPRESSION_STEPS)
            return STATUS_LIMIT;
        TRY(run_operation(&evaluation, cursor_u8(&evaluation.code)));
    }
    *result = pop(&evaluation);
    return evaluation.code.failed ? STATUS_CORRUPT : STATUS_OK;
}
