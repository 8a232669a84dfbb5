/* Why a stack is not whole. The library to blame is that of the stack's outermost frame.
 * advice.h tells how to mend each cause. */
#pragma once

/* Traces store these numbers, which stay below CUT_LIMIT. */
enum cut_reason {
    CUT_NONE,
    CUT_STACK_COPY,       /* the stack copy ran out, and the kernel's chain could not take over */
    CUT_NO_STACK,         /* the kernel copied no stack */
    CUT_CHAIN_LIMIT,      /* the kernel's chain reached perf_event_max_stack */
    CUT_NO_FRAME_POINTER, /* the chain stops at, or would skip, a function that keeps no frame record */
    CUT_NO_FILE,          /* the image's file was not found */
    CUT_NO_RULES,         /* no table covers the address, and its code does not tell either */
    CUT_BAD_RULES,        /* the rules are damaged, lead to no caller, or need a register that we lack */
    CUT_UNMAPPED,         /* an address is in no executable mapping */
    CUT_TOO_DEEP,         /* more than UNWIND_MAX_FRAMES */
    CUT_DEFERRED,         /* the kernel never delivered the deferred user chain */
    CUT_DAMAGED_TRACE,    /* the stack's definition was in a damaged part of the trace */
    CUT_TRACE_GAP,        /* instruction trace began, or resumed, inside these calls */
    CUT_SIGNAL_FRAME,     /* the chain runs into a signal frame, whose registers were not copied */
    CUT_IMPORTED,         /* simpleperf unwound the stack, and stopped short */
    CUT_EARLIER_WAIT,     /* the wait began before sampling did, or in a pause */
    CUT_UNSAMPLED_WAIT,   /* the kernel gave no sample of the switch that began the wait */
    CUT_NEW_THREAD,       /* a new thread waited for its first turn on a CPU */
    CUT_UNREADABLE_FILE,  /* the image's file is there, but could not be opened or mapped */
    CUT_LOST_MAPPINGS,    /* records were lost, and it is not known what was mapped at an address */
    CUT_OTHER_STACK,      /* a runtime or a signal changed stacks, and the callers are on the other */
    CUT_INTERPRETER,      /* an interpreter's frames could not be read */
    CUT_ABSENT_PAGE, /* like CUT_STACK_COPY, but the copy ended early, at a page that was not in memory */
    CUT_COUNT,
    CUT_LIMIT = 32
};

struct cut_description {
    const char *key;   /* for scripts: "stack-copy" */
    const char *cause; /* for people, in lower case */
};

/* Never NULL, even for a number from a later release. */
const struct cut_description *cut_describe(unsigned reason);
