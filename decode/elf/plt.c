/* Names PLT stubs by decoding which GOT slot each one jumps through, and finding that slot's relocation.
 * Counting entries instead goes wrong with BTI, pointer authentication, IBT, Thumb stubs and ifuncs. */
#include "base/macros.h" /* HOT FILE: the build compiles it for speed. */
#include "base/map.h"
#include "decode/elf/symbol_table.h"

#include <elf.h>

enum {
    MAX_STUB_NAME = 4096,
    MAX_STUB_NAMES = 64 << 20
};

struct plt_reader {
    struct symbol_table *table;
    const struct elf_file *file;
    struct map symbol_of_slot; /* an index in .dynsym */
    bool has_stub;             /* whether the table's last symbol is a stub of this section */
    bool failed;
};

struct stub {
    size_t size; /* of the instructions that were recognised; 0 for none */
    uint64_t slot;
};

static struct stub decode_arm64(struct cursor code, uint64_t address)
{
    const uint32_t bti_c = 0xd503245f;
    const size_t start = code.at;
    uint32_t adrp = cursor_u32(&code);
    if (adrp == bti_c) {
        adrp = cursor_u32(&code);
        address += 4;
    }
    const uint32_t load = cursor_u32(&code);
    /* adrp x16, PAGE; ldr x17, [x16, #OFFSET] */
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return (struct stub){0};
    const uint64_t pages = sign_extend(bit_field(adrp, 5, 19) << 2 | bit_field(adrp, 29, 2), 21);
    return (struct stub){code.at - start,
                         (address & ~UINT64_C(0xfff)) + (pages << 12) + bit_field(load, 10, 12) * 8};
}

static uint32_t arm_immediate(uint32_t instruction)
{
    const uint32_t value = instruction & 0xff;
    const unsigned rotation = bit_field(instruction, 8, 4) * 2;
    return value >> rotation | value << (-rotation & 31);
}

static struct stub decode_arm(struct cursor code, uint64_t address)
{
    const size_t start = code.at;
    uint32_t instruction = cursor_u32(&code);
    if ((instruction & 0xffff) == 0x4778) { /* bx pc, for Thumb callers */
        instruction = cursor_u32(&code);
        address += 4;
    }
    if ((instruction & 0xfffff000) != 0xe28fc000) /* add ip, pc, #N */
        return (struct stub){0};
    uint32_t slot = address + 8 + arm_immediate(instruction);
    while (((instruction = cursor_u32(&code)) & 0xfffff000) == 0xe28cc000) /* add ip, ip, #N */
        slot += arm_immediate(instruction);
    if ((instruction & 0xfffff000) != 0xe5bcf000) /* ldr pc, [ip, #N]! */
        return (struct stub){code.at - start - 4, 0};
    return (struct stub){code.at - start, (uint32_t)(slot + (instruction & 0xfff))};
}

static struct stub decode_x86_64(struct cursor code, uint64_t address)
{
    const uint32_t endbr64 = 0xfa1e0ff3;
    const size_t start = code.at;
    struct cursor after_endbr = code;
    if (cursor_u32(&after_endbr) == endbr64)
        code = after_endbr;
    if (cursor_peek(&code) == 0xf2) /* bnd */
        cursor_skip(&code, 1);
    if (cursor_u16(&code) != 0x25ff) /* jmp *N(%rip) */
        return (struct stub){0};
    const int64_t distance = sign_extend(cursor_u32(&code), 32);
    return (struct stub){code.at - start, address + (code.at - start) + distance};
}

static void read_relocations(struct plt_reader *reader, const struct elf_section *section)
{
    const size_t word = reader->file->is_64_bit ? 8 : 4;
    for (struct cursor cursor = cursor_over(section->bytes); cursor_left(&cursor) && !reader->failed;) {
        const uint64_t slot = cursor_uint(&cursor, word);
        const uint64_t info = cursor_uint(&cursor, word);
        const uint32_t symbol = word == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
        cursor_skip(&cursor, section->has_addends ? word : 0);
        const bool is_wanted = section == &reader->file->sections[SECTION_PLT_RELOCATIONS] ||
                               ELF64_R_TYPE(info) == R_X86_64_GLOB_DAT;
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
    reader->failed |= !reader->has_stub || table->own_strings.size > MAX_STUB_NAMES;
}

static void read_stubs(struct plt_reader *reader, const struct elf_section *section)
{
    const enum arch_id arch = reader->file->arch->id;
    const size_t step = arch == ARCH_X86_64 ? 8 : 4;
    reader->has_stub = false;
    for (size_t at = 0; at < section->bytes.size && !reader->failed;) {
        const struct cursor code = cursor_at(section->bytes, at);
        const uint64_t address = section->address + at;
        const struct stub stub = arch == ARCH_ARM64 ? decode_arm64(code, address)
                                 : arch == ARCH_ARM ? decode_arm(code, address)
                                                    : decode_x86_64(code, address);
        if (stub.size || at == 0)
            add_stub(reader, stub.size ? name_of_slot(reader, stub.slot) : "", address,
                     section->bytes.size - at);
        at += stub.size ? align_up(stub.size, step) : step;
    }
}

bool symbol_table_add_plt(struct symbol_table *table, const struct elf_file *file)
{
    struct plt_reader reader = {.table = table, .file = file};
    const enum arch_id arch = file->arch->id;
    if (file->is_relocatable || (arch != ARCH_ARM64 && arch != ARCH_ARM && arch != ARCH_X86_64))
        return true;
    read_relocations(&reader, &file->sections[SECTION_PLT_RELOCATIONS]);
    if (file->sections[SECTION_PLT_GOT].bytes.size)
        read_relocations(&reader, &file->sections[SECTION_RELOCATIONS]);
    for (enum section_name name = SECTION_PLT; name <= SECTION_PLT_GOT; name++)
        read_stubs(&reader, &file->sections[name]);
    map_free(&reader.symbol_of_slot);
    return !reader.failed;
}
