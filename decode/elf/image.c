/* An image's code, addresses and unwind tables. Nothing here reads a symbol. */
#include "base/macros.h"
#include "decode/elf/image_state.h"
#include "decode/elf/symbol_table.h"

void image_release(struct image *image)
{
    struct image_state *state = image->state;
    if (image->unwind_data.release)
        image->unwind_data.release(image->unwind_data.data);
    if (image->runtime_data.release)
        image->runtime_data.release(image->runtime_data.data);
    line_index_free(state->lines);
    added_names_free(&state->added);
    symbol_table_free(state->symbols);
    buffer_free(&state->debug_frame);
    buffer_free(&state->mini_debug_frame);
    found_file_free(state->mini);
    buffer_free(&state->mini_content);
    found_file_free(state->file);
    found_file_free(state->debug_file);
    found_file_free(state->archive);
    buffer_free(&state->supplied);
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
static const struct elf_file *layout_of(struct image *image)
{
    const struct elf_file *file = image_find_file(image);
    return file ? file : search_debug_file(image);
}

/* What to add to a virtual address of vmlinux or a module to get the running one. */
static uint64_t kernel_slide(const struct image *image, const struct elf_file *file)
{
    const uint64_t loaded = image->identity.load_address;
    return loaded ? loaded - (file->is_relocatable ? 0 : file->text_address) : 0;
}

bool image_address_of(struct image *image, uint64_t offset, uint64_t *address)
{
    const struct elf_file *file = layout_of(image);
    if (!file)
        return false;
    if (image_is_kernel_code(image)) {
        *address = offset - kernel_slide(image, file);
        /* Without the load address, a kernel that KASLR moved would get plausible, wrong names. */
        return image->identity.load_address != 0;
    }
    /* Code first: a debug file's other segments may have been given offsets that overlap it. */
    const struct elf_segment *found = NULL;
    VEC_EACH (segment, &file->segments)
        if (offset - segment->offset < segment->file_size && (!found || !found->is_code))
            found = segment;
    if (found)
        *address = offset - found->offset + found->address;
    return found != NULL;
}

bool image_offset_of(struct image *image, uint64_t address, uint64_t *offset)
{
    const struct elf_file *file = layout_of(image);
    if (!file)
        return false;
    if (image_is_kernel_code(image)) {
        *offset = address + kernel_slide(image, file);
        return image->identity.load_address != 0;
    }
    VEC_EACH (segment, &file->segments)
        if (address - segment->address < segment->file_size) {
            *offset = address - segment->address + segment->offset;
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
    struct cursor cursor = cursor_at(image->content, offset);
    return cursor_bytes(&cursor, cursor_left(&cursor));
}

struct image_section image_segment(struct image *image, uint64_t offset)
{
    const struct elf_file *file = image_find_file(image);
    if (!file)
        return (struct image_section){.bytes = image->content};
    VEC_EACH (segment, &file->segments)
        if (offset - segment->offset < segment->file_size)
            return (struct image_section){elf_file_bytes_at(file, segment->address), segment->address};
    return (struct image_section){0};
}

uint64_t image_entry(struct image *image)
{
    const struct elf_file *file = layout_of(image);
    return file ? file->entry : 0;
}

const struct elf_file *image_mini_debug_info(struct image *image)
{
    struct image_state *state = image->state;
    const struct elf_file *file = image_find_file(image);
    if (!state->mini_loaded && has_section(file, SECTION_DEBUGDATA)) {
        state->mini_loaded = true;
        if (xz_expand(file->sections[SECTION_DEBUGDATA].bytes, &state->mini_content))
            state->mini = found_file_parse(image, buffer_bytes(&state->mini_content));
    }
    return state->mini ? &state->mini->elf : NULL;
}

static struct image_section plain_section(const struct elf_file *file, enum section_name name)
{
    if (!file)
        return (struct image_section){0};
    return (struct image_section){file->sections[name].bytes, file->sections[name].address};
}

static struct image_section debug_frame_of(const struct elf_file *file, struct buffer *expanded)
{
    if (!file || file->sections[SECTION_DEBUG_FRAME].packing == PACKING_NONE)
        return plain_section(file, SECTION_DEBUG_FRAME);
    if (!expanded->size && !expanded->failed)
        expanded->failed =
            !elf_section_expand(&file->sections[SECTION_DEBUG_FRAME], file->is_64_bit, expanded);
    return (struct image_section){.bytes = buffer_bytes(expanded)};
}

struct image_section image_table(struct image *image, enum image_table table)
{
    const struct elf_file *file = image_find_file(image);
    switch (table) {
    case TABLE_EH_FRAME:
        return plain_section(file, SECTION_EH_FRAME);
    case TABLE_EH_FRAME_HDR:
        return plain_section(file, SECTION_EH_FRAME_HDR);
    case TABLE_ARM_EXIDX:
        return plain_section(file, SECTION_ARM_EXIDX);
    case TABLE_DEBUG_FRAME:
        if (!has_section(file, SECTION_DEBUG_FRAME))
            file = search_debug_file(image);
        return debug_frame_of(file, &image->state->debug_frame);
    case TABLE_MINI_EH_FRAME:
        return plain_section(image_mini_debug_info(image), SECTION_EH_FRAME);
    case TABLE_MINI_DEBUG_FRAME:
        return debug_frame_of(image_mini_debug_info(image), &image->state->mini_debug_frame);
    default:
        return (struct image_section){0};
    }
}

struct image_files image_files(struct image *image)
{
    const struct image_state *state = image->state;
    const struct elf_file *file = image_find_file(image);
    const struct elf_file *debug = search_debug_file(image);
    return (struct image_files){
        .file = state->file ? state->file->path : NULL,
        .debug_file = state->debug_file ? state->debug_file->path : NULL,
        .refused = state->refused,
        .has_symbols = has_section(file, SECTION_SYMTAB) || has_section(debug, SECTION_SYMTAB) ||
                       has_section(file, SECTION_DEBUGDATA),
        .has_lines = has_section(debug, SECTION_DEBUG_LINE),
    };
}

uint64_t image_entry_offset(struct image *image)
{
    uint64_t offset;
    if (image->entry_offset)
        return image->entry_offset;
    return image_entry(image) && image_offset_of(image, image_entry(image) & ~BIT(0), &offset) ? offset : 0;
}
