#include "arch/list.h"
#include "base/macros.h"
#include "base/parse.h"

#include <elf.h>
#include <signal.h>

const struct arch unknown_arch = {.name = "unknown",
                                  .word_size = 8,
                                  .u64_alignment = 8,
                                  .compat = &unknown_arch,
                                  .code_breakpoint_length = 4};

#define ARCH_ADDRESS(id, table) &(table),
static const struct arch *const arches[] = {&unknown_arch, EACH_ARCH(ARCH_ADDRESS)};

const struct arch *arch_by_id(uint64_t id)
{
    return id < ARCH_COUNT ? arches[id] : &unknown_arch;
}

const struct arch *arch_by_name(const char *name)
{
    for (size_t i = 0; i < ARCH_COUNT; i++) {
        bool matches = text_starts_with(name, arches[i]->name);
        for (size_t j = 0; j < COUNT_OF(arches[i]->other_names) && arches[i]->other_names[j]; j++)
            matches |= text_starts_with(name, arches[i]->other_names[j]);
        if (matches)
            return arches[i];
    }
    return &unknown_arch;
}

const struct arch *arch_by_elf_machine(uint16_t machine)
{
    for (size_t i = 0; i < ARCH_COUNT; i++)
        if (arches[i]->elf_machine == machine)
            return arches[i];
    return &unknown_arch;
}

const struct arch *arch_by_register_mask(uint64_t mask)
{
    mask = bit_field(mask, 0, 33); /* Newer releases of perf add vector registers above these. */
    for (size_t i = 0; mask && i < ARCH_COUNT; i++)
        if (mask == arches[i]->telling_masks[0] || mask == arches[i]->telling_masks[1])
            return arches[i];
    return &unknown_arch;
}

const struct arch *arch_host(void)
{
    /* The linker puts this symbol at our own ELF header, whose two classes agree as far as e_machine. */
    extern const Elf32_Ehdr own_header __asm__("__ehdr_start");
    return arch_by_elf_machine(own_header.e_machine);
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

void arch_host_set_call_result(void *signal_context, long result)
{
    mcontext_t *registers = &((ucontext_t *)signal_context)->uc_mcontext;
#if defined(__aarch64__)
    registers->regs[0] = result;
#elif defined(__arm__)
    registers->arm_r0 = result;
#elif defined(__x86_64__)
    registers->gregs[REG_RAX] = result;
#else
    registers->gregs[REG_EAX] = result;
#endif
}
