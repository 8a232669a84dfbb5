/* Follows processes, threads and mappings through the kernel's records, unwinds the samples, and gives the
 * result to a sink as events. Records must come in time order. Every function that returns a status passes
 * on the sink's failure, or STATUS_NO_MEMORY; a malformed record is only counted. */
#pragma once

#include "base/buffer.h"
#include "decode/kernel/record.h"
#include "decode/machine/tasks.h"
#include "decode/unwind/unwind.h"

#define KERNEL_PATH "[kernel.kallsyms]"
#define LONGEST_SWITCH_NS 10000 /* that the kernel takes to change from one thread to another */

struct machine;

struct process_reading {
    uint64_t time;               /* when the reading ended */
    char name[KERNEL_NAME_SIZE]; /* the main thread's; empty if it is unknown */
};

/* What the machine may ask of whoever feeds it. Each function may be NULL. */
struct machine_hooks {
    /* Completes a mapping before it is used, for example with a build ID from a file's header. */
    void (*complete_mapping)(void *context, struct mapped_file *mapped);
    /* The process's mappings are in doubt: calls machine_map for each that it has now. */
    enum status (*refresh_process)(void *context, uint32_t pid, struct process_reading *reading,
                                   struct error *error);
    /* Takes over an AUX record, whose data only the feeder has: it adds the data and the queue.
     * Without this hook and with `emit_mappings`, the sink gets the event with all of its data absent. */
    enum status (*aux_record)(void *context, const struct record_origin *origin, struct event *event,
                              struct error *error);
    /* Appends a live process's arguments, each ended by a NUL, and gives its parent's pid; or gives 0. */
    uint32_t (*read_command)(const struct process *process, struct buffer *arguments);
    void *context;
};

/* What it means when a thread reaches a probed instruction. One instruction may have several meanings. */
enum probe_action {
    PROBE_ENTERS = 1 << 0,       /* the function's first instruction */
    PROBE_CALLS = 1 << 1,        /* the same, for a marker rather than a span */
    PROBE_RETURNS = 1 << 2,      /* the frame is about to return */
    PROBE_LOOPS = 1 << 3,        /* a jump to the first instruction of a probed function */
    PROBE_DIVERTS = 1 << 4,      /* a return probe is about to replace the frame's return address */
    PROBE_ESCAPES = 1 << 5,      /* a tail call whose return cannot be seen */
    PROBE_HAS_RETURNED = 1 << 6, /* that return probe has fired */
    PROBE_BEGINS = 1 << 7,       /* these two are a pair of USDT probes */
    PROBE_ENDS = 1 << 8,
};

/* A sample of STREAM_PROBES has the fields "site", which is an index in a list of these, "sp" and "caller".
 */
struct probe_site {
    uint32_t actions;
    uint8_t size;     /* of the instruction */
    const char *name; /* of the span or marker that it begins or ends */
};

struct machine_config {
    struct catalog *catalog;
    struct event_sink sink;
    struct machine_hooks hooks;
    const struct arch *kernel;
    const struct probe_site *probe_sites;
    size_t probe_site_count;
    const char *hidden_path; /* of a library of eprof's own, whose frames no stack shows; or NULL */
    uint64_t pac_mask;
    uint32_t chain_limit;     /* perf_event_max_stack, for events that set none; 0 when unknown */
    bool emit_mappings;       /* give EVENT_MAP and keep every image, for AUX decoding */
    bool keep_failed_unwinds; /* attach a bounded number to their samples */
    bool ignores_new_threads; /* the events are not inherited, though forks are reported */
    bool ignores_new_processes;
    bool follows_all_tasks;
    bool rounds_times; /* of samples at a frequency, down to the microsecond: the rest is noise that fills a
                          trace */
    bool threads_attached_twice; /* a thread may carry two copies of an event, of which only one must count */
};

enum stream_role {
    STREAM_SAMPLES,
    STREAM_SIDEBAND,     /* gives no samples, and so has no event type */
    STREAM_OFF_CPU,      /* its samples only tell where a thread left the CPU */
    STREAM_SCHED_SWITCH, /* serves as STREAM_OFF_CPU and STREAM_SAMPLES at once */
    /* The rest are tracepoints with their raw records. The first three may fire in tasks that are not
     * followed.
     */
    STREAM_WAKINGS,      /* sched:sched_waking */
    STREAM_CPU_WAKINGS,  /* the same on whole CPUs, without stacks */
    STREAM_CPU_SWITCHES, /* sched:sched_switch, on whole CPUs */
    STREAM_PROBES,
    STREAM_SYSCALL_ENTRIES, /* raw_syscalls:sys_enter */
    STREAM_SYSCALL_EXITS,
    STREAM_EXECS,   /* sched:sched_process_exec, with a copy of the new stack */
    STREAM_SIGNALS, /* signal:signal_deliver */
    STREAM_ROLE_COUNT
};

static inline bool stream_sees_other_tasks(enum stream_role role)
{
    return role == STREAM_WAKINGS || role == STREAM_CPU_WAKINGS || role == STREAM_CPU_SWITCHES;
}

/* The records of one perf_attr. Streams with one name share an event type. */
struct stream_config {
    const char *name;
    const char *format; /* a tracepoint's, or NULL */
    struct perf_attr attr;
    enum stream_role role;
    uint64_t kept_user_registers; /* those to show, as against those sampled only for unwinding */
    /* simpleperf's way: chains hold addresses inside the calls, and in a sample without a stack copy the user
     * chain is the result of its own unwinding. */
    bool has_finished_chains;
};

struct machine_counts {
    uint64_t sample_records;
    uint64_t merged_ticks; /* that a clock's timer missed, and the kernel added to the next sample's period */
    uint64_t setuid_execs; /* at which the kernel took the events away from a task */
    uint64_t unknown_records;
    uint64_t malformed_bytes;
};

/* NULL when memory runs out. */
struct machine *machine_create(const struct machine_config *config);
void machine_destroy(struct machine *machine);
/* The feeder may change the configuration when it learns more. */
struct machine_config *machine_config(struct machine *machine);
const struct machine_counts *machine_counts(const struct machine *machine);

/* Streams count from 0. A record whose id is unknown belongs to the first. */
enum status machine_add_stream(struct machine *machine, const struct stream_config *config,
                               struct error *error);
enum status machine_add_event_id(struct machine *machine, uint64_t id, size_t stream, struct error *error);
/* The stream that a record belongs to, without its strings; a zeroed one before there is any. */
const struct stream_config *machine_stream_of(const struct machine *machine,
                                              const struct perf_record *record);

static inline const struct perf_attr *machine_attr_of(const struct machine *machine,
                                                      const struct perf_record *record)
{
    return &machine_stream_of(machine, record)->attr;
}

/* A sample's stack copy, in memory that its owner may take back and overwrite at any moment. */
struct stack_loan {
    struct bytes stack;
    /* Ends the loan. It gives true and a lasting copy if the memory has been taken back, or if `needs_copy`
     * and `stack` would not last. What was read from `stack` must then be read again. `used` tells how far
     * the frames reached, so that as much of the next copies can be loaded early. */
    bool (*settle)(void *context, size_t used, bool needs_copy, struct bytes *copy);
    void *context;
    struct register_set registers; /* for machine_expect_stack only, since they may change meanwhile */
};

enum status machine_feed(struct machine *machine, const struct perf_record *record, struct error *error);
/* Tells of the record that will probably be fed after the next, to hasten that. It changes no result. */
void machine_expect(struct machine *machine, const struct perf_record *record);
void machine_expect_stack(struct machine *machine, struct register_set registers, struct bytes stack);
/* The same as machine_feed for a sample that lacks its stack copy, unless `loan` is NULL. It is not a
 * tracepoint's, and its chain is not deferred. */
enum status machine_feed_lent(struct machine *machine, const struct perf_record *record,
                              const struct stack_loan *loan, struct error *error);
/* Waits and spans count only outside pauses. Feed the records up to `time` first. */
enum status machine_pause(struct machine *machine, uint64_t time, struct error *error);
void machine_resume(struct machine *machine, uint64_t time);
/* Gives what still waits: samples without their deferred chain, and threads that are blocked at `time`. */
enum status machine_finish(struct machine *machine, uint64_t time, struct error *error);
/* Gives the waits and spans that are open at `time`, as machine_finish would, and leaves them open. */
enum status machine_show_open(struct machine *machine, uint64_t time, struct error *error);
/* Whether the thread is in a span other than a system call. */
bool machine_is_in_span(const struct machine *machine, uint32_t tid);

/* Takes what a thread wrote to ftrace's trace_marker. The origin has the kernel's own tid, and no pid. */
enum status machine_mark(struct machine *machine, const struct record_origin *origin, struct bytes text,
                         struct error *error);
/* Gives an EVENT_LOST whose records may have begun or ended spans. */
enum status machine_lose_spans(struct machine *machine, const struct event *loss, struct error *error);

/* A thread that ptrace has stopped, so that all of its stack can be read. */
struct stopped_thread {
    struct record_origin origin;
    uint64_t address;
    struct register_set registers;
    struct memory_reader memory;
};

/* These four tell the machine what a sampler saw for itself, where there are no records. */
enum status machine_sample(struct machine *machine, const struct stopped_thread *thread, uint32_t event_type,
                           uint64_t period, struct error *error);
/* With `inherits` false, a new process does not start with its parent's mappings. */
enum status machine_fork(struct machine *machine, const struct record_origin *child, uint32_t parent_pid,
                         uint32_t parent_tid, bool inherits, struct error *error);
enum status machine_exec(struct machine *machine, const struct record_origin *origin, struct bytes name,
                         struct error *error);
enum status machine_exit(struct machine *machine, const struct record_origin *origin, struct error *error);

/* The stack of a thread that has copied its own registers and stack. */
enum status machine_unwind_copy(struct machine *machine, struct task *task, uint64_t time,
                                struct register_set registers, struct bytes copy, stack_id *stack,
                                struct error *error);

/* These tell the machine what existed before the recording, or what no record reports. */
struct task_table *machine_tasks(struct machine *machine);
enum status machine_map(struct machine *machine, const struct mapped_file *mapped, uint64_t time,
                        struct error *error);
/* Enters a mapping whose image the feeder has chosen. A NULL image counts as memory having run out. */
enum status machine_map_image(struct machine *machine, uint32_t pid, const struct mapping *mapping,
                              uint64_t time, struct error *error);
/* The mapping's path is a module's path or "[name]", or starts with "[kernel"; then its offset is _text. */
enum status machine_map_kernel(struct machine *machine, const struct mapped_file *mapped,
                               struct error *error);
/* The module that holds `address`, or else the kernel. Its image is NULL when memory runs out. */
const struct mapping *machine_kernel_mapping(struct machine *machine, uint64_t address);
/* Gives the sink any event, once the catalog is known to be sound. */
enum status machine_emit(struct machine *machine, const struct event *event, struct error *error);

/* Unloads the images that no process has mapped of late. The sink must have named and flushed its frames.
 * Gives the number of unloaded images that the next segment would free. */
size_t machine_unload_images(struct machine *machine, uint64_t now);
/* Starts the catalog's next segment, and frees the unloaded images that no pinned stack holds. */
enum status machine_next_segment(struct machine *machine, struct error *error);

/* Whether the signal stands for a fault in the program that it kills. */
bool signal_is_crash(uint64_t number);
