/* A QEMU plugin that gives the board CoreSight: an ETMv4 trace unit for each core, and one ETR that they
 * share. The kernel's own drivers program it, and it traces the instructions that really run.
 *
 * The devices' registers are pages of guest memory that the kernel does not own, and that this plugin maps
 * too. A store by a kernel module to one of them takes effect before the next instruction.
 *
 * It models A64 code at EL0, exceptions, context IDs, timestamps from a counter of their own, periodic
 * synchronisation, the return stack, branch broadcast, claim tags, the formatter, and a flat buffer that
 * wraps. Address ranges and start and stop addresses apply to whole translation blocks. It does not model
 * kernel code, AArch32, cycle counts, periodic timestamps, overflow, scatter-gather buffers or TRBE.
 *
 * It needs QEMU 10, and `nokaslr`. Its argument is ram=FILE, the file behind the guest's memory. */
#include "qemu.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

int qemu_plugin_version = 4;

#define RAM_START 0x40000000UL
#define RAM_SIZE 0x80000000UL
#define DEVICES 0xbf000000UL /* a page for each trace unit, then one for the ETR */
#define MODULES_START 0xffff800000000000UL
#define MODULES_END 0xffff800080000000UL
enum {
    CORES = 2,
    PAGE = 4096,
    FRAME_DATA = 14,
    SYNC_PERIOD = 4096,
    COMPARATORS = 8,
    RETURN_STACK_SIZE = 15,
    NS_PER_TICK = 20
};
enum {
    CLAIMSET = 0xfa0,
    CLAIMCLR = 0xfa4,
    AUTHSTATUS = 0xfb8,
    DEVARCH = 0xfbc,
    DEVID = 0xfc8,
    DEVTYPE = 0xfcc,
    PIDR0 = 0xfe0,
    CIDR0 = 0xff0
};
enum {
    TRCPRGCTLR = 0x4,
    TRCSTATR = 0xc,
    TRCCONFIGR = 0x10,
    TRCTRACEIDR = 0x40,
    TRCVICTLR = 0x80,
    TRCVIIECTLR = 0x84,
    TRCVISSCTLR = 0x88,
    TRCIDR0 = 0x1e0,
    TRCOSLSR = 0x304,
    TRCACVR0 = 0x400
};
enum {
    CONFIG_BROADCAST = 1 << 3,
    CONFIG_CONTEXT_ID = 1 << 6,
    CONFIG_TIMESTAMP = 1 << 11,
    CONFIG_RETURN_STACK = 1 << 12
};
enum {
    IS_STARTED = 1 << 9,
    EXCLUDE_EL0 = 1 << 20
}; /* in TRCVICTLR */
enum {
    RSZ = 0x4,
    STS = 0xc,
    RRP = 0x14,
    RWP = 0x18,
    CTL = 0x20,
    DBALO = 0x118,
    FFCR = 0x304
};
enum {
    STS_FULL = 1,
    STS_READY = 4,
    FFCR_FLUSH = 1 << 6,
    FFCR_STOP_ON_FLUSH = 1 << 12
};
enum exception {
    SYSTEM_CALL = 2,
    INSTRUCTION_FAULT = 11,
    DATA_FAULT = 12,
    INTERRUPT = 14
};
enum ending {
    FALLS_THROUGH,
    BARRIER,
    JUMP,
    CALL,
    CONDITIONAL,
    INDIRECT_JUMP,
    INDIRECT_CALL,
    SVC
};

/* QEMU reuses a block wherever its page is mapped, so only the PC tells its address. */
struct block {
    uint64_t size;
    enum ending ending;
};

static struct unit {
    uint32_t *registers;
    const struct block *running; /* the traced block whose outcome is not yet known, or NULL */
    uint64_t start, end, last_address;
    unsigned atoms, atom_count, since_sync, staged;
    uint8_t stage[FRAME_DATA];
    uint64_t returns[RETURN_STACK_SIZE];
    unsigned return_count;
    void *pc, *elr, *contextidr;
    struct array *scratch;
} units[CORES];

static uint8_t *ram;
static uint32_t *etr, claims[CORES + 1];
static pthread_mutex_t etr_lock = PTHREAD_MUTEX_INITIALIZER;

#define REG(page, offset) ((page)[(offset) / 4])

static uint32_t *device(unsigned index)
{
    return (uint32_t *)(ram + DEVICES - RAM_START + index * PAGE);
}

static void store_frame(const uint8_t frame[16])
{
    pthread_mutex_lock(&etr_lock);
    if (!(REG(etr, STS) & STS_READY)) {
        memcpy(ram + REG(etr, RWP) - RAM_START, frame, 16);
        if ((REG(etr, RWP) += 16) == REG(etr, DBALO) + 4 * REG(etr, RSZ)) {
            REG(etr, RWP) = REG(etr, DBALO);
            REG(etr, STS) |= STS_FULL;
        }
        if (REG(etr, STS) & STS_FULL)
            REG(etr, RRP) = REG(etr, RWP);
    }
    pthread_mutex_unlock(&etr_lock);
}

/* Each frame names its source first. A short one then changes to the null source. */
static void format_frame(struct unit *unit)
{
    unsigned count = unit->staged;
    uint8_t frame[16] = {REG(unit->registers, TRCTRACEIDR) << 1 | 1};
    memcpy(frame + 1, unit->stage, count);
    bool late_change = count < FRAME_DATA && count % 2 == 0;
    if (late_change)
        frame[count + 1] = frame[count];
    for (unsigned at = 2; at <= count; at += 2) {
        frame[15] |= (frame[at] & 1) << at / 2;
        frame[at] &= ~1;
    }
    if (late_change)
        frame[count] = 1, frame[15] |= 1 << count / 2;
    else if (count < FRAME_DATA)
        frame[count + 1] = 1;
    store_frame(frame);
    unit->staged = 0;
}

static void put(struct unit *unit, uint64_t value, unsigned bytes)
{
    for (; bytes--; value >>= 8) {
        unit->since_sync++;
        unit->stage[unit->staged++] = value;
        if (unit->staged == FRAME_DATA)
            format_frame(unit);
    }
}

static void flush_atoms(struct unit *unit)
{
    static const uint8_t header[] = {0, 0xf6, 0xd8, 0xf8};
    if (unit->atom_count)
        put(unit, header[unit->atom_count] | unit->atoms, 1);
    unit->atoms = unit->atom_count = 0;
}

static void put_atom(struct unit *unit, bool taken)
{
    unit->atoms |= taken << unit->atom_count;
    if (++unit->atom_count == 3)
        flush_atoms(unit);
}

static void put_header(struct unit *unit, uint8_t header)
{
    flush_atoms(unit);
    put(unit, header, 1);
}

static void put_long_address(struct unit *unit, uint8_t header, uint64_t address)
{
    put_header(unit, header);
    put(unit, (address >> 2 & 0x7f) | (address >> 9 & 0x7f) << 8 | (address & ~0xffffUL), 8);
    unit->last_address = address;
}

static void put_address(struct unit *unit, uint64_t address)
{
    if ((address ^ unit->last_address) >> 17) {
        put_long_address(unit, 0x9d, address);
        return;
    }
    put_header(unit, 0x95);
    put(unit, 0x80 | (address >> 2 & 0x7f) | (address >> 9 & 0xff) << 8, 2);
    unit->last_address = address;
}

static void put_timestamp(struct unit *unit)
{
    struct timespec now;
    if (!(REG(unit->registers, TRCCONFIGR) & CONFIG_TIMESTAMP))
        return;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t ticks = (now.tv_sec * 1000000000UL + now.tv_nsec) / NS_PER_TICK;
    put_header(unit, 0x02);
    for (int group = 0; group < 8; group++, ticks >>= 7)
        put(unit, 0x80 | (ticks & 0x7f), 1);
    put(unit, ticks, 1);
}

static uint64_t read_register(struct unit *unit, void *handle)
{
    uint64_t value = 0;
    g_byte_array_set_size(unit->scratch, 0);
    int size = qemu_plugin_read_register(handle, unit->scratch);
    memcpy(&value, unit->scratch->data, size);
    return value;
}

static void put_context(struct unit *unit, uint64_t address)
{
    bool has_id = REG(unit->registers, TRCCONFIGR) & CONFIG_CONTEXT_ID;
    put_long_address(unit, 0x85, address);
    put(unit, has_id << 7 | 0x30, 1); /* non-secure, 64-bit, EL0 */
    if (has_id)
        put(unit, read_register(unit, unit->contextidr), 4);
}

static void push_return(struct unit *unit)
{
    if (unit->return_count == RETURN_STACK_SIZE)
        memmove(unit->returns, unit->returns + 1, --unit->return_count * sizeof *unit->returns);
    unit->returns[unit->return_count++] = unit->end;
}

/* The running block has led to `next`. */
static void finish_block(struct unit *unit, uint64_t next)
{
    const enum ending ending = unit->running->ending;
    const uint32_t config = REG(unit->registers, TRCCONFIGR);
    const bool taken = ending != CONDITIONAL || next != unit->end;
    if (ending == FALLS_THROUGH || ending == SVC)
        return;
    put_atom(unit, taken);
    if (ending == INDIRECT_JUMP && unit->return_count && unit->returns[unit->return_count - 1] == next)
        unit->return_count--;
    else if (ending >= INDIRECT_JUMP || (config & CONFIG_BROADCAST && taken && ending != BARRIER))
        put_address(unit, next);
    if ((ending == CALL || ending == INDIRECT_CALL) && config & CONFIG_RETURN_STACK)
        push_return(unit);
}

static uint64_t comparator(const struct unit *unit, unsigned index)
{
    uint64_t address;
    memcpy(&address, &REG(unit->registers, TRCACVR0 + 8 * index), sizeof address);
    return address;
}

static bool is_in_range(const struct unit *unit, uint64_t address)
{
    const unsigned ranges = REG(unit->registers, TRCVIIECTLR) & 0xff;
    for (unsigned pair = 0; pair < COMPARATORS / 2; pair++)
        if (ranges >> pair & 1 && comparator(unit, 2 * pair) <= address &&
            address <= comparator(unit, 2 * pair + 1))
            return true;
    return !ranges;
}

/* The blocks at a start address and at a stop address are both traced. */
static bool is_started(struct unit *unit, uint64_t address)
{
    const uint32_t points = REG(unit->registers, TRCVISSCTLR);
    bool stops = false;
    for (unsigned index = 0; points && index < COMPARATORS; index++) {
        if (comparator(unit, index) != address)
            continue;
        if (points >> index & 1)
            REG(unit->registers, TRCVICTLR) |= IS_STARTED;
        stops |= points >> (16 + index) & 1;
    }
    const bool started = REG(unit->registers, TRCVICTLR) & IS_STARTED;
    if (stops)
        REG(unit->registers, TRCVICTLR) &= ~IS_STARTED;
    return started;
}

static void on_user_block(unsigned core, void *data)
{
    struct unit *unit = &units[core];
    const struct block *block = data;
    if (!(REG(unit->registers, TRCPRGCTLR) & 1) || REG(unit->registers, TRCVICTLR) & EXCLUDE_EL0)
        return;
    uint64_t start = read_register(unit, unit->pc);
    if (unit->running)
        finish_block(unit, start);
    if (!is_started(unit, start) || !is_in_range(unit, start)) {
        unit->running = NULL;
        return;
    }
    bool synchronises = unit->since_sync >= SYNC_PERIOD;
    if (synchronises) {
        put_header(unit, 0), put(unit, 0, 10), put(unit, 0x80, 1); /* alignment */
        put(unit, 0x000101, 3);                                    /* trace info */
        unit->since_sync = 0;
    }
    if (!unit->running)
        put_header(unit, 0x04); /* trace on */
    if (synchronises || !unit->running) {
        unit->return_count = 0;
        put_context(unit, start);
        put_timestamp(unit);
    }
    unit->running = block, unit->start = start, unit->end = start + block->size;
}

/* QEMU takes interrupts between blocks, and faults inside them. */
static void on_vector(unsigned core, void *is_interrupt)
{
    struct unit *unit = &units[core];
    const struct block *block = unit->running;
    if (!block)
        return;
    uint64_t resume = read_register(unit, unit->elr);
    enum exception kind = is_interrupt                                  ? INTERRUPT
                          : unit->start <= resume && resume < unit->end ? DATA_FAULT
                          : block->ending == SVC                        ? SYSTEM_CALL
                                                                        : INSTRUCTION_FAULT;
    if (kind != DATA_FAULT)
        finish_block(unit, resume);
    put_header(unit, 0x06);
    put(unit, kind << 1 | 1, 1);
    put_address(unit, resume);
    put_timestamp(unit);
    unit->running = NULL;
}

static void program_unit(struct unit *unit, bool enabled)
{
    flush_atoms(unit);
    if (unit->staged)
        format_frame(unit);
    unit->running = NULL;
    unit->since_sync = SYNC_PERIOD;
    REG(unit->registers, TRCSTATR) = enabled ? 0 : 3; /* idle and stable */
}

static void program_etr(unsigned offset, uint32_t value)
{
    pthread_mutex_lock(&etr_lock);
    if (offset == CTL && value & 1) {
        REG(etr, RRP) = REG(etr, RWP) = REG(etr, DBALO);
        REG(etr, STS) = 0;
    } else if (offset == CTL || (offset == FFCR && value & FFCR_FLUSH && value & FFCR_STOP_ON_FLUSH)) {
        REG(etr, STS) |= STS_READY;
    }
    REG(etr, FFCR) &= ~FFCR_FLUSH;
    pthread_mutex_unlock(&etr_lock);
}

static void on_store(unsigned core, uint32_t access, uint64_t address, void *unused)
{
    (void)core, (void)unused;
    uint64_t at = qemu_plugin_hwaddr_phys_addr(qemu_plugin_get_hwaddr(access, address)) - DEVICES;
    if (at >= (CORES + 1) * PAGE)
        return;
    unsigned index = at / PAGE, offset = at % PAGE;
    uint32_t *page = device(index), value = REG(page, offset);
    if (offset == CLAIMSET || offset == CLAIMCLR) {
        REG(page, CLAIMCLR) = claims[index] =
            offset == CLAIMSET ? claims[index] | value : claims[index] & ~value;
        REG(page, CLAIMSET) = 0xf;
    } else if (index == CORES) {
        program_etr(offset, value);
    } else if (offset == TRCPRGCTLR) {
        program_unit(&units[index], value & 1);
    }
}

static uint32_t instruction(void *block, size_t index)
{
    uint32_t word = 0;
    qemu_plugin_insn_data(qemu_plugin_tb_get_insn(block, index), &word, sizeof word);
    return word;
}

static enum ending ending_of(uint32_t word)
{
    if ((word & 0xfffff0ff) == 0xd50330df) /* ISB */
        return BARRIER;
    if ((word & 0x7c000000) == 0x14000000) /* B, BL */
        return word >> 31 ? CALL : JUMP;
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7c000000) == 0x34000000) /* B.cond, CBZ, TBZ */
        return CONDITIONAL;
    if ((word & 0xfe000000) == 0xd6000000)
        return (word >> 21 & 7) == 1 ? INDIRECT_CALL : INDIRECT_JUMP;
    return (word & 0xffe0001f) == 0xd4000001 ? SVC : FALLS_THROUGH;
}

static void on_translation(uint64_t id, void *code)
{
    (void)id;
    uint64_t start = qemu_plugin_tb_vaddr(code);
    size_t count = qemu_plugin_tb_n_insns(code);
    if (!(start >> 63)) {
        struct block *block = malloc(sizeof *block);
        if (!block)
            abort();
        *block = (struct block){4 * count, ending_of(instruction(code, count - 1))};
        qemu_plugin_register_vcpu_tb_exec_cb(code, on_user_block, READS_REGISTERS, block);
    } else if (MODULES_START <= start && start < MODULES_END) {
        for (size_t index = 0; index < count; index++)
            if ((instruction(code, index) & 0xfec00000) == 0xb8000000) /* stores of one word */
                qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(code, index), on_store, 0, ON_STORE,
                                                 NULL);
    } else if ((start & 0x77f) == 0x400) { /* the vectors for exceptions from EL0 */
        qemu_plugin_register_vcpu_tb_exec_cb(code, on_vector, READS_REGISTERS, (void *)(start & 0x80));
    }
}

static void on_core(uint64_t id, unsigned core)
{
    (void)id;
    struct array *all = qemu_plugin_get_registers();
    for (struct named_register *each = all->data, *end = each + all->length; each < end; each++) {
        if (!strcmp(each->name, "pc"))
            units[core].pc = each->handle;
        if (!strcmp(each->name, "ELR_EL1"))
            units[core].elr = each->handle;
        if (!strcmp(each->name, "CONTEXTIDR_EL1"))
            units[core].contextidr = each->handle;
    }
    units[core].scratch = g_byte_array_new();
}

static uint32_t *identify(unsigned index, uint32_t part, uint32_t type)
{
    uint32_t *page = device(index);
    for (unsigned byte = 0; byte < 4; byte++) {
        REG(page, PIDR0 + 4 * byte) = part >> 8 * byte & 0xff;
        REG(page, CIDR0 + 4 * byte) = 0xb105900d >> 8 * byte & 0xff;
    }
    REG(page, DEVTYPE) = type;
    REG(page, AUTHSTATUS) = 0xff;
    return page;
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    /* A Cortex-A53's TRCIDR0 to 5, less the features that are not modelled. */
    static const uint32_t abilities[] = {0x28000e21, 0x4100f403, 0x488, 0x0d7b0004, 0x11170004, 0x28c7081e};
    (void)info;
    if (argc != 1 || strncmp(argv[0], "ram=", 4) != 0)
        return 1;
    ram = mmap(NULL, RAM_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[0] + 4, O_RDWR), 0);
    if (ram == MAP_FAILED)
        return 1;
    for (unsigned core = 0; core < CORES; core++) {
        uint32_t *page = units[core].registers = identify(core, 0x000bb95d, 0x13);
        memcpy(&REG(page, TRCIDR0), abilities, sizeof abilities);
        REG(page, DEVARCH) = 0x47704a13;
        REG(page, TRCOSLSR) = 8;
        program_unit(&units[core], false);
    }
    etr = identify(CORES, 0x000bb961, 0x21);
    REG(etr, DEVID) =
        1 << 24 | 32 << 17 | 1 << 16 | 3 << 8 | 1 << 6; /* flat, 32-bit addresses, 64-bit bus, an ETR */
    REG(etr, STS) = STS_READY;
    qemu_plugin_register_vcpu_init_cb(id, on_core);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    return 0;
}
