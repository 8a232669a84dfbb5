#include "arch/arm/events.h"
#include "arch/arm/instructions.h"
#include "arch/frames.h"
#include "arch/list.h"
#include "base/macros.h"

#include <elf.h>

enum {
    MODE_WINDOW = 16, /* words that vote on an address's instruction set */
    CLEAR_VOTE = 6,
    CONTEXT = 32, /* a ucontext's head, and three words about the fault */
    RT_CONTEXT = 128 + CONTEXT
};

static void decode(const struct code *code, uint64_t address, struct instruction *instruction)
{
    if (address & 1)
        t32_decode(code, address - 1, instruction);
    else
        a32_decode(code, address, instruction);
}

static bool follows_call(const struct code *code, uint64_t address, uint64_t *target)
{
    for (unsigned size = 4; size; size -= 2) {
        struct instruction instruction;
        decode(code, address - size, &instruction);
        *target = instruction.target;
        if (instruction.flow == FLOW_CALL && instruction.size == size)
            return true;
    }
    /* Before BLX, an indirect call was `mov lr, pc` and a jump. */
    *target = 0;
    return address % 4 == 0 && (code_read(code, address - 8, 4) & 0x0fffffff) == 0x01a0e00f;
}

static bool pushes_link(const struct code *code, uint64_t address)
{
    const uint32_t word = code_read(code, address & ~UINT64_C(1), 4);
    if (address & 1)
        return (word & 0xff00) == 0xb500 || (word & 0xe000ffff) == 0x4000e92d || word == 0xed04f84d;
    return (word & 0xffffe000) == 0xe92d4000 || word == 0xe52de004;
}

/* A function with variable or split arguments makes room for them before it saves lr. */
static bool spills_arguments(const struct code *code, uint64_t address)
{
    const uint32_t word = code_read(code, address & ~UINT64_C(1), 4);
    if (address & 1)
        return (word & 0xfff0) == 0xb400 || (word & 0xfff8) == 0xb080;
    return (word & 0xfffffff0) == 0xe92d0000 || (word & 0xffffffe0) == 0xe24dd000 || word == 0xe52d3004;
}

static bool find_prologue(const struct code *code, uint64_t address, uint64_t floor, uint64_t *start)
{
    const unsigned step = address & 1 ? 2 : 4;
    do {
        if (address < floor || address - floor < step)
            return false;
        address -= step;
    } while (!pushes_link(code, address));
    *start = address;
    for (unsigned back = step; back <= 12; back += step)
        if (spills_arguments(code, address - back))
            *start = address - back;
    return true;
}

static bool leaves_arm_function(const struct code *code, uint64_t address)
{
    const uint32_t word = code_read(code, address, 4);
    const bool splits_thumb_vpop = code_read(code, address - 2, 2) == 0xecbd;
    return (word & 0x0ffffff0) == 0x012fff10 || ((word & 0xffffe000) == 0xe8bd8000 && !splits_thumb_vpop) ||
           word == 0xe49df004 || (word & 0xfffdf000) == 0xe5bcf000;
}

/* Above 0 for a word that looks like an Arm instruction, below 0 for one that looks like Thumb. Most Arm
 * instructions have the condition "always" in their top four bits. */
static int vote(uint32_t word)
{
    const uint8_t top = word >> 24;
    const bool is_near_branch = (top & 0xe) == 0xa && top < 0xf0 && (uint8_t)((word >> 16) + 1) <= 1;
    const bool is_vfp_or_preload = (word & 0xfc000e00) == 0xec000a00 || (word & 0xff70f000) == 0xf550f000;
    if ((top >= 0xe1 && top <= 0xe5) || (word & 0x0fffffff) == 0x012fff1e)
        return 2;
    if (top == 0xe0 || is_near_branch || is_vfp_or_preload)
        return 1;
    const bool may_be_either = (top >> 4 == 0xe && top >> 1 != 0xea >> 1) || (top >= 0xf2 && top <= 0xf5);
    return may_be_either ? 0 : -1;
}

/* The words that follow vote, up to an Arm return; if that is not clear, so do those before. */
static uint64_t with_mode(const struct code *code, uint64_t address)
{
    if (address % 4)
        return address | 1;
    int score = 0;
    for (unsigned ahead = 0; ahead < 4 * MODE_WINDOW && score > -CLEAR_VOTE; ahead += 4) {
        score += vote(code_read(code, address + ahead, 4));
        if (score >= CLEAR_VOTE || leaves_arm_function(code, address + ahead))
            return address | (score < 0);
    }
    for (unsigned back = 4; back <= 2 * MODE_WINDOW && !leaves_arm_function(code, address - back); back += 4)
        score += vote(code_read(code, address - back, 4));
    return address | (score <= 0);
}

/* mov r7, #__NR_sigreturn or #__NR_rt_sigreturn; svc. The kernel's own page has the old ABI's svc. */
static const struct signal_trampoline trampolines[] = {
    {"\x77\x70\xa0\xe3\x00\x00\x00\xef", 8, 4, CONTEXT},
    {"\xad\x70\xa0\xe3\x00\x00\x00\xef", 8, 4, RT_CONTEXT},
    {"\x77\x70\xa0\xe3\x77\x00\x90\xef", 8, 4, CONTEXT},
    {"\xad\x70\xa0\xe3\xad\x00\x90\xef", 8, 4, RT_CONTEXT},
    {"\x77\x70\xa0\xe3\x77\x00\x00\xef", 8, 4, CONTEXT},
    {"\xad\x70\xa0\xe3\xad\x00\x00\xef", 8, 4, RT_CONTEXT},
    {"\x4f\xf0\x77\x07\x00\xdf", 6, 4, CONTEXT},
    {"\x4f\xf0\xad\x07\x00\xdf", 6, 4, RT_CONTEXT},
    {"\x77\x27\x00\xdf", 4, 2, CONTEXT},
    {"\xad\x27\x00\xdf", 4, 2, RT_CONTEXT},
};

static const uint8_t registers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

/* Arm and Thumb code, gcc and clang all place their frame records differently, so no chain is followed. */
static const struct frame_abi frames = {
    .id = ARCH_ARM,
    .word_size = 4,
    .sp = ARM_SP,
    .fp = ARM_FP,
    .alternate_fp = 7,
    .pc = ARM_PC,
    .link = ARM_LR,
    .goroutine = 10,
    .preserved_count = 9,
    .preserved = {ARM_LR, ARM_FP, 4, 5, 6, 7, 8, 9, 10},
    .data_address_mask = UINT32_MAX,
    .mode_bit = 1,
    .mode_flag = 0x20,
    .has_exidx = true,
    .syscall_number = 7,
    .syscall_result = 0,
    .exit_syscall = 1,
    .trampolines = trampolines,
    .trampoline_count = COUNT_OF(trampolines),
    .context = {registers, sizeof registers},
    .ptrace = {registers, sizeof registers},
    .decode = decode,
    .follows_call = follows_call,
    .find_prologue = find_prologue,
    .with_mode = with_mode,
};

const struct arch arm_arch = {
    .id = ARCH_ARM,
    .name = "arm",
    .elf_machine = EM_ARM,
    .word_size = 4,
    .u64_alignment = 8,
    .compat = &arm_arch,
    .frames = &frames,
    .objdump = "arm-linux-gnueabihf-objdump",
    .has_eprof_build = true,
    .decode_plt_stub = a32_decode_plt_stub,
    .plt_alignment = 4,
    .register_names = {"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "fp", "ip", "sp",
                       "lr", "pc"},
    .sampled = {registers, sizeof registers},
    .sampled_compat = {registers, sizeof registers},
    .general_registers = BIT(ARM_PC + 1) - 1,
    .table_registers = BIT(ARM_PC + 1) - 1,
    .leaf_registers = BIT(ARM_SP) | BIT(ARM_LR) | BIT(ARM_PC),
    .events = &arm_events,
    .syscalls = arm_syscalls,
    .code_breakpoint_length = 4,
    .ignores_precise_level = true,
    .has_coresight = true,
};
