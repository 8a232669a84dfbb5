#include "decode/unwind/site.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"
#include "decode/unwind/analysis.h"
#include "decode/unwind/runtime_frames.h"
#include "decode/unwind/tables.h"

enum {
    LIVE_BYTES_BEFORE = 1024, /* what we read of code that has no file */
    LIVE_BYTES_AFTER = 1024,
    ENTRY_CODE_BYTES = 256,
    MAX_RECORD_SEARCH_BYTES = 16384
};

/* A site's code and table entry. With a file, addresses are the file's own. */
struct place {
    struct analysis analysis;
    struct image *image; /* NULL without a file */
    struct image *jit;   /* NULL unless the code is generated */
    uint64_t address;    /* without the Thumb bit */
    enum status table_status;
    struct extent extent;
    uint8_t live_bytes[LIVE_BYTES_BEFORE + LIVE_BYTES_AFTER];
};

static void read_live_code(const struct site *site, struct place *place)
{
    const struct mapping *mapping = site->mapping;
    const uint64_t start = place->address - MIN_OF(place->address - mapping->start, LIVE_BYTES_BEFORE);
    const size_t size = place->address - start + MIN_OF(mapping->end - place->address, LIVE_BYTES_AFTER);
    if (site->live_code && site->live_code->read(site->live_code->context, start, place->live_bytes, size))
        place->analysis.code = (struct code){{place->live_bytes, size}, start};
}

/* Touches no byte of a file's code. */
static void open_place(const struct site *site, struct place *place)
{
    const unsigned back = !site->is_interrupted;
    struct image *image = site->mapping->image;
    place->address = without_mode(site->abi, site->address);
    place->analysis = (struct analysis){.abi = site->abi, .is_return = !site->is_interrupted};
    place->table_status = STATUS_NOT_FOUND;
    place->jit = image->identity.kind == IMAGE_JIT ? image : NULL;
    const uint64_t mode = site->address - place->address;
    const uint64_t offset = mapping_offset_of(site->mapping, place->address - back);
    uint64_t address;
    place->image = image_address_of(image, offset, &address) ? image : NULL;
    if (place->image) {
        const struct image_section segment = image_segment(image, offset);
        place->analysis.code = (struct code){segment.bytes, segment.address};
        place->address = address + back;
        /* The code is checked for a call after the tables have been searched, and both miss the cache. */
        if (back && address - segment.address < segment.bytes.size)
            prefetch(segment.bytes.data + (address - segment.address));
    } else {
        read_live_code(site, place);
    }
    place->analysis.address = place->address + mode;
}

static bool has_code(const struct place *place)
{
    return place->analysis.abi->decode && place->analysis.code.bytes.size;
}

static bool is_covered(const struct place *place, uint64_t address, struct extent *extent)
{
    return place->image && tables_find(place->image, place->analysis.abi, address, extent, NULL) == STATUS_OK;
}

/* Assembly with empty directives, such as a thread's entry code, claims to return to itself. glibc 2.36's
 * _dl_runtime_resolve for arm64 puts the return address above its own frame. */
static bool is_implausible(const struct analysis *analysis, const struct row *row)
{
    const struct frame_abi *abi = analysis->abi;
    const struct recovery link = row->registers[row->return_register];
    if (link.kind == RECOVER_SAME)
        return row->return_register == abi->link && (analysis->is_return || !has_link_register(abi));
    return link.kind == RECOVER_AT_OFFSET && link.value >= 0 && row->cfa_register == abi->sp &&
           !row->cfa_is_expression && !row->is_signal_frame && row->registers[abi->sp].kind == RECOVER_SAME;
}

static bool row_at_call(const void *context, uint64_t address, struct row *row)
{
    const struct place *place = context;
    struct extent extent;
    return place->image &&
           tables_find(place->image, place->analysis.abi, address, &extent, row) == STATUS_OK &&
           !is_implausible(&place->analysis, row);
}

static bool follows_call(const struct place *place, uint64_t *target)
{
    const struct analysis *analysis = &place->analysis;
    return has_code(place) && analysis->abi->follows_call(&analysis->code, analysis->address, target);
}

static bool starts_function(const struct place *place)
{
    struct extent extent;
    return is_covered(place, place->address, &extent) && extent.start == place->address;
}

static bool has_trampoline_at(const struct place *place, const struct signal_trampoline *trampoline,
                              unsigned back)
{
    struct cursor cursor = code_at(&place->analysis.code, place->address - back);
    return bytes_equal(cursor_bytes(&cursor, trampoline->size),
                       (struct bytes){(const uint8_t *)trampoline->code, trampoline->size});
}

/* A sample may fall on either instruction, or in the system call and so just after them. */
static bool find_trampoline(const struct place *place, struct frame_description *description)
{
    const struct frame_abi *abi = place->analysis.abi;
    for (size_t i = 0; i < abi->trampoline_count; i++) {
        const struct signal_trampoline *trampoline = &abi->trampolines[i];
        if (has_trampoline_at(place, trampoline, 0) ||
            (!place->analysis.is_return &&
             (has_trampoline_at(place, trampoline, trampoline->first_size) ||
              (has_trampoline_at(place, trampoline, trampoline->size) && !starts_function(place))))) {
            description->kind = FRAME_SIGNAL;
            description->context = trampoline->context;
            return true;
        }
    }
    return false;
}

/* A file may be handed on with its tables whole and its code blanked, which leaves only bytes of 0 and 0xff.
 */
static bool is_blanked(const struct place *place)
{
    struct cursor code = code_at(&place->analysis.code, place->address - 4);
    for (unsigned i = 0; i < 8; i++) {
        const uint8_t byte = cursor_u8(&code);
        if (byte != 0 && byte != 0xff)
            return false;
    }
    return place->table_status == STATUS_OK || starts_function(place);
}

static enum return_origin origin_of_return(const struct place *place)
{
    const struct analysis *analysis = &place->analysis;
    uint64_t target;
    if (!analysis->is_return || !analysis->code.bytes.size)
        return RETURN_UNCHECKED;
    if (analysis->abi->follows_call(&analysis->code, analysis->address, &target))
        return RETURN_AFTER_CALL;
    if (place->jit && has_code(place) && analyse_resumes_interpreter(analysis))
        return RETURN_AFTER_CALL;
    return is_blanked(place) ? RETURN_UNCHECKED : RETURN_FALSE;
}

/* What makecontext and its kin leave at the bottom of a coroutine's stack, as against any pointer to a
 * function. */
static bool is_coroutine_exit(const struct place *place)
{
    return (starts_function(place) && analyse_leaves_without_frame(&place->analysis)) ||
           analyse_exits_at_once(&place->analysis);
}

static bool is_entry_code(const struct place *place)
{
    const uint64_t entry = place->image ? image_entry(place->image) : 0;
    struct analysis analysis = place->analysis;
    analysis.address = place->address + (entry - without_mode(analysis.abi, entry));
    return entry && analysis.address - entry < ENTRY_CODE_BYTES && analyse_is_entry(&analysis, entry);
}

static void look_in_tables(struct place *place, struct row *row)
{
    const struct analysis *analysis = &place->analysis;
    const uint64_t address = place->address - analysis->is_return;
    if (place->image)
        place->table_status = tables_find(place->image, analysis->abi, address, &place->extent, row);
    else if (place->jit)
        place->table_status = tables_find_jit(place->jit, analysis->abi, address, &place->extent, row);
    else
        return;
    if (place->table_status == STATUS_OK && is_implausible(analysis, row))
        place->table_status = STATUS_CORRUPT;
}

static void infer_without_table(const struct place *place, struct frame_description *description)
{
    const struct analysis *analysis = &place->analysis;
    if (analyse_is_thread_entry(analysis)) {
        description->kind = FRAME_ROOT;
        return;
    }
    /* Before the prologue and after the epilogue, the frame pointer leads past the caller. */
    if (!analysis->is_return && !place->jit)
        description->lacks_record |= analyse_frame_edge(analysis) != EDGE_NONE;
    struct row from_start;
    const enum certainty certainty = analyse_to_return(analysis, &description->row);
    /* Generated code that has made a call has its frame record, and an interpreter's jumps are no tail calls.
     */
    if (place->jit && analysis->is_return && certainty != CERTAINTY_SURE && analysis->abi->has_frame_records)
        return;
    if (certainty != CERTAINTY_SURE && analyse_from_prologue(analysis, &from_start))
        description->row = from_start;
    else if (certainty == CERTAINTY_NONE)
        return;
    description->kind = FRAME_ROW;
    description->is_inferred = true;
    description->lacks_record |= description->row.registers[analysis->abi->link].kind == RECOVER_REGISTER;
}

/* Whether some path from the function's start gets here without building a frame. */
static bool is_outside_frame(const struct place *place, struct row *row)
{
    const struct analysis *analysis = &place->analysis;
    const uint64_t start = place->extent.start;
    return row_at_call(place, start, row) && row->cfa_offset == 0 &&
           analyse_from(analysis, start + (analysis->address - place->address), row) &&
           row->registers[analysis->abi->link].kind == RECOVER_SAME;
}

/* Where tables may leave out prologues and epilogues, the code knows better. A compiler that bases the CFA on
 * a scratch register, as in a loop that probes the stack, is exact. */
static void correct_table(const struct place *place, struct frame_description *description)
{
    const struct frame_abi *abi = place->analysis.abi;
    const unsigned base = description->row.cfa_register;
    if (!description->row.cfa_is_expression && base != abi->sp &&
        !memchr(abi->preserved, base, abi->preserved_count))
        return;
    struct row row;
    const enum certainty certainty = analyse_to_return(&place->analysis, &row);
    if (certainty == CERTAINTY_SURE ||
        (certainty == CERTAINTY_IF_TAIL_CALL && is_outside_frame(place, &row))) {
        description->kind = FRAME_ROW;
        description->is_inferred = abi->mode_bit; /* the instruction set was a guess */
        description->row = row;
    }
}

/* Between saving the pair and pointing at it, the registers still hold it, and `fp` mode has only them. */
static void prefer_unsaved_pair(const struct place *place, struct row *row)
{
    const struct frame_abi *abi = place->analysis.abi;
    const struct recovery fp = row->registers[abi->fp];
    int32_t offset;
    if (!row->cfa_is_expression && row->cfa_register == abi->sp && fp.kind == RECOVER_AT_OFFSET &&
        analyse_pending_record(&place->analysis, &offset) && offset == (int64_t)row->cfa_offset + fp.value)
        row->registers[abi->fp] = row->registers[abi->link] = (struct recovery){RECOVER_SAME, 0};
}

/* In a function that realigns its stack, gcc finds the saved registers through the frame pointer, and may go
 * on doing so after the epilogue has restored it. */
static void forget_restored_registers(const struct place *place, struct row *row)
{
    const struct frame_abi *abi = place->analysis.abi;
    if (row->registers[abi->fp].kind != RECOVER_AT_EXPRESSION || row->is_signal_frame ||
        analyse_frame_edge(&place->analysis) != EDGE_AFTER_FRAME)
        return;
    for (unsigned i = 1; i < abi->preserved_count; i++)
        row->registers[abi->preserved[i]] = (struct recovery){RECOVER_SAME, 0};
}

static enum rule_kind kind_from_tables(const struct site *site, const struct place *place,
                                       const struct row *row)
{
    if (place->table_status == STATUS_OK)
        return row->registers[row->return_register].kind == RECOVER_UNDEFINED ? FRAME_ROOT : FRAME_ROW;
    if (place->table_status == STATUS_NO_MEMORY || (!place->image && site->mapping->image->is_unreadable))
        return FRAME_UNREADABLE_FILE;
    if (place->table_status != STATUS_NOT_FOUND)
        return FRAME_BAD_RULES;
    return place->image || site->mapping->image->identity.kind == IMAGE_JIT ? FRAME_NO_RULES : FRAME_NO_FILE;
}

/* Whether the code need not be analysed, which is the common case. */
static bool tables_suffice(const struct place *place, const struct row *row)
{
    const struct analysis *analysis = &place->analysis;
    if (place->table_status != STATUS_OK || row->is_signal_frame || analysis->abi->mode_bit)
        return false;
    return analysis->is_return ? place->address < place->extent.end : analysis->abi->tables_are_exact;
}

static bool ask_runtimes(const struct site *site, struct runtime_rule *rule)
{
    const uint64_t address = without_mode(site->abi, site->address) - !site->is_interrupted;
    const struct frame_query query = {site->abi, site->mapping->image,
                                      mapping_offset_of(site->mapping, address)};
    EACH_RUNTIME (runtime, query.image->set)
        if ((*runtime)->describe_frame && (*runtime)->describe_frame(&query, rule))
            return true;
    return false;
}

static void describe_by_runtime(const struct place *place, const struct runtime_rule *rule,
                                struct frame_description *description)
{
    description->kind = rule->kind == RUNTIME_ROOT ? FRAME_ROOT : FRAME_ROW;
    description->row = rule->row;
    description->changes_stack = rule->kind == RUNTIME_CHANGES_STACK;
    description->has_record = rule->has_record;
    description->origin = origin_of_return(place);
    if ((has_code(place) && find_trampoline(place, description)) ||
        (description->origin == RETURN_FALSE && description->kind == FRAME_ROOT))
        description->origin = RETURN_TO_TRAMPOLINE;
}

/* The code has the last word, where the tables may be inexact or are missing. */
static void describe_by_code(const struct site *site, struct place *place,
                             struct frame_description *description)
{
    const struct frame_abi *abi = site->abi;
    if (site->is_interrupted && abi->with_mode)
        place->analysis.address = abi->with_mode(&place->analysis.code, place->analysis.address);
    place->analysis.has_table = place->table_status == STATUS_OK;
    if ((site->is_interrupted || !place->analysis.has_table) && is_entry_code(place))
        description->kind = FRAME_ROOT;
    else if (!place->analysis.has_table)
        infer_without_table(place, description);
    else if (site->is_interrupted && !place->jit &&
             !row_has_bytecode_address(&description->row, place->image))
        correct_table(place, description);
    if (!site->is_interrupted)
        return;
    description->is_root_in_child = analyse_follows_clone(&place->analysis);
    if (description->kind == FRAME_ROW && abi->has_frame_records && has_link_register(abi))
        prefer_unsaved_pair(place, &description->row);
}

void site_describe(const struct site *site, struct frame_description *description)
{
    struct place place;
    struct runtime_rule own;
    open_place(site, &place);
    description->is_inferred = description->is_root_in_child = description->changes_stack =
        description->has_record = false;
    const bool is_known = ask_runtimes(site, &own);
    const bool ignores_tables = is_known && own.kind == RUNTIME_OWN_CODE;
    description->lacks_record = is_known && own.kind == RUNTIME_LACKS_RECORD;
    if (is_known && !ignores_tables && !description->lacks_record) {
        describe_by_runtime(&place, &own, description);
        return;
    }
    if (!ignores_tables)
        look_in_tables(&place, &description->row);
    description->kind = kind_from_tables(site, &place, &description->row);
    if (site->is_interrupted && description->kind == FRAME_ROW && has_code(&place))
        forget_restored_registers(&place, &description->row);
    description->origin = origin_of_return(&place);
    if (description->origin == RETURN_FALSE && description->kind == FRAME_ROW &&
        description->row.is_signal_frame)
        description->origin = RETURN_TO_TRAMPOLINE;
    if (tables_suffice(&place, &description->row) || !has_code(&place))
        return;
    if (find_trampoline(&place, description)) {
        description->origin = RETURN_TO_TRAMPOLINE;
        return;
    }
    if (description->origin == RETURN_FALSE) {
        if (is_coroutine_exit(&place)) {
            description->kind = FRAME_ROOT;
            description->origin = RETURN_TO_TRAMPOLINE;
        }
        return;
    }
    place.analysis.row_at_call = ignores_tables ? NULL : row_at_call;
    place.analysis.context = &place;
    describe_by_code(site, &place, description);
}

bool site_infer(const struct site *site, struct row *row)
{
    struct place place;
    open_place(site, &place);
    return has_code(&place) && !site->abi->mode_bit &&
           analyse_to_return(&place.analysis, row) == CERTAINTY_SURE;
}

uint64_t site_called_offset(const struct site *site)
{
    struct place place;
    uint64_t target;
    uint64_t offset;
    open_place(site, &place);
    return place.image && follows_call(&place, &target) && target &&
                   image_offset_of(place.image, target, &offset)
               ? offset
               : 0;
}

bool site_continues_entry(const struct site *site)
{
    struct place place;
    struct row row;
    if (!has_link_register(site->abi))
        return false;
    open_place(site, &place);
    look_in_tables(&place, &row);
    if (!has_code(&place))
        return false;
    if (is_blanked(&place))
        return true;
    const uint64_t entry = place.image ? image_entry(place.image) : 0;
    if (entry &&
        analyse_jumps_reach(&place.analysis, entry, place.table_status == STATUS_OK ? &place.extent : NULL))
        return true;
    if (site->is_interrupted && site->abi->with_mode)
        place.analysis.address = site->abi->with_mode(&place.analysis.code, place.analysis.address);
    return analyse_ends_in_call(&place.analysis,
                                place.table_status == STATUS_OK ? place.extent.end : UINT64_MAX);
}

bool site_builds_record(const struct site *site)
{
    const struct frame_abi *abi = site->abi;
    if (!abi->builds_record)
        return false;
    struct place place;
    open_place(site, &place);
    const struct code *code = &place.analysis.code;
    const uint64_t floor = place.address - MIN_OF(place.address - code->address, ANALYSIS_MAX_PROLOGUE_REACH);
    struct extent function;
    if (!is_covered(&place, place.address - 1, &function)) {
        function.end = place.address;
        if (!abi->find_prologue(code, place.address, floor, &function.start))
            return false;
    }
    return abi->builds_record(code, function.start,
                              MIN_OF(function.end, function.start + MAX_RECORD_SEARCH_BYTES));
}

bool site_is_start_code(const struct site *site)
{
    struct place place;
    struct extent function;
    uint64_t target;
    open_place(site, &place);
    return follows_call(&place, &target) && !target && is_covered(&place, place.address - 1, &function) &&
           analyse_ends_thread(&place.analysis, function);
}

bool site_is_thread_entry(const struct site *site)
{
    struct place place;
    open_place(site, &place);
    return has_code(&place) && analyse_is_thread_entry(&place.analysis);
}

bool site_may_have_called(const struct site *site, const struct site *callee)
{
    struct place place;
    uint64_t target;
    open_place(site, &place);
    if (!place.image || !follows_call(&place, &target) || !target)
        return true;
    place.analysis.address = target;
    struct extent extent;
    return analyse_is_stub(&place.analysis) ||
           (callee->mapping == site->mapping && !is_covered(&place, target, &extent));
}
