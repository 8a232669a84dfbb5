/* How a recorder lets go of the images that nothing maps any more. */
#include "base/macros.h"
#include "decode/elf/image_state.h"

#include <unistd.h>

/* An unused file stays loaded within these bounds, since a build runs its compiler again and again. */
enum {
    MAX_UNUSED_SECONDS = 10,
    MAX_UNUSED_FILES = 64
};

void image_mark_used(struct image *image)
{
    for (; image && !image->state->is_used; image = image->parent)
        image->state->is_used = true;
}

static bool is_still_on_disk(const struct image *image)
{
    const int fd = image_set_open(image->set, 0, image->identity.path);
    if (fd < 0)
        return false;
    const bool is_same = mapped_file_is(&image->state->first_mapping, fd);
    close(fd);
    return is_same;
}

/* Another file may now take the inode's number, so the image is never mapped or searched for again. */
static void unload(struct image *image)
{
    image->entry_offset = image->state->file ? image_entry_offset(image) : 0;
    image_release(image);
    image->parent = NULL;
    image->unwind_data = (struct image_attachment){0};
    *image->state = (struct image_state){.given = image->identity, .is_retired = true};
    image->is_unloaded = true;
    image->set->unloaded_count++;
}

size_t image_set_unload_unused(struct image_set *set, uint64_t now)
{
    size_t unused_files = 0;
    VEC_EACH (slot, &set->images) {
        struct image *image = *slot;
        if (!image || image->is_unloaded || image->identity.kind == IMAGE_VDSO || image_is_kernel_code(image))
            continue;
        struct image_state *state = image->state;
        if (state->is_used)
            state->used_at = now;
        else if (now - state->used_at >= MAX_UNUSED_SECONDS * NS_PER_SECOND ||
                 (state->file && (unused_files++ >= MAX_UNUSED_FILES || !is_still_on_disk(image))))
            unload(image);
        state->is_used = false;
    }
    return set->unloaded_count;
}

void image_set_free_unloaded(struct image_set *set)
{
    set->unloaded_count = 0;
    map_clear(&set->index);
    VEC_EACH (slot, &set->images) {
        struct image *image = *slot;
        if (image && image->is_unloaded && !image->state->is_used) {
            set->first_variant = MAX_OF(set->first_variant, image->identity.variant + 1);
            free(image);
            *slot = NULL;
        } else if (image) {
            image->state->is_used &= !image->is_unloaded;
            /* The index had room for this entry before, so adding it cannot fail. */
            map_add(&set->index, image_key(&image->identity), image->id);
        }
    }
}
