#include "arch/arch.h"

#include "base/macros.h"

#include <elf.h>
#include <string.h>

/* Register numbers are those of each CPU's uapi/asm/perf_regs.h. */
static const struct arch arches[ARCH_COUNT] =
    {
        [ARCH_UNKNOWN] = {.id = ARCH_UNKNOWN, .name = "unknown", .elf_machine = EM_NONE, .word_size = 8, .u64_alignment = 8},
        [ARCH_ARM64] = {.id = ARCH_ARM64,
                        .name = "arm64",
                        .elf_machine = EM_AARCH64,
                        .word_size = 8,
                        .u64_alignment = 8,
                        .compat = ARCH_ARM,
                        .register_names = {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",       "x7",  "x8",
                                           "x9",  "x10", "x11", "x12", "x13", "x14", "x15",      "x16", "x17",
                                           "x18", "x19", "x20", "x21", "x22", "x23", "x24",      "x25", "x26",
                                           "x27", "x28", "x29", "lr",  "sp",  "pc",  [46] = "vg"}},
        [ARCH_ARM] = {.id = ARCH_ARM,
                      .name = "arm",
                      .elf_machine = EM_ARM,
                      .word_size = 4,
                      .u64_alignment = 8,
                      .compat = ARCH_ARM,
                      .register_names = {"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10",
                                         "fp", "ip", "sp", "lr", "pc"}},
        [ARCH_X86_64] = {.id = ARCH_X86_64,
                         .name = "x86_64",
                         .elf_machine = EM_X86_64,
                         .word_size = 8,
                         .u64_alignment = 8,
                         .compat = ARCH_X86,
                         .register_names = {"ax",       "bx",       "cx",       "dx",       "si",
                                            "di",       "bp",       "sp",       "ip",       "flags",
                                            "cs",       "ss",       "ds",       "es",       "fs",
                                            "gs",       "r8",       "r9",       "r10",      "r11",
                                            "r12",      "r13",      "r14",      "r15",      [32] = "xmm0",
                                            "xmm0_hi",  "xmm1",     "xmm1_hi",  "xmm2",     "xmm2_hi",
                                            "xmm3",     "xmm3_hi",  "xmm4",     "xmm4_hi",  "xmm5",
                                            "xmm5_hi",  "xmm6",     "xmm6_hi",  "xmm7",     "xmm7_hi",
                                            "xmm8",     "xmm8_hi",  "xmm9",     "xmm9_hi",  "xmm10",
                                            "xmm10_hi", "xmm11",    "xmm11_hi", "xmm12",    "xmm12_hi",
                                            "xmm13",    "xmm13_hi", "xmm14",    "xmm14_hi", "xmm15",
                                            "xmm15_hi"}},
        [ARCH_X86] = {.id = ARCH_X86,
                      .name = "x86",
                      .elf_machine = EM_386,
                      .word_size = 4,
                      .u64_alignment = 4,
                      .compat = ARCH_X86,
                      .register_names = {"ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", "flags", "cs",
                                         "ss", "ds", "es", "fs", "gs"}},
};

/* What uname and simpleperf call each CPU, by prefix. The first match wins. */
static const struct {
    const char *prefix;
    enum arch_id id;
} spellings[] = {
    {"arm64", ARCH_ARM64},  {"aarch64", ARCH_ARM64}, {"arm", ARCH_ARM},  {"x86_64", ARCH_X86_64},
    {"amd64", ARCH_X86_64}, {"x86", ARCH_X86},       {"i386", ARCH_X86}, {"i486", ARCH_X86},
    {"i586", ARCH_X86},     {"i686", ARCH_X86},
};

const struct arch *arch_by_id(uint64_t id)
{
    return &arches[id < ARCH_COUNT ? id : ARCH_UNKNOWN];
}

const struct arch *arch_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (strncmp(name, spellings[i].prefix, strlen(spellings[i].prefix)) == 0)
            return &arches[spellings[i].id];
    return &arches[ARCH_UNKNOWN];
}

const struct arch *arch_by_elf_machine(uint16_t machine)
{
    for (size_t i = 0; i < ARCH_COUNT; i++)
        if (arches[i].elf_machine == machine)
            return &arches[i];
    return &arches[ARCH_UNKNOWN];
}

const struct arch *arch_host(void)
{
#if defined(__aarch64__)
    return &arches[ARCH_ARM64];
#elif defined(__arm__)
    return &arches[ARCH_ARM];
#elif defined(__x86_64__)
    return &arches[ARCH_X86_64];
#elif defined(__i386__)
    return &arches[ARCH_X86];
#else
    return &arches[ARCH_UNKNOWN];
#endif
}

uint64_t arch_host_pac_mask(void)
{
#if defined(__aarch64__)
    /* XPACLRI fills the code's bits with copies of bit 55, and does nothing on a core without it. */
    const uint64_t user_ones = ~BIT(55);
    register uint64_t link __asm__("x30") = user_ones;
    __asm__("hint #7" : "+r"(link));
    return link ^ user_ones;
#else
    return 0;
#endif
}

uint64_t arch_host_counter(uint64_t *rate)
{
    uint64_t count = 0;
    *rate = 0;
#if defined(__aarch64__)
    __asm__ volatile("mrs %1, cntfrq_el0; isb; mrs %0, cntvct_el0" : "=r"(count), "=r"(*rate));
#endif
    return count;
}
