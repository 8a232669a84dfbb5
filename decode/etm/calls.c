#include "decode/etm/call_stack.h"

#include "decode/machine/naming.h"

enum {
    EXCEPTION_SYSTEM_CALL = 2
};

/* Every CPU has its own idle thread, and they all have the number 0. NULL when memory runs out. */
static struct etm_thread *thread_with_tid(struct etm_calls *calls, uint32_t tid, uint32_t cpu)
{
    const uint64_t key = tid ? tid : BIT(32) | cpu;
    uint32_t number = map_get(&calls->thread_index, key);
    if (!number) {
        number = calls->threads.count + 1;
        if (!VEC_EXTEND_TO(&calls->threads, number) || !map_set(&calls->thread_index, key, number))
            return NULL;
    }
    calls->threads.items[number - 1].number = number - 1;
    return &calls->threads.items[number - 1];
}

static struct etm_thread *thread_of(struct etm_calls *calls, thread_id id, uint32_t cpu)
{
    return thread_with_tid(calls, calls->catalog->threads.items[id].tid, cpu);
}

static enum status note_fork(void *context, const struct event *event)
{
    struct etm_calls *calls = context;
    struct etm_thread *parent = thread_with_tid(calls, event->fork.parent_tid, event->cpu);
    if (!parent)
        return STATUS_NO_MEMORY;
    parent->unborn_children++;
    const uint32_t number = parent->number;
    struct etm_thread *child = thread_of(calls, event->thread, event->cpu);
    if (!child)
        return STATUS_NO_MEMORY;
    child->parent = number + 1;
    child->born_at = event->time;
    return STATUS_OK;
}

static struct etm_thread *running_thread(struct etm_calls *calls, const struct etm_origin *origin)
{
    struct etm_thread *thread = thread_of(calls, origin->thread, origin->cpu);
    if (!thread)
        return NULL;
    if (origin->program && thread->program && origin->program != thread->program)
        etm_stack_drop(calls, thread);
    thread->program = origin->program ? origin->program : thread->program;
    thread->thread = origin->thread;
    thread->cpu = origin->cpu;
    thread->now.time = MAX_OF(thread->now.time, origin->time);
    calls->timing = MAX_OF(calls->timing, origin->timing);
    return thread;
}

/* Such code is no part of the program's flow. */
static bool is_probe_copy(const struct etm_calls *calls, uint32_t id)
{
    const struct image *image = image_set_get(calls->catalog->images, id);
    return image && strcmp(image->identity.path, ETM_PROBE_PAGE) == 0;
}

static struct etm_site *site_of(struct etm_calls *calls, struct etm_block *block)
{
    if (!block->note) {
        struct etm_site site = etm_site_at(calls, etm_block_place(block, 0), block->is_kernel);
        site.is_probe_copy = is_probe_copy(calls, block->image);
        const struct frame after =
            frame_in_image(calls->catalog, block->image, block->offset + block->size, true, block->is_kernel);
        if (block->flow == WAYPOINT_CALL)
            site.return_frame = catalog_frame(calls->catalog, &after);
        if (!VEC_PUSH(&calls->sites, site))
            return NULL;
        block->note = calls->sites.count;
    }
    return &calls->sites.items[block->note - 1];
}

static void depart(struct etm_thread *thread, const struct etm_step *step)
{
    static const enum etm_transfer transfers[] = {[WAYPOINT_JUMP] = TRANSFER_JUMP,
                                                  [WAYPOINT_CALL] = TRANSFER_CALL,
                                                  [WAYPOINT_RETURN] = TRANSFER_RETURN,
                                                  [WAYPOINT_EXCEPTION_RETURN] = TRANSFER_EXCEPTION_RETURN};
    const struct etm_block *block = step->block;
    thread->transfer = step->taken ? transfers[block->flow] : TRANSFER_NONE;
    if (thread->transfer == TRANSFER_JUMP && block->is_indirect)
        thread->transfer = TRANSFER_INDIRECT_JUMP;
    thread->after = etm_block_place(block, block->size);
    thread->target = (struct etm_place){0};
    if (!block->is_indirect && !block->target_is_unknown)
        thread->target =
            (struct etm_place){block->target, block->offset + (block->target - block->start), block->image};
}

static enum status follow_steps(void *context, struct etm_origin *origin, const struct etm_step *steps,
                                size_t count)
{
    struct etm_calls *calls = context;
    const struct etm_call_listener *listener = &calls->listener;
    struct etm_thread *thread = running_thread(calls, origin);
    for (size_t i = 0; i < count && calls->status == STATUS_OK; i++) {
        struct etm_block *block = steps[i].block;
        struct etm_site *site = thread ? site_of(calls, block) : NULL;
        if (!site)
            return STATUS_NO_MEMORY;
        if (site->is_probe_copy)
            continue;
        thread->now.time = MAX_OF(thread->now.time, etm_step_time(origin, i));
        etm_stack_arrive(calls, thread, site);
        if (listener->run && !calls->is_dry_run && calls->status == STATUS_OK)
            calls->status = listener->run(listener->context, thread,
                                          &thread->stack.items[thread->stack.count - 1], block, site);
        thread->now.instructions += block->instructions;
        thread->now.time += origin->timing == TIMING_NONE ? block->instructions : 0;
        depart(thread, &steps[i]);
    }
    return calls->catalog->failed ? STATUS_NO_MEMORY : calls->status;
}

/* An exception or a gap shows where the last branch led, although no instruction there was followed. */
static void stop_at(struct etm_calls *calls, struct etm_thread *thread, const struct etm_element *element)
{
    const bool is_gap = element->kind == ELEMENT_GAP;
    if (thread->transfer == TRANSFER_UNSEEN || is_probe_copy(calls, element->place.image))
        return;
    struct etm_site site = etm_site_at(calls, element->place, element->is_kernel);
    site.has_code = !is_gap;
    /* A function may end with the system call, and the next one is then not entered. */
    if (thread->transfer != TRANSFER_NONE || !thread->stack.count)
        etm_stack_arrive(calls, thread, &site);
    thread->transfer = is_gap ? TRANSFER_UNSEEN : TRANSFER_EXCEPTION;
    thread->after = element->place;
    thread->is_in_system_call = element->value == EXCEPTION_SYSTEM_CALL;
    if (!is_gap)
        thread->interrupted[element->is_kernel] = element->place;
    if (!is_gap && thread->is_in_system_call)
        etm_birth_note_system_call(calls, thread);
}

static enum status follow_element(void *context, struct etm_origin *origin, const struct etm_element *element)
{
    struct etm_calls *calls = context;
    if (!origin->thread)
        return STATUS_OK;
    struct etm_thread *thread = running_thread(calls, origin);
    if (!thread)
        return STATUS_NO_MEMORY;
    thread->gaps +=
        element->kind == ELEMENT_LOSS || element->kind == ELEMENT_GAP ||
        (element->kind == ELEMENT_RESUME && (element->value || thread->transfer != TRANSFER_EXCEPTION));
    if (element->kind == ELEMENT_LOSS || (element->kind == ELEMENT_RESUME && element->value) ||
        (element->kind == ELEMENT_GAP && element->value == GAP_WRONG_CODE)) {
        etm_stack_drop(calls, thread);
    } else if (element->kind == ELEMENT_RESUME) {
        thread->was_off = true;
        if (thread->transfer != TRANSFER_EXCEPTION)
            etm_stack_go_unseen(calls, thread);
    } else if (element->kind == ELEMENT_GAP || element->kind == ELEMENT_EXCEPTION) {
        stop_at(calls, thread, element);
    } else if (element->kind == ELEMENT_CYCLES) {
        thread->now.cycles += element->value;
        calls->has_cycles = true;
    }
    return calls->status;
}

static enum status note_sample(void *context, const struct event *event)
{
    struct etm_calls *calls = context;
    struct etm_thread *thread = thread_of(calls, event->thread, event->cpu);
    if (thread)
        thread->sampled = event->sample.stack;
    return thread ? STATUS_OK : STATUS_NO_MEMORY;
}

static bool is_kernel_frame(const struct catalog *catalog, stack_id stack)
{
    return catalog->frames.items[catalog->stacks.items[stack].frame].kind == FRAME_KERNEL;
}

/* Takes the rebuilt stack off the end of the sample's. Gives the callers that are left, or a cut root if the
 * two disagree. */
static stack_id outer_callers(struct catalog *catalog, const struct etm_thread *thread)
{
    const struct stack *stacks = catalog->stacks.items;
    stack_id stack = thread->sampled;
    size_t depth = thread->stack.count;
    while (stacks[stack].depth && is_kernel_frame(catalog, stack))
        stack = stacks[stack].parent;
    while (depth && thread->stack.items[depth - 1].is_kernel)
        depth--;
    if (!depth || stacks[stack].depth < depth)
        return CUT_TRACE_GAP;
    const struct frame leaf = catalog->frames.items[stacks[stack].frame];
    const function_id function = catalog_function_at(catalog, &leaf);
    if (leaf.image != thread->stack.items[depth - 1].image ||
        (function != thread->stack.items[depth - 1].function && function != thread->last.function))
        return CUT_TRACE_GAP;
    while (--depth) {
        stack = stacks[stack].parent;
        const struct frame *frame = &catalog->frames.items[stacks[stack].frame];
        const struct etm_place place = {.offset = frame->offset & ~BIT(0), .image = frame->image};
        if (!etm_same_place(place, thread->stack.items[depth].return_place))
            return CUT_TRACE_GAP;
    }
    return stacks[stack].parent;
}

/* When the trace began, the thread was inside the callers that it never returned to, and those that it did.
 */
static bool set_initial_stack(struct catalog *catalog, struct etm_thread *thread)
{
    thread->initial_restart = thread->restarts;
    return etm_stack_set_initial(catalog, thread, outer_callers(catalog, thread));
}

static void end_trace(struct etm_calls *calls, struct etm_thread *thread)
{
    etm_stack_drop(calls, thread);
    memset(thread->interrupted, 0, sizeof thread->interrupted);
}

static enum status set_dry_run(void *context, bool is_dry_run)
{
    struct etm_calls *calls = context;
    VEC_EACH (thread, &calls->threads) {
        thread->initial_restart = 0;
        if (!is_dry_run && thread->sampled && thread->stack.count &&
            !set_initial_stack(calls->catalog, thread))
            return STATUS_NO_MEMORY;
        end_trace(calls, thread);
        thread->restarts = 0;
        if (is_dry_run) {
            thread->before_dry_run = thread->now;
        } else {
            thread->now = thread->before_dry_run;
            thread->sampled = 0;
        }
    }
    calls->is_dry_run = is_dry_run;
    return calls->status;
}

static enum status finish(void *context)
{
    struct etm_calls *calls = context;
    VEC_EACH (thread, &calls->threads) {
        end_trace(calls, thread);
        thread->now.time = 0;
        thread->initial_restart = thread->sampled = 0;
    }
    return calls->status;
}

struct etm_observer etm_calls_observer(struct etm_calls *calls)
{
    return (struct etm_observer){.steps = follow_steps,
                                 .element = follow_element,
                                 .sample = note_sample,
                                 .fork = note_fork,
                                 .set_dry_run = set_dry_run,
                                 .finish = finish,
                                 .is_ordered = true,
                                 .context = calls};
}

void etm_calls_free(struct etm_calls *calls)
{
    VEC_EACH (thread, &calls->threads) {
        VEC_FREE(&thread->stack);
        VEC_FREE(&thread->discovered);
        VEC_FREE(&thread->initial);
        VEC_FREE(&thread->system_calls);
    }
    VEC_FREE(&calls->threads);
    VEC_FREE(&calls->sites);
    map_free(&calls->thread_index);
}
