/* From one frame's registers to its caller's. */
#include "decode/unwind/cfi.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/unwind/walk.h"

bool walk_read_beyond_view(struct walk *walk, uint64_t address, uint64_t *value)
{
    const struct memory_reader *memory = walk->input->memory;
    const size_t size = walk->abi->word_size;
    const uint64_t start = address - address % MEMORY_WINDOW_BYTES;
    *value = 0;
    if (!memory)
        return false;
    if (address % size == 0) {
        const bool is_read =
            memory->read(memory->context, start, walk->unwinder->window, MEMORY_WINDOW_BYTES);
        walk->view = (struct stack_view){{walk->unwinder->window, is_read ? MEMORY_WINDOW_BYTES : 0}, start};
        if (is_read)
            return walk_read(walk, address, value);
    }
    return memory->read(memory->context, address, value, size);
}

static inline const struct mapping *find_mapping(const struct walk *walk, uint64_t address)
{
    const struct mapping *last = walk->site.mapping;
    return last && mapping_holds(last, address) ? last : address_space_find(walk->input->space, address);
}

/* Without the device's mask, tries each size of address space that kernels are built with. */
static void strip_signature(const struct walk *walk, struct site *site)
{
    const uint64_t mask = walk->input->pac_mask;
    for (size_t i = 0; i < (mask ? 1 : COUNT_OF(walk->abi->signed_widths)); i++) {
        const uint64_t address = bit_field(site->address & ~mask, 0, walk->abi->signed_widths[i]);
        site->mapping = find_mapping(walk, address - !site->is_interrupted);
        if (site->mapping || mask || (address == 0 && site->address >> 48)) {
            site->address = address;
            return;
        }
    }
}

static inline struct site locate(const struct walk *walk, uint64_t address, bool is_interrupted)
{
    struct site site = {walk->abi, NULL, address, is_interrupted, walk->site.live_code};
    const bool is_signed = walk->abi->signed_widths[0];
    const uint64_t plain = without_mode(walk->abi, address);
    if (is_signed && (address & walk->input->pac_mask || address >> 48)) {
        strip_signature(walk, &site);
        return site;
    }
    site.mapping = find_mapping(walk, plain - !is_interrupted);
    if (!site.mapping && is_signed)
        strip_signature(walk, &site);
    /* A signal trampoline may be the first code of its mapping. */
    if (!site.mapping && site.address)
        site.mapping = find_mapping(walk, plain);
    return site;
}

struct site walk_locate(const struct walk *walk, uint64_t address, bool is_interrupted)
{
    return locate(walk, address, is_interrupted);
}

enum return_origin walk_return_origin(struct walk *walk, const struct site *site)
{
    return rule_cache_get(&walk->unwinder->cache, site)->origin;
}

/* Whether the code shows that a call, or the kernel, left this return address. */
static bool walk_is_return_address(struct walk *walk, const struct site *site)
{
    if (!site->mapping || !walk->abi->decode)
        return false;
    const struct rule *rule = rule_cache_get(&walk->unwinder->cache, site);
    return rule->origin == RETURN_AFTER_CALL || rule->kind == FRAME_SIGNAL;
}

bool walk_ends_at_zero(struct walk *walk)
{
    if (!walk->site.mapping)
        return false;
    struct rule *rule = rule_cache_get(&walk->unwinder->cache, &walk->site);
    if (!rule->continues_entry)
        rule->continues_entry = site_continues_entry(&walk->site);
    return rule->continues_entry;
}

bool walk_trusts_record(struct walk *walk, const struct site *caller)
{
    if (!walk_is_return_address(walk, caller) ||
        rule_cache_get(&walk->unwinder->cache, &walk->site)->lacks_record)
        return false;
    /* An interrupted function may have no frame yet. JIT compilers build one for all that they compile. */
    const struct frame_abi *abi = walk->abi;
    const bool is_jit = walk->site.mapping->image->identity.kind == IMAGE_JIT;
    if (walk->site.is_interrupted && has_link_register(abi) && !is_jit &&
        locate(walk, walk->registers[abi->link], false).address != caller->address)
        return false;
    return is_jit || site_may_have_called(caller, &walk->site);
}

bool walk_has_record(struct walk *walk, const struct rule *rule)
{
    const struct frame_abi *abi = walk->abi;
    if (!abi->has_frame_records)
        return false;
    if (!rule->is_general) {
        if (!rule_saves_pair(rule))
            return false;
        const int64_t slot = rule->cfa_offset + rule_slot_offset(rule, abi, FP_SLOT);
        if (rule->cfa_register == abi->fp)
            return slot == 0;
        if (walk_knows(walk, rule->cfa_register) && walk_knows(walk, abi->fp))
            return walk_untagged(walk, walk->registers[rule->cfa_register] + slot) ==
                   walk_untagged(walk, walk->registers[abi->fp]);
    }
    if (walk->site.is_interrupted)
        return false;
    struct rule *cached = rule_cache_get(&walk->unwinder->cache, &walk->site);
    if (cached->builds_record == VERDICT_OPEN)
        cached->builds_record = site_builds_record(&walk->site) ? VERDICT_YES : VERDICT_NO;
    return cached->builds_record == VERDICT_YES;
}

/* A frame lies above its callee's, unless the function switches stacks, and so has no CFA from sp. */
static inline bool makes_progress(struct walk *walk, uint64_t cfa, bool may_switch)
{
    const unsigned sp = walk->abi->sp;
    if (!walk_knows(walk, sp))
        return true;
    const uint64_t old_sp = walk_untagged(walk, walk->registers[sp]);
    const uint64_t new_sp = walk_untagged(walk, cfa);
    return new_sp > old_sp || (new_sp == old_sp && walk->site.is_interrupted) ||
           (may_switch && walk->stack_switches++ < MAX_STACK_SWITCHES);
}

/* A table is believed unless the code contradicts it. An inferred rule needs the code to confirm it. */
static inline enum step check_caller(struct walk *walk, const struct site *caller, bool is_inferred)
{
    if (caller->address == 0)
        return walk_ends_at_zero(walk) ? STEP_ROOT : STEP_REFUSED;
    if (!is_inferred && !caller->mapping)
        return STEP_UNMAPPED;
    if (!is_inferred)
        return walk_return_origin(walk, caller) == RETURN_FALSE ? STEP_REFUSED : STEP_TAKEN;
    return walk_is_return_address(walk, caller) ? STEP_TAKEN : STEP_REFUSED;
}

static inline void set_register(struct walk *walk, unsigned reg, uint64_t value)
{
    walk->registers[reg] = value;
    walk->known |= BIT(reg);
}

/* x86 tables go on naming a slot after the epilogue has popped it into its register. */
static bool is_popped(const struct walk *walk, uint64_t slot)
{
    const unsigned sp = walk->abi->sp;
    return walk->site.is_interrupted && walk_untagged(walk, slot) < walk_untagged(walk, walk->registers[sp]);
}

static inline void restore_preserved(struct walk *walk, const struct rule *rule, uint64_t cfa)
{
    const struct frame_abi *abi = walk->abi;
    for (unsigned left = rule->restored & ~1U; left; left &= left - 1) {
        const unsigned index = __builtin_ctz(left);
        const uint64_t slot = cfa + rule_slot_offset(rule, abi, index);
        uint64_t value;
        if (rule->slots[index] != SLOT_LOST && walk_read(walk, slot, &value))
            set_register(walk, abi->preserved[index], value);
        else if (rule->slots[index] == SLOT_LOST || !is_popped(walk, slot))
            walk->known &= ~BIT(abi->preserved[index]);
    }
}

static inline enum step step_by_fixed_rule(struct walk *walk, const struct rule *rule)
{
    const struct frame_abi *abi = walk->abi;
    uint64_t cfa = walk->registers[rule->cfa_register] + rule->cfa_offset;
    if (!walk_knows(walk, rule->cfa_register)) {
        if (!walk_knows(walk, abi->fp) || !walk_has_record(walk, rule))
            return STEP_REFUSED;
        cfa = walk->registers[abi->fp] - rule_slot_offset(rule, abi, FP_SLOT);
    }
    if (!makes_progress(walk, cfa, rule->cfa_register != abi->sp && !rule->is_inferred))
        return STEP_REFUSED;
    uint64_t link = walk->registers[abi->link];
    if (rule->restored & 1 && !walk_read(walk, cfa + rule_slot_offset(rule, abi, LINK_SLOT), &link))
        return STEP_UNREADABLE;
    if (!(rule->restored & 1) && !(walk->site.is_interrupted && walk_knows(walk, abi->link)))
        return STEP_REFUSED;
    const struct site caller = locate(walk, link, false);
    const enum step outcome = check_caller(walk, &caller, rule->is_inferred);
    if (outcome != STEP_TAKEN)
        return outcome;
    restore_preserved(walk, rule, cfa);
    set_register(walk, abi->sp, cfa);
    walk->site = caller;
    return STEP_TAKEN;
}

/* STATUS_NOT_FOUND when memory is missing. */
static enum status recover(const struct cfi_machine *machine, const struct row *row, unsigned reg,
                           uint64_t cfa, uint64_t *value)
{
    const struct recovery recovery = row->registers[reg];
    const unsigned source = recovery.kind == RECOVER_REGISTER ? (unsigned)recovery.value : reg;
    *value = cfa + recovery.value;
    switch (recovery.kind) {
    case RECOVER_SAME:
    case RECOVER_REGISTER:
        if (source == NO_REGISTER || !(machine->known & BIT(source)))
            return STATUS_UNSUPPORTED;
        *value = machine->registers[source];
        return STATUS_OK;
    case RECOVER_UNDEFINED:
        return STATUS_UNSUPPORTED;
    case RECOVER_AT_EXPRESSION:
    case RECOVER_IS_EXPRESSION:
        TRY(cfi_evaluate(machine, row->table, recovery.value, &cfa, value));
        break;
    default:
        break;
    }
    const bool is_in_memory = recovery.kind == RECOVER_AT_OFFSET || recovery.kind == RECOVER_AT_EXPRESSION;
    return !is_in_memory || machine->read_word(machine->context, *value, value) ? STATUS_OK
                                                                                : STATUS_NOT_FOUND;
}

static enum status find_cfa(const struct cfi_machine *machine, const struct row *row, uint64_t *cfa)
{
    if (row->cfa_is_expression)
        return cfi_evaluate(machine, row->table, row->cfa_expression, NULL, cfa);
    if (row->cfa_register == NO_REGISTER || !(machine->known & BIT(row->cfa_register)))
        return STATUS_UNSUPPORTED;
    *cfa = machine->registers[row->cfa_register] + row->cfa_offset;
    return STATUS_OK;
}

/* In SME's streaming mode the kernel samples the wrong vector length, which shows where the frame has a
 * record. */
static bool contradicts_record(struct walk *walk, const struct row *row, uint64_t link, uint64_t fp)
{
    const struct frame_abi *abi = walk->abi;
    uint64_t pair[2];
    return row->cfa_is_expression && walk_knows(walk, FRAME_VECTOR_GRANULE) && walk_knows(walk, abi->fp) &&
           walk_has_record(walk, &(struct rule){.is_general = true}) &&
           walk_read(walk, walk->registers[abi->fp], &pair[0]) &&
           walk_read(walk, walk->registers[abi->fp] + abi->word_size, &pair[1]) &&
           (pair[0] != fp || pair[1] != link);
}

enum step step_by_row(struct walk *walk, const struct row *row, bool is_inferred)
{
    const struct frame_abi *abi = walk->abi;
    set_register(walk, abi->pc, walk->site.address);
    const struct cfi_machine machine = {abi, walk->registers, walk->known, walk_read_word, walk};
    uint64_t cfa;
    uint64_t link;
    enum status status = find_cfa(&machine, row, &cfa);
    if (status == STATUS_OK)
        status = recover(&machine, row, row->return_register, cfa, &link);
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? STEP_UNREADABLE : STEP_REFUSED;

    uint64_t registers[FRAME_REGISTERS] = {0};
    uint64_t known = 0;
    for (unsigned reg = 0; reg < FRAME_REGISTERS; reg++)
        if (recover(&machine, row, reg, cfa, &registers[reg]) == STATUS_OK)
            known |= BIT(reg);
    if (row->registers[abi->sp].kind == RECOVER_SAME || !(known & BIT(abi->sp)))
        registers[abi->sp] = cfa;
    const bool has_bytecode =
        known & 1 && walk->site.mapping && row_has_bytecode_address(row, walk->site.mapping->image);
    /* A caller of outlined code may have no frame at all. */
    const bool is_frameless = row->registers[row->return_register].kind == RECOVER_REGISTER;
    if (!makes_progress(walk, registers[abi->sp], !is_inferred || is_frameless) ||
        (!has_bytecode && contradicts_record(walk, row, link, registers[abi->fp])))
        return STEP_REFUSED;
    const struct site caller = locate(walk, link, row->is_signal_frame);
    const enum step outcome = check_caller(walk, &caller, is_inferred);
    if (outcome == STEP_TAKEN) {
        if (has_bytecode)
            walk_list_bytecode(walk, registers[0]);
        memcpy(walk->registers, registers, sizeof registers);
        walk->known = known | BIT(abi->sp);
        walk->site = caller;
    }
    return outcome;
}

static __attribute__((noinline)) enum step step_by_general_rule(struct walk *walk)
{
    struct frame_description description;
    site_describe(&walk->site, &description);
    return description.kind == FRAME_ROW ? step_by_row(walk, &description.row, description.is_inferred)
                                         : STEP_REFUSED;
}

enum step step_by_rule(struct walk *walk, const struct rule *rule)
{
    return rule->is_general ? step_by_general_rule(walk) : step_by_fixed_rule(walk, rule);
}

enum step step_from_null_call(struct walk *walk)
{
    const struct frame_abi *abi = walk->abi;
    struct row row = row_at_entry(abi);
    if (!has_link_register(abi)) {
        row.cfa_offset = abi->word_size;
        row.registers[abi->link] = (struct recovery){RECOVER_AT_OFFSET, -abi->word_size};
    }
    return step_by_row(walk, &row, !has_link_register(abi));
}

enum step step_over_signal(struct walk *walk, const struct rule *rule)
{
    const struct frame_abi *abi = walk->abi;
    const uint64_t context = walk->registers[abi->sp] + rule->cfa_offset;
    uint64_t registers[FRAME_REGISTERS];
    uint64_t known = walk->known & BIT(FRAME_VECTOR_GRANULE);
    uint64_t status = 0;
    if (!walk_knows(walk, abi->sp))
        return STEP_UNREADABLE;
    memcpy(registers, walk->registers, sizeof registers);
    for (size_t i = 0; i < abi->context.count; i++) {
        if (!walk_read(walk, context + i * abi->word_size, &registers[abi->context.numbers[i]]))
            return STEP_UNREADABLE;
        known |= BIT(abi->context.numbers[i]);
    }
    if (abi->mode_flag && !walk_read(walk, context + (uint64_t)abi->context.count * abi->word_size, &status))
        return STEP_UNREADABLE;
    if (!makes_progress(walk, registers[abi->sp], true))
        return STEP_REFUSED;
    memcpy(walk->registers, registers, sizeof registers);
    walk->known = known;
    walk->site = locate(walk, registers[abi->pc] | (status & abi->mode_flag ? abi->mode_bit : 0), true);
    return STEP_TAKEN;
}

enum step step_by_frame_pointer(struct walk *walk, bool has_record)
{
    const struct frame_abi *abi = walk->abi;
    const uint64_t record = walk_untagged(walk, walk->registers[abi->fp]);
    const bool is_below_stack =
        walk_knows(walk, abi->sp) && record < walk_untagged(walk, walk->registers[abi->sp]);
    if (!abi->has_frame_records || !walk_knows(walk, abi->fp) || !record || record % abi->word_size ||
        is_below_stack)
        return STEP_REFUSED;
    uint64_t fp;
    uint64_t link;
    if (!walk_read(walk, record, &fp) || !walk_read(walk, record + abi->word_size, &link))
        return STEP_UNREADABLE;
    const struct site caller = locate(walk, link, false);
    if (walk_untagged(walk, fp) == record ||
        !(has_record ? walk_is_return_address(walk, &caller) : walk_trusts_record(walk, &caller)))
        return STEP_REFUSED;
    walk->known &= BIT(FRAME_VECTOR_GRANULE);
    set_register(walk, abi->fp, fp);
    /* A pushed return address is the top of its frame. A saved link register may be anywhere in it. */
    if (!has_link_register(abi))
        set_register(walk, abi->sp, record + 2 * abi->word_size);
    walk->site = caller;
    return STEP_TAKEN;
}
