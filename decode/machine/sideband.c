/* The records that are not samples. Each reader parses its payload and checks the cursor before it acts. */
#include "base/parse.h"
#include "decode/elf/symbols.h"
#include "decode/machine/machine_state.h"

enum {

    KSYMBOL_UNREGISTER = 1,
    BPF_TAG_SIZE = 8
};

struct sideband {
    struct machine *machine;
    const struct perf_record *record;
    const struct record_origin *origin;
    struct cursor payload;
    struct event event;
    struct error *error;
};

static enum status emit_for(struct sideband *in, struct task *task, enum event_kind kind)
{
    in->event.kind = kind;
    in->event.thread = task ? task_thread(task, in->machine->config.catalog) : 0;
    return machine_emit(in->machine, &in->event, in->error);
}

static enum status emit_in_thread(struct sideband *in, uint32_t pid, uint32_t tid, enum event_kind kind)
{
    if (in->payload.failed)
        return STATUS_OK;
    struct task *task = tasks_get(&in->machine->tasks, pid, tid);
    return task ? emit_for(in, task, kind) : FAIL_NO_MEMORY(in->error);
}

static enum status emit(struct sideband *in, enum event_kind kind)
{
    return in->payload.failed ? STATUS_OK
                              : emit_for(in, tasks_find(&in->machine->tasks, in->origin->tid), kind);
}

static enum status read_mapping(struct sideband *in)
{
    struct perf_mapping mapping;
    if (!perf_parse_mapping(in->record, cursor_bytes(&in->payload, in->payload.size), &mapping))
        cursor_fail(&in->payload);
    if (in->payload.failed || mapping.is_data)
        return STATUS_OK;
    if (mapping.is_kernel)
        return machine_map_kernel(in->machine, &mapping.file, in->error);
    return machine_map(in->machine, &mapping.file, in->origin->time, in->error);
}

static enum status read_name(struct sideband *in)
{
    const uint32_t pid = cursor_u32(&in->payload);
    const uint32_t tid = cursor_u32(&in->payload);
    const struct bytes name = cursor_until(&in->payload, 0);
    if (in->payload.failed)
        return STATUS_OK;
    const bool is_exec = in->record->misc & MISC_COMM_EXEC;
    if (is_exec && tasks_find(&in->machine->tasks, tid))
        TRY(deferred_give_up(in->machine, tasks_find(&in->machine->tasks, tid), in->error));
    struct task *task = tasks_get(&in->machine->tasks, pid, tid);
    if (!task)
        return FAIL_NO_MEMORY(in->error);
    if (!is_exec) {
        task_rename(task, name);
        /* Instruction trace names a thread by its tid alone, so its decoder must know them all. */
        if (in->machine->config.emit_mappings)
            task_thread(task, in->machine->config.catalog);
        return STATUS_OK;
    }
    image_set_forget_process(in->machine->config.catalog->images, pid);
    task_exec(task, name);
    return emit_for(in, task, EVENT_EXEC);
}

static enum status exit_task(struct sideband *in, uint32_t tid)
{
    struct task *task = tasks_find(&in->machine->tasks, tid);
    if (!task || task->has_exited)
        return STATUS_OK;
    TRY(deferred_give_up(in->machine, task, in->error));
    /* Delivery may have replaced the task. */
    task = tasks_find(&in->machine->tasks, tid);
    if (!task)
        return STATUS_OK;
    TRY(off_cpu_end(in->machine, task, in->origin->time, in->error));
    tasks_exit(&in->machine->tasks, task);
    return emit_for(in, task, EVENT_EXIT);
}

/* A new process has its parent's mappings, but JIT code of its own. False when memory runs out. */
static bool inherit_images(struct image_set *images, struct process *process)
{
    image_set_forget_process(images, process->pid);
    VEC_EACH (mapping, &process->space.mappings) {
        struct image *image = image_set_inherit(images, mapping->image, process->pid);
        if (!image)
            return false;
        mapping->image = image;
    }
    return true;
}

static enum status read_fork_or_exit(struct sideband *in)
{
    struct machine *machine = in->machine;
    const uint32_t pid = cursor_u32(&in->payload);
    const uint32_t parent_pid = cursor_u32(&in->payload);
    const uint32_t tid = cursor_u32(&in->payload);
    const uint32_t parent_tid = cursor_u32(&in->payload);
    if (in->payload.failed)
        return STATUS_OK;
    if (in->record->type == RECORD_EXIT)
        return exit_task(in, tid);
    const struct task *parent = tasks_get(&machine->tasks, parent_pid, parent_tid);
    struct task *child = parent ? tasks_fork(&machine->tasks, pid, tid, parent) : NULL;
    if (!child)
        return FAIL_NO_MEMORY(in->error);
    const bool is_process = pid != parent_pid && pid == tid;
    /* perf makes these up for processes that were there before it, and their own mappings follow. */
    if (is_process && in->record->misc & MISC_FORK_EXEC)
        task_exec(child, (struct bytes){0});
    if (is_process && !inherit_images(machine->config.catalog->images, child->process))
        return FAIL_NO_MEMORY(in->error);
    if (machine->sees_switches)
        off_cpu_leave(machine, child, in->origin);
    in->event.values[0] = parent_pid;
    in->event.values[1] = parent_tid;
    return emit_for(in, child, EVENT_FORK);
}

static enum status read_switch(struct sideband *in)
{
    if (in->record->type == RECORD_SWITCH_CPU_WIDE) {
        in->event.values[1] = cursor_u32(&in->payload);
        in->event.values[2] = cursor_u32(&in->payload);
    }
    if (in->payload.failed)
        return STATUS_OK;
    struct task *task = tasks_get(&in->machine->tasks, in->origin->pid, in->origin->tid);
    if (!task)
        return FAIL_NO_MEMORY(in->error);
    if (!(in->record->misc & MISC_SWITCH_OUT)) {
        TRY(off_cpu_end(in->machine, task, in->origin->time, in->error));
        return emit_for(in, task, EVENT_SWITCH);
    }
    off_cpu_leave(in->machine, task, in->origin);
    in->event.values[0] = in->record->misc & MISC_SWITCH_PREEMPT ? SWITCH_OUT_PREEMPTED : SWITCH_OUT_BLOCKED;
    return emit_for(in, task, EVENT_SWITCH);
}

static enum status read_loss(struct sideband *in)
{
    if (in->record->type == RECORD_LOST)
        cursor_skip(&in->payload, sizeof(uint64_t));
    in->event.values[0] = cursor_u64(&in->payload);
    in->machine->last_loss_time = in->origin->time;
    return emit(in, EVENT_LOST);
}

static enum status read_throttle(struct sideband *in)
{
    in->event.values[0] = in->record->type == RECORD_THROTTLE;
    return emit(in, EVENT_THROTTLE);
}

static enum status read_namespaces(struct sideband *in)
{
    const uint32_t pid = cursor_u32(&in->payload);
    const uint32_t tid = cursor_u32(&in->payload);
    in->event.data = cursor_array(&in->payload, cursor_u64(&in->payload), 2 * sizeof(uint64_t));
    return emit_in_thread(in, pid, tid, EVENT_NAMESPACES);
}

static enum status read_cgroup(struct sideband *in)
{
    in->event.values[0] = cursor_u64(&in->payload);
    in->event.text = cursor_string(&in->payload);
    return emit(in, EVENT_CGROUP);
}

/* Code that the kernel made, such as a BPF program, is a module of its own with one symbol. */
static enum status map_kernel_symbol(struct sideband *in, const struct symbol *symbol)
{
    struct machine *machine = in->machine;
    const struct mapped_file file = {
        .path = text_starts_with(symbol->name, "bpf_") ? "[bpf]" : "[generated]",
        .start = symbol->start,
        .end = symbol->start + symbol->size,
    };
    TRY(machine_map_kernel(machine, &file, in->error));
    const struct mapping *mapping = address_space_find(&machine->kernel_space, symbol->start);
    return !mapping || image_add_symbol(mapping->image, symbol) ? STATUS_OK : FAIL_NO_MEMORY(in->error);
}

static enum status read_kernel_symbol(struct sideband *in)
{
    uint64_t *values = in->event.values;
    values[0] = cursor_u64(&in->payload);
    values[1] = cursor_u32(&in->payload);
    values[2] = cursor_u16(&in->payload);
    values[3] = cursor_u16(&in->payload) & KSYMBOL_UNREGISTER;
    in->event.text = cursor_string(&in->payload);
    if (!in->payload.failed && !values[3])
        TRY(map_kernel_symbol(
            in, &(struct symbol){.name = in->event.text, .start = values[0], .size = values[1]}));
    return emit(in, EVENT_KSYMBOL);
}

static enum status read_bpf(struct sideband *in)
{
    in->event.values[0] = cursor_u16(&in->payload);
    cursor_skip(&in->payload, sizeof(uint16_t));
    in->event.values[1] = cursor_u32(&in->payload);
    in->event.data = cursor_bytes(&in->payload, BPF_TAG_SIZE);
    return emit(in, EVENT_BPF);
}

static enum status read_text_poke(struct sideband *in)
{
    in->event.values[0] = cursor_u64(&in->payload);
    in->event.values[1] = cursor_u16(&in->payload);
    in->event.data = cursor_bytes(&in->payload, in->event.values[1] + cursor_u16(&in->payload));
    return emit(in, EVENT_TEXT_POKE);
}

static enum status read_aux(struct sideband *in)
{
    const struct machine_hooks *hooks = &in->machine->config.hooks;
    in->event.values[1] = cursor_u64(&in->payload);
    const uint64_t size = cursor_u64(&in->payload);
    in->event.values[2] = cursor_u64(&in->payload);
    if (!hooks->aux_record) {
        in->event.values[3] = size;
        return in->machine->config.emit_mappings ? emit(in, EVENT_AUX) : STATUS_OK;
    }
    if (in->payload.failed)
        return STATUS_OK;
    struct task *task = tasks_find(&in->machine->tasks, in->origin->tid);
    in->event.kind = EVENT_AUX;
    in->event.thread = task ? task_thread(task, in->machine->config.catalog) : 0;
    return hooks->aux_record(hooks->context, in->origin, &in->event, size, in->error);
}

static enum status read_aux_start(struct sideband *in)
{
    const uint32_t pid = cursor_u32(&in->payload);
    const uint32_t tid = cursor_u32(&in->payload);
    return emit_in_thread(in, pid, tid, EVENT_AUX_START);
}

static enum status read_hardware_id(struct sideband *in)
{
    in->event.values[0] = cursor_u64(&in->payload);
    return emit(in, EVENT_AUX_HW_ID);
}

enum status sideband_feed(struct machine *machine, const struct perf_record *record,
                          const struct record_origin *origin, struct bytes payload, struct error *error)
{
    /* RECORD_READ has no reader: it gives a dead child's final counts, which a profile does not use. */
    static enum status (*const readers[RECORD_KERNEL_END])(struct sideband *) = {
        [RECORD_MMAP] = read_mapping,
        [RECORD_MMAP2] = read_mapping,
        [RECORD_COMM] = read_name,
        [RECORD_FORK] = read_fork_or_exit,
        [RECORD_EXIT] = read_fork_or_exit,
        [RECORD_LOST] = read_loss,
        [RECORD_LOST_SAMPLES] = read_loss,
        [RECORD_THROTTLE] = read_throttle,
        [RECORD_UNTHROTTLE] = read_throttle,
        [RECORD_SWITCH] = read_switch,
        [RECORD_SWITCH_CPU_WIDE] = read_switch,
        [RECORD_NAMESPACES] = read_namespaces,
        [RECORD_CGROUP] = read_cgroup,
        [RECORD_KSYMBOL] = read_kernel_symbol,
        [RECORD_BPF_EVENT] = read_bpf,
        [RECORD_TEXT_POKE] = read_text_poke,
        [RECORD_AUX] = read_aux,
        [RECORD_ITRACE_START] = read_aux_start,
        [RECORD_AUX_OUTPUT_HW_ID] = read_hardware_id,
    };
    if (!readers[record->type])
        return STATUS_OK;
    struct sideband in = {
        machine, record, origin, cursor_over(payload), {.cpu = origin->cpu, .time = origin->time}, error};
    const enum status status = readers[record->type](&in);
    if (in.payload.failed)
        machine_count_malformed(machine, record->body);
    return status;
}
