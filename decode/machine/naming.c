#include "decode/machine/naming.h" /* HOT FILE: the build compiles it for speed. */

#include "decode/elf/lines.h"
#include "decode/elf/symbols.h"
#include "decode/unwind/unwind.h"

function_id catalog_function_at(struct catalog *catalog, const struct frame *frame)
{
    struct image *image = image_set_get(catalog->images, frame->image);
    if (!image)
        return 0;
    const uint64_t offset = frame_lookup_offset(frame);
    struct function function = {.image = frame->image};
    struct symbol symbol;
    if (image_find_symbol(image, offset, &symbol)) {
        function.name = catalog_name(catalog, symbol.name);
        function.start = symbol.start;
        function.size = symbol.size;
    } else if (image->is_bytecode) {
        function = (struct function){frame->image, 0, offset, 1};
    } else if (frame->kind == FRAME_KERNEL ||
               !unwind_function_bounds(image, offset, &function.start, &function.size)) {
        return 0;
    }
    return catalog_function(catalog, &function);
}

uint64_t catalog_function_size(const struct catalog *catalog, function_id id)
{
    const struct function *function = &catalog->functions.items[id];
    struct image *image = image_set_get(catalog->images, function->image);
    struct symbol found;
    if (function->size || !image)
        return function->size;
    if (image_find_symbol(image, function->start, &found) && found.start == function->start)
        return found.size;
    const bool has_entry = unwind_function_bounds(image, function->start, &found.start, &found.size);
    return has_entry ? found.start + found.size - function->start : 0;
}

void catalog_keep_jit_line(struct catalog *catalog, frame_id id)
{
    const struct frame *frame = &catalog->frames.items[id];
    struct image *image =
        frame->kind == FRAME_JIT && frame->function ? image_set_get(catalog->images, frame->image) : NULL;
    struct source_frame sources[MAX_INLINE_DEPTH];
    if (image && image_source_frames(image, frame_lookup_offset(frame), sources) &&
        catalog_function_at(catalog, frame) == frame->function)
        catalog_set_line(catalog,
                         (struct frame_line){id, catalog_name(catalog, sources->file), sources->line});
}

void catalog_name_frames(struct catalog *catalog)
{
    for (; catalog->named_frames < catalog->frames.count; catalog->named_frames++) {
        struct frame *frame = &catalog->frames.items[catalog->named_frames];
        const bool is_named = catalog->functions.items[frame->function].name;
        const function_id found = is_named ? frame->function : catalog_function_at(catalog, frame);
        if (!frame->function || catalog->functions.items[found].name)
            frame->function = found;
        catalog_keep_jit_line(catalog, catalog->named_frames);
    }
}
