/* The functions of one image, sorted by virtual address, in 16 bytes each. Names stay where they are in the
 * files, and are not touched until a look-up returns them. */
#pragma once

#include "base/address_directory.h"
#include "decode/elf/elf_file.h"

enum symbol_rank {
    RANK_LABEL, /* without a type */
    RANK_LOCAL,
    RANK_WEAK,
    RANK_GLOBAL,
};

enum {
    MAX_SYMBOL_SIZE = (1 << 27) - 1,
    MAX_STRING_TABLES = 3,
    MAX_OWN_STRINGS = 256 << 20
};

struct table_symbol {
    uint64_t address;
    uint32_t name; /* an offset in its string table */
    uint32_t size : 27;
    uint32_t size_is_inferred : 1; /* it reaches to the next symbol or the end of its section */
    uint32_t rank : 2;
    uint32_t strings : 2; /* MAX_STRING_TABLES for the table's own */
};

struct symbol_table {
    VEC(struct table_symbol) symbols;
    struct address_directory directory;
    size_t look_back; /* how many symbols before an address may cover it */
    struct bytes strings[MAX_STRING_TABLES];
    size_t string_table_count;
    bool has_all_symbols; /* the first string table is that of a .symtab */
    struct buffer own_strings;
    struct buffer last_name; /* of a look-up that had to drop a version */
};

/* One entry of .symtab or .dynsym. */
struct elf_symbol {
    uint32_t name;
    uint8_t info;
    uint16_t section;
    uint64_t value;
    uint64_t size;
};

/* Reads the next entry, or gives false at the end. */
static inline bool elf_symbol_read(struct cursor *cursor, bool is_64_bit, struct elf_symbol *symbol)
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

/* A symbol's value, without the Thumb bit. */
uint64_t elf_symbol_code_address(const struct elf_file *file, const struct elf_symbol *symbol);

bool elf_file_is_in_plt(const struct elf_file *file, uint64_t address);

/* Building: these give false when memory runs out. `symbols` is SECTION_SYMTAB or SECTION_DYNSYM, and
 * `bias` is added to their addresses. */
bool symbol_table_add_section(struct symbol_table *table, const struct elf_file *file,
                              enum section_name symbols, uint64_t bias);
/* Renames the local functions, from index `first` on, whose names others have too: "name [file.c]". */
bool symbol_table_mark_namesakes(struct symbol_table *table, const struct elf_file *file, size_t first);
bool symbol_table_add_plt(struct symbol_table *table, const struct elf_file *file);
bool symbol_table_finish(struct symbol_table *table);
/* Frees the table too, which may be NULL. */
void symbol_table_free(struct symbol_table *table);

/* The best name among the innermost symbols around `address`, or NULL. */
const struct table_symbol *symbol_table_find(const struct symbol_table *table, uint64_t address);
/* A symbol's name without a version such as @@GLIBC_2.17, valid until the next call. */
const char *symbol_table_name(struct symbol_table *table, const struct table_symbol *symbol);
/* The same, followed by the names of the functions that the linker folded into this one. */
const char *symbol_table_name_with_aliases(struct symbol_table *table, const struct table_symbol *symbol);
/* With its version. */
const char *symbol_table_raw_name(const struct symbol_table *table, const struct table_symbol *symbol);

/* Orders two names of one function: above 0 when the first is the better to show. */
int compare_aliases(const char *a, enum symbol_rank a_rank, const char *b, enum symbol_rank b_rank);
/* A stable radix sort. False when memory runs out. */
bool sort_symbols(struct table_symbol *symbols, size_t count);
/* How many of the sorted symbols start at or before `address`. */
size_t count_symbols_up_to(const struct table_symbol *symbols, size_t count, uint64_t address);
