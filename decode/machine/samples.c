/* From a parsed sample to a sample event, and its stack. */
#include "decode/elf/symbols.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/machine/delivery.h"
#include "decode/unwind/scrub.h"

enum {
    MAX_KEPT_FAILURE_BYTES = 4 << 20,
    LARGEST_REST_OF_SAMPLE = 4 << 10,
    LARGEST_SIGNAL_FRAME = 16 << 10
};

static bool is_kernel_mode(uint16_t misc)
{
    const unsigned mode = misc & MISC_MODE_MASK;
    return mode == MODE_KERNEL || mode == MODE_HYPERVISOR || mode == MODE_GUEST_KERNEL;
}

/* The entries up to the next context marker. */
static struct bytes take_addresses(struct cursor *chain)
{
    size_t size = 0;
    for (struct cursor ahead = *chain; cursor_left(&ahead) >= WORD && cursor_u64(&ahead) < CONTEXT_FIRST;)
        size += WORD;
    return cursor_bytes(chain, size);
}

struct split_chain chain_split(struct bytes chain, uint16_t misc)
{
    struct split_chain split = {0};
    struct bytes ignored = {0};
    struct bytes *part = is_kernel_mode(misc) ? &split.kernel : &split.user;
    struct cursor cursor = cursor_over(chain);
    while (cursor_left(&cursor) >= WORD) {
        const struct bytes addresses = take_addresses(&cursor);
        if (addresses.size)
            *part = addresses;
        if (cursor_left(&cursor) < WORD)
            break;
        const uint64_t marker = cursor_u64(&cursor);
        if (marker == CONTEXT_USER_DEFERRED) {
            split.is_deferred = true;
            split.cookie = cursor_u64(&cursor);
            part = &ignored;
        } else if (marker == CONTEXT_USER) {
            part = split.user.size ? &ignored : &split.user;
        } else {
            part = marker == CONTEXT_KERNEL && !split.kernel.size ? &split.kernel : &ignored;
        }
    }
    return split;
}

struct frame kernel_frame(struct machine *machine, uint64_t address, bool is_return)
{
    return frame_at(machine->config.catalog, machine_kernel_mapping(machine, address), address, is_return,
                    true);
}

struct frame user_frame(struct machine *machine, const struct task *task, uint64_t address, bool is_return)
{
    const bool is_contested = address_space_find(&task->process->doubt.contested, address);
    const struct mapping *mapping = is_contested ? NULL : address_space_find(&task->process->space, address);
    return frame_at(machine->config.catalog, mapping, address, is_return, false);
}

static bool chain_is_full(const struct delivery *delivery)
{
    const uint32_t own_limit = delivery->stream->config.attr.sample_max_stack;
    const uint32_t limit = own_limit ? own_limit : delivery->machine->config.chain_limit;
    return limit && (delivery->chain->kernel.size + delivery->chain->user.size) / WORD >= limit;
}

static bool has_user_context(const struct delivery *delivery)
{
    const struct perf_attr *attr = &delivery->stream->config.attr;
    if (delivery->chain->user.size)
        return true;
    /* A thread that has dropped its memory on the way out still has user registers, but no user chain. */
    const bool expects_chain =
        attr->sample_type & SAMPLE_CALLCHAIN && !(attr->flags & ATTR_EXCLUDE_CALLCHAIN_USER);
    if (expects_chain && is_kernel_mode(delivery->sample->misc) && !delivery->sample->stack.size &&
        !chain_is_full(delivery))
        return false;
    return delivery->sample->user_registers.mask && (expects_chain || attr->sample_type & SAMPLE_STACK_USER);
}

static bool is_repairable(const struct machine *machine, const struct unwind_result *result)
{
    const bool needs_files = result->cut == CUT_NO_FILE || result->cut == CUT_UNREADABLE_FILE ||
                             result->cut == CUT_NO_RULES || result->cut == CUT_BAD_RULES;
    return needs_files && machine->config.keep_failed_unwinds &&
           machine->kept_failure_bytes < MAX_KEPT_FAILURE_BYTES;
}

static void keep_if_repairable(struct delivery *delivery, const struct unwind_input *input,
                               const struct unwind_result *result)
{
    struct machine *machine = delivery->machine;
    if (!input->stack.size || !is_repairable(machine, result))
        return;
    machine->kept_failure_bytes += input->stack.size + input->space->mappings.count * sizeof(struct mapping);
    delivery->unwind = (struct failed_unwind){input->kernel,        input->space,    input->registers,
                                              input->stack,         input->chain,    input->stack_requested,
                                              input->chain_is_full, input->pac_mask, result->count};
    machine->config.catalog->failed |= !failed_unwind_scrub(&delivery->unwind, &machine->scrubbed);
    delivery->detail.failed_unwind = &delivery->unwind;
}

static bool read_code(void *context, uint64_t address, void *out, size_t size)
{
    const struct delivery *delivery = context;
    const struct live_system *live = image_set_search(delivery->machine->config.catalog->images)->live;
    return live->read_memory(delivery->task->process->pid, address, out, size) == size;
}

/* The kernel reports an exec once the old program's memory is gone, and then loads the new one with the old
 * one's registers still in place. Their code or their stack is then missing. */
static bool has_registers_of_old_program(const struct delivery *delivery, const struct unwind_result *result)
{
    const struct task *task = delivery->task;
    /* An event that an exec enables starts just before that exec is reported. */
    const bool is_in_first_exec = delivery->stream->config.attr.flags & ATTR_ENABLE_ON_EXEC &&
                                  is_kernel_mode(delivery->sample->misc) &&
                                  !task->process->space.mappings.count;
    if (!(task->is_in_exec || is_in_first_exec) || !result->count)
        return false;
    const bool has_stack = delivery->sample->stack.size || delivery->chain->user.size > WORD;
    return !result->frames[0].mapping || (result->cut != CUT_NONE && !has_stack);
}

/* Tells a stack that is too deep for its copy from those that a larger copy would not help. */
static enum cut_reason why_copy_ran_out(const struct delivery *delivery, const struct unwind_result *result)
{
    const struct stream_config *stream = &delivery->stream->config;
    const size_t copied = delivery->sample->stack.size;
    for (size_t i = 1; i < result->count; i++)
        if (!result->frames[i].is_return &&
            result->frames[i].stack_pointer - result->frames->stack_pointer > copied + LARGEST_SIGNAL_FRAME)
            return CUT_OTHER_STACK;
    /* The kernel takes no page fault to copy a stack. Otherwise it shortens a copy only to fit the record,
     * but simpleperf does so when it falls behind. */
    const size_t whole = MIN_OF(stream->attr.sample_stack_user, RECORD_MAX_SIZE - LARGEST_REST_OF_SAMPLE);
    return copied < whole && !stream->has_finished_chains ? CUT_ABSENT_PAGE : CUT_STACK_COPY;
}

/* Rereads mappings that may have changed unseen since `stale_since`, if the unwind fell outside them. */
static enum status retry_if_stale(struct machine *machine, struct process *process,
                                  const struct unwind_input *input, uint64_t stale_since,
                                  struct unwind_result *result, struct error *error)
{
    const struct machine_hooks *hooks = &machine->config.hooks;
    if (result->cut != CUT_UNMAPPED || !hooks->refresh_process || process->refreshed_at >= stale_since)
        return STATUS_OK;
    process->refreshed_at = stale_since;
    TRY(hooks->refresh_process(hooks->context, process->pid, &(struct process_reading){0}, error));
    *result = unwind(machine->unwinder, input);
    return STATUS_OK;
}

static void hide_own_frames(struct machine *machine, struct unwind_result *result)
{
    const char *path = machine->config.hidden_path;
    machine->shown_frames.count = 0;
    if (!path || !VEC_RESERVE(&machine->shown_frames, result->count))
        return;
    const struct image *shown = NULL;
    for (const struct unwound_frame *frame = result->frames; frame < result->frames + result->count;
         frame++) {
        const struct image *image = frame->mapping ? frame->mapping->image : NULL;
        if (image && image != shown && strcmp(image->identity.path, path) == 0)
            continue;
        shown = image;
        machine->shown_frames.items[machine->shown_frames.count++] = *frame;
    }
    result->frames = machine->shown_frames.items;
    result->count = machine->shown_frames.count;
    result->number = result->repeated = 0;
}

/* Unwinds the sample from `stack`, and leaves in `input` what the unwinder was given. */
static enum status find_frames(const struct delivery *delivery, struct bytes stack,
                               const struct memory_reader *code, struct unwind_input *input,
                               struct unwind_result *result, struct error *error)
{
    struct machine *machine = delivery->machine;
    struct process *process = delivery->task->process;
    *input = (struct unwind_input){
        .kernel = machine->config.kernel,
        .space = &process->space,
        .registers = delivery->sample->user_registers,
        .stack = stack,
        .stack_requested = delivery->stream->config.attr.sample_type & SAMPLE_STACK_USER,
        .chain = delivery->chain->user,
        .chain_is_full = chain_is_full(delivery),
        .code = image_set_search(machine->config.catalog->images)->live ? code : NULL,
        .pac_mask = machine->config.pac_mask,
    };
    if (delivery->task->last_hit.site)
        probes_look_past(machine, delivery->task, input);
    *result = unwind(machine->unwinder, input);
    return interpreted_map_bytecode(machine, process, delivery->sample->origin.time, input, result, error);
}

static enum status unwind_user(struct delivery *delivery, stack_id *stack, struct error *error)
{
    struct machine *machine = delivery->machine;
    struct process *process = delivery->task->process;
    const struct memory_reader code = {read_code, delivery};
    struct unwind_input input;
    struct unwind_result result;
    TRY(find_frames(delivery, delivery->sample->stack, &code, &input, &result, error));
    const struct stack_loan *loan = machine->loan;
    struct bytes copy;
    const uint64_t used =
        result.count ? result.frames[result.count - 1].stack_pointer - result.frames->stack_pointer : 0;
    if (loan &&
        loan->settle(loan->context, MIN_OF(used, input.stack.size), is_repairable(machine, &result), &copy))
        TRY(find_frames(delivery, copy, &code, &input, &result, error));
    if (has_registers_of_old_program(delivery, &result))
        return STATUS_OK;
    delivery->task->is_in_exec = false;
    if (result.cut == CUT_STACK_COPY)
        result.cut = why_copy_ran_out(delivery, &result);
    if (delivery->task->last_hit.site)
        probes_check_spans(delivery->task, delivery->sample->origin.time, &result);
    struct unwound_frame contested_leaf;
    if (process->doubt.contested.mappings.count)
        doubt_cut_stack(process, &result, &contested_leaf);
    hide_own_frames(machine, &result);
    if (!process->doubt.contested.mappings.count && !delivery->is_own_copy)
        keep_if_repairable(delivery, &input, &result);
    *stack = stack_builder_start_unwound(&machine->builder, machine->config.catalog, &result);
    return STATUS_OK;
}

static stack_id push_frame(struct machine *machine, struct frame frame)
{
    return stack_builder_push(&machine->builder, machine->config.catalog, &frame);
}

/* A branch stack in call-stack mode holds the open calls, the innermost first. */
static stack_id push_branch_calls(struct delivery *delivery)
{
    struct machine *machine = delivery->machine;
    const struct bytes branches = delivery->sample->branches;
    const size_t words = PERF_BRANCH_SIZE / WORD;
    for (size_t i = branches.size / PERF_BRANCH_SIZE; i-- > 0;)
        push_frame(machine, user_frame(machine, delivery->task, word_at(branches, i * words), false));
    uint64_t leaf = delivery->sample->address;
    if (is_kernel_mode(delivery->sample->misc))
        leaf = delivery->chain->user.size ? word_at(delivery->chain->user, 0) : word_at(branches, 1);
    return push_frame(machine, user_frame(machine, delivery->task, leaf, false));
}

static bool is_entry_code(const struct task *task, uint64_t address)
{
    static const char *const names[] = {
        "__libc_init",       "__start_thread", "_start", "_start_main", "__bionic_clone", "__dl__start",
        "__libc_start_main", "start_thread",   "clone",  "__clone",     "clone3",         "__clone3"};
    const struct mapping *mapping = address_space_find(&task->process->space, address);
    struct symbol symbol;
    if (!mapping || !image_find_symbol(mapping->image, mapping_offset_of(mapping, address), &symbol))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(symbol.name, names[i]) == 0)
            return true;
    return false;
}

/* Another tool's chain does not say why it ends, so it is whole only if it reaches a thread's entry code. */
static stack_id push_finished_chain(struct delivery *delivery)
{
    struct machine *machine = delivery->machine;
    const struct bytes chain = delivery->chain->user;
    size_t count = chain.size / WORD;
    while (count > 1 && word_at(chain, count - 1) == 0)
        count--;
    const bool is_whole = is_entry_code(delivery->task, word_at(chain, count - 1)) ||
                          (count > 1 && is_entry_code(delivery->task, word_at(chain, count - 2)));
    stack_id stack =
        stack_builder_start(&machine->builder, machine->config.catalog, is_whole ? CUT_NONE : CUT_IMPORTED);
    while (count--)
        stack = push_frame(machine, user_frame(machine, delivery->task, word_at(chain, count), false));
    return stack;
}

/* Under --off-cpu the same few kernel chains come thousands of times a second. */
static stack_id push_kernel_frame(struct machine *machine, stack_id parent, uint64_t address, bool is_return)
{
    struct catalog *catalog = machine->config.catalog;
    struct kernel_step *step = &machine->kernel_steps[hash_pair(parent, address) % KERNEL_STEPS];
    if (step->stack && step->parent == parent && step->address == address && step->is_return == is_return &&
        step->segment == catalog->segment)
        return step->stack;
    const struct frame frame = kernel_frame(machine, address, is_return);
    const stack_id stack = catalog_stack(catalog, parent, catalog_frame(catalog, &frame));
    if (frame.kind != FRAME_JIT)
        *step = (struct kernel_step){address, parent, stack, catalog->segment, is_return};
    return stack;
}

static void push_kernel_frames(const struct delivery *delivery, stack_id *stack)
{
    struct machine *machine = delivery->machine;
    const struct stream_config *stream = &delivery->stream->config;
    const struct bytes chain = delivery->chain->kernel;
    /* The scheduler's events are sampled at their caller's address, which the kernel's unwinder then finds
     * once more. */
    const bool repeats_leaf = (stream->role == STREAM_OFF_CPU || stream->role == STREAM_WAKINGS) &&
                              chain.size > WORD && word_at(chain, 0) == word_at(chain, 1);
    if (stream->role == STREAM_SYSCALL_ENTRIES)
        return;
    for (size_t i = chain.size / WORD; i-- > repeats_leaf;)
        *stack = push_kernel_frame(machine, *stack, word_at(chain, i), i > 0 && !stream->has_finished_chains);
    if (is_kernel_mode(delivery->sample->misc) && !chain.size)
        *stack = push_kernel_frame(machine, *stack, delivery->sample->address, false);
}

static enum status build_stack(struct delivery *delivery, stack_id *stack, struct error *error)
{
    struct machine *machine = delivery->machine;
    const struct perf_sample *sample = delivery->sample;
    const struct split_chain *chain = delivery->chain;
    const bool in_kernel = is_kernel_mode(sample->misc);
    struct process *process = delivery->task->process;
    if (machine->losses && (!in_kernel || has_user_context(delivery))) {
        TRY(doubt_before_sample(machine, process, sample->origin.time, error));
        machine->doubtful_samples += doubt_is_open(machine, process) && !process->doubt.read_at;
    }
    *stack = stack_builder_start(&machine->builder, machine->config.catalog,
                                 chain->is_deferred ? CUT_DEFERRED : CUT_NONE);
    if (!in_kernel)
        delivery->task->is_in_exec = false;
    const bool is_finished = delivery->stream->config.has_finished_chains;
    const bool takes_chain = is_finished && chain->user.size && !sample->stack.size;
    if (delivery->stream->config.attr.branch_sample_type & BRANCH_CALL_STACK && sample->branches.size)
        *stack = push_branch_calls(delivery);
    else if (takes_chain)
        *stack = push_finished_chain(delivery);
    else if (!chain->is_deferred && has_user_context(delivery))
        TRY(unwind_user(delivery, stack, error));
    if (!in_kernel &&
        (machine->builder.depth == 0 || (takes_chain && word_at(chain->user, 0) != sample->address)))
        *stack = push_frame(machine, user_frame(machine, delivery->task, sample->address, false));
    push_kernel_frames(delivery, stack);
    return STATUS_OK;
}

enum status sample_stack(struct machine *machine, const struct task_sample *taken, stack_id *stack,
                         struct error *error)
{
    struct delivery delivery = {machine, taken->stream, taken->sample, taken->chain, .task = taken->task};
    machine_use_time(machine, taken->sample->origin.time);
    return build_stack(&delivery, stack, error);
}

enum status machine_unwind_copy(struct machine *machine, struct task *task, uint64_t time,
                                struct register_set registers, struct bytes copy, stack_id *stack,
                                struct error *error)
{
    static const struct stream stream = {.config.attr.sample_type = SAMPLE_STACK_USER};
    static const struct split_chain no_chain;
    const struct perf_sample sample = {.origin.time = time, .user_registers = registers, .stack = copy};
    struct delivery delivery = {machine, &stream, &sample, &no_chain, task, .is_own_copy = true};
    machine_use_time(machine, time);
    task->is_in_exec = false;
    if (machine->losses)
        TRY(doubt_before_sample(machine, task->process, time, error));
    TRY(commands_announce(machine, task, time, error));
    *stack = CUT_NO_STACK;
    return unwind_user(&delivery, stack, error);
}

enum status sample_deliver(struct machine *machine, size_t stream, const struct perf_sample *sample,
                           const struct split_chain *chain, struct error *error)
{
    const struct record_origin *origin = &sample->origin;
    if (machine->streams.items[stream].config.role >= STREAM_WAKINGS)
        return tracepoints_deliver(
            machine, (struct task_sample){&machine->streams.items[stream], sample, chain, NULL}, error);
    struct task *task = tasks_get(&machine->tasks, origin->pid, origin->tid);
    if (!task)
        return FAIL_NO_MEMORY(error);
    struct delivery delivery = {machine, &machine->streams.items[stream], sample, chain, .task = task};
    const enum stream_role role = delivery.stream->config.role;
    if (role == STREAM_SIDEBAND)
        return STATUS_OK;
    /* An interrupt may still sample a thread between its switch's sample and the switch itself. */
    const bool is_leaving = machine->sees_switches && !task->has_left_cpu && role == STREAM_SAMPLES;
    if (origin->time > task->wait.since && !is_leaving)
        TRY(off_cpu_end(machine, task, origin->cpu, origin->time, error));
    TRY(commands_announce(machine, task, origin->time, error));

    if (stream + 1 == machine->first_clock)
        off_cpu_note_run(machine, task, origin->time, sample->period);
    stack_id stack;
    machine_use_time(machine, origin->time);
    TRY(build_stack(&delivery, &stack, error));
    struct event event = {
        .kind = EVENT_SAMPLE,
        .thread = task_thread(task, machine->config.catalog),
        .cpu = origin->cpu,
        .time = origin->time,
        .sample = {.event_type = delivery.stream->event_type,
                   .stack = stack,
                   .address = sample->address,
                   .period = sample->period},
    };
    if (role != STREAM_SAMPLES)
        off_cpu_note_stack(machine, task, origin, &event.sample);
    if (role == STREAM_OFF_CPU)
        return STATUS_OK;
    if (!delivery_add_details(&delivery, &event.sample.detail))
        return FAIL_NO_MEMORY(error);
    if (machine->config.rounds_times && delivery.stream->config.attr.flags & ATTR_FREQ &&
        !event.sample.detail)
        event.time -= event.time % NS_PER_US;
    return machine_emit(machine, &event, error);
}

enum status machine_sample(struct machine *machine, const struct stopped_thread *thread, uint32_t event_type,
                           uint64_t period, struct error *error)
{
    const struct record_origin *origin = &thread->origin;
    struct task *task = tasks_get(&machine->tasks, origin->pid, origin->tid);
    if (!task)
        return FAIL_NO_MEMORY(error);
    TRY(commands_announce(machine, task, origin->time, error));
    const struct unwind_input input = {.kernel = machine->config.kernel,
                                       .space = &task->process->space,
                                       .registers = thread->registers,
                                       .memory = &thread->memory,
                                       .code = &thread->memory,
                                       .pac_mask = machine->config.pac_mask};
    machine_use_time(machine, origin->time);
    struct unwind_result result = unwind(machine->unwinder, &input);
    /* No record tells of this thread's mappings, so they are always in doubt. */
    TRY(retry_if_stale(machine, task->process, &input, origin->time, &result, error));
    TRY(interpreted_map_bytecode(machine, task->process, origin->time, &input, &result, error));
    struct event event = {EVENT_SAMPLE, task_thread(task, machine->config.catalog), origin->cpu, origin->time,
                          .sample = {event_type, .address = thread->address, .period = period}};
    event.sample.stack = interpreted_build_stack(machine, &result, &thread->memory);
    if (!result.count)
        event.sample.stack = push_frame(machine, user_frame(machine, task, thread->address, false));
    return machine_emit(machine, &event, error);
}
