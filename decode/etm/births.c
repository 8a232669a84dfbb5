/* The stacks of threads that are traced from their birth. Such a thread first appears just after the system
 * call in which its parent made it. A thread starts a stack of its own there, and a forked process goes on
 * with its parent's. */
#include "decode/etm/call_stack.h"

enum {
    REMEMBERED_CALLS = 64
};

void etm_birth_note_system_call(struct etm_calls *calls, struct etm_thread *thread)
{
    if (!thread->unborn_children || !thread->stack.count)
        return;
    const struct etm_call *top = &thread->stack.items[thread->stack.count - 1];
    const char *name = catalog_text(calls->catalog, calls->catalog->functions.items[top->function].name);
    const struct etm_system_call call = {thread->after, thread->now.time, top->callers,
                                         strcasestr(name, "fork")};
    if (VEC_EXTEND_TO(&thread->system_calls, MIN_OF(thread->system_call_count + 1, REMEMBERED_CALLS)))
        thread->system_calls.items[thread->system_call_count++ % REMEMBERED_CALLS] = call;
    else
        calls->status = STATUS_NO_MEMORY;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return MAX_OF(a, b) - MIN_OF(a, b);
}

stack_id etm_birth_callers(struct etm_calls *calls, struct etm_thread *thread, struct etm_place place)
{
    if (!thread->parent)
        return CUT_TRACE_GAP;
    struct etm_thread *parent = &calls->threads.items[thread->parent - 1];
    const struct etm_system_call *nearest = NULL;
    VEC_EACH (call, &parent->system_calls)
        if (etm_same_place(call->after, place) &&
            (!nearest || distance(call->time, thread->born_at) < distance(nearest->time, thread->born_at)))
            nearest = call;
    parent->unborn_children -= parent->unborn_children != 0;
    thread->parent = 0;
    return !nearest ? CUT_TRACE_GAP : nearest->is_fork ? nearest->callers : CUT_NONE;
}
