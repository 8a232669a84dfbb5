/* x86-64 code, as far as it bears on call frames. */
#pragma once

#include "arch/instruction.h"

/* DWARF's numbers. */
enum {
    X64_RAX,
    X64_RDX,
    X64_RCX,
    X64_RBX,
    X64_RSI,
    X64_RDI,
    X64_RBP,
    X64_RSP,
    X64_RIP = 16
};

/* One instruction, split into its fields. Registers have the encoding's numbers, 0 to 15. */
struct x64_fields {
    uint8_t size;
    uint8_t map; /* 0 for one-byte opcodes, 1 after 0F, 2 after 0F 38, 3 after 0F 3A */
    uint8_t opcode;
    bool is_vector; /* VEX or EVEX */
    bool is_wide;   /* REX.W */
    bool is_memory;
    bool has_index;
    bool has_base;
    uint8_t reg;
    uint8_t rm; /* the register, the base, or the register in the opcode's low bits */
    int32_t displacement;
    int64_t immediate;
};

/* False when the bytes are no instruction. */
bool x64_split(struct cursor code, struct x64_fields *fields);

/* These are the functions of `struct frame_abi`. */
void x64_decode(const struct code *code, uint64_t address, struct instruction *instruction);
bool x64_follows_call(const struct code *code, uint64_t address, uint64_t *target);
bool x64_find_prologue(const struct code *code, uint64_t address, uint64_t floor, uint64_t *start);
