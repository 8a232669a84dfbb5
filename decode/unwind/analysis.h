/* Reads a frame's layout from the machine code itself, for code without tables and for the instructions that
 * tables get wrong. Nothing here needs a symbol. The code is run on symbolic values along its branches, for a
 * bounded number of instructions. What comes out can be misled by a call that never returns, so the return
 * address that it leads to must still be checked. */
#pragma once

#include "decode/unwind/row.h"

enum {
    ANALYSIS_MAX_STEPS = 2048,         /* instructions in one search */
    ANALYSIS_MAX_PROLOGUE_REACH = 8192 /* bytes from an address back to its function's prologue */
};

struct analysis {
    const struct frame_abi *abi; /* has a decoder */
    struct code code;
    uint64_t address;
    bool is_return; /* a call returns to the address, so only preserved registers hold anything */
    bool has_table; /* a table covers the address, so a search need not guess past a jump table */
    /* The tables' row at a call instruction, where every compiler makes it exact. May be NULL. */
    bool (*row_at_call)(const void *context, uint64_t address, struct row *row);
    const void *context;
};

enum certainty {
    CERTAINTY_NONE,
    CERTAINTY_IF_TAIL_CALL, /* holds if an indirect jump leaves the function */
    CERTAINTY_SURE
};

/* Runs forward to a return, or to a call that the tables describe. */
enum certainty analyse_to_return(const struct analysis *analysis, struct row *row);
/* Runs from a function's start to the address. */
bool analyse_from(const struct analysis *analysis, uint64_t start, struct row *row);
/* Runs from the nearest prologue, for a function that never returns. */
bool analyse_from_prologue(const struct analysis *analysis, struct row *row);

/* Whether the next instructions point the frame pointer at sp + `offset`, with the link register intact. */
bool analyse_pending_record(const struct analysis *analysis, int32_t *offset);
/* At either edge of a function, the frame pointer is the caller's. */
enum frame_edge {
    EDGE_NONE,
    EDGE_BEFORE_FRAME, /* the next instructions compute a new frame pointer */
    EDGE_AFTER_FRAME   /* they return, and change none of the caller's registers on the way */
};

enum frame_edge analyse_frame_edge(const struct analysis *analysis);

/* Whether the address is in the run of code that starts at the program's entry point. */
bool analyse_is_entry(const struct analysis *analysis, uint64_t entry);
/* Whether the address is in the code that calls a new thread's function and then exits. */
bool analyse_is_thread_entry(const struct analysis *analysis);
/* Whether the address follows a system call whose child, which sees the result 0, goes on to a thread's
 * entry. */
bool analyse_follows_clone(const struct analysis *analysis);
/* Whether the function itself makes the system call that ends a thread, as those that call main and a
 * thread's function do. */
bool analyse_ends_thread(const struct analysis *analysis, struct extent function);
/* Whether the code calls or jumps away before it builds any frame. */
bool analyse_leaves_without_frame(const struct analysis *analysis);
/* Whether the code clears a register, calls and then traps, as Boost's fibers do when their function returns.
 */
bool analyse_exits_at_once(const struct analysis *analysis);
/* Whether the code starts by loading its stack pointer from the frame. HotSpot's interpreter calls by a jump,
 * and passes such a return address. */
bool analyse_resumes_interpreter(const struct analysis *analysis);
/* Whether the function, which ends at or before `end`, can leave only by a call that does not return. */
bool analyse_ends_in_call(const struct analysis *analysis, uint64_t end);
/* Whether the code at `entry` comes to the function by jumps alone. `function` is NULL if its extent is
 * unknown. */
bool analyse_jumps_reach(const struct analysis *analysis, uint64_t entry, const struct extent *function);
/* Whether the code only jumps elsewhere, as a PLT entry or a veneer does. */
bool analyse_is_stub(const struct analysis *analysis);
