/* Names PLT stubs by decoding which GOT slot each one jumps through, and finding that slot's relocation.
 * Counting entries instead goes wrong with BTI, pointer authentication, IBT, Thumb stubs and ifuncs. */
#include "arch/instruction.h"
#include "base/macros.h" /* HOT FILE: the build compiles it for speed. */
#include "base/map.h"
#include "decode/elf/symbol_table.h"

#include <elf.h>

enum {
    MAX_STUB_NAME = 1 << 16
};

struct plt_reader {
    struct symbol_table *table;
    const struct elf_file *file;
    struct map symbol_of_slot; /* an index in .dynsym */
    bool has_stub;             /* whether the table's last symbol is a stub of this section */
    bool failed;
};

static void read_relocations(struct plt_reader *reader, const struct elf_section *section)
{
    const size_t word = reader->file->is_64_bit ? 8 : 4;
    for (struct cursor cursor = cursor_over(section->bytes); cursor_left(&cursor) && !reader->failed;) {
        const uint64_t slot = cursor_uint(&cursor, word);
        const uint64_t info = cursor_uint(&cursor, word);
        const uint32_t symbol = word == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
        cursor_skip(&cursor, section->has_addends ? word : 0);
        const bool is_wanted = section == &reader->file->sections[SECTION_PLT_RELOCATIONS] ||
                               ELF64_R_TYPE(info) == reader->file->arch->got_relocation;
        if (symbol && is_wanted)
            reader->failed = !map_set(&reader->symbol_of_slot, slot, symbol);
    }
}

static const char *name_of_slot(const struct plt_reader *reader, uint64_t slot)
{
    const struct elf_file *file = reader->file;
    struct cursor symbols = cursor_over(file->sections[SECTION_DYNSYM].bytes);
    struct elf_symbol symbol;
    cursor_array(&symbols, map_get(&reader->symbol_of_slot, slot),
                 file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
    elf_symbol_read(&symbols, file->is_64_bit, &symbol);
    struct cursor name = cursor_at(file->sections[SECTION_DYNSTR].bytes, symbol.name);
    return cursor_string(&name);
}

/* A stub reaches to the next one. One without a symbol, such as the header, is just "@plt". */
static void add_stub(struct plt_reader *reader, const char *name, uint64_t address, uint64_t size)
{
    struct symbol_table *table = reader->table;
    if (reader->has_stub) {
        struct table_symbol *last = &table->symbols.items[table->symbols.count - 1];
        last->size = MIN_OF(address - last->address, MAX_SYMBOL_SIZE);
    }
    const struct table_symbol stub = {.address = address,
                                      .name = table->own_strings.size,
                                      .size = MIN_OF(size, MAX_SYMBOL_SIZE),
                                      .rank = RANK_GLOBAL,
                                      .strings = MAX_STRING_TABLES};
    buffer_put(&table->own_strings, name, strnlen(name, MAX_STUB_NAME));
    buffer_put(&table->own_strings, "@plt", sizeof "@plt");
    reader->has_stub = VEC_PUSH(&table->symbols, stub);
    reader->failed |= !reader->has_stub || table->own_strings.size > MAX_OWN_STRINGS;
}

static void read_stubs(struct plt_reader *reader, const struct elf_section *section)
{
    const struct arch *arch = reader->file->arch;
    const struct code code = {section->bytes, section->address};
    reader->has_stub = false;
    for (size_t at = 0; at < section->bytes.size && !reader->failed;) {
        uint64_t slot;
        const unsigned size = arch->decode_plt_stub(&code, code.address + at, &slot);
        if (size || at == 0)
            add_stub(reader, size ? name_of_slot(reader, slot) : "", code.address + at, code.bytes.size - at);
        at += align_up(MAX_OF(size, 1), arch->plt_alignment);
    }
}

bool elf_file_is_in_plt(const struct elf_file *file, uint64_t address)
{
    bool is_inside = false;
    for (enum section_name name = SECTION_PLT; name <= SECTION_PLT_GOT; name++)
        is_inside |= address - file->sections[name].address < file->sections[name].bytes.size;
    return is_inside;
}

bool symbol_table_add_plt(struct symbol_table *table, const struct elf_file *file)
{
    struct plt_reader reader = {.table = table, .file = file};
    if (file->is_relocatable || !file->arch->decode_plt_stub)
        return true;
    read_relocations(&reader, &file->sections[SECTION_PLT_RELOCATIONS]);
    if (file->sections[SECTION_PLT_GOT].bytes.size)
        read_relocations(&reader, &file->sections[SECTION_RELOCATIONS]);
    for (enum section_name name = SECTION_PLT; name <= SECTION_PLT_GOT; name++)
        read_stubs(&reader, &file->sections[name]);
    map_free(&reader.symbol_of_slot);
    return !reader.failed;
}
