/* The steps that a language runtime takes part in. */
#include "decode/unwind/runtime_frames.h"
#include "decode/unwind/walk.h"

bool walk_read_word(void *walk, uint64_t address, uint64_t *value)
{
    return walk_read(walk, address, value);
}

enum step step_by_runtime(struct walk *walk)
{
    const struct site *site = &walk->site;
    const struct frame_view view = {walk->abi,     walk->input->space,   site->mapping,
                                    site->address, site->is_interrupted, walk->registers,
                                    walk->known,   walk_read_word,       walk};
    struct found_frame found;
    EACH_RUNTIME (runtime, site->mapping->image->set) {
        if (!(*runtime)->find_frame || !(*runtime)->find_frame(&view, &found))
            continue;
        const struct walk before = *walk;
        walk->registers[walk->abi->sp] = found.stack_pointer;
        walk->known |= BIT(walk->abi->sp);
        if (step_by_row(walk, &found.row, false) == STEP_TAKEN)
            return STEP_TAKEN;
        walk_restore(walk, &before);
    }
    return STEP_REFUSED;
}

bool walk_confirm_caller(struct walk *walk, const struct site *changer, const struct site *caller)
{
    const struct mapping *mapping = changer->mapping;
    const struct unwound_frame callee =
        walk->count > 1 ? walk->unwinder->frames[walk->count - 2] : (struct unwound_frame){0};
    if (!caller->mapping || walk->count == UNWIND_MAX_FRAMES)
        return false;
    const uint64_t called = caller->mapping->image == mapping->image ? site_called_offset(caller) : 0;
    struct stack_change change = {
        walk->abi, mapping->image, mapping_offset_of(mapping, changer->address - !changer->is_interrupted),
        callee.mapping == mapping ? mapping_offset_of(mapping, callee.address - callee.is_return) : 0,
        .called = called};
    EACH_RUNTIME (runtime, mapping->image->set) {
        if (!(*runtime)->confirm_caller || !(*runtime)->confirm_caller(&change))
            continue;
        if (change.skipped)
            walk->unwinder->frames[walk->count++] = (struct unwound_frame){
                .address = change.skipped - mapping_offset_of(mapping, 0), .mapping = mapping};
        return true;
    }
    return false;
}

enum step step_across_stacks(struct walk *walk, const struct rule *rule)
{
    if (walk->input->memory && step_by_runtime(walk) == STEP_TAKEN)
        return STEP_TAKEN;
    const struct walk before = *walk;
    const enum step outcome = step_by_rule(walk, rule);
    if (outcome == STEP_UNREADABLE ||
        (outcome == STEP_TAKEN && walk_confirm_caller(walk, &before.site, &walk->site)))
        return outcome;
    walk_restore(walk, &before);
    return STEP_REFUSED;
}

bool row_has_bytecode_address(const struct row *row, const struct image *image)
{
    if (row->registers[0].kind != RECOVER_IS_EXPRESSION)
        return false;
    EACH_RUNTIME (runtime, image->set) {
        const char *marker = (*runtime)->bytecode_marker;
        struct cursor expression = cursor_at(row->table, row->registers[0].value);
        cursor_uleb(&expression);
        if (marker && bytes_equal(cursor_bytes(&expression, strlen(marker)), bytes_of_string(marker)))
            return true;
    }
    return false;
}

void walk_list_bytecode(struct walk *walk, uint64_t address)
{
    const struct mapping *mapping = address_space_find(walk->input->space, address);
    walk->has_bytecode = true;
    if (address && walk->count < UNWIND_MAX_FRAMES)
        walk->unwinder->frames[walk->count++] =
            (struct unwound_frame){.address = address,
                                   .mapping = mapping && mapping->image->is_bytecode ? mapping : NULL,
                                   .is_bytecode = true};
}
