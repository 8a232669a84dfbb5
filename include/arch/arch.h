/* Facts about a CPU, as one constant table each. Every table is in every build, and the data chooses
 * among them; only arch_host() depends on the CPU that eprof was built for. */
#pragma once

#include "base/cursor.h"

/* Only arch/ names the others. */
enum arch_id {
    ARCH_UNKNOWN,
    ARCH_LIMIT = 16
};

/* The DWARF number of the register at each place of some layout, or NO_REGISTER. */
struct register_order {
    const uint8_t *numbers;
    uint8_t count;
};

/* The raw events that an architecture defines for all of its cores. A NULL string ends each list. */
struct architectural_events {
    const struct event_run {
        uint16_t first;
        const char *names; /* of consecutive numbers, between spaces; "-" is a gap */
    } * runs;
    const struct event_ratio {
        uint16_t part;
        uint16_t whole;
        const char *unit;
    } * ratios;
    uint16_t cycles;
    uint16_t instructions;
};

struct code;

struct arch {
    uint8_t id;
    const char *name;
    const char *other_names[4]; /* uname's and simpleperf's */
    uint16_t elf_machine;
    uint8_t word_size;
    uint8_t u64_alignment;          /* of a 64-bit field in a structure */
    const struct arch *compat;      /* of a 32-bit task under this CPU's kernel */
    const struct frame_abi *frames; /* NULL for ARCH_UNKNOWN */
    const char *objdump;
    bool has_eprof_build;

    /* Gives the size of the PLT stub at `address` and its GOT slot, or 0 if none starts there. May be NULL.
     */
    unsigned (*decode_plt_stub)(const struct code *code, uint64_t address, uint64_t *slot);
    uint8_t plt_alignment;
    uint32_t got_relocation; /* the type that fills the slots of .plt.got */

    /* These go by the bits of a perf register mask. */
    const char *register_names[64]; /* in lower case; NULL where there is none */
    const char *register_aliases[64];
    struct register_order sampled;
    struct register_order sampled_compat;
    uint64_t upper_halves;       /* of registers that take two bits */
    uint64_t general_registers;  /* any kernel accepts these */
    uint64_t table_registers;    /* unwind tables may name these */
    uint64_t optional_registers; /* tables may name these too, but some CPUs and kernels refuse them */
    uint64_t leaf_registers;     /* these find the leaf's caller beside a frame-pointer chain */
    uint32_t leaf_stack_bytes;   /* that takes some stack too, where calls push the return address */
    uint64_t telling_masks[2];   /* perf asks for these on no other CPU */

    const struct architectural_events *events; /* may be NULL */
    const char *syscalls; /* the names of consecutive numbers from 0, between spaces; "-" is a gap */
    uint8_t code_breakpoint_length;
    bool ignores_precise_level;
    bool has_coresight;
};

/* None of these gives NULL: what is not known is ARCH_UNKNOWN's table. */
const struct arch *arch_by_id(uint64_t id);
/* Gives the first CPU with a name that `name` starts with, as aarch64, armv7l and i686 do. */
const struct arch *arch_by_name(const char *name);
const struct arch *arch_by_elf_machine(uint16_t machine);
const struct arch *arch_by_register_mask(uint64_t mask);
const struct arch *arch_host(void);
/* As in the call's manual page; none for a number that is not known. */
struct bytes arch_syscall_name(const struct arch *arch, uint64_t number);
/* The bits that pointer authentication may set in a user code address on the running CPU, or 0. */
uint64_t arch_host_pac_mask(void);
/* The counter that stamps hardware trace, and its rate in Hz; both 0 where it cannot be read. */
uint64_t arch_host_counter(uint64_t *rate);
/* Sets what a trapped system call returns, given the last argument of a handler for SIGSYS. */
void arch_host_set_call_result(void *signal_context, long result);
/* The name of the Arm core with this model register, or NULL. */
const char *midr_core_name(uint64_t midr);
