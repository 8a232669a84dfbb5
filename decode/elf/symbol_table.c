#include "decode/elf/symbol_table.h" /* HOT FILE: the build compiles it for speed. */

#include "arch/frames.h"
#include "base/macros.h"
#include "base/parse.h"

enum {
    /* How many symbols may lie inside another and still let a look-up reach the outer one. */
    MAX_NESTED = 64,
    MAX_ALIASES = 256,
    MOST_DIGIT_BITS = 13,
};

uint64_t elf_symbol_code_address(const struct elf_file *file, const struct elf_symbol *symbol)
{
    return file->arch->frames ? without_mode(file->arch->frames, symbol->value) : symbol->value;
}

bool elf_file_find_export(const struct elf_file *file, const char *name, uint64_t *address)
{
    const struct bytes wanted = {(const uint8_t *)name, strlen(name) + 1};
    struct cursor symbols = cursor_over(file->sections[SECTION_DYNSYM].bytes);
    for (struct elf_symbol symbol; elf_symbol_read(&symbols, file->is_64_bit, &symbol);) {
        struct cursor text = cursor_at(file->sections[SECTION_DYNSTR].bytes, symbol.name);
        if (symbol.section != SHN_UNDEF && bytes_equal(cursor_bytes(&text, wanted.size), wanted)) {
            *address = symbol.value;
            return true;
        }
    }
    return false;
}

/* Arm's mapping symbols ($x, $d.1) and the assembler's own labels name no function. */
static bool is_marker(struct bytes strings, uint32_t name)
{
    struct cursor cursor = cursor_at(strings, name);
    const uint8_t first = cursor_u8(&cursor);
    return first == '$' || first == '\0' || (first == '.' && cursor_u8(&cursor) == 'L');
}

static enum symbol_rank rank_of(uint8_t info)
{
    /* Bindings come in no order, so a branch on them would mostly be mispredicted. */
    const enum symbol_rank rank =
        RANK_GLOBAL - (ELF64_ST_BIND(info) == STB_WEAK) - 2 * (ELF64_ST_BIND(info) == STB_LOCAL);
    return ELF64_ST_TYPE(info) == STT_NOTYPE ? RANK_LABEL : rank;
}

static struct table_symbol symbol_of(const struct elf_symbol *raw, uint64_t address, uint64_t size)
{
    return (struct table_symbol){.address = address,
                                 .name = raw->name,
                                 .size = MIN_OF(size, MAX_SYMBOL_SIZE),
                                 .size_is_inferred = !raw->size,
                                 .rank = rank_of(raw->info)};
}

/* False for what is not a function. */
static __attribute__((noinline)) bool convert(const struct elf_file *file, struct elf_symbol raw,
                                              struct bytes strings, struct table_symbol *symbol)
{
    const unsigned type = ELF64_ST_TYPE(raw.info);
    const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
    if (raw.section == SHN_UNDEF || !raw.name || (!is_function && type != STT_NOTYPE))
        return false;
    const struct elf_code_section *section = elf_file_code_section(file, raw.section);
    if (!section && (!is_function || !raw.size || file->is_relocatable))
        return false;
    if (!is_function && is_marker(strings, raw.name))
        return false;
    uint64_t address = elf_symbol_code_address(file, &raw);
    if (file->is_relocatable)
        address += section->address;
    if (!raw.size && address - section->address >= section->size)
        return false;
    *symbol = symbol_of(&raw, address, raw.size ? raw.size : section->size - (address - section->address));
    return true;
}

/* Gives the end of those that it has put at `next`. Most are functions with a size, whose section does not
 * matter. */
static inline __attribute__((always_inline)) struct table_symbol *
convert_all(const struct elf_file *file, struct cursor cursor, struct bytes strings, bool is_64_bit,
            struct table_symbol *next)
{
    const uint64_t address_mask = elf_symbol_code_address(file, &(struct elf_symbol){.value = UINT64_MAX});
    const bool is_linked = !file->is_relocatable;
    for (struct elf_symbol raw; elf_symbol_read(&cursor, is_64_bit, &raw);)
        if (ELF64_ST_TYPE(raw.info) == STT_FUNC && raw.size && raw.name && raw.section != SHN_UNDEF &&
            is_linked)
            *next++ = symbol_of(&raw, raw.value & address_mask, raw.size);
        else if (ELF64_ST_TYPE(raw.info) != STT_OBJECT)
            next += convert(file, raw, strings, next);
    return next;
}

bool symbol_table_add_section(struct symbol_table *table, const struct elf_file *file,
                              enum section_name symbols, uint64_t bias)
{
    const struct bytes strings =
        file->sections[symbols == SECTION_SYMTAB ? SECTION_STRTAB : SECTION_DYNSTR].bytes;
    struct cursor cursor = cursor_over(file->sections[symbols].bytes);
    const size_t entry_size = file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    if (cursor.size < entry_size || table->string_table_count == MAX_STRING_TABLES)
        return true;
    if (!VEC_RESERVE(&table->symbols, cursor.size / entry_size))
        return false;
    const size_t first = table->symbols.count;
    struct table_symbol *next = table->symbols.items + first;
    struct table_symbol *const end = file->is_64_bit ? convert_all(file, cursor, strings, true, next)
                                                     : convert_all(file, cursor, strings, false, next);
    for (; (bias || table->string_table_count) && next < end; next++) {
        next->address += bias;
        next->strings = table->string_table_count;
    }
    table->symbols.count = end - table->symbols.items;
    table->strings[table->string_table_count++] = strings;
    table->has_all_symbols |= symbols == SECTION_SYMTAB;
    return symbols != SECTION_SYMTAB || symbol_table_mark_namesakes(table, file, first);
}

/* `places` has room for a count of each digit. */
static void sort_by_digit(const struct table_symbol *from, struct table_symbol *to, size_t count,
                          unsigned shift, unsigned bits, uint32_t *places)
{
    const size_t mask = BIT(bits) - 1;
    memset(places, 0, (mask + 1) * sizeof *places);
    for (size_t i = 0; i < count; i++)
        places[from[i].address >> shift & mask]++;
    for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
        total += places[digit];
        places[digit] = total - places[digit];
    }
    for (size_t i = 0; i < count; i++)
        to[places[from[i].address >> shift & mask]++] = from[i];
}

bool sort_symbols(struct table_symbol *symbols, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= symbols[i].address ^ symbols[0].address;
    if (!differing)
        return true;
    /* An even number of passes leaves the symbols where they were. */
    const unsigned low = __builtin_ctzll(differing);
    const unsigned width = 64 - __builtin_clzll(differing) - low;
    const unsigned most_bits = MIN_OF(64 - __builtin_clzll(count), MOST_DIGIT_BITS);
    const unsigned pairs = (width + 2 * most_bits - 1) / (2 * most_bits);
    const unsigned bits = (width + 2 * pairs - 1) / (2 * pairs);
    struct table_symbol *spare = count < UINT32_MAX ? reallocarray(NULL, count, sizeof *spare) : NULL;
    uint32_t *places = malloc(BIT(bits) * sizeof *places);
    const bool has_memory = spare && places;
    for (unsigned shift = low; has_memory && shift < low + width; shift += 2 * bits) {
        sort_by_digit(symbols, spare, count, shift, bits, places);
        sort_by_digit(spare, symbols, count, MIN_OF(shift + bits, 63), bits, places);
    }
    free(spare);
    free(places);
    return has_memory;
}

/* A symbol without a size ends at the next one. Inside a function that has a size it is a mere label. */
static void infer_sizes(struct symbol_table *table)
{
    struct table_symbol *symbols = table->symbols.items;
    const size_t count = table->symbols.count;
    uint64_t covered_to = 0;
    size_t kept = 0;
    for (size_t i = 0, next = 0; i < count; i++) {
        struct table_symbol symbol = symbols[i];
        if (!symbol.size_is_inferred) {
            covered_to = MAX_OF(covered_to, symbol.address + symbol.size);
            symbols[kept++] = symbol;
            continue;
        }
        for (next = MAX_OF(next, i); next < count && symbols[next].address == symbol.address; next++)
            if (!symbols[next].size_is_inferred)
                covered_to = MAX_OF(covered_to, symbol.address + symbols[next].size);
        if (next < count && symbols[next].address - symbol.address < symbol.size)
            symbol.size = symbols[next].address - symbol.address;
        if (symbol.address >= covered_to)
            symbols[kept++] = symbol;
    }
    table->symbols.count = kept;
}

/* The most symbols that lie between an address and the start of the nearest one around it. */
static size_t deepest_nesting(const struct table_symbol *symbols, size_t count)
{
    uint64_t covered_to = 0;
    size_t outer = 0;
    size_t deepest = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t end = symbols[i].address + symbols[i].size;
        outer = end >= covered_to ? i : outer;
        covered_to = MAX_OF(covered_to, end);
        deepest = MAX_OF(deepest, i - outer);
    }
    return deepest;
}

static void prepare_searches(struct symbol_table *table)
{
    const struct table_symbol *symbols = table->symbols.items;
    const size_t count = table->symbols.count;
    const size_t nesting = deepest_nesting(symbols, count);
    table->look_back = MIN_OF(nesting + 1, MAX_NESTED);
    struct address_directory directory;
    if (!count || !address_directory_begin(&directory, symbols[0].address, symbols[count - 1].address, count))
        return;
    for (size_t i = 0; i < count; i++)
        address_directory_add(&directory, i, symbols[i].address);
    address_directory_finish(&directory);
    table->directory = directory;
}

bool symbol_table_finish(struct symbol_table *table)
{
    if (table->own_strings.failed || !sort_symbols(table->symbols.items, table->symbols.count))
        return false;
    infer_sizes(table);
    prepare_searches(table);
    return true;
}

void symbol_table_free(struct symbol_table *table)
{
    if (!table)
        return;
    VEC_FREE(&table->symbols);
    address_directory_free(&table->directory);
    buffer_free(&table->own_strings);
    buffer_free(&table->last_name);
    free(table);
}

const char *symbol_table_raw_name(const struct symbol_table *table, const struct table_symbol *symbol)
{
    const bool is_own = symbol->strings == MAX_STRING_TABLES;
    const struct bytes strings = is_own ? buffer_bytes(&table->own_strings) : table->strings[symbol->strings];
    /* In a table that ends as it should, no name needs to be searched for its end. */
    if (symbol->name < strings.size && !strings.data[strings.size - 1])
        return (const char *)strings.data + symbol->name;
    struct cursor cursor = cursor_at(strings, symbol->name);
    return cursor_string(&cursor);
}

const char *symbol_table_name(struct symbol_table *table, const struct table_symbol *symbol)
{
    const char *name = symbol_table_raw_name(table, symbol);
    /* Only a .symtab has versions in its names. */
    const char *version = table->has_all_symbols && !symbol->strings ? strchr(name, '@') : NULL;
    if (!version || version == name)
        return name;
    table->last_name.size = 0;
    buffer_put(&table->last_name, name, version - name);
    return buffer_string(&table->last_name);
}

/* The name that a programmer would call: malloc rather than __libc_malloc, and read, though it is weak,
 * rather than __read. */
int compare_aliases(const char *a, enum symbol_rank a_rank, const char *b, enum symbol_rank b_rank)
{
    const size_t a_underscores = strspn(a, "_");
    const size_t b_underscores = strspn(b, "_");
    const size_t a_length = strcspn(a, "@");
    const size_t b_length = strcspn(b, "@");
    const int orders[] = {
        COMPARE(a_rank != RANK_LABEL, b_rank != RANK_LABEL),
        COMPARE(a_rank >= RANK_WEAK, b_rank >= RANK_WEAK),
        COMPARE(b_underscores, a_underscores),
        COMPARE(a_rank, b_rank),
        COMPARE(b_length, a_length),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return strcmp(b, a);
}

size_t count_symbols_up_to(const struct table_symbol *symbols, size_t count, uint64_t address)
{
    return UPPER_BOUND(i, count, symbols[i].address > address);
}

const struct table_symbol *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
    const struct table_symbol *symbols = table->symbols.items;
    if (!table->symbols.count)
        return NULL;
    const struct index_range near = address_directory_find(&table->directory, address, table->symbols.count);
    const size_t after = near.first + count_symbols_up_to(symbols + near.first, near.count, address);
    const struct table_symbol *best = NULL;
    for (size_t back = 1; back <= MIN_OF(after, best ? MAX_ALIASES : table->look_back); back++) {
        const struct table_symbol *symbol = &symbols[after - back];
        if (best && symbol->address != best->address)
            break;
        if (address - symbol->address < symbol->size &&
            (!best || compare_aliases(symbol_table_raw_name(table, symbol), symbol->rank,
                                      symbol_table_raw_name(table, best), best->rank) > 0))
            best = symbol;
    }
    return best;
}
