/* The hot path: most frames have a cached rule from tables, and all that they saved is in the stack copy. */
#include "decode/unwind/walk.h" /* HOT FILE: the build compiles it for speed. */

static inline uint64_t saved_word(struct bytes saved, size_t slot, size_t word_size)
{
    struct cursor cursor = cursor_at(saved, slot * word_size);
    return cursor_uint(&cursor, word_size);
}

/* What a frame saved, from its lowest slot up to the CFA; nothing if that is not all in the view. */
static inline struct bytes saved_area(struct stack_view view, const struct rule *rule, uint64_t cfa,
                                      uint64_t data_mask)
{
    struct cursor stack = cursor_at(view.bytes, ((cfa + rule->save_offset) & data_mask) - view.address);
    return cursor_bytes(&stack, -(int64_t)rule->save_offset);
}

/* Of the registers that the frames from `first` on have saved, only the latest copies count. So they are read
 * at the end, starting from the last frame. The link register is dead after a call, and the frame pointer is
 * up to date. */
static void restore_registers(struct walk *walk, size_t first, unsigned restored)
{
    const struct frame_abi *abi = walk->abi;
    uint64_t cfa = walk->registers[abi->sp];
    unsigned missing = restored & ~(BIT(LINK_SLOT) | BIT(FP_SLOT));
    for (size_t i = walk->count; missing && i-- > first; cfa = walk->unwinder->frames[i].stack_pointer) {
        const struct rule *rule = walk->unwinder->passed_rules[i];
        const struct bytes saved = saved_area(walk->view, rule, cfa, abi->data_address_mask);
        for (unsigned left = rule->restored & missing; left; left &= left - 1) {
            const unsigned index = __builtin_ctz(left);
            walk->known |= BIT(abi->preserved[index]);
            walk->registers[abi->preserved[index]] = saved_word(saved, rule->slots[index], abi->word_size);
        }
        missing &= ~rule->restored;
    }
}

/* Inlined for each word size. The walk's state is held in locals, since any store to a register or a frame
 * would make the compiler load it again. */
static inline __attribute__((always_inline)) void pass_frames(struct walk *walk, size_t word_size)
{
    const struct frame_abi *abi = walk->abi;
    struct unwinder *unwinder = walk->unwinder;
    struct rule_cache *cache = &unwinder->cache;
    const struct stack_view view = walk->view;
    const uint64_t data_mask = abi->data_address_mask;
    const uint64_t unsigned_mask = ~walk->input->pac_mask;
    const uint64_t modeless_mask = without_mode(abi, UINT64_MAX);
    const unsigned sp_register = abi->sp;
    const unsigned fp_register = abi->preserved[FP_SLOT];
    const size_t first = walk->count;
    const struct mapping *mapping = walk->site.mapping;
    uint64_t mapping_key = rule_cache_mapping_key(cache, abi, mapping);
    uint64_t address = walk->site.address;
    uint64_t sp = walk->registers[sp_register];
    uint64_t fp = walk->registers[fp_register];
    unsigned restored = walk_knows(walk, fp_register) ? BIT(FP_SLOT) : 0;
    size_t count = first;
    const struct rule *rule = rule_cache_find(cache, rule_cache_key(mapping_key, address, false));
    if (!rule)
        return;

    while (count < UNWIND_MAX_FRAMES - 1 && rule->is_ordinary &&
           (rule->cfa_register == sp_register ||
            (rule->cfa_register == fp_register && restored & BIT(FP_SLOT)))) {
        const uint64_t cfa = (rule->cfa_register == sp_register ? sp : fp) + rule->cfa_offset;
        const struct bytes saved = saved_area(view, rule, cfa, data_mask);
        if (cfa <= sp || !saved.size)
            break;
        const uint64_t link = saved_word(saved, rule->slots[LINK_SLOT], word_size) & unsigned_mask;
        const uint64_t call = (link & modeless_mask) - 1;
        const struct mapping *caller_mapping = mapping;
        if (!mapping_holds(mapping, call)) {
            caller_mapping = address_space_find(walk->input->space, call);
            if (!caller_mapping)
                break;
            mapping_key = rule_cache_mapping_key(cache, abi, caller_mapping);
        }
        const struct rule *caller_rule =
            link == address ? rule : rule_cache_find(cache, rule_cache_key(mapping_key, link, false));
        if (!caller_rule || caller_rule->origin == RETURN_FALSE)
            break;
        unwinder->passed_rules[count] = rule;
        unwinder->frames[count++] = (struct unwound_frame){address & modeless_mask, mapping, true, false, sp};
        const uint64_t saved_fp = saved_word(saved, rule->slots[FP_SLOT], word_size);
        fp = rule->restored & BIT(FP_SLOT) ? saved_fp : fp;
        restored |= rule->restored;
        sp = cfa;
        address = link;
        mapping = caller_mapping;
        rule = caller_rule;
    }
    walk->count = count;
    walk->site.mapping = mapping;
    walk->site.address = address;
    walk->registers[sp_register] = sp;
    walk->registers[fp_register] = fp;
    walk->known |= restored & BIT(FP_SLOT) ? BIT(fp_register) : 0;
    restore_registers(walk, first, restored);
}

void walk_ordinary_frames(struct walk *walk)
{
    if (walk->site.is_interrupted || !walk->site.mapping || !walk_knows(walk, walk->abi->sp))
        return;
    if (walk->abi->word_size == 8)
        pass_frames(walk, 8);
    else
        pass_frames(walk, 4);
}
