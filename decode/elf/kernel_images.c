/* The running kernel and its modules, as images. */
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/image_state.h"
#include "decode/elf/kernel_names.h"

#include <limits.h>
#include <stdio.h>

struct build_id kernel_build_id(const struct image_set *set, const char *notes_path)
{
    struct buffer notes = {0};
    image_set_read(set, notes_path, &notes);
    const struct build_id id = build_id_of(elf_notes_build_id(buffer_bytes(&notes)));
    buffer_free(&notes);
    return id;
}

/* "NAME SIZE USERS DEPENDENTS STATE ADDRESS" */
static bool add_module(struct image_set *set, struct bytes line)
{
    struct cursor cursor = cursor_over(line);
    struct bytes words[6];
    struct loaded_module module = {0};
    char name[NAME_MAX];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = text_word(&cursor);
    if (!parse_number(words[1], &module.size) || !parse_hex(words[5], &module.start) || !module.start)
        return true;
    snprintf(name, sizeof name, "[%.*s]", (int)words[0].size, words[0].data);
    module.name = arena_copy(&set->memory, bytes_of_string(name));
    return module.name && VEC_PUSH(&set->modules, module);
}

static bool read_modules(struct image_set *set)
{
    struct buffer text = {0};
    bool has_memory = true;
    image_set_read(set, "/proc/modules", &text);
    for (struct cursor cursor = cursor_over(buffer_bytes(&text)); has_memory && cursor_left(&cursor);)
        has_memory = add_module(set, cursor_until(&cursor, '\n'));
    buffer_free(&text);
    return has_memory;
}

static struct image *image_of_module(struct image_set *set, struct loaded_module *module)
{
    if (!module->image) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "/sys/module/%.*s/notes/.note.gnu.build-id",
                 (int)strlen(module->name) - 2, module->name + 1);
        const struct image_identity identity = {.kind = IMAGE_MODULE,
                                                .path = module->name,
                                                .build_id = kernel_build_id(set, path),
                                                .load_address = module->start};
        module->image = image_set_intern(set, &identity);
    }
    return module->image;
}

struct image *image_set_kernel_image(struct image_set *set, uint64_t address)
{
    if (!set->live_kernel && read_modules(set)) {
        const struct image_identity identity = {.kind = IMAGE_KERNEL,
                                                .path = "[kernel.kallsyms]",
                                                .build_id = kernel_build_id(set, "/sys/kernel/notes"),
                                                .load_address = kernel_names_text_address(set)};
        set->live_kernel = image_set_intern(set, &identity);
    }
    /* A module's size counts its data too, which newer kernels put elsewhere, so its range may reach
     * over the next module or the kernel. */
    struct loaded_module *nearest = NULL;
    VEC_EACH (module, &set->modules)
        if (address - module->start < module->size && (!nearest || module->start > nearest->start))
            nearest = module;
    const uint64_t text = kernel_names_text_address(set);
    if (!nearest || (nearest->start < text && text <= address))
        return set->live_kernel;
    return image_of_module(set, nearest);
}

bool image_set_next_module(struct image_set *set, uint64_t *start, uint64_t *end)
{
    const struct loaded_module *next = NULL;
    VEC_EACH (module, &set->modules)
        if (module->start > *start && (!next || module->start < next->start))
            next = module;
    if (!next)
        return false;
    const uint64_t text = kernel_names_text_address(set);
    *start = next->start;
    *end = next->start < text ? MIN_OF(next->start + next->size, text) : next->start + next->size;
    return true;
}
