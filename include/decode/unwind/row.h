/* How to find a caller's registers at one address, whether CFI, exidx or the code itself says so. */
#pragma once

#include "arch/frames.h"

enum recovery_kind {
    RECOVER_SAME,
    RECOVER_UNDEFINED,
    RECOVER_AT_OFFSET, /* in memory at the CFA + value */
    RECOVER_IS_OFFSET, /* the CFA + value */
    RECOVER_REGISTER,  /* in the register numbered `value` */
    /* For these two, `value` is the place of a counted DWARF expression in the row's table. */
    RECOVER_AT_EXPRESSION,
    RECOVER_IS_EXPRESSION,
};

struct recovery {
    enum recovery_kind kind;
    int32_t value;
};

struct row {
    /* The canonical frame address, which is the caller's stack pointer. */
    bool cfa_is_expression;
    uint8_t cfa_register;
    int32_t cfa_offset;
    int32_t cfa_expression;

    uint8_t return_register;
    bool is_signal_frame;
    struct bytes table;
    struct recovery registers[FRAME_REGISTERS];
};

/* The row of a function's first instruction, before any return address is pushed. */
static inline struct row row_at_entry(const struct frame_abi *abi)
{
    return (struct row){.cfa_register = abi->sp, .return_register = abi->link};
}

/* The addresses that a table's entry covers. */
struct extent {
    uint64_t start;
    uint64_t end;
};

/* Our number for a DWARF register, or NO_REGISTER for one that no unwinding depends on. */
static inline unsigned register_from_dwarf(const struct frame_abi *abi, uint64_t number)
{
    if (number <= abi->pc)
        return number;
    return number == abi->vector_granule ? FRAME_VECTOR_GRANULE : NO_REGISTER;
}
