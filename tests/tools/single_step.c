/* single_step QEMU SYSROOT PROGRAM [ARGUMENT...]
 *
 * Steps a program under qemu-user from its entry point to its exit, keeps a shadow stack of its calls, and at
 * every instruction compares that with what the unwinder finds in each mode. Prints a line for each mode:
 *
 *     MODE STEPS EXACT CUT WRONG CUT-INSIDE-PROGRAM-AT-THE-LEAF
 *
 * and on stderr the first few stacks that are not exact. */
#include "arch/list.h"
#include "base/macros.h"
#include "support/gdb_stub.h"
#include "support/unwind_rig.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_DEPTH = 256,
    CHAIN_LIMIT = 127,
    COPY_BYTES = 32768,
    SHORT_COPY_BYTES = 96,
    MAX_EXAMPLES = 12,
    QEMU_VECTOR_GRANULE = 8,
    THUMB_FLAG = 0x20
};

/* The stub's registers, in its order, by perf's names. */
static const char *const x86_64_names[] = {"ax", "bx",  "cx",  "dx",  "si",  "di",  "bp",  "sp", "r8",
                                           "r9", "r10", "r11", "r12", "r13", "r14", "r15", "ip"};

struct cpu {
    size_t count;
    unsigned fp, link, sp, pc;
};

static const struct cpu cpus[ARCH_COUNT] = {
    [ARCH_ARM64] = {33, 29, 30, 31, 32},
    [ARCH_ARM] = {16, 11, 14, 13, 15},
    [ARCH_X86_64] = {17, 6, 16, 7, 16},
};

struct mode {
    const char *name;
    enum unwind_mode mode;
    size_t copy_bytes;
    uint64_t exact, cut, wrong, cut_at_leaf, examples, last_example;
};

struct run {
    struct rig rig;
    struct gdb_stub stub;
    const struct cpu *cpu;
    const struct image *program;
    uint64_t registers[33];
    uint64_t stack_top;
    size_t depth;
    struct {
        uint64_t address;
        uint64_t sp;
    } shadow[MAX_DEPTH];
    size_t chain_length;
    uint64_t chain[CHAIN_LIMIT];
    size_t stack_size;
    uint8_t stack[COPY_BYTES];
};

static uint64_t read_number(const struct run *run, uint64_t address, size_t size)
{
    uint64_t value = 0;
    gdb_stub_read(&run->stub, address, &value, size);
    return value;
}

static void map_file(void *context, const char *path, uint64_t start, uint64_t end, uint64_t offset)
{
    struct run *run = context;
    rig_map(&run->rig, path, start, end, offset);
}

static uint64_t unsigned_address(const struct run *run, uint64_t address)
{
    return run->rig.cpu->id == ARCH_ARM ? address & ~UINT64_C(1) : bit_field(address, 0, 48);
}

/* As the kernel does: arm64 stops at a record that is not above the last. */
static void walk_frame_pointers(struct run *run)
{
    run->chain[0] = run->registers[run->cpu->pc];
    run->chain_length = 1;
    uint64_t record[2];
    for (uint64_t fp = run->registers[run->cpu->fp]; run->chain_length < CHAIN_LIMIT && fp % 8 == 0 &&
                                                     gdb_stub_read(&run->stub, fp, record, sizeof record);
         fp = record[0]) {
        run->chain[run->chain_length++] = unsigned_address(run, record[1]);
        if (record[0] <= fp)
            break;
    }
}

static void take_sample(struct run *run)
{
    const uint64_t sp = run->registers[run->cpu->sp];
    run->stack_size = MIN_OF(run->stack_top - sp, COPY_BYTES);
    if (!gdb_stub_read(&run->stub, sp, run->stack, run->stack_size))
        abort();
    walk_frame_pointers(run);
    for (size_t i = 0; i < run->cpu->count; i++)
        rig_set(&run->rig,
                run->rig.cpu->id == ARCH_X86_64 ? x86_64_names[i] : run->rig.cpu->register_names[i],
                run->registers[i]);
}

static bool is_part_of_shadow(const struct run *run, const struct unwind_result *result)
{
    for (size_t i = 1; i < result->count; i++)
        if (i > run->depth || result->frames[i].address != run->shadow[run->depth - i].address)
            return false;
    return true;
}

static void show(const struct run *run, struct mode *mode, const char *verdict,
                 const struct unwind_result *result)
{
    const uint64_t step = mode->exact + mode->cut + mode->wrong;
    const bool continues = mode->examples && step == mode->last_example + 1;
    mode->last_example = step;
    if (continues || mode->examples++ >= MAX_EXAMPLES)
        return;
    fprintf(stderr, "%s is %s, with %zu true callers:\n", mode->name, verdict, run->depth);
    rig_print(result);
}

static void grade(struct run *run, struct mode *mode)
{
    struct unwind_input *input = &run->rig.input;
    input->registers.mask = unwind_register_mask(run->rig.cpu, mode->mode);
    input->stack = (struct bytes){run->stack, MIN_OF(run->stack_size, mode->copy_bytes)};
    input->stack_requested = mode->copy_bytes > 0;
    input->chain = (struct bytes){(const uint8_t *)run->chain, run->chain_length * sizeof *run->chain};
    const struct unwind_result result = rig_unwind(&run->rig);
    /* An x86-64 chain is whole once it reaches glibc's caller of main, which has two frames under it. */
    const bool ends_at_main = run->rig.cpu->id == ARCH_X86_64 && mode->copy_bytes < COPY_BYTES &&
                              result.count + 1 == run->depth &&
                              result.frames[result.count - 1].mapping->image != run->program;
    const bool is_whole = result.count == run->depth + 1 || ends_at_main;
    if (!is_part_of_shadow(run, &result) || (result.cut == CUT_NONE && !is_whole)) {
        mode->wrong++;
        show(run, mode, "wrong", &result);
    } else if (result.cut == CUT_NONE) {
        mode->exact++;
    } else {
        const struct mapping *leaf = result.frames[0].mapping;
        const bool is_at_leaf = result.count == 1 && leaf && leaf->image == run->program;
        mode->cut++;
        mode->cut_at_leaf += is_at_leaf;
        if (mode->copy_bytes == COPY_BYTES ||
            (is_at_leaf && mode->mode == UNWIND_FP && run->rig.cpu->id == ARCH_ARM64))
            show(run, mode, "cut", &result);
    }
}

/* The return address, if the step from `before` made a call. This shares no code with the product's decoders.
 */
static uint64_t call_made(const struct run *run, const uint64_t *before, bool was_thumb)
{
    const struct cpu *cpu = run->cpu;
    const uint64_t from = before[cpu->pc];
    const uint64_t pc = run->registers[cpu->pc];
    const uint64_t sp = run->registers[cpu->sp];
    if (run->rig.cpu->id == ARCH_X86_64) {
        const uint64_t pushed = sp == before[cpu->sp] - 8 ? read_number(run, sp, 8) : 0;
        return pushed - from - 1 < 15 && (pc != pushed || read_number(run, from, 1) == 0xe8) &&
                       pc - from >= pushed - from
                   ? pushed
                   : 0;
    }
    const uint64_t next = from + (was_thumb && read_number(run, from, 2) < 0xe800 ? 2 : 4);
    return unsigned_address(run, run->registers[cpu->link]) == next &&
                   (pc != next || before[cpu->link] != run->registers[cpu->link])
               ? next
               : 0;
}

static bool step(struct run *run)
{
    const size_t word_size = run->rig.cpu->word_size;
    const bool was_thumb = run->rig.cpu->id == ARCH_ARM && gdb_stub_arm_status(&run->stub) & THUMB_FLAG;
    uint64_t before[COUNT_OF(run->registers)];
    memcpy(before, run->registers, sizeof before);
    if (!gdb_stub_step(&run->stub))
        return false;
    gdb_stub_registers(&run->stub, run->registers, run->cpu->count, word_size);
    const uint64_t return_address = call_made(run, before, was_thumb);
    if (return_address && run->depth < MAX_DEPTH) {
        run->shadow[run->depth].address = return_address;
        run->shadow[run->depth++].sp = before[run->cpu->sp];
    } else if (run->depth && run->shadow[run->depth - 1].address == run->registers[run->cpu->pc] &&
               run->shadow[run->depth - 1].sp <= run->registers[run->cpu->sp]) {
        run->depth--;
    }
    return true;
}

int main(int argc, char **argv)
{
    static struct run run;
    if (argc < 4)
        return 2;
    const struct arch *arch = arch_by_name(strrchr(argv[1], '-') + 1);
    rig_begin(&run.rig, arch->id);
    run.cpu = &cpus[arch->id];
    if (arch->id == ARCH_ARM64)
        rig_set(&run.rig, "vg", QEMU_VECTOR_GRANULE);
    gdb_stub_start(&run.stub, argv[1], argv[2], argv + 3);
    gdb_stub_each_file(&run.stub, map_file, &run);
    gdb_stub_registers(&run.stub, run.registers, run.cpu->count, arch->word_size);
    run.program = address_space_find(&run.rig.space, run.registers[run.cpu->pc])->image;
    run.stack_top = run.registers[run.cpu->sp] + 64;

    struct mode modes[] = {{.name = "auto", .mode = UNWIND_AUTO, .copy_bytes = COPY_BYTES},
                           {.name = "joined", .mode = UNWIND_AUTO, .copy_bytes = SHORT_COPY_BYTES},
                           {.name = "fp", .mode = UNWIND_FP, .copy_bytes = arch->leaf_stack_bytes}};
    uint64_t steps = 0;
    do {
        take_sample(&run);
        for (size_t i = 0; i < COUNT_OF(modes); i++)
            grade(&run, &modes[i]);
        steps++;
    } while (step(&run));
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        printf("%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", modes[i].name, steps,
               modes[i].exact, modes[i].cut, modes[i].wrong, modes[i].cut_at_leaf);
    rig_end(&run.rig);
    return gdb_stub_finish(&run.stub);
}
