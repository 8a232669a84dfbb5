/* The kernel's frame-pointer chain. It belongs to the same instant as the registers and the stack copy, but
 * it silently skips every function that keeps no frame record, so each of its frames is checked. */
#include "decode/unwind/walk.h" /* HOT FILE: the build compiles it for speed. */

static size_t chain_length(const struct walk *walk)
{
    return walk->input->chain.size / sizeof(uint64_t);
}

static uint64_t chain_entry(const struct walk *walk, size_t index)
{
    struct cursor cursor = cursor_at(walk->input->chain, index * sizeof(uint64_t));
    return cursor_u64(&cursor);
}

/* The index of the return address in the current frame's record, or 0. Matching by value would be ambiguous
 * under recursion, so this repeats the kernel's walk in the copy. */
static size_t find_place(struct walk *walk)
{
    const struct frame_abi *abi = walk->abi;
    const uint64_t wanted = walk_untagged(walk, walk->registers[abi->fp]);
    uint64_t record = walk->sampled_fp;
    size_t index = 1;
    for (; walk_untagged(walk, record) != wanted; index++) {
        uint64_t link;
        if (index >= chain_length(walk) || !walk_read(walk, record + abi->word_size, &link) ||
            walk_locate(walk, link, false).address !=
                walk_locate(walk, chain_entry(walk, index), false).address ||
            !walk_read(walk, record, &record))
            return 0;
    }
    return index;
}

/* Go keeps the leaf's record below the stack pointer, where the copy does not reach. The place is still
 * certain if the chain has every frame so far. */
static size_t count_place(struct walk *walk)
{
    const struct unwound_frame *frames = walk->unwinder->frames;
    if (walk_untagged(walk, walk->sampled_fp) + walk->abi->word_size != walk->view.address)
        return 0;
    const struct site leaf = walk_locate(walk, walk->sampled_pc, true);
    const size_t skipped =
        walk->count > 1 && leaf.mapping && !rule_saves_pair(rule_cache_get(&walk->unwinder->cache, &leaf));
    for (size_t i = 1 + skipped; i < walk->count; i++)
        if (frames[i].address != chain_entry(walk, i - skipped))
            return 0;
    return walk->count - skipped;
}

/* A copy this small only serves the leaf, and the user asked for frame pointers. */
static bool relies_on_chain(const struct unwind_input *input)
{
    return input->chain.size &&
           (!input->stack_requested || input->stack.size <= input->kernel->leaf_stack_bytes);
}

/* x86-64's glibc keeps no frame records, so a chain ends in the function that calls main or starts the
 * thread. Only more entry code lies beyond. */
static bool is_in_start_code(struct walk *walk)
{
    if (walk->site.is_interrupted)
        return false;
    struct rule *rule = rule_cache_get(&walk->unwinder->cache, &walk->site);
    if (rule->is_start_code == VERDICT_OPEN)
        rule->is_start_code = site_is_start_code(&walk->site) ? VERDICT_YES : VERDICT_NO;
    return rule->is_start_code == VERDICT_YES;
}

static enum cut_reason cut_at_chain_end(const struct walk *walk, const struct rule *rule,
                                        enum cut_reason lacking)
{
    if (walk->input->chain_is_full)
        return CUT_CHAIN_LIMIT;
    return rule->changes_stack ? CUT_OTHER_STACK : lacking;
}

static enum cut_reason follow_chain(struct walk *walk, struct rule rule, size_t index,
                                    enum cut_reason lacking)
{
    for (;; index++) {
        if (rule.kind == FRAME_SIGNAL)
            return CUT_SIGNAL_FRAME;
        if (rule.kind == FRAME_ROW && !walk_has_record(walk, &rule))
            return is_in_start_code(walk) ? CUT_NONE : lacking;
        if (index >= chain_length(walk))
            return cut_at_chain_end(walk, &rule, lacking);
        const struct site caller = walk_locate(walk, chain_entry(walk, index), false);
        if (rule.kind != FRAME_ROW && !walk_trusts_record(walk, &caller))
            return cut_for_kind(rule.kind);
        if (rule.changes_stack && !walk_confirm_caller(walk, &walk->site, &caller))
            return CUT_OTHER_STACK;
        if (!caller.address)
            return walk_ends_at_zero(walk) ? CUT_NONE : lacking;
        if (!caller.mapping)
            return CUT_UNMAPPED;
        if (walk_return_origin(walk, &caller) == RETURN_FALSE)
            return CUT_BAD_RULES;
        if (walk->count == UNWIND_MAX_FRAMES)
            return CUT_TOO_DEEP;
        walk->site = caller;
        walk->known = 0;
        rule = walk_list_frame(walk);
        if (rule.kind == FRAME_ROOT)
            return CUT_NONE;
    }
}

enum cut_reason walk_join_chain(struct walk *walk, const struct rule *rule)
{
    const struct unwind_input *input = walk->input;
    const struct frame_abi *abi = walk->abi;
    /* With no copy, the chain may be that of the thread's parent. */
    if (input->stack_requested && !input->stack.size)
        return CUT_NO_STACK;
    const enum cut_reason lacking = relies_on_chain(input) ? CUT_NO_FRAME_POINTER : CUT_STACK_COPY;
    if (!abi->has_frame_records || !walk_knows(walk, abi->fp) || !chain_length(walk) ||
        chain_entry(walk, 0) != walk->sampled_pc)
        return lacking;
    if (rule->kind == FRAME_SIGNAL)
        return relies_on_chain(input) ? CUT_SIGNAL_FRAME : CUT_STACK_COPY;
    size_t index = find_place(walk);
    index = index ? index : count_place(walk);
    if (index)
        return follow_chain(walk, *rule, index, lacking);
    return is_in_start_code(walk) ? CUT_NONE : lacking;
}

static void list_unchecked(struct walk *walk, uint64_t address)
{
    const bool is_return = walk->count > 0;
    if (walk->abi)
        address = without_mode(walk->abi, address) & ~walk->input->pac_mask;
    walk->unwinder->frames[walk->count++] = (struct unwound_frame){
        address, address_space_find(walk->input->space, address - is_return), .is_return = is_return};
}

/* On arm64 perf samples the link register beside the chain, which lacks the caller of a leaf without a frame.
 */
static bool link_is_caller(struct walk *walk)
{
    const struct frame_abi *abi = walk->abi;
    if (!abi || !abi->has_frame_records || !has_link_register(abi) || !walk_knows(walk, abi->link))
        return false;
    const struct site leaf = walk_locate(walk, chain_entry(walk, 0), true);
    const struct rule *rule = leaf.mapping ? rule_cache_get(&walk->unwinder->cache, &leaf) : NULL;
    return rule && rule->kind == FRAME_ROW && !rule->is_general && !(rule->restored & 1);
}

/* A chain does not say whether its process is a 32-bit one, so only a file of the kernel's CPU is judged. */
static struct rule rule_to_judge_by(struct walk *walk)
{
    const struct mapping *mapping = walk->site.mapping;
    if (!mapping || !walk->abi->has_frame_records)
        return (struct rule){.kind = FRAME_NO_RULES};
    const struct rule rule = *rule_cache_get(&walk->unwinder->cache, &walk->site);
    return mapping->image->identity.arch == walk->abi->id ? rule : (struct rule){.kind = FRAME_NO_RULES};
}

/* Whether the kernel's next entry is this frame's caller, as far as the rule alone can tell. */
static bool leads_to_caller(struct walk *walk, const struct rule *rule)
{
    if (rule->kind != FRAME_ROW)
        return rule->kind != FRAME_SIGNAL;
    return walk->site.is_interrupted && has_link_register(walk->abi) ? rule_saves_pair(rule)
                                                                     : walk_has_record(walk, rule);
}

/* Moves to the chain's next entry, and to its rule. Gives a reason if the chain is wrong from there on. */
static enum cut_reason judge_entry(struct walk *walk, size_t index, struct rule *rule, enum cut_reason *gap)
{
    const bool had_rule = rule->kind == FRAME_ROW;
    const struct site site = walk_locate(walk, chain_entry(walk, index), index == 0);
    if (rule->changes_stack && !walk_confirm_caller(walk, &walk->site, &site))
        *gap = CUT_OTHER_STACK;
    walk->site = site;
    *rule = rule_to_judge_by(walk);
    if (rule->origin == RETURN_FALSE || (!site.mapping && *gap))
        return CUT_NO_FRAME_POINTER;
    return !site.mapping && had_rule ? CUT_UNMAPPED : CUT_NONE;
}

/* Without registers nothing can fill a gap, so the frames beyond one are kept, and the stack is marked cut.
 */
enum cut_reason walk_pass_chain(struct walk *walk)
{
    enum cut_reason gap = CUT_NONE;
    struct rule rule = {.kind = FRAME_NO_RULES};
    for (size_t index = 0; index < chain_length(walk); index++) {
        if (walk->count + 2 >= UNWIND_MAX_FRAMES)
            return CUT_TOO_DEEP;
        if (rule.kind == FRAME_ROW && !walk_locate(walk, chain_entry(walk, index), false).address)
            break;
        const enum cut_reason cut = walk->abi ? judge_entry(walk, index, &rule, &gap) : CUT_NONE;
        if (cut)
            return cut;
        list_unchecked(walk, chain_entry(walk, index));
        const bool skips_caller = !leads_to_caller(walk, &rule);
        if (index == 0 && link_is_caller(walk))
            list_unchecked(walk, walk_locate(walk, walk->registers[walk->abi->link], false).address);
        else if (rule.kind == FRAME_ROOT || (skips_caller && is_in_start_code(walk)))
            return gap;
        else if (skips_caller)
            gap = rule.kind == FRAME_SIGNAL ? CUT_SIGNAL_FRAME : CUT_NO_FRAME_POINTER;
    }
    if (walk->input->chain_is_full)
        return CUT_CHAIN_LIMIT;
    return gap || rule.kind != FRAME_ROW || walk_ends_at_zero(walk) ? gap : CUT_NO_FRAME_POINTER;
}
