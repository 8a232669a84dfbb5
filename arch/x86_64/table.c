#include "arch/frames.h"
#include "arch/list.h"
#include "arch/x86_64/instructions.h"
#include "base/macros.h"

#include <elf.h>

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

static const uint8_t ptrace_registers[] = {15,      14,   13,      12,      X64_RBP, X64_RBX, 11,
                                           10,      9,    8,       X64_RAX, X64_RCX, X64_RDX, X64_RSI,
                                           X64_RDI, NONE, X64_RIP, NONE,    NONE,    X64_RSP};

static const uint8_t ptrace_32_bit_registers[] = {3,    1,    2,    6,    7,        I386_EBP, 0,    NONE,
                                                  NONE, NONE, NONE, NONE, I386_EIP, NONE,     NONE, I386_ESP};
static const uint8_t sampled_32_bit_registers[] = {0, 3, 1, 2, 6, 7, I386_EBP, I386_ESP, I386_EIP};

static const struct frame_abi x86_64_frame_abi = {
    .id = ARCH_X86_64,
    .word_size = 8,
    .sp = X64_RSP,
    .fp = X64_RBP,
    .pc = X64_RIP,
    .link = X64_RIP,
    .goroutine = 14,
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
    .context = {context_registers, sizeof context_registers},
    .ptrace = {ptrace_registers, sizeof ptrace_registers},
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
    .ptrace = {ptrace_32_bit_registers, sizeof ptrace_32_bit_registers},
    .follows_call = x64_follows_call, /* calls have the same forms and lengths in both modes */
};

static unsigned decode_plt_stub(const struct code *code, uint64_t address, uint64_t *slot)
{
    unsigned skip = code_read(code, address, 4) == 0xfa1e0ff3 ? 4 : 0; /* endbr64 */
    skip += code_read(code, address + skip, 2) == 0xbb41 ? 6 : 0;      /* mov $N, %r11d, as mold starts */
    skip += code_read(code, address + skip, 1) == 0xf2;                /* bnd */
    *slot = address + skip + 6 + sign_extend(code_read(code, address + skip + 2, 4), 32);
    return code_read(code, address + skip, 2) == 0x25ff ? skip + 6 : 0; /* jmp *N(%rip) */
}

#define FIRST_NAMES \
    "ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", "flags", "cs", "ss", "ds", "es", "fs", "gs"
#define XMM(number) "xmm" #number, "xmm" #number "_hi"
#define LONG_MODE_NAMES                                                                                    \
    "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", [32] = XMM(0), XMM(1), XMM(2), XMM(3), XMM(4),   \
                                                          XMM(5), XMM(6), XMM(7), XMM(8), XMM(9), XMM(10), \
                                                          XMM(11), XMM(12), XMM(13), XMM(14), XMM(15)

const struct arch x86_64_arch = {
    .id = ARCH_X86_64,
    .name = "x86_64",
    .other_names = {"amd64"},
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .u64_alignment = 8,
    .compat = &x86_arch,
    .frames = &x86_64_frame_abi,
    .objdump = "x86_64-linux-gnu-objdump",
    .has_eprof_build = true,
    .decode_plt_stub = decode_plt_stub,
    .plt_alignment = 8,
    .got_relocation = R_X86_64_GLOB_DAT,
    .register_names = {FIRST_NAMES, LONG_MODE_NAMES},
    .sampled = {sampled_registers, sizeof sampled_registers},
    .sampled_compat = {sampled_32_bit_registers, sizeof sampled_32_bit_registers},
    .upper_halves = UINT64_C(0xaaaaaaaa) << 32,
    .general_registers = 0xff0fff, /* The kernel refuses ds, es, fs and gs. */
    .telling_masks = {0xff0fff},
    .syscalls = x86_64_syscalls,
    .code_breakpoint_length = 8,
    .table_registers = (BIT(PERF_IP + 1) - 1) | UINT64_C(0xff) << 16,
    .leaf_registers = BIT(PERF_BP) | BIT(PERF_SP) | BIT(PERF_IP),
    .leaf_stack_bytes = LEAF_STACK_BYTES,
};

const struct arch x86_arch = {
    .id = ARCH_X86,
    .name = "x86",
    .other_names = {"i386", "i486", "i586", "i686"},
    .elf_machine = EM_386,
    .word_size = 4,
    .u64_alignment = 4,
    .compat = &x86_arch,
    .frames = &x86_frame_abi,
    .objdump = "x86_64-linux-gnu-objdump",
    .register_names = {FIRST_NAMES},
    .sampled = {sampled_32_bit_registers, sizeof sampled_32_bit_registers},
    .sampled_compat = {sampled_32_bit_registers, sizeof sampled_32_bit_registers},
    .general_registers = 0xffff,
    .syscalls = x86_syscalls,
    .code_breakpoint_length = 4,
    .table_registers = BIT(PERF_IP + 1) - 1,
    .leaf_registers = BIT(PERF_BP) | BIT(PERF_SP) | BIT(PERF_IP),
    .leaf_stack_bytes = LEAF_STACK_BYTES,
};
