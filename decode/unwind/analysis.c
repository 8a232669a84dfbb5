/* The two searches through a function's branches: forward to its end, and from its start. */
#include "decode/unwind/analysis.h"

#include "base/macros.h"
#include "decode/unwind/symbolic.h"

enum {
    MAX_PENDING_PATHS = 24,
    VISITED_SLOTS = 512,
    MAX_OUTLINED_RUN = 64,
    CALL_ALIGNMENT = 16,
    PROLOGUE_BYTES = 32
};

struct path {
    uint64_t address;
    struct symbolic_state state;
    struct value call_sp; /* at the last call */
    uint64_t callee;
};

struct search {
    const struct analysis *analysis;
    bool is_nested;
    unsigned steps_left;
    unsigned visited_count;
    uint32_t visited[VISITED_SLOTS];
    size_t pending_count;
    struct path pending[MAX_PENDING_PATHS];
    struct path path; /* the one being followed */
    struct instruction instruction;
};

static void search_begin(struct search *search, const struct analysis *analysis, uint64_t address,
                         bool is_nested)
{
    search->analysis = analysis;
    search->is_nested = is_nested;
    search->steps_left = ANALYSIS_MAX_STEPS;
    search->visited_count = 0;
    memset(search->visited, 0, sizeof search->visited);
    search->pending_count = 0;
    search->path.address = address;
    search->path.call_sp = (struct value){0};
    search->path.callee = 0;
    symbolic_begin(&search->path.state);
}

static bool visit(struct search *search, uint64_t address)
{
    const uint32_t key = address - search->analysis->code.address + 1;
    size_t slot = (key * UINT32_C(0x9e3779b1) >> 16) % VISITED_SLOTS;
    for (; search->visited[slot]; slot = (slot + 1) % VISITED_SLOTS)
        if (search->visited[slot] == key)
            return false;
    if (search->visited_count == VISITED_SLOTS * 3 / 4)
        return false;
    search->visited_count++;
    search->visited[slot] = key;
    return true;
}

static void postpone(struct search *search, uint64_t address)
{
    if (search->pending_count == MAX_PENDING_PATHS || !visit(search, address))
        return;
    struct path *path = &search->pending[search->pending_count++];
    *path = search->path;
    path->address = address;
}

static bool take_next_path(struct search *search)
{
    if (search->pending_count == 0 || search->steps_left == 0)
        return false;
    search->path = search->pending[--search->pending_count];
    return true;
}

/* Runs one instruction, and notes the way that it does not take. A jump becomes FLOW_NEXT, or FLOW_STOP when
 * it leads back to where we were. */
static enum flow advance(struct search *search)
{
    const struct analysis *analysis = search->analysis;
    struct instruction *instruction = &search->instruction;
    struct path *path = &search->path;
    if (search->steps_left == 0)
        return FLOW_STOP;
    search->steps_left--;
    analysis->abi->decode(&analysis->code, path->address, instruction);
    if (instruction->skip && instruction->flow != FLOW_JUMP)
        postpone(search, path->address + instruction->skip);
    symbolic_run(&path->state, analysis->abi, instruction);
    path->address += instruction->size;
    if (instruction->flow == FLOW_SYSCALL) {
        const bool exits = value_is_constant(path->state.registers[analysis->abi->syscall_number],
                                             analysis->abi->exit_syscall);
        path->state.registers[analysis->abi->syscall_result] = (struct value){0};
        return exits ? FLOW_STOP : FLOW_NEXT;
    }
    if (instruction->flow != FLOW_JUMP)
        return instruction->flow;
    if (instruction->skip)
        postpone(search, instruction->target);
    else
        path->address = instruction->target;
    return instruction->skip || visit(search, path->address) ? FLOW_NEXT : FLOW_STOP;
}

static enum certainty search_forward(struct search *search, bool is_optimistic, struct row *row);

static bool surely_returns(const struct search *outer, uint64_t callee)
{
    if (!callee || outer->is_nested)
        return false;
    struct search search;
    struct row row;
    search_begin(&search, outer->analysis, callee, true);
    return search_forward(&search, true, &row) == CERTAINTY_SURE;
}

/* A call that never returns runs on into the next function. A link register shows that, since the call spoils
 * it. Elsewhere the stack's alignment does: it is the same at each call and in the caller, except for a call
 * of a function that the compiler can see. */
static bool agrees_with_last_call(const struct search *search, struct value sp)
{
    const struct value last = search->path.call_sp;
    if (has_link_register(search->analysis->abi) || last.kind != VALUE_REGISTER ||
        sp.kind != VALUE_REGISTER || last.base != sp.base)
        return true;
    return ((int64_t)sp.offset - last.offset) % CALL_ALIGNMENT == 0 ||
           surely_returns(search, search->path.callee);
}

static void note_call(struct search *search, uint64_t callee)
{
    const struct frame_abi *abi = search->analysis->abi;
    search->path.call_sp = search->path.state.registers[abi->sp];
    search->path.callee = callee;
    /* Around a call of code that it has outlined, a compiler may park the link register in a scratch one. */
    struct instruction next;
    abi->decode(&search->analysis->code, search->path.address, &next);
    const struct effect *effect = next.effects;
    const bool restores_link = callee && abi->has_outlined_code && next.effect_count == 1 &&
                               effect->kind == EFFECT_ADD && effect->reg == abi->link && !effect->offset;
    const struct value parked = search->path.state.registers[restores_link ? effect->base : abi->sp];
    symbolic_call(&search->path.state, abi);
    search->path.state.registers[restores_link ? effect->base : abi->sp] = parked;
}

/* Code that a compiler has outlined keeps no convention: it may hold a part of its caller's prologue or
 * epilogue. It is one straight run, which returns or ends in a tail call. */
static void run_outlined(struct search *search, uint64_t address)
{
    const struct frame_abi *abi = search->analysis->abi;
    struct symbolic_state state = search->path.state;
    struct instruction instruction = {.flow = FLOW_NEXT};
    for (unsigned count = 0; count < MAX_OUTLINED_RUN && instruction.flow == FLOW_NEXT && !instruction.skip;
         count++) {
        abi->decode(&search->analysis->code, address, &instruction);
        symbolic_run(&state, abi, &instruction);
        address += instruction.size;
    }
    const bool keeps_sp = value_equal(state.registers[abi->sp], search->path.state.registers[abi->sp]);
    if (!instruction.skip && (instruction.flow == FLOW_RETURN || (instruction.flow == FLOW_JUMP && keeps_sp)))
        search->path.state = state;
}

static bool pass_call(struct search *search)
{
    if (search->analysis->abi->has_outlined_code && search->instruction.target)
        run_outlined(search, search->instruction.target);
    if (!agrees_with_last_call(search, search->path.state.registers[search->analysis->abi->sp]))
        return false;
    note_call(search, search->instruction.target);
    return true;
}

static struct recovery recovery_of(const struct frame_abi *abi, unsigned reg, struct value value,
                                   struct value cfa)
{
    const int64_t offset = (int64_t)value.offset - cfa.offset;
    const bool is_in_frame = value.base == cfa.base && offset < 0 && offset >= INT32_MIN &&
                             (value.base != abi->sp || value.offset >= 0);
    if (value.kind == VALUE_MEMORY && is_in_frame)
        return (struct recovery){RECOVER_AT_OFFSET, offset};
    if (value_equal(value, value_initial(value.base)))
        return (struct recovery){value.base == reg ? RECOVER_SAME : RECOVER_REGISTER, value.base};
    return (struct recovery){RECOVER_UNDEFINED, 0};
}

/* The row of the search's first address, from the state in which the function returns to `via`. */
static bool row_from_return(const struct search *search, unsigned via, struct row *row)
{
    const struct frame_abi *abi = search->analysis->abi;
    const struct value *registers = search->path.state.registers;
    const struct value cfa = registers[abi->sp];
    const struct recovery link = recovery_of(abi, abi->link, registers[via], cfa);
    if (cfa.kind != VALUE_REGISTER || (cfa.base == abi->sp && cfa.offset < 0) ||
        link.kind == RECOVER_UNDEFINED || !agrees_with_last_call(search, cfa))
        return false;
    *row = row_at_entry(abi);
    row->cfa_register = cfa.base;
    row->cfa_offset = cfa.offset;
    row->registers[abi->link] = link;
    for (unsigned i = 1; i < abi->preserved_count; i++)
        row->registers[abi->preserved[i]] =
            recovery_of(abi, abi->preserved[i], registers[abi->preserved[i]], cfa);
    /* V8 reloads the frame pointer through itself, and pops the frame through sp. */
    if (abi->has_frame_records && link.kind == RECOVER_AT_OFFSET && link.value > INT32_MIN + abi->word_size &&
        cfa.base == abi->sp && value_equal(registers[abi->fp], (struct value){VALUE_MEMORY, abi->fp, 0}))
        row->registers[abi->fp] = (struct recovery){RECOVER_AT_OFFSET, link.value - abi->word_size};
    return true;
}

/* Returns from the function at once, as its table says that it may from this call. */
static bool row_from_call(struct search *search, const struct row *at_call, struct row *row)
{
    const struct frame_abi *abi = search->analysis->abi;
    struct symbolic_state *state = &search->path.state;
    if (at_call->cfa_is_expression || at_call->cfa_register == NO_REGISTER)
        return false;
    symbolic_call(state, abi);
    const struct value cfa = value_plus(state->registers[at_call->cfa_register], at_call->cfa_offset);
    for (unsigned reg = 0; reg < FRAME_REGISTERS; reg++) {
        const struct recovery recovery = at_call->registers[reg];
        if (recovery.kind == RECOVER_AT_OFFSET)
            state->registers[reg] = symbolic_load(state, value_plus(cfa, recovery.value));
        else if (recovery.kind != RECOVER_SAME)
            state->registers[reg] = (struct value){0};
    }
    state->registers[abi->sp] = cfa;
    return row_from_return(search, at_call->return_register, row);
}

/* Follows one path to its end. An optimistic search assumes that calls return, and that a case follows a
 * switch. */
static enum certainty follow_to_return(struct search *search, bool is_optimistic, struct row *row)
{
    const struct analysis *analysis = search->analysis;
    for (;;) {
        const enum flow flow = advance(search);
        const unsigned via = search->instruction.via;
        struct row at_call;
        if (flow == FLOW_NEXT || (flow == FLOW_SWITCH && is_optimistic && !analysis->has_table))
            continue;
        if (flow == FLOW_RETURN || flow == FLOW_INDIRECT) {
            const bool has_reloaded_link =
                has_link_register(analysis->abi) && search->path.state.registers[via].kind == VALUE_MEMORY;
            if (!row_from_return(search, via, row))
                return CERTAINTY_NONE;
            return flow == FLOW_RETURN || has_reloaded_link ? CERTAINTY_SURE : CERTAINTY_IF_TAIL_CALL;
        }
        if (flow != FLOW_CALL)
            return CERTAINTY_NONE;
        const uint64_t inside_call = without_mode(analysis->abi, search->path.address) - 1;
        if (analysis->row_at_call && analysis->row_at_call(analysis->context, inside_call, &at_call))
            return row_from_call(search, &at_call, row) ? CERTAINTY_SURE : CERTAINTY_NONE;
        if (!is_optimistic || !pass_call(search))
            return CERTAINTY_NONE;
    }
}

static enum certainty search_forward(struct search *search, bool is_optimistic, struct row *row)
{
    enum certainty best = CERTAINTY_NONE;
    do {
        struct row found;
        const enum certainty certainty = follow_to_return(search, is_optimistic, &found);
        if (certainty > best) {
            best = certainty;
            *row = found;
        }
    } while (best != CERTAINTY_SURE && take_next_path(search));
    return best;
}

static uint64_t callee_before(const struct analysis *analysis)
{
    uint64_t callee;
    return analysis->abi->follows_call(&analysis->code, analysis->address, &callee) ? callee : 0;
}

enum certainty analyse_to_return(const struct analysis *analysis, struct row *row)
{
    enum certainty certainty = CERTAINTY_NONE;
    /* A careful search cannot run on into the next function, so it comes first. */
    for (int is_optimistic = 0; is_optimistic <= 1 && certainty != CERTAINTY_SURE; is_optimistic++) {
        struct search search;
        search_begin(&search, analysis, analysis->address, false);
        if (analysis->is_return)
            note_call(&search, callee_before(analysis));
        const enum certainty found = search_forward(&search, is_optimistic, row);
        certainty = MAX_OF(certainty, found);
    }
    return certainty;
}

static bool is_stack_address(const struct frame_abi *abi, struct value value)
{
    return value.kind == VALUE_REGISTER && value.base == abi->sp && value.offset <= 0 &&
           value.offset > INT32_MIN / 2;
}

/* The register that tells where the frame is: a frame pointer if there is one, since some path may move sp.
 */
static unsigned anchor_of(const struct frame_abi *abi, const struct symbolic_state *state)
{
    const struct value fp = state->registers[abi->fp];
    if (is_stack_address(abi, fp) && value_equal(symbolic_load(state, fp), value_initial(abi->fp)))
        return abi->fp;
    if (is_stack_address(abi, state->registers[abi->sp]))
        return abi->sp;
    return abi->alternate_fp && !is_stack_address(abi, fp) ? abi->alternate_fp : abi->fp;
}

/* The row at the path's address, from the state that it has built since the function's start. */
static bool row_from_start(struct search *search, struct row *row)
{
    const struct frame_abi *abi = search->analysis->abi;
    const struct symbolic_state *state = &search->path.state;
    const int32_t pushed = has_link_register(abi) ? 0 : abi->word_size;
    const struct value sp = state->registers[abi->sp];
    const unsigned anchor = anchor_of(abi, state);
    if (!is_stack_address(abi, state->registers[anchor]))
        return false;
    *row = row_at_entry(abi);
    row->cfa_register = anchor;
    row->cfa_offset = pushed - state->registers[anchor].offset;
    for (size_t i = state->store_count; i-- > 0;) { /* backwards, so that a register's first store wins */
        const struct value slot = state->stores[i].address;
        const struct value saved = state->stores[i].value;
        const bool is_popped = is_stack_address(abi, sp) && slot.offset < sp.offset;
        if (is_stack_address(abi, slot) && !is_popped && value_equal(saved, value_initial(saved.base)) &&
            memchr(abi->preserved, saved.base, abi->preserved_count))
            row->registers[saved.base] = (struct recovery){RECOVER_AT_OFFSET, slot.offset - pushed};
    }
    if (has_link_register(abi))
        return row->registers[abi->link].kind == RECOVER_AT_OFFSET ||
               value_equal(state->registers[abi->link], value_initial(abi->link));
    row->registers[abi->link] = (struct recovery){RECOVER_AT_OFFSET, -pushed};
    return anchor != abi->sp || agrees_with_last_call(search, value_plus(value_initial(abi->sp), pushed));
}

bool analyse_from(const struct analysis *analysis, uint64_t start, struct row *row)
{
    struct search search;
    search_begin(&search, analysis, start, false);
    do {
        for (enum flow flow = FLOW_NEXT;
             flow == FLOW_NEXT || flow == FLOW_SWITCH || (flow == FLOW_CALL && pass_call(&search));
             flow = advance(&search))
            if (search.path.address == analysis->address && (flow == FLOW_CALL || !analysis->is_return))
                return row_from_start(&search, row);
    } while (take_next_path(&search));
    return false;
}

bool analyse_from_prologue(const struct analysis *analysis, struct row *row)
{
    const uint64_t reach = MIN_OF(analysis->address - analysis->code.address, ANALYSIS_MAX_PROLOGUE_REACH);
    /* An interrupted function may have most of its prologue still ahead. */
    uint64_t start = analysis->address + (analysis->is_return ? 0 : PROLOGUE_BYTES);
    do {
        if (!analysis->abi->find_prologue(&analysis->code, start, analysis->address - reach, &start))
            return false;
    } while (start > analysis->address);
    return analyse_from(analysis, start, row);
}
