/* Entering a file's definitions into the catalog, and keeping track of their ids. */
#include "decode/elf/symbols.h"
#include "decode/trace/coding.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_STACK_DEPTH = 1 << 16,
    MAX_MISSING_IMAGES = 1 << 16,
    MAX_MISSING_STACKS = 1 << 22 /* in damaged chunks, over a whole file */
};

/* An image whose definition was damaged gets a stand-in, which keeps its frames apart from others'. */
uint32_t id_maps_image(struct id_maps *ids, uint64_t file_id)
{
    const uint32_t known = map_get(&ids->images, file_id);
    if (known || !file_id || ids->images.count >= MAX_MISSING_IMAGES)
        return known;
    char path[48];
    snprintf(path, sizeof path, "[damaged %" PRIu64 "]", file_id);
    const struct image *image = image_set_intern(
        ids->catalog->images, &(struct image_identity){.path = path, .variant = ids->first_variant});
    ids->catalog->failed |= !image || !map_add(&ids->images, file_id, image->id);
    return image ? image->id : 0;
}

void id_maps_define(struct id_maps *ids, struct map *map, uint64_t file_id, uint32_t id)
{
    if (id)
        ids->catalog->failed |= !map_set(map, file_id, id);
}

void id_maps_define_function(struct id_maps *ids, uint64_t file_id, const struct function *function)
{
    struct catalog *catalog = ids->catalog;
    id_maps_define(ids, &ids->functions, file_id, catalog_function(catalog, function));
    /* Instruction trace has no frames until it is decoded, so their names must be there to look up. */
    struct image *image = ids->functions_are_symbols ? image_set_get(catalog->images, function->image) : NULL;
    const struct symbol symbol = {catalog_text(catalog, function->name), function->start, function->size};
    catalog->failed |= image && !image_add_symbol(image, &symbol);
}

void id_maps_define_frame(struct id_maps *ids, uint64_t file_id, struct frame stored)
{
    struct frame frame = stored;
    frame.function = map_get(&ids->functions, stored.function);
    if (stored.function && !frame.function)
        return;
    const struct function *function = &ids->catalog->functions.items[frame.function];
    frame.image = stored.image ? id_maps_image(ids, stored.image) : function->image;
    frame.offset += function->start;
    if (ids->version == 1)
        frame.kind =
            frame_kind_of(image_set_get(ids->catalog->images, frame.image), frame.kind == FRAME_KERNEL);
    id_maps_define(ids, &ids->frames, file_id, catalog_frame(ids->catalog, &frame));
}

void id_maps_define_stack(struct id_maps *ids, uint64_t file_id, uint64_t file_parent, uint64_t file_frame)
{
    struct catalog *catalog = ids->catalog;
    const frame_id frame = map_get(&ids->frames, file_frame);
    const stack_id parent = id_maps_stack(ids, file_parent).id;
    const uint64_t gap = file_id - MIN_OF(file_id, MAX_OF(ids->stacks.count, CUT_LIMIT));
    /* Without its frame a stack stays undefined, so those below it are marked as cut there. */
    if (!frame || catalog->stacks.items[parent].depth >= MAX_STACK_DEPTH ||
        gap > MAX_MISSING_STACKS - ids->missing_stacks)
        return;
    ids->missing_stacks += gap;
    if (VEC_EXTEND_TO(&ids->stacks, file_id + 1))
        ids->stacks.items[file_id] =
            (struct known_stack){catalog_stack(catalog, parent, frame), catalog->frames.items[frame].offset};
    else
        catalog->failed = true;
}

static void free_segment(struct id_maps *ids)
{
    map_free(&ids->strings);
    map_free(&ids->functions);
    map_free(&ids->frames);
    VEC_FREE(&ids->stacks);
    map_free(&ids->threads);
}

void id_maps_enter_segment(struct id_maps *ids, uint64_t segment)
{
    if (segment != ids->segment)
        free_segment(ids);
    ids->segment = segment;
}

void id_maps_free(struct id_maps *ids)
{
    free_segment(ids);
    map_free(&ids->images);
    map_free(&ids->event_types);
}
