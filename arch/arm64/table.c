#include "arch/arm/events.h"
#include "arch/arm64/instructions.h"
#include "arch/frames.h"
#include "arch/list.h"
#include "base/macros.h"

#include <elf.h>

enum {
    PERF_VECTOR_GRANULE = 46,
    VG = FRAME_VECTOR_GRANULE,
    NONE = NO_REGISTER
};

/* mov x8, #__NR_rt_sigreturn; svc #0. The registers follow a siginfo, a ucontext's head and a fault address.
 */
static const struct signal_trampoline trampolines[] = {{"\x68\x11\x80\xd2\x01\x00\x00\xd4", 8, 4, 312}};

/* Samples, signal frames and ptrace all hold x0 to x30, sp and pc in DWARF's order. */
static const uint8_t registers[PERF_VECTOR_GRANULE + 1] = {
    0,  1,    2,    3,    4,    5,    6,    7,    8,    9,    10,   11,   12,   13,   14, 15,
    16, 17,   18,   19,   20,   21,   22,   23,   24,   25,   26,   27,   28,   29,   30, 31,
    32, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, VG};

/* The kernel gives a 32-bit task's lr, sp and pc under both numberings. */
static const uint8_t compat_registers[] = {0,    1,    2,    3,    4,    5,    6,    7,    8,    9,    10,
                                           11,   12,   13,   14,   15,   NONE, NONE, NONE, NONE, NONE, NONE,
                                           NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, 14,   13,   15};

static const struct frame_abi frames = {
    .id = ARCH_ARM64,
    .word_size = 8,
    .sp = A64_SP,
    .fp = A64_FP,
    .pc = A64_PC,
    .link = A64_LR,
    .vector_granule = 46,
    .goroutine = 28,
    .preserved_count = 12,
    .preserved = {A64_LR, A64_FP, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28},
    .data_address_mask = BIT(56) - 1,
    .signed_widths = {52, 48, 47, 42, 39, 36},
    .has_frame_records = true,
    .has_outlined_code = true,
    .syscall_number = 8,
    .syscall_result = 0,
    .exit_syscall = 93,
    .trampolines = trampolines,
    .trampoline_count = COUNT_OF(trampolines),
    .context = {registers, A64_PC + 1},
    .ptrace = {registers, A64_PC + 1},
    .decode = a64_decode,
    .follows_call = a64_follows_call,
    .find_prologue = a64_find_prologue,
    .builds_record = a64_builds_record,
};

static unsigned decode_plt_stub(const struct code *code, uint64_t address, uint64_t *slot)
{
    const unsigned skip = code_read(code, address, 4) == 0xd503245f ? 4 : 0; /* bti c */
    const uint32_t adrp = code_read(code, address + skip, 4);
    const uint32_t load = code_read(code, address + skip + 4, 4);
    const uint64_t pages = sign_extend(bit_field(adrp, 5, 19) << 2 | bit_field(adrp, 29, 2), 21);
    *slot = ((address + skip) & ~UINT64_C(0xfff)) + (pages << 12) + bit_field(load, 10, 12) * 8;
    /* adrp x16, PAGE; ldr x17, [x16, #OFFSET] */
    return (adrp & 0x9f00001f) == 0x90000010 && (load & 0xffc003ff) == 0xf9400211 ? skip + 8 : 0;
}

const struct arch arm64_arch = {
    .id = ARCH_ARM64,
    .name = "arm64",
    .other_names = {"aarch64"},
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .u64_alignment = 8,
    .compat = &arm_arch,
    .frames = &frames,
    .objdump = "aarch64-linux-gnu-objdump",
    .has_eprof_build = true,
    .decode_plt_stub = decode_plt_stub,
    .plt_alignment = 4,
    .register_names = {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",       "x7",  "x8",
                       "x9",  "x10", "x11", "x12", "x13", "x14", "x15",      "x16", "x17",
                       "x18", "x19", "x20", "x21", "x22", "x23", "x24",      "x25", "x26",
                       "x27", "x28", "x29", "lr",  "sp",  "pc",  [46] = "vg"},
    .register_aliases = {[A64_FP] = "fp", [A64_LR] = "x30"},
    .sampled = {registers, sizeof registers},
    .sampled_compat = {compat_registers, sizeof compat_registers},
    .general_registers = BIT(A64_PC + 1) - 1,
    .table_registers = BIT(A64_PC + 1) - 1,
    .optional_registers = BIT(PERF_VECTOR_GRANULE),
    .leaf_registers = BIT(A64_FP) | BIT(A64_LR) | BIT(A64_SP) | BIT(A64_PC),
    .telling_masks = {BIT(A64_PC + 1) - 1, BIT(A64_LR)},
    .events = &arm_events,
    .syscalls = arm64_syscalls,
    .code_breakpoint_length = 4,
    .ignores_precise_level = true,
    .has_coresight = true,
};
