#include "record/sampler/tracee.h"

#include "base/clock.h"
#include "base/parse.h"
#include "record/events/sysfs.h"
#include "record/live_system.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

/* The registers of NT_PRSTATUS by perf's names, where their order is not perf's. */
static const char *const x86_64_order[] = {"r15", "r14", "r13", "r12", "bp",    "bx", "r11",
                                           "r10", "r9",  "r8",  "ax",  "cx",    "dx", "si",
                                           "di",  "",    "ip",  "cs",  "flags", "sp", NULL};
static const char *const x86_order[] = {"bx", "cx", "dx", "si", "di", "bp",    "ax", "",  "",
                                        "",   "",   "",   "ip", "cs", "flags", "sp", NULL};

enum {
    LARGEST_32_BIT_STATUS = 18 * 4,
    ARM_SP = 13,
    ARM_LR = 14,
    ARM_PC = 15,
    ARM64_LR = 30,
    ARM64_SP = 31,
    ARM64_PC = 32,
    ARM_CPSR = 16,
    CPSR_THUMB_BIT = 5
};

struct tracee_view {
    uint32_t tid;
    uint64_t register_values[64];
    struct register_set registers; /* in perf's numbering */
    uint64_t pc;
};

static size_t place_in_status(const struct arch *task, const char *name, unsigned bit)
{
    if (task->id == ARCH_ARM64)
        return bit;
    if (task->id == ARCH_ARM)
        return bit == ARM64_LR ? ARM_LR : bit == ARM64_SP ? ARM_SP : bit == ARM64_PC ? ARM_PC : bit;
    const char *const *order = task->id == ARCH_X86 ? x86_order : x86_64_order;
    size_t place = 0;
    while (order[place] && strcmp(order[place], name) != 0)
        place++;
    return order[place] ? place : UINT16_MAX;
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    const struct tracee_view *view = context;
    return live_system_proc.read_memory(live_system_proc.context, view->tid, address, out, size) == size;
}

static bool open_view(struct tracee_view *view, const struct arch *kernel, uint32_t tid)
{
    uint64_t status[64];
    struct iovec filled = {status, sizeof status};
    if (ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &filled) != 0)
        return false;
    const bool is_32_bit = filled.iov_len <= LARGEST_32_BIT_STATUS;
    const struct arch *task = is_32_bit && kernel->word_size == 8 ? arch_by_id(kernel->compat) : kernel;
    const struct bytes words = {(const uint8_t *)status, filled.iov_len};
    const uint64_t mask = unwind_register_mask(kernel, UNWIND_FULL);
    size_t count = 0;
    for (uint64_t left = mask; left; left &= left - 1) {
        const unsigned bit = __builtin_ctzll(left);
        const char *name = kernel->register_names[bit] ? kernel->register_names[bit] : "?";
        struct cursor cursor = cursor_at(words, place_in_status(task, name, bit) * task->word_size);
        view->register_values[count++] = cursor_uint(&cursor, task->word_size);
        if (strcmp(name, "pc") != 0 && strcmp(name, kernel->id == ARCH_ARM ? "pc" : "ip") != 0)
            continue;
        view->pc = view->register_values[count - 1];
        cursor = cursor_at(words, ARM_CPSR * sizeof(uint32_t));
        if (task->id == ARCH_ARM)
            view->register_values[count - 1] |= bit_field(cursor_u32(&cursor), CPSR_THUMB_BIT, 1);
    }
    view->registers = (struct register_set){
        mask, {(const uint8_t *)view->register_values, count * sizeof(uint64_t)}, is_32_bit};
    view->tid = tid;
    return true;
}

struct record_origin tracee_origin(const struct tracee *tracee)
{
    return (struct record_origin){.pid = tracee->pid, .tid = tracee->tid, .cpu = NO_CPU, .time = clock_now()};
}

enum status tracee_sample(const struct tracee *tracee, struct machine *machine, uint32_t event_type,
                          uint64_t period, struct error *error)
{
    struct tracee_view view = {0};
    if (!open_view(&view, machine_config(machine)->kernel, tracee->tid))
        return STATUS_OK;
    const struct stopped_thread thread = {
        tracee_origin(tracee), view.pc, view.registers, {read_memory, &view}};
    return machine_sample(machine, &thread, event_type, period, error);
}

bool tracee_cpu_time(uint32_t pid, uint32_t tid, uint64_t *time)
{
    struct sysfs_line line;
    sysfs_line(&line, "/proc/%u/task/%u/schedstat", pid, tid);
    struct cursor cursor = cursor_over(bytes_of_string(line.text));
    return parse_number(text_word(&cursor), time) && *time;
}
