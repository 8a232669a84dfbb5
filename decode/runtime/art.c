/* ART lists its JIT code for debuggers behind __jit_debug_descriptor: a linked list, newest first, of small
 * ELF files. The process keeps running while we read, so what was read counts only if the descriptor's
 * sequence lock stood still meanwhile. */
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/symbol_table.h"
#include "decode/runtime/jit.h"

enum {
    MAX_ART_ENTRIES = 1 << 18,
    MAX_ART_SYMBOL_FILE = 16 << 20
};

struct process {
    const struct live_system *live;
    uint32_t pid;
    const struct arch *arch;
};

struct descriptor {
    uint64_t first_entry;
    uint32_t sequence; /* odd during a change */
    bool entries_have_locks;
};

struct entry {
    uint64_t address;
    uint64_t next;
    uint64_t file;
    uint64_t file_size;
    uint64_t time;
    uint32_t sequence; /* odd once it is freed */
};

typedef VEC(struct entry) entry_list;

static size_t read_remote(const struct process *process, uint64_t address, void *out, size_t size)
{
    /* Android's allocator tags the top byte of its pointers. */
    return process->live->read_memory(process->pid, bit_field(address, 0, 56), out, size);
}

static uint64_t locate_descriptor(struct image *library, uint64_t base)
{
    const struct elf_file *file = image_find_file(library);
    if (!file)
        return 0;
    struct cursor symbols = cursor_over(file->sections[SECTION_DYNSYM].bytes);
    for (struct elf_symbol symbol; elf_symbol_read(&symbols, file->is_64_bit, &symbol);) {
        struct cursor name = cursor_at(file->sections[SECTION_DYNSTR].bytes, symbol.name);
        if (symbol.section == SHN_UNDEF || strcmp(cursor_string(&name), "__jit_debug_descriptor") != 0)
            continue;
        VEC_EACH (code, &file->segments)
            if (code->is_code)
                return base + code->offset - code->address + symbol.value;
    }
    return 0;
}

static bool read_descriptor(const struct process *process, uint64_t address, struct descriptor *descriptor)
{
    const size_t word = process->arch->word_size;
    uint8_t raw[48];
    struct cursor cursor =
        cursor_over((struct bytes){raw, read_remote(process, address, raw, 32 + 2 * word)});
    const uint32_t version = cursor_u32(&cursor);
    cursor_skip(&cursor, 4 + word); /* the last action, and its entry */
    descriptor->first_entry = cursor_uint(&cursor, word);
    const struct bytes magic = cursor_bytes(&cursor, 8);
    cursor_skip(&cursor, 12); /* flags, and the sizes of the two structures */
    descriptor->sequence = cursor_u32(&cursor);
    descriptor->entries_have_locks = text_is(magic, "Android2");
    return !cursor.failed && version == 1 && descriptor->sequence % 2 == 0 &&
           (descriptor->entries_have_locks || text_is(magic, "Android1"));
}

static bool read_entry(const struct process *process, const struct descriptor *descriptor, uint64_t address,
                       struct entry *entry)
{
    const size_t word = process->arch->word_size;
    const size_t pointers_end = align_up(3 * word, process->arch->u64_alignment);
    const size_t size = pointers_end + (descriptor->entries_have_locks ? 20 : 16);
    uint8_t raw[44];
    struct cursor cursor = cursor_over((struct bytes){raw, read_remote(process, address, raw, size)});
    entry->address = address;
    entry->next = cursor_uint(&cursor, word);
    cursor_skip(&cursor, word);
    entry->file = cursor_uint(&cursor, word);
    cursor_seek(&cursor, pointers_end);
    entry->file_size = cursor_u64(&cursor);
    entry->time = cursor_u64(&cursor);
    entry->sequence = descriptor->entries_have_locks ? cursor_u32(&cursor) : 0;
    return !cursor.failed && entry->sequence % 2 == 0;
}

static bool list_new_entries(const struct process *process, const struct descriptor *descriptor,
                             uint64_t since, entry_list *entries)
{
    struct entry entry;
    for (uint64_t address = descriptor->first_entry; address; address = entry.next) {
        if (!read_entry(process, descriptor, address, &entry))
            return false;
        if (entry.time <= since)
            break;
        /* Comparing with the entry half-way back finds any loop. */
        if (entries->count && entries->items[entries->count / 2].address == address)
            return false;
        if (entries->count == MAX_ART_ENTRIES)
            break;
        if (!VEC_PUSH(entries, entry))
            return false;
    }
    return true;
}

static void add_functions(const struct elf_file *file, struct added_names *names)
{
    struct cursor symbols = cursor_over(file->sections[SECTION_SYMTAB].bytes);
    for (struct elf_symbol symbol; elf_symbol_read(&symbols, file->is_64_bit, &symbol);) {
        struct cursor name = cursor_at(file->sections[SECTION_STRTAB].bytes, symbol.name);
        if (ELF64_ST_TYPE(symbol.info) == STT_FUNC)
            added_names_add(names, elf_symbol_code_address(file, &symbol), symbol.size,
                            bytes_of_string(cursor_string(&name)));
    }
}

/* From time to time ART packs many entries into one, with the symbols in .gnu_debugdata. */
static void add_symbol_file(struct bytes bytes, bool may_be_packed, struct added_names *names)
{
    struct elf_file file;
    struct buffer expanded = {0};
    if (!elf_file_parse(&file, bytes))
        return;
    add_functions(&file, names);
    const struct bytes packed = file.sections[SECTION_DEBUGDATA].bytes;
    if (may_be_packed && packed.size && xz_expand(packed, &expanded))
        add_symbol_file(buffer_bytes(&expanded), false, names);
    buffer_free(&expanded);
    elf_file_free(&file);
}

/* An entry that was freed meanwhile is passed over: its methods are gone, or are in a newer one. */
static void add_entry(const struct process *process, const struct descriptor *descriptor,
                      const struct entry *entry, struct added_names *names)
{
    struct entry again;
    uint8_t *copy =
        entry->file_size && entry->file_size <= MAX_ART_SYMBOL_FILE ? malloc(entry->file_size) : NULL;
    if (copy && read_remote(process, entry->file, copy, entry->file_size) == entry->file_size &&
        read_entry(process, descriptor, entry->address, &again) && again.time == entry->time &&
        again.sequence == entry->sequence)
        add_symbol_file((struct bytes){copy, entry->file_size}, true, names);
    free(copy);
}

void art_read(struct list_reader *reader, struct image *image)
{
    const struct live_system *live = image_set_search(image->set)->live;
    struct image *library = image_set_get(image->set, reader->library);
    if (!live || !library)
        return;
    if (!reader->was_located)
        reader->descriptor = locate_descriptor(library, reader->base);
    reader->was_located = true;
    const struct process process = {live, image->identity.pid, arch_by_id(library->identity.arch)};
    struct descriptor before;
    struct descriptor after;
    if (!reader->descriptor || !read_descriptor(&process, reader->descriptor, &before) ||
        before.sequence == reader->sequence)
        return;
    entry_list entries = {0};
    if (list_new_entries(&process, &before, reader->newest_time, &entries) &&
        read_descriptor(&process, reader->descriptor, &after) && after.sequence == before.sequence) {
        reader->sequence = before.sequence;
        for (size_t i = entries.count; i-- > 0;) {
            add_entry(&process, &before, &entries.items[i], image_added_names(image));
            reader->newest_time = MAX_OF(reader->newest_time, entries.items[i].time);
        }
    }
    VEC_FREE(&entries);
}

bool art_is_library(const char *path)
{
    return strcmp(file_base_name(path), "libart.so") == 0 || strcmp(file_base_name(path), "libartd.so") == 0;
}

static bool notice_mapping(struct image *file, const struct mapped_file *mapped)
{
    return !art_is_library(file->identity.path) || jit_follow_list(file, mapped, art_read);
}

static bool is_bytecode(const char *path)
{
    return text_ends_with(path, ".dex") || text_ends_with(path, ".vdex") || text_ends_with(path, ".jar") ||
           text_ends_with(path, ".apk") || strstr(path, ".dex extracted in memory");
}

const struct runtime art_runtime = {.is_bytecode = is_bytecode, .notice_mapping = notice_mapping};
