#include "decode/unwind/walk.h" /* HOT FILE: the build compiles it for speed. */

static inline uint64_t word_at(struct stack_view view, uint64_t address)
{
    struct cursor cursor = cursor_at(view.bytes, address - view.address);
    return cursor_u64(&cursor);
}

/* A stopped thread's view moves as it is read. */
static bool may_keep_frames(const struct walk *walk)
{
    return walk->abi->word_size == sizeof(uint64_t) && !walk->input->memory;
}

/* Looks the frame's mapping up again. False if it has other code now. */
static bool find_mapping(const struct walk *walk, struct unwound_frame *frame, const struct outer_step *step)
{
    frame->mapping = address_space_find(walk->input->space, frame->address - 1);
    return frame->mapping &&
           rule_cache_mapping_key(&walk->unwinder->cache, walk->abi, frame->mapping) == step->mapping_key;
}

size_t outer_frames_check(struct walk *walk)
{
    struct outer_frames *outer = &walk->unwinder->outer;
    const struct stack_view view = walk->view;
    const uint64_t unsigned_mask = ~walk->input->pac_mask;
    struct unwound_frame *const root = &outer->frames[MAX_OUTER_FRAMES - 1];
    const struct outer_step *step = &outer->steps[MAX_OUTER_FRAMES - 1];
    if (!outer->count || !may_keep_frames(walk) || root->stack_pointer - view.address > view.bytes.size ||
        !find_mapping(walk, root, step))
        return 0;
    struct unwound_frame *caller = root;
    for (const struct unwound_frame *const innermost = outer_frame(outer, outer->count); caller > innermost;
         caller--) {
        struct unwound_frame *frame = caller - 1;
        const struct outer_step *above = step--;
        if (frame->stack_pointer < view.address ||
            (word_at(view, step->link_at) & unsigned_mask) != caller->address ||
            (step->saved_fp_at && walk_untagged(walk, word_at(view, step->saved_fp_at)) != above->fp))
            break;
        if (step->mapping_key == above->mapping_key && mapping_holds(caller->mapping, frame->address - 1))
            frame->mapping = caller->mapping;
        else if (!find_mapping(walk, frame, step))
            break;
    }
    return root - caller + 1;
}

/* JIT code is left out, since its addresses must be named anew each time. */
static bool add_frame(const struct walk *walk, const struct unwound_frame *frame, struct outer_step step)
{
    struct outer_frames *outer = &walk->unwinder->outer;
    if (outer->count == MAX_OUTER_FRAMES || frame->mapping->image->identity.kind == IMAGE_JIT)
        return false;
    step.mapping_key = rule_cache_mapping_key(&walk->unwinder->cache, walk->abi, frame->mapping);
    outer->frames[MAX_OUTER_FRAMES - ++outer->count] = *frame;
    outer->steps[MAX_OUTER_FRAMES - outer->count] = step;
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
