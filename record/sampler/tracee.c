#include "record/sampler/tracee.h"

#include "arch/frames.h"
#include "base/clock.h"
#include "base/parse.h"
#include "record/events/sysfs.h"
#include "record/live_system.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum {
    LARGEST_32_BIT_STATUS = 18 * 4
};

struct tracee_view {
    uint32_t tid;
    uint64_t words_by_bit[64];
    struct register_set registers; /* in perf's numbering */
    uint64_t pc;
};

/* Gives 0 for a register that the layout lacks. */
static uint64_t read_register(const struct frame_abi *abi, struct bytes status, unsigned reg)
{
    const uint8_t *place = reg == NO_REGISTER ? NULL : memchr(abi->ptrace.numbers, reg, abi->ptrace.count);
    struct cursor cursor = cursor_at(status, place ? (place - abi->ptrace.numbers) * abi->word_size : 0);
    return place ? cursor_uint(&cursor, abi->word_size) : 0;
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    const struct tracee_view *view = context;
    return live_system_proc.read_memory(view->tid, address, out, size) == size;
}

static bool open_view(struct tracee_view *view, const struct arch *kernel, uint32_t tid)
{
    uint64_t status[64];
    struct iovec filled = {status, sizeof status};
    if (!kernel->frames || ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &filled) != 0)
        return false;
    const bool is_32_bit = filled.iov_len <= LARGEST_32_BIT_STATUS;
    const struct frame_abi *abi = is_32_bit ? kernel->compat->frames : kernel->frames;
    const struct register_order sampled = is_32_bit ? kernel->sampled_compat : kernel->sampled;
    const struct bytes words = {(const uint8_t *)status, filled.iov_len};
    struct cursor flags = cursor_at(words, (size_t)abi->ptrace.count * abi->word_size);
    const uint64_t mode = cursor_u8(&flags) & abi->mode_flag ? abi->mode_bit : 0;
    const uint64_t mask = kernel->table_registers;
    size_t count = 0;
    for (uint64_t left = mask; left; left &= left - 1) {
        const unsigned bit = __builtin_ctzll(left);
        const unsigned reg = bit < sampled.count ? sampled.numbers[bit] : NO_REGISTER;
        view->words_by_bit[count++] = read_register(abi, words, reg) | (reg == abi->pc ? mode : 0);
    }
    view->pc = read_register(abi, words, abi->pc);
    view->registers = (struct register_set){
        mask, {(const uint8_t *)view->words_by_bit, count * sizeof(uint64_t)}, is_32_bit};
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
