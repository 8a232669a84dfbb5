/* The programs that ran, with who started each. A process that runs a second exec counts as having started
 * that program. */
#pragma once

#include "report/profile/activity.h"

struct program_run {
    uint32_t parent; /* an index plus 1; 0 if it was not recorded */
    uint32_t parent_pid;
    thread_id thread;   /* has its name */
    uint32_t arguments; /* in the list's table, plus 1, as EVENT_COMMAND has them; 0 when unknown */
    struct interval time;
    uint64_t period; /* of its samples on a CPU, until its recording has been read */
    uint64_t cpu_time;
    bool is_copy; /* it was forked, and ran no exec */
    bool has_exec;
    bool has_ended;
    bool is_selected;
};

/* A zeroed one is empty. */
struct process_list {
    VEC(struct program_run);
    struct string_table arguments;
};

/* Fills the list of the profile that is its settings. */
extern const struct stage process_stage;
void process_list_free(struct process_list *list);
