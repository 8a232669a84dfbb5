/* The frames of interpreters: bytecode that the unwinder came upon, and frames that only a runtime can list.
 */
#include "decode/machine/machine_state.h"

#include <limits.h>
#include <stdio.h>

#define BYTECODE_RETRY_NS (250 * NS_PER_MS)

struct bytecode_search {
    uint64_t address;
    struct mapped_file mapped;
    char path[PATH_MAX];
};

static bool keep_if_holding(void *context, const struct mapped_file *mapped)
{
    struct bytecode_search *search = context;
    if (mapped->end <= search->address)
        return true;
    if (mapped->start <= search->address && mapped->is_data) {
        snprintf(search->path, sizeof search->path, "%s", mapped->path);
        search->mapped = *mapped;
        search->mapped.path = search->path;
    }
    return false;
}

static const struct unwound_frame *first_unmapped_bytecode(const struct unwind_result *result)
{
    for (size_t i = 0; i < result->count; i++)
        if (result->frames[i].is_bytecode && !result->frames[i].mapping)
            return &result->frames[i];
    return NULL;
}

enum status interpreted_map_bytecode(struct machine *machine, struct process *process, uint64_t time,
                                     const struct unwind_input *input, struct unwind_result *result,
                                     struct error *error)
{
    const struct live_system *live = image_set_search(machine->config.catalog->images)->live;
    for (const struct unwound_frame *frame; result->has_bytecode && live &&
                                            time >= process->bytecode_retry_at &&
                                            (frame = first_unmapped_bytecode(result));) {
        struct bytecode_search search = {.address = frame->address};
        live->each_mapping(process->pid, keep_if_holding, &search);
        if (!search.mapped.path) {
            process->bytecode_retry_at = time + BYTECODE_RETRY_NS;
            break;
        }
        TRY(machine_map(machine, &search.mapped, time, error));
        *result = unwind(machine->unwinder, input);
    }
    return STATUS_OK;
}

static void push_interpreted(struct machine *machine, const struct interpreted_frame *found, stack_id *stack)
{
    struct catalog *catalog = machine->config.catalog;
    const char *name = (const char *)machine->interpreted.names.data + found->name;
    const struct function function = {found->source->id, catalog_name(catalog, name), found->first_line, 1};
    const struct frame frame = {found->line, function.image, catalog_function(catalog, &function), false,
                                FRAME_INTERPRETED};
    *stack = stack_builder_push(&machine->builder, catalog, &frame);
}

stack_id interpreted_build_stack(struct machine *machine, const struct unwind_result *native,
                                 const struct memory_reader *memory)
{
    struct catalog *catalog = machine->config.catalog;
    struct interpreted_frames *frames = &machine->interpreted;
    frames->count = frames->names.size = 0;
    frames->is_incomplete = false;
    /* Instruction trace takes a stopped thread's stack for its open calls, which are all native. */
    EACH_RUNTIME (runtime, catalog->images)
        if ((*runtime)->add_frames && !machine->config.emit_mappings && !frames->count)
            (*runtime)->add_frames(&(struct stopped_stack){native, memory}, frames);
    if (!frames->count && !frames->is_incomplete)
        return stack_builder_start_unwound(&machine->builder, catalog, native);
    stack_id stack = stack_builder_start(
        &machine->builder, catalog, !native->cut && frames->is_incomplete ? CUT_INTERPRETER : native->cut);
    size_t left = frames->count;
    for (size_t i = native->count; i-- > 0;) {
        const struct unwound_frame *found = &native->frames[i];
        const struct frame frame = frame_at(catalog, found->mapping, found->address, found->is_return, false);
        stack = stack_builder_push(&machine->builder, catalog, &frame);
        while (left && frames->items[left - 1].host == i)
            push_interpreted(machine, &frames->items[--left], &stack);
    }
    return stack;
}
