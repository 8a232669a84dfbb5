/* Facts about a CPU, as one constant table each. Every table is in every build, and the data chooses
 * among them; only arch_host() depends on the CPU that eprof was built for. */
#pragma once

#include <stdint.h>

/* Traces store these numbers. */
enum arch_id {
    ARCH_UNKNOWN,
    ARCH_ARM64,
    ARCH_ARM,
    ARCH_X86_64,
    ARCH_X86,
    ARCH_COUNT
};

struct arch {
    enum arch_id id;
    const char *name; /* "arm64", "arm", "x86_64", "x86" or "unknown" */
    uint16_t elf_machine;
    uint8_t word_size;
    uint8_t u64_alignment; /* of a 64-bit field in a structure */
    enum arch_id compat; /* of a 32-bit task under this CPU's kernel */
    /* By bit of a perf register mask, in lower case; NULL where there is none. */
    const char *register_names[64];
};

/* None of these gives NULL: what is not known is ARCH_UNKNOWN's table. */
const struct arch *arch_by_id(uint64_t id);
/* Takes the table's own name or uname's: aarch64, armv7l, i686... */
const struct arch *arch_by_name(const char *name);
const struct arch *arch_by_elf_machine(uint16_t machine);
const struct arch *arch_host(void);
/* The bits that pointer authentication may set in a user code address on the running CPU, or 0. */
uint64_t arch_host_pac_mask(void);
/* The counter that stamps hardware trace, and its rate in Hz; both 0 where it cannot be read. */
uint64_t arch_host_counter(uint64_t *rate);
