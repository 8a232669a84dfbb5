#include "decode/unwind/walk.h" /* HOT FILE: the build compiles it for speed. */

/* Whether the copy has `wanted` at `address`, in the bits of `mask`. */
static inline bool has_word(struct stack_view view, uint64_t address, uint64_t mask, uint64_t wanted)
{
    struct cursor cursor = cursor_at(view.bytes, address - view.address);
    return cursor_left(&cursor) >= sizeof wanted && (cursor_u64(&cursor) & mask) == wanted;
}

/* A stopped thread's view moves as it is read. */
static bool may_keep_frames(const struct walk *walk)
{
    return walk->abi->word_size == sizeof(uint64_t) && !walk->input->memory;
}

/* Whether a frame's mapping is as it was. The frames that it calls in that mapping then need no check. */
static bool has_same_mapping(const struct walk *walk, size_t index)
{
    const struct outer_frames *outer = &walk->unwinder->outer;
    const struct outer_mapping *kept = &outer->mappings[index];
    const struct mapping *mapping = address_space_find(walk->input->space, outer->frames[index].address - 1);
    return mapping == outer->frames[index].mapping && mapping->start == kept->start &&
           mapping->end == kept->end &&
           rule_cache_mapping_key(&walk->unwinder->cache, walk->abi, mapping) == kept->key;
}

size_t outer_frames_expect(struct outer_frames *outer, struct bytes stack, uint64_t address)
{
    const bool is_same_stack = outer->count && outer_frame(outer, 1)->stack_pointer - address <= stack.size;
    outer->next_copy = is_same_stack ? (uintptr_t)stack.data - (uintptr_t)address : 0;
    return is_same_stack ? outer->count : 0;
}

size_t outer_frames_check(struct walk *walk)
{
    struct outer_frames *outer = &walk->unwinder->outer;
    const struct stack_view view = walk->view;
    const uint64_t unsigned_mask = ~walk->input->pac_mask;
    const uintptr_t next_copy =
        outer->next_copy ? outer->next_copy : (uintptr_t)view.bytes.data - (uintptr_t)view.address;
    outer->next_copy = 0;
    size_t caller = MAX_OUTER_FRAMES - 1;
    if (!outer->count || !may_keep_frames(walk) ||
        outer->frames[caller].stack_pointer - view.address > view.bytes.size ||
        !has_same_mapping(walk, caller))
        return 0;
    for (const size_t innermost = MAX_OUTER_FRAMES - outer->count; caller > innermost; caller--) {
        const struct outer_step *step = &outer->steps[caller - 1];
        prefetch((const void *)(next_copy + (uintptr_t)step->link_at));
        if (!has_word(view, step->link_at, unsigned_mask, outer->frames[caller].address) ||
            (step->saved_fp_at &&
             !has_word(view, step->saved_fp_at, walk->abi->data_address_mask, step[1].fp)) ||
            (step->enters_mapping && !has_same_mapping(walk, caller - 1)))
            break;
    }
    /* Each of the others lies above a word that is in the copy. */
    const bool starts_below_copy = outer->frames[caller].stack_pointer < view.address;
    return MAX_OUTER_FRAMES - caller - starts_below_copy;
}

/* JIT code is left out, since its addresses must be named anew each time. */
static bool add_frame(const struct walk *walk, const struct unwound_frame *frame, struct outer_step step)
{
    struct outer_frames *outer = &walk->unwinder->outer;
    const struct mapping *mapping = frame->mapping;
    if (outer->count == MAX_OUTER_FRAMES)
        return false;
    const size_t index = MAX_OUTER_FRAMES - 1 - outer->count;
    step.enters_mapping = !outer->count || outer->frames[index + 1].mapping != mapping;
    if (step.enters_mapping) {
        if (mapping->image->identity.kind == IMAGE_JIT)
            return false;
        outer->mappings[index] = (struct outer_mapping){
            mapping->start, mapping->end, rule_cache_mapping_key(&walk->unwinder->cache, walk->abi, mapping)};
    }
    outer->frames[index] = *frame;
    outer->steps[index] = step;
    outer->count++;
    return true;
}

/* Adds the frames that the walk has listed from `first` on, which lead to the innermost one that is kept. */
static void add_callees(const struct walk *walk, size_t first)
{
    struct unwinder *unwinder = walk->unwinder;
    const struct outer_frames *outer = &unwinder->outer;
    for (size_t i = walk->count; i-- > first;) {
        const struct rule *rule = unwinder->passed_rules[i];
        const uint64_t cfa = outer_frame(outer, outer->count)->stack_pointer;
        struct outer_step step = {.fp = outer->steps[MAX_OUTER_FRAMES - outer->count].fp,
                                  .link_at = cfa + rule_slot_offset(rule, walk->abi, LINK_SLOT)};
        if (step.fp && rule->restored & BIT(FP_SLOT)) {
            step.saved_fp_at = cfa + rule_slot_offset(rule, walk->abi, FP_SLOT);
            step.fp = 0;
        }
        if (rule->shortcut == SHORTCUT_FROM_FP)
            step.fp = cfa - rule->cfa_offset;
        if (!add_frame(walk, &unwinder->frames[i], step))
            break;
    }
    unwinder->outer.walk = unwinder->walk_count;
}

bool outer_frames_join(struct walk *walk, size_t first, size_t count)
{
    struct unwinder *unwinder = walk->unwinder;
    struct outer_frames *outer = &unwinder->outer;
    const unsigned fp = walk->abi->preserved[FP_SLOT];
    const uint64_t wanted_fp = outer->steps[MAX_OUTER_FRAMES - count].fp;
    if (walk->site.address != outer_frame(outer, count)->address ||
        walk->count + count >= UNWIND_MAX_FRAMES ||
        (wanted_fp && (!walk_knows(walk, fp) || walk_untagged(walk, walk->registers[fp]) != wanted_fp)))
        return false;
    walk->repeated = outer->walk + 1 == unwinder->walk_count ? count : 0;
    outer->count = count;
    add_callees(walk, first);
    memcpy(unwinder->frames + walk->count, outer_frame(outer, count), (count - 1) * sizeof *outer->frames);
    walk->count += count - 1;
    const struct unwound_frame *root = outer_frame(outer, 1);
    walk->site.address = root->address;
    walk->site.mapping = root->mapping;
    walk->registers[walk->abi->sp] = root->stack_pointer;
    walk->known = BIT(walk->abi->sp);
    return true;
}

void outer_frames_keep(struct walk *walk, size_t first)
{
    struct outer_frames *outer = &walk->unwinder->outer;
    const struct unwound_frame root = {walk->site.address, walk->site.mapping, true, false,
                                       walk->registers[walk->abi->sp]};
    /* Where threads take turns, no walk would ever use what the last one kept. */
    const bool is_same_thread = outer->last_root == root.stack_pointer;
    outer->last_root = root.stack_pointer;
    if (!is_same_thread || !may_keep_frames(walk))
        return;
    outer->count = 0;
    if (add_frame(walk, &root, (struct outer_step){0}))
        add_callees(walk, first);
}
