#include "preload/channel.h"

#include "arch/preload.h"
#include "preload/stack_extent.h"

enum {
    OPEN_FLAGS = 02 | 0400 | 04000 | 02000000, /* read and write, no terminal, no blocking, close on exec */
    CURRENT_FOLDER = -100,
    SEEK_TO_END = 2,
    READ_AND_WRITE = 3,
    SHARED = 1,
    MONOTONIC_CLOCK = 1,
    WAKE = 1,
    NAP_NS = 200000,
    /* How many naps a thread takes without a heartbeat before it gives up. */
    PATIENCE = 200,
    EXACT_PATIENCE = 2000
};

/* The compiler must not take these values for the ones that eprof puts in. */
static volatile struct heap_setup setup = {HEAP_SETUP_MARKER, "", 1, 1, 1};
static struct heap_header *header;

void channel_open(void)
{
    const long size = HEAP_HEADER_SIZE + (long)setup.ring_size;
    const long fd = RAW_CALL(CALL_OPENAT, CURRENT_FOLDER, (long)setup.path, OPEN_FLAGS);
    if (fd < 0)
        return;
    /* Another process may have eprof's pid by now. */
    const long address = RAW_CALL(CALL_LSEEK, fd, 0, SEEK_TO_END) == size
                             ? RAW_CALL(CALL_MMAP, 0, size, READ_AND_WRITE, SHARED, fd)
                             : -1;
    RAW_CALL(CALL_CLOSE, fd);
    if (address & (HEAP_RECORD_ALIGNMENT - 1) || (address < 0 && address > -4096))
        return;
    struct heap_header *mapped = (struct heap_header *)address; /* NOLINT(performance-no-int-to-ptr) */
    if (mapped->nonce != setup.nonce) {
        RAW_CALL(CALL_MUNMAP, address, size);
        return;
    }
    header = mapped;
    stack_extent_start();
    channel_send(channel_begin(0, 0), HEAP_HELLO);
}

uint32_t channel_interval(void)
{
    if (!header || header->is_closed)
        return 0;
    const uint32_t tail = header->tail;
    const uint32_t quarters = (header->head - tail) / (setup.ring_size / 4);
    return setup.interval == 1 || quarters < 2 ? setup.interval : setup.interval << (quarters == 2 ? 2 : 4);
}

uint64_t channel_clock(void)
{
    long time[2] = {0, 0};
    RAW_CALL(CALL_CLOCK_GETTIME, MONOTONIC_CLOCK, (long)time);
    return (uint64_t)time[0] * 1000000000 + (uint64_t)time[1];
}

static void ring_doorbell(void)
{
    if (!header->doorbell && !atomic_exchange(&header->doorbell, 1))
        RAW_CALL(CALL_FUTEX, (long)&header->doorbell, WAKE, 1);
}

struct wait {
    uint32_t heartbeat;
    unsigned naps; /* since that was first seen */
};

static bool wait_for_room(struct wait *wait)
{
    const uint32_t heartbeat = header->heartbeat;
    if (heartbeat == header->stalled_at || header->is_closed)
        return false;
    *wait = (struct wait){heartbeat, heartbeat == wait->heartbeat ? wait->naps + 1 : 0};
    if (wait->naps > (setup.interval == 1 ? EXACT_PATIENCE : PATIENCE)) {
        header->stalled_at = heartbeat;
        return false;
    }
    ring_doorbell();
    const long nap[2] = {0, NAP_NS};
    RAW_CALL(CALL_NANOSLEEP, (long)nap);
    return true;
}

static struct message message_at(uint32_t position, uint32_t size)
{
    void *place = (uint8_t *)header + HEAP_HEADER_SIZE + (position & (setup.ring_size - 1));
    const struct message message = {place, heap_stamp(setup.nonce, position)};
    message.record->size = size;
    return message;
}

/* Leaves `spare` bytes of the ring free. */
static struct message reserve(uint32_t size, uint32_t spare)
{
    const uint32_t ring_size = setup.ring_size;
    const uint32_t pid = (uint32_t)RAW_CALL(CALL_GETPID, 0);
    /* Threads have different stacks, and an address costs no system call. */
    const uint32_t stack_page = (uint32_t)((uintptr_t)&pid >> 16);
    struct heap_claim *claim = &header->claims[((stack_page * 2654435761U >> 16) + pid) % HEAP_CLAIMS];
    size = (size + HEAP_RECORD_ALIGNMENT - 1) & -(uint32_t)HEAP_RECORD_ALIGNMENT;
    for (struct wait wait = {0, 0};;) {
        const uint32_t tail = header->tail;
        uint32_t head = header->head;
        const uint32_t to_end = ring_size - (head & (ring_size - 1));
        const uint32_t padding = to_end < size ? to_end : 0;
        const uint32_t used = head + padding + size - tail;
        const bool has_room = used <= ring_size - spare;
        atomic_store_explicit(&claim->pid, pid, memory_order_relaxed);
        atomic_store_explicit(&claim->start, head, memory_order_relaxed);
        atomic_store_explicit(&claim->size, has_room ? padding + size : 0, memory_order_relaxed);
        if (!has_room) {
            if (!wait_for_room(&wait))
                return (struct message){NULL, 0};
        } else if (atomic_compare_exchange_weak(&header->head, &head, head + padding + size)) {
            if (padding)
                channel_send(message_at(head, padding), HEAP_NOTHING);
            if (used > ring_size / 4)
                ring_doorbell();
            const struct message message = message_at(head + padding, size);
            message.record->pid = pid;
            return message;
        }
    }
}

/* The time is from before the record took its place, so it is earlier than whatever follows any later record.
 */
static void describe(struct heap_record *record, uint64_t time, uintptr_t address, size_t bytes)
{
    record->time = time;
    record->address = address;
    record->bytes = bytes;
}

struct message channel_begin(uintptr_t address, size_t bytes)
{
    const uint64_t time = channel_clock();
    const struct message message =
        channel_interval() ? reserve(sizeof(struct heap_record), 0) : (struct message){NULL, 0};
    if (message.record) {
        describe(message.record, time, address, bytes);
    } else if (header) {
        header->last_loss = header->head;
        header->lost_frees++;
    }
    return message;
}

void channel_send(struct message message, enum heap_record_kind kind)
{
    if (!message.record)
        return;
    message.record->kind = kind;
    atomic_store_explicit(&message.record->stamp, message.stamp, memory_order_release);
}

/* Frees keep an eighth of the ring to themselves, since a lost one would look like a leak. */
__attribute__((noinline)) bool channel_send_stack(enum heap_record_kind kind, uintptr_t address, size_t bytes,
                                                  uint32_t interval)
{
    if (!channel_interval())
        return false;
    uintptr_t registers[PRELOAD_REGISTERS];
    for (size_t i = 0; i < PRELOAD_REGISTERS; i++)
        registers[i] = 0;
    SAVE_REGISTERS(registers);
    const uint64_t time = channel_clock();
    const uintptr_t sp = registers[PRELOAD_SP];
    const size_t words = stack_extent(sp, HEAP_MAX_STACK) / sizeof sp;
    const struct message message =
        reserve(sizeof(struct heap_record) + sizeof registers + words * sizeof sp, setup.ring_size / 8);
    struct heap_record *record = message.record;
    if (!record) {
        header->lost_allocations++;
        return false;
    }
    describe(record, time, address, bytes);
    record->tid = (uint32_t)RAW_CALL(CALL_GETTID, 0);
    record->interval = interval;
    record->stack_size = words * sizeof sp;
    record->register_count = PRELOAD_REGISTERS;
    record->word_size = sizeof sp;
    uintptr_t *restrict out = (uintptr_t *)(record + 1);
    const uintptr_t *restrict stack = (const uintptr_t *)sp; /* NOLINT(performance-no-int-to-ptr) */
    for (size_t i = 0; i < PRELOAD_REGISTERS; i++)
        *out++ = registers[i];
    for (size_t i = 0; i < words; i++)
        out[i] = stack[i];
    channel_send(message, kind);
    return true;
}
