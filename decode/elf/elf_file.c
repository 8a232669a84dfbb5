#include "decode/elf/elf_file.h"

#include "arch/frames.h"
#include "base/macros.h"
#include "base/map.h"
#include "base/parse.h"

static const struct {
    const char *name;
    enum section_name section;
} known_sections[] = {
    {".eh_frame", SECTION_EH_FRAME},       {".eh_frame_hdr", SECTION_EH_FRAME_HDR},
    {".debug_frame", SECTION_DEBUG_FRAME}, {".zdebug_frame", SECTION_DEBUG_FRAME},
    {".ARM.exidx", SECTION_ARM_EXIDX},     {".plt", SECTION_PLT},
    {".plt.sec", SECTION_PLT_SEC},         {".iplt", SECTION_IPLT},
    {".plt.got", SECTION_PLT_GOT},         {".rela.plt", SECTION_PLT_RELOCATIONS},
    {".rel.plt", SECTION_PLT_RELOCATIONS}, {".rela.dyn", SECTION_RELOCATIONS},
    {".rel.dyn", SECTION_RELOCATIONS},     {".symtab", SECTION_SYMTAB},
    {".strtab", SECTION_STRTAB},           {".dynsym", SECTION_DYNSYM},
    {".dynstr", SECTION_DYNSTR},           {".gnu_debuglink", SECTION_DEBUGLINK},
    {".gnu_debugdata", SECTION_DEBUGDATA}, {".debug_line", SECTION_DEBUG_LINE},
    {".zdebug_line", SECTION_DEBUG_LINE},  {".go.buildinfo", SECTION_GO_BUILD_INFO},
    {".gopclntab", SECTION_GO_FUNCTIONS},  {".data.rel.ro.gopclntab", SECTION_GO_FUNCTIONS},
    {".note.stapsdt", SECTION_USDT_NOTES}, {".stapsdt.base", SECTION_USDT_BASE},
};

static struct bytes slice(struct bytes whole, uint64_t offset, uint64_t size)
{
    struct cursor cursor = cursor_at(whole, offset);
    return cursor_bytes(&cursor, size);
}

Elf *libelf_open(struct bytes bytes)
{
    static const uint8_t magic[] = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3};
    if (bytes.size < sizeof(Elf64_Ehdr) || memcmp(bytes.data, magic, sizeof magic) != 0 ||
        bytes.data[EI_DATA] != ELFDATA2LSB)
        return NULL;
    /* elf_memory takes no const pointer, though reading writes through none. */
    const union {
        const uint8_t *readable;
        char *image;
    } start = {bytes.data};
    elf_version(EV_CURRENT);
    return elf_memory(start.image, bytes.size);
}

struct supplement_link debug_sup_read(struct bytes section)
{
    struct cursor cursor = cursor_at(section, 3); /* after the version, and a flag */
    const char *path = cursor_string(&cursor);
    return (struct supplement_link){path, cursor_bytes(&cursor, cursor_uleb(&cursor))};
}

static void read_notes(struct elf_file *file, struct bytes notes)
{
    if (!file->signature.size)
        file->signature = elf_notes_build_id(notes);
}

/* Where the kernel puts a module's next code section. It resizes the PLT, so what follows is unknown. */
static bool place_in_module(const GElf_Shdr *header, const char *name, uint64_t *next, uint64_t *address)
{
    if (strcmp(name, ".plt") == 0 && *next)
        *next = UINT64_MAX;
    if (*next == UINT64_MAX || text_starts_with(name, ".init") || strcmp(name, ".plt") == 0)
        return false;
    *address = align_up(*next, MAX_OF(header->sh_addralign, 1));
    *next = *address + header->sh_size;
    return true;
}

struct elf_section elf_section_of(const struct elf_file *file, const GElf_Shdr *header, const char *name)
{
    if (header->sh_type == SHT_NOBITS)
        return (struct elf_section){0};
    struct elf_section section = {.bytes = slice(file->bytes, header->sh_offset, header->sh_size),
                                  .address = header->sh_addr,
                                  .has_addends = header->sh_type == SHT_RELA};
    if (header->sh_flags & SHF_COMPRESSED)
        section.packing = PACKING_ELF;
    else if (text_starts_with(name, ".zdebug_"))
        section.packing = PACKING_GNU;
    return section;
}

static bool visit_sections(const struct elf_file *file, Elf *elf, section_visitor *visit, void *context)
{
    size_t names_index;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names_index) != 0 || !gelf_getshdr(elf_getscn(elf, names_index), &header))
        return true;
    const struct bytes names = slice(file->bytes, header.sh_offset, header.sh_size);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        struct cursor name = cursor_at(names, header.sh_name);
        if (!visit(context, elf_ndxscn(section), &header, cursor_string(&name)))
            return false;
    }
    return true;
}

bool elf_file_each_section(const struct elf_file *file, section_visitor *visit, void *context)
{
    Elf *elf = libelf_open(file->bytes);
    const bool finished = elf && visit_sections(file, elf, visit, context);
    elf_end(elf);
    return finished;
}

struct section_reader {
    struct elf_file *file;
    uint64_t module_end;
};

static bool read_section(void *context, size_t index, const GElf_Shdr *header, const char *name)
{
    struct section_reader *reader = context;
    struct elf_file *file = reader->file;
    const struct elf_section section = elf_section_of(file, header, name);
    if (strcmp(name, ".head.text") == 0 || (strcmp(name, ".text") == 0 && !file->text_address))
        file->text_address = header->sh_addr;
    if (header->sh_type == SHT_NOTE)
        read_notes(file, section.bytes);
    /* A supplementary file of DWARF 5 has its checksum in the place of a build ID. */
    if (strcmp(name, ".debug_sup") == 0 && !file->signature.size && !*debug_sup_read(section.bytes).path)
        file->signature = debug_sup_read(section.bytes).id;
    for (size_t i = 0; i < COUNT_OF(known_sections); i++)
        if (strcmp(name, known_sections[i].name) == 0 &&
            !file->sections[known_sections[i].section].bytes.size)
            file->sections[known_sections[i].section] = section;
    if (!(header->sh_flags & SHF_EXECINSTR))
        return true;
    struct elf_code_section code = {index, header->sh_addr, header->sh_size, section.bytes};
    file->has_code |= header->sh_type != SHT_NOBITS;
    if (strcmp(name, ".text") == 0 && !file->is_relocatable)
        file->text = code;
    if (file->is_relocatable && !place_in_module(header, name, &reader->module_end, &code.address))
        return true;
    return VEC_PUSH(&file->code_sections, code);
}

static void use_segment_as(struct elf_file *file, enum section_name name, const GElf_Phdr *header)
{
    if (file->has_code && !file->sections[name].bytes.size)
        file->sections[name] = (struct elf_section){
            .bytes = slice(file->bytes, header->p_offset, header->p_filesz), .address = header->p_vaddr};
}

static bool read_segments(struct elf_file *file, Elf *elf)
{
    size_t count;
    GElf_Phdr header;
    if (elf_getphdrnum(elf, &count) != 0)
        return true;
    for (size_t i = 0; i < count && gelf_getphdr(elf, i, &header); i++) {
        const struct elf_segment segment = {header.p_offset, header.p_vaddr, header.p_filesz,
                                            header.p_memsz,  header.p_align, header.p_flags & PF_X};
        if (header.p_type == PT_LOAD && !VEC_PUSH(&file->segments, segment))
            return false;
        file->is_program |= header.p_type == PT_INTERP;
        if (header.p_type == PT_NOTE)
            read_notes(file, slice(file->bytes, header.p_offset, header.p_filesz));
        else if (header.p_type == PT_GNU_EH_FRAME)
            use_segment_as(file, SECTION_EH_FRAME_HDR, &header);
        else if (header.p_type == PT_ARM_EXIDX && file->arch->frames && file->arch->frames->has_exidx)
            use_segment_as(file, SECTION_ARM_EXIDX, &header);
        else if (header.p_type == PT_DYNAMIC)
            file->dynamic = slice(file->bytes, header.p_offset, header.p_filesz);
    }
    if (!file->code_sections.count)
        elf_file_read_dynamic(file, 0);
    return true;
}

/* Cheaper than hash_bytes, and enough to show a change. */
static __attribute__((flatten)) uint64_t add_words(uint64_t sum, struct bytes bytes)
{
    struct cursor cursor = cursor_over(bytes);
    while (cursor_left(&cursor) >= sizeof sum)
        sum = (sum << 7 | sum >> 57) + cursor_u64(&cursor);
    return sum + cursor_uint(&cursor, cursor_left(&cursor));
}

/* The build ID or the ELF header, and the end of the file, where the symbol tables' headers are. */
static uint64_t signature_of(const struct elf_file *file)
{
    /* This is checked for every name. Beside a build ID, the end need only show that it is still there. */
    const size_t tail_size = MIN_OF(file->bytes.size, (file->build_id.size ? 1 : 4) * sizeof(Elf64_Shdr));
    return add_words(add_words(0, file->signature),
                     slice(file->bytes, file->bytes.size - tail_size, tail_size));
}

static bool read_headers(struct elf_file *file, Elf *elf)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header))
        return false;
    file->arch = arch_by_elf_machine(header.e_machine);
    file->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
    file->is_relocatable = header.e_type == ET_REL;
    file->is_program = header.e_type == ET_EXEC;
    file->entry = header.e_entry;
    if (!visit_sections(file, elf, read_section, &(struct section_reader){.file = file}))
        return false;
    file->has_code |= !file->code_sections.count;
    if (!read_segments(file, elf))
        return false;
    file->build_id = build_id_of(file->signature);
    if (!file->signature.size)
        file->signature = slice(file->bytes, 0, sizeof header);
    file->signature_hash = signature_of(file);
    return true;
}

bool elf_file_parse(struct elf_file *file, struct bytes bytes)
{
    *file = (struct elf_file){.bytes = bytes};
    Elf *elf = libelf_open(bytes);
    const bool parsed = elf && read_headers(file, elf);
    elf_end(elf);
    if (!parsed)
        elf_file_free(file);
    return parsed;
}

void elf_file_free(struct elf_file *file)
{
    VEC_FREE(&file->segments);
    VEC_FREE(&file->code_sections);
    *file = (struct elf_file){0};
}

bool elf_file_has_changed(const struct elf_file *file)
{
    return signature_of(file) != file->signature_hash;
}

struct bytes elf_file_bytes_at(const struct elf_file *file, uint64_t address)
{
    VEC_EACH (segment, &file->segments) {
        const uint64_t within = address - segment->address;
        if (within >= segment->file_size || !file->has_code)
            continue;
        struct cursor cursor = cursor_at(file->bytes, segment->offset);
        cursor_skip(&cursor, within);
        return cursor_bytes(&cursor, MIN_OF(segment->file_size - within, cursor_left(&cursor)));
    }
    VEC_EACH (section, &file->code_sections) {
        struct cursor cursor = cursor_at(section->bytes, address - section->address);
        if (file->is_relocatable && cursor_left(&cursor))
            return cursor_bytes(&cursor, cursor_left(&cursor));
    }
    return (struct bytes){0};
}

const struct elf_code_section *elf_file_code_section(const struct elf_file *file, uint32_t index)
{
    const struct elf_code_section *sections = file->code_sections.items;
    const size_t after = UPPER_BOUND(i, file->code_sections.count, sections[i].index > index);
    return after && sections[after - 1].index == index ? &sections[after - 1] : NULL;
}

/* eu-strip keeps the program headers, and objcopy empties them. Linkers put each segment at the first free
 * offset that is congruent to its address, which recovers them unless a tool moved things afterwards. */
void elf_file_restore_offsets(struct elf_file *file, uint64_t code_offset)
{
    bool were_kept = true;
    VEC_EACH (segment, &file->segments)
        were_kept &= !segment->is_code || segment->file_size == segment->memory_size;
    uint64_t next = 0;
    VEC_EACH (segment, &file->segments) {
        if (!were_kept) {
            segment->offset = next + ((segment->address - next) & (MAX_OF(segment->alignment, 1) - 1));
            segment->file_size = segment->memory_size;
        }
        if (segment->is_code && code_offset) {
            segment->offset = code_offset;
            code_offset = 0;
        }
        next = segment->offset + segment->file_size;
    }
}
