/* The one event stream. The recorder, a trace and a perf.data all give these, in time order, to a sink,
 * which never knows the source. Ids refer to a catalog; pointers last only for the call, and no
 * text is NULL. */
#pragma once

#include "decode/model/address_space.h"
#include "decode/model/catalog.h"
#include "decode/model/registers.h"

#define NO_CPU UINT32_MAX

/* Traces store the numbers of the enums in this file. Each kind fills its own member of struct event. */
enum event_kind {
    EVENT_SAMPLE,
    EVENT_LOST,
    EVENT_THROTTLE,
    EVENT_FORK, /* `thread` is the child */
    EVENT_EXEC, /* `thread` has the new name, and its process has no mappings */
    EVENT_EXIT,
    EVENT_MAP, /* given only beside AUX data; `thread` is 0 for the kernel's mappings */
    EVENT_SWITCH,
    EVENT_MARKER,
    EVENT_GAUGE,
    EVENT_NOTE,
    EVENT_NAMESPACES,
    EVENT_CGROUP,
    EVENT_KSYMBOL,
    EVENT_BPF,
    EVENT_TEXT_POKE,
    EVENT_AUX_INFO,
    EVENT_AUX_HW_ID,
    EVENT_AUX_START, /* tracing starts on `cpu`, in `thread` */
    EVENT_AUX,
    EVENT_CODE,
    EVENT_BRANCH_COUNTS,
    EVENT_SPAN,    /* it is given when it ends, and `time` is its start */
    EVENT_WAKEUP,  /* it tells how the wait ended whose sample comes next */
    EVENT_COMMAND, /* it comes after an exec, and before a process's first event in a segment */
    EVENT_HEAP,
    EVENT_KIND_COUNT
};

enum marker_kind {
    MARKER_TEXT, /* it has no meaning beyond its text */
    MARKER_PAUSE,
    MARKER_RESUME,
    MARKER_CPU_ONLINE,
    MARKER_CPU_OFFLINE,
    MARKER_SNAPSHOT, /* the instruction trace of a snapshot ends here */
    MARKER_CALL,     /* `thread` called the function that the text names */
    MARKER_CRASH     /* `thread` is dying of the signal that the text names */
};

enum switch_kind {
    SWITCH_IN,
    SWITCH_OUT_BLOCKED,
    SWITCH_OUT_PREEMPTED
};
enum gauge_kind {
    GAUGE_CPU_KHZ,
    GAUGE_MILLICELSIUS,
    GAUGE_RESIDENT_BYTES /* of the process of `thread`; the sensor is one of the words below */
};
#define RESIDENT_ANONYMOUS "anonymous" /* without the stacks */
#define RESIDENT_STACKS "stacks"
#define RESIDENT_FILES "files" /* with shared memory; a reading of all three ends with this one */
/* perf's numbers. */
enum aux_format {
    AUX_INTEL_PT = 1,
    AUX_INTEL_BTS,
    AUX_CORESIGHT,
    AUX_ARM_SPE,
    AUX_S390_CPUMSF,
    AUX_HISI_PTT
};

/* The optional numbers of a sample. Traces store these indexes. */
enum sample_field {
    FIELD_ADDRESS,
    FIELD_PHYSICAL_ADDRESS,
    FIELD_LATENCY,             /* perf's weight */
    FIELD_INSTRUCTION_LATENCY, /* the second and third parts of a weight structure */
    FIELD_THIRD_LATENCY,
    FIELD_DATA_SOURCE, /* the kernel's perf_mem_data_src */
    FIELD_TRANSACTION,
    FIELD_CGROUP,
    FIELD_DATA_PAGE_SIZE,
    FIELD_CODE_PAGE_SIZE,
    FIELD_COUNT
};

struct branch {
    uint64_t from_address;
    uint64_t to_address;
    frame_id from;
    frame_id to;
    uint64_t flags; /* the kernel's word: mispredicted, cycles, type, speculation, new type, privilege */
};

struct counter_value {
    uint32_t event_type;
    uint64_t value; /* its increase since the last sample */
};

/* What a host needs to try a failed unwind again, with better files. */
struct failed_unwind {
    const struct arch *kernel;
    const struct address_space *space;
    struct register_set registers;
    struct bytes stack; /* it starts at the stack pointer */
    struct bytes chain; /* the kernel's frame-pointer chain */
    bool stack_requested;
    bool chain_is_full;
    uint64_t pac_mask;
    size_t user_frames; /* the stack's outermost frames, which a retry replaces */
};

struct sample_detail {
    uint32_t field_mask; /* bit N: fields[N] is present */
    uint64_t fields[FIELD_COUNT];
    const struct branch *branches; /* the newest first */
    size_t branch_count;
    const struct counter_value *counters;
    size_t counter_count;
    struct register_set user_registers; /* only those that the user asked to keep */
    struct register_set interrupt_registers;
    struct bytes raw; /* a tracepoint's record */
    struct bytes aux; /* the trace that led up to the sample */
    const struct failed_unwind *failed_unwind;
};

struct sample {
    uint32_t event_type;
    stack_id stack; /* user frames, then kernel frames; the leaf is the sampled address */
    uint64_t address;
    uint64_t period;
    const struct sample_detail *detail; /* NULL for a plain sample */
    bool is_counter_reading;            /* a stage made it from a counter that was read with another sample */
    uint32_t trace_gaps; /* of instruction trace: it changes where some of the thread's trace is missing */
};

enum span_kind {
    SPAN_FUNCTION,
    SPAN_USDT,
    SPAN_MARK,
    SPAN_SYSCALL
};

enum span_outcome {
    SPAN_FINISHED,
    SPAN_ABANDONED, /* an exception, a longjmp, an exec or an exit left it; it ends where that showed */
    SPAN_CUT,       /* it reaches into a time that was not recorded */
    SPAN_LOST,      /* records were lost meanwhile, so its end may be another's */
    SPAN_OUTCOME_COUNT
};

/* A stretch of one thread's time that has a name. */
struct span {
    uint64_t duration;
    enum span_kind kind;
    enum span_outcome outcome;
    stack_id stack; /* where a system call was made; otherwise 0 */
    uint32_t error; /* the errno of a system call that failed */
    const char *name;
};

enum wake_cause {
    WAKE_UNKNOWN,
    WAKE_NEEDLESS, /* the thread never blocked: it was preempted, or is new */
    WAKE_BY_THREAD,
    WAKE_BY_INTERRUPT, /* such as a timer's or a disk's */
    WAKE_BY_SOFTIRQ    /* the waker may have raised it, or may only have been on that CPU */
};

/* A wait is blocked at first, and runnable from its wake-up until it gets a CPU. */
struct wakeup {
    uint64_t runnable; /* the length of that last part */
    enum wake_cause cause;
    thread_id waker;
    stack_id stack;      /* the waker's */
    thread_id displacer; /* which had the CPU for most of the runnable part; or 0 */
};

enum heap_action {
    HEAP_ALLOCATES,
    HEAP_FREES,
    HEAP_HOLDS,   /* at a segment's start: all that is live of what this thread allocated with this stack */
    HEAP_DOUBTS,  /* a free was lost, and may have been this block's; it counts as freed from here on */
    HEAP_EXITS,   /* the process is gone, and has not freed its blocks */
    HEAP_REPLACES /* an exec has done away with the process's blocks */
};

/* A change of the heap. The event's thread is always the one that allocated, so no reader need know
 * addresses. */
struct heap_change {
    enum heap_action action;
    stack_id stack;
    uint64_t size;      /* of the block, as the program asked for it; under HEAP_HOLDS, a mean */
    uint64_t excess;    /* how many more bytes the sample stands for */
    bool is_mapping;    /* it is an anonymous mapping, and no part of the heap */
    uint64_t deviation; /* of the estimate, under HEAP_HOLDS */
};

/* A stretch of one AUX buffer, as one of the kernel's AUX records describes it. */
struct aux_run {
    uint64_t queue; /* which buffer */
    uint64_t offset;
    uint64_t flags;        /* the record's */
    uint64_t absent_bytes; /* how many of the bytes that the record announces are not in `data` */
    struct bytes data;
};

// clang-format off
struct event {
    enum event_kind kind;
    thread_id thread;
    uint32_t cpu;
    uint64_t time; /* nanoseconds; 0 when unknown */
    union {
        struct sample sample;
        /* They were lost within `span` before `time`; it is 0 when that is unknown. */
        struct { uint64_t count, span; bool are_only_samples; } lost;
        struct { bool is_on; } throttle;
        struct { uint32_t parent_pid, parent_tid; } fork;
        struct { uint64_t start, end, offset; uint32_t image; } map;
        /* The other task is the previous or the next one; both its ids are 0 when it is not known. */
        struct { enum switch_kind kind; uint32_t other_pid, other_tid; } context_switch;
        struct { enum marker_kind kind; const char *text; } marker;
        struct { enum gauge_kind kind; int64_t reading; const char *sensor; } gauge;
        const char *note;        /* what the recorder told its user */
        struct bytes namespaces; /* for each, a device and an inode number of eight bytes */
        struct { uint64_t id; const char *path; } cgroup;
        struct { uint64_t address; uint32_t size; uint16_t type; bool is_removed; const char *name; } ksymbol;
        struct { uint16_t action; uint32_t id; struct bytes tag; } bpf; /* action 1 loads, and 2 unloads */
        struct { uint64_t address; uint16_t old_size; struct bytes old_then_new; } text_poke;
        /* The data is what follows the type and the padding in perf's AUXTRACE_INFO record. */
        struct { enum aux_format format; struct bytes data; } aux_info;
        uint64_t aux_hw_id; /* the word of an AUX_OUTPUT_HW_ID record */
        struct aux_run aux;
        struct { uint32_t image; uint64_t offset; struct bytes bytes; } code; /* for decoding trace */
        struct { uint32_t image; struct bytes data; } branch_counts;          /* see etm/counts.h */
        struct span span;
        struct wakeup wakeup;
        struct heap_change heap;
        /* A NUL ends each argument. Where the last has none, the rest of the list is not known. */
        struct { uint32_t parent_pid; struct bytes arguments; } command;
    };
};
// clang-format on

/* A marker with its kind's usual text. */
static inline struct event marker_event(enum marker_kind kind, uint32_t cpu, uint64_t time)
{
    static const char *const texts[] = {"",         "pause", "resume", "cpu-online", "cpu-offline",
                                        "snapshot", "call",  "crash"};
    return (struct event){EVENT_MARKER, 0, cpu, time, .marker = {kind, texts[kind]}};
}

/* The member that holds the event's stack, or NULL. */
static inline stack_id *event_stack_field(struct event *event)
{
    return event->kind == EVENT_SAMPLE   ? &event->sample.stack
           : event->kind == EVENT_SPAN   ? &event->span.stack
           : event->kind == EVENT_WAKEUP ? &event->wakeup.stack
           : event->kind == EVENT_HEAP   ? &event->heap.stack
                                         : NULL;
}

struct event_sink {
    /* A failure stops the source, which returns it. STATUS_END stops it quietly. */
    enum status (*accept)(void *context, const struct event *event, struct error *error);
    void *context;
};

static inline enum status sink_accept(const struct event_sink *sink, const struct event *event,
                                      struct error *error)
{
    return sink->accept(sink->context, event, error);
}
