/* Which of the catalog's threads are one thread, and one process. The catalog has an entry for each name that
 * a thread had, so an exec makes a new one. And one pid may stand for several processes: in merged
 * recordings, or after the kernel has used it again. */
#pragma once

#include "decode/model/stage.h"

enum task_level {
    TASK_PROCESS,
    TASK_THREAD,
    TASK_LEVEL_COUNT
};

struct task_entry {
    /* For formats that tell tasks apart by number: the pid or tid, plus ten million for each earlier task
     * that had it. */
    uint32_t distinct_id;
    thread_id latest;       /* has its last name */
    bool is_in_other_input; /* another recording has a task with its pid or tid */
    bool has_exited;
};

/* A zeroed table is empty. */
struct task_table {
    VEC(struct task_entry);
    VEC(uint32_t) of_threads; /* for each thread and level: an index plus 1 */
    struct map by_id;         /* the same for the newest task of each level and id */
};

/* Fills the table that is its settings. */
extern const struct stage task_table_stage;
/* For the formats that give each thread a track: the samples of thread 0, which is every CPU's idle thread,
 * go to a thread for each CPU. Its settings are the table too. */
extern const struct stage idle_stage;
void task_table_free(struct task_table *table);

/* A zeroed entry for a thread that was in no event. */
const struct task_entry *task_table_find(const struct task_table *table, thread_id thread,
                                         enum task_level level);
