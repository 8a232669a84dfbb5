/* The hot path: most frames have a cached rule from tables, and all that they saved is in the stack copy. */
#include "decode/unwind/walk.h" /* HOT FILE: the build compiles it for speed. */

static inline uint64_t saved_word(struct bytes saved, size_t slot, size_t word_size)
{
    struct cursor cursor = cursor_at(saved, slot * word_size);
    return cursor_uint(&cursor, word_size);
}

/* Inlined for each word size. The walk's state is held in locals, since any store to a register or a frame
 * would make the compiler load it again. */
static inline __attribute__((always_inline)) void pass_frames(struct walk *walk, size_t word_size)
{
    const struct frame_abi *abi = walk->abi;
    struct rule_cache *cache = &walk->unwinder->cache;
    const struct stack_view view = walk->view;
    const uint64_t data_mask = abi->data_address_mask;
    const uint64_t unsigned_mask = ~walk->input->pac_mask;
    const uint64_t modeless_mask = without_mode(abi, UINT64_MAX);
    uint64_t *const sp = &walk->registers[abi->sp];
    struct unwound_frame *frame = walk->unwinder->frames + walk->count;
    const struct unwound_frame *const last = walk->unwinder->frames + UNWIND_MAX_FRAMES - 1;
    const struct mapping *mapping = walk->site.mapping;
    uint64_t mapping_key = rule_cache_mapping_key(cache, abi, mapping);
    uint64_t address = walk->site.address;
    uint64_t known = walk->known;
    const struct rule *rule = rule_cache_find(cache, rule_cache_key(mapping_key, address, false));
    if (!rule)
        return;

    while (frame < last && rule->is_ordinary && known & BIT(rule->cfa_register)) {
        const uint64_t cfa = walk->registers[rule->cfa_register] + rule->cfa_offset;
        struct cursor stack = cursor_at(view.bytes, ((cfa + rule->save_offset) & data_mask) - view.address);
        const struct bytes saved = cursor_bytes(&stack, -(int64_t)rule->save_offset);
        if (cfa <= *sp || !saved.size)
            break;
        const uint64_t link = saved_word(saved, rule->slots[LINK_SLOT], word_size) & unsigned_mask;
        const uint64_t call = (link & modeless_mask) - 1;
        *frame = (struct unwound_frame){address & modeless_mask, mapping, true, false, *sp};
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
        for (unsigned left = rule->restored & ~1U; left; left &= left - 1) {
            const unsigned index = __builtin_ctz(left);
            known |= BIT(abi->preserved[index]);
            walk->registers[abi->preserved[index]] = saved_word(saved, rule->slots[index], word_size);
        }
        *sp = cfa;
        address = link;
        mapping = caller_mapping;
        rule = caller_rule;
        frame++;
    }
    walk->count = frame - walk->unwinder->frames;
    walk->site.mapping = mapping;
    walk->site.address = address;
    walk->known = known;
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
