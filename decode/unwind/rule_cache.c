#include "decode/unwind/rule_cache.h" /* HOT FILE: the build compiles it for speed. */

/* Rules for scratch registers are dropped: no caller relies on them. */
static bool reduce_row(const struct frame_abi *abi, const struct row *row, struct rule *rule)
{
    const bool returns_by_other_register =
        row->return_register != abi->link && row->registers[row->return_register].kind != RECOVER_AT_OFFSET;
    if (row->cfa_is_expression || row->cfa_register == NO_REGISTER || row->is_signal_frame ||
        returns_by_other_register || row->registers[abi->sp].kind != RECOVER_SAME)
        return false;
    rule->cfa_register = row->cfa_register;
    rule->cfa_offset = row->cfa_offset;
    int32_t offsets[MAX_PRESERVED];
    int32_t lowest = INT32_MAX;
    int32_t highest = INT32_MIN;
    unsigned saved = 0;
    unsigned lost = 0;
    unsigned changed = 0;
    for (unsigned i = 0; i < abi->preserved_count; i++) {
        const struct recovery recovery =
            row->registers[i == LINK_SLOT ? row->return_register : abi->preserved[i]];
        const bool is_saved = recovery.kind == RECOVER_AT_OFFSET;
        offsets[i] = recovery.value;
        lowest = MIN_OF(lowest, is_saved ? recovery.value : INT32_MAX);
        highest = MAX_OF(highest, is_saved ? recovery.value : INT32_MIN);
        saved |= (unsigned)is_saved << i;
        lost |= (unsigned)(recovery.kind == RECOVER_UNDEFINED) << i;
        changed |= (unsigned)(recovery.kind != RECOVER_SAME) << i;
    }
    rule->save_offset = saved ? lowest : 0;
    if (changed != (saved | lost) || (saved && rule->save_offset != lowest))
        return false;
    const unsigned word_bits = __builtin_ctz(abi->word_size);
    for (unsigned left = changed; left; left &= left - 1) {
        const unsigned i = __builtin_ctz(left);
        const uint32_t distance = (uint32_t)offsets[i] - (uint32_t)lowest;
        if (saved >> i & 1 && (bit_field(distance, 0, word_bits) || distance >> word_bits >= SLOT_LOST))
            return false;
        rule->slots[i] = saved >> i & 1 ? distance >> word_bits : SLOT_LOST;
    }
    rule->restored = changed;
    if (!lost && saved & BIT(LINK_SLOT) && highest <= -abi->word_size && !rule->is_inferred &&
        !rule->changes_stack)
        rule->shortcut = row->cfa_register == abi->sp                   ? SHORTCUT_FROM_SP
                         : row->cfa_register == abi->preserved[FP_SLOT] ? SHORTCUT_FROM_FP
                                                                        : SHORTCUT_NONE;
    return true;
}

struct rule *rule_cache_fill(struct cached_rule set[2], uint64_t key, const struct site *site)
{
    struct frame_description description;
    site_describe(site, &description);
    struct rule rule = {.kind = description.kind,
                        .is_inferred = description.is_inferred,
                        .origin = description.origin,
                        .changes_stack = description.changes_stack,
                        .lacks_record = description.lacks_record,
                        .builds_record = description.has_record ? VERDICT_YES : VERDICT_OPEN,
                        .is_root_in_child = description.is_root_in_child};
    if (description.kind == FRAME_SIGNAL)
        rule.cfa_offset = description.context;
    else if (description.kind == FRAME_ROW)
        rule.is_general = row_has_bytecode_address(&description.row, site->mapping->image) ||
                          !reduce_row(site->abi, &description.row, &rule);
    set[1] = set[0];
    set[0] = (struct cached_rule){key, rule};
    return &set[0].rule;
}
