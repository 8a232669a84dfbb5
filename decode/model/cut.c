#include "decode/model/cut.h"

static const struct cut_description descriptions[CUT_COUNT] = {
    [CUT_NONE] = {"none", "the stack is whole"},
    [CUT_STACK_COPY] = {"stack-copy", "the stack is deeper than the kernel's copy of it"},
    [CUT_NO_STACK] = {"no-stack", "the kernel copied no stack (a new thread, or a tagged stack pointer)"},
    [CUT_CHAIN_LIMIT] = {"chain-limit", "the kernel's frame-pointer chain reached its limit"},
    [CUT_NO_FRAME_POINTER] = {"no-frame-pointer", "a function keeps no frame pointer"},
    [CUT_NO_FILE] = {"no-file", "the file that holds the code was not found"},
    [CUT_NO_RULES] = {"no-rules", "the code has no unwind tables"},
    [CUT_BAD_RULES] = {"bad-rules", "the unwind tables are wrong, or need a register that was not sampled"},
    [CUT_UNMAPPED] = {"unmapped", "an address is in no known executable mapping"},
    [CUT_TOO_DEEP] = {"too-deep", "the stack has more than 16384 frames"},
    [CUT_DEFERRED] = {"deferred", "the kernel never delivered the deferred user stack"},
    [CUT_DAMAGED_TRACE] = {"damaged-trace", "the stack was in a damaged part of the trace"},
    [CUT_TRACE_GAP] = {"trace-gap", "instruction trace began or resumed inside these calls"},
    [CUT_SIGNAL_FRAME] = {"signal-frame", "a frame-pointer chain cannot cross a signal frame"},
    [CUT_IMPORTED] = {"imported", "simpleperf's own unwinding stopped before the thread's entry"},
    [CUT_EARLIER_WAIT] = {"earlier-wait", "the wait began before the recording, or while it was paused"},
    [CUT_UNSAMPLED_WAIT] = {"unsampled-wait", "the kernel gave no sample of the switch that began the wait"},
    [CUT_NEW_THREAD] = {"new-thread",
                        "a new thread waited for its first turn on a CPU, and had no stack yet"},
    [CUT_UNREADABLE_FILE] = {"unreadable-file", "the file that holds the code could not be opened or mapped"},
    [CUT_LOST_MAPPINGS] = {"lost-mappings", "records were lost while the program changed its mappings"},
    [CUT_OTHER_STACK] = {"other-stack",
                         "a runtime or a signal changed stacks, and the sample lacks the callers' one"},
    [CUT_INTERPRETER] = {"interpreter", "the interpreter was between two frames"},
    [CUT_ABSENT_PAGE] = {"absent-page",
                         "the kernel's copy of the stack ends at a page that is unused or swapped out"},
};

const struct cut_description *cut_describe(unsigned reason)
{
    static const struct cut_description unknown = {"unknown", "a reason that this release does not know"};
    return reason < CUT_COUNT ? &descriptions[reason] : &unknown;
}
