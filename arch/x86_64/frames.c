#include "arch/frames.h"

#include "arch/x86_64/instructions.h"
#include "base/macros.h"

enum {
    NONE = NO_REGISTER,
    PERF_BP = 6,
    PERF_SP = 7,
    PERF_IP = 8,
    I386_ESP = 4,
    I386_EBP = 5,
    I386_EIP = 8,
    LEAF_STACK_BYTES = 256
};

/* mov $__NR_rt_sigreturn, %rax or %eax; syscall. The handler's return has popped all but the ucontext. */
static const struct signal_trampoline trampolines[] = {
    {"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9, 7, 40},
    {"\xb8\x0f\x00\x00\x00\x0f\x05", 7, 5, 40},
};

static const uint8_t context_registers[] = {8,       9,       10,      11,      12,      13,
                                            14,      15,      X64_RDI, X64_RSI, X64_RBP, X64_RBX,
                                            X64_RDX, X64_RAX, X64_RCX, X64_RSP, X64_RIP};

static const uint8_t sampled_registers[] = {
    X64_RAX, X64_RBX, X64_RCX, X64_RDX, X64_RSI, X64_RDI, X64_RBP, X64_RSP, X64_RIP, NONE, NONE, NONE,
    NONE,    NONE,    NONE,    NONE,    8,       9,       10,      11,      12,      13,   14,   15};

static const uint8_t sampled_32_bit_registers[] = {0, 3, 1, 2, 6, 7, I386_EBP, I386_ESP, I386_EIP};

static const struct frame_abi x86_64_frame_abi = {
    .id = ARCH_X86_64,
    .word_size = 8,
    .sp = X64_RSP,
    .fp = X64_RBP,
    .pc = X64_RIP,
    .link = X64_RIP,
    .preserved_count = 7,
    .preserved = {X64_RIP, X64_RBP, X64_RBX, 12, 13, 14, 15},
    .data_address_mask = BIT(57) - 1,
    .has_frame_records = true,
    .tables_are_exact = true,
    .syscall_number = X64_RAX,
    .syscall_result = X64_RAX,
    .exit_syscall = 60,
    .trampolines = trampolines,
    .trampoline_count = COUNT_OF(trampolines),
    .context_registers = context_registers,
    .context_register_count = COUNT_OF(context_registers),
    .decode = x64_decode,
    .follows_call = x64_follows_call,
    .find_prologue = x64_find_prologue,
};

/* 32-bit x86 is unwound by its tables alone, which cover its signal frames too. */
static const struct frame_abi x86_frame_abi = {
    .id = ARCH_X86,
    .word_size = 4,
    .sp = I386_ESP,
    .fp = I386_EBP,
    .pc = I386_EIP,
    .link = I386_EIP,
    .preserved_count = 5,
    .preserved = {I386_EIP, I386_EBP, 3, 6, 7},
    .data_address_mask = UINT32_MAX,
    .has_frame_records = true,
    .tables_are_exact = true,
};

const struct kernel_abi x86_64_kernel_abi = {
    .native = {&x86_64_frame_abi, sampled_registers, COUNT_OF(sampled_registers)},
    .compat = {&x86_frame_abi, sampled_32_bit_registers, COUNT_OF(sampled_32_bit_registers)},
    .table_registers = (BIT(PERF_IP + 1) - 1) | UINT64_C(0xff) << 16,
    .leaf_registers = BIT(PERF_BP) | BIT(PERF_SP) | BIT(PERF_IP),
    .leaf_stack_bytes = LEAF_STACK_BYTES,
};

const struct kernel_abi x86_kernel_abi = {
    .native = {&x86_frame_abi, sampled_32_bit_registers, COUNT_OF(sampled_32_bit_registers)},
    .compat = {&x86_frame_abi, sampled_32_bit_registers, COUNT_OF(sampled_32_bit_registers)},
    .table_registers = BIT(PERF_IP + 1) - 1,
    .leaf_registers = BIT(PERF_BP) | BIT(PERF_SP) | BIT(PERF_IP),
    .leaf_stack_bytes = LEAF_STACK_BYTES,
};
