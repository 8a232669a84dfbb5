/* An image's code, addresses and unwind tables. Nothing here reads a symbol. */
#include "base/macros.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/elf/image_state.h"
#include "decode/elf/symbol_table.h"

void image_release(struct image *image)
{
    struct image_state *state = image->state;
    if (image->unwind_data.release)
        image->unwind_data.release(image->unwind_data.data);
    VEC_EACH (attachment, &state->runtime_data)
        attachment->release(attachment->data);
    VEC_FREE(&state->runtime_data);
    line_index_free(state->lines);
    added_names_free(&state->added);
    for (size_t i = 0; i < SYMBOL_SOURCE_COUNT; i++)
        symbol_table_free(state->symbols[i]);
    buffer_free(&state->debug_frame);
    buffer_free(&state->mini_debug_frame);
    found_file_free(state->mini);
    buffer_free(&state->mini_content);
    found_file_free(state->file);
    for (size_t i = 0; i < MAX_COPIES; i++)
        found_file_free(state->copies[i]);
    found_file_free(state->archive);
    buffer_free(&state->supplied);
}

void *image_runtime_data(struct image *image, const struct runtime *owner, size_t size,
                         void (*release)(void *data))
{
    VEC_EACH (attachment, &image->state->runtime_data)
        if (attachment->owner == owner)
            return attachment->data;
    void *data = VEC_RESERVE(&image->state->runtime_data, 1) ? calloc(1, size) : NULL;
    if (data)
        image->state->runtime_data.items[image->state->runtime_data.count++] =
            (struct runtime_data){owner, data, release};
    return data;
}

bool image_supply_content(struct image *image, struct bytes elf_file)
{
    struct image_state *state = image->state;
    if (image->content.size || state->file || !elf_file.size)
        return true;
    buffer_put(&state->supplied, elf_file.data, elf_file.size);
    if (state->supplied.failed)
        return false;
    image->content = buffer_bytes(&state->supplied);
    state->file_searched = false;
    image_find_file(image);
    return true;
}

/* The file whose headers describe the image. */
static const struct found_file *layout_of(struct image *image)
{
    const struct image_state *state = image->state;
    if (!image_find_file(image) && !state->copies[0] && !search_copy_with(image, SECTION_SYMTAB))
        search_copy_with(image, SECTION_DEBUG_LINE);
    return state->file ? state->file : state->copies[0];
}

uint64_t image_bias_of(struct image *image, const struct elf_file *copy)
{
    const struct found_file *layout = layout_of(image);
    return layout && layout->elf.text.size == copy->text.size ? layout->elf.text.address - copy->text.address
                                                              : 0;
}

/* What to add to a virtual address of vmlinux or a module to get the running one. */
static uint64_t kernel_slide(const struct image *image, const struct elf_file *file)
{
    const uint64_t loaded = image->identity.load_address;
    return loaded ? loaded - (file->is_relocatable ? 0 : file->text_address) : 0;
}

static bool find_address(struct image *image, uint64_t offset, uint64_t *address)
{
    const struct found_file *layout = layout_of(image);
    if (!layout)
        return false;
    const struct elf_file *file = &layout->elf;
    if (image_is_kernel_code(image)) {
        *address = offset - kernel_slide(image, file);
        /* Without the load address, a kernel that KASLR moved would get plausible, wrong names. */
        return image->identity.load_address != 0;
    }
    /* Code first: a debug file's other segments may have been given offsets that overlap it. */
    const struct elf_segment *found = NULL;
    offset -= layout->offset_shift;
    VEC_EACH (segment, &file->segments)
        if (offset - segment->offset < segment->file_size && (!found || !found->is_code))
            found = segment;
    if (!found)
        return false;
    *address = offset - found->offset + found->address;
    struct image_state *state = image->state;
    if (layout == state->file && found->is_code) {
        state->last_code.offset = found->offset + layout->offset_shift;
        state->last_code.section =
            (struct image_section){elf_file_bytes_at(file, found->address), found->address, 0};
    }
    return true;
}

static bool is_in_last_code(const struct image_state *state, uint64_t offset)
{
    return offset - state->last_code.offset < state->last_code.section.bytes.size;
}

bool image_address_of(struct image *image, uint64_t offset, uint64_t *address)
{
    const struct image_state *state = image->state;
    if (!is_in_last_code(state, offset))
        return find_address(image, offset, address);
    *address = offset - state->last_code.offset + state->last_code.section.address;
    return true;
}

bool image_offset_of(struct image *image, uint64_t address, uint64_t *offset)
{
    const struct found_file *layout = layout_of(image);
    if (!layout)
        return false;
    const struct elf_file *file = &layout->elf;
    if (image_is_kernel_code(image)) {
        *offset = address + kernel_slide(image, file);
        return image->identity.load_address != 0;
    }
    VEC_EACH (segment, &file->segments)
        if (address - segment->address < segment->file_size) {
            *offset = address - segment->address + segment->offset + layout->offset_shift;
            return true;
        }
    return false;
}

struct bytes image_code(struct image *image, uint64_t offset)
{
    const struct elf_file *file = image_find_file(image);
    uint64_t address;
    if (file)
        return image_address_of(image, offset, &address) ? elf_file_bytes_at(file, address)
                                                         : (struct bytes){0};
    /* Content that is not ELF is bare code, such as 32-bit Arm's signal page. */
    return bytes_from(image->content, offset);
}

struct image_section image_segment(struct image *image, uint64_t offset)
{
    if (is_in_last_code(image->state, offset))
        return image->state->last_code.section;
    const struct elf_file *file = image_find_file(image);
    if (!file)
        return (struct image_section){.bytes = image->content};
    VEC_EACH (segment, &file->segments)
        if (offset - image->state->file->offset_shift - segment->offset < segment->file_size)
            return (struct image_section){elf_file_bytes_at(file, segment->address), segment->address, 0};
    return (struct image_section){0};
}

uint64_t image_entry(struct image *image)
{
    const struct found_file *layout = layout_of(image);
    return layout ? layout->elf.entry : 0;
}

const struct elf_file *image_mini_debug_info(struct image *image)
{
    struct image_state *state = image->state;
    const struct elf_file *file = image_find_file(image);
    if (!state->mini_loaded && has_section(file, SECTION_DEBUGDATA)) {
        state->mini_loaded = true;
        if (elf_file_expand_mini_debug_info(file, &state->mini_content))
            state->mini = found_file_parse(image, buffer_bytes(&state->mini_content));
    }
    return state->mini ? &state->mini->elf : NULL;
}

static struct image_section plain_section(const struct elf_file *file, enum section_name name)
{
    if (!file)
        return (struct image_section){0};
    return (struct image_section){file->sections[name].bytes, file->sections[name].address, 0};
}

static struct image_section debug_frame_of(struct image *image, const struct elf_file *file,
                                           struct buffer *expanded)
{
    struct image_section section = plain_section(file, SECTION_DEBUG_FRAME);
    if (!file)
        return section;
    section.bias = image_bias_of(image, file);
    if (file->sections[SECTION_DEBUG_FRAME].packing == PACKING_NONE)
        return section;
    if (!expanded->size && !expanded->failed)
        expanded->failed =
            !elf_section_expand(&file->sections[SECTION_DEBUG_FRAME], file->is_64_bit, expanded);
    section.bytes = buffer_bytes(expanded);
    return section;
}

static const struct elf_file *copy_with(struct image *image, enum section_name name)
{
    const struct found_file *copy = search_copy_with(image, name);
    return copy ? &copy->elf : NULL;
}

/* Its addresses are relative to its own. */
static struct image_section eh_section(struct image *image, enum section_name name)
{
    const struct elf_file *file = copy_with(image, SECTION_EH_FRAME);
    struct image_section section = plain_section(file, name);
    section.address += file ? image_bias_of(image, file) : 0;
    return section;
}

struct image_section image_table(struct image *image, enum image_table table)
{
    switch (table) {
    case TABLE_EH_FRAME:
        return eh_section(image, SECTION_EH_FRAME);
    case TABLE_EH_FRAME_HDR:
        return eh_section(image, SECTION_EH_FRAME_HDR);
    case TABLE_ARM_EXIDX:
        return plain_section(image_find_file(image), SECTION_ARM_EXIDX);
    case TABLE_DEBUG_FRAME:
        return debug_frame_of(image, copy_with(image, SECTION_DEBUG_FRAME), &image->state->debug_frame);
    case TABLE_MINI_EH_FRAME:
        return plain_section(image_mini_debug_info(image), SECTION_EH_FRAME);
    case TABLE_MINI_DEBUG_FRAME:
        return debug_frame_of(image, image_mini_debug_info(image), &image->state->mini_debug_frame);
    default:
        return (struct image_section){0};
    }
}

struct image_files image_files(struct image *image)
{
    const struct image_state *state = image->state;
    const struct elf_file *file = image_find_file(image);
    const struct found_file *lines = search_copy_with(image, SECTION_DEBUG_LINE);
    const struct found_file *symbols = search_copy_with(image, SECTION_SYMTAB);
    const struct found_file *debug = lines && lines != state->file ? lines : symbols;
    const bool is_go = has_section(file, SECTION_GO_BUILD_INFO);
    return (struct image_files){
        .file = state->file ? state->file->path : NULL,
        .debug_file = debug && debug != state->file ? debug->path : NULL,
        .refused = state->refused,
        .has_symbols = symbols || is_go || has_section(file, SECTION_DEBUGDATA),
        .has_lines = lines || is_go,
    };
}

uint64_t image_entry_offset(struct image *image)
{
    uint64_t offset;
    if (image->entry_offset || image_is_kernel_code(image))
        return image->entry_offset;
    return image_entry(image) && image_offset_of(image, image_entry(image) & ~BIT(0), &offset) ? offset : 0;
}
