#include "decode/model/cut.h"

static const struct cut_description descriptions[CUT_COUNT] = {
    [CUT_NONE] = {"none", "the stack is whole", "nothing to fix"},
    [CUT_STACK_COPY] = {"stack-copy", "the stack is deeper than the kernel's copy of it",
                        "record with --call-graph full, or build with -fno-omit-frame-pointer"},
    [CUT_NO_STACK] = {"no-stack", "the kernel copied no stack (a new thread, or a tagged stack pointer)",
                      "record with --call-graph full"},
    [CUT_CHAIN_LIMIT] = {"chain-limit", "the kernel's frame-pointer chain reached its limit",
                         "raise kernel.perf_event_max_stack, or record with --call-graph full"},
    [CUT_NO_FRAME_POINTER] = {"no-frame-pointer", "a function keeps no frame pointer",
                              "build with -fno-omit-frame-pointer, or record with --call-graph auto or full"},
    [CUT_NO_FILE] = {"no-file", "the file that holds the code was not found",
                     "give a copy of it with --symfs"},
    [CUT_NO_RULES] = {"no-rules", "the code has no unwind tables",
                      "build with -fasynchronous-unwind-tables, or give its debug file with --debug-dir"},
    [CUT_BAD_RULES] = {"bad-rules", "the unwind tables are wrong, or need a register that was not sampled",
                       "correct the function's .cfi directives, or record with --call-graph full"},
    [CUT_UNMAPPED] = {"unmapped", "an address is in no known executable mapping",
                      "if records were lost, record with a larger -m"},
    [CUT_TOO_DEEP] = {"too-deep", "the stack has more than 16384 frames", "look for runaway recursion"},
    [CUT_DEFERRED] = {"deferred", "the kernel never delivered the deferred user stack",
                      "record again without deferred call chains"},
    [CUT_DAMAGED_TRACE] = {"damaged-trace", "the stack was in a damaged part of the trace",
                           "copy the trace from the device again"},
    [CUT_TRACE_GAP] = {"trace-gap", "instruction trace began or resumed inside these calls",
                       "trace from the program's start, with a larger AUX buffer"},
    [CUT_SIGNAL_FRAME] = {"signal-frame", "a frame-pointer chain cannot cross a signal frame",
                          "record with --call-graph auto or full"},
    [CUT_IMPORTED] = {"imported", "simpleperf's own unwinding stopped before the thread's entry",
                      "record with eprof, or with simpleperf's --no-unwind and give the files with --symfs"},
    [CUT_UNREADABLE_FILE] = {"unreadable-file", "the file that holds the code could not be opened or mapped",
                             "mend what the note on that file names, or give a copy of it with --symfs"},
    [CUT_LOST_MAPPINGS] = {"lost-mappings", "records were lost while the program changed its mappings",
                           "record with a larger -m"},
};

const struct cut_description *cut_describe(unsigned reason)
{
    static const struct cut_description unknown = {"unknown", "a reason that this release does not know",
                                                   "read the trace with a newer eprof"};
    return reason < CUT_COUNT ? &descriptions[reason] : &unknown;
}
