/* What /proc says of tasks that are already running. A task may vanish at any moment, which is no failure. */
#pragma once

#include "base/buffer.h"
#include "decode/machine/machine.h"

#include <sched.h>

/* In nanoseconds, but only as fine as a clock tick. */
struct cpu_times {
    uint64_t user;
    uint64_t kernel;
};

struct proc_stat {
    char name[TASK_NAME_SIZE];
    char state; /* 'R' running, 'Z' a zombie... */
    uint64_t page_faults;
    uint32_t parent_pid;
    struct cpu_times times;
    struct cpu_times children_times; /* of those that it has waited for */
    uint64_t thread_count;
};

/* With a `tid` of 0, the figures are of all the process's threads together. */
bool proc_read_stat(uint32_t pid, uint32_t tid, struct proc_stat *stat);
/* The last number after `key`, such as "Tgid:", in a task's status file; 0 when it is gone. */
uint64_t proc_status_number(uint32_t tid, const char *key);
bool proc_ignores_signal(uint32_t pid, int signal_number);
/* This is the machine's read_command hook. */
uint32_t proc_read_command(const struct process *process, struct buffer *arguments);
/* The time that these CPUs have been busy since boot. */
struct cpu_times proc_busy_times(const cpu_set_t *cpus);

void proc_each_mapping(uint32_t pid, mapping_visitor *visit, void *context);
/* Gives the machine the process's executable mappings. */
enum status proc_load_mappings(struct machine *machine, uint32_t pid, uint64_t time, struct error *error);
/* Gives the machine the mappings, and the process's threads with their names. */
enum status proc_load_process(struct machine *machine, uint32_t pid, uint64_t time, struct error *error);
