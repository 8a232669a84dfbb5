/* What a recording holds about the device's files, and how that reaches their images. */
#include "base/parse.h"
#include "decode/elf/symbols.h"
#include "decode/perf_data/reader.h"
#include "decode/runtime/art.h"

#include <sys/mman.h>

enum {

    PROTECTION_JIT = 0x4000, /* simpleperf's mark on the mapping that it makes for one compiled method */
};

static struct stored_file *stored_file_find(const struct reader *reader, struct bytes path)
{
    struct map_probe probe = map_probe(&reader->file_by_path, hash_bytes(path));
    for (uint32_t place; (place = map_next(&reader->file_by_path, &probe));)
        if (text_is(path, reader->files.items[place - 1].path))
            return &reader->files.items[place - 1];
    return NULL;
}

struct stored_file *stored_file_get(struct reader *reader, struct bytes path)
{
    struct cursor text = cursor_over(path);
    path = cursor_until(&text, 0);
    struct stored_file *known = stored_file_find(reader, path);
    if (known)
        return known;
    const struct stored_file file = {
        .path = reader_keep_text(reader, path), .type = STORED_ELF, .text_offset = UNKNOWN_OFFSET};
    if (VEC_PUSH(&reader->files, file) &&
        map_add(&reader->file_by_path, hash_bytes(path), reader->files.count))
        return &reader->files.items[reader->files.count - 1];
    reader->catalog->failed = true;
    return NULL;
}

void stored_file_add_symbol(struct reader *reader, struct stored_file *file, uint64_t address, uint64_t size,
                            struct bytes name)
{
    /* A name from kallsyms may have its module after a tab. */
    struct cursor text = cursor_over(name);
    const struct stored_symbol symbol = {address, size, reader_keep_text(reader, cursor_until(&text, '\t'))};
    reader->catalog->failed |= !VEC_PUSH(&file->symbols, symbol);
}

static struct stored_file *find_mapped(const struct reader *reader, const char *path)
{
    return stored_file_find(reader,
                            bytes_of_string(text_starts_with(path, KERNEL_PATH) ? KERNEL_PATH : path));
}

void stored_file_complete_mapping(void *context, struct mapped_file *mapped)
{
    const struct stored_file *file = find_mapped(context, mapped->path);
    if (file && !mapped->build_id.size)
        mapped->build_id = file->build_id;
}

static int compare_symbols(const void *a, const void *b)
{
    return COMPARE(((const struct stored_symbol *)a)->address, ((const struct stored_symbol *)b)->address);
}

static size_t first_symbol_from(struct stored_file *file, uint64_t address)
{
    if (!file->is_sorted)
        VEC_SORT(&file->symbols, compare_symbols);
    file->is_sorted = true;
    return UPPER_BOUND(i, file->symbols.count, file->symbols.items[i].address >= address);
}

/* Gives the image the symbols that start from `start` up to `end`, moved by `bias`. */
static void add_symbols(struct reader *reader, struct stored_file *file, struct image *image, uint64_t start,
                        uint64_t end, uint64_t bias)
{
    for (size_t i = first_symbol_from(file, start); i < file->symbols.count; i++) {
        const struct stored_symbol *stored = &file->symbols.items[i];
        if (stored->address >= end)
            return;
        const struct symbol symbol = {
            .name = stored->name, .start = stored->address + bias, .size = stored->size};
        reader->catalog->failed |= !image_add_symbol(image, &symbol);
    }
}

/* Many processes map one file, and its image needs the symbols and the content only once. */
static void supply_once(struct reader *reader, struct stored_file *file, struct image *image, uint64_t bias)
{
    const uint64_t key = (uint64_t)(file - reader->files.items) << 32 | image->id;
    if (map_get(&reader->simpleperf.named_images, key))
        return;
    reader->catalog->failed |= !map_set(&reader->simpleperf.named_images, key, 1);
    if (file->content.size)
        reader->catalog->failed |= !image_supply_content(image, file->content);
    add_symbols(reader, file, image, 0, UINT64_MAX, bias);
}

static enum status map_kernel(struct reader *reader, const struct mapped_file *mapped, struct error *error)
{
    TRY(machine_map_kernel(reader->machine, mapped, error));
    const bool is_core = text_starts_with(mapped->path, KERNEL_PATH);
    struct image *image =
        machine_kernel_mapping(reader->machine, is_core ? UINT64_MAX : mapped->start)->image;
    struct stored_file *core = find_mapped(reader, KERNEL_PATH);
    struct stored_file *module = is_core ? NULL : find_mapped(reader, mapped->path);
    if (image && core && is_core)
        supply_once(reader, core, image, 0);
    else if (image && core && image->identity.kind == IMAGE_MODULE)
        add_symbols(reader, core, image, mapped->start, mapped->end, 0);
    if (image && module) {
        const uint64_t text =
            mapped->start + (module->text_offset == UNKNOWN_OFFSET ? 0 : module->text_offset);
        supply_once(reader, module, image, text - module->text_start);
    }
    return STATUS_OK;
}

/* The paths of JIT code name simpleperf's temporary files, and its symbols are at their own addresses. */
static enum status map_jit(struct reader *reader, const struct mapped_file *mapped, struct stored_file *file,
                           uint64_t time, struct error *error)
{
    const struct image_identity identity = {
        .kind = IMAGE_JIT,
        .path = strstr(mapped->path, "jit_zygote_cache") ? "[JIT zygote cache]" : "[JIT app cache]",
        .pid = mapped->pid,
    };
    const struct mapping mapping = {mapped->start, mapped->end, mapped->start,
                                    image_set_intern(reader->catalog->images, &identity)};
    if (mapping.image && file && file->content.size)
        art_add_symbol_file(mapping.image, file->content, 0);
    /* Methods share a file, "jit_app_cache:FROM-TO", and addresses are reused: name only this mapping. */
    if (mapping.image && file)
        add_symbols(reader, file, mapping.image, mapped->start & ~BIT(0), mapped->end, 0);
    return machine_map_image(reader->machine, mapped->pid, &mapping, time, error);
}

enum status stored_file_map(struct reader *reader, const struct perf_mapping *mapping, uint64_t time,
                            struct error *error)
{
    struct mapped_file mapped = mapping->file;
    mapped.arch = machine_config(reader->machine)->kernel->id;
    if (mapping->is_kernel)
        return map_kernel(reader, &mapped, error);
    struct stored_file *file = find_mapped(reader, mapped.path);
    if (mapping->protection & PROTECTION_JIT || (file && file->type == STORED_SYMBOL_MAP))
        return map_jit(reader, &mapped, file, time, error);
    /* An interpreted frame's address is that of its bytecode, in a mapping that is not executable. */
    const bool is_bytecode = file && file->type == STORED_DEX;
    if (!is_bytecode && mapping->is_data)
        return STATUS_OK;

    stored_file_complete_mapping(reader, &mapped);
    struct mapping entered = {.start = mapped.start, .end = mapped.end, .offset = mapped.offset};
    const struct image_identity bytecode = {.kind = IMAGE_FILE, .path = mapped.path};
    entered.image = is_bytecode ? image_set_intern(reader->catalog->images, &bytecode)
                                : image_set_map(reader->catalog->images, &mapped, &entered.offset);
    if (entered.image && is_bytecode) {
        supply_once(reader, file, entered.image, 0);
    } else if (entered.image && file && mapping->protection & PROT_EXEC) {
        const uint64_t text = file->text_offset == UNKNOWN_OFFSET ? mapped.offset : file->text_offset;
        supply_once(reader, file, entered.image, text - file->text_start + entered.offset - mapped.offset);
    }
    return machine_map_image(reader->machine, mapped.pid, &entered, time, error);
}
