/* The one event stream. The recorder, a trace and a perf.data all give these, in time order, to a sink,
 * which never knows the source. Ids refer to a catalog; pointers last only for the call. */
#pragma once

#include "decode/model/catalog.h"
#include "decode/unwind/unwind.h"

#define NO_CPU UINT32_MAX

/* Traces store these numbers. After each kind: what its values, text and data hold. */
enum event_kind {
    EVENT_SAMPLE,
    EVENT_LOST,     /* count */
    EVENT_THROTTLE, /* 1 when the kernel starts throttling, 0 when it stops */
    EVENT_FORK,     /* the parent's pid, the parent's tid; `thread` is the child */
    EVENT_EXEC,     /* `thread` has the new name, and the process has no mappings */
    EVENT_EXIT,
    EVENT_MAP,        /* start, end, offset, image id; thread 0 for the kernel's. Only beside AUX data */
    EVENT_SWITCH,     /* an enum switch_kind, then the other task's pid and tid, or 0 */
    EVENT_MARKER,     /* text: "pause", "resume", "cpu-online", "snapshot"... */
    EVENT_GAUGE,      /* an enum gauge_kind, its reading; text: the sensor's name */
    EVENT_NOTE,       /* text: what the recorder told its user */
    EVENT_NAMESPACES, /* data: a device and an inode number, eight bytes each, for each namespace */
    EVENT_CGROUP,     /* id; text: its path */
    EVENT_KSYMBOL,    /* address, size, the kernel's type, 1 when it is removed; text: its name */
    EVENT_BPF,        /* 1 for a load or 2 for an unload, the program's id; data: its tag */
    EVENT_TEXT_POKE,  /* address, the old length; data: the old bytes, then the new */
    EVENT_AUX_INFO,  /* an enum aux_format; data: what follows the type and padding in perf's AUXTRACE_INFO */
    EVENT_AUX_HW_ID, /* the word of an AUX_OUTPUT_HW_ID record */
    EVENT_AUX_START, /* tracing starts on `cpu`, in `thread` */
    EVENT_AUX,       /* queue, offset in it, the AUX record's flags, bytes absent; data: its trace */
    EVENT_CODE,      /* image id, offset; data: the image's bytes there, for decoding instruction trace */
    EVENT_BRANCH_COUNTS, /* image id; data: how often its ranges and branches ran, see etm/counts.h */
    EVENT_KIND_COUNT
};

enum switch_kind {
    SWITCH_IN,
    SWITCH_OUT_BLOCKED,
    SWITCH_OUT_PREEMPTED
};
enum gauge_kind {
    GAUGE_CPU_KHZ,
    GAUGE_MILLICELSIUS
};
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
    struct unwind_input input; /* without `memory` */
    size_t user_frames;        /* the stack's outermost frames, which a retry replaces */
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
};

enum {
    EVENT_VALUE_COUNT = 4
};

struct event {
    enum event_kind kind;
    thread_id thread;
    uint32_t cpu;
    uint64_t time;        /* nanoseconds; 0 when unknown */
    struct sample sample; /* for EVENT_SAMPLE; the rest is for the other kinds */
    uint64_t values[EVENT_VALUE_COUNT];
    const char *text; /* NULL or "" when there is none */
    struct bytes data;
};

/* The name of the event type whose samples are blocked time: each lasts `period` from its `time`, and is
 * given when the thread runs again, so it is the one kind of event that comes out of order. */
#define OFF_CPU_EVENT "off-cpu"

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
