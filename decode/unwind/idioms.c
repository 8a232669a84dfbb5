/* Short runs of code that the unwinder must recognise. */
#include "decode/unwind/analysis.h"
#include "decode/unwind/symbolic.h"

enum {
    SHORT_RUN = 16, /* instructions */
    STUB_RUN = 6,
    PADDING_BYTES = 4,
    ENTRY_RUN = 48,
    CLONE_TEST_BYTES = 12, /* from clone's system call to the branch on its result */
    CLONE_CHILD_BYTES = 64 /* and to the call of the thread's function */
};

static bool goes_on(const struct instruction *instruction)
{
    return instruction->flow == FLOW_NEXT || instruction->skip;
}

/* Instructions that are run one after the other, whatever their flow. */
struct straight_run {
    const struct analysis *analysis;
    uint64_t address; /* of the next instruction */
    unsigned left;
    struct instruction last;
    struct symbolic_state state;
};

static void run_begin(struct straight_run *run, const struct analysis *analysis, uint64_t address,
                      unsigned most)
{
    run->analysis = analysis;
    run->address = address;
    run->left = most;
    symbolic_begin(&run->state);
}

/* Gives false once it has run the most that it may. */
static bool run_next(struct straight_run *run)
{
    const struct frame_abi *abi = run->analysis->abi;
    if (!run->left)
        return false;
    run->left--;
    abi->decode(&run->analysis->code, run->address, &run->last);
    symbolic_run(&run->state, abi, &run->last);
    run->address += run->last.size;
    return true;
}

static bool has_kept(const struct straight_run *run, unsigned reg)
{
    return value_equal(run->state.registers[reg], value_initial(reg));
}

static bool has_exited_thread(const struct straight_run *run)
{
    const struct frame_abi *abi = run->analysis->abi;
    return run->last.flow == FLOW_SYSCALL &&
           value_is_constant(run->state.registers[abi->syscall_number], abi->exit_syscall);
}

enum frame_edge analyse_frame_edge(const struct analysis *analysis)
{
    const struct frame_abi *abi = analysis->abi;
    struct straight_run run;
    run_begin(&run, analysis, analysis->address, SHORT_RUN);
    while (run_next(&run) && goes_on(&run.last) && has_kept(&run, abi->fp)) {
    }
    if (!has_kept(&run, abi->fp))
        return run.state.registers[abi->fp].kind == VALUE_MEMORY ? EDGE_NONE : EDGE_BEFORE_FRAME;
    bool is_restored = run.last.flow == FLOW_RETURN && !goes_on(&run.last);
    for (unsigned i = 1; i < abi->preserved_count; i++)
        is_restored &= has_kept(&run, abi->preserved[i]);
    return is_restored ? EDGE_AFTER_FRAME : EDGE_NONE;
}

bool analyse_pending_record(const struct analysis *analysis, int32_t *offset)
{
    const struct frame_abi *abi = analysis->abi;
    struct straight_run run;
    run_begin(&run, analysis, analysis->address, SHORT_RUN);
    while (run_next(&run) && goes_on(&run.last) && has_kept(&run, abi->link)) {
        const struct value fp = run.state.registers[abi->fp];
        if (!has_kept(&run, abi->fp)) {
            *offset = fp.offset;
            return fp.kind == VALUE_REGISTER && fp.base == abi->sp;
        }
    }
    return false;
}

static bool has_link_effect(const struct frame_abi *abi, const struct instruction *instruction,
                            enum effect_kind kind)
{
    for (unsigned i = 0; i < instruction->effect_count; i++)
        if (instruction->effects[i].kind == kind && instruction->effects[i].reg == abi->link)
            return true;
    return false;
}

/* Entry code calls, or clears the link register, and saves no return address. That tells it from a library's
 * entry point, which may be any function. Its first call may never return, so what follows counts only if a
 * call returns to it. */
bool analyse_is_entry(const struct analysis *analysis, uint64_t entry)
{
    struct instruction instruction;
    bool has_no_caller = false;
    uint64_t end = entry;
    for (unsigned count = 0; count < ENTRY_RUN; count++) {
        analysis->abi->decode(&analysis->code, end, &instruction);
        end += instruction.size;
        if (has_link_effect(analysis->abi, &instruction, EFFECT_STORE))
            return false;
        const bool calls = instruction.flow == FLOW_CALL;
        has_no_caller |= calls || has_link_effect(analysis->abi, &instruction, EFFECT_CONSTANT);
        if (calls ? !analysis->is_return || end >= analysis->address : !goes_on(&instruction))
            break;
    }
    return has_no_caller && entry <= analysis->address && analysis->address - analysis->is_return < end;
}

bool analyse_jumps_reach(const struct analysis *analysis, uint64_t entry, const struct extent *function)
{
    const uint64_t wanted = function ? function->start : without_mode(analysis->abi, analysis->address);
    struct instruction instruction;
    uint64_t address = entry;
    for (unsigned count = 0; count < 2 * ENTRY_RUN; count++) {
        if (without_mode(analysis->abi, address) == wanted)
            return true;
        analysis->abi->decode(&analysis->code, address, &instruction);
        if (goes_on(&instruction) || (instruction.flow == FLOW_CALL && !function))
            address += instruction.size;
        else if (instruction.flow == FLOW_JUMP && instruction.target)
            address = instruction.target;
        else
            return false;
    }
    return false;
}

bool analyse_is_stub(const struct analysis *analysis)
{
    struct instruction instruction;
    uint64_t address = analysis->address;
    for (unsigned count = 0; count < STUB_RUN; count++, address += instruction.size) {
        analysis->abi->decode(&analysis->code, address, &instruction);
        if (instruction.flow != FLOW_NEXT)
            return !instruction.skip && instruction.flow != FLOW_CALL;
    }
    return false;
}

bool analyse_leaves_without_frame(const struct analysis *analysis)
{
    const struct frame_abi *abi = analysis->abi;
    struct straight_run run;
    run_begin(&run, analysis, analysis->address, SHORT_RUN);
    while (run_next(&run)) {
        const struct value sp = run.state.registers[abi->sp];
        if (sp.kind == VALUE_REGISTER && sp.base == abi->sp && sp.offset < 0)
            return false;
        if (!goes_on(&run.last))
            return run.last.flow == FLOW_CALL || run.last.flow == FLOW_JUMP;
    }
    return false;
}

bool analyse_exits_at_once(const struct analysis *analysis)
{
    struct instruction first;
    struct instruction second;
    analysis->abi->decode(&analysis->code, analysis->address, &first);
    analysis->abi->decode(&analysis->code, analysis->address + first.size, &second);
    const bool clears = first.flow == FLOW_NEXT && first.effect_count == 1 &&
                        first.effects[0].kind == EFFECT_CONSTANT && !first.effects[0].offset;
    if (!clears || second.flow != FLOW_CALL || !second.target)
        return false;
    analysis->abi->decode(&analysis->code, analysis->address + first.size + second.size, &first);
    return first.flow == FLOW_STOP;
}

bool analyse_resumes_interpreter(const struct analysis *analysis)
{
    const struct frame_abi *abi = analysis->abi;
    struct instruction instruction;
    abi->decode(&analysis->code, analysis->address, &instruction);
    const struct effect *effect = instruction.effects;
    return abi->has_frame_records && instruction.effect_count == 1 && effect->kind == EFFECT_LOAD &&
           effect->base == abi->fp && effect->offset == -2 * abi->word_size;
}

/* Reads straight on. Without a table, the function is over where the next one starts to show: the call before
 * has spoiled the link register, so only another function can save it or return through it. */
bool analyse_ends_in_call(const struct analysis *analysis, uint64_t end)
{
    const struct frame_abi *abi = analysis->abi;
    struct instruction instruction;
    bool has_called = analysis->is_return;
    uint64_t address = analysis->address;
    for (unsigned count = 0; count < ANALYSIS_MAX_STEPS; count++, address += instruction.size) {
        if (without_mode(abi, address) >= end)
            return has_called;
        abi->decode(&analysis->code, address, &instruction);
        if (has_link_effect(abi, &instruction, EFFECT_LOAD))
            return false;
        if (instruction.flow == FLOW_STOP)
            return has_called && end - without_mode(abi, address) < PADDING_BYTES;
        if (instruction.flow == FLOW_RETURN)
            return has_called && instruction.via == abi->link;
        if (has_called && has_link_effect(abi, &instruction, EFFECT_STORE))
            return true;
        has_called |= instruction.flow == FLOW_CALL;
    }
    return false;
}

bool analyse_ends_thread(const struct analysis *analysis, struct extent function)
{
    struct straight_run run;
    run_begin(&run, analysis, function.start, ANALYSIS_MAX_STEPS);
    while (run.address < function.end && run_next(&run))
        if (has_exited_thread(&run))
            return true;
    return false;
}

static bool follows_syscall(const struct analysis *analysis, unsigned reach)
{
    const unsigned step = !has_link_register(analysis->abi) ? 1 : analysis->address & 1 ? 2 : 4;
    struct instruction instruction;
    for (unsigned back = step; back <= reach; back += step) {
        analysis->abi->decode(&analysis->code, analysis->address - back, &instruction);
        if (instruction.flow == FLOW_SYSCALL && instruction.size <= back)
            return true;
    }
    return false;
}

/* Whether the code, with at most `branches` conditions on the way, calls a function and then exits. Bionic's
 * child instead clears the link register and jumps, which counts only after a condition on the result. */
static bool runs_thread(const struct analysis *analysis, uint64_t address, unsigned branches,
                        bool has_branched)
{
    struct straight_run run;
    const struct instruction *last = &run.last;
    bool has_called = analysis->is_return;
    run_begin(&run, analysis, address, SHORT_RUN);
    for (; run_next(&run); address = run.address) {
        if (last->skip)
            return branches && !has_called &&
                   (runs_thread(analysis, address + last->skip, branches - 1, true) ||
                    (last->flow == FLOW_JUMP && runs_thread(analysis, last->target, branches - 1, true)));
        if (last->flow == FLOW_SYSCALL)
            return has_called && has_exited_thread(&run);
        if (last->flow != FLOW_NEXT && last->flow != FLOW_CALL)
            return has_branched && last->flow == FLOW_JUMP &&
                   value_is_constant(run.state.registers[analysis->abi->link], 0);
        has_called |= last->flow == FLOW_CALL;
    }
    return false;
}

bool analyse_is_thread_entry(const struct analysis *analysis)
{
    return runs_thread(analysis, analysis->address, 0, false) && follows_syscall(analysis, CLONE_CHILD_BYTES);
}

bool analyse_follows_clone(const struct analysis *analysis)
{
    return follows_syscall(analysis, CLONE_TEST_BYTES) && runs_thread(analysis, analysis->address, 2, false);
}
