/* The input is a Go program: its table of functions, their frame sizes, lines and inlined calls. */
#include "base/macros.h"
#include "decode/runtime/go_table.h"
#include "support/fuzz.h"

#include <assert.h>

static void look_up(const struct go_table *table, uint64_t address)
{
    struct go_function function;
    struct source_frame frames[MAX_INLINE_DEPTH];
    if (go_function_at(table, address, &function))
        go_frame_size(table, &function, address);
    const size_t count = go_source_frames(table, address, frames);
    assert(count <= MAX_INLINE_DEPTH);
    for (size_t i = 0; i < count; i++)
        assert(!frames[i].file || strlen(frames[i].file) > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image_set *set = image_set_create(&(struct image_search){0});
    struct image *image =
        image_set_intern(set, &(struct image_identity){.kind = IMAGE_VDSO, .path = "[input]"});
    image_supply_content(image, (struct bytes){data, size});
    const struct elf_file *file = image_find_file(image);
    struct go_table table;
    if (file && go_table_open(&table, file))
        for (uint64_t distance = 0; distance < 80; distance += 6)
            look_up(&table, table.text + distance);
    image_set_destroy(set);
    return 0;
}
