/* What the files behind machine/machine.h share. */
#pragma once

#include "base/buffer.h"
#include "decode/kernel/tracepoint.h"
#include "decode/machine/machine.h"
#include "decode/machine/stack_builder.h"
#include "decode/unwind/runtime_frames.h"

#include <time.h>

enum {
    MAX_CPUS = 4096,
    MAX_STREAM_FIELDS = 3,
    REMEMBERED_RUNS = 32
};

struct stream {
    struct stream_config config; /* without its strings */
    uint32_t event_type;
    uint64_t tick;                                     /* of a clock; otherwise 0 */
    struct tracepoint_field fields[MAX_STREAM_FIELDS]; /* those that its role reads */
};

static inline bool has_event_type(const struct stream *stream)
{
    return stream->config.role == STREAM_SAMPLES || stream->config.role == STREAM_SCHED_SWITCH;
}

/* A kernel callchain, taken apart at its context markers. */
struct split_chain {
    struct bytes kernel;
    struct bytes user;
    bool is_deferred; /* the user part comes later, with this cookie */
    uint64_t cookie;
};

/* A copy of a sample that waits for its user chain. */
struct deferred_sample {
    uint32_t tid;
    uint64_t cookie;
    size_t stream;
    uint16_t misc;
    struct buffer body;
};

struct cpu_run {
    uint64_t start;
    uint64_t end;
    struct task_name task;
};

/* Who has had a CPU of late, other than the idle task. */
struct cpu_history {
    struct cpu_run runs[REMEMBERED_RUNS]; /* a circle */
    size_t run_count;
    struct cpu_run current; /* its start is 0 while the CPU idles */
    bool has_switched;
};

enum {
    KERNEL_STEPS = 512
};

/* Which stack a kernel frame gave when it was last pushed onto `parent`. */
struct kernel_step {
    uint64_t address;
    stack_id parent;
    stack_id stack;
    uint32_t segment;
    bool is_return;
};

struct machine {
    struct machine_config config;
    struct machine_counts counts;
    VEC(struct stream) streams;
    struct map stream_by_id; /* to an index, plus 1 */
    struct task_table tasks;
    struct address_space kernel_space;
    struct mapping whole_kernel;                   /* for kernel addresses outside `kernel_space` */
    struct mapping live_page;                      /* the last that the running kernel was asked about */
    struct kernel_step kernel_steps[KERNEL_STEPS]; /* forgotten when the kernel's mappings change */
    uint64_t losses;                               /* how often a ring has dropped records of any kind */
    uint64_t doubtful_samples;

    bool follows_off_cpu;
    bool sees_switches;
    bool waits_start_at_switch; /* not at the sample before it, whose stack copy is still time on the CPU */
    size_t first_clock;         /* the index of the first stream that is a clock, plus 1 */
    int64_t clock_lead; /* how much longer the threads have run by its samples than by their switches */
    bool is_paused;
    uint64_t resumed_at;
    VEC(uint64_t) last_times; /* of each CPU's records */
    uint32_t off_cpu_type;
    VEC(struct deferred_sample) deferred;
    size_t deferred_bytes;

    uint32_t roles; /* a bit for that of each stream */
    VEC(struct cpu_history) cpus;
    struct map tid_by_kernel_tid; /* empty unless we are in a pid namespace */
    struct string_table syscall_names;
    struct map syscall_index; /* by CPU and number, to a name plus 1 */
    struct buffer scratch;

    struct unwinder *unwinder;
    struct stack_builder builder;
    VEC(struct unwound_frame) shown_frames;
    struct interpreted_frames interpreted;
    size_t kept_failure_bytes;
    struct buffer scrubbed;
    uint64_t kept_registers[64];   /* of the sample that is being delivered */
    const struct stack_loan *loan; /* of the sample that is being fed; or NULL */
    VEC(struct branch) branches;
    VEC(struct counter_value) counters;
    struct counter_totals totals; /* of events that are not inherited */
};

/* machine.c */
const struct stream *machine_stream_by_id(const struct machine *machine, uint64_t id);
void machine_count_malformed(struct machine *machine, struct bytes body);

/* lifecycle.c: gives the sink the event, in `task` unless that is NULL, at the origin's CPU and time. */
enum status machine_emit_in(struct machine *machine, struct task *task, const struct record_origin *origin,
                            struct event event, struct error *error);

/* mappings.c */
/* Guesses the privilege level of an address that comes without one. */
bool machine_is_kernel_address(const struct machine *machine, uint64_t address);

/* doubt.c */
/* Whether records of the process may have been lost since its mappings were last known. */
static inline bool doubt_is_open(const struct machine *machine, const struct process *process)
{
    return process->doubt.known_losses != machine->losses;
}
/* Reads the process's mappings again if they are in doubt. */
enum status doubt_before_sample(struct machine *machine, struct process *process, uint64_t time,
                                struct error *error);
/* Call it before the mapping is entered; it may choose an equal image. False when memory runs out. */
bool doubt_note_mapping(struct process *process, struct mapping *mapping, uint64_t time);
/* The process has no mappings, as after an exec. */
void doubt_end(const struct machine *machine, struct process *process);
void doubt_inherit(struct process *child, const struct process *parent);
/* Cuts the stack before its first contested frame. A contested leaf is kept in `leaf`, without a mapping. */
void doubt_cut_stack(const struct process *process, struct unwind_result *result, struct unwound_frame *leaf);
void doubt_report(const struct machine *machine);

/* sideband.c: every record but a sample and a deferred chain. */
enum status sideband_feed(struct machine *machine, const struct perf_record *record,
                          const struct record_origin *origin, struct bytes payload, struct error *error);

/* samples.c */
struct split_chain chain_split(struct bytes chain, uint16_t misc);
enum status sample_deliver(struct machine *machine, size_t stream, const struct perf_sample *sample,
                           const struct split_chain *chain, struct error *error);

/* One sample, and the task that it was taken in. */
struct task_sample {
    const struct stream *stream;
    const struct perf_sample *sample;
    const struct split_chain *chain;
    struct task *task; /* NULL if it is not followed */
};
enum status sample_stack(struct machine *machine, const struct task_sample *taken, stack_id *stack,
                         struct error *error);

/* tracepoints.c: the samples of STREAM_WAKINGS and the roles after it. */
void tracepoints_find_fields(struct stream *stream, const char *format);
enum status tracepoints_deliver(struct machine *machine, struct task_sample taken, struct error *error);
/* NULL unless the thread is followed. */
struct task *machine_followed_task(const struct machine *machine, uint32_t tid);
struct task *machine_task_by_kernel_tid(const struct machine *machine, uint32_t kernel_tid);

static inline uint64_t field_of(const struct task_sample *taken, size_t index)
{
    return tracepoint_number(taken->stream->fields[index], taken->sample->raw);
}

/* wakers.c */
/* `next` has the CPU from now on. Either task is NULL if it is the idle one, or is not known. */
void wakers_note_switch(struct machine *machine, const struct record_origin *origin,
                        const struct task_name *previous, const struct task_name *next);
struct task_name task_name_of(uint32_t pid, uint32_t tid, struct bytes name);
enum status wakers_note_waking(struct machine *machine, const struct task_sample *taken, struct task *woken,
                               enum wake_cause cause, struct error *error);
/* Gives the EVENT_WAKEUP of the task's open wait, which ends on `cpu` at `end`, if anything is known. */
enum status wakers_explain_wait(struct machine *machine, struct task *task, uint32_t cpu, uint64_t end,
                                struct error *error);
void wakers_forget(const struct machine *machine, struct task *task);

/* spans.c */
enum status spans_begin(struct machine *machine, struct task *task, struct open_span span,
                        struct error *error);
/* `ending` gives the outcome and the error. */
enum status spans_end(struct machine *machine, struct task *task, size_t index, uint64_t time,
                      struct span ending, struct error *error);
/* Ends the newest span of that kind, and of that name unless it is NULL. */
enum status spans_end_newest(struct machine *machine, struct task *task, enum span_kind kind,
                             const char *name, uint64_t time, struct error *error);
/* At an exec, this ends all of the task's spans but that system call. */
enum status spans_leave_program(struct machine *machine, struct task *task, uint64_t time,
                                struct error *error);
enum status spans_end_all(struct machine *machine, struct task *task, uint64_t time,
                          enum span_outcome outcome, struct error *error);
enum status spans_end_everyones(struct machine *machine, uint64_t time, enum span_outcome outcome,
                                struct error *error);
enum status spans_show(struct machine *machine, struct task *task, uint64_t time, struct error *error);
enum status spans_enter_syscall(struct machine *machine, const struct task_sample *taken,
                                struct error *error);
enum status spans_exit_syscall(struct machine *machine, const struct task_sample *taken, struct error *error);

/* probes.c */
enum status probes_note_hit(struct machine *machine, const struct task_sample *taken, struct error *error);
/* Makes the input look as it would without any probe. */
void probes_look_past(struct machine *machine, const struct task *task, struct unwind_input *input);
/* Notes the spans whose frames are missing from a stack, as after an exception. */
void probes_check_spans(struct task *task, uint64_t time, const struct unwind_result *result);

/* commands.c */
/* Gives the process's EVENT_COMMAND, and its ancestors', unless this segment has them. */
enum status commands_announce(struct machine *machine, struct task *task, uint64_t time, struct error *error);
enum status commands_note_exec(struct machine *machine, const struct task_sample *taken, struct error *error);

/* deferred.c */
enum status deferred_hold(struct machine *machine, const struct deferred_sample *waiting, struct bytes body,
                          struct error *error);
enum status deferred_join(struct machine *machine, uint32_t tid, const struct perf_record *record,
                          struct bytes payload, struct error *error);
/* Delivers, marked as cut, the thread's waiting samples, or with NULL everyone's. */
enum status deferred_give_up(struct machine *machine, const uint32_t *tid, struct error *error);

/* off_cpu.c */
/* The thread is about to leave the CPU, with the sample's stack. */
void off_cpu_note_stack(const struct machine *machine, struct task *task, const struct record_origin *origin,
                        const struct sample *sample);
/* The thread has been on a CPU up to `until`, of which a clock has sampled this much more. */
void off_cpu_note_run(struct machine *machine, struct task *task, uint64_t until, uint64_t sampled_time);
void off_cpu_leave(struct machine *machine, struct task *task, const struct record_origin *origin,
                   enum cut_reason without_stack, bool is_runnable);
/* The thread is seen running: gives its blocked time, if there was any. */
enum status off_cpu_end(struct machine *machine, struct task *task, uint32_t cpu, uint64_t time,
                        struct error *error);
/* Gives the open wait up to `time`, and leaves it open. */
enum status off_cpu_show(struct machine *machine, struct task *task, uint64_t time, struct error *error);

/* interpreted.c. No record tells of a mapping that holds bytecode, so this one looks it up, and unwinds
 * again. */
enum status interpreted_map_bytecode(struct machine *machine, struct process *process, uint64_t time,
                                     const struct unwind_input *input, struct unwind_result *result,
                                     struct error *error);
/* Starts a stack with a stopped thread's native frames, and its interpreter's among them. */
stack_id interpreted_build_stack(struct machine *machine, const struct unwind_result *native,
                                 const struct memory_reader *memory);

/* Tells the images which moment their JIT code is asked about. ptrace has no streams, and reads
 * CLOCK_MONOTONIC. */
static inline void machine_use_time(struct machine *machine, uint64_t time)
{
    const struct perf_attr *attr = machine->streams.count ? &machine->streams.items[0].config.attr : NULL;
    const bool is_monotonic = !attr || (attr->flags & ATTR_USE_CLOCKID && attr->clockid == CLOCK_MONOTONIC);
    image_set_use_time(machine->config.catalog->images, (struct sample_time){time, is_monotonic});
}
