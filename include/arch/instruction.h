/* What one instruction does to a call frame, in terms that are the same for every CPU. A decoder reports
 * every change to the stack pointer, and the moves, loads and stores of whole registers. It may leave out
 * other writes: a function that changes a preserved register loads it again before it returns. */
#pragma once

#include "base/cursor.h"

/* Machine code, and the address of its first byte. */
struct code {
    struct bytes bytes;
    uint64_t address;
};

static inline __attribute__((flatten)) struct cursor code_at(const struct code *code, uint64_t address)
{
    return cursor_at(code->bytes, address - code->address);
}

/* The little-endian number of `size` bytes at `address`; 0 outside the code. */
static inline uint32_t code_read(const struct code *code, uint64_t address, size_t size)
{
    struct cursor cursor = code_at(code, address);
    return cursor_uint(&cursor, size);
}

enum effect_kind {
    EFFECT_CLOBBER,      /* reg = something else */
    EFFECT_CONSTANT,     /* reg = offset */
    EFFECT_ADD,          /* reg = base + offset */
    EFFECT_ADD_REGISTER, /* reg = base + the register whose number is `offset` */
    EFFECT_SUB_REGISTER,
    EFFECT_LOAD,  /* reg = the word at base + offset */
    EFFECT_STORE, /* the word at base + offset = reg */
};

/* Registers have their DWARF numbers. */
struct effect {
    uint8_t kind;
    uint8_t reg;
    uint8_t base;
    int32_t offset;
};

enum flow {
    FLOW_NEXT,
    FLOW_JUMP,     /* to `target` */
    FLOW_CALL,     /* of `target`, which is 0 when the call is indirect */
    FLOW_RETURN,   /* to the address in `via`. A sure tail call through a pointer counts as one. */
    FLOW_INDIRECT, /* a tail call or a jump within the function; as a tail call it returns to `via` */
    FLOW_SWITCH,   /* through a jump table. One of its cases usually comes next. */
    FLOW_SYSCALL,
    FLOW_STOP, /* a trap, a jump that we cannot follow, or bytes that are no instruction */
};

/* This tells the instructions of FLOW_RETURN apart. */
enum return_form {
    RETURN_NONE, /* a tail call */
    RETURN_PLAIN,
    RETURN_SPECIAL /* it authenticates its address, or has it in an unusual register */
};

enum {
    MAX_EFFECTS = 18 /* sixteen registers transferred, and the base */
};

struct instruction {
    uint8_t size;
    uint8_t skip; /* when not 0, the instruction is conditional, and control may move on this far instead */
    uint8_t via;
    uint8_t effect_count;
    enum return_form return_form;
    enum flow flow;
    uint64_t target;
    struct effect effects[MAX_EFFECTS]; /* in order, before the flow */
};

static inline void instruction_begin(struct instruction *instruction, uint8_t size)
{
    instruction->size = size;
    instruction->skip = 0;
    instruction->via = 0;
    instruction->effect_count = 0;
    instruction->return_form = RETURN_NONE;
    instruction->flow = FLOW_NEXT;
    instruction->target = 0;
}

static inline void instruction_effect(struct instruction *instruction, enum effect_kind kind, unsigned reg,
                                      unsigned base, int64_t offset)
{
    if (offset != (int32_t)offset)
        kind = EFFECT_CLOBBER;
    instruction->effects[instruction->effect_count++] = (struct effect){kind, reg, base, offset};
}

static inline void instruction_clobber(struct instruction *instruction, unsigned reg)
{
    instruction_effect(instruction, EFFECT_CLOBBER, reg, 0, 0);
}

static inline void instruction_go(struct instruction *instruction, enum flow flow, uint64_t target)
{
    instruction->flow = flow;
    instruction->target = target;
}

static inline void instruction_branch(struct instruction *instruction, uint64_t target)
{
    instruction_go(instruction, FLOW_JUMP, target);
    instruction->skip = instruction->size;
}

static inline void instruction_leave(struct instruction *instruction, enum flow flow, unsigned via)
{
    instruction->flow = flow;
    instruction->via = via;
}
