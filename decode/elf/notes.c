/* The notes of an ELF file: its build ID, and its USDT probes. */
#include "decode/elf/elf_file.h"

enum {
    NOTE_STAPSDT = 3
};

struct elf_note {
    uint32_t type;
    struct bytes owner; /* with its NUL */
    struct bytes value;
};

/* Reads the next note, or gives false at the end. */
static bool elf_note_read(struct cursor *cursor, struct elf_note *note)
{
    const uint32_t owner_size = cursor_u32(cursor);
    const uint32_t value_size = cursor_u32(cursor);
    note->type = cursor_u32(cursor);
    note->owner = cursor_bytes(cursor, owner_size);
    cursor_skip(cursor, -owner_size % 4);
    note->value = cursor_bytes(cursor, value_size);
    if (cursor->failed)
        return false;
    cursor_skip(cursor, -value_size % 4);
    return true;
}

static bool is_of(const struct elf_note *note, const char *owner, uint32_t type)
{
    return note->type == type &&
           bytes_equal(note->owner, (struct bytes){(const uint8_t *)owner, strlen(owner) + 1});
}

struct bytes elf_notes_build_id(struct bytes notes)
{
    struct cursor cursor = cursor_over(notes);
    for (struct elf_note note; elf_note_read(&cursor, &note);)
        if (is_of(&note, ELF_NOTE_GNU, NT_GNU_BUILD_ID))
            return note.value;
    return (struct bytes){0};
}

bool elf_file_next_usdt(const struct elf_file *file, struct cursor *notes, struct usdt_probe *probe)
{
    const size_t word = file->is_64_bit ? 8 : 4;
    for (struct elf_note note; elf_note_read(notes, &note);) {
        struct cursor value = cursor_over(note.value);
        probe->address = cursor_uint(&value, word);
        const uint64_t linked_base = cursor_uint(&value, word);
        probe->semaphore = cursor_uint(&value, word);
        probe->provider = cursor_string(&value);
        probe->name = cursor_string(&value);
        if (!is_of(&note, "stapsdt", NOTE_STAPSDT) || value.failed)
            continue;
        /* A tool that moves the file's sections leaves the notes as they were. */
        const uint64_t base = file->sections[SECTION_USDT_BASE].address;
        const uint64_t shift = base && linked_base ? base - linked_base : 0;
        probe->address += shift;
        probe->semaphore += probe->semaphore ? shift : 0;
        return true;
    }
    return false;
}
