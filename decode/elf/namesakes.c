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

/* Finds the name's end as it goes, a word at a time, since this runs for every function of a file. */
static inline uint64_t hash_of_name(struct bytes strings, const struct table_symbol *symbol)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    struct cursor cursor = cursor_at(strings, symbol->name);
    for (uint64_t hash = 0;;) {
        const uint64_t word = cursor_left(&cursor) >= sizeof word
                                  ? cursor_u64(&cursor)
                                  : cursor_uint(&cursor, cursor_left(&cursor));
        const uint64_t zeros = (word - ones) & ~word & ones << 7;
        /* This keeps the bytes before the first zero, or all of them. */
        hash = hash_pair(hash, word & (zeros ^ (zeros - 1)));
        if (zeros)
            return hash;
    }
}

struct namesake {
    uint32_t first : 31;      /* the index of the first local symbol with this one's name */
    uint32_t is_repeated : 1; /* set for that first one */
};

/* Only local names can repeat, so the others are merely looked up. */
static bool find_namesakes(struct bytes strings, const struct table_symbol *symbols, size_t count,
                           struct namesake *namesakes)
{
    size_t locals = 0;
    for (size_t i = 0; i < count; i++)
        locals += symbols[i].rank == RANK_LOCAL;
    struct map seen = {0};
    bool has_memory = map_reserve(&seen, locals);
    for (size_t i = 0; i < count && has_memory; i++) {
        const bool is_local = symbols[i].rank == RANK_LOCAL;
        namesakes[i] = (struct namesake){.first = i};
        if (symbols[i].rank == RANK_LABEL || (!is_local && !seen.count))
            continue;
        const uint64_t key = hash_of_name(strings, &symbols[i]);
        const uint32_t other = map_get(&seen, key);
        if (other) {
            namesakes[i].first = other - 1;
            namesakes[other - 1].is_repeated |= symbols[other - 1].address != symbols[i].address;
        } else if (is_local) {
            has_memory = map_add(&seen, key, i + 1);
        }
    }
    map_free(&seen);
    return has_memory;
}

/* `uses` counts each pair of name and file, since two files may have one name too. */
static bool add_file_to_name(struct symbol_table *table, struct table_symbol *symbol, const char *file,
                             struct map *uses)
{
    const uint64_t key =
        hash_pair(hash_of_name(table->strings[symbol->strings], symbol), hash_bytes(bytes_of_string(file)));
    const uint32_t use = map_get(uses, key) + 1;
    const char *name = symbol_table_raw_name(table, symbol);
    symbol->name = table->own_strings.size;
    symbol->strings = MAX_STRING_TABLES;
    buffer_put(&table->own_strings, name, strcspn(name, "@"));
    buffer_text(&table->own_strings, " [");
    buffer_text(&table->own_strings, file);
    if (use > 1 || !*file)
        buffer_printf(&table->own_strings, "%s#%" PRIu32, *file ? " " : "", use);
    buffer_put(&table->own_strings, "]", sizeof "]");
    return map_set(uses, key, use) && table->own_strings.size <= MAX_OWN_STRINGS;
}

bool symbol_table_mark_namesakes(struct symbol_table *table, const struct elf_file *file, size_t first)
{
    struct table_symbol *symbols = table->symbols.items + first;
    const size_t count = table->symbols.count - first;
    struct namesake *namesakes = reallocarray(NULL, count + 1, sizeof *namesakes);
    struct map uses = {0};
    bool has_memory =
        namesakes && find_namesakes(file->sections[SECTION_STRTAB].bytes, symbols, count, namesakes);
    struct cursor cursor = cursor_over(file->sections[SECTION_SYMTAB].bytes);
    uint32_t source = 0;
    /* The table's symbols are still in the file's order, where each source's name comes before its own. */
    struct elf_symbol raw;
    for (size_t i = 0; has_memory && i < count && elf_symbol_read(&cursor, file->is_64_bit, &raw);) {
        if (ELF64_ST_TYPE(raw.info) == STT_FILE)
            source = raw.name;
        if (raw.name != symbols[i].name || ELF64_ST_TYPE(raw.info) == STT_FILE ||
            ELF64_ST_TYPE(raw.info) == STT_OBJECT)
            continue;
        if (symbols[i].rank == RANK_LOCAL && namesakes[namesakes[i].first].is_repeated) {
            struct cursor name = cursor_at(file->sections[SECTION_STRTAB].bytes, source);
            has_memory = add_file_to_name(table, &symbols[i],
                                          source ? file_base_name(cursor_string(&name)) : "", &uses);
        }
        i++;
    }
    free(namesakes);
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
            buffer_text(name, symbol_table_raw_name(table, symbol));
        }
        if (++count <= MAX_SHOWN_ALIASES)
            buffer_printf(name, ALIAS_MARK "%s]", symbol_table_raw_name(table, other));
    }
    if (count > MAX_SHOWN_ALIASES)
        buffer_printf(name, ALIAS_MARK "%zu more]", count - MAX_SHOWN_ALIASES);
    return count ? buffer_string(name) : symbol_table_name(table, symbol);
}
