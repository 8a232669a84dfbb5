/* Chooses among an image's sources of names. */
#include "decode/elf/symbols.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/image_state.h"
#include "decode/elf/kernel_names.h"
#include "decode/elf/symbol_table.h"

static bool add_symbols(struct symbol_table *table, struct image *image, enum symbol_source source)
{
    const struct elf_file *file = image_find_file(image);
    if (source == SYMBOLS_OF_STUBS)
        return !file || symbol_table_add_plt(table, file);
    const struct found_file *copy = search_copy_with(image, SECTION_SYMTAB);
    const struct elf_file *full = copy ? &copy->elf : image_mini_debug_info(image);
    if (full && !symbol_table_add_section(table, full, SECTION_SYMTAB, image_bias_of(image, full)))
        return false;
    return !file || symbol_table_add_section(table, file, SECTION_DYNSYM, 0);
}

/* NULL when there is none, or when its names are no longer in the file. */
static struct symbol_table *table_of(struct image *image, enum symbol_source source)
{
    struct image_state *state = image->state;
    if (image_has_changed(image))
        return NULL;
    if (!state->symbols_loaded[source]) {
        state->symbols_loaded[source] = true;
        struct symbol_table *table = calloc(1, sizeof *table);
        if (table && add_symbols(table, image, source) && symbol_table_finish(table)) {
            state->symbols[source] = table;
        } else {
            symbol_table_free(table);
            notify(image->set->search.notifier,
                   "%s has no names: its symbols do not fit in memory; add them on a host, with --symfs",
                   image->identity.path);
        }
    }
    return state->symbols[source];
}

static uint64_t row_start(const struct elf_section *section, size_t at, bool is_exidx)
{
    struct cursor cursor = cursor_at(section->bytes, at);
    return section->address + (is_exidx ? at : 0) + sign_extend(cursor_u32(&cursor), is_exidx ? 31 : 32);
}

/* The start of the first unwind entry after `address`, from a sorted table of eight-byte rows. */
static uint64_t next_unwind_entry(const struct elf_file *file, uint64_t address)
{
    const uint32_t usual_header = 0x3b031b01; /* version 1, and 32-bit offsets from the header */
    const bool is_exidx = has_section(file, SECTION_ARM_EXIDX);
    const struct elf_section *section = &file->sections[is_exidx ? SECTION_ARM_EXIDX : SECTION_EH_FRAME_HDR];
    const size_t first_row = is_exidx ? 0 : 12;
    struct cursor cursor = cursor_over(section->bytes);
    if (cursor.size < first_row || (!is_exidx && cursor_u32(&cursor) != usual_header))
        return UINT64_MAX;
    const size_t rows = (cursor.size - first_row) / 8;
    const size_t next = UPPER_BOUND(i, rows, row_start(section, first_row + i * 8, is_exidx) > address);
    return next < rows ? row_start(section, first_row + next * 8, is_exidx) : UINT64_MAX;
}

static bool describe(struct image *image, struct symbol_table *table, const struct table_symbol *found,
                     struct symbol *symbol)
{
    const struct elf_file *file = image_find_file(image);
    symbol->name = symbol_table_name_with_aliases(table, found);
    symbol->size = found->size;
    /* In a stripped file, nameless functions may lie between a symbol without a size and the next. */
    if (found->size_is_inferred && file) {
        const uint64_t room = next_unwind_entry(file, found->address) - found->address;
        symbol->size = MIN_OF(symbol->size, room);
    }
    return *symbol->name && image_offset_of(image, found->address, &symbol->start);
}

static bool find_in_table(struct image *image, enum symbol_source source, uint64_t address,
                          struct symbol *symbol)
{
    struct symbol_table *table = table_of(image, source);
    const struct table_symbol *found = table ? symbol_table_find(table, address) : NULL;
    return found && describe(image, table, found, symbol) && address - found->address < symbol->size;
}

static bool find_in_files(struct image *image, uint64_t offset, struct symbol *symbol)
{
    uint64_t address;
    if (!image_address_of(image, offset, &address))
        return false;
    const struct elf_file *file = image_find_file(image);
    return (file && elf_file_is_in_plt(file, address) &&
            find_in_table(image, SYMBOLS_OF_STUBS, address, symbol)) ||
           find_in_table(image, SYMBOLS_OF_FUNCTIONS, address, symbol);
}

bool image_find_symbol(struct image *image, uint64_t offset, struct symbol *symbol)
{
    EACH_RUNTIME (runtime, image->set)
        if ((*runtime)->find_symbol && (*runtime)->find_symbol(image, offset, symbol))
            return true;
    if (added_names_find(&image->state->added, SIZE_MAX, offset, symbol) && *symbol->name)
        return true;
    if (image_is_kernel_code(image) && kernel_names_find(image, offset, symbol))
        return true;
    return find_in_files(image, offset, symbol) ||
           added_names_find(&image->state->added, SIZE_MAX, offset, symbol);
}

bool symbol_is_called(const char *mangled, const char *wanted, struct buffer *scratch)
{
    const size_t length = strlen(wanted);
    if (strncmp(mangled, wanted, length) == 0 &&
        (!mangled[length] || text_starts_with(mangled + length, " [")))
        return true;
    if (mangled[0] != '_' || (mangled[1] != 'Z' && mangled[1] != 'R'))
        return false;
    scratch->size = 0;
    demangle_append(scratch, mangled);
    const char *readable = buffer_string(scratch);
    return strncmp(readable, wanted, length) == 0 &&
           (readable[length] == '\0' || (readable[length] == '(' && !strstr(readable, " [clone ")));
}

static enum symbol_source source_of_name(const char *name)
{
    return text_ends_with(name, "@plt") ? SYMBOLS_OF_STUBS : SYMBOLS_OF_FUNCTIONS;
}

static bool find_named(struct image *image, const char *name, struct symbol *symbol, struct buffer *scratch)
{
    const struct added_names *added = &image->state->added;
    for (size_t i = added->names.count; i-- > 0;)
        if (symbol_is_called(added->names.items[i].name, name, scratch)) {
            const struct added_name *found = &added->names.items[i];
            *symbol = (struct symbol){found->name, found->start, found->size};
            return true;
        }
    if (image_is_kernel_code(image) && kernel_names_find_named(image, name, symbol))
        return true;
    struct symbol_table *table = table_of(image, source_of_name(name));
    if (!table)
        return false;
    VEC_EACH (candidate, &table->symbols)
        if (symbol_is_called(symbol_table_name(table, candidate), name, scratch))
            return describe(image, table, candidate, symbol);
    return false;
}

bool image_find_symbol_named(struct image *image, const char *name, struct symbol *symbol)
{
    struct buffer scratch = {0};
    const bool found = find_named(image, name, symbol, &scratch);
    buffer_free(&scratch);
    return found;
}

/* The length of the name without suffixes that mark a whole copy. A ".part" or ".cold" is only a piece. */
static size_t length_of_original(const char *name)
{
    static const char *const suffixes[] = {".constprop.", ".isra.", ".lto_priv.", ".llvm.", ".__uniq."};
    const char *dot = strchr(name, '.');
    for (size_t i = 0; dot && i < COUNT_OF(suffixes); i++)
        if (text_starts_with(dot, suffixes[i]) && !strstr(dot, ".part.") && !strstr(dot, ".cold"))
            return dot - name;
    return strlen(name);
}

void image_each_function_named(struct image *image, const char *name, symbol_visitor *visit, void *context)
{
    struct symbol_table *table = table_of(image, source_of_name(name));
    struct buffer original = {0};
    struct buffer scratch = {0};
    for (size_t i = 0; table && i < table->symbols.count; i++) {
        const char *whole = symbol_table_name(table, &table->symbols.items[i]);
        original.size = 0;
        buffer_put(&original, whole, length_of_original(whole));
        struct symbol symbol;
        if ((strcmp(whole, name) == 0 || symbol_is_called(buffer_string(&original), name, &scratch)) &&
            describe(image, table, &table->symbols.items[i], &symbol))
            visit(context, &symbol);
    }
    buffer_free(&original);
    buffer_free(&scratch);
}

bool image_add_symbol(struct image *image, const struct symbol *symbol)
{
    return added_names_add(&image->state->added, symbol->start, symbol->size, bytes_of_string(symbol->name));
}

struct added_names *image_added_names(struct image *image)
{
    return &image->state->added;
}

void image_set_expire_jit_names(struct image_set *set)
{
    VEC_EACH (image, &set->images)
        if (*image)
            (*image)->has_current_names = false;
}
