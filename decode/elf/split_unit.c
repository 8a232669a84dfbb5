#include "decode/elf/split_unit.h"

#include "base/file.h"
#include "base/macros.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum part {
    PART_INFO,
    PART_ABBREV,
    PART_STRING_OFFSETS,
    PART_RANGE_LISTS,
    PART_STRINGS,
    PART_INDEX,
    PART_COUNT
};

static const struct {
    const char *name;
    uint32_t column; /* in a package's index */
} parts[PART_COUNT] = {
    {".debug_info.dwo", DW_SECT_INFO},
    {".debug_abbrev.dwo", DW_SECT_ABBREV},
    {".debug_str_offsets.dwo", DW_SECT_STR_OFFSETS},
    {".debug_rnglists.dwo", DW_SECT_RNGLISTS},
    {".debug_str.dwo", 0},
    {".debug_cu_index", 0},
};

struct split_file {
    struct bytes mapping;
    struct elf_file elf;
    struct bytes parts[PART_COUNT];
    struct buffer expanded[PART_COUNT];
};

struct quest {
    struct split_files *files;
    struct image_set *set;
    uint64_t id;
    struct split_unit *unit;
};

/* Type units have sections of the same name, in groups. */
static bool take_section(void *context, size_t index, const GElf_Shdr *header, const char *name)
{
    (void)index;
    struct split_file *file = context;
    const struct elf_section section = elf_section_of(&file->elf, header, name);
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (strcmp(name, parts[part].name) != 0 || header->sh_flags & SHF_GROUP)
            continue;
        struct buffer *expanded = &file->expanded[part];
        expanded->size = 0;
        if (section.packing != PACKING_NONE)
            elf_section_expand(&section, file->elf.is_64_bit, expanded);
        file->parts[part] = section.packing == PACKING_NONE ? section.bytes : buffer_bytes(expanded);
    }
    return true;
}

static void close_file(struct split_file *file)
{
    for (enum part part = 0; part < PART_COUNT; part++)
        buffer_free(&file->expanded[part]);
    elf_file_free(&file->elf);
    file_unmap(file->mapping);
    free(file);
}

static uint32_t word_at(struct bytes table, uint64_t index)
{
    struct cursor cursor = cursor_at(table, 4 * index);
    return cursor_u32(&cursor);
}

/* Narrows a package's sections to one unit's parts of them. */
static bool find_in_package(struct bytes found[PART_COUNT], uint64_t id)
{
    struct cursor index = cursor_over(found[PART_INDEX]);
    const uint16_t version = cursor_u32(&index);
    const uint64_t columns = cursor_u32(&index);
    const uint64_t units = cursor_u32(&index);
    const uint32_t slots = cursor_u32(&index);
    struct cursor ids = cursor_over(cursor_array(&index, slots, sizeof id));
    const struct bytes rows = cursor_array(&index, slots, 4);
    const struct bytes kinds = cursor_array(&index, columns, 4);
    const struct bytes offsets = cursor_array(&index, units * columns, 4);
    const struct bytes sizes = cursor_array(&index, units * columns, 4);
    uint64_t row = 0;
    for (uint32_t slot = 0; !row && cursor_left(&ids); slot++)
        row = cursor_u64(&ids) == id ? word_at(rows, slot) : 0;
    for (uint64_t column = 0; row && !index.failed && column < columns; column++)
        for (enum part part = 0; part < (version == 5 ? PART_STRINGS : PART_RANGE_LISTS); part++) {
            if (word_at(kinds, column) != parts[part].column)
                continue;
            struct cursor whole = cursor_at(found[part], word_at(offsets, (row - 1) * columns + column));
            found[part] = cursor_bytes(&whole, word_at(sizes, (row - 1) * columns + column));
        }
    return row && !index.failed;
}

static bool describe_unit(Dwarf_Die *root, struct split_unit *unit, uint64_t *id)
{
    Dwarf_Half version;
    uint8_t address_size;
    uint8_t offset_size;
    Dwarf_Attribute attribute;
    if (dwarf_cu_info(root->cu, &version, NULL, NULL, NULL, id, &address_size, &offset_size) != 0)
        return false;
    if (version < 5 && dwarf_formudata(dwarf_attr(root, DW_AT_GNU_dwo_id, &attribute), id) != 0)
        return false;
    unit->version = version;
    unit->address_size = address_size;
    unit->offset_size = offset_size;
    return true;
}

static bool find_root(struct split_unit *unit, uint64_t wanted)
{
    size_t header_size;
    uint64_t id;
    for (Dwarf_Off at = 0, next;
         dwarf_nextcu(unit->entries.dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0 && next > at;
         at = next)
        if (dwarf_offdie(unit->entries.dwarf, at + header_size, &unit->root) &&
            dwarf_tag(&unit->root) == DW_TAG_compile_unit && describe_unit(&unit->root, unit, &id) &&
            id == wanted)
            return true;
    return false;
}

static bool take_unit_from(struct quest *quest, const struct split_file *file)
{
    struct split_unit *unit = quest->unit;
    struct bytes found[PART_COUNT];
    memcpy(found, file->parts, sizeof found);
    if (found[PART_INDEX].size && !find_in_package(found, quest->id))
        return false;
    if (!dwarf_file_open_entries(&unit->entries, found[PART_INFO], found[PART_ABBREV]) ||
        !find_root(unit, quest->id)) {
        dwarf_file_close(&unit->entries);
        return false;
    }
    unit->strings = found[PART_STRINGS];
    unit->string_offsets = found[PART_STRING_OFFSETS];
    unit->range_lists = found[PART_RANGE_LISTS];
    return true;
}

static bool try_file(void *context, const char *path)
{
    struct quest *quest = context;
    const int fd = image_set_open(quest->set, 0, path);
    if (fd < 0)
        return false;
    struct split_file *file = calloc(1, sizeof *file);
    const bool is_found = file && file_map_fd(fd, path, &file->mapping, NULL) == STATUS_OK &&
                          elf_file_parse(&file->elf, file->mapping) &&
                          elf_file_each_section(&file->elf, take_section, file) &&
                          VEC_RESERVE(quest->files, 1) && take_unit_from(quest, file);
    close(fd);
    if (is_found)
        quest->files->items[quest->files->count++] = file;
    else if (file)
        close_file(file);
    return is_found;
}

static bool try_joined(struct quest *quest, const char *start, int length, const char *middle,
                       const char *end)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%.*s%s%s", length, start, middle, end) < PATH_MAX &&
           try_file(quest, path);
}

static const char *text_of(Dwarf_Die *entry, unsigned name, unsigned older_name)
{
    Dwarf_Attribute attribute;
    const bool is_there = dwarf_attr(entry, name, &attribute) || dwarf_attr(entry, older_name, &attribute);
    return is_there ? dwarf_formstring(&attribute) : NULL;
}

static uint64_t number_of(Dwarf_Die *entry, unsigned name, unsigned older_name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    const bool is_there = dwarf_attr(entry, name, &attribute) || dwarf_attr(entry, older_name, &attribute);
    return is_there && dwarf_formudata(&attribute, &value) == 0 ? value : 0;
}

static bool search_for_unit(struct quest *quest, const struct image *image, const char *owner,
                            const char *folder, const char *name)
{
    VEC_EACH (file, quest->files)
        if ((*file)->parts[PART_INDEX].size && take_unit_from(quest, *file))
            return true;
    const char *program = file_base_name(image->identity.path);
    const int owner_folder = (int)(file_base_name(owner) - owner);
    return try_joined(quest, owner, PATH_MAX, ".dwp", "") ||
           try_joined(quest, owner, owner_folder, program, ".dwp") ||
           try_joined(quest, folder, *name == '/' ? 0 : PATH_MAX, "/", name) ||
           try_joined(quest, owner, owner_folder, name, "") ||
           try_joined(quest, owner, owner_folder, file_base_name(name), "") ||
           folder_index_visit(image_set_folders(quest->set), file_base_name(name), try_file, quest) ||
           folder_index_visit(image_set_folders(quest->set), program, try_file, quest);
}

struct split_unit *split_unit_open(struct split_files *files, struct image *image,
                                   const struct found_file *owner, const struct dwarf_file *main,
                                   Dwarf_Die *skeleton)
{
    const char *name = text_of(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name);
    const char *folder = text_of(skeleton, DW_AT_comp_dir, DW_AT_comp_dir);
    struct quest quest = {files, image->set, .unit = name ? calloc(1, sizeof *quest.unit) : NULL};
    struct split_unit *unit = quest.unit;
    if (!unit)
        return NULL;
    if (!describe_unit(skeleton, unit, &quest.id) ||
        !search_for_unit(&quest, image, owner->path, folder ? folder : ".", name)) {
        if (!files->is_lack_told)
            notify(
                image->set->search.notifier,
                "%s lacks inlined calls: no %s of the same build was found; give its folder, or that of the "
                ".dwp file, with --debug-dir",
                image->identity.path, name);
        files->is_lack_told = true;
        free(unit);
        return NULL;
    }
    unit->addresses = bytes_from(main->addresses, number_of(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base));
    if (unit->version < 5)
        unit->range_lists =
            bytes_from(main->ranges, number_of(skeleton, DW_AT_GNU_ranges_base, DW_AT_GNU_ranges_base));
    Dwarf_Addr low;
    unit->base_address = dwarf_lowpc(skeleton, &low) == 0 ? low : 0;
    return unit;
}

void split_unit_close(struct split_unit *unit)
{
    if (unit)
        dwarf_file_close(&unit->entries);
    free(unit);
}

void split_files_free(struct split_files *files)
{
    VEC_EACH (file, files)
        close_file(*file);
    VEC_FREE(files);
}
