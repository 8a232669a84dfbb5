#include "decode/machine/naming.h" /* HOT FILE: the build compiles it for speed. */

#include "decode/elf/lines.h"
#include "decode/elf/symbol_table.h"
#include "decode/elf/symbols.h"
#include "decode/unwind/unwind.h"

enum {
    FEWEST_FRAMES_TO_SORT = 256
};

/* `likely` is a function that was found a moment ago, or 0. It spares the look-ups of its name. */
static function_id find_function(struct catalog *catalog, const struct frame *frame, function_id likely)
{
    struct image *image = image_set_get(catalog->images, frame->image);
    if (!image)
        return 0;
    const uint64_t offset = frame_lookup_offset(frame);
    struct function function = {.image = frame->image};
    struct symbol symbol;
    if (image_find_symbol(image, offset, &symbol)) {
        const struct function *last = &catalog->functions.items[likely];
        if (frame->kind == FRAME_NATIVE && last->name && last->image == frame->image &&
            last->start == symbol.start && last->size == symbol.size)
            return likely;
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

function_id catalog_function_at(struct catalog *catalog, const struct frame *frame)
{
    return find_function(catalog, frame, 0);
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

/* In the order of their addresses, the look-ups find symbols and unwind entries in the CPU's cache. That
 * order need not be exact, and a short key takes fewer passes to sort. */
static struct table_symbol *sort_frames(const struct catalog *catalog, frame_id first, size_t count)
{
    struct table_symbol *sorted = reallocarray(NULL, count, sizeof *sorted);
    for (size_t i = 0; sorted && i < count; i++)
        sorted[i] = (struct table_symbol){
            .address = bit_field(catalog->frames.items[first + i].offset, 4, 24), .name = first + i};
    if (sorted && sort_symbols(sorted, count))
        return sorted;
    free(sorted);
    return NULL;
}

void catalog_name_frames(struct catalog *catalog)
{
    const frame_id first = catalog->named_frames;
    const size_t count = catalog->frames.count - first;
    struct table_symbol *sorted = count >= FEWEST_FRAMES_TO_SORT ? sort_frames(catalog, first, count) : NULL;
    function_id last = 0;
    for (size_t i = 0; i < count; i++) {
        const frame_id id = sorted ? sorted[i].name : first + i;
        struct frame *frame = &catalog->frames.items[id];
        if (!catalog->functions.items[frame->function].name) {
            last = find_function(catalog, frame, last);
            if (!frame->function || catalog->functions.items[last].name)
                frame->function = last;
        }
        catalog_keep_jit_line(catalog, id);
    }
    catalog->named_frames = first + count;
    free(sorted);
}
