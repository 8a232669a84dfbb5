/* Each thread's open spans, and those that system calls and ATrace marks make. */
#include "base/parse.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/machine/machine_state.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_OPEN_SPANS = 4096, /* in one thread */
    MAX_MARK_NAME = 255,
    MAX_ERRNO = 4095,
    MAX_SYSCALL_NUMBER = 1 << 20
};

static enum status emit_span(struct machine *machine, struct task *task, const struct open_span *open,
                             uint64_t time, struct span span, struct error *error)
{
    if (span.outcome != SPAN_FINISHED && open->left_at) {
        time = open->left_at;
        span.outcome = span.outcome == SPAN_LOST ? SPAN_LOST : SPAN_ABANDONED;
    }
    span.duration = time - MIN_OF(open->since, time);
    span.kind = open->kind;
    span.stack = catalog_pinned(machine->config.catalog, open->pin);
    span.name = open->name;
    TRY(commands_announce(machine, task, open->since, error));
    return machine_emit_in(machine, task, &(struct record_origin){.cpu = NO_CPU, .time = open->since},
                           (struct event){EVENT_SPAN, .span = span}, error);
}

enum status spans_end(struct machine *machine, struct task *task, size_t index, uint64_t time,
                      struct span ending, struct error *error)
{
    struct open_span *open = &task->spans.items[index];
    const enum status status = emit_span(machine, task, open, time, ending, error);
    catalog_unpin(machine->config.catalog, open->pin);
    free(open->own_name);
    memmove(open, open + 1, (--task->spans.count - index) * sizeof *open);
    return status;
}

enum status spans_begin(struct machine *machine, struct task *task, struct open_span span,
                        struct error *error)
{
    if (!VEC_PUSH(&task->spans, span)) {
        free(span.own_name);
        return FAIL_NO_MEMORY(error);
    }
    if (task->spans.count <= MAX_OPEN_SPANS)
        return STATUS_OK;
    return spans_end(machine, task, 0, span.since, (struct span){.outcome = SPAN_CUT}, error);
}

/* The index of the newest span of that kind and name, or the count. */
static size_t find_newest(const struct task *task, enum span_kind kind, const char *name)
{
    for (size_t i = task->spans.count; i-- > 0;)
        if (task->spans.items[i].kind == kind && (!name || strcmp(task->spans.items[i].name, name) == 0))
            return i;
    return task->spans.count;
}

enum status spans_end_newest(struct machine *machine, struct task *task, enum span_kind kind,
                             const char *name, uint64_t time, struct error *error)
{
    const size_t index = find_newest(task, kind, name);
    return index < task->spans.count ? spans_end(machine, task, index, time, (struct span){0}, error)
                                     : STATUS_OK;
}

enum status spans_end_all(struct machine *machine, struct task *task, uint64_t time,
                          enum span_outcome outcome, struct error *error)
{
    while (task->spans.count)
        TRY(spans_end(machine, task, task->spans.count - 1, time, (struct span){.outcome = outcome}, error));
    return STATUS_OK;
}

enum status spans_end_everyones(struct machine *machine, uint64_t time, enum span_outcome outcome,
                                struct error *error)
{
    VEC_EACH (task, &machine->tasks.tasks)
        TRY(spans_end_all(machine, *task, time, outcome, error));
    return STATUS_OK;
}

enum status machine_lose_spans(struct machine *machine, const struct event *loss, struct error *error)
{
    TRY(spans_end_everyones(machine, loss->time, SPAN_LOST, error));
    return machine_emit(machine, loss, error);
}

enum status spans_leave_program(struct machine *machine, struct task *task, uint64_t time,
                                struct error *error)
{
    task->diversions.count = 0;
    task->last_hit = (struct probe_hit){0};
    task->owes_exec_result = true;
    for (size_t i = task->spans.count; i-- > 0;)
        if (task->spans.items[i].kind != SPAN_SYSCALL)
            TRY(spans_end(machine, task, i, time, (struct span){.outcome = SPAN_ABANDONED}, error));
    return STATUS_OK;
}

enum status spans_show(struct machine *machine, struct task *task, uint64_t time, struct error *error)
{
    VEC_EACH (open, &task->spans)
        TRY(emit_span(machine, task, open, time, (struct span){.outcome = SPAN_CUT}, error));
    return STATUS_OK;
}

bool machine_is_in_span(const struct machine *machine, uint32_t tid)
{
    const struct task *task = tasks_find(&machine->tasks, tid);
    for (size_t i = 0; task && i < task->spans.count; i++)
        if (task->spans.items[i].kind != SPAN_SYSCALL && !task->spans.items[i].left_at)
            return true;
    return false;
}

/* A 32-bit program has numbers of its own. The name lasts as long as the machine. */
static const char *syscall_name(struct machine *machine, const struct task_sample *taken)
{
    const struct arch *kernel = machine->config.kernel;
    const struct arch *arch = taken->sample->user_registers.is_32_bit ? kernel->compat : kernel;
    const uint64_t number = MIN_OF(field_of(taken, 0), MAX_SYSCALL_NUMBER);
    const uint64_t key = number * ARCH_LIMIT + arch->id;
    uint32_t place = map_get(&machine->syscall_index, key);
    if (!place) {
        char unknown[32];
        snprintf(unknown, sizeof unknown, "syscall_%" PRIu64, number);
        const struct bytes name = arch_syscall_name(arch, number);
        place =
            string_table_add_bytes(&machine->syscall_names, name.size ? name : bytes_of_string(unknown)) + 1;
        machine->config.catalog->failed |=
            machine->syscall_names.failed || !map_add(&machine->syscall_index, key, place);
    }
    return machine->syscall_names.failed ? "" : machine->syscall_names.items[place - 1];
}

enum status spans_enter_syscall(struct machine *machine, const struct task_sample *taken, struct error *error)
{
    struct task *task = taken->task;
    const uint64_t time = taken->sample->origin.time;
    const size_t unended = find_newest(task, SPAN_SYSCALL, NULL);
    if (unended < task->spans.count)
        TRY(spans_end(machine, task, unended, time, (struct span){.outcome = SPAN_LOST}, error));
    stack_id stack;
    TRY(sample_stack(machine, taken, &stack, error));
    return spans_begin(machine, task,
                       (struct open_span){SPAN_SYSCALL, catalog_pin(machine->config.catalog, stack), time,
                                          .name = syscall_name(machine, taken)},
                       error);
}

enum status spans_exit_syscall(struct machine *machine, const struct task_sample *taken, struct error *error)
{
    struct task *task = taken->task;
    const uint64_t time = taken->sample->origin.time;
    const size_t index = find_newest(task, SPAN_SYSCALL, NULL);
    const unsigned width = taken->sample->user_registers.is_32_bit ? 32 : 64;
    const int64_t result = sign_extend(field_of(taken, 1), width);
    const struct span ending = {.error = result < 0 && result >= -MAX_ERRNO ? -result : 0};
    const bool is_exec = task->owes_exec_result;
    task->owes_exec_result = false;
    if (index < task->spans.count)
        return spans_end(machine, task, index, time, ending, error);
    /* The events start in the middle of the exec that runs the command. */
    const struct open_span exec = {SPAN_SYSCALL, .since = task->process->started_at, .name = "execve"};
    return is_exec ? emit_span(machine, task, &exec, time, ending, error) : STATUS_OK;
}

/* ATrace writes "B|PID|NAME" to begin a span, and "E" or "E|PID" to end the newest. */
enum status machine_mark(struct machine *machine, const struct record_origin *origin, struct bytes text,
                         struct error *error)
{
    struct task *task = machine_task_by_kernel_tid(machine, origin->tid);
    struct cursor mark = cursor_over(text);
    const struct bytes verb = cursor_until(&mark, '|');
    if (!task || task->has_exited || machine->is_paused)
        return STATUS_OK;
    if (text_is(verb, "E"))
        return spans_end_newest(machine, task, SPAN_MARK, NULL, origin->time, error);
    if (!text_is(verb, "B"))
        return STATUS_OK;
    cursor_until(&mark, '|');
    char *name = calloc(1, MIN_OF(cursor_left(&mark), MAX_MARK_NAME) + 1);
    if (!name)
        return FAIL_NO_MEMORY(error);
    cursor_copy(&mark, name, MIN_OF(cursor_left(&mark), MAX_MARK_NAME));
    return spans_begin(machine, task,
                       (struct open_span){SPAN_MARK, .since = origin->time, .name = name, .own_name = name},
                       error);
}
