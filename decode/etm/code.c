#include "decode/etm/code.h"

#include "base/file.h"
#include "base/macros.h"

#include <elf.h>

/* A position is a piece's index above an offset in that piece. */
enum {
    PIECE_SHIFT = 40
};

bool etm_code_borrow(struct etm_code *code, struct image *image, uint64_t offset, struct bytes bytes)
{
    const struct mapping piece = {offset, offset + bytes.size, (uint64_t)code->pieces.count << PIECE_SHIFT,
                                  image};
    return code->pieces.count < BIT(64 - PIECE_SHIFT) && VEC_EXTEND_TO(&code->stored, image->id + 1) &&
           VEC_PUSH(&code->pieces, bytes) && address_space_map(&code->stored.items[image->id], &piece);
}

static struct bytes part_of(struct bytes whole, uint64_t offset, uint64_t max_size)
{
    struct cursor cursor = cursor_at(whole, offset);
    return cursor_bytes(&cursor, MIN_OF(max_size, cursor_left(&cursor)));
}

static struct bytes stored_code(const struct etm_code *code, const struct image *image, uint64_t offset)
{
    const struct mapping *piece =
        image->id < code->stored.count ? address_space_find(&code->stored.items[image->id], offset) : NULL;
    if (!piece)
        return (struct bytes){0};
    const uint64_t position = mapping_offset_of(piece, offset);
    return part_of(code->pieces.items[position >> PIECE_SHIFT], bit_field(position, 0, PIECE_SHIFT),
                   piece->end - offset);
}

bool etm_code_copy(struct etm_code *code, struct image *image, uint64_t offset, struct bytes bytes)
{
    /* Each segment of a trace gives the code again. */
    if (bytes_equal(part_of(stored_code(code, image, offset), 0, bytes.size), bytes))
        return true;
    const void *copy = arena_copy(&code->copies, bytes);
    return copy && etm_code_borrow(code, image, offset, (struct bytes){copy, bytes.size});
}

enum status etm_code_map_file(struct etm_code *code, const char *path, struct bytes *content,
                              struct error *error)
{
    if (!VEC_RESERVE(&code->files, 1))
        return FAIL_NO_MEMORY(error);
    TRY(file_map(path, content, error));
    code->files.items[code->files.count++] = *content;
    return STATUS_OK;
}

static struct mapping read_segment(struct cursor *cursor, bool is_64_bit)
{
    Elf64_Phdr wide;
    Elf32_Phdr narrow;
    if (is_64_bit) {
        cursor_copy(cursor, &wide, sizeof wide);
    } else {
        cursor_copy(cursor, &narrow, sizeof narrow);
        wide = (Elf64_Phdr){.p_type = narrow.p_type,
                            .p_offset = narrow.p_offset,
                            .p_vaddr = narrow.p_vaddr,
                            .p_filesz = narrow.p_filesz};
    }
    const uint64_t size = wide.p_type == PT_LOAD ? wide.p_filesz : 0;
    return (struct mapping){wide.p_vaddr, wide.p_vaddr + size, wide.p_offset, NULL};
}

enum status etm_read_kcore_segments(struct bytes kcore, struct address_space *segments)
{
    struct cursor cursor = cursor_over(kcore);
    const bool is_elf = bytes_equal(cursor_bytes(&cursor, SELFMAG), bytes_of_string(ELFMAG));
    const bool is_64_bit = cursor_u8(&cursor) == ELFCLASS64;
    cursor_seek(&cursor, is_64_bit ? offsetof(Elf64_Ehdr, e_phnum) : offsetof(Elf32_Ehdr, e_phnum));
    const unsigned count = cursor_u16(&cursor);
    cursor_seek(&cursor, is_64_bit ? offsetof(Elf64_Ehdr, e_phoff) : offsetof(Elf32_Ehdr, e_phoff));
    cursor_seek(&cursor, cursor_uint(&cursor, is_64_bit ? 8 : 4));
    for (unsigned i = 0; is_elf && i < count; i++) {
        const struct mapping segment = read_segment(&cursor, is_64_bit);
        if (!address_space_map(segments, &segment))
            return STATUS_NO_MEMORY;
    }
    return is_elf && !cursor.failed ? STATUS_OK : STATUS_CORRUPT;
}

enum status etm_code_open_kcore(struct etm_code *code, const char *path, struct error *error)
{
    TRY(etm_code_map_file(code, path, &code->kcore, error));
    const enum status status = etm_read_kcore_segments(code->kcore, &code->kcore_segments);
    if (status == STATUS_NO_MEMORY)
        return FAIL_NO_MEMORY(error);
    if (status != STATUS_OK)
        return FAIL(error, STATUS_CORRUPT, "%s is not a copy of /proc/kcore; `perf record --kcore` makes one",
                    path);
    return STATUS_OK;
}

void etm_code_free(struct etm_code *code)
{
    VEC_EACH (space, &code->stored)
        address_space_free(space);
    VEC_EACH (file, &code->files)
        file_unmap(*file);
    VEC_FREE(&code->stored);
    VEC_FREE(&code->pieces);
    VEC_FREE(&code->files);
    arena_free(&code->copies);
    address_space_free(&code->kcore_segments);
}

struct bytes etm_code_in_kcore(const struct etm_code *code, uint64_t address)
{
    const struct mapping *segment = address_space_find(&code->kcore_segments, address);
    return segment ? part_of(code->kcore, mapping_offset_of(segment, address), segment->end - address)
                   : (struct bytes){0};
}

struct bytes etm_code_of(const struct etm_code *code, struct image *image, uint64_t offset,
                         bool *is_from_file)
{
    struct bytes bytes = code->source.read ? code->source.read(code->source.context, image, offset)
                                           : stored_code(code, image, offset);
    if (!bytes.size && image_is_kernel_code(image))
        bytes = etm_code_in_kcore(code, offset);
    if (is_from_file)
        *is_from_file = !bytes.size;
    return bytes.size ? bytes : image_code(image, offset);
}
