#include "decode/elf/lines.h"

#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/dwarf_file.h"
#include "decode/elf/image_state.h"
#include "decode/elf/range_index.h"
#include "decode/elf/split_unit.h"

#include <dwarf.h>
#include <limits.h>
#include <setjmp.h>
#include <stdio.h>

enum {
    MAX_ENTRY_DEPTH = 512,
    MAX_ORIGINS = 16,
    ATTRIBUTE_DISCRIMINATOR = 0x2136 /* DW_AT_GNU_discriminator, which older headers lack */
};

/* A function, or an inlined copy of one. */
struct scope {
    Dwarf_Off entry;
    uint32_t caller; /* the scope that it was inlined into, counted from 1; or 0 */
    bool is_described;
    const char *function;
    uint32_t function_line;
    const char *call_file;
    uint32_t call_line, call_column, call_discriminator;
};

struct unit {
    Dwarf_Die entry;
    struct split_unit *split; /* which has the functions, if `entry` is only a skeleton */
    bool is_indexed;
    /* The rows of a discarded function start at 0, and libdw sorts them in among the real ones. So below the
     * end of the longest such function, no row can be trusted. */
    uint64_t discarded_end;
    VEC(struct scope) scopes;
    struct range_index scope_ranges;
};

struct line_index {
    const struct found_file *owner;
    uint64_t bias; /* from its addresses to the image's */
    struct split_files split_files;
    struct dwarf_file file;
    struct found_file *supplement_file;
    struct dwarf_file supplement;
    VEC(struct unit) units;
    struct range_index unit_ranges; /* of the units, counted down from UINT32_MAX so that the first wins */
    struct map path_of_name;        /* from the address of libdw's file name */
    VEC(const char *) paths;
    struct arena memory;
    struct buffer scratch;
    bool failed;
    bool failure_is_told;
};

/* libdw has no way to return a failed allocation, and by default exits. */
static _Thread_local jmp_buf out_of_memory;

__attribute__((noreturn)) static void leave_libdw(void)
{
    longjmp(out_of_memory, 1);
}

void line_index_free(struct line_index *index)
{
    if (!index)
        return;
    VEC_EACH (unit, &index->units) {
        split_unit_close(unit->split);
        VEC_FREE(&unit->scopes);
        VEC_FREE(&unit->scope_ranges.ranges);
    }
    split_files_free(&index->split_files);
    VEC_FREE(&index->units);
    VEC_FREE(&index->unit_ranges.ranges);
    VEC_FREE(&index->paths);
    map_free(&index->path_of_name);
    arena_free(&index->memory);
    buffer_free(&index->scratch);
    dwarf_file_close(&index->file);
    dwarf_file_close(&index->supplement);
    found_file_free(index->supplement_file);
    free(index);
}

struct range_adder {
    struct line_index *index;
    struct range_index *ranges;
    uint32_t value;
};

/* Linkers leave the ranges of discarded code at 0 or 1. */
static void add_range(void *context, uint64_t start, uint64_t end)
{
    const struct range_adder *adder = context;
    if (start > 1 && start < end && !adder->index->failed)
        adder->index->failed = !range_index_add(adder->ranges, start, end, adder->value);
}

/* Gives whether the entry has code. `split` is NULL unless the entry is in that unit. */
static bool add_ranges(struct range_adder adder, const struct split_unit *split, Dwarf_Die *entry)
{
    const size_t before = adder.ranges->ranges.count;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    if (split)
        split_unit_each_range(split, entry, add_range, &adder);
    for (ptrdiff_t at = 0;
         !split && !adder.index->failed && (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
        add_range(&adder, start, end);
    return adder.ranges->ranges.count > before;
}

static void index_units(struct line_index *index)
{
    size_t header_size;
    for (Dwarf_Off at = 0, next;
         dwarf_nextcu(index->file.dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0 && next > at;
         at = next) {
        struct unit unit = {0};
        if (dwarf_offdie(index->file.dwarf, at + header_size, &unit.entry) &&
            add_ranges((struct range_adder){index, &index->unit_ranges, UINT32_MAX - index->units.count},
                       NULL, &unit.entry))
            index->failed |= !VEC_PUSH(&index->units, unit);
    }
    range_index_sort(&index->unit_ranges);
}

static void open_supplement(struct image *image, struct line_index *index)
{
    const struct found_file *owner = index->owner;
    const char *name = index->file.supplement.path;
    const struct build_id id = build_id_of(index->file.supplement.id);
    if (!name || !*name)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", *name == '/' ? 0 : (int)(file_base_name(owner->path) - owner->path),
             owner->path, name);
    index->supplement_file = search_supplement(image, path, &id);
    if (index->supplement_file && dwarf_file_open(&index->supplement, &index->supplement_file->elf)) {
        dwarf_new_oom_handler(index->supplement.dwarf, leave_libdw);
        dwarf_setalt(index->file.dwarf, index->supplement.dwarf);
    }
}

static struct line_index *index_of(struct image *image)
{
    struct image_state *state = image->state;
    const struct found_file *owner = state->lines ? NULL : search_copy_with(image, SECTION_DEBUG_LINE);
    if (owner && !owner->elf.is_relocatable && (state->lines = calloc(1, sizeof *state->lines))) {
        state->lines->owner = owner;
        state->lines->bias = image_bias_of(image, &owner->elf);
        state->lines->failed = !dwarf_file_open(&state->lines->file, &owner->elf);
        if (state->lines->failed)
            return NULL;
        dwarf_new_oom_handler(state->lines->file.dwarf, leave_libdw);
        open_supplement(image, state->lines);
        index_units(state->lines);
    }
    return state->lines && !state->lines->failed ? state->lines : NULL;
}

static void note_if_discarded(struct unit *unit, Dwarf_Die *function)
{
    Dwarf_Addr start;
    Dwarf_Addr end;
    if (dwarf_lowpc(function, &start) == 0 && start == 0 && dwarf_highpc(function, &end) == 0)
        unit->discarded_end = MAX_OF(unit->discarded_end, end);
}

/* Functions may be defined inside namespaces, classes, blocks and other functions. */
static void index_children(struct line_index *index, struct unit *unit, Dwarf_Die *parent, uint32_t enclosing,
                           unsigned depth)
{
    Dwarf_Die entry;
    if (depth == MAX_ENTRY_DEPTH || dwarf_child(parent, &entry) != 0)
        return;
    do {
        const int tag = dwarf_tag(&entry);
        uint32_t inner = enclosing;
        if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
            add_ranges((struct range_adder){index, &unit->scope_ranges, unit->scopes.count + 1}, unit->split,
                       &entry)) {
            const struct scope scope = {.entry = dwarf_dieoffset(&entry),
                                        .caller = tag == DW_TAG_subprogram ? 0 : enclosing};
            index->failed |= !VEC_PUSH(&unit->scopes, scope);
            inner = unit->scopes.count;
        } else if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_enumeration_type) {
            continue;
        } else if (tag == DW_TAG_subprogram && !unit->split) {
            note_if_discarded(unit, &entry);
        }
        index_children(index, unit, &entry, inner, depth + 1);
    } while (!index->failed && dwarf_siblingof(&entry, &entry) == 0);
}

/* libdw looks for the target of DWARF 5's references to a supplement in the wrong file. */
static bool follow_reference(const struct line_index *index, Dwarf_Attribute *reference, Dwarf_Die *target)
{
    if (reference->form != DW_FORM_ref_sup4 && reference->form != DW_FORM_ref_sup8)
        return dwarf_formref_die(reference, target);
    const struct bytes file =
        index->file.copy.size ? buffer_bytes(&index->file.copy) : index->owner->elf.bytes;
    struct cursor value = cursor_at(file, (uintptr_t)reference->valp - (uintptr_t)file.data);
    const uint64_t offset = cursor_uint(&value, reference->form == DW_FORM_ref_sup4 ? 4 : 8);
    return !value.failed && index->supplement.dwarf && dwarf_offdie(index->supplement.dwarf, offset, target);
}

/* An entry inherits the attributes of its origin and of its declaration. Gives `found`, or NULL. */
static Dwarf_Attribute *find_attribute(const struct line_index *index, Dwarf_Die entry, unsigned name,
                                       Dwarf_Attribute *found)
{
    for (unsigned step = 0; step < MAX_ORIGINS; step++) {
        if (dwarf_attr(&entry, name, found))
            return found;
        if (!(dwarf_attr(&entry, DW_AT_abstract_origin, found) ||
              dwarf_attr(&entry, DW_AT_specification, found)) ||
            !follow_reference(index, found, &entry))
            break;
    }
    return NULL;
}

static uint32_t number_attribute(const struct line_index *index, const Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(find_attribute(index, *entry, name, &attribute), &value) == 0 ? value : 0;
}

/* libdw joins a name to its folder, but not a relative folder to the compiler's. */
static const char *full_path(struct line_index *index, struct unit *unit, const char *name)
{
    if (!name || *name == '/')
        return name;
    const uint32_t known = map_get(&index->path_of_name, (uintptr_t)name);
    if (known)
        return index->paths.items[known - 1];
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit->entry, DW_AT_comp_dir, &attribute));
    const char *path = name;
    if (folder && *folder && !(text_starts_with(name, folder) && name[strlen(folder)] == '/')) {
        index->scratch.size = 0;
        buffer_printf(&index->scratch, "%s/%s", folder, name);
        path = index->scratch.failed ? NULL : arena_copy(&index->memory, buffer_bytes(&index->scratch));
    }
    index->failed |= !path || !VEC_PUSH(&index->paths, path) ||
                     !map_set(&index->path_of_name, (uintptr_t)name, index->paths.count);
    return path;
}

static void describe(struct line_index *index, struct unit *unit, struct scope *scope)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    Dwarf_Die entry;
    Dwarf_Files *files;
    scope->is_described = true;
    if (!dwarf_offdie(unit->split ? unit->split->entries.dwarf : index->file.dwarf, scope->entry, &entry))
        return;
    for (size_t i = 0; i < COUNT_OF(names) && !scope->function; i++) {
        Dwarf_Attribute attribute;
        Dwarf_Attribute *name = find_attribute(index, entry, names[i], &attribute);
        scope->function = unit->split ? split_unit_string(unit->split, name) : dwarf_formstring(name);
    }
    scope->function_line = number_attribute(index, &entry, DW_AT_decl_line);
    if (!scope->caller)
        return;
    scope->call_line = number_attribute(index, &entry, DW_AT_call_line);
    scope->call_column = number_attribute(index, &entry, DW_AT_call_column);
    scope->call_discriminator = number_attribute(index, &entry, ATTRIBUTE_DISCRIMINATOR);
    if (dwarf_hasattr(&entry, DW_AT_call_file) && dwarf_getsrcfiles(&unit->entry, &files, NULL) == 0)
        scope->call_file = full_path(
            index, unit, dwarf_filesrc(files, number_attribute(index, &entry, DW_AT_call_file), NULL, NULL));
}

static struct source_frame frame_of_row(struct line_index *index, struct unit *unit, Dwarf_Line *row)
{
    int line = 0;
    int column = 0;
    unsigned discriminator = 0;
    if (!row)
        return (struct source_frame){0};
    dwarf_lineno(row, &line);
    dwarf_linecol(row, &column);
    dwarf_linediscriminator(row, &discriminator);
    return (struct source_frame){.file = full_path(index, unit, dwarf_linesrc(row, NULL, NULL)),
                                 .line = line,
                                 .column = column,
                                 .discriminator = discriminator};
}

static struct unit *indexed_unit_at(struct image *image, uint64_t address)
{
    struct line_index *index = image->state->lines;
    const uint32_t value = range_index_find(&index->unit_ranges, address);
    struct unit *unit = value ? &index->units.items[UINT32_MAX - value] : NULL;
    if (unit && !unit->is_indexed) {
        unit->is_indexed = true;
        unit->split = split_unit_open(&index->split_files, image, index->owner, &index->file, &unit->entry);
        if (unit->split)
            dwarf_new_oom_handler(unit->split->entries.dwarf, leave_libdw);
        index_children(index, unit, unit->split ? &unit->split->root : &unit->entry, 0, 0);
        range_index_sort(&unit->scope_ranges);
    }
    return index->failed ? NULL : unit;
}

static size_t find_frames(struct image *image, uint64_t offset, struct source_frame *frames)
{
    uint64_t address;
    struct line_index *index = image_address_of(image, offset, &address) ? index_of(image) : NULL;
    if (!index)
        return 0;
    address -= index->bias;
    struct unit *unit = indexed_unit_at(image, address);
    if (!unit)
        return 0;
    size_t count = 0;
    frames[0] = frame_of_row(index, unit,
                             address < unit->discarded_end ? NULL : dwarf_getsrc_die(&unit->entry, address));
    for (uint32_t number = range_index_find(&unit->scope_ranges, address); number;) {
        struct scope *scope = &unit->scopes.items[number - 1];
        if (!scope->is_described)
            describe(index, unit, scope);
        frames[count].function = scope->function;
        frames[count].function_line = scope->function_line;
        number = scope->caller;
        /* Past the limit the outermost frames take turns in the last place, so the real function stays. */
        count += count + 1 < MAX_INLINE_DEPTH && number;
        if (number)
            frames[count] = (struct source_frame){.file = scope->call_file,
                                                  .line = scope->call_line,
                                                  .column = scope->call_column,
                                                  .discriminator = scope->call_discriminator};
    }
    return count || frames[0].file || frames[0].function ? count + 1 : 0;
}

static void tell_of_failure(const struct image *image)
{
    struct line_index *index = image->state->lines;
    if (!index || !index->failed || index->failure_is_told)
        return;
    index->failure_is_told = true;
    notify(image->set->search.notifier,
           "%s has no source lines: its debug information is damaged, or memory ran out; check it with "
           "`readelf -wi`",
           image->identity.path);
}

size_t image_source_frames(struct image *image, uint64_t offset, struct source_frame frames[MAX_INLINE_DEPTH])
{
    volatile size_t count = 0;
    EACH_RUNTIME (runtime, image->set)
        if ((*runtime)->find_lines && (count = (*runtime)->find_lines(image, offset, frames)))
            return count;
    if (image->identity.kind == IMAGE_SOURCE) {
        frames[0] = (struct source_frame){.file = image->identity.path, .line = offset};
        return 1;
    }
    if (setjmp(out_of_memory) == 0)
        count = find_frames(image, offset, frames);
    else
        image->state->lines->failed = true;
    tell_of_failure(image);
    return count;
}

/* False for a row without code of this unit, or without a line. */
static bool read_row(struct image *image, struct unit *unit, Dwarf_Lines *rows, size_t number,
                     struct line_row *out)
{
    struct line_index *index = image->state->lines;
    Dwarf_Line *row = dwarf_onesrcline(rows, number);
    Dwarf_Addr start;
    Dwarf_Addr end;
    bool is_end;
    if (dwarf_lineaddr(row, &start) != 0 || dwarf_lineaddr(dwarf_onesrcline(rows, number + 1), &end) != 0 ||
        end <= start || dwarf_lineendsequence(row, &is_end) != 0 || is_end ||
        indexed_unit_at(image, start) != unit || start < unit->discarded_end)
        return false;
    const struct source_frame place = frame_of_row(index, unit, row);
    *out = (struct line_row){.size = end - start, .file = place.file, .line = place.line};
    return place.file && place.line && image_offset_of(image, start + index->bias, &out->offset);
}

static bool visit_rows(struct image *image, bool (*visit)(void *context, const struct line_row *row),
                       void *context)
{
    struct line_index *index = index_of(image);
    if (!index)
        return false;
    VEC_EACH (unit, &index->units) {
        Dwarf_Lines *rows;
        size_t count;
        struct line_row row;
        if (dwarf_getsrclines(&unit->entry, &rows, &count) != 0)
            continue;
        for (size_t i = 0; i + 1 < count; i++)
            if (read_row(image, unit, rows, i, &row) && !visit(context, &row))
                return true;
    }
    return index->units.count != 0;
}

bool image_each_line(struct image *image, bool (*visit)(void *context, const struct line_row *row),
                     void *context)
{
    volatile bool has_lines = false;
    if (setjmp(out_of_memory) == 0)
        has_lines = visit_rows(image, visit, context);
    else
        image->state->lines->failed = true;
    tell_of_failure(image);
    return has_lines;
}
