#include "decode/etm/follower.h" /* HOT FILE: the build compiles it for speed. */

/* An M-profile core gives this address for an exception that follows another with no code between. */
#define TAIL_CHAIN_ADDRESS UINT64_C(0xfffffffe)

static const struct etm_bound first_branch = {0};

void etm_follow_flush(struct etm_follower *follower)
{
    struct etm_engine *engine = follower->engine;
    const struct etm_output *output = &follower->output;
    follower->totals->ranges += engine->step_count;
    if (output->steps && engine->step_count && follower->status == STATUS_OK) {
        for (size_t i = 0; i < engine->step_count; i++)
            engine->steps[i] =
                (struct etm_step){etm_block_at(&engine->blocks, engine->edges[i]), engine->edges[i] & 1};
        follower->status = output->steps(output->context, engine->steps, engine->step_count);
    }
    engine->step_count = 0;
}

static void emit(struct etm_follower *follower, struct etm_element element)
{
    if (!follower->output.element)
        return;
    etm_follow_flush(follower);
    element.is_kernel = follower->position.context.level > 0;
    if (follower->status == STATUS_OK)
        follower->status = follower->output.element(follower->output.context, &element);
}

static void emit_value(struct etm_follower *follower, enum etm_element_kind kind, uint64_t value)
{
    emit(follower, (struct etm_element){.kind = kind, .value = value});
}

static const struct etm_block *block_of(const struct etm_follower *follower, uint32_t edge)
{
    return etm_block_at(&follower->engine->blocks, edge);
}

static void add_step(struct etm_follower *follower, uint32_t edge)
{
    struct etm_engine *engine = follower->engine;
    follower->totals->instructions += block_of(follower, edge)->instructions;
    engine->edges[engine->step_count++] = edge;
    if (engine->step_count >= ETM_BATCH_SIZE)
        etm_follow_flush(follower);
}

static uint64_t address_of(const struct etm_position *position)
{
    return position->address & ~BIT(0);
}

static void go_to(struct etm_position *position, uint64_t address)
{
    position->address = address;
    position->fall_through = 0;
    position->is_known = true;
    position->may_return = false;
}

static void break_flow(struct etm_position *position)
{
    position->is_known = position->has_resumed = position->may_return = false;
    position->was_broken = true;
}

static struct etm_place place_of(const struct etm_follower *follower, uint64_t address)
{
    return follower->memory.find(follower->memory.context, follower->position.space, address).start;
}

static void report_gap(struct etm_follower *follower, uint64_t address, enum etm_gap_cause cause)
{
    const struct etm_gap gap = {place_of(follower, address), cause, 1};
    etm_totals_add_gap(follower->totals, &gap);
    emit(follower, (struct etm_element){.kind = ELEMENT_GAP, .value = cause, .place = gap.lowest});
    break_flow(&follower->position);
}

/* Gives whether to follow the code in spite of trace that contradicts it. */
static bool accept_code_mismatch(struct etm_follower *follower, uint64_t address)
{
    if (follower->config->trusts_code)
        etm_totals_add_gap(follower->totals,
                           &(struct etm_gap){place_of(follower, address), GAP_ACCEPTED_MISMATCH, 1});
    else
        report_gap(follower, address, GAP_WRONG_CODE);
    return follower->config->trusts_code;
}

/* Gives whether the space has changed. */
static bool select_space(struct etm_follower *follower, uint64_t address)
{
    struct etm_position *position = &follower->position;
    const uint32_t previous = position->space;
    etm_follow_flush(follower);
    position->space = follower->memory.select(follower->memory.context, &position->context, address);
    return position->space != previous;
}

/* A break is told only now, when the thread that it belongs to is known. */
static void resume_after_gap(struct etm_follower *follower, uint64_t address)
{
    struct etm_position *position = &follower->position;
    if (position->has_resumed)
        return;
    select_space(follower, address);
    if (position->was_broken)
        emit_value(follower, ELEMENT_RESUME, position->was_lost);
    position->has_resumed = true;
    position->was_broken = position->was_lost = false;
}

static uint32_t block_here(struct etm_follower *follower, struct etm_bound bound)
{
    const struct etm_position *position = &follower->position;
    const enum isa wide_isa = position->context.is_32_bit ? ISA_A32 : ISA_A64;
    follower->view = (struct etm_view){.space = position->space,
                                       .isa = position->address & 1 ? ISA_T32 : wide_isa,
                                       .is_kernel = position->context.level > 0,
                                       .traces_waits = follower->config->traces_waits,
                                       .has_return_stack = follower->config->has_return_stack};
    follower->salt = etm_view_salt(&follower->view);
    return etm_blocks_get(&follower->engine->blocks, &follower->memory, &follower->view, address_of(position),
                          bound);
}

static void push_return(struct etm_position *position, uint64_t address)
{
    if (position->return_count == ETM_RETURN_STACK_SIZE)
        memmove(position->returns, position->returns + 1, --position->return_count * sizeof address);
    position->returns[position->return_count++] = address;
}

/* Whether the position is known, after taking it from the return stack if the trace left it out. */
static bool locate(struct etm_follower *follower)
{
    struct etm_position *position = &follower->position;
    if (position->may_return && position->return_count)
        go_to(position, position->returns[--position->return_count]);
    if (!position->is_known || !position->context.is_known)
        return false;
    resume_after_gap(follower, address_of(position));
    return true;
}

/* The block that runs next, or 0 after reporting the gap. */
static uint32_t enter(struct etm_follower *follower, struct etm_bound bound)
{
    const uint64_t address = address_of(&follower->position);
    uint32_t block = block_here(follower, bound);
    if (!block && select_space(follower, address))
        block = block_here(follower, bound);
    if (!block)
        report_gap(follower, address, GAP_NO_CODE);
    return block;
}

/* Calls that go unseen make the return stack worthless. */
static void skip_atom(struct etm_follower *follower)
{
    follower->totals->skipped_atoms++;
    follower->position.return_count = 0;
    if (!follower->position.is_known)
        break_flow(&follower->position);
}

/* Some cores trace a branch to the next instruction as not taken. */
static bool must_branch(const struct etm_block *block)
{
    return waypoint_is_branch(block->flow) && !block->is_conditional && block->isa != ISA_T32 &&
           block->target != block->start + block->size;
}

static uint64_t tagged_start(const struct etm_block *block)
{
    return block->start | (block->isa == ISA_T32);
}

/* Moves past a block that has run. Gives whether that may be left to a link from now on. */
static bool leave(struct etm_follower *follower, const struct etm_block *block, bool taken)
{
    struct etm_position *position = &follower->position;
    const uint64_t end = tagged_start(block) + block->size;
    if (!taken || !waypoint_is_branch(block->flow)) {
        const bool is_possible = taken || !must_branch(block);
        if (is_possible || accept_code_mismatch(follower, end - block->last_size))
            go_to(position, end);
        return is_possible;
    }
    const bool has_stack = follower->config->has_return_stack;
    if (has_stack && block->flow == WAYPOINT_CALL && !position->awaits_address)
        push_return(position, end);
    go_to(position, block->target | block->target_is_thumb);
    position->is_known = !block->is_indirect && !block->target_is_unknown;
    position->may_return = block->is_indirect && has_stack;
    position->fall_through = block->is_indirect ? end : 0;
    return !(has_stack && block->flow == WAYPOINT_CALL);
}

/* Follows one atom from the position, and links its edge for the next time. `number` is the position's block,
 * or 0 if that is not known yet. Gives the next block, or 0. */
static uint32_t follow_atom(struct etm_follower *follower, uint32_t number, bool taken)
{
    if (!number && locate(follower))
        number = enter(follower, first_branch);
    const struct etm_block *block = number ? block_of(follower, number) : NULL;
    if (block && block->flow == WAYPOINT_NONE) {
        add_step(follower, number + 1);
        report_gap(follower, block->start + block->size, GAP_NO_CODE);
        block = NULL;
    }
    if (!block) {
        skip_atom(follower);
        return 0;
    }
    add_step(follower, number + taken);
    if (!leave(follower, block, taken))
        return 0;
    const uint32_t next = follower->position.is_known ? block_here(follower, first_branch) : 0;
    if (next || !follower->position.is_known)
        etm_blocks_link(&follower->engine->blocks, number + taken, next);
    return next;
}

/* The state of the fast path, which leaves the follower's position behind. */
struct fast_path {
    uint32_t block;     /* that runs next; 0 when it is not known */
    uint32_t last_edge; /* 0 when the position is up to date */
};

/* The block at the position, if it is known and nothing else is due. */
static struct fast_path start_fast_path(const struct etm_follower *follower)
{
    const struct etm_position *position = &follower->position;
    if (!position->is_known || !position->has_resumed ||
        (position->address & 1) != (follower->view.isa == ISA_T32))
        return (struct fast_path){0};
    return (struct fast_path){
        etm_blocks_find(&follower->engine->blocks, follower->salt, address_of(position)), 0};
}

static void catch_up(struct etm_follower *follower, struct fast_path fast)
{
    if (fast.last_edge)
        leave(follower, block_of(follower, fast.last_edge), fast.last_edge & 1);
}

/* The engine's tables and the batch, in locals that no store to the batch can change. */
struct link_walk {
    const uint32_t *links;
    const uint8_t *lengths;
    uint32_t *step;
    uint64_t instructions;
};

static inline struct link_walk begin_links(const struct etm_follower *follower)
{
    struct etm_engine *engine = follower->engine;
    return (struct link_walk){engine->blocks.links.items, engine->blocks.lengths.items,
                              engine->edges + engine->step_count, 0};
}

static inline void end_links(struct etm_follower *follower, struct link_walk walk)
{
    struct etm_engine *engine = follower->engine;
    follower->totals->instructions += walk.instructions;
    engine->step_count = walk.step - engine->edges;
    if (engine->step_count >= ETM_BATCH_SIZE)
        etm_follow_flush(follower);
}

/* Follows links from a known block while there are any, and gives the atoms that are left. */
static inline uint64_t follow_links(struct link_walk *walk, struct fast_path *fast, uint64_t atoms)
{
    size_t block = fast->block;
    for (; atoms != ETM_NO_ATOMS; atoms >>= 1) {
        /* The atom is known early. The empty statement keeps gcc from moving its part of the sum into the
         * chain of loads. */
        const uint32_t *links = walk->links + (atoms & 1);
        __asm__("" : "+r"(links));
        const size_t edge = block + (atoms & 1);
        if (__builtin_expect(!walk->lengths[edge], 0))
            break;
        walk->instructions += walk->lengths[edge];
        *walk->step++ = fast->last_edge = edge;
        block = links[block];
    }
    fast->block = block;
    return atoms;
}

static struct fast_path follow_atoms(struct etm_follower *follower, struct fast_path fast, uint64_t atoms)
{
    for (;; atoms >>= 1) {
        if (fast.block) {
            struct link_walk walk = begin_links(follower);
            atoms = follow_links(&walk, &fast, atoms);
            end_links(follower, walk);
        }
        if (atoms == ETM_NO_ATOMS)
            return fast;
        catch_up(follower, fast);
        fast = (struct fast_path){follow_atom(follower, fast.block, atoms & 1), 0};
    }
}

/* Joins a series of atom packets, since each end of a loop over atoms costs a mispredicted branch. */
static inline uint64_t read_atoms(struct cursor *bytes, uint8_t header)
{
    uint64_t atoms = ETM_NO_ATOMS;
    unsigned count = 0;
    do {
        /* The pattern's own leading 1 takes the place of the last. */
        const uint64_t pattern = etm_atom_patterns[header % COUNT_OF(etm_atom_patterns)];
        atoms += (pattern - 1) << count;
        count += etm_atom_count(pattern);
        cursor_skip(bytes, 1);
        header = cursor_peek(bytes);
    } while (header >= ETM_FIRST_ATOM_HEADER && count < ETM_MAX_ATOMS - ETM_MAX_ATOMS_IN_PACKET);
    return atoms;
}

/* Follows packets for as long as links and known blocks suffice and the batch has room. It calls nothing, so
 * its state stays in registers. Gives the atoms that it has read but not followed, or 0 before any other
 * packet. */
static __attribute__((noinline)) uint64_t follow_known_code(struct etm_follower *follower,
                                                            struct etm_compression *compression,
                                                            struct cursor *input, struct fast_path *path)
{
    const uint32_t *const batch_end = follower->engine->edges + ETM_BATCH_SIZE;
    const struct etm_blocks blocks = {.index = follower->engine->blocks.index};
    const uint64_t salt = follower->salt;
    const uint64_t mode = follower->position.has_resumed ? follower->view.isa == ISA_T32 : UINT64_MAX;
    struct link_walk walk = begin_links(follower);
    struct cursor bytes = *input;
    struct fast_path fast = *path;
    bool has_address = false;
    uint64_t atoms;
    for (;;) {
        const uint8_t header = cursor_peek(&bytes);
        if (header >= ETM_FIRST_ATOM_HEADER) {
            atoms = read_atoms(&bytes, header);
            if (!fast.block || (atoms = follow_links(&walk, &fast, atoms)) != ETM_NO_ATOMS ||
                walk.step >= batch_end)
                break;
        } else if (etm_is_address_header(header) && cursor_left(&bytes) > ADDRESS_MAX_SIZE) {
            cursor_skip(&bytes, 1);
            const uint64_t address = etm_read_address(compression, header & 0xf, &bytes);
            has_address = true;
            fast = (struct fast_path){
                (address & 1) == mode ? etm_blocks_find(&blocks, salt, address - mode) : 0, 0};
        } else {
            atoms = 0;
            break;
        }
    }
    if (has_address) {
        go_to(&follower->position, compression->addresses[0]);
        follower->position.awaits_address = false;
    }
    input->at = bytes.at;
    *path = fast;
    end_links(follower, walk);
    return atoms;
}

void etm_follow_bytes(struct etm_follower *follower, struct etm_compression *compression,
                      struct cursor *input)
{
    struct fast_path fast = start_fast_path(follower);
    for (uint64_t atoms; (atoms = follow_known_code(follower, compression, input, &fast));)
        fast = follow_atoms(follower, fast, atoms);
    catch_up(follower, fast);
}

/* Runs from the position up to `end`, whatever lies between. NULL if the code does not get there. */
static const struct etm_block *run_until(struct etm_follower *follower, uint64_t end)
{
    if (end - address_of(&follower->position) >= ETM_MAX_BLOCK_SIZE) {
        report_gap(follower, address_of(&follower->position), GAP_WRONG_CODE);
        return NULL;
    }
    const uint32_t number = enter(follower, (struct etm_bound){.end = end});
    if (!number)
        return NULL;
    const struct etm_block *block = block_of(follower, number);
    add_step(follower, number + 1);
    if (block->start + block->size >= end)
        return block;
    report_gap(follower, block->start + block->size, GAP_NO_CODE);
    return NULL;
}

/* A branch on the way would have had its atom, unless it is what raised the exception. */
static void run_to_exception(struct etm_follower *follower, uint64_t end)
{
    const uint32_t number = enter(follower, first_branch);
    const struct etm_block *block = number ? block_of(follower, number) : NULL;
    if (block && (block->start + block->size >= end || !waypoint_is_branch(block->flow) ||
                  accept_code_mismatch(follower, block->start + block->size - block->last_size)))
        run_until(follower, end);
}

static void follow_exception(struct etm_follower *follower, const struct etm_packet *packet)
{
    struct etm_position *position = &follower->position;
    if (packet->at_branch_target)
        go_to(position, packet->address | packet->is_thumb);
    if (!locate(follower) && position->fall_through && follower->config->trusts_code)
        go_to(position, position->fall_through);
    if (locate(follower) && address_of(position) < packet->address && packet->address != TAIL_CHAIN_ADDRESS)
        run_to_exception(follower, packet->address);
    if (!position->context.is_known)
        return;
    resume_after_gap(follower, packet->address);
    emit(follower,
         (struct etm_element){ELEMENT_EXCEPTION, packet->value, place_of(follower, packet->address), false});
    const bool is_known = position->is_known;
    go_to(position, packet->address | packet->is_thumb);
    position->is_known = is_known;
    position->has_resumed = false;
}

/* The packet names a branch that was taken; all branches before it were not. */
static void follow_source_address(struct etm_follower *follower, const struct etm_packet *packet)
{
    struct etm_position *position = &follower->position;
    if (!locate(follower) || address_of(position) > packet->address) {
        break_flow(position);
        go_to(position, packet->address | packet->is_thumb);
    }
    const struct etm_block *block = locate(follower) ? run_until(follower, packet->address + 1) : NULL;
    if (block)
        leave(follower, block, true);
}

/* A Q element only counts instructions. Their path is known if no branch comes before the last. */
static void follow_q(struct etm_follower *follower, const struct etm_packet *packet)
{
    const struct etm_bound bound = {.instructions = packet->value};
    const uint32_t number = locate(follower) && bound.instructions ? block_here(follower, bound) : 0;
    const struct etm_block *block = number ? block_of(follower, number) : NULL;
    if (block && block->instructions == packet->value &&
        (waypoint_is_branch(block->flow) || block->start + block->size == packet->address)) {
        add_step(follower, number + 1);
    } else {
        follower->totals->pathless_instructions += packet->value;
        emit_value(follower, ELEMENT_PATHLESS, packet->value);
        break_flow(&follower->position);
    }
    go_to(&follower->position, packet->address | packet->is_thumb);
}

static void set_context(struct etm_position *position, const struct etm_context *context)
{
    if (!context->is_known || etm_contexts_equal(&position->context, context))
        return;
    position->context = *context;
    position->has_resumed = false;
}

static void follow_annotation(struct etm_follower *follower, const struct etm_packet *packet)
{
    static const enum etm_element_kind kinds[PACKET_KIND_COUNT] = {
        [PACKET_TIMESTAMP] = ELEMENT_TIMESTAMP,
        [PACKET_EVENT] = ELEMENT_EVENT,
        [PACKET_INSTRUMENTATION] = ELEMENT_INSTRUMENTATION,
        [PACKET_TRANSACTION_START] = ELEMENT_TRANSACTION_START,
        [PACKET_TRANSACTION_COMMIT] = ELEMENT_TRANSACTION_COMMIT,
        [PACKET_TRANSACTION_FAIL] = ELEMENT_TRANSACTION_FAIL,
    };
    if (packet->kind == PACKET_CYCLES && packet->has_cycles)
        emit_value(follower, ELEMENT_CYCLES, packet->cycles);
    else if (kinds[packet->kind])
        emit_value(follower, kinds[packet->kind], packet->value);
    if (packet->kind == PACKET_TRANSACTION_FAIL)
        break_flow(&follower->position);
}

void etm_follow_packet(struct etm_follower *follower, const struct etm_packet *packet)
{
    struct etm_position *position = &follower->position;
    if (packet->kind != PACKET_Q)
        set_context(position, &packet->context);
    switch (packet->kind) {
    case PACKET_ATOMS:
        catch_up(follower, follow_atoms(follower, start_fast_path(follower), packet->atoms));
        break;
    case PACKET_ADDRESS:
        go_to(position, packet->address | packet->is_thumb);
        position->awaits_address = false;
        break;
    case PACKET_EXCEPTION:
        follow_exception(follower, packet);
        break;
    case PACKET_SOURCE_ADDRESS:
        follow_source_address(follower, packet);
        break;
    case PACKET_Q:
        follow_q(follower, packet);
        set_context(position, &packet->context);
        break;
    case PACKET_TRACE_INFO:
        position->return_count = 0;
        position->awaits_address = true;
        break;
    case PACKET_TRACE_ON:
    case PACKET_RESET:
        position->fall_through = 0;
        position->return_count = 0;
        break_flow(position);
        break;
    default:
        follow_annotation(follower, packet);
    }
}

void etm_follow_loss(struct etm_follower *follower)
{
    if (follower->position.context.is_known)
        emit_value(follower, ELEMENT_LOSS, 0);
    follower->position = (struct etm_position){.was_broken = true, .was_lost = true};
}

void etm_follow_end(struct etm_follower *follower)
{
    emit_value(follower, ELEMENT_END, 0);
}

bool etm_positions_equal(const struct etm_position *a, const struct etm_position *b)
{
    return a->is_known == b->is_known && a->fall_through == b->fall_through &&
           (!a->is_known || a->address == b->address) && etm_contexts_equal(&a->context, &b->context) &&
           a->space == b->space && a->has_resumed == b->has_resumed && a->was_broken == b->was_broken &&
           a->was_lost == b->was_lost && a->may_return == b->may_return &&
           a->awaits_address == b->awaits_address && a->return_count == b->return_count &&
           memcmp(a->returns, b->returns, a->return_count * sizeof *a->returns) == 0;
}
