/* Finds the tables of a file whose section headers were removed, as sstrip does on small systems. */
#include "base/macros.h"
#include "decode/elf/elf_file.h"

#include <elf.h>

enum {
    POINTER_PC_RELATIVE_32 = 0x1b
};

static struct elf_section section_at(const struct elf_file *file, uint64_t address, uint64_t size)
{
    struct cursor cursor = cursor_over(address ? elf_file_bytes_at(file, address) : (struct bytes){0});
    return (struct elf_section){.bytes = cursor_bytes(&cursor, MIN_OF(size, cursor_left(&cursor))),
                                .address = address};
}

/* The last symbol is at the end of the chain that starts highest. */
static uint64_t count_gnu_hashed(const struct elf_file *file, uint64_t address)
{
    struct cursor cursor = cursor_over(elf_file_bytes_at(file, address));
    const uint32_t bucket_count = cursor_u32(&cursor);
    const uint32_t first_hashed = cursor_u32(&cursor);
    const uint32_t filter_words = cursor_u32(&cursor);
    cursor_skip(&cursor, 4);
    cursor_array(&cursor, filter_words, file->is_64_bit ? 8 : 4);
    uint64_t last = 0;
    for (uint32_t i = 0; i < bucket_count && !cursor.failed; i++) {
        const uint32_t start = cursor_u32(&cursor);
        last = MAX_OF(last, start);
    }
    if (last < first_hashed)
        return first_hashed;
    cursor_array(&cursor, last - first_hashed, 4);
    while (!(cursor_u32(&cursor) & 1) && !cursor.failed)
        last++;
    return last + 1;
}

static void find_eh_frame(struct elf_file *file)
{
    const struct elf_section *header = &file->sections[SECTION_EH_FRAME_HDR];
    struct cursor cursor = cursor_at(header->bytes, 1);
    const uint8_t encoding = cursor_u8(&cursor);
    cursor_skip(&cursor, 2);
    const uint64_t address = header->address + 4 + sign_extend(cursor_u32(&cursor), 32);
    if (encoding == POINTER_PC_RELATIVE_32 && !file->sections[SECTION_EH_FRAME].bytes.size)
        file->sections[SECTION_EH_FRAME] = section_at(file, address, UINT64_MAX);
}

void elf_file_read_dynamic(struct elf_file *file, uint64_t bias)
{
    find_eh_frame(file);
    uint64_t tags[DT_SYMENT + 1] = {0};
    uint64_t count = 0;
    for (struct cursor cursor = cursor_over(file->dynamic); cursor_left(&cursor);) {
        const uint64_t tag = cursor_uint(&cursor, file->is_64_bit ? 8 : 4);
        const uint64_t value = cursor_uint(&cursor, file->is_64_bit ? 8 : 4);
        if (tag == DT_NULL)
            break;
        if (tag < COUNT_OF(tags))
            tags[tag] = value;
        else if (tag == DT_GNU_HASH && !count)
            count = count_gnu_hashed(file, value - bias);
    }
    if (tags[DT_HASH]) {
        struct cursor hash = cursor_at(elf_file_bytes_at(file, tags[DT_HASH] - bias), 4);
        count = cursor_u32(&hash);
    }
    if (!file->sections[SECTION_DYNSTR].bytes.size) {
        file->sections[SECTION_DYNSYM] = section_at(file, tags[DT_SYMTAB] - bias, count * tags[DT_SYMENT]);
        file->sections[SECTION_DYNSTR] = section_at(file, tags[DT_STRTAB] - bias, tags[DT_STRSZ]);
    }
}

const char *elf_file_needed(const struct elf_file *file, size_t index)
{
    for (struct cursor cursor = cursor_over(file->dynamic); cursor_left(&cursor);) {
        const uint64_t tag = cursor_uint(&cursor, file->is_64_bit ? 8 : 4);
        struct cursor name =
            cursor_at(file->sections[SECTION_DYNSTR].bytes, cursor_uint(&cursor, file->is_64_bit ? 8 : 4));
        if (tag == DT_NEEDED && index-- == 0)
            return cursor_string(&name);
    }
    return NULL;
}
