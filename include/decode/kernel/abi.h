/* The kernel's perf_event interface, as of Linux 7.0. Distributions' headers are too old for it, and
 * their bit-fields are no way to read a file, so eprof never includes <linux/perf_event.h>. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <sys/ioctl.h>

struct perf_attr {
    uint32_t type;
    uint32_t size;
    uint64_t config;
    uint64_t sample_period; /* a frequency, with ATTR_FREQ */
    uint64_t sample_type;
    uint64_t read_format;
    uint64_t flags;
    uint32_t wakeup; /* bytes with ATTR_WATERMARK, else samples */
    uint32_t bp_type;
    uint64_t config1; /* also a breakpoint's address, and a probe's function or path */
    uint64_t config2; /* also a breakpoint's length, and a probe's offset */
    uint64_t branch_sample_type;
    uint64_t sample_regs_user;
    uint32_t sample_stack_user;
    int32_t clockid;
    uint64_t sample_regs_intr;
    uint32_t aux_watermark;
    uint16_t sample_max_stack;
    uint16_t reserved;
    uint32_t aux_sample_size;
    uint32_t aux_action;
    uint64_t sig_data;
    uint64_t config3;
    uint64_t config4;
};
_Static_assert(sizeof(struct perf_attr) == 144, "PERF_ATTR_SIZE_VER9");

enum perf_type {
    PERF_TYPE_HARDWARE,
    PERF_TYPE_SOFTWARE,
    PERF_TYPE_TRACEPOINT,
    PERF_TYPE_HW_CACHE,
    PERF_TYPE_RAW,
    PERF_TYPE_BREAKPOINT,
};

enum {
    PERF_HW_CYCLES = 0,
    PERF_HW_INSTRUCTIONS = 1,
    PERF_HW_CACHE_REFERENCES = 2,
    PERF_HW_CACHE_MISSES = 3,
    PERF_HW_BRANCHES = 4,
    PERF_HW_BRANCH_MISSES = 5,
    PERF_HW_STALLED_FRONTEND = 7,
    PERF_HW_STALLED_BACKEND = 8,
    PERF_EXTENDED_TYPE_SHIFT = 32
};
enum {
    PERF_SW_CPU_CLOCK = 0,
    PERF_SW_TASK_CLOCK = 1,
    PERF_SW_CONTEXT_SWITCHES = 3,
    PERF_SW_DUMMY = 9
};

#define ATTR_DISABLED BIT(0)
#define ATTR_INHERIT BIT(1)
#define ATTR_PINNED BIT(2)
#define ATTR_EXCLUSIVE BIT(3)
#define ATTR_EXCLUDE_USER BIT(4)
#define ATTR_EXCLUDE_KERNEL BIT(5)
#define ATTR_EXCLUDE_HV BIT(6)
#define ATTR_EXCLUDE_IDLE BIT(7)
#define ATTR_MMAP BIT(8)
#define ATTR_COMM BIT(9)
#define ATTR_FREQ BIT(10)
#define ATTR_ENABLE_ON_EXEC BIT(12)
#define ATTR_TASK BIT(13)
#define ATTR_WATERMARK BIT(14)
#define ATTR_PRECISE_SHIFT 15
#define ATTR_PRECISE_MASK (BIT(15) | BIT(16))
#define ATTR_SAMPLE_ID_ALL BIT(18)
#define ATTR_EXCLUDE_HOST BIT(19)
#define ATTR_EXCLUDE_GUEST BIT(20)
#define ATTR_EXCLUDE_CALLCHAIN_KERNEL BIT(21)
#define ATTR_EXCLUDE_CALLCHAIN_USER BIT(22)
#define ATTR_MMAP2 BIT(23)
#define ATTR_COMM_EXEC BIT(24)
#define ATTR_USE_CLOCKID BIT(25)
#define ATTR_CONTEXT_SWITCH BIT(26)
#define ATTR_WRITE_BACKWARD BIT(27)
#define ATTR_NAMESPACES BIT(28)
#define ATTR_KSYMBOL BIT(29)
#define ATTR_BPF_EVENT BIT(30)
#define ATTR_AUX_OUTPUT BIT(31)
#define ATTR_CGROUP BIT(32)
#define ATTR_TEXT_POKE BIT(33)
#define ATTR_BUILD_ID BIT(34)
#define ATTR_INHERIT_THREAD BIT(35)
#define ATTR_REMOVE_ON_EXEC BIT(36)
#define ATTR_SIGTRAP BIT(37)
#define ATTR_DEFER_CALLCHAIN BIT(38)
#define ATTR_DEFER_OUTPUT BIT(39)

enum {
    BREAKPOINT_READ = 1,
    BREAKPOINT_WRITE = 2,
    BREAKPOINT_EXECUTE = 4
};

enum {
    AUX_ACTION_START_PAUSED = 1,
    AUX_ACTION_PAUSE = 2,
    AUX_ACTION_RESUME = 4
};

#define SAMPLE_IP BIT(0)
#define SAMPLE_TID BIT(1)
#define SAMPLE_TIME BIT(2)
#define SAMPLE_ADDR BIT(3)
#define SAMPLE_READ BIT(4)
#define SAMPLE_CALLCHAIN BIT(5)
#define SAMPLE_ID BIT(6)
#define SAMPLE_CPU BIT(7)
#define SAMPLE_PERIOD BIT(8)
#define SAMPLE_STREAM_ID BIT(9)
#define SAMPLE_RAW BIT(10)
#define SAMPLE_BRANCH_STACK BIT(11)
#define SAMPLE_REGS_USER BIT(12)
#define SAMPLE_STACK_USER BIT(13)
#define SAMPLE_WEIGHT BIT(14)
#define SAMPLE_DATA_SRC BIT(15)
#define SAMPLE_IDENTIFIER BIT(16)
#define SAMPLE_TRANSACTION BIT(17)
#define SAMPLE_REGS_INTR BIT(18)
#define SAMPLE_PHYS_ADDR BIT(19)
#define SAMPLE_AUX BIT(20)
#define SAMPLE_CGROUP BIT(21)
#define SAMPLE_DATA_PAGE_SIZE BIT(22)
#define SAMPLE_CODE_PAGE_SIZE BIT(23)
#define SAMPLE_WEIGHT_STRUCT BIT(24)

enum {
    READ_TIME_ENABLED = 1 << 0,
    READ_TIME_RUNNING = 1 << 1,
    READ_ID = 1 << 2,
    READ_GROUP = 1 << 3,
    READ_LOST = 1 << 4,
};

enum {
    BRANCH_USER = 1 << 0,
    BRANCH_KERNEL = 1 << 1,
    BRANCH_HV = 1 << 2,
    BRANCH_ANY = 1 << 3,
    BRANCH_ANY_CALL = 1 << 4,
    BRANCH_ANY_RETURN = 1 << 5,
    BRANCH_IND_CALL = 1 << 6,
    BRANCH_ABORT_TX = 1 << 7,
    BRANCH_IN_TX = 1 << 8,
    BRANCH_NO_TX = 1 << 9,
    BRANCH_COND = 1 << 10,
    BRANCH_CALL_STACK = 1 << 11,
    BRANCH_IND_JUMP = 1 << 12,
    BRANCH_CALL = 1 << 13,
    BRANCH_NO_FLAGS = 1 << 14,
    BRANCH_NO_CYCLES = 1 << 15,
    BRANCH_TYPE_SAVE = 1 << 16,
    BRANCH_HW_INDEX = 1 << 17,
    BRANCH_PRIV_SAVE = 1 << 18,
    BRANCH_COUNTERS = 1 << 19,
    /* Those that select branches; the others qualify them. */
    BRANCH_KINDS = BRANCH_ANY | BRANCH_ANY_CALL | BRANCH_ANY_RETURN | BRANCH_IND_CALL | BRANCH_ABORT_TX |
                   BRANCH_COND | BRANCH_CALL_STACK | BRANCH_IND_JUMP | BRANCH_CALL,
};

enum {
    REGS_ABI_NONE,
    REGS_ABI_32,
    REGS_ABI_64
};

enum perf_record_type {
    RECORD_MMAP = 1,
    RECORD_LOST,
    RECORD_COMM,
    RECORD_EXIT,
    RECORD_THROTTLE,
    RECORD_UNTHROTTLE,
    RECORD_FORK,
    RECORD_READ,
    RECORD_SAMPLE,
    RECORD_MMAP2,
    RECORD_AUX,
    RECORD_ITRACE_START,
    RECORD_LOST_SAMPLES,
    RECORD_SWITCH,
    RECORD_SWITCH_CPU_WIDE,
    RECORD_NAMESPACES,
    RECORD_KSYMBOL,
    RECORD_BPF_EVENT,
    RECORD_CGROUP,
    RECORD_TEXT_POKE,
    RECORD_AUX_OUTPUT_HW_ID,
    RECORD_CALLCHAIN_DEFERRED,
    RECORD_KERNEL_END,
};

enum {
    RECORD_HEADER_SIZE = 8,
    RECORD_MAX_SIZE = 65535,
    SAMPLE_HEAD_BYTES = 320 /* about how much of a sample comes before its stack copy */
};

enum perf_cpu_mode {
    MODE_UNKNOWN,
    MODE_KERNEL,
    MODE_USER,
    MODE_HYPERVISOR,
    MODE_GUEST_KERNEL,
    MODE_GUEST_USER,
};

/* A record header's `misc`. The meaning of the upper bits depends on the record. */
enum {
    MISC_MODE_MASK = 7,
    MISC_MMAP_DATA = 1 << 13,
    MISC_COMM_EXEC = 1 << 13,
    MISC_FORK_EXEC = 1 << 13,
    MISC_SWITCH_OUT = 1 << 13,
    MISC_LOST_TRACEPOINTS = 1 << 13, /* eprof's own, on the RECORD_LOST_SAMPLES that its recorder queues */
    MISC_EXACT_IP = 1 << 14,
    MISC_SWITCH_PREEMPT = 1 << 14,
    MISC_MMAP_BUILD_ID = 1 << 14,
};

/* Markers inside a callchain. */
#define CONTEXT_KERNEL ((uint64_t)-128)
#define CONTEXT_USER ((uint64_t)-512)
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define CONTEXT_FIRST ((uint64_t)-4095)

enum {
    AUX_TRUNCATED = 1,
    AUX_OVERWRITE = 2,
    AUX_PARTIAL = 4,
    AUX_COLLISION = 8,
    AUX_FORMAT_MASK = 0xff00,
    AUX_FORMAT_CORESIGHT_RAW = 0x100,
};

/* The first page of an event's mapping. */
struct perf_control_page {
    uint8_t self_monitoring[1024];
    _Atomic uint64_t data_head;
    _Atomic uint64_t data_tail;
    uint64_t data_offset;
    uint64_t data_size;
    _Atomic uint64_t aux_head;
    _Atomic uint64_t aux_tail;
    uint64_t aux_offset;
    uint64_t aux_size;
};

#define PERF_IOC_ENABLE _IO('$', 0)
#define PERF_IOC_DISABLE _IO('$', 1)
#define PERF_IOC_SET_OUTPUT _IO('$', 5)
#define PERF_IOC_SET_FILTER _IOW('$', 6, char *)
#define PERF_IOC_ID _IOR('$', 7, uint64_t *)

enum {
    PERF_IOC_FLAG_GROUP = 1,
    PERF_OPEN_CLOEXEC = 8
};

#define SPE_PMU "arm_spe"

static inline bool attr_is_clock(const struct perf_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_SW_TASK_CLOCK;
}

/* A clock's timer waits at least this many nanoseconds, and still reports the period that was asked for. */
#define SHORTEST_CLOCK_TICK 10000

/* The nanoseconds between a clock's samples; 0 for any other event. */
static inline uint64_t attr_clock_tick(const struct perf_attr *attr)
{
    if (!attr_is_clock(attr) || !attr->sample_period)
        return 0;
    return attr->flags & ATTR_FREQ ? NS_PER_SECOND / attr->sample_period : attr->sample_period;
}
