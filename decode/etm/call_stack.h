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
