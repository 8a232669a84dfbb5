/* ART lists its JIT code for debuggers behind __jit_debug_descriptor: a linked list, newest first, of small
 * ELF files. The process keeps running while we read, so what was read counts only if the descriptor's
 * sequence lock stood still meanwhile. */
#include "decode/runtime/art.h"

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
    uint32_t sequence;       /* odd during a change */
    bool entries_have_times; /* before Android 9 the list was GDB's plain one */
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
    uint64_t address;
    VEC_EACH (code, &file->segments)
        if (code->is_code && elf_file_find_export(file, "__jit_debug_descriptor", &address))
            return base + code->offset - code->address + address;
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
    const bool is_whole = !cursor.failed && version == 1;
    const struct bytes magic = cursor_bytes(&cursor, 8);
    cursor_skip(&cursor, 12); /* flags, and the sizes of the two structures */
    descriptor->entries_have_locks = text_is(magic, "Android2");
    descriptor->entries_have_times = descriptor->entries_have_locks || text_is(magic, "Android1");
    descriptor->sequence = descriptor->entries_have_times ? cursor_u32(&cursor) : descriptor->first_entry;
    return is_whole && descriptor->sequence % 2 == 0;
}

static bool read_entry(const struct process *process, const struct descriptor *descriptor, uint64_t address,
                       struct entry *entry)
{
    const size_t word = process->arch->word_size;
    const size_t pointers_end = align_up(3 * word, process->arch->u64_alignment);
    const size_t size = pointers_end + (descriptor->entries_have_locks   ? 20
                                        : descriptor->entries_have_times ? 16
                                                                         : 8);
    uint8_t raw[44];
    struct cursor cursor = cursor_over((struct bytes){raw, read_remote(process, address, raw, size)});
    entry->address = address;
    entry->next = cursor_uint(&cursor, word);
    cursor_skip(&cursor, word);
    entry->file = cursor_uint(&cursor, word);
    cursor_seek(&cursor, pointers_end);
    entry->file_size = cursor_u64(&cursor);
    entry->time = descriptor->entries_have_times ? cursor_u64(&cursor) : 0;
    entry->sequence = descriptor->entries_have_locks ? cursor_u32(&cursor) : 0;
    return !cursor.failed && entry->sequence % 2 == 0;
}

static bool list_new_entries(const struct process *process, const struct descriptor *descriptor,
                             const struct list_reader *reader, entry_list *entries)
{
    struct entry entry;
    for (uint64_t address = descriptor->first_entry; address; address = entry.next) {
        if (!read_entry(process, descriptor, address, &entry))
            return false;
        /* The zygote leaves entries without a time in the middle of the list. */
        if (descriptor->entries_have_times ? entry.time && entry.time <= reader->newest_time
                                           : address == reader->newest_entry)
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

/* Packing repeats the methods that are known already. */
static bool is_known(const struct jit_list *list, const struct symbol *symbol)
{
    const uint32_t id = added_names_newest(list->names, SIZE_MAX, symbol->start);
    const struct added_name *known = jit_list_code(list, id).table ? &list->names->names.items[id - 1] : NULL;
    return known && known->start == symbol->start && known->size == symbol->size &&
           strcmp(known->name, symbol->name) == 0;
}

static void add_functions(struct jit_list *list, const struct elf_file *file, uint64_t time)
{
    struct jit_code code = {.since = time};
    struct cursor symbols = cursor_over(file->sections[SECTION_SYMTAB].bytes);
    for (struct elf_symbol raw; elf_symbol_read(&symbols, file->is_64_bit, &raw);) {
        struct cursor name = cursor_at(file->sections[SECTION_STRTAB].bytes, raw.name);
        const struct symbol symbol = {cursor_string(&name), elf_symbol_code_address(file, &raw), raw.size};
        if (ELF64_ST_TYPE(raw.info) != STT_FUNC || is_known(list, &symbol))
            continue;
        if (!code.table)
            code.table = jit_list_keep_table(list, file->sections[SECTION_DEBUG_FRAME].bytes, true);
        jit_list_add(list, &symbol, bytes_of_string(symbol.name), code);
    }
}

/* From time to time ART packs many entries into one, with the symbols and the rules in .gnu_debugdata. */
void art_add_symbol_file(struct image *jit, struct bytes file, uint64_t time)
{
    struct jit_list *list = jit_list_of(jit);
    struct elf_file outer;
    struct elf_file inner = {0};
    struct buffer expanded = {0};
    if (!list || !elf_file_parse(&outer, file))
        return;
    add_functions(list, &outer, time);
    if (elf_file_expand_mini_debug_info(&outer, &expanded) && elf_file_parse(&inner, buffer_bytes(&expanded)))
        add_functions(list, &inner, time);
    elf_file_free(&inner);
    buffer_free(&expanded);
    elf_file_free(&outer);
}

/* An entry that was freed meanwhile is passed over: its methods are gone, or are in a newer one. */
static void add_entry(const struct process *process, const struct descriptor *descriptor,
                      const struct entry *entry, struct image *image)
{
    struct entry again;
    uint8_t *copy =
        entry->file_size && entry->file_size <= MAX_ART_SYMBOL_FILE ? malloc(entry->file_size) : NULL;
    if (copy && read_remote(process, entry->file, copy, entry->file_size) == entry->file_size &&
        read_entry(process, descriptor, entry->address, &again) && again.time == entry->time &&
        again.sequence == entry->sequence)
        art_add_symbol_file(image, (struct bytes){copy, entry->file_size},
                            image_set_time(image->set).is_monotonic ? entry->time : 0);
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
    if (list_new_entries(&process, &before, reader, &entries) &&
        read_descriptor(&process, reader->descriptor, &after) && after.sequence == before.sequence) {
        reader->sequence = before.sequence;
        reader->newest_entry = before.first_entry;
        for (size_t i = entries.count; i-- > 0;) {
            add_entry(&process, &before, &entries.items[i], image);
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

struct art_image {
    bool is_judged;
    bool is_compiled;
};

static bool is_compiled_by_art(const char *path)
{
    return text_ends_with(path, ".oat") || text_ends_with(path, ".odex") || text_starts_with(path, "[JIT ");
}

/* ART's compilers use the frame pointer as an ordinary register. */
static bool describe_frame(const struct frame_query *query, struct runtime_rule *rule)
{
    struct art_image *art = image_runtime_data(query->image, &art_runtime, sizeof *art, free);
    if (art && !art->is_judged)
        *art = (struct art_image){true, is_compiled_by_art(query->image->identity.path)};
    rule->kind = RUNTIME_LACKS_RECORD;
    return !art || art->is_compiled || jit_follows_list(query->image);
}

/* The marker is DW_OP_const4u "DEX1", then DW_OP_drop. */
const struct runtime art_runtime = {.notice_mapping = notice_mapping,
                                    .describe_frame = describe_frame,
                                    .bytecode_marker = "\x0c"
                                                       "DEX1\x13"};
