#include "decode/etm/call_stack.h"

#include "decode/etm/recording.h"

#include "decode/machine/naming.h"

enum {
    /* The kernel steps back to restart a system call, and on after it has emulated an instruction. */
    MAX_RESUME_DISTANCE = 4
};

#define NOT_FOUND SIZE_MAX

static struct etm_call *top_of(const struct etm_thread *thread)
{
    return &thread->stack.items[thread->stack.count - 1];
}

struct etm_site etm_site_at(struct etm_calls *calls, struct etm_place place, bool is_kernel)
{
    struct catalog *catalog = calls->catalog;
    const struct frame frame = frame_in_image(calls->catalog, place.image, place.offset, false, is_kernel);
    const function_id id = catalog_function_at(catalog, &frame);
    const struct function *function = &catalog->functions.items[id];
    const char *name = catalog_text(catalog, function->name);
    return (struct etm_site){.place = place,
                             .function = id,
                             .is_kernel = is_kernel,
                             /* A compiler's cold part of a function has a symbol, but is never called. */
                             .is_entry = id && function->start == place.offset && !strstr(name, ".cold"),
                             .is_setjmp = strstr(name, "setjmp") || strstr(name, "getcontext"),
                             .has_code = true};
}

static void pop_to(struct etm_calls *calls, struct etm_thread *thread, size_t depth, bool has_ended)
{
    const struct etm_call_listener *listener = &calls->listener;
    for (; thread->stack.count > depth; thread->stack.count--)
        if (listener->leave && !calls->is_dry_run && calls->status == STATUS_OK)
            calls->status = listener->leave(listener->context, thread, top_of(thread), has_ended);
}

void etm_stack_drop(struct etm_calls *calls, struct etm_thread *thread)
{
    pop_to(calls, thread, 0, false);
    thread->transfer = TRANSFER_NONE;
}

/* Completes `call`, which says how it returns, with the site. */
static void push(struct etm_calls *calls, struct etm_thread *thread, struct etm_call call,
                 const struct etm_site *site)
{
    const struct etm_call_listener *listener = &calls->listener;
    call.function = site->function;
    call.image = site->place.image;
    call.is_kernel = site->is_kernel;
    call.jump_place = (struct etm_place){0};
    call.start = thread->now;
    if (!VEC_PUSH(&thread->stack, call))
        calls->status = STATUS_NO_MEMORY;
    else if (listener->enter && !calls->is_dry_run && calls->status == STATUS_OK)
        calls->status = listener->enter(listener->context, thread, top_of(thread));
}

static frame_id frame_at(struct etm_calls *calls, struct etm_place place, bool is_return, bool is_kernel)
{
    const struct frame frame =
        frame_in_image(calls->catalog, place.image, place.offset, is_return, is_kernel);
    return catalog_frame(calls->catalog, &frame);
}

/* A call that the top one makes from `frame`. */
static struct etm_call call_from(struct etm_calls *calls, const struct etm_thread *thread, frame_id frame)
{
    const struct frame *from = &calls->catalog->frames.items[frame];
    const struct etm_place place = {.offset = from->offset, .image = from->image};
    return (struct etm_call){.callers = catalog_stack(calls->catalog, top_of(thread)->callers, frame),
                             .was_entered = true,
                             .knows_return = true,
                             .return_place = place};
}

/* Pushes a call that was made by code that could not be followed, which an unknown frame stands for. */
static void push_from_unseen(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site,
                             enum etm_call_kind kind)
{
    const struct etm_call *top = top_of(thread);
    const struct etm_place place = {.image = top->function ? 0 : top->image};
    struct etm_call call = call_from(calls, thread, frame_at(calls, place, false, top->is_kernel));
    call.kind = kind;
    call.knows_return = false;
    call.was_entered = site->is_entry;
    push(calls, thread, call, site);
}

static bool is_program_start(const struct etm_calls *calls, struct etm_place place)
{
    struct image *image = image_set_get(calls->catalog->images, place.image);
    return image && place.offset && place.offset == image_entry_offset(image);
}

bool etm_stack_set_initial(const struct catalog *catalog, struct etm_thread *thread, stack_id callers)
{
    const size_t outer = catalog->stacks.items[callers].depth;
    thread->initial.count = 0;
    if (!VEC_EXTEND_TO(&thread->initial, outer + thread->discovered.count))
        return false;
    for (size_t i = outer; i-- > 0; callers = catalog->stacks.items[callers].parent)
        thread->initial.items[i] = catalog->stacks.items[callers].frame;
    for (size_t i = 0; i < thread->discovered.count; i++)
        thread->initial.items[thread->initial.count - 1 - i] = thread->discovered.items[i];
    thread->initial_root = callers;
    return true;
}

static void restart(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site)
{
    pop_to(calls, thread, 0, false);
    thread->discovered.count = 0;
    struct etm_call call = {
        .callers = !site->is_kernel && is_program_start(calls, site->place) ? CUT_NONE : CUT_TRACE_GAP};
    const stack_id inherited =
        site->is_kernel ? CUT_TRACE_GAP : etm_birth_callers(calls, thread, site->place);
    if (inherited != CUT_TRACE_GAP && !thread->initial_restart) {
        thread->initial_restart = thread->restarts + 1;
        if (!etm_stack_set_initial(calls->catalog, thread, inherited))
            calls->status = STATUS_NO_MEMORY;
    }
    if (++thread->restarts == thread->initial_restart) {
        call.callers = thread->initial_root;
        for (size_t i = 0; i < thread->initial.count && calls->status == STATUS_OK; i++) {
            const struct frame frame = calls->catalog->frames.items[thread->initial.items[i]];
            const struct etm_site caller = {.place.image = frame.image,
                                            .function = catalog_function_at(calls->catalog, &frame),
                                            .is_kernel = frame.kind == FRAME_KERNEL};
            push(calls, thread, call, &caller);
            if (thread->stack.count)
                call = call_from(calls, thread, thread->initial.items[i]);
            call.was_entered = false;
        }
    }
    call.was_entered = site->is_entry && !etm_same_place(site->place, thread->interrupted[site->is_kernel]);
    thread->interrupted[site->is_kernel] = (struct etm_place){0};
    push(calls, thread, call, site);
}

/* The top call ends, and the site takes its place under the same caller. */
static void replace_top(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site,
                        bool was_entered)
{
    struct etm_call call = *top_of(thread);
    call.was_entered = was_entered;
    pop_to(calls, thread, thread->stack.count - 1, true);
    push(calls, thread, call, site);
}

static bool resumes_at(struct etm_place interrupted, struct etm_place place)
{
    return interrupted.image == place.image &&
           interrupted.offset - place.offset + MAX_RESUME_DISTANCE <= 2 * MAX_RESUME_DISTANCE;
}

/* The depth that is left after the innermost call that goes back to `place`. */
static size_t find_return(const struct etm_thread *thread, struct etm_place place)
{
    for (size_t i = thread->stack.count; i-- > 1;) {
        const struct etm_call *call = &thread->stack.items[i];
        if (call->knows_return && (call->kind == CALL_PLAIN ? etm_same_place(call->return_place, place)
                                                            : resumes_at(call->return_place, place)))
            return i;
    }
    return NOT_FOUND;
}

/* The depth of the call that a longjmp, or else a thrown exception, lands in. */
static size_t find_landing(const struct etm_thread *thread, const struct etm_site *site)
{
    size_t in_function = NOT_FOUND;
    for (size_t i = thread->stack.count; !site->is_entry && i-- > 0;) {
        const struct etm_call *call = &thread->stack.items[i];
        if (call->jump_place.offset && etm_same_place(call->jump_place, site->place))
            return i + 1;
        if (site->function && call->function == site->function && in_function == NOT_FOUND)
            in_function = i + 1;
    }
    return in_function;
}

static size_t find_exception(const struct etm_thread *thread)
{
    for (size_t i = thread->stack.count; i-- > 1;)
        if (thread->stack.items[i].kind == CALL_EXCEPTION)
            return i;
    return NOT_FOUND;
}

/* Gives false, and does nothing, for NOT_FOUND. */
static bool unwind_to(struct etm_calls *calls, struct etm_thread *thread, size_t depth)
{
    pop_to(calls, thread, depth, true);
    return depth != NOT_FOUND;
}

static void follow_call(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site)
{
    /* Position-independent code may call the next instruction to learn its address. */
    if (etm_same_place(site->place, thread->after) && !site->is_entry)
        return;
    if (thread->stack.count >= ETM_MAX_CALL_DEPTH) {
        restart(calls, thread, site);
        return;
    }
    const frame_id frame = thread->last.return_frame
                               ? thread->last.return_frame
                               : frame_at(calls, thread->after, true, thread->last.is_kernel);
    push(calls, thread, call_from(calls, thread, frame), site);
}

static void follow_jump(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site)
{
    const bool stays =
        site->function == thread->last.function && site->place.image == thread->last.place.image;
    const struct etm_call *top = top_of(thread);
    const bool is_indirect = thread->transfer == TRANSFER_INDIRECT_JUMP;
    if (is_indirect && thread->stack.count > 1 && top->knows_return &&
        etm_same_place(top->return_place, site->place))
        unwind_to(calls, thread, thread->stack.count - 1);
    else if (!stays &&
             (site->is_entry || (is_indirect && !unwind_to(calls, thread, find_return(thread, site->place)) &&
                                 !unwind_to(calls, thread, find_landing(thread, site)))))
        replace_top(calls, thread, site, site->is_entry || !site->function);
}

static void follow_return(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site)
{
    const struct etm_call *top = top_of(thread);
    if (unwind_to(calls, thread, find_return(thread, site->place)))
        return;
    if (top->kind == CALL_SIGNAL || (site->is_entry && top->knows_return)) {
        /* To the signal trampoline; or a return instruction that serves as a jump. */
        replace_top(calls, thread, site, site->is_entry);
    } else if (top->knows_return) {
        if (!unwind_to(calls, thread, find_landing(thread, site)))
            restart(calls, thread, site);
    } else if (!site->has_code && thread->stack.count > 1) {
        unwind_to(calls, thread, thread->stack.count - 1);
    } else {
        if (thread->stack.count == 1 && calls->is_dry_run && thread->discovered.count < ETM_MAX_CALL_DEPTH &&
            !VEC_PUSH(&thread->discovered, frame_at(calls, site->place, true, site->is_kernel)))
            calls->status = STATUS_NO_MEMORY;
        /* What returns was no root after all. */
        if (top->callers == CUT_NONE)
            top_of(thread)->callers = CUT_TRACE_GAP;
        replace_top(calls, thread, site, false);
    }
}

static void interrupt(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site,
                      enum etm_call_kind kind)
{
    if (thread->stack.count >= ETM_MAX_CALL_DEPTH) {
        restart(calls, thread, site);
        return;
    }
    struct etm_call call =
        call_from(calls, thread, frame_at(calls, thread->after, false, top_of(thread)->is_kernel));
    call.kind = kind;
    call.was_entered = site->is_entry || !thread->was_off;
    push(calls, thread, call, site);
}

/* The kernel is done with the thread, which it had interrupted at `after`. */
static void follow_resumption(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site)
{
    if (resumes_at(thread->after, site->place)) {
        thread->interrupted[site->is_kernel] = (struct etm_place){0};
        return;
    }
    const size_t depth = find_return(thread, site->place);
    if (depth != NOT_FOUND && thread->stack.items[depth].kind == CALL_SIGNAL)
        unwind_to(calls, thread, depth);
    else if (site->is_entry && !site->is_kernel && !etm_is_strobed(calls->catalog) &&
             !is_program_start(calls, site->place))
        interrupt(calls, thread, site, CALL_SIGNAL);
    else if (!site->is_kernel || !top_of(thread)->is_kernel) /* the kernel resumes elsewhere after a fault */
        restart(calls, thread, site);
}

static void follow_exception_return(struct etm_calls *calls, struct etm_thread *thread,
                                    const struct etm_site *site)
{
    const size_t depth = find_exception(thread);
    if (depth == NOT_FOUND || !thread->stack.items[depth].knows_return) {
        restart(calls, thread, site);
        return;
    }
    thread->after = thread->stack.items[depth].return_place;
    unwind_to(calls, thread, depth);
    follow_resumption(calls, thread, site);
}

static void follow_exception(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site)
{
    if (thread->was_off && !thread->is_in_system_call && etm_is_strobed(calls->catalog))
        restart(calls, thread, site);
    else if (site->is_kernel && !(thread->was_off && resumes_at(thread->after, site->place)))
        interrupt(calls, thread, site, CALL_EXCEPTION);
    else
        follow_resumption(calls, thread, site);
}

/* After code that is filtered out or missing: a return from it, a call back from it, or a jump out of it. */
static void follow_unseen(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site)
{
    const bool was_in_kernel = top_of(thread)->is_kernel;
    const size_t exception = was_in_kernel ? find_exception(thread) : NOT_FOUND;
    if (etm_is_strobed(calls->catalog) || thread->stack.count >= ETM_MAX_CALL_DEPTH) {
        restart(calls, thread, site);
        return;
    }
    if (was_in_kernel && !site->is_kernel) {
        follow_exception_return(calls, thread, site);
    } else if (unwind_to(calls, thread, find_return(thread, site->place))) {
        return;
    } else if (site->is_entry || site->is_kernel != was_in_kernel) {
        push_from_unseen(calls, thread, site, site->is_kernel == was_in_kernel ? CALL_PLAIN : CALL_EXCEPTION);
    } else if (exception != NOT_FOUND) {
        /* Tracing stops and starts in the scheduler, but the thread's way into the kernel still holds. */
        pop_to(calls, thread, exception + 1, false);
        push_from_unseen(calls, thread, site, CALL_PLAIN);
    } else if (!unwind_to(calls, thread, find_landing(thread, site))) {
        restart(calls, thread, site);
    }
}

void etm_stack_arrive(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site)
{
    static void (*const rules[])(struct etm_calls *, struct etm_thread *, const struct etm_site *) = {
        [TRANSFER_NONE] = follow_jump,           [TRANSFER_JUMP] = follow_jump,
        [TRANSFER_INDIRECT_JUMP] = follow_jump,  [TRANSFER_CALL] = follow_call,
        [TRANSFER_RETURN] = follow_return,       [TRANSFER_EXCEPTION_RETURN] = follow_exception_return,
        [TRANSFER_EXCEPTION] = follow_exception, [TRANSFER_UNSEEN] = follow_unseen,
    };
    if (thread->transfer == TRANSFER_CALL && site->is_setjmp && thread->stack.count)
        top_of(thread)->jump_place = thread->after;
    (thread->stack.count ? rules[thread->transfer] : restart)(calls, thread, site);
    thread->transfer = TRANSFER_NONE;
    thread->last = *site;
    thread->was_off = false;
}

void etm_stack_go_unseen(struct etm_calls *calls, struct etm_thread *thread)
{
    if (thread->stack.count && thread->transfer == TRANSFER_CALL) {
        const struct etm_site callee = etm_site_at(calls, thread->target, thread->last.is_kernel);
        etm_stack_arrive(calls, thread, &callee);
    } else if (thread->stack.count && thread->transfer == TRANSFER_RETURN) {
        unwind_to(calls, thread, thread->stack.count - 1);
    }
    thread->transfer = TRANSFER_UNSEEN;
}
