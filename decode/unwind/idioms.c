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

/* Runs straight on until the frame pointer changes, or to the first instruction that does not go on. Gives
 * that flow. */
static enum flow run_while_frame_pointer_holds(const struct analysis *analysis, struct symbolic_state *state)
{
    const struct frame_abi *abi = analysis->abi;
    struct instruction instruction;
    symbolic_begin(state);
    uint64_t address = analysis->address;
    for (unsigned count = 0; count < SHORT_RUN; count++, address += instruction.size) {
        abi->decode(&analysis->code, address, &instruction);
        symbolic_run(state, abi, &instruction);
        if (!goes_on(&instruction) || !value_equal(state->registers[abi->fp], value_initial(abi->fp)))
            return instruction.flow;
    }
    return FLOW_NEXT;
}

bool analyse_sets_frame_pointer(const struct analysis *analysis)
{
    struct symbolic_state state;
    run_while_frame_pointer_holds(analysis, &state);
    const struct value fp = state.registers[analysis->abi->fp];
    return fp.kind != VALUE_MEMORY && !value_equal(fp, value_initial(analysis->abi->fp));
}

bool analyse_has_restored_registers(const struct analysis *analysis)
{
    const struct frame_abi *abi = analysis->abi;
    struct symbolic_state state;
    bool is_restored = run_while_frame_pointer_holds(analysis, &state) == FLOW_RETURN;
    for (unsigned i = 1; i < abi->preserved_count; i++)
        is_restored &= value_equal(state.registers[abi->preserved[i]], value_initial(abi->preserved[i]));
    return is_restored;
}

bool analyse_pending_record(const struct analysis *analysis, int32_t *offset)
{
    const struct frame_abi *abi = analysis->abi;
    struct symbolic_state state;
    struct instruction instruction;
    symbolic_begin(&state);
    uint64_t address = analysis->address;
    for (unsigned count = 0; count < SHORT_RUN; count++, address += instruction.size) {
        abi->decode(&analysis->code, address, &instruction);
        symbolic_run(&state, abi, &instruction);
        const struct value fp = state.registers[abi->fp];
        if (!goes_on(&instruction) || !value_equal(state.registers[abi->link], value_initial(abi->link)))
            return false;
        if (!value_equal(fp, value_initial(abi->fp))) {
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
    struct symbolic_state state;
    struct instruction instruction;
    symbolic_begin(&state);
    uint64_t address = analysis->address;
    for (unsigned count = 0; count < SHORT_RUN; count++, address += instruction.size) {
        abi->decode(&analysis->code, address, &instruction);
        symbolic_run(&state, abi, &instruction);
        const struct value sp = state.registers[abi->sp];
        if (sp.kind == VALUE_REGISTER && sp.base == abi->sp && sp.offset < 0)
            return false;
        if (!goes_on(&instruction))
            return instruction.flow == FLOW_CALL || instruction.flow == FLOW_JUMP;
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
    const struct frame_abi *abi = analysis->abi;
    struct symbolic_state state;
    struct instruction instruction;
    symbolic_begin(&state);
    uint64_t address = function.start;
    for (unsigned count = 0; count < ANALYSIS_MAX_STEPS && address < function.end;
         count++, address += instruction.size) {
        abi->decode(&analysis->code, address, &instruction);
        symbolic_run(&state, abi, &instruction);
        if (instruction.flow == FLOW_SYSCALL &&
            value_is_constant(state.registers[abi->syscall_number], abi->exit_syscall))
            return true;
    }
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
    const struct frame_abi *abi = analysis->abi;
    struct symbolic_state state;
    struct instruction instruction;
    bool has_called = analysis->is_return;
    symbolic_begin(&state);
    for (unsigned count = 0; count < SHORT_RUN; count++, address += instruction.size) {
        abi->decode(&analysis->code, address, &instruction);
        symbolic_run(&state, abi, &instruction);
        if (instruction.skip)
            return branches && !has_called &&
                   (runs_thread(analysis, address + instruction.skip, branches - 1, true) ||
                    (instruction.flow == FLOW_JUMP &&
                     runs_thread(analysis, instruction.target, branches - 1, true)));
        if (instruction.flow == FLOW_SYSCALL)
            return has_called && value_is_constant(state.registers[abi->syscall_number], abi->exit_syscall);
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_CALL)
            return has_branched && instruction.flow == FLOW_JUMP &&
                   value_is_constant(state.registers[abi->link], 0);
        has_called |= instruction.flow == FLOW_CALL;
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
