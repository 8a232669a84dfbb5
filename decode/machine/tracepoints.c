/* Takes the raw records of the tracepoints that eprof opens for its own ends apart. */
#include "decode/machine/machine_state.h" /* HOT FILE: the build compiles it for speed. */

#include <signal.h>

/* Every raw record starts with these fields. */
static const struct tracepoint_field common_flags = {2, 1, false};
static const struct tracepoint_field common_pid = {4, 4, false};

enum {
    IN_HARD_INTERRUPT = 0x08,
    IN_SOFT_INTERRUPT = 0x10,
    IN_NMI = 0x40
};

void tracepoints_find_fields(struct stream *stream, const char *format)
{
    static const char *const names[STREAM_ROLE_COUNT][MAX_STREAM_FIELDS] = {
        [STREAM_WAKINGS] = {"pid"},
        [STREAM_CPU_WAKINGS] = {"pid"},
        [STREAM_CPU_SWITCHES] = {"prev_comm", "next_comm", "next_pid"},
        [STREAM_PROBES] = {"site", "sp", "caller"},
        [STREAM_SYSCALL_ENTRIES] = {"id"},
        [STREAM_SYSCALL_EXITS] = {"id", "ret"},
        [STREAM_EXECS] = {"filename"},
        [STREAM_SIGNALS] = {"sig", "sa_handler"},
    };
    for (size_t i = 0; i < MAX_STREAM_FIELDS && names[stream->config.role][i]; i++)
        stream->fields[i] = tracepoint_find_field(format, names[stream->config.role][i]);
}

struct task *machine_followed_task(const struct machine *machine, uint32_t tid)
{
    struct task *task = tid ? tasks_find(&machine->tasks, tid) : NULL;
    return task_is_followed(task) ? task : NULL;
}

struct task *machine_task_by_kernel_tid(const struct machine *machine, uint32_t kernel_tid)
{
    const struct map *tids = &machine->tid_by_kernel_tid;
    return machine_followed_task(machine, tids->count ? map_get(tids, kernel_tid) : kernel_tid);
}

/* A sample has the tid in our pid namespace, and its raw record the one in the first. */
static bool learn_kernel_tid(struct machine *machine, struct task *task, uint32_t kernel_tid)
{
    if (task->tid == kernel_tid || task->kernel_tid == kernel_tid || task->has_exited || !task->tid)
        return true;
    task->kernel_tid = kernel_tid;
    return map_set(&machine->tid_by_kernel_tid, kernel_tid, task->tid);
}

static enum status note_waking(struct machine *machine, const struct task_sample *taken, struct error *error)
{
    struct task *woken = machine_task_by_kernel_tid(machine, field_of(taken, 0));
    const uint64_t flags = tracepoint_number(common_flags, taken->sample->raw);
    const bool is_idle = !tracepoint_number(common_pid, taken->sample->raw);
    const enum wake_cause cause = flags & (IN_HARD_INTERRUPT | IN_NMI) || is_idle ? WAKE_BY_INTERRUPT
                                  : flags & IN_SOFT_INTERRUPT                     ? WAKE_BY_SOFTIRQ
                                                                                  : WAKE_BY_THREAD;
    return woken && !woken->has_exited ? wakers_note_waking(machine, taken, woken, cause, error) : STATUS_OK;
}

static enum status note_cpu_switch(struct machine *machine, const struct task_sample *taken,
                                   struct error *error)
{
    (void)error;
    const struct record_origin *origin = &taken->sample->origin;
    const struct bytes raw = taken->sample->raw;
    const struct tracepoint_field *fields = taken->stream->fields;
    const uint32_t next_kernel_tid = field_of(taken, 2);
    const struct task *followed = machine_task_by_kernel_tid(machine, next_kernel_tid);
    const uint32_t next_tid = followed                           ? followed->tid
                              : machine->tid_by_kernel_tid.count ? 0
                                                                 : next_kernel_tid;
    const struct task_name previous = task_name_of(origin->pid, origin->tid, tracepoint_text(fields[0], raw));
    const struct task_name next =
        task_name_of(followed ? followed->process->pid : next_tid, next_tid, tracepoint_text(fields[1], raw));
    wakers_note_switch(machine, origin, tracepoint_number(common_pid, raw) ? &previous : NULL,
                       next_kernel_tid ? &next : NULL);
    return STATUS_OK;
}

static enum status note_signal(struct machine *machine, const struct task_sample *taken, struct error *error)
{
    const uint64_t number = field_of(taken, 0);
    const bool has_handler = field_of(taken, 1) != 0;
    if (has_handler || !signal_is_crash(number))
        return STATUS_OK;
    return machine_emit_in(machine, taken->task, &taken->sample->origin,
                           (struct event){EVENT_MARKER, .marker = {MARKER_CRASH, strsignal((int)number)}},
                           error);
}

bool signal_is_crash(uint64_t number)
{
    return number == SIGSEGV || number == SIGABRT || number == SIGBUS || number == SIGILL ||
           number == SIGFPE || number == SIGTRAP || number == SIGSYS;
}

enum status tracepoints_deliver(struct machine *machine, struct task_sample taken, struct error *error)
{
    static enum status (*const readers[STREAM_ROLE_COUNT])(struct machine *, const struct task_sample *,
                                                           struct error *) = {
        [STREAM_WAKINGS] = note_waking,
        [STREAM_CPU_WAKINGS] = note_waking,
        [STREAM_CPU_SWITCHES] = note_cpu_switch,
        [STREAM_PROBES] = probes_note_hit,
        [STREAM_SYSCALL_ENTRIES] = spans_enter_syscall,
        [STREAM_SYSCALL_EXITS] = spans_exit_syscall,
        [STREAM_EXECS] = commands_note_exec,
        [STREAM_SIGNALS] = note_signal,
    };
    const struct record_origin *origin = &taken.sample->origin;
    const enum stream_role role = taken.stream->config.role;
    if (stream_sees_other_tasks(role) && !machine->config.follows_all_tasks)
        taken.task = machine_followed_task(machine, origin->tid);
    else if (!(taken.task = tasks_get(&machine->tasks, origin->pid, origin->tid)))
        return FAIL_NO_MEMORY(error);
    if (taken.task &&
        !learn_kernel_tid(machine, taken.task, tracepoint_number(common_pid, taken.sample->raw)))
        return FAIL_NO_MEMORY(error);
    return machine->is_paused && role != STREAM_EXECS ? STATUS_OK : readers[role](machine, &taken, error);
}
