/* The input is an ELF file: its headers, compressed sections, symbols, PLT and source lines. */
#include "base/macros.h"
#include "decode/elf/elf_file.h"
#include "decode/elf/lines.h"
#include "decode/elf/symbols.h"
#include "support/fuzz.h"

#include <assert.h>

static void touch(struct bytes bytes)
{
    static volatile uint8_t sink;
    if (bytes.size)
        sink = sink ^ bytes.data[0] ^ bytes.data[bytes.size - 1];
}

static void look_up(struct image *image, uint64_t offset, struct buffer *name)
{
    struct symbol symbol;
    struct source_frame frames[MAX_INLINE_DEPTH];
    touch(image_code(image, offset));
    touch(image_segment(image, offset).bytes);
    if (image_find_symbol(image, offset, &symbol)) {
        assert(symbol.size && *symbol.name);
        demangle_append(name, symbol.name);
    }
    assert(image_source_frames(image, offset, frames) <= MAX_INLINE_DEPTH);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image_set *set = image_set_create(&(struct image_search){0});
    const struct image_identity identity = {
        .kind = size % 8 == 1 ? IMAGE_MODULE : IMAGE_VDSO, .path = "[input]", .load_address = 1};
    struct image *image = image_set_intern(set, &identity);
    struct buffer name = {0};
    struct symbol symbol;
    image_supply_content(image, (struct bytes){data, size});
    for (enum image_table table = 0; table < TABLE_COUNT; table++)
        touch(image_table(image, table).bytes);
    for (uint64_t offset = 0; offset < MIN_OF(size, 2048); offset += 24)
        look_up(image, offset, &name);
    image_find_symbol_named(image, "absent", &symbol);
    const struct elf_file *file = image_find_file(image);
    struct cursor notes = cursor_over(file ? file->sections[SECTION_USDT_NOTES].bytes : (struct bytes){0});
    for (struct usdt_probe probe; file && elf_file_next_usdt(file, &notes, &probe);)
        buffer_printf(&name, "%s%s%s", probe.provider, probe.name, elf_file_needed(file, 0) ? "" : "!");
    buffer_free(&name);
    image_set_destroy(set);
    return 0;
}
