#include "decode/unwind/rule_cache.h" /* HOT FILE: the build compiles it for speed. */

static struct recovery recovery_for_slot(const struct frame_abi *abi, const struct row *row, unsigned index)
{
    return row->registers[index == LINK_SLOT ? row->return_register : abi->preserved[index]];
}

static int32_t lowest_slot(const struct frame_abi *abi, const struct row *row)
{
    int32_t lowest = INT32_MAX;
    for (unsigned i = 0; i < abi->preserved_count; i++) {
        const struct recovery recovery = recovery_for_slot(abi, row, i);
        if (recovery.kind == RECOVER_AT_OFFSET)
            lowest = MIN_OF(lowest, recovery.value);
    }
    return lowest == INT32_MAX ? 0 : lowest;
}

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
    rule->save_offset = lowest_slot(abi, row);
    if (rule->save_offset != lowest_slot(abi, row))
        return false;
    for (unsigned i = 0; i < abi->preserved_count; i++) {
        const struct recovery recovery = recovery_for_slot(abi, row, i);
        const int64_t distance = (int64_t)recovery.value - rule->save_offset;
        if (recovery.kind == RECOVER_SAME)
            continue;
        if (recovery.kind == RECOVER_UNDEFINED)
            rule->slots[i] = SLOT_LOST;
        else if (recovery.kind == RECOVER_AT_OFFSET && distance % abi->word_size == 0 &&
                 distance / abi->word_size < SLOT_LOST)
            rule->slots[i] = distance / abi->word_size;
        else
            return false;
        rule->restored |= 1U << i;
    }
    return true;
}

static bool is_ordinary(const struct frame_abi *abi, const struct rule *rule)
{
    for (unsigned i = 0; i < abi->preserved_count; i++)
        if (rule->slots[i] == SLOT_LOST || rule_slot_offset(rule, abi, i) > -abi->word_size)
            return false;
    return rule->kind == FRAME_ROW && !rule->is_general && !rule->is_inferred && !rule->changes_stack &&
           rule->restored & 1;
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
    rule.is_ordinary = is_ordinary(site->abi, &rule);
    set[1] = set[0];
    set[0] = (struct cached_rule){key, rule};
    return &set[0].rule;
}
