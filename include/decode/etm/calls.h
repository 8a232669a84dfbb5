/* Rebuilds each thread's calls and returns from the ranges that ran.
 *
 * A tail call, a PLT stub's jump among them, ends its caller and is a call of its own, so that stacks look as
 * an unwinder would see them. A signal handler and a kernel entry are calls of the code that they interrupt.
 * A longjmp or a thrown exception ends the calls that it passes. Where trace was lost, or the flow fits none
 * of this, the stack is dropped and starts again under CUT_TRACE_GAP, unless a sample tells the callers. */
#pragma once

#include "decode/etm/observer.h"

enum {
    ETM_MAX_CALL_DEPTH = 65536
};

/* A thread's running totals. */
struct etm_cost {
    uint64_t instructions;
    uint64_t time; /* where the trace has none, an instruction counts as a nanosecond */
    uint64_t cycles;
};

enum etm_call_kind {
    CALL_PLAIN,
    CALL_SIGNAL,
    CALL_EXCEPTION
};

struct etm_call {
    function_id function; /* 0 when nothing names the code */
    uint32_t image;
    stack_id callers;
    enum etm_call_kind kind;
    bool was_entered; /* otherwise the trace began, or resumed, inside it */
    bool is_kernel;
    bool knows_return;
    struct etm_place return_place;
    struct etm_place jump_place; /* after its latest call of setjmp */
    struct etm_cost start;
    uint32_t note; /* free for the listener */
};

/* What is known of one place in the code. */
struct etm_site {
    struct etm_place place;
    function_id function;
    frame_id return_frame; /* of the block's end, once it has called */
    bool is_kernel;
    bool is_entry;
    bool is_setjmp;
    bool has_code;
    bool is_probe_copy;
    frame_id frame; /* these three are free for the listener */
    stack_id callers;
    stack_id stack;
};

enum etm_transfer {
    TRANSFER_NONE,
    TRANSFER_JUMP,
    TRANSFER_INDIRECT_JUMP,
    TRANSFER_CALL,
    TRANSFER_RETURN,
    TRANSFER_EXCEPTION_RETURN,
    TRANSFER_EXCEPTION,
    TRANSFER_UNSEEN /* code ran that could not be followed */
};

struct etm_system_call {
    struct etm_place after;
    uint64_t time;
    stack_id callers;
    bool is_fork; /* a child would go on with this stack */
};

struct etm_thread {
    uint32_t number; /* from 0 */
    thread_id thread;
    uint32_t cpu;
    struct etm_cost now;
    VEC(struct etm_call) stack;
    uint32_t gaps; /* how often it has run code that the trace does not show, other than the kernel's */

    uint32_t program;
    enum etm_transfer transfer; /* how the flow goes on to the next place */
    struct etm_site last;       /* where that transfer starts */
    struct etm_place after;     /* the instruction after the transfer, or the interrupted one */
    struct etm_place target;    /* of a direct call; image 0 otherwise */
    bool was_off;               /* the trace has stopped since the transfer */
    bool is_in_system_call;
    /* Where an exception has left the program's code and the kernel's, until each goes on. These outlast a
     * loss, since a call that was interrupted before its first instruction has been counted already. */
    struct etm_place interrupted[2];

    /* Trace that led up to a sample is decoded twice: a dry run finds the stack that it began with. */
    struct etm_cost before_dry_run;
    stack_id sampled;         /* 0 without a sample */
    uint32_t restarts;        /* of the stack, in this decoding */
    VEC(frame_id) discovered; /* the callers that the latest stack has returned to */
    VEC(frame_id) initial;    /* the callers when the trace began, the outermost first */
    stack_id initial_root;
    uint32_t initial_restart; /* which restart gets the initial stack; 0 for none */

    uint32_t parent; /* its number plus 1, until the thread first appears */
    uint64_t born_at;
    uint32_t unborn_children;
    VEC(struct etm_system_call) system_calls; /* the latest, while it has such children */
    size_t system_call_count;
};

/* Any function may be NULL. The call is the top of the thread's stack. */
struct etm_call_listener {
    enum status (*enter)(void *context, const struct etm_thread *thread, struct etm_call *call);
    /* `has_ended` is false when the trace lost sight of the call instead. */
    enum status (*leave)(void *context, const struct etm_thread *thread, const struct etm_call *call,
                         bool has_ended);
    /* Before the block's instructions are added to the thread's cost. */
    enum status (*run)(void *context, const struct etm_thread *thread, const struct etm_call *call,
                       const struct etm_block *block, struct etm_site *site);
    void *context;
};

/* Set the first two fields, and zero the rest. */
struct etm_calls {
    struct catalog *catalog;
    struct etm_call_listener listener;
    enum etm_timing timing; /* the best that any step had */
    bool has_cycles;

    VEC(struct etm_thread) threads;
    struct map thread_index;
    VEC(struct etm_site) sites; /* by a block's note, less 1 */
    bool is_dry_run;
    enum status status;
};

struct etm_observer etm_calls_observer(struct etm_calls *calls);
void etm_calls_free(struct etm_calls *calls);
