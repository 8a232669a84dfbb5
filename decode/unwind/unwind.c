/* The loop: each frame is stepped by the best source that covers it. */
#include "decode/unwind/walk.h" /* HOT FILE: the build compiles it for speed. */

enum {
    WALKS_PER_JIT_EPOCH = 1024,
    NULL_PAGE_BYTES = 4096,
    TOP_OF_STACK_BYTES = 1024
};

uint64_t unwind_register_mask(const struct arch *kernel, enum unwind_mode mode)
{
    if (mode == UNWIND_NONE)
        return 0;
    if (mode == UNWIND_FP)
        return kernel->leaf_registers;
    return kernel->table_registers | (mode == UNWIND_FULL ? 0 : kernel->optional_registers);
}

struct unwinder *unwinder_create(void)
{
    /* The cache's sets must lie in cache lines. aligned_alloc would leave us to touch every page, to clear
     * it. */
    uint8_t *memory = calloc(1, sizeof(struct unwinder) + CACHE_LINE_SIZE);
    struct unwinder *unwinder = memory ? (void *)(memory + -(uintptr_t)memory % CACHE_LINE_SIZE) : NULL;
    if (unwinder)
        unwinder->memory = memory;
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    free(unwinder ? unwinder->memory : NULL);
}

static void load_registers(struct walk *walk, struct register_order sampled)
{
    const uint64_t word_mask = walk->abi->word_size == 8 ? UINT64_MAX : UINT32_MAX;
    struct cursor values = cursor_over(walk->input->registers.values);
    uint64_t known = 0;
    for (uint64_t left = walk->input->registers.mask; left && cursor_left(&values) >= sizeof(uint64_t);
         left &= left - 1) {
        const unsigned bit = __builtin_ctzll(left);
        const uint64_t value = cursor_u64(&values);
        const unsigned reg = bit < sampled.count ? sampled.numbers[bit] : NO_REGISTER;
        if (reg == NO_REGISTER)
            continue;
        walk->registers[reg] = value & word_mask;
        known |= BIT(reg);
    }
    walk->known = known;
}

/* For a frame whose rule is missing, or is only inferred or needs a register, and failed. */
static enum step step_without_rule(struct walk *walk, struct rule *rule)
{
    if (rule->is_inferred)
        rule->kind = FRAME_NO_RULES;
    const bool has_rule = rule->kind == FRAME_ROW;
    if (has_rule)
        return walk_has_record(walk, rule) ? step_by_frame_pointer(walk, true) : STEP_REFUSED;
    const enum step outcome = step_by_frame_pointer(walk, false);
    return outcome != STEP_TAKEN && step_by_runtime(walk) == STEP_TAKEN ? STEP_TAKEN : outcome;
}

/* Hand-written assembly has helpers without a frame inside the unwind entry of a function that has one. */
static bool step_despite_table(struct walk *walk, const struct rule *rule)
{
    struct row row;
    return walk->site.is_interrupted && rule->kind == FRAME_ROW && !rule->is_inferred &&
           site_infer(&walk->site, &row) && step_by_row(walk, &row, true) == STEP_TAKEN;
}

static enum step step(struct walk *walk, struct rule *rule)
{
    if (!walk->site.mapping)
        return walk->site.address < NULL_PAGE_BYTES && step_from_null_call(walk) == STEP_TAKEN
                   ? STEP_TAKEN
                   : STEP_UNMAPPED;
    if (walk_is_at_root(walk, rule))
        return STEP_ROOT;
    if (rule->kind == FRAME_SIGNAL)
        return step_over_signal(walk, rule);
    if (rule->changes_stack)
        return step_across_stacks(walk, rule);
    const enum step outcome = rule->kind == FRAME_ROW ? step_by_rule(walk, rule) : STEP_REFUSED;
    if ((outcome == STEP_REFUSED || outcome == STEP_UNMAPPED) && step_despite_table(walk, rule))
        return STEP_TAKEN;
    return outcome == STEP_REFUSED ? step_without_rule(walk, rule) : outcome;
}

static enum cut_reason walk_stack(struct walk *walk)
{
    walk->outer_count = outer_frames_check(walk);
    while (walk->count < UNWIND_MAX_FRAMES) {
        walk_ordinary_frames(walk);
        struct rule rule = walk_list_frame(walk);
        const enum step outcome = step(walk, &rule);
        if (outcome == STEP_TAKEN)
            continue;
        const bool had_rule = rule.kind == FRAME_ROW || rule.kind == FRAME_SIGNAL;
        if (outcome == STEP_ROOT ||
            (outcome != STEP_UNREADABLE && had_rule && site_is_thread_entry(&walk->site)))
            return CUT_NONE;
        if (outcome == STEP_UNMAPPED)
            return CUT_UNMAPPED;
        if (rule.changes_stack && (outcome == STEP_REFUSED || walk->input->memory))
            return CUT_OTHER_STACK;
        if (outcome == STEP_REFUSED || walk->input->memory)
            return had_rule ? CUT_BAD_RULES : cut_for_kind(rule.kind);
        const size_t count = walk->count;
        const enum cut_reason cut = walk_join_chain(walk, &rule);
        if (cut && rule.changes_stack && walk->count == count)
            return CUT_OTHER_STACK;
        return had_rule || walk->count > count ? cut : cut_for_kind(rule.kind);
    }
    return CUT_TOO_DEEP;
}

static const struct frame_abi *abi_of(const struct unwind_input *input)
{
    return input->registers.is_32_bit ? input->kernel->compat->frames : input->kernel->frames;
}

bool walk_begin(struct walk *walk, struct unwinder *unwinder, const struct unwind_input *input)
{
    const struct frame_abi *abi = abi_of(input);
    *walk = (struct walk){.unwinder = unwinder, .input = input, .abi = abi};
    walk->site.live_code = input->code ? input->code : input->memory;
    if (abi)
        load_registers(walk, walk_register_order(input));
    if (!abi || !walk_knows(walk, abi->pc) || !walk_knows(walk, abi->sp))
        return false;
    walk->sampled_pc = walk->registers[abi->pc];
    walk->sampled_fp = walk->registers[abi->fp];
    walk->view = (struct stack_view){input->stack, walk_untagged(walk, walk->registers[abi->sp])};
    walk->site = walk_locate(walk, walk->sampled_pc, true);
    return true;
}

/* A walk would wait for memory at one frame after another. Most frames lie where the last stack had them, and
 * the new ones lie near the top. */
static void prefetch_frames(const struct unwinder *unwinder, struct stack_view view, size_t word_size,
                            size_t count)
{
    const size_t top = MIN_OF(view.bytes.size, TOP_OF_STACK_BYTES);
    for (size_t at = 0; at < top; at += CACHE_LINE_SIZE)
        prefetch(view.bytes.data + at);
    const uint64_t start = view.address + word_size;
    for (const struct unwound_frame *frame = unwinder->frames; frame < unwinder->frames + count; frame++)
        if (frame->stack_pointer - start < view.bytes.size)
            prefetch(view.bytes.data + (frame->stack_pointer - start));
}

void unwinder_expect(struct unwinder *unwinder, const struct unwind_input *input)
{
    const struct frame_abi *abi = abi_of(input);
    const struct register_order order = walk_register_order(input);
    struct cursor values = cursor_over(input->registers.values);
    for (uint64_t left = abi ? input->registers.mask : 0; left; left &= left - 1) {
        const unsigned bit = __builtin_ctzll(left);
        const uint64_t value = cursor_u64(&values);
        if (bit >= order.count || order.numbers[bit] != abi->sp)
            continue;
        const struct stack_view view = {input->stack, value & abi->data_address_mask};
        const size_t outer = outer_frames_expect(&unwinder->outer, view.bytes, view.address);
        prefetch_frames(unwinder, view, abi->word_size,
                        unwinder->last_count - MIN_OF(outer, unwinder->last_count));
        unwinder->expected[1] = unwinder->expected[0];
        unwinder->expected[0] = input->stack.data;
        return;
    }
}

struct unwind_result unwind(struct unwinder *unwinder, const struct unwind_input *input)
{
    struct walk walk;
    unwinder->cache.jit_epoch = unwinder->walk_count++ / WALKS_PER_JIT_EPOCH;
    const bool has_registers = walk_begin(&walk, unwinder, input);
    if (has_registers && input->stack.data != unwinder->expected[0] &&
        input->stack.data != unwinder->expected[1])
        prefetch_frames(unwinder, walk.view, walk.abi->word_size, unwinder->last_count);
    const enum cut_reason cut = has_registers ? walk_stack(&walk) : walk_pass_chain(&walk);
    unwinder->last_count = walk.count;
    return (struct unwind_result){unwinder->frames,  walk.count,           cut,
                                  walk.has_bytecode, unwinder->walk_count, cut ? 0 : walk.repeated};
}
