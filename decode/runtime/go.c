/* Go's names, lines and frames, and the way from a thread's own stack back to its goroutine's. */
#include "base/macros.h"
#include "base/parse.h"
#include "decode/runtime/go_table.h"
#include "decode/runtime/modules.h"
#include "decode/unwind/runtime_frames.h"

enum {
    /* These count words. The start of a goroutine's structure is fixed, since assembly and C rely on it. */
    G_STACK_LOW = 0,
    G_STACK_HIGH = 1,
    G_THREAD = 6,
    G_SAVED_SP = 7,
    G_SAVED_PC = 8,
    G_SAVED_SELF = 9,
    G_SAVED_LINK = 11, /* or the next word, before Go 1.25 */
    THREAD_WORDS = 64, /* within which a thread's structure points at its goroutine */
    CGO_FRAME_WORDS = 8,

    NEAREST_FUNCTIONS = 16 /* a closure lies this close to the function that defines it */
};

struct go_image {
    bool was_opened;
    bool has_table;
    struct go_table table;
};

static const struct go_table *table_of(struct image *image)
{
    const struct elf_file *file = image->identity.kind == IMAGE_FILE ? image_find_file(image) : NULL;
    if (!file || !file->sections[SECTION_GO_BUILD_INFO].bytes.size || elf_file_has_changed(file))
        return NULL;
    struct go_image *go = image_runtime_data(image, &go_runtime, sizeof *go, free);
    if (go && !go->was_opened) {
        go->was_opened = true;
        go->has_table = go_table_open(&go->table, file);
    }
    return go && go->has_table ? &go->table : NULL;
}

struct go_place {
    const struct go_table *table;
    uint64_t address;
    struct go_function function;
};

static bool find_place(struct image *image, uint64_t offset, struct go_place *place)
{
    place->table = table_of(image);
    return place->table && image_address_of(image, offset, &place->address) &&
           go_function_at(place->table, place->address, &place->function);
}

static bool is_in(const struct go_place *place, const char *name)
{
    return strcmp(place->function.name, name) == 0;
}

static int32_t frame_size_at(const struct go_place *place)
{
    return go_frame_size(place->table, &place->function, place->address);
}

static bool find_symbol(struct image *image, uint64_t offset, struct symbol *symbol)
{
    struct go_place place;
    if (!find_place(image, offset, &place))
        return false;
    const struct go_function *function = &place.function;
    *symbol = (struct symbol){function->name, offset - (place.address - function->entry),
                              function->end - function->entry};
    return true;
}

static size_t find_lines(struct image *image, uint64_t offset, struct source_frame frames[MAX_INLINE_DEPTH])
{
    struct go_place place;
    return find_place(image, offset, &place) ? go_source_frames(place.table, place.address, frames) : 0;
}

/* A link register is saved at the bottom of the frame, and the frame pointer always just below the return
 * address. */
static struct row row_of_frame(const struct frame_abi *abi, int32_t size)
{
    const int32_t word = abi->word_size;
    const int32_t link = has_link_register(abi) ? -size : -word;
    struct row row = row_at_entry(abi);
    row.cfa_offset = has_link_register(abi) ? size : size + word;
    if (link)
        row.registers[abi->link] = (struct recovery){RECOVER_AT_OFFSET, link};
    if (size && abi->has_frame_records)
        row.registers[abi->fp] = (struct recovery){RECOVER_AT_OFFSET, link - word};
    return row;
}

/* A signal handler makes it seem that the interrupted code called the function. Where there is a link
 * register, it first pushes that. */
static void describe_injected_call(const struct frame_abi *abi, struct row *row)
{
    row->is_signal_frame = true;
    if (!has_link_register(abi))
        return;
    const struct recovery link = row->registers[abi->link];
    row->return_register = abi->pc;
    row->registers[abi->pc] =
        link.kind == RECOVER_SAME ? (struct recovery){RECOVER_REGISTER, abi->link} : link;
    row->registers[abi->link] = (struct recovery){RECOVER_AT_OFFSET, 0};
    row->registers[abi->sp] = (struct recovery){RECOVER_IS_OFFSET, abi->word_size == 8 ? 16 : 4};
}

/* Before Go 1.21 these two had no frame on CPUs that push return addresses. */
static bool borrows_record(const struct frame_abi *abi, const struct go_place *place)
{
    return !has_link_register(abi) && frame_size_at(place) == 0 &&
           (is_in(place, "runtime.systemstack") || is_in(place, "runtime.asmcgocall"));
}

static bool describe_frame(const struct frame_query *query, struct runtime_rule *rule)
{
    const struct frame_abi *abi = query->abi;
    struct go_place place;
    const int32_t size = find_place(query->image, query->offset, &place) ? frame_size_at(&place) : -1;
    if (size < 0 || size > INT32_MAX / 2)
        return false;
    *rule = (struct runtime_rule){RUNTIME_ROW, size > 0, row_of_frame(abi, size)};
    const uint8_t flags = place.function.flags;
    /* mcall gives up its goroutine, and runs the scheduler. */
    if ((flags & GO_TOP_FRAME && !is_in(&place, "runtime.sigtramp")) || is_in(&place, "runtime.mcall")) {
        rule->kind = RUNTIME_ROOT;
    } else if (is_in(&place, "runtime.asyncPreempt") ||
               text_starts_with(place.function.name, "runtime.sigpanic")) {
        rule->has_record = false;
        describe_injected_call(abi, &rule->row);
    } else if (is_in(&place, "crosscall2") && has_link_register(abi)) {
        rule->kind = RUNTIME_OWN_CODE;
    } else if (flags & GO_WRITES_SP) {
        rule->kind = RUNTIME_CHANGES_STACK;
        if (borrows_record(abi, &place))
            rule->row = row_of_frame(abi, abi->word_size);
        const struct recovery fp = rule->row.registers[abi->fp];
        if (fp.kind == RECOVER_AT_OFFSET) {
            rule->row.cfa_register = abi->fp;
            rule->row.cfa_offset = -fp.value;
        }
    }
    return true;
}

static bool calls(const struct frame_abi *abi, const struct go_place *caller, uint64_t callee)
{
    const struct go_function *function = &caller->function;
    const struct code code = {elf_file_bytes_at(caller->table->file, function->entry), function->entry};
    uint64_t target;
    for (uint64_t address = function->entry + 1;
         address <= MIN_OF(function->end, code.address + code.bytes.size); address++)
        if (abi->follows_call(&code, address, &target) && target == callee)
            return true;
    return false;
}

/* Moves from the closure "P.func1" to P. */
static bool find_definer(struct go_place *place)
{
    const char *name = place->function.name;
    const char *suffix = strrchr(name, '.');
    const size_t index = place->function.index;
    for (size_t i = index - MIN_OF(index, NEAREST_FUNCTIONS); suffix && i < index + NEAREST_FUNCTIONS; i++)
        if (go_function_numbered(place->table, i, &place->function) &&
            text_is((struct bytes){(const uint8_t *)name, suffix - name}, place->function.name))
            return text_starts_with(suffix, ".func");
    return false;
}

/* A borrowed record is that of the real caller, and so leads past it. The call there names it, or else the
 * closure that it had run. */
static bool confirm_caller(struct stack_change *change)
{
    struct go_place changer;
    struct go_place called;
    if (!find_place(change->image, change->place, &changer))
        return false;
    const bool is_direct = change->called && find_place(change->image, change->called, &called);
    if (!borrows_record(change->abi, &changer))
        return is_direct && is_in(&called, changer.function.name);
    if (!is_direct &&
        !(change->callee && find_place(change->image, change->callee, &called) && find_definer(&called)))
        return false;
    return calls(change->abi, &called, changer.function.entry) &&
           image_offset_of(change->image, called.function.entry, &change->skipped);
}

static uint64_t word_at(const struct frame_view *view, uint64_t address, size_t index)
{
    uint64_t value;
    return view->read_word(view->context, address + index * view->abi->word_size, &value) ? value : 0;
}

static bool is_goroutine(const struct frame_view *view, uint64_t address)
{
    return address && address % view->abi->word_size == 0 && word_at(view, address, G_SAVED_SELF) == address;
}

/* The goroutine that the thread has left for its own stack, or 0. */
static uint64_t find_goroutine(const struct frame_view *view)
{
    const unsigned reg = view->abi->goroutine;
    const uint64_t own = reg && view->known & BIT(reg) ? view->registers[reg] : 0;
    const uint64_t thread = own ? word_at(view, own, G_THREAD) : 0;
    for (size_t i = 0; thread && word_at(view, thread, 0) == own && i < THREAD_WORDS; i++) {
        const uint64_t other = word_at(view, thread, i);
        if (other != own && is_goroutine(view, other) && word_at(view, other, G_THREAD) == thread &&
            word_at(view, other, G_SAVED_SP))
            return other;
    }
    return 0;
}

static bool is_saved_in(const struct frame_view *view, uint64_t goroutine, const char *name)
{
    struct go_place saved;
    const uint64_t address = word_at(view, goroutine, G_SAVED_PC);
    return find_place(view->mapping->image, mapping_offset_of(view->mapping, address), &saved) &&
           is_in(&saved, name);
}

/* Whether the row, with this stack pointer, leads to a call of the place's function. */
static bool leads_to_caller(const struct frame_view *view, const struct go_place *place,
                            const struct row *row, uint64_t sp)
{
    const uint64_t link = word_at(view, sp + row->cfa_offset + row->registers[view->abi->link].value, 0);
    const uint64_t address = link - (view->address - 1) + place->address;
    const struct code code = {elf_file_bytes_at(place->table->file, place->table->text), place->table->text};
    uint64_t target;
    return view->abi->follows_call(&code, address, &target) && target == place->function.entry;
}

/* The frame of a call into C holds the goroutine, and beside it the depth of that one's stack. Their place
 * varies with the version, and the rest of the frame may hold older ones. */
static uint64_t find_sp_before_c(const struct frame_view *view, const struct go_place *place,
                                 const struct row *row)
{
    const uint64_t sp = view->registers[view->abi->sp];
    for (size_t i = 0; view->known & BIT(view->abi->sp) && i < CGO_FRAME_WORDS; i++) {
        const uint64_t goroutine = word_at(view, sp, i);
        if (!is_goroutine(view, goroutine))
            continue;
        const uint64_t high = word_at(view, goroutine, G_STACK_HIGH);
        const uint64_t depth = word_at(view, sp, has_link_register(view->abi) ? i + 1 : i - 1);
        if (depth && depth < high - word_at(view, goroutine, G_STACK_LOW) &&
            leads_to_caller(view, place, row, high - depth))
            return high - depth;
    }
    return 0;
}

/* The function that needs more stack has not built its frame yet, and its registers are in the goroutine. */
static bool find_growing_function(const struct frame_view *view, uint64_t goroutine,
                                  struct found_frame *found)
{
    const struct frame_abi *abi = view->abi;
    const int32_t word = abi->word_size;
    struct go_place growing;
    const uint64_t pc = word_at(view, goroutine, G_SAVED_PC);
    if (!find_place(view->mapping->image, mapping_offset_of(view->mapping, pc), &growing) ||
        frame_size_at(&growing) != 0)
        return false;
    *found = (struct found_frame){goroutine, row_at_entry(abi)};
    found->row.return_register = abi->pc;
    found->row.registers[abi->sp] = (struct recovery){RECOVER_AT_OFFSET, G_SAVED_SP * word};
    found->row.registers[abi->pc] = (struct recovery){RECOVER_AT_OFFSET, G_SAVED_PC * word};
    found->row.is_signal_frame = has_link_register(abi);
    if (has_link_register(abi))
        found->row.registers[abi->link] = (struct recovery){
            RECOVER_AT_OFFSET,
            (G_SAVED_LINK + !mapping_holds(view->mapping, word_at(view, goroutine, G_SAVED_LINK))) * word};
    return true;
}

static bool find_frame(const struct frame_view *view, struct found_frame *found)
{
    struct go_place place;
    if (view->is_interrupted ||
        !find_place(view->mapping->image, mapping_offset_of(view->mapping, view->address - 1), &place))
        return false;
    *found = (struct found_frame){0, row_of_frame(view->abi, MAX_OF(frame_size_at(&place), 0))};
    if (is_in(&place, "runtime.asmcgocall")) {
        found->stack_pointer = find_sp_before_c(view, &place, &found->row);
        return found->stack_pointer != 0;
    }
    const bool is_growing = is_in(&place, "runtime.morestack");
    const uint64_t goroutine = is_growing || is_in(&place, "runtime.systemstack") ? find_goroutine(view) : 0;
    if (!goroutine)
        return false;
    found->stack_pointer = word_at(view, goroutine, G_SAVED_SP);
    return is_growing ? find_growing_function(view, goroutine, found)
                      : is_saved_in(view, goroutine, "runtime.systemstack_switch");
}

const struct runtime go_runtime = {.find_symbol = find_symbol,
                                   .find_lines = find_lines,
                                   .describe_frame = describe_frame,
                                   .find_frame = find_frame,
                                   .confirm_caller = confirm_caller};
