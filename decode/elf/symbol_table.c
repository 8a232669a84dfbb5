#include "decode/elf/symbol_table.h" /* HOT FILE: the build compiles it for speed. */

#include "arch/frames.h"
#include "base/macros.h"
#include "base/parse.h"

enum {
    /* How many symbols may lie inside another and still let a look-up reach the outer one. */
    MAX_NESTED = 64,
    MAX_ALIASES = 256,
};

bool elf_symbol_read(struct cursor *cursor, bool is_64_bit, struct elf_symbol *symbol)
{
    if (is_64_bit) {
        Elf64_Sym raw;
        cursor_copy(cursor, &raw, sizeof raw);
        *symbol = (struct elf_symbol){raw.st_name, raw.st_info, raw.st_shndx, raw.st_value, raw.st_size};
    } else {
        Elf32_Sym raw;
        cursor_copy(cursor, &raw, sizeof raw);
        *symbol = (struct elf_symbol){raw.st_name, raw.st_info, raw.st_shndx, raw.st_value, raw.st_size};
    }
    return !cursor->failed;
}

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
    if (ELF64_ST_TYPE(info) == STT_NOTYPE)
        return RANK_LABEL;
    if (ELF64_ST_BIND(info) == STB_LOCAL)
        return RANK_LOCAL;
    return ELF64_ST_BIND(info) == STB_WEAK ? RANK_WEAK : RANK_GLOBAL;
}

/* False for what is not a function. */
static bool convert(const struct elf_file *file, const struct elf_symbol *raw, struct bytes strings,
                    struct table_symbol *symbol)
{
    const unsigned type = ELF64_ST_TYPE(raw->info);
    const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
    if (raw->section == SHN_UNDEF || !raw->name || (!is_function && type != STT_NOTYPE))
        return false;
    const struct elf_code_section *section = elf_file_code_section(file, raw->section);
    if (!section && (!is_function || !raw->size || file->is_relocatable))
        return false;
    if (!is_function && is_marker(strings, raw->name))
        return false;
    uint64_t address = elf_symbol_code_address(file, raw);
    uint64_t size = raw->size;
    if (file->is_relocatable)
        address += section->address;
    if (!size && address - section->address >= section->size)
        return false;
    if (!size)
        size = section->size - (address - section->address);
    *symbol = (struct table_symbol){.address = address,
                                    .name = raw->name,
                                    .size = MIN_OF(size, MAX_SYMBOL_SIZE),
                                    .size_is_inferred = !raw->size,
                                    .rank = rank_of(raw->info)};
    return true;
}

bool symbol_table_add_section(struct symbol_table *table, const struct elf_file *file,
                              enum section_name symbols, uint64_t bias)
{
    const struct bytes strings =
        file->sections[symbols == SECTION_SYMTAB ? SECTION_STRTAB : SECTION_DYNSTR].bytes;
    struct cursor cursor = cursor_over(file->sections[symbols].bytes);
    if (!cursor.size || table->string_table_count == MAX_STRING_TABLES)
        return true;
    if (!VEC_RESERVE(&table->symbols,
                     cursor.size / (file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym))))
        return false;
    const size_t first = table->symbols.count;
    struct table_symbol symbol;
    for (struct elf_symbol raw; elf_symbol_read(&cursor, file->is_64_bit, &raw);)
        if (convert(file, &raw, strings, &symbol)) {
            symbol.address += bias;
            symbol.strings = table->string_table_count;
            table->symbols.items[table->symbols.count++] = symbol;
        }
    table->strings[table->string_table_count++] = strings;
    table->has_all_symbols |= symbols == SECTION_SYMTAB;
    return symbols != SECTION_SYMTAB || symbol_table_mark_namesakes(table, file, first);
}

static void sort_by_byte(const struct table_symbol *from, struct table_symbol *to, size_t count,
                         unsigned shift)
{
    size_t places[256] = {0};
    for (size_t i = 0; i < count; i++)
        places[from[i].address >> shift & 255]++;
    for (size_t digit = 0, total = 0; digit < COUNT_OF(places); digit++) {
        total += places[digit];
        places[digit] = total - places[digit];
    }
    for (size_t i = 0; i < count; i++)
        to[places[from[i].address >> shift & 255]++] = from[i];
}

bool sort_symbols(struct table_symbol *symbols, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= symbols[i].address ^ symbols[0].address;
    if (!differing)
        return true;
    struct table_symbol *spare = malloc(count * sizeof *spare);
    if (!spare)
        return false;
    bool is_in_spare = false;
    for (unsigned shift = __builtin_ctzll(differing); shift < 64 && differing >> shift; shift += 8) {
        sort_by_byte(is_in_spare ? spare : symbols, is_in_spare ? symbols : spare, count, shift);
        is_in_spare = !is_in_spare;
    }
    if (is_in_spare)
        memcpy(symbols, spare, count * sizeof *spare);
    free(spare);
    return true;
}

/* A symbol without a size ends at the next one. Inside a function that has a size it is a mere label. */
static void infer_sizes(struct symbol_table *table)
{
    struct table_symbol *symbols = table->symbols.items;
    const size_t count = table->symbols.count;
    uint64_t covered_to = 0;
    size_t kept = 0;
    for (size_t first = 0, next; first < count; first = next) {
        const uint64_t address = symbols[first].address;
        for (next = first; next < count && symbols[next].address == address; next++)
            if (!symbols[next].size_is_inferred)
                covered_to = MAX_OF(covered_to, address + symbols[next].size);
        for (size_t i = first; i < next; i++) {
            struct table_symbol symbol = symbols[i];
            if (symbol.size_is_inferred && next < count && symbols[next].address - address < symbol.size)
                symbol.size = symbols[next].address - address;
            if (!symbol.size_is_inferred || address >= covered_to)
                symbols[kept++] = symbol;
        }
    }
    table->symbols.count = kept;
}

bool symbol_table_finish(struct symbol_table *table)
{
    if (table->own_strings.failed || !sort_symbols(table->symbols.items, table->symbols.count))
        return false;
    infer_sizes(table);
    return true;
}

void symbol_table_free(struct symbol_table *table)
{
    if (!table)
        return;
    VEC_FREE(&table->symbols);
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
    const char *version = strchr(name, '@');
    if (!version || version == name || symbol->strings == MAX_STRING_TABLES)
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
    const size_t after = count_symbols_up_to(symbols, table->symbols.count, address);
    const struct table_symbol *best = NULL;
    for (size_t back = 1; back <= MIN_OF(after, best ? MAX_ALIASES : MAX_NESTED); back++) {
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
