/* Forks, execs and exits, whether a record or ptrace tells of them. */
#include "decode/machine/machine_state.h"

enum status machine_emit_in(struct machine *machine, struct task *task, const struct record_origin *origin,
                            struct event event, struct error *error)
{
    event.thread = task ? task_thread(task, machine->config.catalog) : 0;
    event.cpu = origin->cpu;
    event.time = origin->time;
    return machine_emit(machine, &event, error);
}

/* A new process has its parent's mappings, but JIT code of its own. Gives false when memory runs out. */
static bool inherit_images(struct image_set *images, struct process *process)
{
    image_set_forget_process(images, process->pid);
    VEC_EACH (mapping, &process->space.mappings) {
        struct image *image = image_set_inherit(images, mapping->image, process->pid);
        if (!image)
            return false;
        if (image != mapping->image)
            image->process_started_at = process->started_at;
        mapping->image = image;
    }
    return true;
}

enum status machine_fork(struct machine *machine, const struct record_origin *child, uint32_t parent_pid,
                         uint32_t parent_tid, bool inherits, struct error *error)
{
    struct task *parent = tasks_get(&machine->tasks, parent_pid, parent_tid);
    if (parent)
        TRY(commands_announce(machine, parent, child->time, error));
    struct task *task = parent ? tasks_fork(&machine->tasks, child->pid, child->tid, parent) : NULL;
    if (!task)
        return FAIL_NO_MEMORY(error);
    const bool is_process = child->pid != parent_pid && child->pid == child->tid;
    /* In a damaged record the child may have its parent's tid, and then has taken its place. */
    if (is_process && child->tid != parent_tid) {
        task->process->started_at = child->time;
        task->process->parent_pid = parent_pid;
        task->process->announced_in = parent->process->announced_in;
        doubt_inherit(task->process, parent->process);
    }
    if (is_process && !inherits)
        task_exec(task, (struct bytes){0});
    if (is_process && !inherit_images(machine->config.catalog->images, task->process))
        return FAIL_NO_MEMORY(error);
    task->is_ignored =
        is_process ? machine->config.ignores_new_processes : machine->config.ignores_new_threads;
    if (machine->sees_switches)
        off_cpu_leave(machine, task, child, CUT_NEW_THREAD, true);
    return machine_emit_in(machine, task, child, (struct event){EVENT_FORK, .fork = {parent_pid, parent_tid}},
                           error);
}

enum status machine_exec(struct machine *machine, const struct record_origin *origin, struct bytes name,
                         struct error *error)
{
    TRY(deferred_give_up(machine, &origin->tid, error));
    struct task *task = tasks_get(&machine->tasks, origin->pid, origin->tid);
    if (!task)
        return FAIL_NO_MEMORY(error);
    image_set_forget_process(machine->config.catalog->images, origin->pid);
    TRY(spans_leave_program(machine, task, origin->time, error));
    /* The switch that followed the command's release came before its events were enabled. */
    wakers_forget(machine, task);
    task_exec(task, name);
    task->process->started_at = origin->time;
    doubt_end(machine, task->process);
    TRY(machine_emit_in(machine, task, origin, (struct event){.kind = EVENT_EXEC}, error));
    /* The tracepoint, which comes next, has the arguments even of a command that is gone by now. */
    task->process->announced_in =
        machine->roles & BIT(STREAM_EXECS) && !machine->is_paused ? machine->config.catalog->segment + 1 : 0;
    return commands_announce(machine, task, origin->time, error);
}

enum status machine_exit(struct machine *machine, const struct record_origin *origin, struct error *error)
{
    TRY(deferred_give_up(machine, &origin->tid, error));
    struct task *task = tasks_find(&machine->tasks, origin->tid);
    if (!task || task->has_exited)
        return STATUS_OK;
    TRY(off_cpu_end(machine, task, origin->cpu, origin->time, error));
    TRY(spans_end_all(machine, task, origin->time, SPAN_ABANDONED, error));
    wakers_forget(machine, task);
    map_remove(&machine->tid_by_kernel_tid, task->kernel_tid);
    tasks_exit(&machine->tasks, task);
    return machine_emit_in(machine, task, origin, (struct event){.kind = EVENT_EXIT}, error);
}
