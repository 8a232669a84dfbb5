/* The processes and threads of a machine at one time. A zeroed table is empty. Functions that give a task
 * give NULL only when memory runs out. A task stays put until its tid is reused, or until many more have
 * exited after it: the kernel goes on sampling a thread for a moment after it reports its exit. */
#pragma once

#include "decode/model/address_space.h"
#include "decode/model/event.h"

enum {
    TASK_NAME_SIZE = 128,
    KERNEL_NAME_SIZE = 16,
    LINGERING_TASKS = 256
};

/* How far a process's mappings can be believed after records were lost. */
struct mapping_doubt {
    uint64_t known_losses; /* how many of the machine's losses they are known to have come through */
    bool is_beyond_reach;  /* reading them again has failed */
    struct address_space *confirmed; /* during a reading: what it has shown so far */
    /* The rest lasts from a reading until the records have caught up with it. */
    uint64_t read_at;
    struct address_space contested; /* where the reading and the records disagree */
    char old_name[KERNEL_NAME_SIZE], new_name[KERNEL_NAME_SIZE];
};

struct process {
    uint32_t pid;
    uint32_t references;
    char name[TASK_NAME_SIZE];
    bool has_own_name; /* from an exec, as against its parent's or a guess */
    struct address_space space;
    struct mapping_doubt doubt;
    uint64_t started_at;        /* when it was forked or last ran exec; 0 if that was not seen */
    uint64_t marked_at;         /* when its images were last marked as used */
    uint64_t refreshed_at;      /* when its mappings were last read from the live system */
    uint64_t page_faults;       /* how many it had had by then */
    uint64_t bytecode_retry_at; /* until when its mappings are not searched for bytecode again */
    uint32_t parent_pid;        /* 0 if its fork was not seen */
    uint32_t announced_in;      /* the last segment that has its command, plus 1 */
};

/* The one event whose records count for a stream and CPU, in a thread that was attached twice. */
struct event_claim {
    uint64_t stream_and_cpu;
    uint64_t event_id;
};

/* The last readings of counters, by event id. A zeroed one is empty. */
struct counter_totals {
    VEC(uint64_t) values;
    struct map by_id; /* to an index, plus 1 */
};

/* Turns a counter's total into its increase since the last call. False when memory runs out. */
bool counter_totals_advance(struct counter_totals *totals, uint64_t id, uint64_t *value);
void counter_totals_free(struct counter_totals *totals);

struct open_wait {
    uint64_t since; /* 0 while the thread runs, and during a pause */
    pin_id pin;
    enum cut_reason without_stack; /* why, if the pin is 0 */
    uint64_t address;
    uint32_t cpu;
    bool is_runnable; /* from its start */
};

/* Any thread of the system, which need not be in the table. Its ids are 0 outside our pid namespace. */
struct task_name {
    uint32_t pid;
    uint32_t tid;
    char name[KERNEL_NAME_SIZE];
};

/* The latest attempt to wake a thread. It may come just before the thread has left its CPU. */
struct wake {
    uint64_t time;
    enum wake_cause cause;
    struct task_name waker;
    pin_id pin;
};

struct open_span {
    enum span_kind kind;
    pin_id pin;
    uint64_t since;
    uint64_t left_at; /* when a function's frame was first seen to be gone; or 0 */
    uint64_t sp;      /* at a function's entry */
    uint64_t caller;
    const char *name;
    char *own_name;   /* a mark's, which `name` points to */
    bool has_escaped; /* `left_at` is only that of a tail call */
};

/* A frame whose return address a return probe has replaced by that of the kernel's trampoline. */
struct diversion {
    uint64_t sp;
    uint64_t caller;
};

/* The probed instruction that a thread reached last. The kernel runs a copy of it elsewhere. */
struct probe_hit {
    uint64_t address;
    uint64_t sp;
    const struct probe_site *site;
};

struct task {
    uint32_t tid;
    uint32_t kernel_tid; /* as tracepoints have it, if that differs; otherwise 0 */
    struct process *process;
    char name[TASK_NAME_SIZE];
    bool is_in_exec;       /* no sample has shown the new program's registers yet */
    bool owes_exec_result; /* it has run exec, and no system call has returned since */
    bool is_ignored;       /* it has none of the recording's events */
    bool has_exited;
    bool is_exit_old; /* images have been unloaded once since its exit */
    bool is_overdue;  /* a main thread that lingers only because its process has other threads */

    bool has_left_cpu; /* its last switch record was a switch out */
    uint64_t on_cpu_since;
    uint64_t run_noted_until;
    struct open_wait wait;
    struct wake wake;
    VEC(struct open_span) spans; /* the oldest first */
    VEC(struct diversion) diversions;
    struct probe_hit last_hit;
    VEC(struct event_claim) claims;
    struct counter_totals totals;

    thread_id thread; /* a cache for task_thread */
    uint32_t thread_segment;
};

struct task_table {
    VEC(struct task *) tasks;
    struct map by_tid; /* to an index in `tasks`, plus 1 */
    uint32_t exited[LINGERING_TASKS];
    size_t exit_count;
};

/* The thread, made nameless if it is new. */
struct task *tasks_get(struct task_table *table, uint32_t pid, uint32_t tid);
/* NULL when the thread is not known. */
struct task *tasks_find(const struct task_table *table, uint32_t tid);
/* A new thread, with its parent's name. A new process starts with its parent's mappings. */
struct task *tasks_fork(struct task_table *table, uint32_t pid, uint32_t tid, const struct task *parent);
void tasks_exit(struct task_table *table, struct task *task);
void tasks_free(struct task_table *table);

/* Takes NULL. Some time after a task's exit, another program may have its tid. */
static inline bool task_is_followed(const struct task *task)
{
    return task && !task->is_ignored && !task->is_exit_old;
}

/* Renaming a main thread renames its process too, until an exec has named that: Android's apps never exec. */
void task_rename(struct task *task, struct bytes name);
void task_exec(struct task *task, struct bytes name);
/* The thread was waiting already when the recording attached to it. */
void task_note_asleep(struct task *task);
/* The catalog's entry for the task under its present name. */
thread_id task_thread(struct task *task, struct catalog *catalog);
