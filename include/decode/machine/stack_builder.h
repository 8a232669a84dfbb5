/* Turns addresses and unwound frames into the catalog's frames and stacks. A zeroed builder is ready. */
#pragma once

#include "decode/model/event.h"
#include "decode/unwind/unwind.h"

struct stack_step {
    struct frame frame;
    stack_id stack;
};

/* Remembers the last stack, because the next one usually shares most of it. */
struct stack_builder {
    VEC(struct stack_step) path; /* the builder's owner frees this */
    uint32_t segment;
    stack_id root;
    size_t depth;  /* of the stack being built */
    uint64_t walk; /* the number of the walk whose frames the path starts with; or 0 */
};

/* `mapping` may be NULL. A frame in JIT code is named at once, before its address is reused. */
struct frame frame_at(struct catalog *catalog, const struct mapping *mapping, uint64_t address,
                      bool is_return, bool is_kernel);

/* Start a stack, then push its frames from the outermost to the leaf. Each call gives the stack so far. */
stack_id stack_builder_start(struct stack_builder *builder, const struct catalog *catalog,
                             enum cut_reason cut);
stack_id stack_builder_push(struct stack_builder *builder, struct catalog *catalog,
                            const struct frame *frame);
/* Starts a stack and pushes the user frames of an unwind. */
stack_id stack_builder_start_unwound(struct stack_builder *builder, struct catalog *catalog,
                                     const struct unwind_result *unwound);
