#include "support/unwind_rig.h"

#include "base/file.h"
#include "base/macros.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "unwind rig: failed at %s\n", what);
        abort();
    }
}

void rig_begin(struct rig *rig, uint8_t cpu)
{
    *rig = (struct rig){.cpu = arch_by_id(cpu), .unwinder = unwinder_create()};
    rig->images = image_set_create(&rig->search);
    rig->input.kernel = rig->cpu;
    rig->input.space = &rig->space;
    require(rig->images && rig->unwinder, "allocation");
}

void rig_end(struct rig *rig)
{
    unwinder_destroy(rig->unwinder);
    address_space_free(&rig->space);
    image_set_destroy(rig->images);
}

struct image *rig_map(struct rig *rig, const char *path, uint64_t start, uint64_t end, uint64_t offset)
{
    const struct mapped_file file = {
        .path = path, .pid = 1, .start = start, .end = end, .offset = offset, .arch = rig->cpu->id};
    struct mapping mapping = {.start = start, .end = end};
    mapping.image = image_set_map(rig->images, &file, &mapping.offset);
    require(mapping.image && address_space_map(&rig->space, &mapping), path);
    return mapping.image;
}

struct image *rig_map_program(struct rig *rig, const char *path, uint64_t bias)
{
    const int fd = open(path, O_RDONLY);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    struct image *image = NULL;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            image = rig_map(rig, path, bias + segment.p_vaddr, bias + segment.p_vaddr + segment.p_filesz,
                            segment.p_offset);
    require(image, path);
    elf_end(elf);
    close(fd);
    return image;
}

void rig_set(struct rig *rig, const char *name, uint64_t value)
{
    for (size_t bit = 0; bit < COUNT_OF(rig->registers); bit++) {
        if (rig->cpu->register_names[bit] && strcmp(rig->cpu->register_names[bit], name) == 0) {
            rig->registers[bit] = value;
            rig->input.registers.mask |= BIT(bit);
            return;
        }
    }
    require(false, name);
}

struct unwind_result rig_unwind(struct rig *rig)
{
    size_t count = 0;
    for (size_t bit = 0; bit < COUNT_OF(rig->registers); bit++)
        if (rig->input.registers.mask & BIT(bit))
            rig->packed_registers[count++] = rig->registers[bit];
    rig->input.registers.values =
        (struct bytes){(const uint8_t *)rig->packed_registers, count * sizeof(uint64_t)};
    return unwind(rig->unwinder, &rig->input);
}

void rig_print(const struct unwind_result *result)
{
    for (size_t i = 0; i < result->count; i++) {
        const struct unwound_frame *frame = &result->frames[i];
        uint64_t address = frame->address;
        if (frame->mapping)
            image_address_of(frame->mapping->image, mapping_offset_of(frame->mapping, address), &address);
        fprintf(stderr, "  %" PRIx64 " %s\n", address,
                frame->mapping ? file_base_name(frame->mapping->image->identity.path) : "?");
    }
    fprintf(stderr, "  cut: %s\n", cut_describe(result->cut)->key);
}
