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
    struct record_origin origin; /* a payload that names a thread overrides its pid and tid */
    struct cursor payload;
    struct error *error;
};

static void read_thread(struct sideband *in)
{
    in->origin.pid = cursor_u32(&in->payload);
    in->origin.tid = cursor_u32(&in->payload);
}

/* The event is left without a thread unless the origin's is known already. */
static enum status emit(struct sideband *in, struct event event)
{
    struct task *task = tasks_find(&in->machine->tasks, in->origin.tid);
    return in->payload.failed ? STATUS_OK : machine_emit_in(in->machine, task, &in->origin, event, in->error);
}

static enum status emit_in_thread(struct sideband *in, struct event event)
{
    if (!in->payload.failed && !tasks_get(&in->machine->tasks, in->origin.pid, in->origin.tid))
        return FAIL_NO_MEMORY(in->error);
    return emit(in, event);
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
    return machine_map(in->machine, &mapping.file, in->origin.time, in->error);
}

static enum status read_name(struct sideband *in)
{
    read_thread(in);
    const struct bytes name = cursor_until(&in->payload, 0);
    if (in->payload.failed)
        return STATUS_OK;
    if (in->record->misc & MISC_COMM_EXEC)
        return machine_exec(in->machine, &in->origin, name, in->error);
    struct task *task = tasks_get(&in->machine->tasks, in->origin.pid, in->origin.tid);
    if (!task)
        return FAIL_NO_MEMORY(in->error);
    task_rename(task, name);
    /* Instruction trace names a thread by its tid alone, so its decoder must know them all. */
    if (in->machine->config.emit_mappings)
        task_thread(task, in->machine->config.catalog);
    return STATUS_OK;
}

/* At a setuid exec the kernel reports an exit, before the new program's first mapping. */
static enum status read_exit(struct sideband *in)
{
    struct task *task = tasks_find(&in->machine->tasks, in->origin.tid);
    if (task && task->is_in_exec && !task->process->space.mappings.count &&
        !doubt_is_open(in->machine, task->process)) {
        in->machine->counts.setuid_execs++;
        task->is_ignored = true;
    }
    return machine_exit(in->machine, &in->origin, in->error);
}

static enum status read_fork_or_exit(struct sideband *in)
{
    in->origin.pid = cursor_u32(&in->payload);
    const uint32_t parent_pid = cursor_u32(&in->payload);
    in->origin.tid = cursor_u32(&in->payload);
    const uint32_t parent_tid = cursor_u32(&in->payload);
    if (in->payload.failed)
        return STATUS_OK;
    if (in->record->type == RECORD_EXIT)
        return read_exit(in);
    /* perf makes up forks for the processes that were there before it, and their own mappings follow. */
    const bool inherits = !(in->record->misc & MISC_FORK_EXEC);
    return machine_fork(in->machine, &in->origin, parent_pid, parent_tid, inherits, in->error);
}

static enum status read_switch(struct sideband *in)
{
    struct event event = {EVENT_SWITCH, .context_switch.kind = SWITCH_IN};
    if (in->record->type == RECORD_SWITCH_CPU_WIDE) {
        event.context_switch.other_pid = cursor_u32(&in->payload);
        event.context_switch.other_tid = cursor_u32(&in->payload);
    }
    if (in->payload.failed)
        return STATUS_OK;
    struct task *task = tasks_get(&in->machine->tasks, in->origin.pid, in->origin.tid);
    if (!task)
        return FAIL_NO_MEMORY(in->error);
    if (in->record->misc & MISC_SWITCH_OUT) {
        const bool is_preempted = in->record->misc & MISC_SWITCH_PREEMPT;
        event.context_switch.kind = is_preempted ? SWITCH_OUT_PREEMPTED : SWITCH_OUT_BLOCKED;
        off_cpu_leave(in->machine, task, &in->origin, CUT_UNSAMPLED_WAIT, is_preempted);
    } else {
        TRY(off_cpu_end(in->machine, task, in->origin.cpu, in->origin.time, in->error));
    }
    if (in->machine->follows_off_cpu && !(in->machine->roles & BIT(STREAM_CPU_SWITCHES))) {
        const struct task_name name = task_name_of(in->origin.pid, task->tid, bytes_of_string(task->name));
        const struct task_name *busy = task->tid ? &name : NULL;
        const bool is_in = event.context_switch.kind == SWITCH_IN;
        wakers_note_switch(in->machine, &in->origin, is_in ? NULL : busy, is_in ? busy : NULL);
    }
    return machine_emit_in(in->machine, task, &in->origin, event, in->error);
}

static enum status read_loss(struct sideband *in)
{
    if (in->record->type == RECORD_LOST)
        cursor_skip(&in->payload, sizeof(uint64_t));
    in->machine->losses += in->record->type == RECORD_LOST;
    const uint32_t cpu = in->origin.cpu;
    const uint64_t since = cpu < in->machine->last_times.count ? in->machine->last_times.items[cpu] : 0;
    const uint64_t span = since && since < in->origin.time ? in->origin.time - since : 0;
    const bool spares_spans =
        in->record->type == RECORD_LOST_SAMPLES && !(in->record->misc & MISC_LOST_TRACEPOINTS);
    if (!spares_spans)
        TRY(spans_end_everyones(in->machine, in->origin.time, SPAN_LOST, in->error));
    return emit(in, (struct event){EVENT_LOST, .lost = {cursor_u64(&in->payload), span, spares_spans}});
}

static enum status read_throttle(struct sideband *in)
{
    return emit(in, (struct event){EVENT_THROTTLE, .throttle.is_on = in->record->type == RECORD_THROTTLE});
}

static enum status read_namespaces(struct sideband *in)
{
    read_thread(in);
    const struct bytes namespaces =
        cursor_array(&in->payload, cursor_u64(&in->payload), 2 * sizeof(uint64_t));
    return emit_in_thread(in, (struct event){EVENT_NAMESPACES, .namespaces = namespaces});
}

static enum status read_cgroup(struct sideband *in)
{
    const uint64_t id = cursor_u64(&in->payload);
    return emit(in, (struct event){EVENT_CGROUP, .cgroup = {id, cursor_string(&in->payload)}});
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
    struct event event = {EVENT_KSYMBOL, .ksymbol.address = cursor_u64(&in->payload)};
    event.ksymbol.size = cursor_u32(&in->payload);
    event.ksymbol.type = cursor_u16(&in->payload);
    event.ksymbol.is_removed = cursor_u16(&in->payload) & KSYMBOL_UNREGISTER;
    event.ksymbol.name = cursor_string(&in->payload);
    if (!in->payload.failed && !event.ksymbol.is_removed)
        TRY(map_kernel_symbol(
            in, &(struct symbol){event.ksymbol.name, event.ksymbol.address, event.ksymbol.size}));
    return emit(in, event);
}

static enum status read_bpf(struct sideband *in)
{
    struct event event = {EVENT_BPF, .bpf.action = cursor_u16(&in->payload)};
    cursor_skip(&in->payload, sizeof(uint16_t));
    event.bpf.id = cursor_u32(&in->payload);
    event.bpf.tag = cursor_bytes(&in->payload, BPF_TAG_SIZE);
    return emit(in, event);
}

static enum status read_text_poke(struct sideband *in)
{
    const uint64_t address = cursor_u64(&in->payload);
    const uint16_t old_size = cursor_u16(&in->payload);
    const struct bytes code = cursor_bytes(&in->payload, (uint64_t)old_size + cursor_u16(&in->payload));
    return emit(in, (struct event){EVENT_TEXT_POKE, .text_poke = {address, old_size, code}});
}

static enum status read_aux(struct sideband *in)
{
    const struct machine_config *config = &in->machine->config;
    struct event event = {EVENT_AUX, 0, in->origin.cpu, in->origin.time,
                          .aux.offset = cursor_u64(&in->payload)};
    event.aux.absent_bytes = cursor_u64(&in->payload);
    event.aux.flags = cursor_u64(&in->payload);
    if (!config->hooks.aux_record || in->payload.failed)
        return config->emit_mappings ? emit(in, event) : STATUS_OK;
    struct task *task = tasks_find(&in->machine->tasks, in->origin.tid);
    event.thread = task ? task_thread(task, config->catalog) : 0;
    return config->hooks.aux_record(config->hooks.context, &in->origin, &event, in->error);
}

static enum status read_aux_start(struct sideband *in)
{
    read_thread(in);
    return emit_in_thread(in, (struct event){.kind = EVENT_AUX_START});
}

static enum status read_hardware_id(struct sideband *in)
{
    return emit(in, (struct event){EVENT_AUX_HW_ID, .aux_hw_id = cursor_u64(&in->payload)});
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
    struct sideband in = {machine, record, *origin, cursor_over(payload), error};
    const enum status status = readers[record->type](&in);
    if (in.payload.failed)
        machine_count_malformed(machine, record->body);
    return status;
}
