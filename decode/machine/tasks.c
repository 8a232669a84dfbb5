#include "decode/machine/tasks.h" /* HOT FILE: the build compiles it for speed. */

#include <stdio.h>

bool counter_totals_advance(struct counter_totals *totals, uint64_t id, uint64_t *value)
{
    const uint64_t total = *value;
    const uint32_t place = map_get(&totals->by_id, id);
    if (!place)
        return VEC_PUSH(&totals->values, total) && map_add(&totals->by_id, id, totals->values.count);
    uint64_t *last = &totals->values.items[place - 1];
    *value = total >= *last ? total - *last : total;
    *last = total;
    return true;
}

void counter_totals_free(struct counter_totals *totals)
{
    VEC_FREE(&totals->values);
    map_free(&totals->by_id);
}

struct task *tasks_find(const struct task_table *table, uint32_t tid)
{
    const uint32_t place = map_get(&table->by_tid, tid);
    return place ? table->tasks.items[place - 1] : NULL;
}

static void destroy(struct task *task)
{
    if (task->process && --task->process->references == 0) {
        address_space_free(&task->process->space);
        address_space_free(&task->process->doubt.contested);
        free(task->process);
    }
    VEC_FREE(&task->claims);
    VEC_EACH (span, &task->spans)
        free(span->own_name);
    VEC_FREE(&task->spans);
    VEC_FREE(&task->diversions);
    counter_totals_free(&task->totals);
    free(task);
}

static void forget(struct task_table *table, uint32_t tid)
{
    const uint32_t place = map_get(&table->by_tid, tid);
    if (!place)
        return;
    destroy(table->tasks.items[place - 1]);
    map_remove(&table->by_tid, tid);
    struct task *last = table->tasks.items[--table->tasks.count];
    if (place <= table->tasks.count) {
        table->tasks.items[place - 1] = last;
        map_set(&table->by_tid, last->tid, place); /* replaces a value, so it cannot fail */
    }
}

/* A thread of `process`, or of a new one, in place of any that had its tid. */
static struct task *create(struct task_table *table, uint32_t pid, uint32_t tid, struct process *process)
{
    struct task *task = calloc(1, sizeof *task);
    if (!task)
        return NULL;
    task->tid = tid;
    task->process = process ? process : calloc(1, sizeof *process);
    if (task->process) {
        task->process->pid = pid;
        task->process->references++;
        forget(table, tid);
        if (VEC_RESERVE(&table->tasks, 1) && map_add(&table->by_tid, tid, table->tasks.count + 1)) {
            table->tasks.items[table->tasks.count++] = task;
            return task;
        }
    }
    destroy(task);
    return NULL;
}

struct task *tasks_get(struct task_table *table, uint32_t pid, uint32_t tid)
{
    struct task *task = tasks_find(table, tid);
    if (task && task->process->pid == pid)
        return task;
    if (tid == pid)
        return create(table, pid, tid, NULL);
    const struct task *main_thread = tasks_find(table, pid);
    if (!main_thread || main_thread->process->pid != pid)
        main_thread = create(table, pid, pid, NULL);
    return main_thread ? create(table, pid, tid, main_thread->process) : NULL;
}

struct task *tasks_fork(struct task_table *table, uint32_t pid, uint32_t tid, const struct task *parent)
{
    if (parent->tid == tid)
        return tasks_get(table, pid, tid);
    const bool is_thread = parent->process->pid == pid;
    struct task *task = is_thread || tid == pid ? create(table, pid, tid, is_thread ? parent->process : NULL)
                                                : tasks_get(table, pid, tid);
    if (!task || (!is_thread && tid != pid))
        return task;
    task_rename(task, bytes_of_string(parent->name));
    return is_thread || address_space_copy(&task->process->space, &parent->process->space) ? task : NULL;
}

/* A process is found through its main thread, so that must outlast the others. */
static void retire(struct task_table *table, struct task *task)
{
    const uint32_t pid = task->process->pid;
    task->is_overdue = true;
    if (task->tid != pid)
        forget(table, task->tid);
    const struct task *main_thread = tasks_find(table, pid);
    if (main_thread && main_thread->is_overdue && main_thread->process->references == 1)
        forget(table, pid);
}

void tasks_exit(struct task_table *table, struct task *task)
{
    if (task->has_exited)
        return;
    uint32_t *slot = &table->exited[table->exit_count++ % LINGERING_TASKS];
    struct task *oldest = table->exit_count > LINGERING_TASKS ? tasks_find(table, *slot) : NULL;
    if (oldest && oldest->has_exited)
        retire(table, oldest);
    task->has_exited = true;
    *slot = task->tid;
}

void tasks_free(struct task_table *table)
{
    VEC_EACH (task, &table->tasks)
        destroy(*task);
    VEC_FREE(&table->tasks);
    map_free(&table->by_tid);
}

void task_rename(struct task *task, struct bytes name)
{
    struct cursor cursor = cursor_over(name);
    const size_t length = MIN_OF(name.size, sizeof task->name - 1);
    cursor_copy(&cursor, task->name, length);
    task->name[length] = 0;
    task->thread = 0;
    if (task->tid == task->process->pid && !task->process->has_own_name)
        memcpy(task->process->name, task->name, sizeof task->name);
}

void task_exec(struct task *task, struct bytes name)
{
    /* When another thread calls exec, the main thread exits and the caller takes its tid. */
    task->has_exited = task->is_exit_old = task->is_overdue = task->is_ignored = false;
    task->process->has_own_name = false;
    task->process->space.mappings.count = 0;
    task_rename(task, name);
    task->process->has_own_name = task->is_in_exec = name.size;
}

thread_id task_thread(struct task *task, struct catalog *catalog)
{
    if (task->thread && task->thread_segment == catalog->segment)
        return task->thread;
    char number[16];
    snprintf(number, sizeof number, ":%d", (int32_t)task->tid);
    const char *process_name = task->process->name;
    const char *fallback = task->tid == 0 ? "swapper" : number;
    if (process_name[0])
        fallback = process_name;
    const char *name = task->name[0] ? task->name : fallback;
    struct thread thread = {.pid = task->process->pid, .tid = task->tid};
    thread.name = catalog_name(catalog, name);
    thread.process_name = catalog_name(catalog, fallback);
    task->thread = catalog_thread(catalog, &thread);
    task->thread_segment = catalog->segment;
    return task->thread;
}
