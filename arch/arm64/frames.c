#include "arch/frames.h"

#include "arch/arm64/instructions.h"
#include "base/macros.h"

enum {
    PERF_VECTOR_GRANULE = 46,
    NONE = NO_REGISTER
};

/* mov x8, #__NR_rt_sigreturn; svc #0. The registers follow a siginfo, a ucontext's head and a fault address.
 */
static const struct signal_trampoline trampolines[] = {{"\x68\x11\x80\xd2\x01\x00\x00\xd4", 8, 4, 312}};

/* Samples and signal frames both hold x0 to x30, sp and pc in DWARF's order. */
static const uint8_t registers[PERF_VECTOR_GRANULE + 1] = {0,
                                                           1,
                                                           2,
                                                           3,
                                                           4,
                                                           5,
                                                           6,
                                                           7,
                                                           8,
                                                           9,
                                                           10,
                                                           11,
                                                           12,
                                                           13,
                                                           14,
                                                           15,
                                                           16,
                                                           17,
                                                           18,
                                                           19,
                                                           20,
                                                           21,
                                                           22,
                                                           23,
                                                           24,
                                                           25,
                                                           26,
                                                           27,
                                                           28,
                                                           29,
                                                           30,
                                                           31,
                                                           32,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           NONE,
                                                           FRAME_VECTOR_GRANULE};

/* The kernel gives a 32-bit task's lr, sp and pc under both numberings. */
static const uint8_t compat_registers[] = {0,    1,    2,    3,    4,    5,    6,    7,    8,    9,    10,
                                           11,   12,   13,   14,   15,   NONE, NONE, NONE, NONE, NONE, NONE,
                                           NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, 14,   13,   15};

static const struct frame_abi arm64_frame_abi = {
    .id = ARCH_ARM64,
    .word_size = 8,
    .sp = A64_SP,
    .fp = A64_FP,
    .pc = A64_PC,
    .link = A64_LR,
    .vector_granule = 46,
    .preserved_count = 12,
    .preserved = {A64_LR, A64_FP, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28},
    .data_address_mask = BIT(56) - 1,
    .signs_addresses = true,
    .has_frame_records = true,
    .syscall_number = 8,
    .syscall_result = 0,
    .exit_syscall = 93,
    .trampolines = trampolines,
    .trampoline_count = COUNT_OF(trampolines),
    .context_registers = registers,
    .context_register_count = A64_PC + 1,
    .decode = a64_decode,
    .follows_call = a64_follows_call,
    .find_prologue = a64_find_prologue,
    .builds_record = a64_builds_record,
};

const struct kernel_abi arm64_kernel_abi = {
    .native = {&arm64_frame_abi, registers, COUNT_OF(registers)},
    .compat = {&arm_frame_abi, compat_registers, COUNT_OF(compat_registers)},
    .table_registers = BIT(A64_PC + 1) - 1,
    .optional_registers = BIT(PERF_VECTOR_GRANULE),
    .leaf_registers = BIT(A64_FP) | BIT(A64_LR) | BIT(A64_SP) | BIT(A64_PC),
};
