/* The rules by which one thread's stack follows the flow. Failures are left in the calls' status. */
#pragma once

#include "decode/etm/calls.h"

struct etm_site etm_site_at(struct etm_calls *calls, struct etm_place place, bool is_kernel);
/* The thread's pending transfer has led to `site`. Afterwards the stack is not empty, unless memory ran out.
 */
void etm_stack_arrive(struct etm_calls *calls, struct etm_thread *thread, const struct etm_site *site);
/* The pending transfer has led to code that is not traced. */
void etm_stack_go_unseen(struct etm_calls *calls, struct etm_thread *thread);
void etm_stack_drop(struct etm_calls *calls, struct etm_thread *thread);

static inline bool etm_same_place(struct etm_place a, struct etm_place b)
{
    return a.offset == b.offset && a.image == b.image;
}
/* Sets the thread's initial stack to `callers`, and then those that it has discovered. False when memory runs
 * out. */
bool etm_stack_set_initial(const struct catalog *catalog, struct etm_thread *thread, stack_id callers);

/* births.c */
/* The thread has entered a system call, which returns to `thread->after`. */
void etm_birth_note_system_call(struct etm_calls *calls, struct etm_thread *thread);
/* The callers of a thread that first appears at `place`; CUT_TRACE_GAP unless that is its birth. */
stack_id etm_birth_callers(struct etm_calls *calls, struct etm_thread *thread, struct etm_place place);
