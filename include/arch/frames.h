/* How each CPU's Linux ABI lays out calls and signal frames: one constant table each. Registers have their
 * DWARF numbers. On 32-bit Arm, bit 0 of a code address says Thumb, as it does in the link register. */
#pragma once

#include "arch/arch.h"
#include "arch/instruction.h"

enum {
    FRAME_REGISTERS = 34, /* arm64 has most: x0 to x30, sp, pc, and the SVE vector granule */
    FRAME_VECTOR_GRANULE = 33,
    MAX_PRESERVED = 12,
    NO_REGISTER = 0xff
};

/* The code that a signal handler returns to, and where the kernel's frame keeps the registers. */
struct signal_trampoline {
    const char *code;
    uint8_t size;
    uint8_t first_size; /* of the first of its two instructions */
    uint16_t context;   /* from the stack pointer to the first register */
};

struct frame_abi {
    uint8_t id; /* its CPU's */
    uint8_t word_size;
    uint8_t sp;
    uint8_t fp;
    uint8_t alternate_fp; /* the second instruction set's, or 0 */
    uint8_t pc;
    uint8_t link;           /* holds the return address; where calls push it, the same as `pc` */
    uint8_t vector_granule; /* DWARF's number for the register kept as FRAME_VECTOR_GRANULE, or 0 */
    uint8_t goroutine;      /* where Go keeps the running one, or 0 */
    uint8_t preserved_count;
    uint8_t preserved[MAX_PRESERVED]; /* what a function gives back: `link`, `fp`, then the others */
    uint64_t data_address_mask;       /* without a pointer's tag */
    uint8_t mode_bit;                 /* of a code address that is in the second instruction set, or 0 */
    uint8_t mode_flag; /* says the same in the status word, which follows `context` and `ptrace` */
    uint8_t
        signed_widths[6]; /* where return addresses are signed: the sizes of address space, widest first */
    bool has_exidx;
    bool has_frame_records; /* `fp` points at the caller's `fp`, and the return address comes next */
    bool has_outlined_code; /* compilers move runs that functions share into helpers */
    bool tables_are_exact;  /* compilers describe every instruction of a prologue and an epilogue */

    uint8_t syscall_number;
    uint8_t syscall_result;
    uint8_t exit_syscall;

    const struct signal_trampoline *trampolines;
    size_t trampoline_count;
    struct register_order context; /* the words of a signal frame's context */
    struct register_order ptrace;  /* the words of NT_PRSTATUS */

    /* Whether a call ends at `address`. Its target is 0 when it is indirect. */
    bool (*follows_call)(const struct code *code, uint64_t address, uint64_t *target);
    /* The rest is NULL for a CPU whose code we do not analyse. */
    void (*decode)(const struct code *code, uint64_t address, struct instruction *instruction);
    /* The nearest place before `address`, and above `floor`, that looks like the start of a prologue. */
    bool (*find_prologue)(const struct code *code, uint64_t address, uint64_t floor, uint64_t *start);
    /* Whether the code from `start` to `end` points `fp` at the pair that it saves. May be NULL. */
    bool (*builds_record)(const struct code *code, uint64_t start, uint64_t end);
    /* A sampled address does not tell its instruction set: this adds the Thumb bit. May be NULL. */
    uint64_t (*with_mode)(const struct code *code, uint64_t address);
};

static inline bool has_link_register(const struct frame_abi *abi)
{
    return abi->link != abi->pc;
}

static inline uint64_t without_mode(const struct frame_abi *abi, uint64_t address)
{
    return address & ~(uint64_t)abi->mode_bit;
}
