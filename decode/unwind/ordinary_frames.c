/* The hot path: most frames have a cached rule from tables, and all that they saved is in the stack copy. */
#include "decode/unwind/walk.h" /* HOT FILE: the build compiles it for speed. */

/* The word in one of the slots of a frame whose CFA lies `cfa` bytes into the stack copy. */
static inline uint64_t saved_word(struct bytes stack, uint64_t cfa, const struct rule *rule, unsigned slot,
                                  size_t word_size)
{
    struct cursor cursor = cursor_at(stack, cfa + rule->save_offset + rule->slots[slot] * word_size);
    return cursor_uint(&cursor, word_size);
}

/* Of the registers that the frames from `first` on have saved, only the latest copies count. So they are read
 * at the end, starting from the last frame. The link register is dead after a call, and the frame pointer is
 * up to date. */
static void restore_registers(struct walk *walk, size_t first, unsigned restored)
{
    const struct frame_abi *abi = walk->abi;
    uint64_t cfa = walk_untagged(walk, walk->registers[abi->sp]);
    unsigned missing = restored & ~(BIT(LINK_SLOT) | BIT(FP_SLOT));
    for (size_t i = walk->count; missing && i-- > first; cfa = walk->unwinder->frames[i].stack_pointer) {
        const struct rule *rule = walk->unwinder->passed_rules[i];
        for (unsigned left = rule->restored & missing; left; left &= left - 1) {
            const unsigned slot = __builtin_ctz(left);
            walk->known |= BIT(abi->preserved[slot]);
            walk->registers[abi->preserved[slot]] =
                saved_word(walk->view.bytes, cfa - walk->view.address, rule, slot, abi->word_size);
        }
        missing &= ~rule->restored;
    }
}

/* Where the walk stands. This is apart from the walk, since any store to a register or a frame would make the
 * compiler load that again. */
struct passage {
    const struct rule *rule;
    uint64_t address;
    uint64_t sp; /* from the start of the stack copy */
    uint64_t fp;
    unsigned
        restored; /* a bit for each slot that some frame has used, and for a frame pointer that is known */
    size_t count;
    uint64_t limit; /* it stops when `sp` gets here */
};

/* Passes the frames whose callers lie in `callers`. The first is in the walk's own mapping. Gives the address
 * of a call that lies elsewhere, or 0. It calls nothing, so that its state can stay in registers. */
static inline __attribute__((always_inline)) uint64_t
pass_frames(const struct walk *walk, const struct mapping *callers, struct passage *passage, size_t word_size)
{
    struct unwinder *unwinder = walk->unwinder;
    const struct stack_view view = walk->view;
    const uint64_t data_mask = walk->abi->data_address_mask;
    const uint64_t unsigned_mask = ~walk->input->pac_mask;
    const uint64_t modeless_mask = word_size == 8 ? UINT64_MAX : without_mode(walk->abi, UINT64_MAX);
    const uint64_t mapping_key = rule_cache_mapping_key(&unwinder->cache, walk->abi, callers);
    const struct mapping code = *callers;
    const struct mapping *mapping = walk->site.mapping;
    struct passage at = *passage;
    uint64_t elsewhere = 0;
    for (; at.count < UNWIND_MAX_FRAMES - 1 && at.sp < at.limit; mapping = callers) {
        const struct rule *rule = at.rule;
        uint64_t cfa = at.sp + rule->cfa_offset;
        if (rule->shortcut != SHORTCUT_FROM_SP) {
            if (rule->shortcut != SHORTCUT_FROM_FP || !(at.restored & BIT(FP_SLOT)))
                break;
            cfa = ((at.fp + rule->cfa_offset) & data_mask) - view.address;
        }
        if (cfa <= at.sp || cfa > view.bytes.size || (int64_t)cfa + rule->save_offset < 0)
            break;
        const uint64_t link = saved_word(view.bytes, cfa, rule, LINK_SLOT, word_size) & unsigned_mask;
        if (!mapping_holds(&code, (link & modeless_mask) - 1)) {
            elsewhere = (link & modeless_mask) - 1;
            break;
        }
        if (link != at.address) {
            const struct rule *caller =
                rule_cache_find(&unwinder->cache, rule_cache_key(mapping_key, link, false));
            if (!caller || caller->origin == RETURN_FALSE)
                break;
            at.rule = caller;
        }
        unwinder->passed_rules[at.count] = rule;
        unwinder->frames[at.count++] =
            (struct unwound_frame){at.address & modeless_mask, mapping, true, false, view.address + at.sp};
        if (rule->restored & BIT(FP_SLOT))
            at.fp = saved_word(view.bytes, cfa, rule, FP_SLOT, word_size);
        at.restored |= rule->restored;
        at.sp = cfa;
        at.address = link;
    }
    *passage = at;
    return elsewhere;
}

/* Passes frames up to the limit, and brings the walk to where it stops. */
static void pass_mappings(struct walk *walk, struct passage *at)
{
    const struct frame_abi *abi = walk->abi;
    const unsigned fp = abi->preserved[FP_SLOT];
    for (const struct mapping *callers = walk->site.mapping; callers;) {
        const uint64_t call =
            abi->word_size == 8 ? pass_frames(walk, callers, at, 8) : pass_frames(walk, callers, at, 4);
        if (at->count > walk->count)
            walk->site.mapping = callers;
        walk->count = at->count;
        callers = call ? address_space_find(walk->input->space, call) : NULL;
    }
    walk->site.address = at->address;
    walk->registers[abi->sp] = walk->view.address + at->sp;
    walk->registers[fp] = at->fp;
    walk->known |= at->restored & BIT(FP_SLOT) ? BIT(fp) : 0;
}

/* Where the next of the checked outer frames lies, which is at `sp` or above it. */
static uint64_t next_outer_frame(struct walk *walk, uint64_t sp)
{
    for (; walk->outer_count; walk->outer_count--) {
        const uint64_t place =
            outer_frame(&walk->unwinder->outer, walk->outer_count)->stack_pointer - walk->view.address;
        if (place >= sp)
            return place;
    }
    return UINT64_MAX;
}

void walk_ordinary_frames(struct walk *walk)
{
    const struct frame_abi *abi = walk->abi;
    struct rule_cache *cache = &walk->unwinder->cache;
    const struct site *site = &walk->site;
    if (site->is_interrupted || !site->mapping || !walk_knows(walk, abi->sp))
        return;
    const unsigned fp = abi->preserved[FP_SLOT];
    const size_t first = walk->count;
    const uint64_t key =
        rule_cache_key(rule_cache_mapping_key(cache, abi, site->mapping), site->address, false);
    struct passage at = {.rule = rule_cache_find(cache, key),
                         .address = site->address,
                         .sp = walk_untagged(walk, walk->registers[abi->sp]) - walk->view.address,
                         .fp = walk->registers[fp],
                         .restored = walk_knows(walk, fp) ? BIT(FP_SLOT) : 0,
                         .count = first};
    if (!at.rule || at.rule->origin == RETURN_FALSE || at.sp > walk->view.bytes.size)
        return;
    for (uint64_t from = at.sp;; from = at.sp + (at.sp == at.limit)) {
        at.limit = next_outer_frame(walk, from);
        pass_mappings(walk, &at);
        if (at.sp < at.limit)
            break;
        if (at.sp == at.limit && outer_frames_join(walk, first, walk->outer_count)) {
            walk->outer_count = 0;
            return;
        }
    }
    if (at.rule->kind == FRAME_ROOT)
        outer_frames_keep(walk, first);
    restore_registers(walk, first, at.restored);
}
