/* Keeps names and functions one to one. Static functions that share a name get their source files, and
 * functions that a linker has folded into one get each other's names. */
#include "base/file.h" /* HOT FILE: the build compiles it for speed. */
#include "base/macros.h"
#include "base/map.h"
#include "base/parse.h"
#include "decode/elf/symbol_table.h"
#include "decode/elf/symbols.h"

#include <inttypes.h>

enum {
    MAX_SHOWN_ALIASES = 3
};

static uint64_t hash_of_name(const struct symbol_table *table, const struct table_symbol *symbol)
{
    return hash_bytes(bytes_of_string(symbol_table_raw_name(table, symbol)));
}

/* Only local names can repeat, so the others are merely looked up. */
static bool find_repeated_names(const struct symbol_table *table, size_t first, struct map *repeated)
{
    const struct table_symbol *symbols = table->symbols.items;
    struct map seen = {0};
    bool has_memory = true;
    for (size_t i = first; i < table->symbols.count && has_memory; i++) {
        const bool is_local = symbols[i].rank == RANK_LOCAL;
        if (symbols[i].rank == RANK_LABEL || (!is_local && !seen.count))
            continue;
        const uint64_t key = hash_of_name(table, &symbols[i]);
        const uint32_t other = map_get(&seen, key);
        if (other && symbols[other - 1].address != symbols[i].address)
            has_memory = map_set(repeated, key, 1);
        else if (!other && is_local)
            has_memory = map_add(&seen, key, i + 1);
    }
    map_free(&seen);
    return has_memory;
}

/* `uses` counts each pair of name and file, since two files may have one name too. */
static bool add_file_to_name(struct symbol_table *table, struct table_symbol *symbol, const char *file,
                             struct map *uses)
{
    const uint64_t key = hash_pair(hash_of_name(table, symbol), hash_bytes(bytes_of_string(file)));
    const uint32_t use = map_get(uses, key) + 1;
    const char *name = symbol_table_raw_name(table, symbol);
    symbol->name = table->own_strings.size;
    symbol->strings = MAX_STRING_TABLES;
    buffer_printf(&table->own_strings, "%.*s [%s", (int)strcspn(name, "@"), name, file);
    if (use > 1 || !*file)
        buffer_printf(&table->own_strings, "%s#%" PRIu32, *file ? " " : "", use);
    buffer_put(&table->own_strings, "]", sizeof "]");
    return map_set(uses, key, use) && table->own_strings.size <= MAX_OWN_STRINGS;
}

bool symbol_table_mark_namesakes(struct symbol_table *table, const struct elf_file *file, size_t first)
{
    struct map repeated = {0};
    struct map uses = {0};
    bool has_memory = find_repeated_names(table, first, &repeated);
    struct cursor cursor = cursor_over(file->sections[SECTION_SYMTAB].bytes);
    const char *source = "";
    /* The table's symbols are still in the file's order, where each source's name comes before its own. */
    for (struct elf_symbol raw; has_memory && repeated.count && first < table->symbols.count &&
                                elf_symbol_read(&cursor, file->is_64_bit, &raw);) {
        struct table_symbol *symbol = &table->symbols.items[first];
        struct cursor name = cursor_at(file->sections[SECTION_STRTAB].bytes, raw.name);
        if (ELF64_ST_TYPE(raw.info) == STT_FILE) {
            source = file_base_name(cursor_string(&name));
        } else if (raw.name == symbol->name && ELF64_ST_TYPE(raw.info) != STT_OBJECT) {
            first++;
            if (symbol->rank == RANK_LOCAL && map_get(&repeated, hash_of_name(table, symbol)))
                has_memory = add_file_to_name(table, symbol, source, &uses);
        }
    }
    map_free(&repeated);
    map_free(&uses);
    return has_memory;
}

static bool is_mangled(const char *name)
{
    return text_starts_with(name, "_Z") || text_starts_with(name, "_R");
}

/* C++ gives a constructor or destructor two names, which differ in one digit. */
static bool are_variants(const char *a, const char *b)
{
    size_t at = 0;
    while (a[at] && a[at] == b[at])
        at++;
    return at && a[at] && b[at] && strchr("CD", a[at - 1]) && strcmp(a + at + 1, b + at + 1) == 0;
}

/* Whether the name is one that a programmer or a library gives on purpose to another function's code. */
static bool may_be_deliberate(const struct symbol_table *table, const struct table_symbol *symbol)
{
    const char *name = symbol_table_raw_name(table, symbol);
    if (symbol->rank == RANK_LABEL || symbol->size_is_inferred || strchr(name, '@'))
        return true;
    return !is_mangled(name) && (*name == '_' || symbol->rank == RANK_WEAK || !table->has_all_symbols);
}

static bool was_folded(const struct symbol_table *table, const struct table_symbol *shown,
                       const struct table_symbol *other)
{
    const char *a = symbol_table_raw_name(table, shown);
    const char *b = symbol_table_raw_name(table, other);
    /* The exported names repeat those of the full table. */
    if (other->size != shown->size || may_be_deliberate(table, other) ||
        (table->has_all_symbols && other->strings == 1))
        return false;
    const char *longer = strlen(a) > strlen(b) ? a : b;
    const char *shorter = longer == a ? b : a;
    const bool is_derived = text_starts_with(longer, shorter) && strchr(". ", longer[strlen(shorter)]);
    return !is_derived && !(is_mangled(a) && are_variants(a, b));
}

const char *symbol_table_name_with_aliases(struct symbol_table *table, const struct table_symbol *symbol)
{
    const struct table_symbol *const end = table->symbols.items + table->symbols.count;
    const struct table_symbol *other = symbol;
    while (other > table->symbols.items && other[-1].address == symbol->address)
        other--;
    struct buffer *name = &table->last_name;
    size_t count = 0;
    for (; other < end && other->address == symbol->address; other++) {
        if (other == symbol || may_be_deliberate(table, symbol) || !was_folded(table, symbol, other))
            continue;
        if (!count) {
            name->size = 0;
            buffer_printf(name, "%s", symbol_table_raw_name(table, symbol));
        }
        if (++count <= MAX_SHOWN_ALIASES)
            buffer_printf(name, ALIAS_MARK "%s]", symbol_table_raw_name(table, other));
    }
    if (count > MAX_SHOWN_ALIASES)
        buffer_printf(name, ALIAS_MARK "%zu more]", count - MAX_SHOWN_ALIASES);
    return count ? buffer_string(name) : symbol_table_name(table, symbol);
}
