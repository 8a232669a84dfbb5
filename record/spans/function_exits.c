/* Finds where a function's call can end. The kernel's return probe replaces the return address, and so makes
 * a C++ exception fatal. So plain probes go on the instructions that return, in the function and in those
 * that it jumps to. A return probe serves only where the code cannot be followed, and no exception can pass.
 */
#include "base/parse.h"
#include "decode/elf/elf_file.h"
#include "decode/elf/symbols.h"
#include "decode/unwind/tables.h"
#include "decode/unwind/unwind.h"
#include "record/spans/probe_plan.h"

enum {
    MAX_REGIONS = 24,
    MAX_REGION_SIZE = 4 << 20
};

struct exit_site {
    uint64_t offset;
    struct probe_site site;
};

/* Addresses here are offsets in the file. */
struct walk {
    const struct probe_plan *probes;
    struct image *image;
    const struct frame_abi *abi;
    struct extent regions[MAX_REGIONS];
    size_t region_count;
    VEC(struct exit_site) exits;
    bool is_opaque; /* some exit cannot be probed, or the code cannot be told from data */
    bool starts_with_loop;
    bool failed;
};

static bool mentions(const struct elf_file *file, const char *name)
{
    const struct bytes dynamic = file->sections[SECTION_DYNSTR].bytes;
    const struct bytes all = file->sections[SECTION_STRTAB].bytes;
    return (dynamic.size && memmem(dynamic.data, dynamic.size, name, strlen(name))) ||
           (all.size && memmem(all.data, all.size, name, strlen(name)));
}

/* `callee` is the name of the function that the frame becomes, or "" if that may be any. */
static bool tolerates_return_probe(struct image *image, const char *callee)
{
    const struct elf_file *file = image_find_file(image);
    /* The kernel matches return probes to frames by the order of their stack pointers. */
    if (mentions(file, "swapcontext") || mentions(file, "fcontext") || strstr(callee, "setjmp") ||
        strstr(callee, "fork") || text_starts_with(callee, "dl") || strstr(callee, "backtrace") ||
        text_starts_with(callee, "_Unwind"))
        return false;
    const bool is_delete = text_starts_with(callee, "_Zd");
    const bool is_c = *callee && *callee != '@' && !text_starts_with(callee, "_Z") &&
                      !text_starts_with(callee, "__cxa") && !strstr(callee, "sort") &&
                      !strstr(callee, "search") && !strstr(callee, "once");
    const bool may_throw = mentions(file, "_Unwind_Resume") || mentions(file, "__cxa_throw") ||
                           mentions(file, "__gxx_personality") || text_starts_with(callee, "_Z");
    return is_delete || is_c || !may_throw;
}

static void add_exit(struct walk *walk, uint64_t offset, const struct instruction *instruction,
                     uint32_t actions)
{
    walk->failed |= !VEC_PUSH(&walk->exits, (struct exit_site){offset, {actions, instruction->size, NULL}});
}

static void add_tail_call(struct walk *walk, uint64_t offset, const struct instruction *instruction,
                          const char *callee)
{
    add_exit(walk, offset, instruction,
             tolerates_return_probe(walk->image, callee) ? PROBE_DIVERTS : PROBE_ESCAPES);
}

static bool add_region(struct walk *walk, uint64_t offset)
{
    for (size_t i = 0; i < walk->region_count; i++)
        if (offset >= walk->regions[i].start && offset < walk->regions[i].end)
            return true;
    struct symbol symbol;
    if (!unwind_function_bounds(walk->image, offset, &symbol.start, &symbol.size) &&
        !image_find_symbol(walk->image, offset, &symbol))
        return false;
    if (walk->region_count == MAX_REGIONS || symbol.size > MAX_REGION_SIZE)
        return false;
    walk->regions[walk->region_count++] = (struct extent){symbol.start, symbol.start + symbol.size};
    return true;
}

static bool is_probed_entry(const struct walk *walk, uint64_t offset)
{
    for (size_t i = 0; i < walk->probes->sites.count; i++)
        if (walk->probes->places.items[i].image == walk->image &&
            walk->probes->places.items[i].offset == offset)
            return walk->probes->sites.items[i].actions & (PROBE_ENTERS | PROBE_CALLS);
    return false;
}

static void follow_jump(struct walk *walk, uint64_t offset, const struct instruction *jump)
{
    struct symbol callee;
    walk->starts_with_loop |= jump->target == walk->regions[0].start;
    if (is_probed_entry(walk, jump->target))
        add_exit(walk, offset, jump, PROBE_LOOPS);
    if (image_find_symbol(walk->image, jump->target, &callee) && text_ends_with(callee.name, "@plt"))
        add_tail_call(walk, offset, jump, callee.name);
    else
        walk->is_opaque |= !add_region(walk, jump->target);
}

/* A jump through a register leaves the function only if the frame has been taken down. */
static void follow_indirect(struct walk *walk, uint64_t offset, const struct instruction *jump)
{
    const struct frame_abi *abi = walk->abi;
    uint64_t address;
    struct extent extent;
    struct row row;
    const bool has_row = image_address_of(walk->image, offset, &address) &&
                         tables_find(walk->image, abi, address, &extent, &row) == STATUS_OK;
    const bool has_no_frame = has_row && !row.cfa_is_expression && row.cfa_register == abi->sp &&
                              row.cfa_offset == (has_link_register(abi) ? 0 : abi->word_size);
    if (has_no_frame || (jump->flow == FLOW_RETURN && !abi->tables_are_exact))
        add_tail_call(walk, offset, jump, "");
    else
        walk->is_opaque |= !has_row;
}

/* A probe in the middle of an instruction would change it, so the sweep must agree with every jump. */
static void sweep(struct walk *walk, struct extent region)
{
    const struct code code = {image_code(walk->image, region.start), region.start};
    const size_t size = region.end - region.start;
    enum {
        STARTS = 1,
        IS_TARGET = 2
    };
    uint8_t *marks = calloc(size + 1, 1);
    walk->failed |= !marks;
    walk->is_opaque |= code.bytes.size < size;
    uint64_t at = region.start;
    for (struct instruction instruction; marks && at < region.end && !walk->is_opaque;
         at += instruction.size) {
        walk->abi->decode(&code, at, &instruction);
        marks[at - region.start] |= STARTS;
        walk->is_opaque |= !instruction.size || instruction.return_form == RETURN_SPECIAL;
        if (instruction.flow == FLOW_JUMP && instruction.target - region.start < size)
            marks[instruction.target - region.start] |= IS_TARGET;
        if (instruction.flow == FLOW_JUMP)
            follow_jump(walk, at, &instruction);
        else if (instruction.return_form == RETURN_PLAIN)
            add_exit(walk, at, &instruction, PROBE_RETURNS);
        else if (instruction.flow == FLOW_RETURN || instruction.flow == FLOW_INDIRECT)
            follow_indirect(walk, at, &instruction);
    }
    walk->is_opaque |= at != region.end || (marks && memchr(marks, IS_TARGET, size));
    free(marks);
}

static enum status keep_exits(struct probe_plan *probes, const struct walk *walk, const char *name,
                              const struct notifier *notifier, struct error *error)
{
    bool has_escapes = false;
    VEC_EACH (exit, &walk->exits) {
        const struct probe_place place = {walk->image, exit->offset, 0};
        has_escapes |= (exit->site.actions & PROBE_ESCAPES) != 0;
        if (!probe_plan_add(probes, place, exit->site) ||
            (exit->site.actions & PROBE_DIVERTS &&
             !probe_plan_add(probes, place, (struct probe_site){.actions = PROBE_HAS_RETURNED})))
            return FAIL_NO_MEMORY(error);
    }
    if (walk->starts_with_loop)
        notify(notifier,
               "%s starts with a loop, so each round of that hits a probe and makes the span longer by "
               "microseconds; probe its caller for true times",
               name);
    if (has_escapes)
        notify(notifier,
               "%s can end with a tail call that is not safe to follow, and such a span is shown as "
               "unfinished; probe its "
               "caller, or build with -fno-optimize-sibling-calls",
               name);
    return STATUS_OK;
}

enum status probe_plan_add_exits(struct probe_plan *probes, struct image *image, uint64_t entry,
                                 const char *name, const struct notifier *notifier, struct error *error)
{
    struct walk walk = {probes, image, image_find_file(image)->arch->frames, .region_count = 0};
    walk.is_opaque = !add_region(&walk, entry);
    for (size_t i = 0; i < walk.region_count && !walk.is_opaque; i++)
        sweep(&walk, walk.regions[i]);
    enum status status = STATUS_OK;
    if (walk.is_opaque) {
        walk.exits.count = 0;
        add_exit(&walk, entry, &(struct instruction){0}, PROBE_DIVERTS);
        if (!tolerates_return_probe(image, ""))
            status = FAIL(error, STATUS_UNSUPPORTED,
                          "cannot time %s: its returns cannot be probed, and a return probe would make its "
                          "exceptions or "
                          "coroutines fatal; time another function, or mark it with USDT probes or ATrace",
                          name);
    }
    if (status == STATUS_OK)
        status = walk.failed ? FAIL_NO_MEMORY(error) : keep_exits(probes, &walk, name, notifier, error);
    VEC_FREE(&walk.exits);
    return status;
}
