#include "decode/elf/dwarf_file.h"

#include "base/macros.h"
#include "base/parse.h"

enum needed_section {
    NEEDED_INFO,
    NEEDED_ABBREV,
    NEEDED_ADDR,
    NEEDED_RANGES,
    NEEDED_COUNT = 9,
    /* The null section and the section names come first. */
    FIRST_NEEDED = 2
};

static const char *const needed[NEEDED_COUNT] = {"info",     "abbrev", "addr",        "ranges",  "line",
                                                 "line_str", "str",    "str_offsets", "rnglists"};

struct survey {
    const struct elf_file *file;
    struct elf_section sections[NEEDED_COUNT];
    struct supplement_link supplement;
    bool needs_copy;
};

static bool survey_section(void *context, size_t index, const GElf_Shdr *header, const char *name)
{
    (void)index;
    struct survey *survey = context;
    const struct elf_section section = elf_section_of(survey->file, header, name);
    const bool is_link = strcmp(name, ".gnu_debugaltlink") == 0;
    const bool is_debug = text_starts_with(name, ".debug_") || text_starts_with(name, ".zdebug_");
    struct cursor link = cursor_over(section.bytes);
    if (is_link) {
        survey->supplement.path = cursor_string(&link);
        survey->supplement.id = cursor_bytes(&link, cursor_left(&link));
    } else if (strcmp(name, ".debug_sup") == 0) {
        survey->supplement = debug_sup_read(section.bytes);
    }
    survey->needs_copy |= is_link || section.packing != PACKING_NONE;
    for (size_t i = 0; is_debug && i < NEEDED_COUNT; i++)
        if (strcmp(strchr(name, '_') + 1, needed[i]) == 0)
            survey->sections[i] = section;
    return true;
}

/* The file's class matters to nothing in DWARF, whose units state their own address size. */
static bool make_copy(struct survey *survey, struct buffer *copy)
{
    Elf64_Shdr sections[FIRST_NEEDED + NEEDED_COUNT] = {{0}};
    const Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof sections[0],
        .e_shnum = COUNT_OF(sections),
        .e_shstrndx = 1};
    buffer_put(copy, &header, sizeof header);
    buffer_put(copy, sections, sizeof sections);
    const size_t names = copy->size;
    buffer_u8(copy, '\0');
    for (size_t i = 0; i < NEEDED_COUNT; i++) {
        sections[FIRST_NEEDED + i] = (Elf64_Shdr){.sh_name = copy->size - names, .sh_type = SHT_PROGBITS};
        buffer_printf(copy, ".debug_%s%c", needed[i], '\0');
    }
    sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = names, .sh_size = copy->size - names};
    for (size_t i = 0; i < NEEDED_COUNT; i++) {
        Elf64_Shdr *section = &sections[FIRST_NEEDED + i];
        section->sh_offset = copy->size;
        if (!elf_section_expand(&survey->sections[i], !survey->file || survey->file->is_64_bit, copy))
            return false;
        section->sh_size = copy->size - section->sh_offset;
    }
    buffer_u8(copy, '\0');
    if (copy->failed)
        return false;
    memcpy(copy->data + sizeof header, sections, sizeof sections);
    for (size_t i = 0; i < NEEDED_COUNT; i++)
        survey->sections[i].bytes = (struct bytes){copy->data + sections[FIRST_NEEDED + i].sh_offset,
                                                   sections[FIRST_NEEDED + i].sh_size};
    return true;
}

static bool open_surveyed(struct dwarf_file *opened, struct survey *survey)
{
    if (survey->needs_copy && !make_copy(survey, &opened->copy))
        return false;
    opened->supplement = survey->supplement;
    opened->addresses = survey->sections[NEEDED_ADDR].bytes;
    opened->ranges = survey->sections[NEEDED_RANGES].bytes;
    opened->elf = libelf_open(survey->needs_copy ? buffer_bytes(&opened->copy) : survey->file->bytes);
    opened->dwarf = opened->elf ? dwarf_begin_elf(opened->elf, DWARF_C_READ, NULL) : NULL;
    return opened->dwarf != NULL;
}

bool dwarf_file_open(struct dwarf_file *opened, const struct elf_file *file)
{
    struct survey survey = {.file = file};
    *opened = (struct dwarf_file){0};
    return elf_file_each_section(file, survey_section, &survey) && open_surveyed(opened, &survey);
}

bool dwarf_file_open_entries(struct dwarf_file *opened, struct bytes info, struct bytes abbreviations)
{
    *opened = (struct dwarf_file){0};
    return open_surveyed(
        opened, &(struct survey){
                    .sections = {[NEEDED_INFO] = {.bytes = info}, [NEEDED_ABBREV] = {.bytes = abbreviations}},
                    .needs_copy = true});
}

void dwarf_file_close(struct dwarf_file *opened)
{
    dwarf_end(opened->dwarf);
    elf_end(opened->elf);
    buffer_free(&opened->copy);
    *opened = (struct dwarf_file){0};
}
