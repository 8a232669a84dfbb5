/* The arguments of processes. */
#include "decode/machine/machine_state.h"

enum {
    MAX_ARGUMENT_BYTES = 240,
    MAX_ANCESTORS = 64
};

/* `machine->scratch` holds the arguments. */
static enum status emit_command(struct machine *machine, struct task *task, uint64_t time,
                                struct error *error)
{
    struct buffer *arguments = &machine->scratch;
    if (arguments->size > MAX_ARGUMENT_BYTES) {
        arguments->size = MAX_ARGUMENT_BYTES;
    }
    task->process->announced_in = machine->config.catalog->segment + 1;
    const struct event event = {EVENT_COMMAND,
                                .command = {task->process->parent_pid, buffer_bytes(arguments)}};
    return machine_emit_in(machine, task, &(struct record_origin){.cpu = NO_CPU, .time = time}, event, error);
}

static void read_live_command(struct machine *machine, struct process *process)
{
    machine->scratch.size = 0;
    if (!machine->config.hooks.read_command)
        return;
    const uint32_t parent_pid = machine->config.hooks.read_command(process, &machine->scratch);
    if (!process->parent_pid)
        process->parent_pid = parent_pid;
}

enum status commands_announce(struct machine *machine, struct task *task, uint64_t time, struct error *error)
{
    for (unsigned depth = 0; task && depth < MAX_ANCESTORS; depth++) {
        if (task->process->announced_in == machine->config.catalog->segment + 1 || !task->tid ||
            !machine->config.hooks.read_command)
            break;
        read_live_command(machine, task->process);
        TRY(emit_command(machine, task, time, error));
        task = machine_followed_task(machine, task->process->parent_pid);
    }
    return STATUS_OK;
}

/* A new program's stack starts with argc, and then the addresses of the arguments, which lie further up. The
 * kernel's copy stops at a page that was never touched, so it may lack them. */
static bool read_new_stack(const struct arch *kernel, const struct perf_sample *sample, struct buffer *out)
{
    const size_t word = sample->user_registers.is_32_bit ? kernel->compat->word_size : kernel->word_size;
    struct cursor registers = cursor_over(sample->user_registers.values);
    const uint64_t sp = cursor_u64(&registers);
    struct cursor table = cursor_over(sample->stack);
    for (uint64_t left = cursor_uint(&table, word); left && out->size <= MAX_ARGUMENT_BYTES; left--) {
        struct cursor text = cursor_at(sample->stack, cursor_uint(&table, word) - sp);
        const char *argument = cursor_string(&text);
        if (text.failed || table.failed)
            return false;
        buffer_put(out, argument, strlen(argument) + 1);
    }
    return out->size != 0;
}

enum status commands_note_exec(struct machine *machine, const struct task_sample *taken, struct error *error)
{
    struct buffer *arguments = &machine->scratch;
    arguments->size = 0;
    if (!read_new_stack(machine->config.kernel, taken->sample, arguments))
        read_live_command(machine, taken->task->process);
    if (!arguments->size) {
        /* Without a NUL at its end, the list says that more may have followed. */
        const struct bytes program = tracepoint_text(taken->stream->fields[0], taken->sample->raw);
        buffer_put(arguments, program.data, program.size);
    }
    return emit_command(machine, taken->task, taken->sample->origin.time, error);
}
